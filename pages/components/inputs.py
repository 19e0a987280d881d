"""Widgets whose values are in the page's URL, each under its `name`.

One with a `disabled` reason shows its default and that reason, and gives the default.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar, get_args, get_origin

import streamlit as st
from pydantic import BaseModel
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.options import NO_REAL_LIMIT, option_of
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest
from rollbook.db.records import MAX_INTEGER, Json
from rollbook.pages.components import frame, visits
from rollbook.pages.components.text import plain

Default = TypeVar("Default", bound=float | None)
_WHOLE = re.compile(r"-?([0-9]{1,30}|[0-9]{1,3}(,[0-9]{3}){1,9})")
# What somebody has typed or agreed to since the dashboard started.
_trusted: set[str] = set()


def given(name: str) -> str | None:
    visit = visits.current()
    visit.asked.add(name)
    return visit.values.get(name)


def fold(label: str, *names: str) -> DeltaGenerator:
    """Draws an expander, which is open if the page was opened with one of these options."""
    return st.expander(label, any(name in visits.current().initial for name in names))


def check() -> None:
    """Call this before acting on the options that were drawn."""
    for fault in visits.current().faults:
        raise RollbookError(fault)


def _draw_disabled(reason: str, name: str, widget: Callable[..., Any], *arguments: Any, **looks: Any) -> None:
    # In one element. A second would shift those after it, which Streamlit then draws anew, closed and unfocused.
    with st.container(gap="xxsmall"):
        widget(*arguments, disabled=True, key=f"disabled-{name}", **looks)
        st.caption(plain(reason))


def text(
    label: str, name: str, default: str = "", *, area: bool = False, disabled: str = "", **looks: Any
) -> str:
    widget = st.text_area if area else st.text_input
    if disabled:
        _draw_disabled(disabled, name, widget, label, default, **looks)
        return default
    visit = visits.current()
    typed: str = widget(label, visit.values.get(name, default), key=visit.register(name, default), **looks)
    visit.store(name, typed)
    return typed


def filter_box(label: str, name: str, default: str = "", **looks: Any) -> str:
    visits.current().filters.add(name)
    with completing(name):
        return text(label, name, default, **looks)


@contextmanager
def completing(name: str) -> Iterator[None]:
    """Makes the text box that is drawn within it complete a filter, and show its terms as chips."""
    with st.container(key=f"filter-box-{digest(name, size=4)}", gap=None):
        yield
        frame.mount("filter_box", f"chips-{name}")


def whole(
    label: str, name: str, default: Default, least: int, most: int = MAX_INTEGER, **looks: Any
) -> int | Default:
    """Not `st.number_input`, which rounds large numbers, and keeps its old value behind one that is out of range."""
    place = st.container(gap="xxsmall")
    with place:
        typed = text(label, name, visits.as_parameter(default), **looks).strip()
    if not typed and default is None:
        return default
    if _WHOLE.fullmatch(typed) and least <= (number := int(typed.replace(",", ""))) <= most:
        return number
    limit = f"from {least:,} to {most:,}" if most < NO_REAL_LIMIT or len(typed) > 18 else f"from {least:,} up"
    _refuse(place, f"'{label}' takes a whole number {limit}.")
    return default


def decimal(
    label: str,
    name: str,
    default: Default,
    span: tuple[float, float] = (-math.inf, math.inf),
    *,
    is_above_least: bool = False,
    **looks: Any,
) -> float | Default:
    place = st.container(gap="xxsmall")
    with place:
        typed = text(label, name, "" if default is None else f"{default:g}", **looks).strip()
    if not typed and default is None:
        return default
    try:
        number = float(typed)
    except ValueError:
        number = math.nan
    least, most = span
    if math.isfinite(number) and least <= number <= most and not (is_above_least and number == least):
        return number
    limits = ""
    if math.isfinite(least):
        limits = f" above {least:g}" if is_above_least else f" from {least:g}"
    if math.isfinite(most):
        limits += f" {'and up to' if is_above_least else 'to'} {most:,g}"
    _refuse(place, f"'{label}' takes a number{limits}, such as 0.7.")
    return default


def _refuse(place: DeltaGenerator, fault: str) -> None:
    visits.current().faults.append(fault)
    place.caption(f":red[:material/error: {plain(fault)}]")


def switch(
    label: str, name: str, default: bool = False, *, disabled: str = "", help: str | None = None
) -> bool:
    if disabled:
        _draw_disabled(disabled, name, st.toggle, label, default)
        return default
    visit, default_text = visits.current(), visits.as_parameter(default)
    was = visit.values.get(name, default_text).lower() == "true"
    on = st.toggle(label, was, key=visit.register(name, default_text), help=help)
    visit.store(name, on)
    return on


def choice(label: str, name: str, choices: Sequence[str], default: str | None = None, **looks: Any) -> str:
    """Without a default, the first is."""
    default = default if default in choices else choices[0]
    return optional_choice(label, name, choices, default, **looks) or str(default)


def optional_choice(
    label: str,
    name: str,
    choices: Sequence[str],
    default: str | None = None,
    *,
    disabled: str = "",
    **looks: Any,
) -> str | None:
    if disabled:
        _draw_disabled(disabled, name, st.selectbox, label, [default or looks.get("placeholder")])
        return default
    visit, choices = visits.current(), list(choices)
    key = visit.register(name, default or "", choices)
    wanted = visit.values.get(name, default)
    if wanted and wanted not in choices and looks.get("accept_new_options"):
        choices.append(wanted)
    wanted = wanted if wanted in choices else default
    # A box that starts empty is one that Streamlit lets the user clear.
    if default is None and wanted and key not in st.session_state:
        st.session_state[key] = wanted
    index = None if default is None or wanted is None else choices.index(wanted)
    chosen: str | None = st.selectbox(label, choices, index, key=key, **looks)
    visit.store(name, chosen)
    return chosen


def several(
    label: str,
    name: str,
    choices: Sequence[str],
    default: Sequence[str] = (),
    *,
    disabled: str = "",
    **looks: Any,
) -> list[str]:
    """No choice may hold a comma."""
    if disabled:
        _draw_disabled(disabled, name, st.multiselect, label, choices)
        return []
    visit, default_text = visits.current(), ",".join(default)
    wanted = [each for each in visit.values.get(name, default_text).split(",") if each]
    # One that is gone stays on show, so that it is refused by name and not dropped.
    offered = list(dict.fromkeys([*choices, *default, *wanted]))
    chosen = st.multiselect(
        label, offered, wanted, key=visit.register(name, default_text, list(choices)), **looks
    )
    visit.store(name, chosen)
    return chosen


def field(model: type[BaseModel], attribute: str, name: str = "", **looks: Any) -> Any:
    """Draws the widget for a field of an options model. In the URL it has its flag's name, unless `name` is given.

    `looks` may give it another `label` or `default` on this page.
    """
    about, kind = option_of(model, attribute), model.model_fields[attribute].annotation
    label, default = looks.pop("label", about.label), looks.pop("default", about.default)
    name = name or about.flag.removeprefix("--")
    looks = {"help": about.help or None} | looks
    if kind is bool:
        return switch(label, name, default, **looks)
    if get_origin(kind) is Literal:
        return choice(label, name, get_args(kind), default, **looks)
    looks = {"placeholder": about.unset or None} | looks
    if kind in (int, int | None):
        least = int(max(about.least, -MAX_INTEGER)) + about.is_above_least
        return whole(label, name, default, least, int(min(about.most, MAX_INTEGER)), **looks)
    if kind in (float, float | None):
        span = about.least, about.most
        return decimal(label, name, default, span, is_above_least=about.is_above_least, **looks)
    if kind == list[str]:
        return several(label, name, [], default, accept_new_options=True, **looks)
    typed = text(label, name, default or "", **looks)
    return (typed.strip() or None) if default is None else typed


def fields(model: type[BaseModel], *attributes: str) -> Json:
    """Draws these fields in a row, and returns their values."""
    with st.container(horizontal=True):
        return {attribute: field(model, attribute) for attribute in attributes}


def menu(
    label: str, key: str, titles: Mapping[Any, str], act: Callable[[Any], None], placeholder: str
) -> None:
    """Draws a box that acts on what is picked, and is empty again afterwards. It is not in the URL."""

    def pick() -> None:
        picked, st.session_state[key] = st.session_state[key], None
        if picked is not None:
            act(picked)

    if titles:
        looks: Json = {"placeholder": placeholder, "label_visibility": "collapsed"}
        st.selectbox(label, list(titles), None, titles.__getitem__, key=key, on_change=pick, **looks)


def address(label: str, name: str, button: str = "", **looks: Any) -> str | None:
    """Something that the dashboard will call. It is empty when not given, and None until it is agreed to.

    A link must not make the dashboard call a server of its choice, so what came with one waits for a click.
    """
    with st.container(gap="xsmall"):
        typed = text(label, name, **looks).strip()
        button = button or f"Use this {label if label.isupper() else name}"
        return typed if not typed or is_agreed(name, typed, button) else None


def trust(value: str) -> None:
    """For an address that the user has typed on one page, and that a link takes to the next."""
    _trusted.add(value)


def is_agreed(name: str, value: str, button: str) -> bool:
    """Whether the dashboard may call or start what an option names. If not, this draws the button to agree with."""
    if value != visits.current().initial.get(name, "").strip():
        _trusted.add(value)
    if value not in _trusted:
        why = "It came with the link, so nothing is called or started until you agree."
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button(button, key=f"agree-{name}", on_click=trust, args=(value,))
            st.caption(why)
        visits.current().faults.append(f"Press '{button}' first, to agree to what came with the link.")
    return value in _trusted
