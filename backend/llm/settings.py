"""How to reach a model and how to sample from it. Safe to store: it names a key's variable, never the key."""

import operator
import os
import re
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from rollbook.backend.core.job_options import ModelLimits
from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.llm.codec import Api
from rollbook.backend.llm.prices import Price
from rollbook.backend.llm.served import Served
from rollbook.backend.system.urls import same_address
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.db.records.credentials import without_credentials

_OWN_URLS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com/v1",
}
"""Where each provider's own client goes when its variable is not set."""
_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")
_AZURE_QUERY = re.compile(r"api-version=(v1|preview|latest|\d{4}-\d\d-\d\d(-preview)?)")


class ModelSettings(ModelLimits):
    base_url: str
    """Empty for a model that is `served` on any free port."""
    api: Api = "chat"
    """Where it is not given, the URL may show it."""
    model: str | None = None
    """What the endpoint calls a saved model, or the one behind a policy whose name does not say."""
    key_variable: str | None = None
    key_named: bool | None = None
    """Whether the user chose `key_variable` for this endpoint, or chose no key. None where that is not known."""
    sampling: Json = Field(default_factory=dict)
    """Sent with every request, such as `temperature` and `max_tokens`. A null leaves a field out."""
    price: Price | None = Field(default=None, exclude_if=operator.not_)
    saved: str | None = Field(default=None, exclude_if=operator.not_)
    """The title, as in student@2, of the saved model whose settings these are."""
    served: Served | None = Field(default=None, exclude_if=operator.not_)
    """Only a saved model has this, since only the command line may name a command."""
    others: list["ModelSettings"] = Field(default_factory=list, exclude_if=operator.not_)
    """Further saved models in roles like its own, such as an opponent or a second grader."""

    @model_validator(mode="before")
    @classmethod
    def _with_api(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("api") is None and isinstance(given.get("base_url"), str):
            return given | {"api": default_api(given["base_url"])}
        return given

    @model_validator(mode="after")
    def _normalise(self) -> Self:
        if self.base_url or not self.served:
            self.base_url = normal_url(self.base_url)
        return self

    @model_validator(mode="after")
    def _need_key(self) -> Self:
        # The message must not repeat the name, which may be a key that was pasted by mistake.
        variable = self.key_to_send()
        if variable is not None and not os.environ.get(variable):
            raise RollbookError(
                "The variable for the model's key is not set. Export the key in a variable, and give its name."
            )
        return self

    @property
    def name(self) -> str:
        """What follows `llm:` in the name of its model."""
        return self.saved or self.model or ""

    @property
    def place(self) -> str:
        """Where the model is, for messages."""
        return self.base_url or f"the server of {self.name}"

    def of(self, name: str) -> "ModelSettings":
        """Returns the settings of the model `llm:NAME`. One that is not saved is at this endpoint."""
        for settings in (self, *self.others):
            if settings.saved == name:
                return settings
        if self.saved:
            return self.for_helper(name)
        return self

    def id_of(self, name: str) -> str:
        """Returns what the endpoint calls the model `llm:NAME`."""
        if self.served:
            return self.served.weights
        return self.model if self.model and name == self.saved else name

    def for_helper(self, name: str) -> "ModelSettings":
        """Returns the settings of another role's model at this endpoint, which gets none of this one's sampling."""
        if self.served:
            raise RollbookError(
                f"The server of {self.name} has no other model. Save {name[:80] or 'that one'}, or give its URL."
            )
        price = self.price if name == self.model else None
        return self.model_copy(
            update={"sampling": {}, "model": None, "saved": None, "others": [], "price": price}
        )

    def each_seed(self) -> list["ModelSettings"]:
        """Returns the settings of each of the weights that were trained together, or else only these."""
        if not (self.served and len(self.served.seeds) > 1):
            return [self]
        seeds = map(self.served.of_seed, self.served.seeds)
        return [self.model_copy(update={"served": served}, deep=True) for served in seeds]

    def set_budget(self, dollars: float | None) -> None:
        for settings in (self, *self.others):
            settings.budget = dollars

    def need_price(self, name: str) -> None:
        if self.budget and not self.price:
            raise RollbookError(
                f"{name[:80]} has no price, so a budget of money cannot count it. "
                "Save it with a price, which is 0,0 for a free model."
            )

    def key_to_send(self) -> str | None:
        """The variable whose key this endpoint gets. A pair is looked up anew, since it may have changed."""
        variable = self.key_variable
        if self.key_named:
            return variable
        paired = paired_key_variables(self.base_url)
        if variable in paired:
            return variable
        # Release 0.2.0 stored OpenAI's variable unasked, but no key that has no endpoint of its own.
        if variable and self.key_named is None and own_url(variable) is None:
            return variable
        return next(iter(paired), None)


def normal_url(url: str) -> str:
    """Without the route of an API, which people paste too."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise RollbookError("The model's base URL should look like http://localhost:8000/v1.")
    if "@" in parts.netloc or (parts.query and not _AZURE_QUERY.fullmatch(parts.query)):
        raise RollbookError(
            "A base URL is stored, so it takes no password, and no query but Azure's api-version. "
            "Put the key in a variable."
        )
    root = f"{parts.scheme}://{parts.netloc.lower()}{_ROUTE.sub('', parts.path.rstrip('/')) or '/v1'}"
    return f"{root}?{parts.query}" if parts.query else root


def default_api(url: str) -> Api:
    """Chat, unless the URL ends in another API's route, or is Anthropic's own."""
    if route := _ROUTE.search(url.strip().partition("?")[0].rstrip("/")):
        named: dict[str, Api] = {"responses": "responses", "messages": "messages"}
        return named.get(route[1], "chat")
    return "messages" if is_anthropic(url) else "chat"


def is_anthropic(url: str) -> bool:
    return same_url(url, _OWN_URLS["ANTHROPIC_BASE_URL"])


def with_credentials(stored: Json, given: Json) -> Json:
    """Stored sampling, in which each setting that held a credential is as it is given again."""
    again = {
        name: value
        for name, value in given.items()
        if name in stored and without_credentials({name: value})[name] == stored[name]
    }
    return stored | again


def own_url(variable: str) -> str | None:
    """The endpoint that a NAME_API_KEY belongs to: NAME_BASE_URL, or else OpenAI's or Anthropic's own."""
    if not variable.endswith("_API_KEY"):
        return None
    name = variable.removesuffix("_API_KEY") + "_BASE_URL"
    return os.environ.get(name, "").strip() or _OWN_URLS.get(name)


def paired_key_variables(base_url: str) -> list[str]:
    """The variables that hold a key which belongs to this endpoint, the providers' own first."""
    names = [name for name in _OWN_URLS | dict(os.environ) if name.endswith("_BASE_URL")]
    variables = [name.removesuffix("_BASE_URL") + "_API_KEY" for name in names]
    return [each for each in variables if os.environ.get(each) and same_url(own_url(each) or "", base_url)]


def paired_key_variable(base_url: str) -> str | None:
    return next(iter(paired_key_variables(base_url)), None)


def configured_model(
    base_url: str | None, key_variable: str | None = None, **others: Any
) -> ModelSettings | None:
    """The settings that a command or a program asked for. One that is None keeps its default.

    Returns None when neither the caller nor OPENAI_BASE_URL names an endpoint.
    """
    url = base_url or os.environ.get("OPENAI_BASE_URL")
    if not url:
        return None
    access = {"key_variable": key_variable or paired_key_variable(url), "key_named": bool(key_variable)}
    return ModelSettings.model_validate({"base_url": url} | access | without_nulls(others))


def same_url(one: str, other: str) -> bool:
    """Whether two base URLs are of one endpoint. Anthropic's clients leave out the /v1 that OpenAI's need."""
    try:
        roots = [normal_url(url).partition("?")[0].removesuffix("/v1") for url in (one, other)]
    except RollbookError:
        return False
    return same_address(*roots)
