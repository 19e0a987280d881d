"""How a saved model has done, on the tasks that it was trained on and on those that it was not."""

from collections.abc import Iterable

from rollbook.backend.analysis.tasks import counted_filter, task_stats
from rollbook.backend.jobs.job import Job
from rollbook.backend.models.saved import SavedModel, all_models
from rollbook.db.database import Database
from rollbook.db.filters.syntax import quote
from rollbook.db.jsontext import digest
from rollbook.db.library import lineage
from rollbook.db.library.definitions import LIBRARY_CHANGES
from rollbook.db.records import Json

SIDES = {
    "held-out": "split:held-out seen:false",
    "validation": "split:validation seen:false",
    "other": "split:train seen:false",
    "trained-on": "seen:true",
}
"""The filter for each side. Every task is on one, and the fairest test comes first."""
RUNS_COUNTED = 150
"""The latest so many, since a filter names only so many values."""


def rounds_of(db: Database, model: SavedModel) -> list[SavedModel]:
    """Returns its name's versions, the models that were trained on its dataset's, and their bases, oldest first."""
    models = all_models(db)
    lines = {_line_of(each) for each in models if each.name == model.name and each.trained_on}
    related = [each for each in models if each.name == model.name or _line_of(each) in lines]
    own = {each.title for each in related}
    bases = {each.training.base_model for each in related if each.training}
    related += [each for each in models if each.title in bases - own]
    if model.is_base:
        related += [each for each in models if each.training and each.training.base_model in own]
    order = lineage.order_saved(db)
    return sorted(related, key=lambda each: order.index(each.title))


def last_saved(db: Database, models: Iterable[SavedModel]) -> SavedModel:
    order = lineage.order_saved(db)
    return max(models, key=lambda each: order.index(each.title))


def episodes_of(db: Database, models: Iterable[SavedModel]) -> int:
    return sum(run.episodes for model in models for run in lineage.runs_of(db, model.policy))


def evaluations(db: Database, model: SavedModel) -> Json:
    """Returns its figures by side over all runs, and under `runs` those of each run, the latest first."""
    runs = lineage.runs_of(db, model.policy)[:RUNS_COUNTED]
    found: Json = {
        "sides": {},
        "runs": [{"run": run.run, "env": run.env, "seed": run.seed, "sides": {}} for run in runs],
    }
    if not runs:
        return found
    of_run = {each["run"]: each["sides"] for each in found["runs"]}
    # Naming the runs lets the database pass over every other episode.
    names = ",".join(dict.fromkeys(quote(run.policy) for run in runs))
    played = counted_filter(db, f"policy:{names} run:{','.join(map(str, of_run))}")
    for side, terms in SIDES.items():
        where = f"{played} {terms}"
        for stats in task_stats(db, where, with_lineage=False):
            tasks = digest(sorted(task.key for task in stats.tasks))
            found["sides"][side] = stats.as_json() | {"filter": where, "task_set": tasks}
        for stats in task_stats(db, where, "run", with_lineage=False) if side in found["sides"] else ():
            own = counted_filter(db, f"policy:{names} run:{stats.group}")
            of_run[stats.group][side] = stats.as_json() | {"filter": f"{own} {terms}"}
    return found


def with_rounds(db: Database, model: SavedModel) -> Json:
    """Returns what `rollbook models NAME --json` prints."""
    found = {each.title: (each, evaluations(db, each)) for each in rounds_of(db, model)}
    rounds = [
        {"model": title, "trained_on": each.trained_on, "sides": figures["sides"]}
        for title, (each, figures) in found.items()
    ]
    return model.as_json() | {"evaluations": found[model.title][1]["runs"], "rounds": rounds}


def state_of(db: Database, models: Iterable[SavedModel]) -> str:
    """Returns a mark that differs once the figures of these models may."""
    return digest([db.setting("changes"), db.setting(LIBRARY_CHANGES), [model.title for model in models]])


class Counting(Job[SavedModel]):
    """Works out the evaluations of models that have played too much for a page to wait."""

    kind = "count"
    threads = 1

    def __init__(self, db: Database, name: str, models: list[SavedModel]) -> None:
        super().__init__(db, name, episodes_of(db, models))
        self._models, self._state = models, state_of(db, models)
        self._found: Json = {}

    def items(self) -> list[SavedModel]:
        return self._models

    def do(self, model: SavedModel) -> None:
        self._found = self._found | {model.title: evaluations(self.db, model)}
        self.done += episodes_of(self.db, [model])

    def result(self) -> Json:
        return {"state": self._state, "evaluations": self._found}


def _line_of(model: SavedModel) -> str:
    return (model.trained_on or "").partition("@")[0]
