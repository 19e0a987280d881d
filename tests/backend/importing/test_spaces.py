"""A table's cells keep their spaces, in imports and in task files."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.sources import sources
from rollbook.backend.tasks.file import TaskFile
from rollbook.db.episodes.queries import get_episode
from rollbook.db.records.findings import was_cut_off

CODE = [["prompt", "completion"], ["  def f(x):", "    return x + 1"], ["def g(x):", "\treturn x "]]


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return io.BytesIO(text.getvalue().encode())


def as_xlsx(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return io.BytesIO(file.getvalue())


def cells(file):
    [source] = sources(file, "table")
    return [list(record.value.values()) for record in documents(source)]


SAVES = [as_csv, lambda rows: as_csv(rows, delimiter="\t"), lambda rows: as_csv(rows, delimiter=";"), as_xlsx]


@pytest.mark.parametrize("save", SAVES)
def test_an_indent_reaches_the_training_row(db, save):
    import_records(db, Scan(save(CODE), "code"))
    assert [[said["content"] for said in row["messages"]] for row in Export(db, "").rows()] == CODE[1:]


@pytest.mark.parametrize("save", SAVES)
def test_an_indent_reaches_the_task(save):
    with TaskFile(save(CODE)) as tasks:
        assert [[task.prompt, task.reference] for task in tasks] == CODE[1:]


def test_the_only_column_of_a_task_file_keeps_its_indent():
    with TaskFile(as_csv([row[:1] for row in CODE])) as tasks:
        assert [task.prompt for task in tasks] == ["  def f(x):", "def g(x):"]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ('a, b, c\nx, "y, z",   "  w"\n', ["x", "y, z", "  w"]),
        ("a, b, c\n  x, y, z\n", ["  x", "y", "z"]),
        ("a,b, c\nx,  y,  z\n", ["x", "  y", "z"]),
        ("  a,  b,  c\n  x,  y,  z\n", ["x", "y", "z"]),
        ('a," b",c\nx,  y,z\n', ["x", "  y", "z"]),
        ('"a", "b", "c"\n"x", "y", "z"\n', ["x", "y", "z"]),
        ("A title, with a space\n\na,b,c\nx, y, z\n", ["x", " y", " z"]),
    ],
)
def test_spaces_are_skipped_only_where_the_header_has_them(text, row):
    assert cells(io.BytesIO(text.encode())) == [row]


def test_a_quote_after_a_space_that_the_header_lacks_is_refused_with_the_way_out():
    [source] = sources(io.BytesIO(b'a,b\nx, "y, z"\n1,2\n'), "table")
    broken, whole = documents(source)
    assert "Remove the space" in broken.cause and whole.value == {"a": "1", "b": "2"}


@given(st.lists(st.lists(st.text(' \t"x,\n', max_size=6), min_size=2, max_size=2), min_size=1, max_size=5))
def test_what_pythons_csv_writes_is_read_back(rows):
    rows = [[str(number), *row] for number, row in enumerate(rows)]
    assert cells(as_csv([["id", "a", "b"], *rows])) == rows


def test_a_stray_space_changes_no_name_or_number(db):
    typed = b"question,answer,model,level\nHalve 36., 18.0, tiny, 5\n"
    import_records(db, Scan(io.BytesIO(typed), "typed"))
    with TaskFile(io.BytesIO(typed)) as tasks:
        [task] = tasks
    assert (get_episode(db, 1).policy, task.reference, task.columns["level"]) == ("tiny", "18", 5)


@pytest.mark.parametrize("spell", [str.title, lambda name: name.replace(" ", "-")])
def test_a_columns_name_may_be_written_in_words(db, spell):
    names = ["task id", "system prompt", "user message", "model response", "model name", "is correct"]
    import_records(db, Scan(as_csv([map(spell, names), ["7", "Be brief.", "1+1?", "2", "tiny", "yes"]]), "a"))
    episode = get_episode(db, 1)
    assert [message.content for message in episode.messages] == ["Be brief.", "1+1?", "2"]
    assert (episode.task, episode.policy, episode.success) == ("7", "tiny", True)


@pytest.mark.parametrize(("name", "reason"), [("Finish Reason", "length"), ("finish_reason", " length")])
def test_a_cut_reply_is_known_however_its_column_is_typed(db, name, reason):
    import_records(db, Scan(as_csv([["prompt", "response", name], ["Count.", "1, 2,", reason]]), "a"))
    assert was_cut_off(get_episode(db, 1).messages[-1])
