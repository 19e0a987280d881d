"""What `rollbook duel` adds to a run: difficulty that follows the solver's streak, and history files."""

import json
from pathlib import Path

from pydantic import BaseModel, Field

from rollbook.backend.system.files import replacing
from rollbook.db.database import Database
from rollbook.db.derived.matches.elo import START, elo_update
from rollbook.db.episodes.queries import run_results
from rollbook.db.records import Json

STREAK_TO_ADVANCE = 3
MAX_DIFFICULTY = 3


class Ladder:
    """The difficulty of each duel, which follows from the outcomes before it."""

    def __init__(self) -> None:
        self.outcomes: dict[int, str | None] = {}
        self._index, self._difficulty, self._streak = 0, 1, 0

    def difficulty(self, index: int) -> int:
        """Indexes must be asked for in rising order."""
        for earlier in range(self._index, index):
            outcome = self.outcomes.pop(earlier, None)
            if outcome == "solver_wins":
                self._streak += 1
            elif outcome == "setter_wins":
                self._streak = 0
            if self._streak == STREAK_TO_ADVANCE:
                self._difficulty, self._streak = min(MAX_DIFFICULTY, self._difficulty + 1), 0
        self._index = index
        return self._difficulty


class HistoryPlan(BaseModel):
    folder: str
    every: int = Field(ge=1)


def history_rows(db: Database, run_id: int) -> list[Json]:
    """A row for each duel that was decided. One that ended in error has no outcome, and no row."""
    rows: list[Json] = []
    setter = solver = START
    for seats in run_results(db, run_id).values():
        if not (meta := seats["solver"].meta).get("outcome"):
            continue
        setter, solver = elo_update(setter, solver, float(meta["outcome"] == "setter_wins"))
        rows.append(
            {
                "episode": len(rows),
                **{key: meta[key] for key in ("archetype", "task_id", "difficulty")},
                **{f"{seat}_reward": round(seats[seat].reward or 0.0, 2) for seat in ("setter", "solver")},
                "outcome": meta["outcome"],
                "setter_elo": round(setter, 1),
                "solver_elo": round(solver, 1),
                "solver_pass_rate": meta["solver_pass_rate"] or 0.0,
            }
        )
    return rows


class HistoryFiles:
    def __init__(self, db: Database, run_id: int, plan: HistoryPlan) -> None:
        self._db, self._run_id, self._plan = db, run_id, plan
        self._saved = 0

    def update(self, decided: int, *, final: bool = False) -> None:
        every = self._plan.every
        if decided < self._saved + every and not final:
            return
        rows = history_rows(self._db, self._run_id)
        for count in range(self._saved + every, len(rows) + 1, every):
            self._write(f"history_ep{count}.json", rows[:count])
            self._saved = count
        if rows:
            self._write("training_history.json", rows)

    def _write(self, name: str, rows: list[Json]) -> None:
        with replacing(Path(self._plan.folder) / name) as file:
            file.write(json.dumps(rows, indent=2).encode())
