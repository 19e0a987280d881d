"""Models that are saved under a name. Changing one makes its next version."""

import operator
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rollbook.backend.llm.codec import Api
from rollbook.backend.llm.prices import Price
from rollbook.backend.llm.settings import ModelSettings, default_api, normal_url, same_url
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode
from rollbook.db.library import lineage
from rollbook.db.library.definitions import Library, not_found
from rollbook.db.records import Json
from rollbook.db.records.credentials import without_credentials

NONE = "none"
"""Clears a price, a key's variable or a dataset."""
HOW_TO_SAVE = "Save one with `rollbook models NAME --base-url URL --model ID`."


class SavedModel(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    version: int = 0
    base_url: str
    api: Api
    model: str
    """What its endpoint calls it."""
    key_variable: str | None = None
    """Without one, it gets the key that is paired with its URL."""
    has_no_key: bool = Field(default=False, exclude_if=operator.not_)
    """Whether the user has turned that key down."""
    sampling: Json = Field(default_factory=dict)
    price: Price | None = None
    trained_on: str | None = None
    """The title of a dataset, as in best@2."""

    @property
    def title(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def policy(self) -> str:
        """The name under which its episodes are stored."""
        return f"llm:{self.title}"

    def as_json(self) -> Json:
        return self.model_dump(exclude={"has_no_key"}) | {"policy": self.policy}

    def settings(self, **changes: Any) -> ModelSettings:
        """Takes fields of `ModelSettings` that hold for one job. Sampling is added to the saved one."""
        own = self.model_dump(include={"base_url", "api", "model", "key_variable", "price"})
        fields = (
            own | changes | {"saved": self.title, "sampling": self.sampling | changes.get("sampling", {})}
        )
        try:
            return ModelSettings.model_validate(
                fields | {"key_named": bool(fields["key_variable"]) or self.has_no_key}
            )
        except RollbookError as error:
            raise RollbookError(f"The model {self.title}: {error}") from None


MODELS = Library("model", SavedModel.model_validate, allows_dots=True)


def all_models(db: Database) -> list[SavedModel]:
    """Returns every version that was not deleted, by name and then with the latest first."""
    deleted = lineage.deleted_models(db)
    return [MODELS.get(db, title) for title in MODELS.titles(db) if title not in deleted]


def find_model(db: Database, title: str) -> SavedModel | None:
    """Returns None only for a name that was never saved, so that no saved one is taken for a provider's."""
    name, versions = title.partition("@")[0], MODELS.versions(db, title.partition("@")[0])
    wanted = [each for each in versions if title in (name, each.title)]
    deleted = lineage.deleted_models(db)
    for model in wanted:
        if model.title not in deleted:
            return model
    if wanted:
        raise RollbookError(
            f"The model {title} was deleted. Its episodes are still there, under policy:{wanted[0].policy}. "
            "Save it again, or choose another model."
        )
    if versions and title.partition("@")[2].isdecimal():
        raise RollbookError(f"There is no model {title[:80]}. The latest of its name is {versions[0].title}.")
    return None


def get_model(db: Database, title: str) -> SavedModel:
    model = find_model(db, title.removeprefix("llm:"))
    if model is None:
        names = dict.fromkeys(each.name for each in all_models(db))
        raise RollbookError(not_found("saved model", title, names, HOW_TO_SAVE))
    return model


def as_reviewer(db: Database, judge: str | None) -> str | None:
    """Returns the name under which a judge's verdicts are stored, which for a saved model has its version."""
    latest = MODELS.find(db, judge.removeprefix("llm:")) if judge else None
    return latest.policy if latest else judge


def save_model(db: Database, name: str, changes: Mapping[str, Any]) -> tuple[SavedModel, bool]:
    """Saves a model, or changes some fields of its latest version. Returns whether that made a new version."""
    name = name.removeprefix("llm:")
    if "@" in name:
        raise RollbookError(
            f"A version never changes. Name it {name.partition('@')[0][:80]} to save the next one."
        )
    deleted = lineage.deleted_models(db)
    latest = next((each for each in MODELS.versions(db, name) if each.title not in deleted), None)
    model = SavedModel.model_validate(_changed(latest.model_dump() if latest else {"name": name}, changes))
    for setting, value in without_credentials(model.sampling).items():
        if encode(value) != encode(model.sampling[setting]):
            raise RollbookError(
                f"The setting {setting} holds a credential, which is never stored. Give it to each run."
            )
    if model.key_variable and changes.get("key_variable"):
        # A key that was pasted in its variable's place must not be stored.
        ModelSettings(base_url=model.base_url, key_variable=model.key_variable, key_named=True)
    dataset = None
    if model.trained_on and not (latest and latest.trained_on == model.trained_on):
        model.trained_on = datasets.find(db, model.trained_on).title
    if model.trained_on:
        dataset = datasets.id_of(db, model.trained_on)
    model.version = MODELS.save(db, name, model.model_dump(exclude={"name", "version"}))
    lineage.record(db, model.title, dataset)
    return model, latest is None or model.version != latest.version


def delete_model(db: Database, title: str) -> list[str]:
    """Deletes one version, or all of a name, and returns their titles. No later model gets one of those."""
    get_model(db, title)  # This refuses one that is missing or deleted.
    titles = [each.title for each in all_models(db) if title.removeprefix("llm:") in (each.name, each.title)]
    lineage.note_deleted(db, titles)
    return titles


def _changed(fields: Json, changes: Mapping[str, Any]) -> Json:
    given = {name: value for name, value in changes.items() if value is not None}
    if "base_url" in given:
        if not same_url(given["base_url"], fields.get("base_url", "")):
            # A key that was named for one endpoint must not follow the model to another.
            fields = fields | {
                "key_variable": None,
                "has_no_key": False,
                "api": default_api(given["base_url"]),
            }
        given["base_url"] = normal_url(given["base_url"])
    elif "base_url" not in fields:
        raise RollbookError(f"The model {fields['name'][:80]} is new, so it needs its endpoint's base URL.")
    for name in ("key_variable", "price", "trained_on"):
        if given.get(name) in (NONE, ""):
            given[name] = None
    if isinstance(given.get("price"), str):
        given["price"] = Price.parse(given["price"])
    return {"model": fields["name"]} | fields | given
