"""A conversation is known again, whether its columns were detected or named."""

import hashlib
import io
import json
from itertools import permutations

import pytest

from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jsontext import canonical
from support.chats import turns

SUMS = {"question": "1+1?", "answer": "2"}
ALIKE = [
    ({"question": "1+1?", "Model Response": "2"}, [{}, {"response": "Model Response"}]),
    (
        SUMS,
        [{}, {"prompt": "question"}, {"response": "Answer"}, {"prompt": "QUESTION", "response": "answer"}],
    ),
    (
        {"Prompt": "1+1?", "Completion": "2", "reward": 1},
        [{}, {"prompt": "Prompt", "response": "Completion"}],
    ),
    (SUMS | {"mine": "3"}, [{"response": "mine"}, {"prompt": "question", "response": "mine"}]),
    (
        {"instruction": "Add", "input": "", "output": "2"},
        [{}, {"prompt": "instruction"}, {"response": "output"}],
    ),
    ({"instruction": "Add", "input": "1 1", "output": "2"}, [{}, {"prompt": "instruction + input"}]),
    ({"instruction": "Add", "input": "", "output": "2"}, [{}, {"prompt": "instruction+input"}]),
    ({"messages": turns("1+1?", "2"), "prompt": "1+1?"}, [{}, {"messages": "messages"}]),
    (
        {"messages": turns("1+1?", "2")[:1], "response": "2"},
        [{}, {"messages": "messages", "response": "response"}],
    ),
    (
        {"conversations": [{"from": "human", "value": "1+1?"}, {"from": "gpt", "value": "2"}]},
        [{}, {"messages": "conversations"}],
    ),
]
DIFFERENT = [
    (SUMS | {"mine": "3"}, {"response": "mine"}),
    (SUMS | {"mine": "2"}, {"response": "mine"}),
    ({"question": "1+1?", "response": "2", "answer": "2"}, {"response": "answer"}),
    (SUMS, {"prompt": "answer", "response": "question"}),
    ({"instruction": "Add", "input": "1 1", "output": "2"}, {"prompt": "instruction"}),
    ({"prompt": "1+1?", "chosen": "2", "rejected": "3"}, {"response": "chosen"}),
    ({"messages": turns("Hi", "Hello"), **SUMS}, {"prompt": "question", "response": "answer"}),
]


def take(db, row, fields, times=2, **options):
    file = io.BytesIO((json.dumps(row) + "\n").encode() * times)
    return import_records(db, Scan(file, "rows.jsonl", fields=fields, **options))


@pytest.mark.parametrize("policy_name", [None, "v2"])
@pytest.mark.parametrize(
    ("row", "first", "second"), [(row, *pair) for row, namings in ALIKE for pair in permutations(namings, 2)]
)
def test_the_same_columns_add_only_the_rows_that_are_new(db, row, first, second, policy_name):
    take(db, row, first, policy_name=policy_name)
    again = take(db, row, second, times=3, policy_name=policy_name)
    assert (again.known, again.episodes, count_episodes(db)) == (2, 1, 3)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("row", "fields"), DIFFERENT)
def test_other_columns_are_other_episodes_even_where_they_agree(db, row, fields, order):
    assert [take(db, row, each).known for each in [{}, fields][::order]] == [0, 0]


def test_another_policys_name_makes_other_episodes(db):
    take(db, SUMS, {})
    assert take(db, SUMS, {"response": "answer"}, policy_name="v2").episodes == 2


@pytest.mark.parametrize(
    ("stored", "fields"),
    [
        (SUMS, {"response": "answer"}),
        ([SUMS, {"response": "answer"}, ""], {}),
        ([SUMS, {"response": "answer"}, ""], {"prompt": "question"}),
        ([SUMS, {"response": "Answer"}, ""], {"response": "Answer"}),
    ],
)
def test_what_an_earlier_release_imported_is_known(db, stored, fields):
    fingerprint = hashlib.blake2b(canonical(stored), digest_size=14).digest() + b"1"
    with db.write() as connection:
        connection.exec_driver_sql("INSERT INTO imported (fingerprint, run) VALUES (?, 99)", (fingerprint,))
    assert take(db, SUMS, fields, times=1).known == 1
