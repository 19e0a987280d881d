import json
import random
import subprocess
import threading
from collections import Counter

import pytest

from rollbook.backend.play.forks import fork
from rollbook.backend.play.origins import open_first, origins
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.supervisor import refuse_code
from rollbook.backend.runs.tries import Tries
from rollbook.backend.scoring.transcript import of_episode
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.db.episodes.deletion import delete_run
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import get_run, recent_runs
from rollbook.db.library.tasks import all_sets
from rollbook.db.statistics import tallies
from rollbook.db.upkeep.integrity import out_of_step
from support import foreign
from support.models import completion, scripted_model
from support.servers import serve_official_tools
from support.sums import teacher, tries, write_sums
from support.tools import ROLLBOOK, read_jsonl, rollbook, wait_until

TOOLS = '''
def add(a: int, b: int) -> int:
    """Add two numbers."""
    if a == 1:
        raise ValueError("one is too small")
    return a + b
'''


@pytest.fixture
def sums(tmp_path):
    return write_sums(tmp_path / "sums.csv", 6)


def run(folder, model, *arguments, code=0):
    return rollbook(folder, "run", *arguments, "--policy", "llm:teacher", "--base-url", model.url, code=code)


def write_tasks(folder, *rows):
    (path := folder / "tasks.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_two_commands_turn_a_task_file_into_the_best_attempts(db, tmp_path, sums):
    with scripted_model(teacher) as model:
        done = run(tmp_path, model, sums, "--grader", "number", "--attempts", 8)
    assert "6 tasks, 48 attempts. 48 calls of the model" in done.stderr
    assert len(model.requests) == 48
    asked = {json.dumps(request["messages"]) for request in model.requests}
    assert asked == {json.dumps([{"role": "user", "content": f"What is {n} + {n + 1}?"}]) for n in range(6)}
    rollbook(tmp_path, "export", "--where", "success:true", "--per-instance", 1, "-o", "train.jsonl")
    rows = sorted(
        [said["content"] for said in row["messages"]] for row in read_jsonl(tmp_path / "train.jsonl")
    )
    assert rows == [
        [f"What is {n} + {n + 1}?", f"Adding {n} and {n + 1} gives {2 * n + 1}."] for n in (0, 1, 3, 4)
    ]
    lost = next(find_episodes(db, "task:sum-2 meta.task.level:2"))
    assert (lost.reference, lost.total_reward, lost.success, lost.scores["number"].extracted) == (
        "5",
        0,
        False,
        "15",
    )
    assert "\n5\nEND REFERENCE" in of_episode(lost, 10_000, with_outcome=True).message("").content
    assert "[reference]\n5\n" in rollbook(tmp_path, "show", lost.id).stdout


def test_gsm8k_runs_as_it_is(db, tmp_path, samples):
    with scripted_model("She makes $18.") as model:
        run(tmp_path, model, samples / "tasks" / "gsm8k-test-300.jsonl")
    answers = [row["answer"] for row in read_jsonl(samples / "tasks" / "gsm8k-test-300.jsonl")]
    won = {int(episode.task) for episode in find_episodes(db, "success:true")}
    assert (count_episodes(db), won) == (
        300,
        {n for n, text in enumerate(answers) if text.endswith("#### 18")},
    )


def test_examples_in_a_prompt_are_sent_and_not_trained_on(db, tmp_path):
    said = [("system", "Be brief."), ("user", "1 + 1?"), ("assistant", "2"), ("user", "3 + 4?")]
    prompt = [{"role": role, "content": text} for role, text in said]
    with scripted_model("7") as model:
        run(tmp_path, model, write_tasks(tmp_path, {"input": prompt, "target": "7"}))
    assert model.requests[0]["messages"] == prompt
    rollbook(tmp_path, "export", "--where", "", "--format", "prompt-completion", "-o", "rows.jsonl")
    assert read_jsonl(tmp_path / "rows.jsonl") == [
        {"prompt": prompt, "completion": [{"role": "assistant", "content": "7"}]}
    ]


def test_a_function_may_answer_with_text_and_exports_as_a_model_does(db, tmp_path, sums):
    (tmp_path / "agent.py").write_text("def answer(seen):\n    return 'It is 3.'\n")
    rollbook(tmp_path, "run", sums, "--policy", "python:agent:answer", "--episodes", 2)
    rollbook(tmp_path, "export", "--where", "success:true", "-o", "rows.jsonl")
    chat = [{"role": "user", "content": "What is 1 + 2?"}, {"role": "assistant", "content": "It is 3."}]
    assert (count_episodes(db), read_jsonl(tmp_path / "rows.jsonl")) == (2, [{"messages": chat}])


def test_a_failed_check_stops_the_run_before_any_call(db, tmp_path):
    path = write_tasks(
        tmp_path, *({"id": n, "question": "How many?", "answer": a} for n, a in enumerate("7x9"))
    )
    with scripted_model("7") as model:
        refused = run(tmp_path, model, path, "--grader", "number", code=1)
        assert "number: the reference does not pass in 1 task ('1')" in refused.stderr
        assert (model.requests, recent_runs(db), all_sets(db)) == ([], [], [])
        run(tmp_path, model, path, "--grader", "number", "--skip-check")
    outcomes = {e.task: (e.status, e.total_reward, e.fault) for e in find_episodes(db)}
    assert outcomes == {
        "0": ("finished", 1, None),
        "1": ("error", None, "grader"),
        "2": ("finished", 0, None),
    }


def test_the_check_shows_a_constant_answer_and_a_lenient_grader(tmp_path):
    path = write_tasks(tmp_path, *({"question": f"Is {n} odd?", "answer": a} for n, a in enumerate("yyyn")))
    (tmp_path / "kind.py").write_text("def always(answer, reference):\n    return True\n")
    said = rollbook(tmp_path, "run", path, "--grader", "exact", "--grader", "python:kind:always").stderr
    assert "Warning: exact: the best constant answer, 'y', scores 75.0% on 4 tasks." in said
    assert "Warning: always: an empty reply passes in 4 tasks" in said


def test_a_graders_failure_is_retried_without_asking_the_player_again(db, tmp_path, sums):
    grader = "def brief(answer, reference):\n    return len(answer) < int(open('limit').read())\n"
    (tmp_path / "style.py").write_text(grader)
    with scripted_model(teacher) as model:
        run(tmp_path, model, sums, "--grader", "number", "--grader", "short=python:style:brief", code=1)
        assert {(e.fault, e.success, e.total_reward) for e in find_episodes(db)} == {("grader", None, None)}
        (tmp_path / "limit").write_text("5")
        rollbook(tmp_path, "run", "--resume", 1, "--retry-errors")
    assert len(model.requests) == count_episodes(db, "status:finished score.short:0") == 6
    assert count_episodes(db, "success:true") == count_episodes(db, "score.number:1") >= 2


def test_a_model_graders_outage_keeps_the_answer_that_was_paid_for(db, tmp_path, sums):
    verdict = json.dumps({"reason": "It agrees.", "score": 1})
    with scripted_model(teacher) as model, scripted_model((503, {}), verdict) as judge:
        graded = ["--grader", "llm:judge", "--grader-url", judge.url, "--rubric", "Is the sum right?"]
        run(tmp_path, model, sums, "--episodes", 1, *graded, "--max-wait", 0, code=1)
        assert get_episode(db, 1).status == "running"
        rollbook(tmp_path, "run", "--resume", 1)
        assert "a model graded it" in rollbook(tmp_path, "verify", code=1).stdout
    assert (len(model.requests), len(judge.requests), get_episode(db, 1).success) == (1, 2, True)
    assert "Is the sum right?" in json.dumps(judge.requests[-1])


def test_stored_tasks_verify_and_fork_without_their_file(db, tmp_path, sums):
    with scripted_model(teacher) as model:
        run(tmp_path, model, sums)
    sums.unlink()
    assert rollbook(tmp_path, "verify").stdout.startswith("6 reproduced, 0 changed")
    lost = next(find_episodes(db, "task:sum-2"))
    game = fork(db, open_first(origins(db, lost)), lost, 0, "me")
    game.act({"final_answer": "It is 5."})
    mended = get_episode(db, game.stored)
    assert (mended.success, mended.instance, mended.reference) == (True, lost.instance, "5")
    assert [said.content for said in mended.messages] == ["What is 2 + 3?", "It is 5."]
    delete_run(db, 1)
    assert all_sets(db) == []


def adder(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"The tool says: {last['content']}"
    first = int(last["content"].split()[2])
    return completion(calls=[("add", {"a": first, "b": first + 1})])


def test_a_python_modules_functions_are_tools(db, tmp_path, sums):
    (tmp_path / "calculator.py").write_text(TOOLS)
    with scripted_model(adder) as model:
        run(tmp_path, model, sums, "--tools", "calculator", "--episodes", 3)
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["add"]
    assert [e.task for e in find_episodes(db, "failed-tool:add success:false")] == ["sum-1"]
    assert [said.role for said in get_episode(db, 1).messages] == ["user", "assistant", "tool", "assistant"]
    assert count_episodes(db, "success:true") == 2
    assert rollbook(tmp_path, "verify").stdout.startswith("3 reproduced")


def test_a_real_tool_server_with_one_slot_serves_the_tasks(db, tmp_path, sums):
    with scripted_model(adder) as model, serve_official_tools() as url:
        run(tmp_path, model, sums, "--tools", url)
    assert count_episodes(db, "env:sums tool:add success:true") == 6


def test_a_coding_server_is_given_the_tasks(db, tmp_path, sums):
    replies = "```python\nprint(0 + 1)\n```", "It is 1."
    with scripted_model(*replies) as model, foreign.serve(foreign.PythonCodeActEnv) as url:
        run(tmp_path, model, url, "--tasks", sums, "--episodes", 1)
        assert "has no tools" in run(tmp_path, model, sums, "--tools", url, code=1).stderr
    system, task = model.requests[0]["messages"]
    assert "fenced code block" in system["content"] and task["content"] == "What is 0 + 1?"
    episode = get_episode(db, 1)
    assert (episode.total_reward, episode.scores["server"].value, len(episode.steps)) == (1, 0.1, 2)


def test_an_episode_that_runs_out_of_steps_is_a_loss(db, tmp_path):
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-careful", "--episodes", 2, "--max-steps", 1)
    assert {(e.status, e.success, e.total_reward) for e in find_episodes(db)} == {("truncated", False, 0)}


def test_until_wins_stops_each_task_and_keeps_the_mean_fair(db, tmp_path):
    path = write_sums(tmp_path / "sums.csv", 30)
    with scripted_model(teacher) as model:
        run(tmp_path, model, path, "--attempts", 6)
        said = run(tmp_path, model, path, "--attempts", 6, "--until-wins", 2).stderr
        run(tmp_path, model, path, "--attempts", 2, "--policy-name", "twice")
    wins, needed = Counter(), []
    for each in tries(db, "run:1"):
        if wins[each[1]] < 2:
            needed.append(each)
            wins[each[1]] += each[3]
    assert tries(db, "run:2") == needed and len(needed) < 180
    assert "30 tasks, 60 to 180 attempts" in said and "first 2 attempts" in said
    stopped_early, twice = get_run(db, 2), get_run(db, 3)
    assert stopped_early.tally.describe() == twice.tally.describe()
    assert (stopped_early.status, stopped_early.job.total) == ("finished", len(needed))
    assert count_episodes(db, "extra-try:true") == len(needed) - 60
    assert out_of_step(db) == []


def test_tasks_count_once_in_an_interval_whatever_the_seed(db, tmp_path, sums):
    for seed in (0, 1000):
        rollbook(tmp_path, "run", sums, "--seed", seed)
    assert tallies.by_policy(db)["sums", "random"].returns.tasks == 6


@pytest.mark.parametrize("seed", range(20))
def test_tries_that_stop_anywhere_go_on_as_if_they_had_not(seed):
    chance = random.Random(seed)
    plan = Plan(env="x", episodes=5, attempts=chance.randint(3, 6), until_wins=chance.randint(1, 3))
    wins, ended, order = [chance.random() < 0.5 for _ in range(plan.total)], bytearray(plan.total), []
    while due := list((resumed := Tries(plan, bytearray(ended))).due()):
        index = chance.choice(due)
        while index is not None and chance.random() < 0.7:
            order.append(index)
            ended[index] = 1 + wins[index]
            index = resumed.record(index, wins[index])
    wanted = [n for n in range(plan.total) if sum(wins[n - n % plan.attempts : n]) < plan.until_wins]
    assert sorted(order) == wanted


@pytest.mark.parametrize("more", [[], ["--until-wins", 1]], ids=["every attempt", "until wins"])
def test_a_killed_run_resumes_with_no_try_missing_or_doubled(db, tmp_path, more):
    path, killed = write_sums(tmp_path / "sums.csv", 60), threading.Event()

    def held_up(request):
        if len(model.requests) > 70:
            killed.wait()
        return teacher(request)

    with scripted_model(held_up) as model:
        options = [path, "--attempts", 4, *more]
        command = [*ROLLBOOK, "run", *map(str, options), "--policy", "llm:teacher", "--base-url", model.url]
        with subprocess.Popen(command, cwd=tmp_path) as process:
            try:
                wait_until(lambda: count_episodes(db) >= 40)
            finally:
                process.kill()
                killed.set()
        run(tmp_path, model, *options)
        path.unlink()
        assert count_episodes(db, "run:1") < count_episodes(db, "run:2")
        rollbook(tmp_path, "run", "--resume", 1)
    assert tries(db, "run:1") == tries(db, "run:2")


@pytest.mark.parametrize(
    "named", [{"tools": "os"}, {"graders": ["python:os:system"]}, {"graders": ["x=python:os:system"]}]
)
def test_the_dashboard_imports_no_code(named):
    with pytest.raises(RollbookError, match="imports no code"):
        refuse_code(Plan(env="sums", tasks=TaskPlan(key="k", name="sums", size=1, **named)))


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["missing.csv"], "missing.csv"),
        (["sums.csv", "--until-wins", 2], "as in --attempts 8"),
        (["sums.csv", "--grader", "none", "--until-wins", 1, "--attempts", 2], "needs a grader"),
        (["sums.csv", "--grader", "numbr"], "number"),
        (["sums.csv", "--grader", "exact", "--grader", "exact"], "Name one"),
        (["sums.csv", "--task", "sum-9"], "no task with the id 'sum-9'"),
        (["sums.csv", "--rubric", "Be fair."], "--grader llm:MODEL"),
    ],
)
def test_a_wrong_option_names_the_way_out(db, tmp_path, sums, arguments, told):
    assert told in rollbook(tmp_path, "run", *arguments, code=1).stderr
    assert recent_runs(db) == []


def test_the_best_attempt_has_the_fewest_failed_calls_and_no_step_is_blamed(db, tmp_path):
    said = rollbook(
        tmp_path, "run", "shop", "--policy", "scripted-hasty", "--episodes", 12, "--attempts", 12
    ).stderr
    rollbook(tmp_path, "export", "--where", "success:true", "--per-instance", 1, "-o", "best.jsonl")
    assert "Solved at least once: 12 of 12 tasks" in said
    assert count_episodes(db, "success:true attempt:0 failed-tool:*") > 0
    assert "Error:" not in (tmp_path / "best.jsonl").read_text()
    assert count_episodes(db, "mistakes>0") == 0


def test_a_decimal_comma_among_numbers_is_named(tmp_path):
    (tmp_path / "prices.csv").write_text("question;answer\nA?;1200\nB?;0,5\nC?;-7\n")
    assert "could be a decimal point" in rollbook(tmp_path, "run", "prices.csv", code=1).stderr


def test_a_table_whose_answers_could_count_from_0_or_1_is_refused(tmp_path):
    (tmp_path / "quiz.csv").write_text("question,A,B,C,answer\nSky?,blue,red,pink,1\nRose?,blue,red,pink,2\n")
    assert "from 0 (B) or an index from 1 (A)" in rollbook(tmp_path, "run", "quiz.csv", code=1).stderr


def test_a_grader_may_be_named_by_its_file_and_a_reference_by_its_column(db, tmp_path, sums):
    (tmp_path / "own.py").write_text("def is_two(answer, reference):\n    return reference == 2\n")
    rollbook(tmp_path, "run", sums)
    rollbook(tmp_path, "grade", "--grader", "python:own.py:is_two", "--reference", "Level")
    assert [episode.task for episode in find_episodes(db, "score.is_two:1")] == ["sum-2", "sum-5"]
