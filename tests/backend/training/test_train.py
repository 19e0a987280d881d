"""Handing a dataset to a trainer, and what is saved. `test_trl.py` has the real one."""

import json
import shutil
import signal
import subprocess
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.system import extras
from rollbook.backend.training.losses import MOST_POINTS, LossReader
from rollbook.db.jobs import latest_jobs, request_stop
from support.own_programs import SERVER, TRAINER
from support.templates import model, model_folder, readable
from support.tools import ROLLBOOK, read_jsonl, rollbook, wait_until
from support.training import freeze_sums, is_gone, left_in, sums, train


@pytest.fixture(autouse=True)
def diary(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVER_DIARY", str(tmp_path / "diary.jsonl"))


def saved(folder, name="student"):
    return json.loads(rollbook(folder, "models", name, "--json").stdout)


def given(folder, name="student"):
    return read_jsonl(Path(saved(folder, name)["model"], "rows.jsonl"))


def take_over(folder):
    rollbook(folder, "run", "shop", "--policy", "scripted-hasty", "--episodes", 12)
    rollbook(folder, "repair", "success:false", "--policy", "scripted-careful", "--takeover")


def test_a_model_is_saved_with_its_dataset_base_seeds_and_losses(tmp_path):
    freeze_sums(tmp_path)
    done = train(tmp_path, "--seeds", 2, "--seed", 1)
    found = saved(tmp_path)
    training = found["training"]
    assert "Saved student@1" in done.stdout and "Seed 2, loss" in done.stderr
    assert (found["trained_on"], training["base"], training["seeds"]) == ("best@1", model("qwen2_5"), [1, 2])
    assert [curve["train"][0] for curve in training["curves"]] == [[0.25, 2], [0.25, 3]]
    assert training["rows"] == 10
    assert training["trained_tokens"] == sum(label >= 0 for row in given(tmp_path) for label in row["labels"])
    assert [each["model"] for each in found["rounds"]] == ["student-base@1", "student@1"]

    train(tmp_path, "--seeds", 2, "--seed", 1)
    assert [each["model"] for each in saved(tmp_path)["rounds"]] == [
        "student-base@1",
        "student@1",
        "student@2",
    ]
    assert left_in(tmp_path) == ["student-1", "student-2"]


@pytest.mark.parametrize("format", ["messages", "sharegpt", "openai", "auto"])
def test_the_trainer_gets_what_an_export_shows_whatever_the_datasets_format(tmp_path, format):
    take_over(tmp_path)
    rollbook(tmp_path, "export", "--where", "success:true", "--format", format, "--freeze", "best")
    tokens = ("--format", "tokens", "--tokenizer", model("qwen2_5"))
    rollbook(tmp_path, "export", "--where", "success:true", *tokens, "-o", "shown.jsonl")
    train(tmp_path)
    with Book(tmp_path / "rollbook.db") as book:
        assert book.count("branch:takeover -parent:none") > 1 and len(given(tmp_path)) == book.count(
            "success:true"
        )
    assert given(tmp_path) == read_jsonl(tmp_path / "shown.jsonl")


def test_a_command_can_have_another_format_but_none_that_loses_takeovers(tmp_path):
    take_over(tmp_path)
    rollbook(tmp_path, "export", "--where", "success:true", "--format", "messages", "--freeze", "best")
    assert "takeovers of this dataset" in train(tmp_path, "--format", "messages", code=1).stderr
    train(tmp_path, "--format", "axolotl")
    assert {
        said.get("train")
        for row in given(tmp_path)
        for said in row["messages"]
        if said["role"] == "assistant"
    } == {True, False}


def test_pairs_go_only_to_a_command_that_asks_for_them(tmp_path):
    take_over(tmp_path)
    rollbook(tmp_path, "export", "--where", "has:fork,parent", "--format", "dpo", "--freeze", "best")
    assert "holds preference pairs" in train(tmp_path, code=1).stderr
    train(tmp_path, "--format", "dpo")
    assert "chosen" in given(tmp_path)[0]


def test_a_template_that_drops_calls_is_refused_even_if_some_rows_have_none(tmp_path):
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-careful", "--episodes", 2)
    freeze_sums(tmp_path, "sums")
    rollbook(tmp_path, "export", "--where", "", "--freeze", "best")
    refused = train(tmp_path, base=model("smollm2"), code=1).stderr
    assert "drops tool calls" in refused and "--chat-template" in refused and not left_in(tmp_path)

    train(tmp_path, "--chat-template", "chatml", base=model("smollm2"))
    template = Path(saved(tmp_path)["model"], "chat_template.jinja").read_text()
    assert "<tool_call>" in template and saved(tmp_path, "student-base")["chat_template"] == template
    assert len(given(tmp_path)) == 12


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{% for message in messages %}", "cannot be read"),
        (b"\xff\xfe{\0", "not UTF-8"),
        (b"Hello", "no chat template"),
    ],
)
def test_a_bad_template_file_is_refused(tmp_path, content, message):
    freeze_sums(tmp_path)
    (tmp_path / "own.jinja").write_bytes(content)
    assert message in train(tmp_path, "--chat-template", "own.jinja", code=1).stderr


def test_a_template_that_windows_saved_gives_the_same_rows(tmp_path):
    freeze_sums(tmp_path)
    text = "{% for message in messages %}\n{{ message.role }}:\n{{ message.content }}{{ eos_token }}\n{% endfor %}\n"
    (tmp_path / "plain.jinja").write_text(text)
    (tmp_path / "windows.jinja").write_text(text, "utf-8-sig", newline="\r\n")
    for name in ("plain", "windows"):
        train(tmp_path, "--chat-template", f"{name}.jinja", name=name, base=model())
    assert given(tmp_path, "plain") == given(tmp_path, "windows")
    assert "assistant:\\n1100" in "".join(map(readable, given(tmp_path, "plain")))


def test_a_template_that_never_stops_is_refused(tmp_path):
    freeze_sums(tmp_path)
    base = model_folder(tmp_path / "base", template="{% for m in messages %}{{ m.content }}\n{% endfor %}")
    done = rollbook(tmp_path, "train", "best", "--base", base, "--name", "student", "--check", code=1)
    assert "never learn to stop" in done.stderr


def test_a_task_that_was_held_out_after_the_freeze_is_not_trained_on(tmp_path):
    freeze_sums(tmp_path, numbers=range(36, 44))
    rollbook(tmp_path, "holdout", sums(tmp_path))
    assert "Left out 4 episodes" in train(tmp_path).stderr
    assert len(given(tmp_path)) == 4


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("memory", "ran out of memory"),
        ("empty", "left no model"),
        ("diverges", "loss was no number"),
        ("second", "ended with status 1, and nothing was saved."),
    ],
)
def test_a_failed_training_says_why_and_saves_nothing(tmp_path, fault, message):
    freeze_sums(tmp_path)
    assert message in train(tmp_path, "--seeds", 2, fault=fault, code=1).stderr
    assert "'loss'" in (tmp_path / "rollbook-models" / "student-failed.log").read_text()
    assert (
        left_in(tmp_path) == ["student-failed.log"]
        and rollbook(tmp_path, "models", "--json").stdout.strip() == "[]"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--command", "no-such-trainer"), "Cannot run no-such-trainer"),
        (("--command", "echo 'open"), "Check its quotes"),
        (("--command", "true", "--epochs", 2), "are for TRL"),
        (("--format", "axolotl"), "TRL is given tokens"),
        (("--name", "two words"), "cannot name a model"),
        (("--serve", "vllm serve {model}"), "Write {port}"),
        (("--serve", "vllm {port} --api-key sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT" * 3), "holds a credential"),
        (("--name", "teacher"), "Give the trained model another name"),
        (("--base", "teacher"), "a model at an endpoint"),
    ],
)
def test_bad_options_are_refused(tmp_path, flags, message):
    freeze_sums(tmp_path)
    rollbook(tmp_path, "models", "teacher", "--base-url", "http://teacher.invalid/v1")
    done = rollbook(tmp_path, "train", "best", "--base", model(), "--name", "student", *flags, code=1)
    assert message in done.stderr and not left_in(tmp_path)


def test_what_the_default_server_cannot_load_is_kept_and_said_to_be_so(tmp_path):
    freeze_sums(tmp_path)
    assert "cannot play this model" in train(tmp_path, serve="transformers").stderr
    assert "cannot play this model" not in train(tmp_path).stderr
    assert [each["model"] for each in saved(tmp_path)["rounds"]] == [
        "student-base@1",
        "student@1",
        "student@2",
    ]


def test_a_missing_extra_gives_the_command_that_installs_it(tmp_path, monkeypatch):
    freeze_sums(tmp_path)
    base, find_spec = model(), extras.find_spec
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "trl" and find_spec(name))
    with (
        Book(tmp_path / "rollbook.db") as book,
        pytest.raises(RollbookError, match=r"extra 'train'.*pip install .*trl"),
    ):
        book.train("best", base, "student")


def test_a_credential_in_a_trainers_command_is_not_stored(tmp_path):
    freeze_sums(tmp_path)
    key = "hf_" + "aB3dE6gH9jK2mN5pQ8sTvW1xY4zC7fL0uR"
    with Book(tmp_path / "rollbook.db") as book:
        book.train("best", model(), "student", command=f"{TRAINER} {key}", serve=SERVER)
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.glob("rollbook.db*"))


@pytest.mark.parametrize("how", ["kill", "interrupt", "stop"])
def test_a_training_that_is_ended_leaves_no_process_and_no_model(tmp_path, db, how):
    freeze_sums(tmp_path)
    flags = ["--base", model(), "--name", "student", "--seeds", "2", "--command", f"{TRAINER} hangs-later"]
    with subprocess.Popen(
        [*ROLLBOOK, "train", "best", *flags], cwd=tmp_path, stderr=subprocess.PIPE
    ) as command:
        wait_until((tmp_path / "pids").exists)
        assert list(tmp_path.glob("rollbook-models/.*/model/seed-0/rows.jsonl"))
        assert "is under way" in train(tmp_path, code=1).stderr
        if how == "stop":
            request_stop(db, latest_jobs(db, "train")[0].id)
        else:
            command.send_signal(signal.SIGKILL if how == "kill" else signal.SIGINT)
        said = command.stderr.read().decode()
    assert how == "kill" or (command.returncode == 1 and "nothing was saved" in said)
    wait_until(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()), 10)
    wait_until(lambda: not left_in(tmp_path), 10)
    assert rollbook(tmp_path, "models", "--json").stdout.strip() == "[]"
    assert "Saved student@1" in train(tmp_path).stdout


@pytest.mark.parametrize("by_folder", [False, True])
def test_a_model_has_seen_what_its_base_was_trained_on(tmp_path, by_folder):
    freeze_sums(tmp_path, "first", range(5))
    freeze_sums(tmp_path, "second", range(5, 8))
    train(tmp_path, "--seeds", 2, dataset="first", name="parent")
    parent = saved(tmp_path, "parent")["model"]
    train(tmp_path, "--seeds", 2, dataset="second", base=parent if by_folder else "parent")
    rollbook(tmp_path, "run", sums(tmp_path, 10), "--policy", "llm:student")
    assert rollbook(tmp_path, "ls", "--count", "run:1 seen:true").stdout.strip() == "8"
    facts = json.loads(Path(saved(tmp_path)["model"]).with_name("seed-1").joinpath("facts.json").read_text())
    assert Path(facts["base"]) == Path(parent).with_name("seed-1")


def test_a_database_and_its_models_move_together(tmp_path):
    (here := tmp_path / "here").mkdir()
    freeze_sums(here)
    train(here)
    there = here.rename(tmp_path / "there")
    rollbook(there, "run", sums(there, 3), "--policy", "llm:student")
    shutil.rmtree(there / "rollbook-models")
    assert "are no longer in" in rollbook(there, "run", "tasks.csv", "--policy", "llm:student", code=1).stderr


def test_a_long_log_gives_an_even_curve_however_it_is_cut():
    lines = [f"\r 5%|#| {{'loss': {1 / step}, 'epoch': {step / 1000}}}\n" for step in range(1, 3001)]
    printed = "".join([*lines, '{"eval_loss": 2.5e-01, "epoch": 3.0}\n{\'train_loss\': 9}\n']).encode()
    log = BytesIO()
    reader = LossReader(log)
    for start in range(0, len(printed), 997):
        log.write(printed[start : start + 997])
        log.seek(start)
        reader.catch_up()
    epochs = [epoch for epoch, _ in reader.curve.train]
    assert (len(epochs), epochs[0], epochs[-1]) == (MOST_POINTS, 0.001, 3)
    assert max(later - earlier for earlier, later in pairwise(epochs)) < 0.06
    assert reader.curve.validation == [(3, 0.25)]
