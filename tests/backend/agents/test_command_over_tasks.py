import json
import os
import subprocess
import threading
from contextlib import closing

import psutil
import pytest

from rollbook import Book
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.supervisor import Supervisor
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import request_stop
from rollbook.db.jobs.runs import get_run
from support.models import completion
from support.tools import ROLLBOOK, is_dead, read_jsonl, rollbook, wait_until

posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs signals and sessions.")
LEAVES_PROCESSES = """
sleep = [sys.executable, '-S', '-c', 'import time; time.sleep(600)']
left = [subprocess.Popen(sleep, env={}), subprocess.Popen(sleep, start_new_session=True)]
open('pids', 'a').write(f'{os.getpid()} {left[0].pid} {left[1].pid} ')
"""


def write_tasks(folder, rows):
    if isinstance(rows, int):
        rows = [{"question": f"Add {n} and 1000.", "answer": n + 1000, "level": n % 2} for n in range(rows)]
    (folder / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def record(folder, model, rows, *words, code=0):
    write_tasks(folder, rows)
    return rollbook(folder, "record", "--upstream", model.url, "--tasks", "sums.jsonl", *words, code=code)


def found(folder, where="run:1"):
    with Book(folder / "rollbook.db") as book:
        return sorted(book.find(where), key=lambda episode: episode.run_index or 0)


def have_ended(folder):
    pids = list(map(int, (folder / "pids").read_text().split()))
    assert pids
    return all(not psutil.pid_exists(pid) or is_dead(psutil.Process(pid)) for pid in pids)


@posix_only
def test_a_killed_run_resumes_and_its_best_attempts_export(tmp_path, model, agent):
    command = agent(f"""
task, attempt = int(os.environ['ROLLBOOK_TASK_ID']), int(os.environ['ROLLBOOK_ATTEMPT'])
answer = ask(sys.stdin.read())
if (task, attempt) == (25, 1) and not os.path.exists('pids'):
    post(os.environ['ROLLBOOK_SCORE_URL'], {{'success': True}})
    exec({LEAVES_PROCESSES!r})
    time.sleep(600)
if (task, attempt) == (25, 2) and not os.path.exists('resumed'):
    open('second', 'w')
    time.sleep(600)
print(answer if attempt >= task % 5 else 'I give up.')""")
    write_tasks(tmp_path, 50)
    flags = ["--upstream", model.url, "--tasks", "sums.jsonl", "--attempts", "4", "--concurrency", "2"]
    with subprocess.Popen(
        [*ROLLBOOK, "record", "--db", "rollbook.db", *flags, *command], cwd=tmp_path
    ) as run:
        try:
            wait_until(lambda: (tmp_path / "second").exists() and (tmp_path / "pids").exists(), 240)
        finally:
            run.kill()
    wait_until(lambda: have_ended(tmp_path))
    before = found(tmp_path)
    assert [episode.run_index for episode in before] == list(range(101))
    cut_off = found(tmp_path, "meta.left_run:1 outcome:void")
    assert [(each.policy, each.task, each.task_key) for each in cut_off] == [
        (before[100].policy, "25", before[100].task_key)
    ] * 2

    (tmp_path / "resumed").touch()
    assert "another command" in rollbook(tmp_path, "record", "--resume", 1, *command, "-v", code=1).stderr
    assert "record --resume 1 -- COMMAND" in rollbook(tmp_path, "run", "--resume", 1, code=1).stderr
    assert "40 of 50 tasks" in rollbook(tmp_path, "record", "--resume", 1, *command).stderr
    after = found(tmp_path)
    assert after[:101] == before and len(model.requests) == 2 * 202
    assert [(each.run_index, each.success) for each in after] == [
        (index, index % 4 >= index // 4 % 5) for index in range(200)
    ]
    rollbook(tmp_path, "export", "--where", "success:true", "--per-instance", 1, "-o", "best.jsonl")
    said = sorted(row["messages"][-1]["content"] for row in read_jsonl(tmp_path / "best.jsonl"))
    assert said == [f"The sum is {1000 + n}." for n in range(50) if n % 5 < 4]
    assert "is whole" in rollbook(tmp_path, "doctor").stdout


def test_an_agent_meets_a_bare_model_on_the_same_tasks(tmp_path, model, agent):
    command = agent("ask(sys.stdin.read()); print('\\x1b[1m1001\\x1b[0m')")
    record(tmp_path, model, 3, "--attempts", 2, *command)
    rollbook(tmp_path, "run", "sums.jsonl", "--attempts", 2, "--policy", "llm:tiny", "--base-url", model.url)
    same = {"env_spec", "reset", "task", "seed", "instance", "family", "attempt", "reference", "run_index"}
    for ours, theirs in zip(found(tmp_path), found(tmp_path, "run:2"), strict=True):
        assert ours.model_dump(include=same) == theirs.model_dump(include=same)
        assert (ours.task_key, ours.meta["task"]) == (theirs.task_key, theirs.meta["task"])
    compared = rollbook(tmp_path, "compare", "policy:agent:adder.py", "policy:llm:tiny", "--json")
    assert [json.loads(compared.stdout)[key] for key in ("tasks", "better", "worse")] == [3, 2, 0]
    assert {episode.task for episode in found(tmp_path, "run:1 solved:never")} == {"0", "2"}
    ratings = json.loads(rollbook(tmp_path, "ratings", "--json").stdout)
    assert [(each["player"], each["matches"]) for each in ratings] == [
        ("llm:tiny", 6),
        ("agent:adder.py@tiny", 6),
    ]
    # The model was always right. What the command printed is graded, and is not trained on.
    assert "6 episodes, 2 passed" in rollbook(tmp_path, "grade", "run:1", "--grader", "again=exact").stdout
    rollbook(tmp_path, "export", "--where", "run:1 task:0", "-o", "rows.jsonl")
    assert "1001" not in (tmp_path / "rows.jsonl").read_text()


def test_of_several_samples_only_the_last_is_trained_and_another_printed_answer_is_doubtful(
    tmp_path, model, agent
):
    command = agent("task = sys.stdin.read(); ask(task); ask(task); print('1001\\nDone in 2.5s')")
    rows = [{"question": "Add 1 and 1000.", "answer": 1001}, {"question": "Add 2 and 1000.", "answer": 1001}]
    record(tmp_path, model, rows, *command)
    assert [each.branch for each in found(tmp_path, "success:true")] == [None, None]
    assert len(found(tmp_path, "branch:side")) == 2
    assert [each.task for each in found(tmp_path, "doubtful:true")] == ["1"]


def test_the_work_after_a_handoff_is_part_of_the_graded_try(tmp_path, model, agent):
    title = {"model": "tiny", "messages": [{"role": "user", "content": "Write a title."}]}
    command = agent(
        "ask('Who adds 1 and 2?', 'You route.'); print(ask(sys.stdin.read()))\n"
        f"post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {title})"
    )
    done = record(tmp_path, model, 2, *command)
    assert "Run 1: 2 episodes" in done.stdout and "2 of 2 tasks" in done.stderr
    assert len(found(tmp_path, "policy:agent:adder.py success:true")) == 4
    assert "2 episodes, 2 passed" in rollbook(tmp_path, "grade", "run:1", "--grader", "again=number").stdout
    rollbook(tmp_path, "export", "--where", "success:true", "--per-instance", 1, "-o", "best.jsonl")
    text = (tmp_path / "best.jsonl").read_text()
    assert "The sum is 1000." in text and "The sum is 1001." in text and "title" not in text


@posix_only
def test_each_ending_has_its_outcome(tmp_path, model, agent):
    usual, hanging = model.answer, threading.Event()
    overflow = (400, {"error": {"message": "This model's maximum context length is 8 tokens."}})
    refusals = {"down": (503, {}), "long": overflow}

    def answer(request):
        asked = request["messages"][-1]["content"]
        if asked == "hang":
            hanging.wait(60)
        return refusals.get(asked) or usual(request)

    model.answer = answer
    cases = {
        "print(ask('1 2'))": (True, None),
        "ask('1 2'); print(4)": (False, None),
        "print(ask('1 2')); sys.exit('too many turns')": (False, "answer"),
        "print(ask('1 2')); ask('hang')": (False, None),
        "ask('long')": (False, "context"),
        "ask('1 2'); ask('down')": (None, "policy"),
        "try: ask('down')\nexcept OSError: print(ask('1 2'))": (True, None),
        "ask('1 2')\ntry: ask('down')\nexcept OSError: print('Sorry.')": (None, "policy"),
        "print(3)": (None, "environment"),
        "print('y\\n' * 10**6); print(ask('1 2'))": (True, None),
        "ask('1 2'); os.kill(os.getpid(), 9)": (None, "environment"),
    }
    rows = [{"question": program, "answer": 3} for program in cases]
    try:
        command = agent(LEAVES_PROCESSES + "exec(sys.stdin.read())")
        done = record(tmp_path, model, rows, "--timeout", 6, "--concurrency", 2, *command)
    finally:
        hanging.set()
    roots = [episode for episode in found(tmp_path) if episode.parent is None]
    assert [(each.success, each.fault) for each in roots] == list(cases.values())
    assert [each.total_reward for each in roots] == [success for success, _ in cases.values()]
    assert roots[2].error.endswith("status 1. Its stderr ends: too many turns")
    assert (roots[3].status, roots[3].meta["ended_by"]) == ("truncated", "time-limit")
    assert len(roots[9].meta["command"]["printed"]) < 20_000 < roots[9].meta["command"]["bytes_left_out"]
    assert "rollbook record --resume 1 --retry-errors -- COMMAND" in done.stderr
    assert have_ended(tmp_path)


def test_a_command_that_makes_no_call_stops_the_run_and_is_retried(tmp_path, model, agent):
    stopped = record(tmp_path, model, 5, *agent("import no_such_module"), code=1).stderr
    assert "no model call through the recorder" in stopped and "No module named 'no_such_module'" in stopped
    assert len(found(tmp_path, "outcome:void")) == 3
    rollbook(tmp_path, "record", "--resume", 1, "--retry-errors", *agent())
    assert [episode.success for episode in found(tmp_path, "")] == [True] * 5


@posix_only
def test_the_command_gets_the_prompt_and_nothing_hidden(tmp_path, model, agent):
    prompts = ["-5 is $(rm x) 'one' \"é\"\nline", "nul \0 inside", "long " * 30_000 + "end"]
    rows = [{"question": prompt, "answer": "hidden-answer", "level": "hidden-level"} for prompt in prompts]
    command = agent(
        "ask('1 2'); file = open(os.environ['ROLLBOOK_TASK_FILE']).read()\n"
        "seen = [sys.stdin.read(), os.environ.get('ROLLBOOK_TASK'), sys.argv[1:], file, dict(os.environ)]\n"
        "print(json.dumps(seen), file=open('seen.jsonl', 'a'))"
    )
    record(tmp_path, model, rows, *command)
    record(tmp_path, model, rows, *command, "{prompt}")
    assert [seen[:3] for seen in read_jsonl(tmp_path / "seen.jsonl")] == [
        [prompts[0], prompts[0], []],
        [prompts[1], None, []],
        [prompts[2], None, []],
        [prompts[0], prompts[0], [f" {prompts[0]}"]],
    ]
    assert "hidden-" not in (tmp_path / "seen.jsonl").read_text()
    assert ["cannot be an argument" in each.error for each in found(tmp_path, "outcome:void")] == [True] * 2


def test_no_key_of_the_command_is_stored(tmp_path, model, agent, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "plain-words-as-a-key")
    command = agent("ask('1 2'); print(sys.argv, os.environ['SEARCH_API_KEY']); sys.exit(str(sys.argv))")
    keys = ["--api-key", "open-sesame-1", "--token=open-sesame-2"]
    done = record(tmp_path, model, 1, *command, *keys, code=1)
    files = [file.read_bytes() for file in tmp_path.glob("rollbook.db*")]
    stored = repr([files, found(tmp_path), done.stderr])
    assert "[key]" in stored and "open-sesame" not in stored and "plain-words" not in stored
    other_keys = [word.replace("sesame", "barley") for word in keys]
    assert (
        "another command"
        not in rollbook(tmp_path, "record", "--resume", 1, *command, *other_keys, code=1).stderr
    )


def test_a_commands_own_score_counts_only_where_there_is_no_grader(tmp_path, model, agent):
    command = agent("ask('1 2'); post(os.environ['ROLLBOOK_SCORE_URL'], {'reward': 5, 'success': True})")
    record(tmp_path, model, 1, "--grader", "none", "--attempts", 2, *command)
    record(tmp_path, model, 1, *command)
    assert [(each.total_reward, each.success) for each in found(tmp_path)] == [(5, True)] * 2
    [graded] = found(tmp_path, "run:2")
    assert (graded.total_reward, graded.success, graded.scores["own"].value) == (0, False, 5)


def test_a_model_on_the_upstream_grades_until_a_task_is_won(tmp_path, model, agent):
    usual = model.answer

    def answer(request):
        if request["model"] != "judge":
            return usual(request)
        return completion(
            json.dumps({"explanation": "So.", "score": int("attempt 1" in json.dumps(request))})
        )

    model.answer = answer
    command = agent("ask('1 2'); print('attempt', os.environ['ROLLBOOK_ATTEMPT'])")
    flags = ["--grader", "llm:judge", "--skip-check", "--attempts", 4, "--until-wins", 1]
    record(tmp_path, model, 1, *flags, *command)
    assert [(each.success, each.extra_try) for each in found(tmp_path, "")] == [(False, None), (True, True)]


def test_stop_ends_the_command_and_no_page_can_go_on(tmp_path, model, agent):
    def press_stop():
        wait_until((tmp_path / "pids").exists)
        with Database(tmp_path / "rollbook.db") as db:
            request_stop(db, get_run(db, 1).job.id)

    threading.Thread(target=press_stop).start()
    done = record(tmp_path, model, 2, *agent(f"ask('1 2')\n{LEAVES_PROCESSES}time.sleep(600)"), code=1)
    assert "To go on with it: rollbook record --resume 1 -- COMMAND" in done.stderr
    assert have_ended(tmp_path) and not found(tmp_path)
    assert len(found(tmp_path, "outcome:void")) == 1
    with Database(tmp_path / "rollbook.db") as db, closing(Supervisor(db)) as dashboard:
        with pytest.raises(RollbookError, match="rollbook record --resume 1 -- COMMAND"):
            dashboard.resume(1)
        with pytest.raises(RollbookError, match="The dashboard plays only"):
            dashboard.start(Plan.model_validate(get_run(db, 1).plan))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--tasks sums.jsonl", "With --tasks, end the line with -- COMMAND"),
        ("--attempts 2 -- agent", "With --attempts, give --tasks"),
        ("--quiet 5 -- agent", "no --quiet"),
        ("--resume 1 --attempts 2 -- agent", "leave out --attempts"),
        ("--timeout nan -- agent", "--timeout takes seconds"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(tmp_path, model, words, said):
    assert said in rollbook(tmp_path, "record", "--upstream", model.url, *words.split(), code=2).stderr
