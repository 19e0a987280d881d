"""Is B better than A? The two are compared task by task."""

from collections.abc import Callable
from statistics import fmean

import streamlit as st

from rollbook.backend.analysis.comparison import Comparison, TaskPair, compare, telling_tries
from rollbook.backend.analysis.tasks import UNSEEN, group_filter, prompts_of, task_filter
from rollbook.backend.core.wording import p_value
from rollbook.db.filters.syntax import MAX_VALUES, quote
from rollbook.db.statistics import tallies
from rollbook.pages.components import analysis, context, inputs, linked_table, links
from rollbook.pages.components.linked_table import Cell, Entry, interval, joined, page_url, review_url
from rollbook.pages.components.text import plain

_VIEWS: dict[str, tuple[str, Callable[[TaskPair], bool]]] = {
    "different": ("Where they differ", lambda pair: pair.difference != 0),
    "better": ("B is better", lambda pair: pair.difference > 0),
    "worse": ("B is worse", lambda pair: pair.difference < 0),
    "same": ("The same", lambda pair: pair.difference == 0),
    "all": ("All", lambda pair: True),
}
GROUPS_SHOWN = 30
TASKS_LINKED = MAX_VALUES - 50
"""A filter takes only so many values, and B has some of its own."""


def render() -> None:
    if analysis.is_empty():
        return
    a, b, by = _choose_filters()
    if not (a and b):
        st.info("Give two filters whose episodes share tasks, such as two policies or two runs.")
        return
    found = _compared(a, b, by, analysis.version())
    with st.container(gap="xsmall"):
        st.subheader(found.verdict(), anchor=False)
        if found.unseen:
            _summary(found.unseen, a, b)
        _summary(found, a, b)
        if notes := found.notes():
            st.caption(plain(" ".join(notes)))
    with st.container():
        if found.groups:
            _groups(found, a, b, by)
    _tasks(found, a, b)


def _choose_filters() -> tuple[str, str, str]:
    defaults = ["", ""]
    if rivals := tallies.latest_rivals(context.db()):
        env, *policies = rivals
        defaults = [f"env:{quote(env)} policy:{quote(policy)}" for policy in policies]
    with st.container(horizontal=True):
        a = inputs.filter_box("A", "a", defaults[0], placeholder="A filter, such as run:1")
        b = inputs.filter_box("B", "b", defaults[1], placeholder="A filter, such as run:2")
        by = inputs.text("Group by", "by", placeholder="A task's column", width=200)
    return a.strip(), b.strip(), by.strip()


@st.cache_resource(max_entries=8, show_spinner="Comparing tasks")
def _compared(a: str, b: str, by: str, version: analysis.Version) -> Comparison:
    return compare(context.db(), a, b, by or None)


def _summary(found: Comparison, a: str, b: str) -> None:
    tasks = len(found.pairs)
    mean_a = fmean(found.value(pair.a) for pair in found.pairs)
    counts = {"better": found.better, "worse": found.worse, "same": tasks - found.better - found.worse}
    fair = UNSEEN.get(found.kind, "")
    row: dict[str, Entry] = {
        f"{(found.kind or 'shared').capitalize()} tasks": f"{tasks:,}",
        f"Mean {found.measure} of A": Cell(f"{mean_a:.4g}", review_url(found.counted(a, b))),
        "Of B": Cell(f"{mean_a + found.difference.value:.4g}", review_url(found.counted(b, a))),
        "B less A (95% interval)": Cell(
            f"{found.difference.value:+.3g}", note=interval(found.difference, "+.3g")
        ),
        "p": "-" if found.p is None else p_value(found.p).removeprefix("= "),
    }
    sides = {"a": joined(a, fair), "b": joined(b, fair)}
    for view, count in counts.items():
        row[_VIEWS[view][0]] = Cell(f"{count:,}", page_url("compare", **sides, show=view) if count else "")
    linked_table.show(f"Difference {found.kind}".strip(), list(row), [list(row.values())])


def _groups(found: Comparison, a: str, b: str, by: str) -> None:
    rows: list[list[Entry]] = []
    for group, within in list(found.groups.items())[:GROUPS_SHOWN]:
        sides = {name: joined(side, group_filter(found.by, group)) for name, side in (("a", a), ("b", b))}
        counts = {"all": len(within.pairs), "better": within.better, "worse": within.worse}
        tasks, better, worse = (
            Cell(f"{count:,}", page_url("compare", **sides, show=view) if count else "")
            for view, count in counts.items()
        )
        difference = Cell(f"{within.difference.value:+.3g}", note=interval(within.difference, "+.3g"))
        rows.append([analysis.group_name(group), tasks, difference, better, worse])
    head = [by, "Tasks", "B less A (95% interval)", "B is better", "B is worse"]
    linked_table.show("Groups", head, rows, wide=0)
    if len(found.groups) > GROUPS_SHOWN:
        st.caption(f"The {GROUPS_SHOWN} of {len(found.groups):,} groups in which B has lost most.")


def _offer_replay(chosen: list[TaskPair], b: str) -> None:
    keys = list(dict.fromkeys(pair.b.key for pair in chosen))
    label = "Play these again" if len(keys) <= TASKS_LINKED else f"Play the first {TASKS_LINKED} again"
    links.play_again(joined(b, f"task-key:{','.join(keys[:TASKS_LINKED])}"), label)


def _tasks(found: Comparison, a: str, b: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        view = inputs.choice(
            "Tasks", "show", list(_VIEWS), format_func=lambda name: _VIEWS[name][0], width=220
        )
        chosen = sorted(filter(_VIEWS[view][1], found.pairs), key=lambda pair: -abs(pair.difference))
        pairs = linked_table.one_page(chosen)
        if chosen:
            _offer_replay(chosen, b)
    if not pairs:
        st.caption("There is no such task.")
        return
    prompts = prompts_of(context.db(), [pair.a for pair in pairs])
    rows: list[list[Entry]] = []
    for pair, prompt, (left, right) in zip(
        pairs, prompts, telling_tries(context.db(), a, b, pairs), strict=True
    ):
        sides = [
            Cell(f"{found.value(task):.3g}", review_url(where, task_filter(task)), f"n = {task.episodes:,}")
            for task, where in ((pair.a, a), (pair.b, b))
        ]
        difference = (
            Cell(f"{pair.difference:+.3g}", tone="good" if pair.difference > 0 else "bad")
            if pair.difference
            else "0"
        )
        both = Cell("Side by side", review_url(a, task_filter(pair.a), episode=left, beside=right))
        rows.append([analysis.task_cell(pair.a, ""), prompt, *sides, difference, both])
    head = ["Task", "Prompt" if any(prompts) else "", "A", "B", "B less A", "Two tries"]
    linked_table.show("Tasks", head, rows, wide=1)
