"""One stay on a page, with the options that its URL holds.

Streamlit's own `bind="query-params"` loses values on a link and on Back, and carries them over to the next
page. So the URL is read here once, on arrival, and `static/page_url.js` writes it from then on.
"""

import uuid
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

import streamlit as st

from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest
from rollbook.db.link_texts import find_text
from rollbook.pages.components import context

_LONG_TEXT = ".key"


class Click(NamedTuple):
    """The work that a button has started. `clicks.once` says what the parts are."""

    outcome: Future[Any]
    then: Callable[[Any], str]
    busy: str
    is_repeat: bool


@dataclass
class Visit:
    page: str
    had_query: bool
    initial: dict[str, str]
    values: dict[str, str]
    """As text, and without those that are at their default."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    defaults: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    """The key of each option's widget."""
    changes: dict[str, int] = field(default_factory=dict)
    """How often the page itself has set each option."""
    asked: set[str] = field(default_factory=set)
    """The names that the page has read without a widget. Those that have none say what one link opens."""
    filters: set[str] = field(default_factory=set)
    """The options that are filters. Back returns to each one's earlier value."""
    faults: list[str] = field(default_factory=list)
    """What cannot be read among the options that this run has drawn."""
    click: Click | None = None
    """The click whose outcome the page has yet to report."""

    def register(self, name: str, default: str, *identity: object) -> str:
        """The key for an option's widget. A new key is what makes Streamlit show a new value."""
        mark = digest([self.page, self.initial, default, self.changes.get(name), *identity], size=4)
        # The browser reads the name out of a CSS class, which cannot hold a dot.
        self.defaults[name], self.keys[name] = default, f"option-{mark}-{name.replace('.', '--')}"
        return self.keys[name]

    def store(self, name: str, value: object) -> None:
        if (text := as_parameter(value)) == self.defaults.get(name):
            self.values.pop(name, None)
        else:
            self.values[name] = text

    def change(self, name: str, value: str | None) -> None:
        """Set an option from the page's code, or with None put it back to its default."""
        self.changes[name] = self.changes.get(name, 0) + 1
        self.keys.pop(name, None)
        self.values.pop(name, None)
        if value is not None:
            self.values[name] = value

    def starting_with(self, prefix: str) -> dict[str, str]:
        """The options of this prefix that are not at their default."""
        return {name: text for name, text in self.values.items() if name.startswith(prefix)}

    def forget(self, prefix: str) -> None:
        """Put every option of this prefix back to its default."""
        for name in {*self.values, *self.keys}:
            if name.startswith(prefix):
                self.change(name, None)

    def keep_apart(self, prefix: str, subject: str) -> None:
        """Give each subject its own options of this prefix. Those of the others wait in the URL for their return."""
        key = self.scoped(f"subject-of-{prefix}")
        before = st.session_state.get(key, subject)
        st.session_state[key] = subject
        if before == subject:
            return
        leaving = self.starting_with(prefix)
        self.forget(prefix)
        if leaving:
            self.values[_aside(prefix, before)] = urlencode(leaving)
        returning = dict(parse_qsl(self.values.pop(_aside(prefix, subject), ""), keep_blank_values=True))
        self.values.update({name: text for name, text in returning.items() if name.startswith(prefix)})
        if leaving or returning:
            st.rerun()  # The URL is written at the start of a run.

    def has_changed(self, name: str, value: str) -> bool:
        """Whether `value` differs from the one last given under this name. The first of a visit does not."""
        key = self.scoped(name)
        before, st.session_state[key] = st.session_state.get(key, value), value
        return bool(before != value)

    def scoped(self, name: str) -> str:
        """A key for `st.session_state` whose value is not seen after this visit."""
        return f"{name}-{self.id}"


def _aside(prefix: str, subject: str) -> str:
    return f"aside-{digest([prefix, subject], size=4)}"


def as_parameter(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list):
        return ",".join(value)
    return "" if value is None else str(value)


def current() -> Visit:
    visit: Visit = st.session_state["visit"]
    return visit


def enter(page: str) -> Visit:
    """Call this first in every run. A page that is opened with no query gets the options that it had last."""
    visit: Visit | None = st.session_state.get("visit")
    last_options: dict[str, dict[str, str]] = st.session_state.setdefault("last-options", {})
    if visit:
        for name, key in visit.keys.items():
            if key in st.session_state:
                visit.store(name, st.session_state[key])
        last_options[visit.page] = {
            name: text
            for name, text in visit.values.items()
            if name in visit.defaults or name not in visit.asked
        }
    query = st.query_params.to_dict()
    if not visit or visit.page != page or (visit.had_query and not query):
        initial = _with_long_texts(query) if query else last_options.get(page, {})
        visit = st.session_state["visit"] = Visit(page, bool(query), initial, dict(initial))
    visit.faults = []
    return visit


def _with_long_texts(query: dict[str, str]) -> dict[str, str]:
    values = {name: text for name, text in query.items() if not name.endswith(_LONG_TEXT)}
    for parameter in query.keys() - values.keys():
        name = parameter.removesuffix(_LONG_TEXT)
        if (text := find_text(context.db(), query[parameter])) is None:
            raise RollbookError(
                f"The link's '{name}' is a long text that this database does not hold. "
                f"Open the link where it was made, or take '{parameter}' out of it."
            )
        values[name] = text
    return values
