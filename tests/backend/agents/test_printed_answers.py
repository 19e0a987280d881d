import os
import random
import sys

import pytest

from rollbook.backend.agents.answers import answer_in, as_seen
from rollbook.backend.agents.command import Command
from rollbook.db.errors import RollbookError

CODE = "def one():\n    return 1\n\nprint(one())"
BOXES = "╭─ New run ─╮\n│ Is it 7?  │\n╰───────────╯\n━━ Step 1 ━━\n"


@pytest.mark.parametrize(
    ("printed", "reply", "answer"),
    [
        ("looking up 7\nParis,\nof course.\n", "Paris,\nof course.", "Paris,\nof course."),
        ("thinking\nIt is 3.\n12:00:01 INFO used 90 tokens\n", "It is 3.", "It is 3."),
        (f"{BOXES}Final answer: 42\n[Step 1: Duration 0.1 seconds]\n42\n", "final_answer(6 * 7)", "42"),
        (f"{BOXES}Final answer: 42\n[Step 1: Duration 0.1 seconds]\n", "", "Final answer: 42"),
        ("the tool said Paris\nLyon\n", "I think Lyon is right.", "Lyon"),
        ("sample: 3\nsample: 4\n3\n", "It is 4.", "3"),
        ("It is 142\n", "42", "It is 142"),
        ("noise\n<answer>\na\nb\n</answer>\n", "other", "a\nb"),
        ("So <answer>3</answer>\n", "So <answer>3</answer>", "So <answer>3</answer>"),
        ('WARNING:root:slow\n{\n  "a": [1]\n}\n', '{"a": [1]}', '{\n  "a": [1]\n}'),
        (f"INFO done\n{CODE}\n", f"Here:\n```\n{CODE}\n```", CODE),
        ("1\n2\n3\n", "", "1\n2\n3"),
        ("apple\nbanana\n", "apple, banana", "apple\nbanana"),
        ("[1, 2]\n", "", "[1, 2]"),
        ("12:30:00\n", "", "12:30:00"),
        ("│ 42 │\n", "", "│ 42 │"),
        ("\n", "It is 3.", ""),
    ],
)
def test_the_answer_is_found_among_logs(printed, reply, answer):
    assert answer_in(printed, [reply]) == answer


def test_output_is_read_as_a_terminal_shows_it():
    assert as_seen("10%\r99%\r\x1b[2K\x1b[1;32m4\x1b[0m2\x1b]0;title\x07\0\r\nend") == "42\nend"


def test_any_output_gives_a_part_of_itself_and_a_final_reply_is_never_cut():
    chance = random.Random(0)
    pieces = ["\n", "\n", " ", "\r", "\x1b[1m", "\x1b", "INFO ", "42", "a b", "─", "<answer>", "</answer>"]
    for _ in range(2000):
        printed, reply = (as_seen("".join(chance.choices(pieces, k=chance.randrange(9)))) for _ in "ab")
        assert answer_in(printed, [reply]) in printed
        assert not reply.strip() or answer_in(f"{printed}\n{reply}\n", [reply]) == reply.strip()


@pytest.mark.skipif(os.name != "posix", reason="It names POSIX programs.")
def test_a_prompt_is_never_code_or_an_option():
    for line in (["sh", "-c", "echo {prompt}"], ["env", "python3", "-c", "{prompt}"], ["{prompt}"]):
        with pytest.raises(RollbookError, match=r"\{prompt\}"):
            Command(line).check_placeholder()
    Command(["sh", "-c", 'echo "$1"', "sh", "{prompt}"]).check_placeholder()
    Command(["sh", "agent.sh", "-c", "{prompt}"]).check_placeholder()
    words = Command(["echo", "{prompt}", "--ask={prompt}"]).arguments("--help {prompt}")
    assert words[1:] == [" --help {prompt}", "--ask=--help {prompt}"]


def test_keys_are_replaced_in_output_and_plain_words_are_not(monkeypatch):
    for name, value in {
        "SORT_KEY": "created_at",
        "MY_API_KEY": "anything",
        "SERP_KEY": "f3a91c07be52d846",
    }.items():
        monkeypatch.setenv(name, value)
    command = Command([sys.executable, "--password", "open sesame"])
    printed = "created_at anything f3a91c07be52d846 open sesame"
    assert command.without_secrets(printed) == "created_at anything [key] [key]"
