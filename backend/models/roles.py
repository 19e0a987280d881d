"""From the names that a user gives a job's models to their settings. `llm:NAME` may be a saved model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.llm.settings import ModelSettings, configured_model
from rollbook.backend.models.saved import SavedModel, all_models, find_model
from rollbook.backend.scoring.grading import Grading, calls_a_model, split_name
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest

LIMITS = ("timeout", "retries", "token_budget", "budget")
"""The settings that are a job's, and hold for each of its models."""


class Cast(NamedTuple):
    """The models of some roles that share one set of options."""

    names: list[str]
    """As they were given, but a saved model's has its version."""
    settings: ModelSettings | None
    """Those of the first model, with the other saved ones in `others`."""


def cast(
    db: Database | None,
    names: Sequence[str],
    model: str | None = None,
    beside: ModelSettings | None = None,
    **given: Any,
) -> Cast:
    """`given` are fields of `ModelSettings`. With a `base_url` among them, no name means a saved model.

    `model` plays a specialist, or is the one model of a job that has no `names`. A model that is not saved is
    looked for at the endpoint of the model `beside` it, if that is given.
    """
    given, model = without_nulls(given), model and model.removeprefix("llm:")
    wanted = [name.removeprefix("llm:") for name in names if name.startswith("llm:")]
    if model and (not wanted or any(name.startswith("specialist:") for name in names)):
        wanted.insert(0, model)
    saved: dict[str, SavedModel] = {}
    if db and "base_url" not in given:
        found = {name: find_model(db, name) for name in wanted}
        saved = {name: each for name, each in found.items() if each}
    limits = {name: value for name, value in given.items() if name in LIMITS}
    if wanted and wanted[0] in saved:
        settings: ModelSettings | None = saved[wanted[0]].settings(**given)
    elif beside and "base_url" not in given:
        settings = beside.for_helper(wanted[0] if wanted else "")
    else:
        settings = configured_model(given.pop("base_url", None), model=model, **given)
    if settings is None:
        _need_no_near_name(db, wanted[:1])
        return Cast(list(names), None)
    others = {saved[name].title: saved[name] for name in wanted[1:] if name in saved}
    settings.others = [each.settings(**limits) for title, each in others.items() if title != settings.saved]
    titled = {f"llm:{name}": each.policy for name, each in saved.items()}
    for name in wanted:
        settings.of(saved[name].title if name in saved else name).need_price(name)
    if not wanted:
        settings.need_price("The model")
    return Cast([titled.get(name, name) for name in names], settings)


def cast_graders(
    db: Database | None, grading: Grading, beside: ModelSettings | None = None, **given: Any
) -> None:
    """Gives the models that grade, and the one that gives a second opinion, their settings."""
    if not grading.calls_a_model:
        grading.model = None
        return
    judges = [split_name(grader)[1] for grader in grading.graders if calls_a_model(grader)]
    asked = [*judges, grading.second_opinion]
    found = cast(db, asked, beside=beside, **given)
    titled = dict(zip(asked, found.names, strict=True))
    for place, grader in enumerate(grading.graders):
        score, scorer = split_name(grader)
        grading.graders[place] = (f"{score}=" if score else "") + titled.get(scorer, scorer)
    grading.second_opinion, grading.model = titled[grading.second_opinion], found.settings


def _need_no_near_name(db: Database | None, wanted: Sequence[str]) -> None:
    """With no endpoint at all, a user who has saved models meant one of them."""
    names = list(dict.fromkeys(each.name for each in all_models(db))) if db and wanted else []
    if names and wanted[0]:
        raise RollbookError(
            f"There is no saved model '{wanted[0][:80]}'. {suggest(wanted[0], names)} "
            "Any other model needs its endpoint's base URL."
        )
