"""A task goes back to a server as the server listed it."""

import asyncio
from contextlib import closing, contextmanager

import pytest

from rollbook import AsyncEnvClient, EnvClient
from rollbook.backend.core.environment import EnvError
from rollbook.backend.openenv.task_starter import NO_SUCH_NUMBER, NO_SUCH_TASK
from rollbook.backend.play import forks
from rollbook.backend.play.live_game import new_game
from rollbook.backend.play.origins import open_env
from rollbook.backend.play.verify import verify
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.db.episodes.queries import count_episodes, get_episode
from support.servers import serve_official_tasks
from support.tools import play, rollbook


@contextmanager
def serving(known, listed):
    received = []
    with serve_official_tasks(known, listed, received) as url:
        with EnvClient(url) as client:
            assert client.get_health()
        yield url, received


@pytest.mark.parametrize(("typed", "listed"), [("3", 3), ("0", 0), ("4", "4"), ("007", "007")])
def test_runs_games_forks_and_verify_send_a_task_as_it_is_listed(db, typed, listed):
    tasks = [0, 3, "4", 7, "007"]
    with serving(tasks, tasks) as (url, received):
        play(db, url, task=typed, episodes=2, concurrency=2)
        assert count_episodes(db, f"status:finished task:{typed}") == 2
        assert verify(db).reproduced == 2
        with closing(open_env(url)) as env:
            new_game(db, env, task=typed).act({"n": 1})
            parent = get_episode(db, 1)
            forks.fork(db, env, parent, 0).act({"n": 3 - parent.steps[0].action["n"]})
    assert count_episodes(db, f"status:finished task:{typed}") == 4
    assert set(received) == {listed}


def test_the_command_a_resume_and_the_async_client_send_a_listed_number(db):
    async def start(url):
        async with AsyncEnvClient(url) as client:
            await client.reset(task_id="3")

    with serving([3], [3]) as (url, received):
        waiting = submit(db, Game(Plan(env=url, task="3", episodes=1), db=db))
        rollbook(db.path.parent, "run", "--resume", waiting)
        rollbook(db.path.parent, "run", url, "--task", 3, "--episodes", 1)
        asyncio.run(start(url))
    assert set(received) == {3}


@pytest.mark.parametrize(
    ("known", "listed", "sent"),
    [
        ([3], [], ["3", 3, NO_SUCH_NUMBER, 3, 3]),
        (["3"], [], ["3", NO_SUCH_TASK, "3", "3"]),
        ([3], [1, 2], [3, NO_SUCH_NUMBER, 3, 3]),
        (["3"], ["1"], ["3", NO_SUCH_TASK, "3", "3"]),
    ],
)
def test_an_unlisted_task_is_sent_like_the_listed_ones_or_else_tried_as_text_first(known, listed, sent):
    with serving(known, listed) as (url, received), EnvClient(url) as client:
        for _ in range(2):
            client.reset(task_id="3")
    assert received == sent


def test_a_task_that_fails_in_both_forms_gives_both_causes():
    both = r"as text: .*no task '3'.* as a number: .*no task 3"
    with serving([], []) as (url, _), EnvClient(url) as client, pytest.raises(EnvError, match=both):
        client.reset(task_id="3")
