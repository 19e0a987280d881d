import json
import os
import signal
import subprocess

import psutil
import pytest

from rollbook import Book
from support.tools import ROLLBOOK, is_dead, rollbook, wait_until

posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs a terminal and signals.")


def stored(folder):
    with Book(folder / "rollbook.db") as book:
        return list(book.find())


def test_a_command_has_our_streams_and_can_score_its_one_try(tmp_path, model, agent):
    command = agent(
        "print(ask(input()))\nask('And 5 and 6?')\n"
        "post(os.environ['ROLLBOOK_SCORE_URL'], {'reward': 1, 'success': True})\n"
        "json.dump(dict(os.environ), open('env.json', 'w'))"
    )
    env = os.environ | {"ROLLBOOK_TOKEN": "a token/of 16 chars", "NO_PROXY": "inner", "no_proxy": ""}
    env |= {"ROLLBOOK_DB": "rollbook.db", "http_proxy": model.url.removesuffix("/v1")}
    line = [*ROLLBOOK, "record", "--upstream", model.url, *command]
    done = subprocess.run(line, cwd=tmp_path, env=env, input="Add 1 and 2.\n", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("The sum is 3.\n\x1b[32mINFO\x1b[0m add gave 11\n")
    assert "4 calls" in done.stderr
    [root] = [each for each in stored(tmp_path) if each.parent is None]
    seen = json.loads((tmp_path / "env.json").read_text())
    assert (root.success, root.meta["session"]) == (True, seen["ROLLBOOK_SESSION"])
    assert seen["OPENAI_API_BASE"] == seen["ANTHROPIC_BASE_URL"] + "/v1"
    assert seen["no_proxy"] == "inner,localhost,127.0.0.1"


@pytest.mark.parametrize(
    ("program", "flags", "said"),
    [
        ("pass", [], "made no model call through the recorder"),
        ("ask('1 2'); sys.exit(3)", [], "exited with status 3"),
        ("time.sleep(600)", ["--timeout", 0.2], "time limit of 0.2 s"),
    ],
)
def test_a_command_that_fails_is_reported(tmp_path, model, agent, program, flags, said):
    assert (
        said in rollbook(tmp_path, "record", "--upstream", model.url, *flags, *agent(program), code=1).stderr
    )


def test_a_program_that_does_not_exist_leaves_no_database(tmp_path, model):
    done = rollbook(tmp_path, "record", "--upstream", model.url, "--", "KEY=hunter2 python a.py", code=1)
    assert "No shell reads the command" in done.stderr and "hunter2" not in done.stderr
    assert not (tmp_path / "rollbook.db").exists()


@posix_only
def test_ctrl_c_at_a_terminal_is_for_the_agent_to_handle(tmp_path, model, agent):
    program = "try:\n open('ready', 'w'); time.sleep(600)\nexcept KeyboardInterrupt:\n"
    command = agent(program + " time.sleep(0.3); open('asking', 'w'); ask(input())")
    ours, theirs = os.openpty()
    child = subprocess.Popen(
        [*ROLLBOOK, "record", "--db", "rollbook.db", "--upstream", model.url, *command],
        cwd=tmp_path,
        preexec_fn=lambda: os.login_tty(theirs),
    )
    try:
        wait_until((tmp_path / "ready").exists)
        os.write(ours, b"\x03")
        wait_until((tmp_path / "asking").exists)
        os.write(ours, b"Add 1 and 2.\n")
        assert child.wait(60) == 0
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)
    [episode] = stored(tmp_path)
    assert (episode.messages[-1].content, episode.meta["ended_by"]) == ("The sum is 3.", "exit")


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_rollbook_alone_ends_the_command(tmp_path, model, agent, number):
    command = agent("ask('1 2'); open('ready', 'w'); time.sleep(600)")
    line = [*ROLLBOOK, "record", "--db", "rollbook.db", "--upstream", model.url, *command]
    with subprocess.Popen(line, cwd=tmp_path, start_new_session=True) as child:
        wait_until((tmp_path / "ready").exists)
        started = psutil.Process(child.pid).children(recursive=True)
        child.send_signal(number)
    assert child.returncode == 1 and all(map(is_dead, started))
    assert [episode.status for episode in stored(tmp_path)] == ["truncated"]
