import pytest

from rollbook.backend.core.environment import Refused
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.play.controls import controls
from rollbook.backend.play.live_game import new_game
from rollbook.backend.play.open_games import OpenGames
from rollbook.backend.play.origins import open_env
from rollbook.backend.play.verify import verify
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.errors import RollbookError
from rollbook.db.records import EnvSpec, Seat
from support.games import Line, sessions
from support.servers import serve_ours
from support.tools import wait_until


def move(x):
    return {"tool_name": "move", "arguments": {"x": x}}


def test_a_game_goes_on_after_a_refusal_and_can_be_replayed(db):
    game = new_game(db, Blackjack(), reviewer="ada")
    with pytest.raises(Refused):
        game.act({"action": "Fold"})
    game.act({"action": "Stick"})
    stored = get_episode(db, game.stored)
    assert (stored.policy, stored.status, len(stored.steps)) == ("human:ada", "finished", 1)
    assert verify(db).reproduced == 1
    with pytest.raises(RollbookError, match="over"):
        game.act({"action": "Stick"})


def test_ending_early_stores_a_truncated_episode_only_after_a_move(db):
    new_game(db, Line()).finish()
    game = new_game(db, Line())
    game.act(move(1))
    game.finish()
    game.finish()
    assert [episode.status for episode in find_episodes(db)] == ["truncated"]


def test_a_failing_environment_keeps_the_steps_as_an_error(db):
    with serve_ours(Line) as url:
        game = new_game(db, open_env(url))
        game.act(move(1))
        game.act(move(13))
    stored = get_episode(db, game.stored)
    assert (stored.status, len(stored.steps)) == ("error", 1) and "snapped" in stored.error


def test_neither_a_browser_nor_a_server_can_name_code(db):
    with pytest.raises(RollbookError, match="neither a registered"):
        open_env("support.toys:Walk")
    env = Line()
    env.spec = EnvSpec(name="two", seats={"a": Seat(default_policy="python:support.games:move"), "b": Seat()})
    with pytest.raises(RollbookError, match="no policy"):
        new_game(db, env)


def test_open_games_are_capped_and_leaving_makes_room(db):
    games = OpenGames(limit=1)
    with serve_ours(Line) as url:

        def start(key, **options):
            return games.start(key, lambda: open_env(url), lambda env: new_game(db, env, **options))

        with pytest.raises(RollbookError, match="no seat"):
            start("failed", seat="north")
        start("one").act(move(1))
        with pytest.raises(RollbookError, match="At most 1"):
            start("two")
        games.leave("one")
        wait_until(lambda: sessions(url) == 0)
        start("two")
        games.leave("two")
    assert count_episodes(db, "status:running") == count_episodes(db) == 1


def test_an_idle_game_frees_its_slot(db):
    games = OpenGames(idle_seconds=0.05)
    with serve_ours(Line) as url:
        held = games.start("key", lambda: open_env(url), lambda env: new_game(db, env))
        wait_until(lambda: sessions(url) == 0)
    with pytest.raises(RollbookError, match="idle"), games.playing("key"):
        pass
    assert held.stored is None


def test_legal_actions_become_buttons_and_a_circular_schema_ends():
    spec = EnvSpec(name="x", action_schema={"properties": {"cell": {"type": "integer"}, "metadata": {}}})
    assert controls(spec, {"legal_actions": [0, 4]}) == {"buttons": [{"cell": 0}, {"cell": 4}], "forms": []}
    assert [field["kind"] for field in controls(spec, {})["forms"][0]["fields"]] == ["integer"]
    circular = EnvSpec(name="x", action_schema={"properties": {"next": {"$ref": "#"}}})
    assert "'json'" in str(controls(circular, {}))
