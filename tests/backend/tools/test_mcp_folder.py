import hashlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.tools import mcp_folder
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.mcp_folder import AttemptFolder


@pytest.fixture
def folder():
    made = AttemptFolder()
    yield made
    made.remove()
    assert not made.path.parent.exists()


def test_the_stand_in_names_the_folder_only_at_the_start_of_a_path(folder):
    real = folder.path
    assert folder.as_real("cp /attempt_dir/a file:///attempt_dir") == f"cp {real}/a file://{real}"
    assert (
        folder.as_real("a/attempt_dir ./attempt_dir /attempt_dirs")
        == "a/attempt_dir ./attempt_dir /attempt_dirs"
    )
    assert folder.as_shown(f"{real}/a, {real.parent}/b, {real.parent.parent}") == "/attempt_dir/a, /b, /"


@given(st.lists(st.sampled_from(["/attempt_dir", "/", ".", "a", " ", "-", "\r\n", "é", "\\"])).map("".join))
def test_the_initial_state_is_the_first_state(folder, text):
    folder.fill({"a/b.txt": text})
    assert folder.files(folder.as_shown) == {"a/b.txt": text}


def test_an_initial_state_from_a_table_is_a_text_of_json(folder):
    for given_state in (None, "", '{"/attempt_dir/a.txt": "A"}'):
        folder.fill(given_state)
    assert folder.files(str) == {"a.txt": "A"}


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"../out.txt": ""}, "leaves the attempt's folder"),
        ({"a/../../out.txt": ""}, "leaves the attempt's folder"),
        ({"..\\out.txt": ""}, "leaves the attempt's folder"),
        ({"a": "", "a/b": ""}, "'a/b' in 'initial_state' cannot be written"),
        ({"a": {"b": 1}}, "must give each file's text by its path"),
        ("some words", "must give each file's text by its path"),
    ],
)
def test_a_bad_initial_state_is_refused(folder, files, problem):
    with pytest.raises(ToolFault, match=problem):
        folder.fill(files)
    assert os.listdir(folder.path.parent) == ["attempt_dir"]


def test_an_absolute_path_is_refused(folder, tmp_path):
    with pytest.raises(ToolFault, match="leaves the attempt's folder"):
        folder.fill({str(tmp_path / "out.txt"): ""})
    assert not os.listdir(tmp_path)


def test_the_state_reads_no_link_and_no_pipe_and_hashes_what_is_no_small_text(folder, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (folder.path / "file").symlink_to(tmp_path / "private.txt")
    (folder.path / "folder").symlink_to(tmp_path)
    os.mkfifo(folder.path / "pipe")
    contents = {"binary": b"\xff\x00", "large": b"a" * (mcp_folder.LARGEST_TEXT + 1)}
    for name, content in contents.items():
        (folder.path / name).write_bytes(content)
    assert folder.files(str) == {
        "file": {"link": str(tmp_path / "private.txt")},
        "folder": {"link": str(tmp_path)},
        "pipe": {"unreadable": "It is a pipe, a socket or a device."},
    } | {
        name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in contents.items()
    }


def test_files_past_the_limits_are_counted_and_still_change_the_state(folder, monkeypatch):
    monkeypatch.setattr(mcp_folder, "MOST_FILES", 2)
    monkeypatch.setattr(mcp_folder, "MOST_TEXT", 5)
    folder.fill(dict.fromkeys("abcd", "text"))
    before = folder.files(str)
    assert (before["a"], before["b"]["bytes"], before["(other files)"]["files"]) == ("text", 4, 2)
    folder.fill({"d": "next"})
    assert folder.files(str) != before
