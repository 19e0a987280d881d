"""Shipped profiles on servers that send no metadata, as OpenEnv's did until after June 2026."""

import pytest

from rollbook.backend.envs.profiles.library import recognise
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import EnvSpec
from support import foreign
from support.models import scripted_model
from support.tools import rollbook


def spec(name, field):
    return EnvSpec(name=name, action_schema={"properties": {field: {"type": "integer"}}, "required": [field]})


BOARD = {"board": [[0] * 7] * 6, "legal_actions": [0, 1]}


@pytest.mark.parametrize(
    ("server", "opening", "profile"),
    [
        (spec("Connect4Environment", "column"), BOARD | {"metadata": {"next_player": 1}}, "connect4"),
        (spec("Connect4Environment", "column"), BOARD, None),
        (spec("MazeEnvironment", "action"), {"current_position": [0, 0], "legal_actions": [3]}, "maze"),
        (spec("MazeEnvironment", "action"), {"room": "hall"}, None),
        (spec("MazeEnvironment", "action"), None, None),
        (spec("AtariEnvironment", "action_id"), {"screen": [0], "legal_actions": [0, 1]}, "atari"),
        (spec("repl_env", "line"), {"task": "Count.", "output": "Ready."}, None),
    ],
)
def test_a_shipped_profile_is_offered_only_where_it_fits(server, opening, profile):
    assert recognise(server, opening) == profile


def test_a_maze_that_sends_no_map_is_played_by_position(db, tmp_path):
    def walk(request):
        seen = request["messages"][-1]["content"]
        return "<answer>down</answer>" if "You are in column 7" in seen else "<answer>right</answer>"

    with foreign.serve(foreign.MazeWithoutMetadata) as url, scripted_model(walk) as model:
        words = "run", url, "--profile", "maze", "--episodes", 1, "--policy", "llm:m", "--base-url", model.url
        said = rollbook(tmp_path, *words, "--db", db.path).stderr
        rollbook(tmp_path, *words, "--max-steps", 13, "--db", db.path)
    assert "Warning" not in said and "success rule" not in said
    assert {(len(episode.steps), episode.success) for episode in find_episodes(db)} == {
        (14, True),
        (13, False),
    }
