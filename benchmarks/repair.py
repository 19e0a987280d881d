"""How often `repair` finds a planted fault in the shop's tasks, and with how many branches."""

import tempfile
from pathlib import Path

from benchmarks.measure import cost_of
from rollbook import Book
from rollbook.backend.analysis.decisive import DEFAULT_TRIES
from support.faults import planted_step


def main() -> None:
    for name in ("flawless", "erring"):
        with tempfile.TemporaryDirectory() as folder:
            db = Path(folder) / "a.db"
            cost_of("run", "shop", "--policy", "python:support.faults:planter", "--db", db)
            with Book(db) as book:
                lost = list(book.find("success:false"))
                found = book.repair("success:false", f"python:support.faults:{name}")
        exact = sum(found.diagnosed[each.id or 0].step == planted_step(each) for each in lost)
        every_step = DEFAULT_TRIES * sum(len(each.steps) for each in lost)
        print(
            f"{name}: {exact} of {len(lost)} found exactly, with {found.branches:,} branches, "
            f"or {found.branches / every_step:.2f} of the {every_step:,} that {DEFAULT_TRIES} from every step take"
        )


if __name__ == "__main__":
    main()
