"""What a repair costs its teacher, as a takeover and as a search, beside playing the lost tasks again."""

import tempfile
from pathlib import Path

from benchmarks.measure import cost_of
from rollbook import Book

TEACHER = "scripted-careful"


def main() -> None:
    for student in ("scripted-confused", "scripted-hasty"):
        with tempfile.TemporaryDirectory() as folder:
            db = Path(folder) / "a.db"
            cost_of("run", "shop", "--policy", student, "--attempts", 3, "--db", db)
            with Book(db) as book:
                lost = book.count("success:false")
                print(f"{student} lost {lost} of {book.count()}.")
                for name, takeover in (("Takeovers", True), ("The search", False)):
                    found = book.repair("run:1", TEACHER, takeover=takeover)
                    wins = sum(bool(each.repair) for each in found.diagnosed.values())
                    print(
                        f"  {name}: {wins} won, {found.branches / lost:.2f} branches and {found.steps / lost:.2f} steps each"
                    )
                cost_of("run", "--where", "run:1 success:false", "--policy", TEACHER, "--db", db)
                again = {each.task: each for each in book.find("run:2")}
                plays = [again[each.task] for each in book.find("run:1 success:false")]
                steps = sum(len(each.steps) for each in plays)
                print(
                    f"  Playing again: {sum(bool(each.success) for each in plays)} won, {steps / lost:.2f} steps each"
                )


if __name__ == "__main__":
    main()
