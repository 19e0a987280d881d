"""No flag that is given with `--resume` is ignored."""

import pytest
import typer
from typer.testing import CliRunner

from rollbook.backend.cli.main import app
from rollbook.backend.runs import worker
from rollbook.db.jobs.runs import get_run
from support.models import scripted_model
from support.tools import play

FLAGS = {each.opts[0]: each for each in typer.main.get_command(app).commands["run"].params}
PASSED_ON = {
    "--retry-errors": ([], {"retry_errors": True}),
    "--max-wait": (["7"], {"max_wait": 7}),
    "--sampling": (["temperature=1"], {"sampling": {"temperature": 1}}),
}
STORED = {"--timeout": ("7", "timeout", 7), "--api-key-env": ("MINE", "key_variable", "MINE")}
# These have tests of their own, with a second model, tools, a cluster and a sandbox.
TESTED_ELSEWHERE = {
    "--resume",
    "--db",
    "--grader-api-key-env",
    "--user-api-key-env",
    "--tool-timeout",
    "--ray",
    "--no-sandbox",
}


def resume(db, *arguments):
    return CliRunner().invoke(app, ["run", "--db", str(db.path), "--resume", "1", *arguments])


@pytest.fixture
def played(db):
    with scripted_model("<answer>Stick</answer>") as model:
        play(db, policy="llm:tiny", episodes=1, model={"base_url": model.url, "sampling": {"temperature": 1}})
        yield db


@pytest.mark.parametrize("flag", sorted(FLAGS.keys() - {*PASSED_ON, *STORED, *TESTED_ELSEWHERE}))
def test_a_flag_that_would_change_the_plan_is_refused_by_name(db, flag):
    if flag == "env":
        arguments, flag = ["blackjack"], "ENV"
    elif FLAGS[flag].is_flag:
        arguments = [flag]
    else:
        arguments = [flag, {"--api": "chat", "--split": "train"}.get(flag, "2")]  # 2 is --retries' default.
    done = resume(db, *arguments)
    assert done.exit_code == 2
    assert f"cannot take {flag}." in done.output


@pytest.mark.parametrize("flag", PASSED_ON)
def test_a_flag_about_this_try_reaches_the_worker(played, flag, monkeypatch):
    def watched(db, run_id, **options):
        given.update(options)
        return real(db, run_id, **options)

    given, real = {}, worker.play_run
    monkeypatch.setattr(worker, "play_run", watched)
    values, expected = PASSED_ON[flag]
    assert resume(played, flag, *values).exit_code == 0
    assert {name: given[name] for name in expected} == expected


@pytest.mark.parametrize("flag", STORED)
def test_a_flag_about_reaching_the_model_is_stored(played, flag, monkeypatch):
    monkeypatch.setenv("MINE", "a key")
    typed, name, stored = STORED[flag]
    assert resume(played, flag, typed).exit_code == 0
    assert get_run(played, 1).plan["model"][name] == stored
