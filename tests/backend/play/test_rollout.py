"""A run, a duel, a fork and a live game meet a fault, a stop and a size limit in the same way."""

import threading
from typing import ClassVar

import pytest

from rollbook import EnvSpec, Refused, StepResult, collect_episode
from rollbook.backend.core.observations import Diverged
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.play import forks, rollout
from rollbook.backend.play.live_game import new_game
from rollbook.backend.play.unfinished import discard_game, resume_game, unfinished_games
from rollbook.backend.policies.llm import LanguageModel
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from support.games import Count, CountForTwo, Line
from support.models import completion, scripted_model
from support.tools import play

UP = {"move": "up"}


@pytest.fixture(autouse=True)
def sound_games(monkeypatch):
    monkeypatch.setattr(Count, "trouble", {})


class ByModel:
    """Each move is paid for, so `moves` are the requests that the model got."""

    where: ClassVar = "run:1"

    def __init__(self, db, model):
        self.db, self.model, self.stop = db, model, threading.Event()

    def plan(self):
        return {"env": "support.games:Count"}

    def play(self, stop_after=None):
        self.model.on_request = lambda: len(self.model.requests) == stop_after and self.stop.set()
        plan = Plan(**self.plan(), policy="llm:tiny", model={"base_url": self.model.url}, episodes=1)
        play_run(self.db, submit(self.db, Game(plan)), stop=self.stop)

    def resume(self):
        play_run(self.db, 1)

    @property
    def moves(self):
        return len(self.model.requests)


class Duel(ByModel):
    def plan(self):
        return {"env": "support.games:CountForTwo", "opponent": "llm:tiny"}


class LiveGame:
    where: ClassVar = "policy:human:first"

    def __init__(self, db, model):
        self.db, self.moves = db, 0

    def start(self):
        return new_game(self.db, Count(), reviewer="first", seed=0)

    def play(self, stop_after=None):
        self.go_on(self.start(), stop_after)

    def go_on(self, game, stop_after=None):
        while not game.over and self.moves != stop_after:
            game.act(UP)
            self.moves += 1
        game.close()

    def resume(self):
        [unfinished] = find_episodes(self.db, self.where)
        self.go_on(resume_game(self.db, Count(), unfinished.id))


class Fork(LiveGame):
    def __init__(self, db, model):
        super().__init__(db, model)
        parent = new_game(db, Count(), reviewer="other", seed=0)
        parent.act({"move": "down"})
        parent.finish()

    def start(self):
        return forks.fork(self.db, Count(), get_episode(self.db, 1), 0, "first")


@pytest.fixture(params=[ByModel, Duel, LiveGame, Fork], ids=["run", "duel", "live game", "fork"])
def way(request, db):
    def answer(_):
        model.on_request()
        return "<answer>up</answer>"

    with scripted_model(answer) as model:
        yield request.param(db, model)


def stored(way):
    """The status of all seats, and their steps together."""
    episodes = list(find_episodes(way.db, way.where))
    [status] = {episode.status for episode in episodes}
    return status, sum(len(episode.steps) for episode in episodes)


def test_a_whole_game_is_finished(way):
    way.play()
    assert stored(way) == ("finished", 6)


def test_a_fault_of_the_environment_is_an_error_that_keeps_the_steps(way):
    Count.trouble = {"breaks_at": 4}
    way.play()
    assert stored(way) == ("error", 3)
    for episode in find_episodes(way.db, way.where):
        assert (episode.error, episode.fault) == ("RuntimeError: the counter broke", "environment")


def test_observations_past_the_limit_are_an_error_that_keeps_the_steps(way, monkeypatch):
    monkeypatch.setattr(rollout, "MAX_OBSERVED_BYTES", 10_000)
    Count.trouble = {"padding": 3000, "from": 2}
    way.play()
    assert stored(way) == ("error", 5)
    assert all("Play fewer steps" in episode.error for episode in find_episodes(way.db, way.where))


def test_a_stopped_game_is_stored_and_goes_on_without_repeating_a_move(way):
    way.play(stop_after=3)
    assert stored(way) == ("running", 3)
    ids = [episode.id for episode in find_episodes(way.db, way.where)]
    way.resume()
    assert (stored(way), way.moves) == (("finished", 6), 6)
    assert [episode.id for episode in find_episodes(way.db, way.where)] == ids


def test_a_live_game_that_no_longer_replays_is_stored_as_it_stands(db):
    (way := LiveGame(db, None)).play(stop_after=2)
    Count.trouble = {"padding": 1, "from": 1}
    with pytest.raises(Diverged, match="stored as it stands"):
        way.resume()
    assert stored(way) == ("truncated", 2)


def test_an_unfinished_game_is_offered_to_its_player_and_discarded_with_its_other_seat(db):
    game = new_game(db, CountForTwo(), reviewer="first")
    game.act(UP)
    assert unfinished_games(db, "other", "count-for-two") == []
    [unfinished] = unfinished_games(db, "first", "count-for-two")
    resumed = resume_game(db, CountForTwo(), unfinished["id"])
    resumed.act(UP)
    assert [len(episode.steps) for episode in find_episodes(db, "status:running")] == [2, 3]
    discard_game(db, unfinished["id"])
    assert count_episodes(db) == 0


def test_a_run_that_stops_between_two_calls_of_a_turn_takes_the_rest_without_asking(db):
    stop = threading.Event()
    calls = completion(calls=[("move", {"x": x}) for x in (2, 3, 5)])
    with scripted_model(lambda _: stop.set() or calls) as model:
        plan = Plan(env="support.games:Line", policy="llm:tiny", model={"base_url": model.url}, episodes=1)
        play_run(db, submit(db, Game(plan)), stop=stop)
        assert len(get_episode(db, 1).steps) == 1
        play_run(db, 1)
        play(db, "support.games:Line", policy="llm:tiny", model={"base_url": model.url}, episodes=1)
    resumed, whole = ([(said.role, said.content) for said in e.messages] for e in find_episodes(db))
    assert (resumed, get_episode(db, 1).total_reward, len(model.requests)) == (whole, 1, 2)


def test_a_model_is_never_given_the_episode_and_a_failed_try_is_kept(db):
    with scripted_model("", completion(calls=[("move", {"x": 10})])) as model:
        policy = LanguageModel("tiny", ModelSettings(base_url=model.url))
        turn = policy.start(Line.spec, 0).turn({"result": "at 0"})
    assert turn.action["arguments"] == {"x": 10}
    assert [(said.role, said.masked) for said in turn.messages[2:]] == [
        ("assistant", True),
        ("user", False),
        ("assistant", False),
    ]


def test_collect_episode_raises_the_callers_faults_and_has_no_size_limit(monkeypatch):
    class Picky(Count):
        spec = EnvSpec(name="picky")

        def step(self, action):
            if action != UP:
                raise Refused("Only up.")
            return StepResult({"text": "x" * 100}, 1.0)

    monkeypatch.setattr(rollout, "MAX_OBSERVED_BYTES", 10)
    assert collect_episode(Picky(), None, lambda _: UP, max_steps=3).cumulative_reward == 3
    with pytest.raises(Refused):
        collect_episode(Picky(), None, lambda _: {})
    with pytest.raises(ZeroDivisionError):
        collect_episode(Picky(), None, lambda _: 1 / 0)
