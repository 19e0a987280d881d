"""Draws a field of an observation as a board."""

from typing import Any

from rollbook.backend.core.fields import field_at, key_text
from rollbook.db.errors import ProfileError
from rollbook.db.records import Json
from rollbook.db.records.profile import Grid

MAX_CELLS = 10_000


def grid_rows(grid: Grid, observation: Json) -> list[list[str]] | None:
    """None for an observation without the field, as the last of an episode may be."""
    cells = field_at(observation, grid.field)
    if not cells:
        return None
    if not isinstance(cells, list):
        raise ProfileError(f"The grid's field '{grid.field}' is no list. Name another field.")
    if not (grid.columns or grid.planes) and all(isinstance(row, str) for row in cells):
        cells = [list(row) for row in cells]
    nested = all(isinstance(row, list) for row in cells)
    if (sum(map(len, cells)) if nested else len(cells)) > MAX_CELLS:
        raise ProfileError(
            f"The grid '{grid.field}' has over {MAX_CELLS:,} cells. Make it the image instead."
        )
    rows = (
        cells
        if nested
        else _in_rows(grid, _merged_planes(grid, cells) if grid.planes else cells, observation)
    )
    drawn = [[grid.symbols.get(text, text) for text in map(key_text, row)] for row in rows]
    for symbol, path in grid.marks.items():
        if (position := field_at(observation, path)) is not None:
            row, column = _place(grid, path, position, drawn)
            drawn[row][column] = symbol
    return drawn


def grid_text(rows: list[list[str]]) -> str:
    width = max((len(cell) for row in rows for cell in row), default=0)
    return "\n".join(" ".join(cell.rjust(width) for cell in row) for row in rows)


def _merged_planes(grid: Grid, flags: list[Any]) -> list[str]:
    size, rest = divmod(len(flags), len(grid.planes))
    if rest:
        raise ProfileError(
            f"The {len(flags)} values of '{grid.field}' do not make {len(grid.planes)} planes. Change the grid's planes."
        )
    cells = ["."] * size
    for at, flag in enumerate(flags):
        if flag:
            cells[at % size] = grid.planes[at // size]
    return cells


def _in_rows(grid: Grid, cells: list[Any], observation: Json) -> list[list[Any]]:
    columns = field_at(observation, grid.columns) if isinstance(grid.columns, str) else grid.columns
    if type(columns) is not int or columns < 1 or len(cells) % columns:
        raise ProfileError(
            f"'{grid.field}' is a flat list of {len(cells)} cells. Set the grid's columns to a number that divides it."
        )
    return [cells[start : start + columns] for start in range(0, len(cells), columns)]


def _place(grid: Grid, path: str, position: Any, rows: list[list[str]]) -> tuple[int, int]:
    if isinstance(position, list) and len(position) == 2 and all(type(n) is int for n in position):
        row, column = position if grid.positions == "row,column" else reversed(position)
        if 0 <= row < len(rows) and 0 <= column < len(rows[row]):
            return row, column
    raise ProfileError(
        f"'{path}' is {key_text(position)[:60]}, which is no [{grid.positions}] on the grid. Change the grid's marks."
    )
