"""Which tasks are solved, and how reliably."""

from collections import defaultdict

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.analysis.tasks import Stats, group_filter, how_solved, prompts_of, task_filter
from rollbook.db.statistics.grouping import TRIES, TaskTally
from rollbook.pages.components import analysis, charts, context, inputs, linked_table, links
from rollbook.pages.components.linked_table import Cell, Entry, Tone, review_url
from rollbook.pages.components.text import chart_text

GROUPS_SHOWN = 50
COLUMNS_SHOWN = 8
_GROUPINGS = ("policy", "run", "version", "env", "step")
_SHOWN = {"all": "All tasks"} | {kind: f"{kind.capitalize()} solved" for kind in analysis.KINDS_OF_TASK}
_TONES: dict[str | None, Tone] = {"always": "good", "sometimes": "unsure", "never": "bad", None: ""}
_PASS_HELP = "pass@k is the chance that at least one of k tries wins, and pass^k that all of them do."
Tries = dict[int, TaskTally]
"""One task's tallies, by the number of their group."""


def render() -> None:
    if analysis.is_empty():
        return
    with st.container(horizontal=True):
        where = analysis.choose_filter()
        about = "Type any other key that `rollbook stats --by` takes, such as meta.level."
        by = inputs.choice("Group by", "by", _GROUPINGS, accept_new_options=True, help=about, width=240)
    groups, counted = analysis.tasks_by(where, by, analysis.version())
    if not groups:
        st.info("No ended episode matches this filter. Forks and sub-agents are not counted as tries.")
        return
    with st.container(gap="xsmall"):
        analysis.success_table("Success", groups[:GROUPS_SHOWN], counted, by)
        if len(groups) > GROUPS_SHOWN:
            st.caption(
                f"The first {GROUPS_SHOWN} of {len(groups):,} groups. `rollbook stats --by` lists all."
            )
        if not any(stats.success for stats in groups):
            st.info("No episode says whether it succeeded. Give its run a success rule, on the Run page.")
    columns = groups[:COLUMNS_SHOWN]
    has_curves = any(len(stats.pass_at) > 1 for stats in columns)
    grid, curves = st.columns([5, 2], gap="large") if has_curves else (st.container(), None)
    with grid:
        _grid(columns, counted, by)
        if len(groups) > len(columns):
            st.caption(
                f"The first {len(columns)} of {len(groups):,} groups. Narrow the filter to see others."
            )
    if curves:
        with curves:
            st.markdown("**pass@k** (solid) and **pass^k** (dashed)", help=_PASS_HELP)
            charts.show(_curves(columns), "passes", "Tries, k", "Share of tasks", 300)


def _grid(groups: list[Stats], where: str, by: str) -> None:
    tasks: dict[tuple[object, ...], Tries] = defaultdict(dict)
    for number, stats in enumerate(groups):
        for task in stats.tasks:
            tasks[task.key, task.seat][number] = task
    with st.container(horizontal=True, vertical_alignment="bottom"):
        about = "By the tries of all the groups together."
        label = "Tasks, the hardest first"
        shown = inputs.choice(label, "show", list(_SHOWN), format_func=_SHOWN.get, width=220, help=about)
        chosen = [tries for tries in tasks.values() if shown in ("all", _solved_together(tries))]
        page = linked_table.one_page(sorted(chosen, key=_ease))
        if chosen:
            links.play_again(linked_table.joined(where, "" if shown == "all" else f"solved:{shown}") or TRIES)
    if not page:
        st.caption(f"No task is {shown} solved.")
        return
    firsts = [next(iter(tries.values())) for tries in page]
    prompts = prompts_of(context.db(), firsts)
    rows: list[list[Entry]] = []
    for tries, first, prompt in zip(page, firsts, prompts, strict=True):
        cells = [_cell(tries.get(number), where, by) for number in range(len(groups))]
        rows.append([analysis.task_cell(first, where), prompt, *cells])
    head = ["Task", "Prompt" if any(prompts) else "", *(analysis.group_name(stats.group) for stats in groups)]
    linked_table.show("Tasks", head, rows, wide=1)


def _solved_together(tries: Tries) -> str | None:
    kinds = set(map(how_solved, tries.values())) - {None}
    return "sometimes" if len(kinds) > 1 else next(iter(kinds), None)


def _ease(tries: Tries) -> tuple[float, int]:
    """Tasks that are equally hard stay in the order in which they were stored."""
    *_, last = tries.values()
    wins, judged = sum(task.wins for task in tries.values()), sum(task.judged for task in tries.values())
    return wins / judged if judged else last.mean_return or 0, last.example


def _cell(task: TaskTally | None, where: str, by: str) -> Cell:
    if task is None:
        return Cell("")
    href = review_url(where, group_filter(by, task.group), task_filter(task))
    others = task.episodes - task.judged
    if task.judged:
        about = f"{task.wins:,} of {task.judged:,} tries won. Not counted: {others:,}."
        return Cell(
            f"{task.wins:,}/{task.judged:,}",
            href,
            f"+{others:,}" if others else "",
            about,
            tone=_TONES[how_solved(task)],
        )
    if task.mean_return is not None:
        return Cell(f"{task.mean_return:+.3g}", href, title="Mean return")
    return Cell("void" if task.void else "unknown", href)


def _curves(groups: list[Stats]) -> go.Figure:
    colour, figure = charts.policy_colours(), go.Figure()
    for stats in groups:
        name = analysis.group_name(stats.group)
        for sign, chances, dash in (("@", stats.pass_at, "solid"), ("^", stats.pass_all, "dash")):
            figure.add_scatter(
                x=list(chances),
                y=list(chances.values()),
                name=chart_text(name),
                legendgroup=name,
                showlegend=dash == "solid",
                mode="lines+markers",
                line={"color": colour(name), "dash": dash},
                hovertemplate=f"pass{sign}%{{x}} = %{{y:.1%}}",
            )
    most = max(len(stats.pass_at) for stats in groups)
    figure.update_xaxes(dtick=1 if most <= 10 else None)
    figure.update_yaxes(range=[-0.03, 1.03], tickformat=".0%")
    return figure.update_layout(legend={"orientation": "h", "y": -0.25})
