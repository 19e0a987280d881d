"""The options of every command that calls a model. Each command takes one of the groups."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollbook.backend.core.limits import DEFAULT_MAX_WAIT, LONGEST_MAX_WAIT

if TYPE_CHECKING:
    from rollbook.backend.llm.settings import ModelSettings

Model = Annotated[str | None, "The model that plays a specialist."]


@dataclass
class EndpointFlags:
    base_url: Annotated[str | None, "The model's endpoint. [default: $OPENAI_BASE_URL]"] = None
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
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long to wait for a reply. [default: 600]")
    ] = None

    def settings(self, model: str | None = None) -> "ModelSettings | None":
        from rollbook.backend.llm.settings import configured_model
        from rollbook.backend.runs.plan import parse_pairs

        given = asdict(self)
        given.update(model=model, sampling=parse_pairs(self.sampling or []))
        given.pop("max_wait", None)  # A job waits, and not its model.
        return configured_model(**given)


@dataclass
class JobFlags(EndpointFlags):
    max_wait: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=LONGEST_MAX_WAIT,
            metavar="SECONDS",
            help="How long to wait out an outage. [default: 600]",
        ),
    ] = None

    @property
    def wait(self) -> float:
        return DEFAULT_MAX_WAIT if self.max_wait is None else self.max_wait


@dataclass
class BudgetFlags(JobFlags):
    token_budget: Annotated[int | None, typer.Option(min=1, help="Stop after this many tokens.")] = None
    retries: Annotated[int, typer.Option(min=0, help="Further tries after an unreadable reply.")] = 2
