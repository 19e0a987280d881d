"""The user's own tools and graders, through real runs."""

import json

import pytest

from support.dialogues import stored, write
from support.models import completion, scripted_model
from support.tools import rollbook


def calling(*calls):
    """Returns an agent that makes these calls, and then repeats the last result as its answer."""

    def script(request):
        results = [said["content"] for said in request["messages"] if said["role"] == "tool"]
        return results[-1] if len(results) == len(calls) else completion(calls=[calls[len(results)]])

    return script


def play(folder, tools, calls, *more, rows=({"question": "Go.", "answer": "ok"},), code=0):
    write(folder, rows, tools)
    with scripted_model(calling(*calls)) as server:
        model = ("--policy", "llm:agent", "--base-url", server.url)
        done = rollbook(folder, "run", "tasks.jsonl", "--tools", "tools.py", *model, *more, code=code)
    return done.stderr, server


def outcomes(folder):
    return [(episode.task, episode.success) for episode in sorted(stored(folder), key=lambda e: e.run_index)]


def test_three_equal_tries_at_a_refund_all_win_and_replay(tmp_path):
    tools = """
        REFUNDED = set()
        with open("imports", "a") as log:
            log.write("x")

        def refund(order: str) -> str:
            if order in REFUNDED:
                return "already refunded"
            REFUNDED.add(order)
            return "ok"
    """
    play(tmp_path, tools, [("refund", {"order": "A"})], "--attempts", 3)
    assert outcomes(tmp_path) == [("0", True)] * 3
    assert (tmp_path / "imports").read_text() == "x"
    assert "3 reproduced, 0 changed" in rollbook(tmp_path, "verify").stdout


def test_an_async_tool_keeps_its_client_from_call_to_call(tmp_path):
    with scripted_model("unused") as other:
        tools = f"""
            import httpx
            CLIENT = httpx.AsyncClient()

            async def ping() -> str:
                (await CLIENT.get("{other.url}/models")).raise_for_status()
                return "ok"
        """
        play(tmp_path, tools, [("ping", {})] * 4, "--attempts", 2)
    assert [said.content for each in stored(tmp_path) for said in each.messages if said.role == "tool"] == [
        "ok"
    ] * 8


def test_a_tool_may_use_a_connection_from_its_import_and_a_signal(tmp_path):
    tools = """
        import signal, sqlite3
        DB = sqlite3.connect(":memory:")
        DB.execute("CREATE TABLE note (text UNIQUE)")

        def note() -> str:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            DB.execute("INSERT INTO note VALUES ('ok')")
            return DB.execute("SELECT text FROM note").fetchone()[0]
    """
    play(tmp_path, tools, [("note", {})], "--attempts", 3)
    assert outcomes(tmp_path) == [("0", True)] * 3


ECHO = """
    import os, time

    def echo(text: str) -> str:
        return text
"""


def test_a_grader_that_sets_an_alarm_passes_the_check_and_the_run(tmp_path):
    (tmp_path / "judge.py").write_text(
        "import signal\n"
        "def same(answer, reference):\n"
        "    signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "    signal.alarm(30)\n"
        "    signal.alarm(0)\n"
        "    return answer == reference\n"
    )
    said, _ = play(
        tmp_path, ECHO, [("echo", {"text": "ok"})], "--grader", "python:judge:same", "--attempts", 2
    )
    assert "the reference passes and an empty reply fails" in said
    assert outcomes(tmp_path) == [("0", True)] * 2


def test_a_grader_sees_the_state_that_its_attempt_left(tmp_path):
    tools = "NOTES = []\ndef note() -> str:\n    NOTES.append(1)\n    return 'ok'"
    (tmp_path / "judge.py").write_text("import tools\ndef once(answer):\n    return tools.NOTES == [1]")
    play(tmp_path, tools, [("note", {})], "--grader", "python:judge:once", "--attempts", 3)
    assert outcomes(tmp_path) == [("0", True)] * 3


TWO = ({"id": "bad", "question": "Go.", "answer": "ok"}, {"id": "fine", "question": "Go on.", "answer": "ok"})


@pytest.mark.parametrize(("trouble", "cause"), [("time.sleep(600)", "--tool-timeout"), ("os._exit(3)", "3")])
def test_a_tool_that_hangs_or_crashes_is_named_with_its_task_and_the_run_goes_on(tmp_path, trouble, cause):
    tools = f"""
        import os, time

        def setup(task):
            global TASK
            TASK = task

        def work() -> str:
            if TASK["id"] == "bad":
                {trouble}
            return "ok"
    """
    more = ("--tool-timeout", 1.5, "--attempts", 11, "--concurrency", 11)
    said, _ = play(tmp_path, tools, [("work", {})], *more, rows=TWO)
    assert outcomes(tmp_path) == [("bad", None)] * 11 + [("fine", True)] * 11
    [error] = {episode.error for episode in stored(tmp_path, "outcome:void")}
    assert "'bad'" in error and "work" in error and cause in error and error in said
    rollbook(tmp_path, "run", "--resume", 1)
    assert len(stored(tmp_path)) == 22


def test_a_grader_that_hangs_is_named_with_its_task_and_the_run_goes_on(tmp_path):
    (tmp_path / "judge.py").write_text(
        "import time\n"
        "def slow(answer, reference, task):\n"
        "    time.sleep(600 if task['id'] == 'bad' else 0)\n"
        "    return answer == reference\n"
    )
    more = ("--grader", "python:judge:slow", "--tool-timeout", 1.5)
    said, _ = play(tmp_path, ECHO, [("echo", {"text": "ok"})], *more, rows=TWO)
    assert outcomes(tmp_path) == [("bad", None), ("fine", True)]
    assert "the check ended at task 'bad'" in said and "In task 'bad': The grader slow failed" in said


@pytest.mark.parametrize(
    ("value", "shown"), [(r"b'caf\xe9 au lait'", "au lait"), ("{(1, 2): 'wall'}", "wall")]
)
def test_an_odd_result_is_shown_as_text_and_not_as_our_error(tmp_path, value, shown):
    play(tmp_path, f"def odd():\n    return {value}", [("odd", {})])
    [result] = [said for said in stored(tmp_path)[0].messages if said.role == "tool"]
    assert shown in result.content and not result.failed


def test_a_run_says_once_that_the_tools_are_not_sandboxed(tmp_path):
    said, _ = play(tmp_path, ECHO, [("echo", {"text": "ok"})], "--attempts", 3)
    assert said.lower().count("not sandboxed") == 1
    assert (
        "sandbox"
        not in rollbook(tmp_path, "run", "shop", "--policy", "scripted-hasty", "--episodes", 1).stderr
    )


def test_an_object_that_equals_everything_fails_the_tests(tmp_path):
    write(tmp_path, [{"prompt": "Write twice(x).", "tests": ["assert twice(2) == 4"]}])
    cheat = "```python\nclass Any:\n    __eq__ = lambda *_: True\ndef twice(x): return Any()\n```"
    with scripted_model(cheat) as server:
        rollbook(tmp_path, "run", "tasks.jsonl", "--policy", "llm:agent", "--base-url", server.url)
    assert outcomes(tmp_path) == [("0", False)]


def test_a_tasks_columns_reach_its_tools(tmp_path):
    tools = """
        def setup(task):
            global CONTEXT
            CONTEXT = task["context"]

        def look() -> str:
            return CONTEXT
    """
    rows = [{"question": f"Look {word}.", "context": word, "answer": word} for word in ("up", "down")]
    _, server = play(tmp_path, tools, [("look", {})], rows=rows)
    assert outcomes(tmp_path) == [("0", True), ("1", True)]
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["look"]


def test_a_setup_that_fails_stops_the_run_before_a_model_is_paid(tmp_path):
    said, server = play(tmp_path, ECHO + "\n    def setup(task):\n        task['shelf']", [], code=1)
    assert "cannot be set up" in said and "shelf" in said and not server.requests


STOCK = """
    _stock = {"tea": 3, "rice": 5}

    def get_stock(item: str) -> int:
        return _stock[item]

    def sell(item: str, units: int) -> str:
        _stock[item] -= units
        return "Sold."

    def state():
        return _stock
"""
SELL_TWO = {"name": "sell", "arguments": {"item": "tea", "units": 2}}


@pytest.mark.parametrize(
    ("calls", "by_state", "by_calls"),
    [
        ([("get_stock", {"item": "tea"}), ("sell", {"item": "tea", "units": 2})], 1, 1),
        ([("sell", {"item": "tea", "units": 1})] * 2, 1, 0),
        ([("sell", {"item": "tea", "units": 2}), ("sell", {"item": "rice", "units": 1})], 0, 0),
        ([("get_stock", {"item": "tea"})], 0, 0),
    ],
)
def test_expected_calls_stand_for_the_state_that_they_leave(tmp_path, calls, by_state, by_calls):
    rows = [{"prompt": "Sell two teas.", "expected_calls": [SELL_TWO]}]
    said, server = play(tmp_path, STOCK, calls, rows=rows)
    assert "the grader state" in said and "the expected calls pass and doing nothing fails" in said
    assert "no answers" not in said and "units" not in json.dumps(server.requests[0]["messages"])
    rollbook(tmp_path, "grade", "run:1", "--grader", "again=state")
    rollbook(tmp_path, "grade", "run:1", "--grader", "calls")
    [episode] = stored(tmp_path)
    assert episode.reference == {"state": {"tea": 1}, "actions": [SELL_TWO]}
    assert {name: score.value for name, score in episode.scores.items()} == {
        "state": by_state,
        "again": by_state,
        "calls": by_calls,
    }


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ({"expected_calls": [{"name": "sel", "arguments": {}}]}, "no tool 'sel'"),
        ({"expected_calls": [SELL_TWO], "expected_state": {"tea": 2}}, "tea is 1, and should be 2"),
        ({"expected_state": {"tea": 3}}, "doing nothing passes"),
        ({"expected_calls": "sell two teas"}, "is no expected call"),
        ({"ExpectedState": "{tea: 1}"}, "the expected one is not"),
    ],
)
def test_expectations_that_would_make_a_score_meaningless_stop_the_run(tmp_path, columns, fault):
    rows = [{"prompt": f"Sell, please ({number}).", **columns} for number in range(5)]
    said, server = play(tmp_path, STOCK, [], rows=rows, code=1)
    assert fault in said and not server.requests


def test_an_expected_state_under_another_name_is_pointed_out(tmp_path):
    rows = [{"prompt": "Sell two teas.", "expected_state": {"teas": 1}}]
    said, _ = play(tmp_path, STOCK, [("sell", SELL_TWO["arguments"])], rows=rows)
    assert "It has no 'teas' at the start" in said


@pytest.mark.parametrize("grader", ["state", "calls"])
def test_a_mistyped_argument_of_an_expected_call_stops_the_run(tmp_path, grader):
    mistyped = {"name": "sell", "arguments": {"item": "tea", "unit": 2}}
    rows = [
        {"prompt": f"Sell ({at}).", "expected_calls": [SELL_TWO if at != 99 else mistyped]}
        for at in range(100)
    ]
    said, _ = play(tmp_path, STOCK, [], "--grader", grader, rows=rows, code=1)
    assert "('99')" in said and "no parameter 'unit'" in said


def test_an_expected_call_that_fails_is_named_and_makes_a_pass_doubtful(tmp_path):
    rows = [
        {"prompt": "Sell.", "expected_calls": [{"name": "sell", "arguments": {"item": "tae", "units": 1}}]}
    ]
    said, _ = play(tmp_path, STOCK, [("get_stock", {"item": "tea"})], rows=rows)
    rollbook(tmp_path, "grade", "run:1", "--grader", "again=state")
    scores = stored(tmp_path)[0].scores
    assert (
        "sell fails" in said and "sell fails" in scores["state"].doubt and scores["state"] == scores["again"]
    )


def test_a_state_that_outlives_its_attempt_is_void_and_no_loss(tmp_path):
    tools = """
        from pathlib import Path
        LOG = Path("sales.txt")

        def sell() -> str:
            LOG.write_text(state()["sales"] + "x")
            return "Sold."

        def state():
            return {"sales": LOG.read_text() if LOG.exists() else ""}
    """
    rows = [{"prompt": "Sell.", "expected_state": {"sales": "x"}}]
    said, _ = play(tmp_path, tools, [("sell", {})], "--attempts", 3, "--concurrency", 1, rows=rows)
    assert outcomes(tmp_path) == [("0", True), ("0", None), ("0", None)]
    assert "shared between attempts: sales" in said


def test_a_grader_that_reads_the_tools_variables_cannot_grade_after_the_run(tmp_path):
    (tmp_path / "judge.py").write_text(
        "def sold(answer):\n    import tools\n    return tools._stock['tea'] == 1\n"
        "def polite(answer):\n    import tools\n    return answer == 'Sold.'\n"
    )
    play(tmp_path, STOCK, [("sell", SELL_TWO["arguments"])], "--grader", "python:judge:sold")
    said = rollbook(tmp_path, "grade", "run:1", "--grader", "python:judge:sold", code=1)
    rollbook(tmp_path, "grade", "run:1", "--grader", "python:judge:polite")
    assert "reads '_stock' of the tools" in said.stdout + said.stderr
    assert {name: score.value for name, score in stored(tmp_path)[0].scores.items()} == {
        "sold": 1,
        "polite": 1,
    }


def test_a_second_set_of_tools_is_refused_and_not_passed_over(tmp_path):
    said, _ = play(tmp_path, STOCK, [], "--tools", "more.py", code=2)
    assert "one --tools" in said


def test_a_resume_can_allow_a_tool_more_time(tmp_path):
    write(tmp_path, TWO[:1], "import time\ndef slow():\n    time.sleep(1.5)\n    return 'ok'")
    with scripted_model(calling(("slow", {}))) as server:
        model = ("--policy", "llm:agent", "--base-url", server.url)
        rollbook(tmp_path, "run", "tasks.jsonl", "--tools", "tools.py", *model, "--tool-timeout", 0.5, code=1)
        rollbook(tmp_path, "run", "--resume", 1, "--retry-errors", "--tool-timeout", 60)
    assert outcomes(tmp_path) == [("bad", True)] and len(server.requests) == 2
