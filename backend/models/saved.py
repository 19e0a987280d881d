"""Models that are saved under a name. Changing one makes its next version."""

import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rollbook.backend.llm.codec import Api
from rollbook.backend.llm.prices import Price
from rollbook.backend.llm.served import TRANSFORMERS, Served
from rollbook.backend.llm.settings import ModelSettings, default_api, normal_url, same_url
from rollbook.backend.models.trained import Training
from rollbook.backend.redaction.redactor import holds_credentials
from rollbook.backend.system.commands import arguments_of
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode
from rollbook.db.library import lineage
from rollbook.db.library.definitions import Library, not_found
from rollbook.db.records import Json
from rollbook.db.records.credentials import without_credentials

NONE = "none"
"""Clears a price, a key's variable, a dataset, a command or a chat template."""
HOW_TO_SAVE = "Save one with `rollbook models NAME --base-url URL --model ID`."


class SavedModel(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    version: int = 0
    base_url: str = ""
    """A model that Rollbook serves needs none."""
    api: Api = "chat"
    model: str
    """What its endpoint calls it. Where Rollbook serves it, its folder or its name on the Hugging Face Hub."""
    serve: str | None = Field(default=None, exclude_if=operator.not_)
    """The command that serves it for the length of a job."""
    chat_template: str | None = Field(default=None, exclude_if=operator.not_)
    """The text of one that takes the place of its own."""
    is_base: bool = Field(default=False, exclude_if=operator.not_)
    """Whether a training saved it as the base that it started from."""
    key_variable: str | None = None
    """Without one, it gets the key that is paired with its URL."""
    has_no_key: bool = Field(default=False, exclude_if=operator.not_)
    """Whether the user has turned that key down."""
    sampling: Json = Field(default_factory=dict)
    price: Price | None = None
    trained_on: str | None = None
    """The title of a dataset, as in best@2."""
    also_trained_on: list[str] = Field(default_factory=list, exclude_if=operator.not_)
    """Those of the trained model that was its base."""
    training: Training | None = Field(default=None, exclude_if=operator.not_)

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.also_trained_on, self.trained_on])))

    @property
    def served(self) -> Served | None:
        if not self.serve:
            return None
        seeds = self.training.seeds if self.training else []
        has_tokenizer = (self.training or self.is_base) and not _lacks_tokenizer(self.model)
        return Served(
            command=self.serve,
            weights=self.model,
            has_template=bool(has_tokenizer or self.chat_template or self.serve == TRANSFORMERS),
            chat_template=self.chat_template,
            seed=next(iter(seeds), None),
            seeds=seeds,
        )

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
        own["served"] = self.served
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
    return [_located(db, MODELS.get(db, title)) for title in MODELS.titles(db) if title not in deleted]


def find_model(db: Database, title: str) -> SavedModel | None:
    """Returns None only for a name that was never saved, so that no saved one is taken for a provider's."""
    name, versions = title.partition("@")[0], MODELS.versions(db, title.partition("@")[0])
    wanted = [each for each in versions if title in (name, each.title)]
    deleted = lineage.deleted_models(db)
    for model in wanted:
        if model.title not in deleted:
            return _located(db, model)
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
    fields = _located(db, latest).model_dump() if latest else {"name": name}
    model = SavedModel.model_validate(_changed(fields, changes))
    need_storable(model.sampling, model.serve, model.base_url)
    if model.key_variable and changes.get("key_variable"):
        # A key that was pasted in its variable's place must not be stored.
        ModelSettings(base_url=model.base_url, key_variable=model.key_variable, key_named=True)
    if model.trained_on and not (latest and latest.trained_on == model.trained_on):
        model.trained_on = datasets.find(db, model.trained_on).title
    if latest and latest.training and model.training and model.trained_on != latest.trained_on:
        raise RollbookError(f"Rollbook trained {latest.title} on {latest.trained_on}, so that cannot change.")
    store_model(db, model)
    return model, latest is None or model.version != latest.version


def store_model(db: Database, model: SavedModel) -> None:
    """Stores it as it is, and gives it its version."""
    body = model.model_dump(exclude={"name", "version"})
    if model.training and Path(model.model).is_relative_to(_folder_of(db)):
        # The database and its models may then move together.
        body["model"] = Path(model.model).relative_to(_folder_of(db)).as_posix()
    seen = [datasets.id_of(db, title) for title in model.datasets]
    model.version = MODELS.save(
        db,
        model.name,
        body,
        along=lambda connection, version: lineage.record(connection, f"{model.name}@{version}", seen),
    )


def need_storable(sampling: Json, serve: str | None, base_url: str = "") -> None:
    for setting, value in without_credentials(sampling).items():
        if encode(value) != encode(sampling[setting]):
            raise RollbookError(
                f"The setting {setting} holds a credential, which is never stored. Give it to each run."
            )
    if serve is None or serve == TRANSFORMERS:
        return
    arguments_of(serve, {})
    if holds_credentials(serve):
        raise RollbookError(
            "That command holds a credential, which is never stored. Export it in a variable."
        )
    if not (base_url or "{port}" in serve or "ROLLBOOK_PORT" in serve):
        raise RollbookError(
            "Rollbook cannot know where that command listens. Write {port} in it, as in "
            "`vllm serve {model} --port {port}`, or give its --base-url."
        )


def delete_model(db: Database, title: str) -> list[str]:
    """Deletes one version, or all of a name, and returns their titles. No later model gets one of those."""
    get_model(db, title)  # This refuses one that is missing or deleted.
    titles = [each.title for each in all_models(db) if title.removeprefix("llm:") in (each.name, each.title)]
    lineage.note_deleted(db, titles)
    return titles


def what_stays(model: SavedModel) -> str:
    """Says what deleting it leaves."""
    if model.training:
        return f"Its episodes stay, and so do its weights, in {Path(model.model).parent}."
    return "Its episodes stay."


def _changed(fields: Json, changes: Mapping[str, Any]) -> Json:
    given = {name: value for name, value in changes.items() if value is not None}
    if given.get("serve", fields.get("serve")) not in (None, NONE) and os.path.isdir(given.get("model", "")):
        given["model"] = str(Path(given["model"]).resolve())
    if "base_url" in given and "serve" not in given and not fields.get("base_url"):
        given["serve"] = NONE
    elif "serve" in given and "base_url" not in given and given["serve"] != NONE:
        fields = fields | {"base_url": "", "api": "chat", "key_variable": None}
    if given.get("serve") == NONE or given.get("model", fields.get("model")) != fields.get("model"):
        # These are no longer the weights that Rollbook trained, or it cannot tell which of them answer.
        fields = fields | {"training": None, "is_base": False}
    if "base_url" in given:
        if not same_url(given["base_url"], fields.get("base_url", "")):
            # A key that was named for one endpoint must not follow the model to another.
            fields = fields | {
                "key_variable": None,
                "has_no_key": False,
                "api": default_api(given["base_url"]),
            }
        given["base_url"] = normal_url(given["base_url"])
    for name in ("key_variable", "price", "trained_on", "serve", "chat_template"):
        if given.get(name) in (NONE, ""):
            given[name] = None
    if isinstance(given.get("price"), str):
        given["price"] = Price.parse(given["price"])
    changed = {"model": fields["name"]} | fields | given
    if not (changed.get("base_url") or changed.get("serve")):
        why = "is new, so it needs" if "version" not in fields else "would have no server. It needs"
        raise RollbookError(f"The model {fields['name'][:80]} {why} its endpoint's base URL.")
    if changed.get("chat_template") and not changed.get("serve"):
        if given.get("chat_template"):
            raise RollbookError("An endpoint applies its own chat template. Only a served model takes one.")
        changed["chat_template"] = None
    return changed


def _located(db: Database, model: SavedModel) -> SavedModel:
    if model.training:
        model.model = str(_folder_of(db) / model.model)
    return model


def _folder_of(db: Database) -> Path:
    return db.path.resolve().parent


def _lacks_tokenizer(weights: str) -> bool:
    """A trainer of the user's own may leave only a GGUF file, say."""
    return os.path.isdir(weights) and not os.path.exists(os.path.join(weights, "tokenizer.json"))
