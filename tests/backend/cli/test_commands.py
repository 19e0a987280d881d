import json
import shutil
import signal
import subprocess

import httpx
import pytest

from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import get_run
from support.tools import ROLLBOOK, ROOT, make_episode, read_jsonl, rollbook, wait_until


def test_run_list_show_label_export(tmp_path):
    rollbook(tmp_path, "run", "blackjack", "--policy", "optimal", "--episodes", 30, "--seed", 7)
    listed = [json.loads(line) for line in rollbook(tmp_path, "ls", "--json").stdout.splitlines()]
    assert sorted(row["seed"] for row in listed) == list(range(7, 37))
    assert {
        "id",
        "run",
        "env",
        "policy",
        "task",
        "seed",
        "return",
        "steps",
        "status",
        "success",
        "label",
    } <= listed[0].keys()
    wins = [row["id"] for row in reversed(listed) if row["success"]]
    assert rollbook(tmp_path, "ls", "-return<1", "--count").stdout == f"{len(wins)}\n"

    rollbook(tmp_path, "label", "good", "--where", "success:true")
    rollbook(tmp_path, "label", "none", wins[0])
    rollbook(tmp_path, "export", "-o", "out/train.jsonl")
    shown = json.loads(rollbook(tmp_path, "show", wins[1], "--json").stdout)
    rows = read_jsonl(tmp_path / "out/train.jsonl")
    assert (len(rows), rows[0]) == (len(wins) - 1, {"messages": shown["messages"]})
    assert shown["steps"][-1].keys() == {"observation", "action", "reward", "done"}
    assert rows[0]["messages"][-1] == {"role": "assistant", "content": "<answer>Stick</answer>"}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("run blackjak", 1, "Did you mean 'blackjack'"),
        ("run blackjack --policy optimol", 1, "Did you mean 'optimal'"),
        ("run blackjack --episodes 0", 2, "--episodes"),
        ("run blackjack --seed 99999999999999999999", 2, "seed"),
        ("run blackjack --reset decks", 2, "KEY=VALUE"),
        ("run", 2, "Name an environment"),
        ("run --resume 4", 1, "no run 4"),
        ("ls lable:good", 1, "Did you mean 'label'"),
        ("ls --cuont", 2, "No such option"),
        ("show 99999999999999999999", 1, "no episode"),
        ("label great 1", 2, "great"),
        ("label good", 2, "Name the episodes"),
        ("export -o a.jsonl --format nope", 1, "no format 'nope'"),
    ],
)
def test_bad_input_gets_a_message_and_an_exit_code(tmp_path, arguments, code, message):
    done = rollbook(tmp_path, *arguments.split(), code=code)
    assert message in done.stderr
    assert done.stdout == ""


def test_an_empty_selection_keeps_the_old_file_and_errors_are_counted(db, tmp_path):
    add_episodes(db, [make_episode({}), make_episode({}, status="error")])
    (tmp_path / "a.jsonl").write_text("old")
    assert "nothing to export" in rollbook(tmp_path, "export", "-o", "a.jsonl", code=1).stderr
    assert (tmp_path / "a.jsonl").read_text() == "old"
    assert "1 episode: ended in error" in rollbook(tmp_path, "export", "--where", "", "-o", "a.jsonl").stderr
    assert "database itself" in rollbook(tmp_path, "export", "--where", "", "-o", db.path, code=1).stderr
    assert not list(tmp_path.glob(".*.part"))


def test_an_observation_cannot_steer_the_terminal(db, tmp_path):
    add_episodes(db, [make_episode({"text": "\x1b[2Jgone"})])
    assert "\\x1b[2Jgone" in rollbook(tmp_path, "show", 1).stdout


def test_ctrl_c_stops_a_run_and_says_how_to_resume(db):
    command = [*ROLLBOOK, "run", "blackjack", "--episodes", "5000000", "--db", str(db.path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: count_episodes(db))
        process.send_signal(signal.SIGINT)
        assert "rollbook run --resume 1" in process.stderr.read()
    assert get_run(db, 1).status == "stopped"


def test_serve_prints_its_url_and_a_taken_port_is_named(tmp_path):
    with subprocess.Popen(
        [*ROLLBOOK, "serve", "blackjack", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert httpx.get(f"{url}/health", trust_env=False).json()["status"] == "healthy"
            assert "in use" in rollbook(tmp_path, "ui", "--port", url.rsplit(":", 1)[1], code=1).stderr
        finally:
            server.terminate()


def test_your_own_environment_and_policy_are_loaded_from_the_folder(tmp_path):
    shutil.copy(ROOT / "examples/guessing.py", tmp_path)
    rollbook(tmp_path, "run", "guessing:Guessing", "--policy", "python:guessing:halve")
    assert rollbook(tmp_path, "ls", "env:guessing success:true steps<=5", "--count").stdout == "10\n"
    assert "Cannot load" in rollbook(tmp_path, "serve", "guessing:Missing", code=1).stderr


def test_an_export_says_that_it_holds_the_oracle(tmp_path):
    rollbook(tmp_path, "run", "code-review", "--policy", "oracle", "--episodes", 2)
    assert (
        "oracle, which is given the answers"
        in rollbook(tmp_path, "export", "--where", "", "-o", "a.jsonl").stderr
    )


def test_every_command_with_a_filter_works_out_the_estimates_that_it_asks_for(tmp_path):
    rollbook(tmp_path, "run", "blackjack", "--episodes", 5, "--attempts", 3)
    assert not rollbook(tmp_path, "verify", "rank:1").stdout.startswith("0 ")
