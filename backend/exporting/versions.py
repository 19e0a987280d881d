"""What a version of a dataset holds, and how it differs from another."""

from typing import NamedTuple

from rollbook.backend.core.wording import plural
from rollbook.backend.formats.options import ExportOptions
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.datasets import Dataset
from rollbook.db.datasets.contents import count_changes
from rollbook.db.jsontext import as_text, snapshot
from rollbook.db.records import Json


class Difference(NamedTuple):
    dataset: Dataset
    other: Dataset
    counts: dict[str, int]
    """The tasks and episodes that `dataset` has added, and those that it has removed."""
    recipe: dict[str, Json]
    """For each option that differs, what it was changed `from` and `to`."""

    def as_json(self) -> Json:
        sides = {"dataset": self.dataset.title, "other": self.other.title}
        return sides | {
            "rows": self.dataset.rows,
            "other_rows": self.other.rows,
            **self.counts,
            "recipe": self.recipe,
        }

    def filter(self, count: str) -> str:
        """Returns the filter for the episodes behind one of the `counts`."""
        has, lacks = (self.dataset, self.other) if count.startswith("added") else (self.other, self.dataset)
        return f"dataset:{has.title} -{'task-in' if count.endswith('tasks') else 'dataset'}:{lacks.title}"

    def describe_size(self) -> str:
        rows = plural(self.dataset.rows, "row")
        return f"{self.dataset.title} has {rows}, and {self.other.title} has {self.other.rows:,}."

    def describe_recipe(self) -> list[str]:
        return [
            f"{name.replace('_', '-')}: from {as_text(change['from'])} to {as_text(change['to'])}"
            for name, change in self.recipe.items()
        ]


def difference(db: Database, dataset: Dataset, other: Dataset) -> Difference:
    new, old = _every_option(db, dataset), _every_option(db, other)
    recipe = {
        name: {"from": old.get(name), "to": value} for name, value in new.items() if value != old.get(name)
    }
    return Difference(dataset, other, count_changes(db, dataset.id, other.id), recipe)


def described(db: Database, title: str | None = None) -> Json | list[Json]:
    """Returns what `rollbook datasets --json` prints: one with its difference from the version before, or all."""
    if title is None:
        return [_as_json(db, dataset) for dataset in datasets.all_datasets(db)]
    dataset = datasets.find(db, title)
    earlier = datasets.version_before(db, dataset)
    return _as_json(db, dataset) | {"diff": difference(db, dataset, earlier).as_json() if earlier else None}


def _as_json(db: Database, dataset: Dataset) -> Json:
    summary = datasets.summary(db, dataset)
    return {
        "name": dataset.name,
        "version": dataset.version,
        **{
            field: getattr(dataset, field)
            for field in ("format", "filter", "rows", "created_at", "deleted_episodes")
        },
        **{noun: total(summary, noun) for noun in ("tasks", "episodes")},
        **{part: summary[part] for part in ("splits", "recipe", "sources", "mix", "lengths")},
    }


def total(summary: Json, noun: str) -> int:
    """Counts a dataset's tasks or episodes over its splits."""
    return sum(split[noun] for split in summary["splits"].values())


def _every_option(db: Database, dataset: Dataset) -> Json:
    summary = datasets.summary(db, dataset)
    defaults: Json = snapshot(ExportOptions())
    # An earlier release did not store the share.
    usual_share = None if "validation" in summary["splits"] else 0
    return defaults | {"validation": summary.get("validation", usual_share)} | dict(summary["recipe"])
