"""The command takes its arguments as they are given, also on Windows."""

import json
import os
from types import SimpleNamespace

import pytest
import typer.core

from support.chats import turns
from support.tools import read_jsonl, rollbook


@pytest.fixture(autouse=True)
def on_windows(monkeypatch):
    """Only Typer is told so, since Python's own paths would stop working."""
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))


def write_chats(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps({"messages": turns(name, "Yes")}))


@pytest.mark.parametrize("prompt", ["Never say $SOME_KEY.", "*", "~/notes"])
def test_a_prompt_takes_in_no_variable_or_file_name(tmp_path, monkeypatch, prompt):
    monkeypatch.setenv("SOME_KEY", "hidden")
    write_chats(tmp_path, "a.jsonl")
    rollbook(tmp_path, "import", "a.jsonl")
    rollbook(tmp_path, "export", "--where", "", "--system-prompt", prompt, "-o", "out.jsonl")
    assert read_jsonl(tmp_path / "out.jsonl")[0]["messages"][0]["content"] == prompt


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.jsonl", ["a.jsonl", "b.jsonl", "b[1].jsonl"]),
        ("**/c.*", ["logs/c.jsonl"]),
        ("b[1].jsonl", ["b[1].jsonl"]),
        ("~/logs", ["logs"]),
    ],
)
def test_import_finds_the_files_of_a_pattern_itself(tmp_path, monkeypatch, pattern, found):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_chats(tmp_path, "b.jsonl", "a.jsonl", "b[1].jsonl", "logs/c.jsonl")
    said = rollbook(tmp_path, "import", pattern).stdout.replace(f"{tmp_path}/", "")
    assert [line.partition(":")[0] for line in said.splitlines()] == found


def test_a_pattern_that_matches_nothing_is_named(tmp_path):
    assert "*.csv" in rollbook(tmp_path, "import", "*.csv", code=1).stderr
