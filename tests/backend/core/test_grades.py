"""A hand-written server's final grade is the return, and no sum outranks it."""

import random

import pytest

from rollbook import Book
from rollbook.backend.core.environment import BUILT_IN_NAMES
from rollbook.backend.core.give_aways import GIVE_AWAYS, withheld_paths
from rollbook.backend.core.grades import grade_of
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.play.verify import verify
from rollbook.backend.review.episodes import apply_return_rule
from rollbook.db.derived.keeping import out_of_step
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.records import Step
from rollbook.db.records.profile import Profile
from support import by_hand
from support.by_hand import ByTaskId, Label, serve
from support.models import scripted_model
from support.tools import make_episode, play


def _player(style):
    def play_in_style(seen):
        return {"label": by_hand.label_in(style, seen, by_hand.TRIES - seen["attempts_left"])}

    return play_in_style


quick, slow, wrong = map(_player, ("quick", "slow", "wrong"))


def run(db, url, style, **plan):
    return play(db, url, **{"episodes": 1, "policy": f"python:{__name__}:{style}"} | plan)


def returns(db):
    with db.read() as connection:
        assert not out_of_step(connection)
    return [round(episode.total_reward, 6) for episode in find_episodes(db)]


def grade_in(*steps):
    episode = make_episode()
    episode.steps = [
        Step(observation=seen, action={}, reward=reward, info=info) for seen, reward, info in steps
    ]
    grade = grade_of(episode)
    return grade and grade.value


@pytest.mark.parametrize(
    "info",
    [
        *(
            {name: 0.7}
            for name in ("final_score", "score", "grader_score", "grader_total", "best_score", "best_reward")
        ),
        {"score": 0.1, "final_score": 0.7},
        {"final_score": None, "grade": {"score": 0.7}},
        {"grader": 0.7},
    ],
)
def test_the_grade_is_found_under_its_usual_names(info):
    assert grade_in(({}, 0.2, info)) == 0.7


@pytest.mark.parametrize(
    "info", [{}, {"score": True}, {"score": "high"}, {"risk_score": 0.7}, {"score": float("nan")}]
)
def test_nothing_else_is_a_grade(info):
    assert grade_in(({}, 0.2, info)) is None


def test_a_score_that_repeats_the_reward_is_the_last_tries_or_adds_up_over_questions():
    tries = [
        ({"text": "One", "step": n, "feedback": str(n)}, r, {"score": r}) for n, r in enumerate([0.5, 1.0])
    ]
    questions = [({"text": text}, r, {"score": r}) for text, r in (("One", 0.5), ("Two", 1.0))]
    assert (grade_in(*tries), grade_in(*questions)) == (1.0, 1.5)


def test_the_rule_can_be_changed_to_the_sum_and_back_and_each_replays(db):
    with serve(by_hand.flat) as (url, _):
        run(db, url, "slow")
        for rule, made in (("sum", 1.8), ("last", 1.0), ("info.final_score", 0.5), ("grade", 0.5)):
            apply_return_rule(db, rule, "")
            assert (returns(db), verify(db).reproduced) == ([made], 1)
        run(db, url, "slow", profile=Profile(**{"return": "sum"}))
    assert returns(db) == [0.5, 1.8]
    assert count_episodes(db, "score.grade:0.5 score.rewards>1.7 final.info.wanted:spam") == 2


def test_a_game_that_is_cut_short_returns_nothing_once_the_server_is_known_to_grade(db):
    with serve(by_hand.flat) as (url, _), scripted_model("<answer>work</answer>", "Hm.") as model:
        run(db, url, "wrong", max_steps=3)
        play(db, url, episodes=1, policy="llm:m", model={"base_url": model.url})
        assert returns(db) == [1.2, 0.4]
        run(db, url, "quick")
        run(db, url, "wrong", max_steps=3)
        assert returns(db) == [0, 0, 1, 0]
        assert verify(db).reproduced == 4


def flat_reset(app, table):
    @app.post("/reset")
    def reset(body: ByTaskId):
        return table.reset(body.task_id).seen


def grading_only_wins_of_easy(app, table):
    flat_reset(app, table)

    @app.post("/step")
    def step(action: Label):
        reply = table[None].step(action.label)
        return reply if table[None].solved and table[None].task == "easy" else reply | {"info": {}}


@pytest.mark.parametrize("seed", range(3))
def test_ungraded_games_get_the_same_returns_in_any_order_and_after_an_import(db, tmp_path, seed):
    due = {("easy", "quick"): 1, ("easy", "wrong"): 0, ("hard", "quick"): 1, ("hard", "wrong"): 0.4}
    order = random.Random(seed).sample(sorted(due), len(due))
    with serve(grading_only_wins_of_easy) as (url, _):
        for task, style in order:
            run(db, url, style, task=task)
    assert returns(db) == [due[each] for each in order]
    Book(db.path).export(tmp_path / "all.jsonl", where="id>0", format="rollbook")
    other = Book(tmp_path / "other.db")
    other.import_file(tmp_path / "all.jsonl")
    assert [(each.total_reward, each.steps, each.env_spec) for each in other.find()] == [
        (each.total_reward, each.steps, each.env_spec) for each in find_episodes(db)
    ]


def test_one_servers_grades_do_not_touch_another_nameless_server(db):
    with serve(by_hand.flat, "FastAPI") as (graded, _), serve(by_hand.ungraded, "FastAPI") as (ungraded, _):
        run(db, graded, "slow")
        told = run(db, ungraded, "slow").job.notices
    assert returns(db) == [0.5, 1.8]
    assert get_episode(db, 1).env != get_episode(db, 2).env
    assert any("the return 'last'" in notice for notice in told)


def test_a_server_does_not_take_a_built_in_environments_name(db):
    assert set(BUILT_IN_NAMES) == set(ENVIRONMENTS.names())
    with serve(by_hand.flat, "code-review") as (url, _):
        assert run(db, url, "quick").env == "code-review server"


def test_a_route_that_grades_something_else_is_not_the_games_grade(db):
    def routes(app, table):
        by_hand.ungraded(app, table)
        app.get("/baseline")(lambda: {"score": 0.9})
        app.post("/evaluate")(lambda: {"score": 0.9})

        @app.get("/score")
        def score():
            """Runs the baseline agent."""

        @app.post("/grade")
        def grade(action: Label):
            return {"score": 0.9}

    with serve(routes) as (url, table):
        run(db, url, "wrong")
    assert returns(db) == [1.6]
    assert not {"/baseline", "/evaluate", "/score", "/grade"} & set(table.requests)


def test_a_grading_route_that_plays_the_task_itself_is_found_out(db):
    def routes(app, table):
        flat_reset(app, table)

        @app.post("/step")
        def step(action: Label):
            return table[None].step(action.label, grade=None)

        @app.post("/grader")
        def grader(body: ByTaskId):
            table.reset(body.task_id).play(by_hand.RIGHT[body.task_id])
            return {"score": table[None].grade}

    with serve(routes) as (url, _):
        told = run(db, url, "wrong", task="hard").job.notices
    assert (returns(db), len(get_episode(db, 1).steps)) == ([1.6], by_hand.TRIES)
    assert any("before any step" in notice for notice in told)


def test_the_names_of_answers_are_told_from_those_of_the_task():
    seen = {
        "mail": [{"expected_team": 1, "expected_format": 1}],
        "correct_count": 1,
        "Ground_Truth": 1,
        "gold": 1,
    }
    assert list(withheld_paths(seen, GIVE_AWAYS)) == ["mail.expected_team", "Ground_Truth"]


def test_a_field_that_holds_the_answer_is_in_no_prompt_or_row_unless_it_is_asked_for(db, tmp_path):
    with serve(by_hand.acknowledged) as (url, _), scripted_model("<answer>spam</answer>") as model:
        plan = {"episodes": 1, "policy": "llm:m", "model": {"base_url": model.url}}
        run(db, url, "quick")
        play(db, url, **plan)
        play(db, url, **plan, profile=Profile(show=["text", "ground_truth"]))
    assert ["ground_truth" in str(request) for request in model.requests] == [False, True]
    Book(db.path).export(tmp_path / "rows.jsonl", where="id:1")
    assert "cruise" in (rows := (tmp_path / "rows.jsonl").read_text()) and "ground_truth" not in rows
    assert get_episode(db, 1).steps[0].observation["ground_truth"] == "spam"
