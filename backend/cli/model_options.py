"""The options of every command that calls a model."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollbook.backend.core.limits import LONGEST_MAX_WAIT

if TYPE_CHECKING:
    from rollbook.backend.llm.settings import ModelSettings

BaseUrl = Annotated[str | None, typer.Option(help="The model's endpoint. [default: $OPENAI_BASE_URL]")]
Api = Annotated[
    Literal["chat", "responses", "messages"] | None,
    typer.Option(help="The endpoint's API. [default: chat, or what its URL shows]"),
]
Model = Annotated[str | None, typer.Option(help="The model that plays a specialist.")]
KeyVariable = Annotated[
    str | None,
    typer.Option("--api-key-env", help="The variable with its key. [default: the one paired with its URL]"),
]
Sampling = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Sent with each request, such as temperature=0.7."),
]
TokenBudget = Annotated[int | None, typer.Option(min=1, help="Stop after this many tokens.")]
Retries = Annotated[int, typer.Option(min=0, help="Further tries after an unreadable reply.")]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="How long to wait for a reply. [default: 600]")
]
MaxWait = Annotated[
    float | None,
    typer.Option(
        min=0, max=LONGEST_MAX_WAIT, metavar="SECONDS", help="How long to wait out an outage. [default: 600]"
    ),
]


def model_settings(
    base_url: str | None, key_variable: str | None, sampling: list[str] | None, **more: object
) -> "ModelSettings | None":
    from rollbook.backend.llm.settings import configured_model
    from rollbook.backend.runs.plan import parse_pairs

    return configured_model(base_url, key_variable, sampling=parse_pairs(sampling or []), **more)
