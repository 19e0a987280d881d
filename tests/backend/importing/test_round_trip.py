"""Whatever is stored can be exported as `rollbook`, and imported again."""

import io
import json
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook import Book
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.backend.system.reading import limits
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import MAX_NESTING
from rollbook.db.records import EnvSpec, PolicySpec
from support.chats import answer, chat, turns, user
from support.tools import make_episode, play

NEAR_THE_LIMIT = range(MAX_NESTING - 8, MAX_NESTING + 4)
FAR_BEYOND = [250, 254, 255, 300, 2000]


def nested(depth, leaf=1, shape="o"):
    for level in range(depth):
        leaf = {"in": leaf} if shape[level % len(shape)] == "o" else [leaf]
    return leaf


def calling(arguments):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"messages": [*turns("Go.", "")[:1], {"role": "assistant", "tool_calls": [call]}]}


ROWS = {
    "a column": lambda value: {"messages": turns("Hi", "Yes"), "more": value},
    "a message's key": lambda value: {"messages": [turn | {"more": value} for turn in turns("Hi", "Yes")]},
    "arguments": lambda value: calling({"x": value}),
    "a tool": lambda value: {
        "messages": turns("Hi", "Yes"),
        "tools": [{"name": "f", "parameters": {"x": value}}],
    },
    "a reference": lambda value: {"messages": turns("Hi", "Yes"), "reference": value},
}
ROWS_OF_A_FILE = ROWS | {"arguments as text": lambda value: calling(json.dumps({"x": value}))}
EPISODES = {
    "meta": lambda value: make_episode({}, meta={"x": value}),
    "an observation": lambda value: make_episode({"x": value}),
    "arguments": lambda value: chat(user("Go."), answer("", ("f", {"x": value}))),
    "a schema": lambda value: make_episode({}, env_spec=EnvSpec(name="toy", action_schema={"x": value})),
    "settings": lambda value: make_episode({}, policy_spec=PolicySpec(name="p", settings={"x": value})),
}


@contextmanager
def empty_database():
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder, "a.db")) as db:
        yield db


def archive_of(db):
    return b"".join(Export(db, "", "rollbook").download())


def assert_it_comes_back(db):
    archive = archive_of(db)
    with empty_database() as other:
        assert import_records(other, Scan(io.BytesIO(archive), "archive")).episodes == count_episodes(db)
        assert archive_of(other) == archive


def import_row(db, row):
    import_records(db, Scan(io.BytesIO(json.dumps(row).encode()), "row.json"))


def add(db, item):
    with Book(db.path) as book:
        book.add([item])


def taken(depths, store):
    """The depths that are stored. Any other is refused with the limit."""
    found = []
    for depth in depths:
        try:
            store(nested(depth))
            found.append(depth)
        except RollbookError as error:
            assert "nested more than 200 levels" in str(error)
    return found


@pytest.mark.parametrize("place", ROWS_OF_A_FILE)
def test_the_deepest_record_that_imports_comes_back(db, place):
    assert taken(NEAR_THE_LIMIT, lambda value: import_row(db, ROWS_OF_A_FILE[place](value)))
    assert_it_comes_back(db)


@pytest.mark.parametrize("place", ROWS)
def test_a_program_may_add_just_the_rows_that_a_file_may_hold(db, place):
    added = taken([*NEAR_THE_LIMIT, *FAR_BEYOND], lambda value: add(db, ROWS[place](value)))
    assert_it_comes_back(db)
    assert added == taken(NEAR_THE_LIMIT, lambda value: import_row(db, ROWS[place](value)))


@pytest.mark.parametrize("place", EPISODES)
def test_the_deepest_episode_that_a_program_adds_comes_back(db, place):
    added = taken([*NEAR_THE_LIMIT, *FAR_BEYOND], lambda value: add(db, EPISODES[place](value)))
    assert 190 < max(added) < MAX_NESTING
    assert_it_comes_back(db)


def test_the_deepest_observation_of_a_run_comes_back(db, monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "excessive", "support.toys:Excessive")
    play(db, "excessive", seed=NEAR_THE_LIMIT[0], episodes=len(NEAR_THE_LIMIT), max_steps=1)
    assert count_episodes(db, "status:error") and count_episodes(db, "-status:error")
    assert_it_comes_back(db)


def test_what_an_earlier_release_stored_beyond_the_limit_comes_back(db):
    add_episodes(db, [EPISODES[place](nested(230)) for place in ("meta", "an observation", "arguments")])
    assert_it_comes_back(db)


def test_an_edited_archive_is_refused_or_comes_back(db):
    def import_edited(depth):
        text = make_episode({"x": "here"}).model_dump_json().replace('"here"', "[" * depth + "]" * depth)
        import_row(db, {"rollbook": 2, "episode": text})

    for depth in range(230, 260):
        with suppress(RollbookError):
            import_edited(depth)
    assert 0 < count_episodes(db) < 30
    with empty_database() as other:
        assert import_records(other, Scan(io.BytesIO(archive_of(db)), "archive")).episodes == count_episodes(
            db
        )
    for depth in (260, 600, 5000):
        with pytest.raises(RollbookError, match=r"line 1: .*nested more than 200 levels"):
            import_edited(depth)


def test_an_episode_that_is_larger_than_any_other_record_comes_back(db, monkeypatch):
    monkeypatch.setattr(limits, "RECORD", 2**21)
    import_row(db, {"messages": turns("Repeat.", '"' * 2**19)})
    assert len(archive_of(db)) > limits.RECORD
    assert_it_comes_back(db)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
)
DOORS = [
    *((import_row, make) for make in ROWS_OF_A_FILE.values()),
    *((add, make) for make in (*ROWS.values(), *EPISODES.values())),
]
DEPTHS = st.sampled_from([0, *NEAR_THE_LIMIT]) | st.integers(0, 260)
ATTEMPTS = st.tuples(st.sampled_from(DOORS), DEPTHS, VALUES, st.text("oa", min_size=1))


@settings(max_examples=12)
@given(st.lists(ATTEMPTS, min_size=15, max_size=15))
def test_any_value_is_refused_or_comes_back(attempts):
    with empty_database() as db:
        add(db, make_episode({}))
        for (store, make), depth, leaf, shape in attempts:
            with suppress(RollbookError):
                store(db, make(nested(depth, leaf, shape)))
        assert_it_comes_back(db)
