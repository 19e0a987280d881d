import sqlite3
from contextlib import closing

import pytest

from rollbook.backend.formats.conversation import chat_episode
from rollbook.db.database import Database
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Message
from rollbook.db.records.calls import calls_of, error_pattern
from rollbook.db.records.findings import findings_of
from rollbook.db.upkeep.backup import back_up
from support.chats import answer, result, user


def call(name, told="ok", failed=None, **arguments):
    return [answer("", (name, arguments)), result(told).model_copy(update={"failed": failed})]


def episode(*turns, **fields):
    return chat_episode([user("Do it"), *(message for turn in turns for message in turn)], **fields)


def found(*turns, **fields):
    made = episode(*turns, **fields)
    return [tuple(finding) for finding in findings_of(made, calls_of(made))]


DONE = [answer("Done")]


def test_a_clean_episode_has_no_finding():
    assert found(call("ls"), call("ls"), call("edit"), call("ls"), DONE) == []


def test_a_loop_needs_three_rounds_with_the_same_results():
    assert found(call("go"), *[call("ls")] * 4, DONE) == [("loop", 2, "ls")]
    assert found(*[call("up"), call("down")] * 3, DONE) == [("loop", 2, "up")]
    assert found(*(call("poll", f"{n}%") for n in range(4)), DONE) == []
    assert found(*[[answer("Hello"), user("What?")]] * 3, DONE) == [("loop", 1, "")]


def test_an_ending_with_no_answer_is_told_from_one_that_needs_none():
    assert found(call("ls")) == found([answer(" ")]) == [("no-answer", 0, "")]
    assert found(call("submit")) == found(call("ls")[:1]) == found(call("ls"), status="error") == []


def test_a_cut_reply_and_a_failed_call_have_their_steps():
    cut = [answer("And so", meta={"finish_reason": "length"})]
    assert found(call("ls"), call("rm", failed=True), cut) == [("failed-call", 1, "rm"), ("cut-off", 2, "")]


def test_an_expected_call_must_be_made_with_its_arguments_and_not_fail():
    wanted = {"reference": {"actions": [{"name": "pay", "arguments": {"to": "a"}}] * 2}}
    paid = call("pay", to="a", note="more keys do no harm")
    assert found(paid, paid, DONE, **wanted) == []
    assert found(paid, call("pay", to="b"), DONE, **wanted) == [("missed-action", 1, "pay")]
    assert ("missed-action", 1, "pay") in found(paid, call("pay", failed=True, to="a"), DONE, **wanted)
    assert found(paid, DONE, **wanted) == [("missed-action", 1, "pay"), ("skipped-action", 1, "pay")]


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("Error: flight HAT030 not available on 2024-05-13.", "Error: flight … not available on …."),
        ("Exit code 2\ncat: /a/b.txt: it isn't there", "cat: …: it isn't there"),
        ("Traceback (most recent call last):\n  x\nKeyError: 'name'\n", "KeyError: …"),
        ({"message": 'No tool "x"'}, "No tool …"),
        ("", "(no message)"),
    ],
)
def test_error_messages_lose_what_is_particular_to_one_call(message, pattern):
    assert error_pattern(message) == pattern


def test_findings_are_filters_and_go_with_their_episode(db):
    example = [user("An example"), Message(role="assistant", content="x", masked=True)]
    made = chat_episode([*example, user(" Remove\n it"), *call("rm", "No file 7", failed=True), *DONE])
    add_episodes(db, [made, episode(DONE)])
    [line] = summaries(db, 'finding:failed-call tool-error:"rm: No file …"')
    assert (line["prompt"], line["findings"], count_episodes(db, "finding:none")) == (
        "Remove it",
        ["failed-call"],
        1,
    )
    delete_episodes(db, "finding:any")
    with db.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM finding").scalar() == 0


def test_an_upgrade_finds_the_same_in_older_episodes(db):
    add_episodes(db, [episode(*[call("rm", "No file 7", failed=True)] * 3), episode(DONE)])
    with closing(sqlite3.connect(back_up(db.path, db.path.with_name("older.db")))) as older:
        older.executescript(
            "DELETE FROM finding; DROP TABLE call; UPDATE alembic_version SET version_num = '0021'"
        )
    with Database(db.path.with_name("older.db")) as upgraded:
        assert list(summaries(upgraded)) == list(summaries(db))
        assert count_episodes(upgraded, 'finding:loop tool-error:"No file …"') == 1
