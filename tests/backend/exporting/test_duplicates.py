"""Duplicates are judged on the rows that are written."""

import json

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db import judgements
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement, Message, ToolCall
from support.chats import answer, chat, user
from support.templates import needs
from support.tools import play

WITH_CALLS = [
    "messages",
    "prompt-completion",
    "openai",
    "sharegpt",
    "parquet",
    "episodes",
    "atif",
    "rollbook",
]


def written(db, name, **options):
    job = Export(db, "", name, **needs(name), **options)
    return [json.dumps(row) for row in job.rows()], job.report


@pytest.mark.parametrize("name", sorted(set(WRITERS.names()) - {"atif", "rollbook"}))
def test_exactly_the_repeated_rows_are_dropped_and_counted(db, name):
    for _ in range(2):
        play(db, episodes=60, attempts=2, seed=1)
    label_episodes(db, "good", where="return>0")
    label_episodes(db, "bad", where="return<0")
    every, kept = written(db, name)
    distinct, report = written(db, name, dedupe=True)
    assert distinct == list(dict.fromkeys(every))
    repeats = len(every) - len(distinct)
    assert kept.duplicates == report.duplicates == repeats > 0
    assert (kept.dropped_rows, report.dropped_rows) == ({}, {"a duplicate": repeats})


def test_an_episode_that_loses_some_steps_is_named(db):
    add_episodes(db, [chat(user("q"), answer("a"), user(then), answer("b")) for then in "xy"])
    rows, report = written(db, "prompt-completion", dedupe=True)
    assert (len(rows), report.written, report.noted.ids) == (3, 2, {"a step left out: a duplicate": [2]})


@pytest.mark.parametrize("name", sorted(set(WRITERS.names()) - {"dpo", "rollbook"}))
def test_rows_that_a_cut_and_a_new_system_prompt_make_equal_are_duplicates(db, name):
    for text in "xy":
        system = Message(role="system", content=text)
        add_episodes(db, [chat(system, user("q"), answer("a"), user("then"), answer(text))])
    judgements.append(db, Judgement(kind="mark", value="skip", step=1, reviewer="r"), ids=[1, 2])
    label_episodes(db, "good", where="")
    rows, report = written(db, name, dedupe=True, system_prompt="New.")
    assert (len(rows), report.left_out) == (1, {"a duplicate": 1})


def two_calls(first, second, answered, argument="a"):
    calls = [
        ToolCall(id=each, name="get", arguments={"id": x}) for each, x in ((first, argument), (second, "z"))
    ]
    results = [
        Message(role="tool", content=text, tool_call_id=to) for text, to in zip("12", answered, strict=True)
    ]
    return chat_episode([user("go"), Message(role="assistant", tool_calls=calls), *results, answer("done")])


@pytest.mark.parametrize("name", WITH_CALLS)
def test_call_ids_make_no_difference_but_arguments_and_what_a_result_answers_do(db, name):
    add_episodes(db, [two_calls("a", "b", "ab"), two_calls("c", "d", "cd")])
    add_episodes(db, [two_calls("c", "d", "cd", argument="c"), two_calls("a", "b", "ba")])
    # A sharegpt row does not say which call a result answers.
    assert written(db, name, dedupe=True)[1].excluded.ids == {
        "a duplicate": [2, 4] if name == "sharegpt" else [2]
    }


@pytest.mark.parametrize("name", ["ragen", "episodes", "atif", "rollbook"])
def test_one_conversation_with_two_returns_is_two_rows_where_the_return_is_written(db, name):
    add_episodes(db, [chat(user("q"), answer("a"), total_reward=reward) for reward in (1, 2, 2)])
    assert written(db, name, dedupe=True)[1].excluded.ids == {"a duplicate": [3]}


def test_the_rollbook_format_compares_what_reviewers_said_but_not_when(db):
    add_episodes(db, [chat(user("q"), answer("a")) for _ in range(3)])
    for episode, note in ((1, "fine"), (2, "fine"), (3, "lucky")):
        label_episodes(db, "good", ids=[episode], note=note)
    assert written(db, "rollbook", dedupe=True)[1].excluded.ids == {"a duplicate": [2]}
