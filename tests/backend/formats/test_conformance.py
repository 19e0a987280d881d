"""What every reader must do. A newly registered one fails here until it has a record in `support/records`."""

import copy
import io
import json
import os
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook import BadRecord, Book, Episode, Reader, ReadResult, RollbookError
from rollbook.backend.formats.registry import READERS
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import sources
from support.markers import silent_losses
from support.records import RECORDS, first_of
from support.tools import ROOT, read_jsonl, rollbook

JUNK = [None, True, -1, 10**400, 0.5, float("nan"), "", "x", [], [1], [{}], [[]], {}, {"x": []}]
every_reader = pytest.mark.parametrize("name", READERS.names())


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def damaged_records(name):
    chance = random.Random(name)
    for record in RECORDS[name] * (900 // len(RECORDS[name])):
        damaged = json.loads(json.dumps(record))
        for holder, key in chance.sample(list(slots(damaged)), chance.randint(1, 2)):
            if isinstance(holder, dict) and chance.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(chance.choice(JUNK))
        yield damaged


def read(reader, record):
    source = next(sources(io.BytesIO(b"{}"), "log.json"))
    if isinstance(record, list):
        log = [Document(f"line {at}", line) for at, line in enumerate(record, 1) if isinstance(line, dict)]
        results = list(reader.read_log(log, source)) if log else []
    else:
        results = list(reader.read(record, source))
    for result in results:
        if isinstance(result, BadRecord):
            raise result
        for dated in (*result.episodes, *result.judgements):
            dated.created_at = 0
    return results


@every_reader
def test_a_record_is_detected_as_its_own_format(name):
    assert issubclass(READERS.load(name), Reader) and READERS.load(name).description
    for record in RECORDS[name]:
        assert (
            next(other for other in READERS.names() if READERS.load(other)().fits(first_of(record))) == name
        )


@every_reader
def test_a_record_read_twice_is_the_same_and_is_left_as_it_was(name):
    reader = READERS.load(name)()
    for record in RECORDS[name]:
        handed = copy.deepcopy(record)
        first = read(reader, handed)
        assert first and all(isinstance(each, ReadResult) for each in first)
        assert all(each.episodes or each.matches for each in first)
        assert handed == record
        assert first == read(reader, handed) == read(READERS.load(name)(), handed)


KEYS = st.sampled_from(sorted({key for _, key in slots(RECORDS) if isinstance(key, str)})) | st.text(
    max_size=3
)
VALUES = st.recursive(
    st.sampled_from(JUNK),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES))
def test_fits_answers_for_any_object(document):
    assert all(isinstance(READERS.load(name)().fits(document), bool) for name in READERS.names())


@every_reader
def test_a_damaged_record_gives_valid_episodes_or_a_bad_record(name):
    readers = {each: READERS.load(each)() for each in READERS.names()}
    outcomes = set()
    for damaged in damaged_records(name):
        assert all(isinstance(reader.fits(first_of(damaged)), bool) for reader in readers.values())
        try:
            results = read(readers[name], damaged)
        except BadRecord:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        for episode in (episode for result in results for episode in result.episodes):
            Episode.model_validate(episode.model_dump(warnings="error"))
    assert outcomes == {"read", "refused"}


# Round trips test the first of these, the next is no JSON and has a test of its own, and the others hold matches.
@pytest.mark.parametrize("name", sorted(set(READERS.names()) - {"rollbook", "step-log", "duel", "pairwise"}))
def test_no_text_of_a_record_is_lost_in_silence(name, db):
    assert silent_losses(db, RECORDS[name]) == []


def test_a_plug_in_that_is_no_reader_is_refused_by_name(db, tmp_path, monkeypatch):
    monkeypatch.setitem(READERS.built_in, "duck", "collections:Counter")
    with Book(db.path) as book, pytest.raises(RollbookError, match="'duck' must be a subclass"):
        book.import_file(tmp_path, format="duck")


def test_the_documented_plug_in_imports_and_exports(tmp_path):
    page = (ROOT / "docs/python.md").read_text()
    (tmp_path / "quiz.py").write_text(re.search(r"```python\n(.*?QuizWriter.*?)```", page, re.S)[1])
    installed = tmp_path / "quiz-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: quiz\nVersion: 1\n")
    points = re.search(r"```toml\n(.*?)```", page, re.S)[1]
    (installed / "entry_points.txt").write_text(points.replace("project.entry-points.", "").replace('"', ""))
    (tmp_path / "in.csv").write_text("Quiz,Reply\n1+1?,2\n")
    found = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}
    rollbook(tmp_path, "import", "in.csv", env=found)
    rollbook(tmp_path, "export", "--where", "", "--format", "quiz", "-o", "out.jsonl", env=found)
    assert read_jsonl(tmp_path / "out.jsonl") == [{"quiz": "1+1?", "reply": "2"}]
