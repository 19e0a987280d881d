import random
import subprocess
import sys
from dataclasses import asdict

import pytest
from pydantic import BaseModel

import rollbook
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.envs.registry import local_env_factory
from support.servers import serve_official_counter, serve_ours
from support.tools import ROOT, read_jsonl
from support.toys import Walk


class Add(BaseModel):
    n: int
    note: str | None = None


def test_the_api_loads_neither_streamlit_nor_torch_and_is_all_documented():
    program = "import sys, rollbook; rollbook.Book, rollbook.EnvClient; print({'streamlit', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-P", "-c", program], text=True) == "set()\n"
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in rollbook.__all__ if f"`{name}" not in manual] == []


@pytest.mark.parametrize("official", [False, True])
def test_both_clients_collect_the_same_record(official, tmp_path):
    from openenv.core.generic_client import GenericEnvClient

    with (
        serve_official_counter() as url,
        GenericEnvClient(url).sync() if official else rollbook.EnvClient(url) as env,
    ):
        episode = rollbook.collect_episode(env, "test-1", lambda seen: Add(n=1 + bool(seen.total)))
    [record] = read_jsonl(rollbook.write_jsonl([episode], tmp_path / "new/a.jsonl"))
    assert record == asdict(episode)
    assert list(record) == ["task_id", "snippet_id", "final_score", "cumulative_reward", "steps"]
    assert (episode.task_id, episode.final_score, episode.cumulative_reward) == ("test-1", 5.0, 5.0)
    steps = [(step.observation["total"], step.action, step.reward, step.done) for step in episode.steps]
    assert steps == [(0, {"n": 1}, 1.0, False), (1, {"n": 2}, 2.0, False), (3, {"n": 2}, 2.0, True)]


def test_totals_and_the_limit_come_from_the_observation():
    env = local_env_factory("code-review")()
    episode = rollbook.collect_episode(
        env, "easy", lambda _: {"operation": "request_hint"}, max_steps=2, seed=1
    )
    assert (len(episode.steps), episode.snippet_id) == (2, episode.steps[0].observation["snippet_id"])
    assert episode.cumulative_reward == pytest.approx(sum(step.reward for step in episode.steps))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def episodes():
        yield rollbook.TrajectoryEpisode("t", "s", 0, 0)
        raise KeyError

    (tmp_path / "a.jsonl").write_text("old")
    with pytest.raises(KeyError):
        rollbook.write_jsonl(episodes(), tmp_path / "a.jsonl")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_book_stores_finds_labels_and_tabulates(tmp_path):
    with rollbook.Book(tmp_path / "a.db") as book:
        assert "return" in book.dataframe().columns
        made = rollbook.TrajectoryEpisode(
            "t", "s", 1, 1, [rollbook.TrajectoryStep({"a": 1}, {"b": 2}, 1, True)]
        )
        ids = book.add(
            [rollbook.collect_episode("blackjack", None, lambda _: {"action": "Stick"}, seed=3), made]
        )
        assert book.label("good", ids[0]) == book.count("env:blackjack seed:3 label:good") == 1
        assert book.get(book.add(book.get(2))[0]).steps[0].action == {"b": 2}
        assert list(book.dataframe()["env"]) == ["blackjack", "unknown", "unknown"]


class Unseeded(Blackjack):
    def reset(self, seed=None, task_id=None):
        return super().reset()


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: rollbook.check_environment(Unseeded), "does not give the same game twice"),
        (lambda: rollbook.check_environment(Walk), "took a step after done"),
        (lambda: rollbook.check_environment(dict), "has no spec"),
        (lambda: rollbook.check_policy(lambda _: "Hit", "blackjack"), "must return a dict"),
        (
            lambda: rollbook.check_policy(
                lambda _: {"move": random.choice(["left", "right"])}, Walk, seeds=range(20)
            ),
            "two ways",
        ),
    ],
)
def test_the_checker_finds_faults(check, message):
    with pytest.raises(rollbook.RollbookError, match=message):
        check()


@pytest.mark.parametrize(
    ("example", "env", "printed"),
    [
        ("collect", "blackjack", "episodes.jsonl"),
        ("review_code", "code-review", "['request_hint', 'finalize']"),
        ("curate", "blackjack", "You win."),
        ("guessing", "blackjack", "Both pass."),
    ],
)
def test_the_examples_run(example, env, printed, tmp_path):
    with serve_ours(local_env_factory(env)) as url:
        command = [sys.executable, ROOT / f"examples/{example}.py", url]
        assert printed in subprocess.check_output(command, cwd=tmp_path, text=True)
