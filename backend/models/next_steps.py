"""What there is to do next in the loop from episodes to a better model, by what is stored."""

from typing import Literal, NamedTuple

from rollbook.backend.models.saved import SavedModel, all_models
from rollbook.backend.review.episodes import as_listed, count_episodes, summaries
from rollbook.db.database import Database
from rollbook.db.datasets import Dataset, all_datasets
from rollbook.db.filters.syntax import quote
from rollbook.db.library import held_out
from rollbook.db.statistics import tallies

_UNLABELLED = "label:none root:none status:finished,truncated"
_WORTH_TRAINING = "label:good OR success:true -label:bad,unsure root:none -split:held-out"


class NextStep(NamedTuple):
    kind: Literal["doubts", "label", "freeze", "train", "evaluate", "teach"]
    where: str = ""
    episodes: int = 0
    """How many match `where`."""
    subject: str = ""
    """The title of a dataset, or the name of a policy."""


def next_steps(db: Database) -> list[NextStep]:
    """Those that are furthest along the loop come first, after any doubt about the grades that they rest on."""
    models, frozen = all_models(db), all_datasets(db)
    found = [
        _of_episodes(db, "doubts", "doubtful:true label:none root:none"),
        _to_evaluate(db, models),
        _to_train(frozen, models),
        _to_teach(db, models),
        _to_freeze(db, frozen),
        _of_episodes(db, "label", _UNLABELLED),
    ]
    return [step for step in found if step]


def failures_of(policy: str) -> str:
    """More tries at a held-out task would be in no training file."""
    return f"policy:{quote(policy)} success:false -split:held-out"


def _of_episodes(
    db: Database, kind: Literal["doubts", "label", "freeze", "teach"], where: str, subject: str = ""
) -> NextStep | None:
    count = count_episodes(db, as_listed(db, where))
    return NextStep(kind, where, count, subject) if count else None


def _to_freeze(db: Database, frozen: list[Dataset]) -> NextStep | None:
    """What is older than the latest dataset's episodes was left out on purpose."""
    where = f"{_WORTH_TRAINING} -branch:probe"
    if not frozen:
        return _of_episodes(db, "freeze", where)
    latest = frozen[0]
    newest = next((line["id"] for line in summaries(db, f"dataset:{latest.title}", limit=1)), 0)
    return _of_episodes(db, "freeze", f"{where} id>{newest}", latest.title)


def _to_train(frozen: list[Dataset], models: list[SavedModel]) -> NextStep | None:
    if frozen and all(model.trained_on != frozen[0].title for model in models):
        return NextStep("train", subject=frozen[0].title)
    return None


def _to_evaluate(db: Database, models: list[SavedModel]) -> NextStep | None:
    """Only a name's latest version is asked about."""
    test = " split:held-out" if held_out.sources(db) else ""
    for model in _latest_versions(models):
        if model.trained_on and not any(summaries(db, f"policy:{quote(model.policy)}{test}", limit=1)):
            return NextStep("evaluate", subject=model.policy)
    return None


def _to_teach(db: Database, models: list[SavedModel]) -> NextStep | None:
    """A trained model is the student. Without one, the language model that played last is."""
    students = [model.policy for model in _latest_versions(models) if model.trained_on]
    played = [policy for policy in tallies.policies_by_age(db) if policy.startswith("llm:")]
    for policy in students or played[-1:]:
        if step := _of_episodes(db, "teach", f"{failures_of(policy)} parent:none -has:repair", policy):
            return step
    return None


def _latest_versions(models: list[SavedModel]) -> list[SavedModel]:
    latest: dict[str, SavedModel] = {}
    for model in models:
        latest.setdefault(model.name, model)
    return list(latest.values())
