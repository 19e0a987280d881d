"""Makes the signatures that Typer reads from groups of flags and from pydantic models."""

import math
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

import typer
from pydantic import BaseModel

from rollbook.backend.cli.common import DbOption, db_flag
from rollbook.backend.core.options import NO_REAL_LIMIT, Option, option_of

Command = Callable[..., None]


def as_command(command: Command) -> Command:
    """Adds --db to a command, and a flag for each field of a parameter that is a dataclass.

    A plain flag is annotated with its help alone, or with the model that has a field of its name. Words after the
    model give its default. A parameter that is named like a group's field declares that flag in the group's place.
    """
    own = signature(command).parameters
    groups: dict[str, Any] = {}
    flags: dict[str, Parameter] = {}
    for name, parameter in own.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            grouped = signature(groups[name]).parameters.values()
            flags |= {flag.name: flag for flag in grouped if flag.name not in own}
        else:
            flags[name] = parameter
    flags.setdefault("db", Parameter("db", Parameter.KEYWORD_ONLY, default=None, annotation=DbOption))

    @wraps(command)
    def call(**given: Any) -> None:
        db_flag.set(given["db"])
        for name, group in groups.items():
            given[name] = group(**{field.name: given[field.name] for field in fields(group)})
        command(**{name: given[name] for name in own})

    return _declaring(call, list(map(_with_option, flags.values())))


def flags_from(model: type[BaseModel]) -> Callable[[Command], Command]:
    """Replaces a command's `**` parameter by a flag for each field that it does not declare itself."""

    def declare(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        flags = {flag.name: flag for flag in own}
        for name, field in model.model_fields.items():
            default = None if field.default == [] else field.default
            kind = Annotated[field.annotation, model]  # type: ignore[name-defined]
            flags.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
        return _declaring(command, flags.values())

    return declare


def typed(context: typer.Context) -> dict[str, Any]:
    """Returns the values of the flags that were typed, by their parameters' names."""
    return {
        name: value
        for name, value in context.params.items()
        if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"
    }


def _with_option(flag: Parameter) -> Parameter:
    match get_args(flag.annotation):
        case (kind, str(help)):
            # Typer would give a switch a --no- twin, unless it is spelt out.
            option = typer.Option(f"--{flag.name.replace('_', '-')}", help=help)
            return flag.replace(annotation=Annotated[kind, option])
        case (kind, type() as model, *default) if issubclass(model, BaseModel):
            option = _from_field(option_of(model, flag.name), flag.default, *default)
            return flag.replace(annotation=Annotated[kind, option])
    return flag


def _from_field(about: Option, own_default: object, default_in_words: str = "") -> Any:
    """A flag whose own default is None leaves the field's to the model, and only its help tells that."""

    def refuse_least(given: float | None) -> float | None:
        if given is not None and given <= about.least:
            raise typer.BadParameter(f"It must be above {about.least:g}.")
        return given

    if not default_in_words and own_default is None:
        if isinstance(about.default, int | float):
            default_in_words = f"{about.default:g}"
        elif about.unset.isdecimal():
            default_in_words = about.unset
    return typer.Option(
        f"{about.flag}/--no-{about.flag[2:]}" if about.negatable else about.flag,
        min=about.least if math.isfinite(about.least) and not about.is_above_least else None,
        max=about.most if about.most < NO_REAL_LIMIT else None,
        callback=refuse_least if about.is_above_least else None,
        metavar=about.metavar,
        help=f"{about.help} [default: {default_in_words}]" if default_in_words else about.help,
    )


def _declaring(command: Command, flags: Collection[Parameter]) -> Command:
    keywords = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flags]
    command.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return command
