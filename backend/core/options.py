"""An option's label, help and limits, which stand once, on its model's field. Flags and widgets are made from them."""

import math
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

NO_REAL_LIMIT = 2**53
"""So great a limit would only clutter a help or a message. The model still holds to it."""

_is_dashboard = False


class Option(NamedTuple):
    """What a flag or a widget needs to know of a field."""

    flag: str
    label: str
    help: str
    default: Any
    least: float = -math.inf
    most: float = math.inf
    is_above_least: bool = False
    """Whether `least` itself is refused."""
    metavar: str | None = None
    unset: str = ""
    """What holds while it has no value, in a word or two."""
    group: str = ""
    """The fold that it is in on a page."""
    negatable: bool = False
    """Whether its flag has a --no- twin, with which to overrule a recipe."""


def option(default: Any, label: str, help: str, **more: Any) -> Any:
    """Makes a field. `more` holds pydantic's own arguments, and any of the last four fields of `Option`."""
    looks = {name: more.pop(name) for name in Option._fields[-4:] if name in more}
    return Field(default, title=label, description=help, json_schema_extra=looks, **more)


def option_of(model: type[BaseModel], name: str) -> Option:
    field = model.model_fields[name]
    more: dict[str, Any] = dict(field.json_schema_extra) if isinstance(field.json_schema_extra, dict) else {}
    for limit in field.metadata:
        if hasattr(limit, "ge"):
            more["least"] = limit.ge
        elif hasattr(limit, "gt"):
            more |= {"least": limit.gt, "is_above_least": True}
        elif hasattr(limit, "le"):
            more["most"] = limit.le
    flag = f"--{name.replace('_', '-')}"
    default = field.get_default(call_default_factory=True)
    return Option(flag, field.title or name, field.description or "", default, **more)


def speak_to_pages() -> None:
    """Makes this process's messages name the dashboard's controls, and no flags."""
    global _is_dashboard
    _is_dashboard = True


def worded(for_a_command: str, for_a_page: str) -> str:
    """Chooses a message's words by who will read them."""
    return for_a_page if _is_dashboard else for_a_command


def named(model: type[BaseModel], name: str) -> str:
    """Returns what a message calls an option: its flag, or on a page its label."""
    about = option_of(model, name)
    return worded(about.flag, f"'{about.label}'")
