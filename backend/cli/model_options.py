"""The options of every command that calls a model. Each command takes one of the groups."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollbook.backend.cli.common import existing_db
from rollbook.backend.core.job_options import JobOptions, ModelLimits
from rollbook.backend.core.limits import DEFAULT_MAX_WAIT
from rollbook.db.records import Json

if TYPE_CHECKING:
    from rollbook.backend.models.roles import Cast

Model = Annotated[str | None, "The model that plays a specialist: a saved one, or one at --base-url."]


@dataclass
class EndpointFlags:
    base_url: Annotated[
        str | None, "The endpoint of a model that is not saved. [default: $OPENAI_BASE_URL]"
    ] = None
    api: Annotated[
        Literal["chat", "responses", "messages"] | None,
        "The endpoint's API. [default: chat, or what its URL shows]",
    ] = None
    key_variable: Annotated[
        str | None,
        typer.Option(
            "--api-key-env", help="The variable with its key. [default: the one paired with its URL]"
        ),
    ] = None
    sampling: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Sent with each request, such as temperature=0.7."),
    ] = None
    timeout: Annotated[float | None, ModelLimits] = None

    def given(self) -> Json:
        """Returns the flags as fields of a model's settings."""
        from rollbook.backend.llm.prices import Price
        from rollbook.backend.runs.plan import parse_pairs

        given = asdict(self)
        given["sampling"] = parse_pairs(self.sampling or [])
        given.pop("max_wait", None)  # A job waits, and not its model.
        if given.get("price") is not None:
            given["price"] = Price.parse(given["price"])
        return given

    def check(self) -> None:
        """Refuses flags that are wrong whichever model they are for."""
        from rollbook.backend.llm.settings import configured_model

        if self.base_url:
            configured_model(**self.given())

    def cast(self, names: Sequence[str] = (), model: str | None = None) -> "Cast":
        """Returns the models of these roles, or with no roles the one `model`."""
        from rollbook.backend.models.roles import cast

        # An older database has no saved models, and `doctor` must not upgrade it.
        with existing_db(upgrade=False) as db:
            return cast(db, names, model, **self.given())


@dataclass
class JobFlags(EndpointFlags):
    max_wait: Annotated[float | None, JobOptions] = None

    @property
    def wait(self) -> float:
        return DEFAULT_MAX_WAIT if self.max_wait is None else self.max_wait


@dataclass
class BudgetFlags(JobFlags):
    token_budget: Annotated[int | None, ModelLimits] = None
    budget: Annotated[float | None, ModelLimits] = None
    price: Annotated[
        str | None,
        typer.Option(metavar="IN,OUT", help="Dollars for a million tokens. [default: a saved model's]"),
    ] = None
    retries: Annotated[int | None, ModelLimits] = None
