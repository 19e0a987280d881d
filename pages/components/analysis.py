"""What the Analyse pages and the Overview share: the filter, cached statistics, and the table of success."""

import time
from itertools import islice
from typing import Any, get_args

import streamlit as st

from rollbook.backend.analysis.tasks import (
    UNSEEN,
    Solved,
    Stats,
    counted_filter,
    group_filter,
    seen_in_training,
    task_filter,
    task_stats,
)
from rollbook.backend.analysis.tools import FindingStats, ToolStats, calls_filter, finding_stats, tool_stats
from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.review.episodes import agent_envs, last_change, summaries
from rollbook.db.filters.syntax import quote
from rollbook.db.jsontext import as_written
from rollbook.db.statistics import tallies
from rollbook.db.statistics.grouping import TaskTally
from rollbook.pages.components import context, frame, inputs, linked_table
from rollbook.pages.components.linked_table import Cell, Entry, count_cell, interval, percent, review_url
from rollbook.pages.components.text import plain

KINDS_OF_TASK: tuple[Solved, ...] = get_args(Solved)
LIVE_SECONDS = 15
Version = tuple[object, ...]


def version() -> Version:
    return last_change(context.db())


def is_empty() -> bool:
    """If so, it says what to do."""
    if tallies.by_policy(context.db()):
        return False
    st.info("There are no episodes to analyse yet.")
    frame.main_link("collect", "Collect episodes")
    return True


def choose_filter(default: str | None = None) -> str:
    """Tasks of several environments do not add up, so it starts with one: the latest that has prompts and outcomes."""
    if default is None:
        db = context.db()
        agents = agent_envs(db)
        judged = (
            env for env in agents if any(summaries(db, f"env:{quote(env)} success:true,false", limit=1))
        )
        envs = dict.fromkeys([*islice(judged, 1), *agents, *tallies.envs(db)])
        default = f"env:{quote(next(iter(envs)))}" if len(envs) > 1 else ""
    return inputs.filter_box(
        "Filter", "where", default, placeholder="Every episode. Narrow it, as in run:2"
    ).strip()


@st.cache_resource(max_entries=8, show_spinner="Counting tasks")
def tasks_by(where: str, by: str | None, version: Version) -> tuple[list[Stats], str]:
    """With the filter that a link needs to open just what was counted."""
    return task_stats(context.db(), where, by), counted_filter(context.db(), where)


@st.cache_resource(max_entries=8, show_spinner="Counting calls")
def tools(where: str, version: Version) -> tuple[list[ToolStats], str]:
    return tool_stats(context.db(), where), calls_filter(context.db(), where)


@st.cache_resource(max_entries=8, show_spinner="Counting findings")
def findings(where: str, version: Version) -> tuple[list[FindingStats], str]:
    return finding_stats(context.db(), where), counted_filter(context.db(), where)


def warn_of_seen(where: str, *, live: bool = False) -> None:
    """Says which models these episodes score on tasks that they were trained on, with their fair figures."""
    with st.container():
        for said in _seen(where, (time.time() // LIVE_SECONDS,) if live else version()):
            st.warning(plain(said), icon=":material/school:")


@st.cache_resource(max_entries=16, show_spinner=False)
def _seen(where: str, version: Version) -> list[str]:
    return seen_in_training(context.db(), where)


def _fair_cell(stats: Stats, *terms: str) -> Entry:
    if stats.unseen is None:
        return "none"
    kind, fair = stats.unseen
    terms = (*terms, UNSEEN[kind])
    return [success_cell(fair, *terms), Cell(plural(len(fair.tasks), f"{kind} task"), review_url(*terms))]


def group_name(group: Any) -> str:
    return "(none)" if group is None or group == "" else as_written(group)


def success_cell(stats: Stats, *terms: str) -> Cell:
    if not (rate := stats.success):
        return Cell("unknown")
    wins = "success:true" if rate.value else ""
    return Cell(percent(rate.value), review_url(*terms, wins), interval(rate), share=rate.value)


def success_table(name: str, groups: list[Stats], where: str, by: str | None, *, brief: bool = False) -> None:
    """pass@k and pass^k are for the largest k that every group has."""
    judged = [stats for stats in groups if stats.success]
    k = min((max(stats.pass_at) for stats in judged), default=1)
    rows = []
    for stats in groups:
        own = where, group_filter(by, stats.group)
        row: dict[str, Entry] = {(by or "").capitalize(): group_name(stats.group)} if by else {}
        if any(each.seen for each in groups):
            row["Success on unseen tasks"] = _fair_cell(stats, *own)
            row["Trained on"] = count_cell(stats.seen, *own, "seen:true")
        # The counts beside the rate are of episodes, and not of tasks.
        if not brief or any(each.own_failures or each.void for each in groups):
            row["Episodes"] = count_cell(stats.episodes, *own)
        row["Tasks"] = count_cell(len(stats.tasks), *own)
        if judged:
            row["Success (95% interval)"] = success_cell(stats, *own)
        if any(each.own_failures for each in groups):
            row["Own failures"] = count_cell(stats.own_failures, *own, "outcome:own-failure extra-try:false")
        if any(each.void for each in groups):
            row["Void"] = count_cell(stats.void, *own, "outcome:void")
        if judged and any(each.unjudged for each in groups):
            row["Unjudged"] = count_cell(stats.unjudged, *own, "outcome:unjudged extra-try:false")
        if k > 1:
            for title, chances, kinds in (
                (f"pass@{k}", stats.pass_at, "always,sometimes"),
                (f"pass^{k}", stats.pass_all, "always"),
            ):
                row[title] = (
                    Cell(percent(chances[k]), review_url(*own, f"solved:{kinds}")) if chances else "-"
                )
        if judged and not brief:
            for kind in KINDS_OF_TASK:
                row[kind.capitalize()] = count_cell(stats.solved[kind], *own, f"solved:{kind}")
        if not brief and any(map(has_own_returns, groups)):
            mean = stats.returns
            row["Mean return"] = (
                Cell(f"{mean.value:+.3g}", review_url(*own), interval(mean, "+.3g")) if mean else "-"
            )
        if not brief and any(each.cost for each in groups):
            solved = stats.cost_per_solved_task
            row["Player's cost a solved task"] = (
                Cell(dollars(solved), note=f"of {dollars(stats.cost or 0)}") if solved else "-"
            )
        rows.append(row)
    linked_table.show(name, list(rows[0]), [list(row.values()) for row in rows])
    if any(each.seen for each in groups):
        st.caption(
            "A model was trained on some of these tasks, so only its success on the others is a fair figure."
        )


def has_own_returns(stats: Stats) -> bool:
    """Whether the mean return says anything that the success rate does not."""
    if not stats.returns:
        return False
    return not stats.success or abs(stats.returns.value - stats.success.value) > 1e-9


def task_cell(task: TaskTally, where: str) -> Cell:
    name = task.name or task.key[:12]
    return Cell(name, review_url(where, task_filter(task)), task.seat, name)
