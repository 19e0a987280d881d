"""Which tasks a run plays, and which of its seeds are one task."""

from collections import Counter

import pytest

from rollbook.backend.review.compare import rivals
from rollbook.db.episodes.queries import find_episodes
from support import foreign
from support.questions import run_file, sums, tasks, write
from support.servers import serve_official_tasks
from support.tools import play, rollbook


class Guess(foreign.Game):
    """The seed chooses a secret, which nothing shows until it is guessed."""

    takes = foreign.Say

    def reset(self, seed=None, episode_id=None):
        self.secret = f"word{seed}"
        return foreign.Seen(prompt="Guess the word.")

    def step(self, action, timeout_s=None):
        return foreign.Seen(prompt="Over.", reward=float(action.message == self.secret), done=True)


class SlipperyMaze(foreign.MazeEnvironment):
    def reset(self, seed=None, episode_id=None):
        self.slips = seed % 2
        return super().reset()

    def step(self, action, timeout_s=None):
        self.slips -= 1
        return self.seen(reward=-0.05) if self.slips == 0 else super().step(action)


class TwoMazes(foreign.MazeEnvironment):
    def reset(self, seed=None, episode_id=None):
        self.place = (seed % 2, 0)
        return self.seen()


class Coin(Guess):
    """The first two seeds happen to have one secret."""

    def reset(self, seed=None, episode_id=None):
        return super().reset(seed // 2 % 2)


def first_word(observation):
    return {"message": "word0"}


def test_seeds_that_give_the_same_game_are_one_task_in_every_run(db):
    with foreign.serve(foreign.MazeEnvironment) as url:
        play(db, url, episodes=6)
        assert tasks(db) == [[0, 1, 2, 3, 4, 5]]
        play(db, url, episodes=1, seed=100)
    assert len(tasks(db)) == 1
    assert len(rivals(db, 1)) == 6


@pytest.mark.parametrize(
    ("game", "policy"),
    [(SlipperyMaze, "random"), (Guess, "random"), (Guess, f"python:{__name__}:first_word")],
)
def test_seeds_with_their_own_luck_or_secret_stay_apart(db, game, policy):
    with foreign.serve(game) as url:
        play(db, url, episodes=5, policy=policy)
    assert len(tasks(db)) == 5


def test_each_start_of_a_game_of_no_chance_is_one_task(db):
    with foreign.serve(TwoMazes) as url:
        play(db, url, episodes=5)
    assert tasks(db) == [[0, 2, 4], [1, 3]]


def test_two_seeds_that_agree_by_luck_stay_apart(db):
    with foreign.serve(Coin) as url:
        play(db, url, episodes=2, policy=f"python:{__name__}:first_word")
    assert [episode.total_reward for episode in find_episodes(db)] == [1, 1]
    assert len(tasks(db)) == 2


def test_side_by_side_shows_only_the_same_question(db, tmp_path):
    for name, rows in (("a", sums(2)), ("b", sums(2, first=5)), ("c", sums(2)[::-1])):
        run_file(tmp_path, write(tmp_path / f"{name}.jsonl", rows))
    assert [rival["id"] for rival in rivals(db, 1)] == [6]


SEVERAL = pytest.mark.parametrize(
    "asked", [("--task", "3", "--task", "1"), ("--task", "3,1"), ("--task", "3, 1,3")]
)


@SEVERAL
def test_several_tasks_of_a_file_are_each_played(db, tmp_path, asked):
    run_file(tmp_path, write(tmp_path / "sums.jsonl", sums(5)), *asked)
    assert [episode.task for episode in find_episodes(db)] == ["3", "1"]


@SEVERAL
@pytest.mark.parametrize("listed", [[], ["1", "2", "3"]])
def test_several_tasks_of_a_server_are_played_in_turn(db, tmp_path, asked, listed):
    with serve_official_tasks([None, "1", "2", "3"], listed, []) as url:
        rollbook(tmp_path, "run", url, *asked, "--episodes", 4)
    played = [(each.task, each.seed, each.steps[0].observation["task"]) for each in find_episodes(db)]
    assert played == [("3", 0, "'3'"), ("1", 0, "'1'"), ("3", 1, "'3'"), ("1", 1, "'1'")]


@pytest.mark.parametrize(
    ("asked", "task"), [("Add 1, then 2", "Add 1, then 2"), ("3\\,4", "3,4"), ("a,b", "a,b")]
)
def test_a_comma_may_belong_to_a_task(db, tmp_path, asked, task):
    with serve_official_tasks([None, task], ["a,b"], []) as url:
        rollbook(tmp_path, "run", url, "--task", asked, "--episodes", 2)
    assert Counter(episode.task for episode in find_episodes(db)) == {task: 2}


def test_tasks_that_a_server_ignores_are_refused(db, tmp_path):
    with foreign.serve(foreign.MazeEnvironment) as url:
        done = rollbook(tmp_path, "run", url, "--task", "a,b", code=1)
    assert "the task 'a', the server starts a game that cannot be told" in done.stdout + done.stderr
    assert not tasks(db)


def test_no_task_is_dropped_for_want_of_episodes_or_by_a_slip(db, tmp_path):
    assert (
        "2 or more"
        in rollbook(tmp_path, "run", "code-review", "--task", "easy,hard", "--episodes", 1, code=1).stderr
    )
    write(tmp_path / "sums.jsonl", sums(2))
    assert (
        "no task with the id '7'" in rollbook(tmp_path, "run", "sums.jsonl", "--task", "1,7", code=1).stderr
    )
    assert not tasks(db)
