"""A task is sent under the key that its server reads, and is proven to take effect or refused."""

import itertools
import random

import pytest

from rollbook import EnvClient
from rollbook.backend.core.environment import Refused
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records.profile import Profile
from support import by_hand, foreign
from support.by_hand import MESSAGES, Label, serve
from support.tools import play, rollbook


def resetting_by(start, listed=()):
    """A server whose reset declares nothing, and answers with `start(body)`."""

    def routes(app, table):
        app.get("/tasks")(lambda: list(listed))

        @app.post("/reset")
        def reset(body: dict):
            return {"observation": start(body)}

        @app.post("/step")
        def step(action: Label):
            return {"observation": {}, "reward": 1, "done": True}

    return serve(routes)


def text_of(task):
    return {"text": MESSAGES.get(task, MESSAGES["easy"])}


@pytest.mark.parametrize("key", ["task", "task_name", "scenario", "difficulty"])
def test_an_undeclared_key_is_found_and_then_costs_one_reset(key):
    with (
        resetting_by(lambda body: text_of(body.get(key)), MESSAGES) as (url, table),
        EnvClient(url) as client,
    ):
        assert [client.reset(task_id=task).observation["text"] for task in MESSAGES] == list(
            MESSAGES.values()
        )
        before = table.count("/reset")
        assert client.reset(task_id="hard").observation == text_of("hard")
        assert table.count("/reset") == before + 1


@pytest.mark.parametrize("key", ["task", "task_mode", "task_level"])
def test_a_server_of_the_package_is_sent_the_key_that_it_reads(db, tmp_path, key):
    class Pipelines(foreign.Game):
        def reset(self, seed=None, episode_id=None, **options):
            broken = options.get(key) == "broken_pipeline"
            return foreign.Seen(log="It failed." if broken else "It is slow.", legal_actions=[0])

        def step(self, action, timeout_s=None):
            return foreign.Seen(reward=1.0, done=True)

    with foreign.serve(Pipelines) as url:
        play(db, url, task="broken_pipeline", episodes=1)
        assert "does not seem to take it" in rollbook(tmp_path, "run", url, "--task", "borken", code=1).stderr
    assert [(each.task, each.steps[0].observation["log"]) for each in find_episodes(db)] == [
        ("broken_pipeline", "It failed.")
    ]


def rotating():
    tasks = itertools.cycle(MESSAGES)
    return lambda body: text_of(next(tasks))


def by_chance():
    chance = random.Random(3)
    return lambda body: text_of(chance.choice(["easy", "hard"]))


def counting():
    games = itertools.count()
    return lambda body: text_of("easy") | {"ticket": next(games)}


@pytest.mark.parametrize("listed", [(), MESSAGES])
@pytest.mark.parametrize("start", [lambda: lambda body: text_of("easy"), rotating, by_chance, counting])
def test_a_task_that_the_server_ignores_is_refused_however_its_games_vary(start, listed):
    refused = pytest.raises(Refused, match="does not seem to take it")
    with resetting_by(start(), listed) as (url, _), EnvClient(url) as client, refused:
        client.reset(task_id="hard")


def test_a_server_that_repeats_any_name_and_plays_its_default_proves_nothing_by_that():
    def start(body):
        task = body.get("task_id", "easy")
        return text_of(task) | {"task_id": task}

    with resetting_by(start) as (url, _), EnvClient(url) as client:
        assert client.reset(task_id="hard").observation["text"] == MESSAGES["hard"]
        assert client.reset(task_id="easy").observation["text"] == MESSAGES["easy"]
        with pytest.raises(Refused, match="'hrad'"):
            client.reset(task_id="hrad")


def test_a_listed_task_that_is_only_repeated_is_refused():
    server = resetting_by(lambda body: text_of("easy") | {"scenario": body.get("scenario", "calm")}, MESSAGES)
    with (
        server as (url, _),
        EnvClient(url) as client,
        pytest.raises(Refused, match="does not seem to take it"),
    ):
        client.reset(task_id="hard")


def test_a_task_that_was_named_by_chance_is_refused_once_a_game_is_another():
    playing = {"task_id": "easy", "n": 1}
    with resetting_by(lambda body: playing, MESSAGES) as (url, _), EnvClient(url) as client:
        client.reset(task_id="easy")
        playing["task_id"] = "medium"
        with pytest.raises(Refused, match="starts 'medium'"):
            client.reset(task_id="easy")


def test_a_reset_that_requires_its_task_says_so_and_proves_it_with_no_default():
    def routes(app, table):
        by_hand.ungraded(app, table)
        app.router.routes.pop(-2)

        @app.post("/reset")
        def reset(task_id: str):
            return {"text": MESSAGES.get(task_id, "")}

    with serve(routes) as (url, _), EnvClient(url) as client:
        with pytest.raises(Refused, match="no game without a task"):
            client.reset()
        assert client.reset(task_id="easy").observation == text_of("easy")


def test_a_stated_key_must_be_proven_too_unless_the_profile_waives_that():
    sent = []
    with resetting_by(lambda body: sent.append(body) or {"text": "Begin."}) as (url, _):
        with (
            EnvClient(url, dialect={"task_key": "case"}) as client,
            pytest.raises(Refused, match="check_tasks"),
        ):
            client.reset(task_id="hard")
        sent.clear()
        with EnvClient(url, dialect={"task_key": "case", "check_tasks": False}) as client:
            client.reset(task_id="hard")
    assert sent == [{"case": "hard"}]


def test_the_default_of_a_server_that_lists_nothing_is_known_by_its_schema_and_a_slip_is_not():
    def routes(app, table):
        by_hand.ungraded(app, table)
        app.router.routes.pop(-2)
        app.post("/reset")(lambda task_id="easy": text_of(task_id))

    with serve(routes) as (url, _), EnvClient(url) as client:
        assert [client.reset(task_id=task).observation for task in MESSAGES] == list(map(text_of, MESSAGES))
        with pytest.raises(Refused, match="'hrad'"):
            client.reset(task_id="hrad")


def test_an_undeclared_task_is_found_in_the_query_and_random_questions_by_their_wording():
    chance, signs = random.Random(1), {"add": "+", "multiply": "*"}

    def routes(app, table):
        by_hand.ungraded(app, table)
        app.router.routes.pop(-2)
        app.get("/tasks")(lambda: list(signs))

        @app.post("/reset")
        def reset(request: by_hand.Request):
            return {
                "question": f"What is {chance.randrange(99)} {signs.get(request.query_params.get('task'), '+')} 7?"
            }

    with serve(routes) as (url, _), EnvClient(url) as client:
        assert all(sign in client.reset(task_id=task).observation["question"] for task, sign in signs.items())


def test_all_tasks_are_tried_before_any_is_paid_for(db):
    with resetting_by(lambda body: text_of("easy") | {"task": "easy"}, MESSAGES) as (url, table):
        run = play(db, url, task="all", episodes=3)
        assert table.count("/step") == 0
    assert run.status == "failed"
    assert "Asked for the task 'medium', the server starts 'easy'" in run.message


def test_all_plays_each_task_equally_often_also_those_that_only_a_profile_lists(db, tmp_path):
    with serve(by_hand.flat) as (url, _):
        rollbook(tmp_path, "run", url, "--task", "all")
    assert [each.task for each in find_episodes(db)] == list(MESSAGES) * 4
    with resetting_by(lambda body: text_of(body.get("task"))) as (url, _):
        assert "lists no tasks" in rollbook(tmp_path, "run", url, "--task", "all", code=1).stderr
        run = play(db, url, task="all", episodes=3, profile=Profile(goals=by_hand.GOALS))
    assert [each.steps[0].observation for each in find_episodes(db, f"run:{run.id}")] == [
        {"task_description": goal} | text_of(task) for task, goal in by_hand.GOALS.items()
    ]


def test_a_task_that_the_server_chose_is_stored_and_its_goal_is_told(db):
    def routes(app, table):
        by_hand.ungraded(app, table)
        app.router.routes.pop(-2)
        app.get("/tasks")(lambda: by_hand.TASKS)
        app.post("/reset")(lambda: table.reset("hard").seen | {"task_id": "hard"})

    with serve(routes) as (url, _):
        play(db, url, episodes=1)
    [episode] = find_episodes(db)
    assert (episode.task, episode.steps[0].observation["task_description"]) == ("hard", by_hand.GOALS["hard"])


def test_a_task_files_declared_column_chooses_the_task_and_the_grade_is_the_return(db, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "prompt,task\nSort this one please.,hard\nSort this one please.,medium\n"
    )
    with serve(by_hand.wrapped) as (url, _):
        rollbook(tmp_path, "run", url, "--tasks", "cases.csv", "--grader", "none")
    episodes = list(find_episodes(db))
    assert [each.steps[0].observation["text"] for each in episodes] == [MESSAGES["hard"], MESSAGES["medium"]]
    assert all(each.total_reward == each.scores["grade"].value for each in episodes)


def test_a_row_with_no_prompt_is_told_the_goal_of_the_task_that_it_names(db, tmp_path):
    (tmp_path / "cases.csv").write_text("task_id\nhard\n")
    with serve(by_hand.flat) as (url, _):
        rollbook(tmp_path, "run", url, "--tasks", "cases.csv")
    [episode] = find_episodes(db)
    seen = episode.steps[0].observation
    assert (seen["text"], seen["task_description"]) == (MESSAGES["hard"], by_hand.GOALS["hard"])


def test_an_argument_that_is_for_something_else_does_not_hide_why_a_task_is_refused():
    def routes(app, table):
        by_hand.ungraded(app, table)
        app.router.routes.pop(-2)
        app.get("/tasks")(lambda: by_hand.TASKS)

        @app.post("/reset")
        def reset(max_steps: int = 5):
            return text_of("easy")

    with serve(routes) as (url, _), EnvClient(url) as client, pytest.raises(Refused, match="seem to take it"):
        client.reset(task_id="hard")
