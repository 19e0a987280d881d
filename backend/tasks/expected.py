"""The cells of a row that say what is to be done."""

from rollbook.backend.formats.reader import BadRecord
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.scoring.graders.expectation import STATE_COLUMNS
from rollbook.backend.tasks import names
from rollbook.backend.tasks.cells import Row
from rollbook.db.records import Json
from rollbook.db.records.states import leaves_of


def expected_cells(row: Row) -> Json:
    """Returns them as lists and objects, also where a cell spells one as text. Here `[]` is no empty cell."""
    cells = {}
    for column in filter(names.is_expectation, row.values):
        given = row.values[column]
        is_struct = isinstance(given, dict) and row.file.lower().endswith(".parquet")
        is_state = is_struct and names.is_among(column, STATE_COLUMNS)
        if is_state and any(value is None for _, value in leaves_of(given)):
            raise BadRecord(
                f"'{column}' holds a null, which may mean that a part must be gone, or only that another row "
                "has it. Store the column as JSON text."
            )
        cell = literal(given)
        if isinstance(cell, list | dict):
            cells[column] = cell
    return cells
