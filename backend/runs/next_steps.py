"""What there is to do next in the loop from episodes to a better model, by what is stored."""

from typing import Literal, NamedTuple

from rollbook.backend.models.saved import SavedModel, all_models
from rollbook.backend.review.episodes import as_listed, count_episodes, has_trees, summaries
from rollbook.backend.runs.examples import stored_examples
from rollbook.db.database import Database
from rollbook.db.datasets import Dataset, all_datasets
from rollbook.db.episodes.repairs import has_probes
from rollbook.db.episodes.scores import has_doubts
from rollbook.db.filters.syntax import quote
from rollbook.db.library import held_out
from rollbook.db.statistics import tallies

_UNLABELLED = "label:none status:finished,truncated"
_WORTH_TRAINING = "label:good OR success:true -label:bad,unsure"
Kind = Literal["doubts", "label", "freeze", "extend", "train", "evaluate", "teach"]


class NextStep(NamedTuple):
    kind: Kind
    where: str = ""
    episodes: int = 0
    """How many match `where`."""
    subject: str = ""
    """The title of a dataset, or the name of a policy or an environment."""


def next_steps(db: Database) -> list[NextStep]:
    """Those that are furthest along the loop come first, after any doubt about the grades that they rest on.

    Labelling and freezing are about one environment, since a dataset of all would mix unrelated work.
    """
    models, frozen, env = all_models(db), all_datasets(db), _latest_env(db)
    found = [
        _of_episodes(db, "doubts", "doubtful:true label:none") if has_doubts(db) else None,
        _to_evaluate(db, models),
        _to_train(frozen, models),
        _to_teach(db, models),
        _to_freeze(db, frozen, env),
        _of_episodes(db, "label", f"env:{quote(env)} {_UNLABELLED}", env),
    ]
    return [step for step in found if step]


def _latest_env(db: Database) -> str:
    """The user's own work comes before the examples."""
    examples = ",".join(str(run.id) for run in stored_examples(db))
    for where in (f"-run:{examples}" if examples else "", ""):
        for line in summaries(db, where, limit=1):
            return str(line["env"])
    return ""


def failures_of(policy: str) -> str:
    """More tries at a held-out task would be in no training file."""
    return f"policy:{quote(policy)} success:false -split:held-out"


def _of_episodes(db: Database, kind: Kind, where: str, subject: str = "") -> NextStep | None:
    # Each added term keeps the count from the stored sums, so only those that matter are added.
    where = f"{where} root:none" if has_trees(db) else where
    count = count_episodes(db, as_listed(db, where))
    return NextStep(kind, where, count, subject) if count else None


def _to_freeze(db: Database, frozen: list[Dataset], env: str) -> NextStep | None:
    """What is older than the episodes of the environment's latest dataset was left out on purpose."""
    where = f"env:{quote(env)} {_WORTH_TRAINING}"
    if held_out.sources(db):
        where += " -split:held-out"
    if has_probes(db):
        where += " -branch:probe"
    for dataset in frozen:
        for newest in summaries(db, f"dataset:{dataset.title} env:{quote(env)}", limit=1):
            return _of_episodes(db, "extend", f"{where} id>{newest['id']}", dataset.title)
    return _of_episodes(db, "freeze", where, env)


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
