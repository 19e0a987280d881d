"""A job's progress, what it waits for and its Stop button. They come from its row, so every tab shows them."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from rollbook.backend.core.wording import dollars
from rollbook.backend.jobs.job import Job
from rollbook.db.jobs import JobState, get_job, latest_jobs, request_stop
from rollbook.pages.components import clicks, context
from rollbook.pages.components.text import duration, plain

MEGABYTES = "MB"
"""The unit of a job that counts bytes."""


def latest(kind: str, subject: str | None = None) -> JobState | None:
    """One that is under way comes before a later one that has ended."""
    jobs = [job for job in latest_jobs(context.db(), kind) if subject in (None, job.subject)]
    return next((job for job in jobs if job.active), next(iter(jobs), None))


def start(job: Job[Any]) -> None:
    """Start a job for a click. If one of its kind and subject is under way, the page shows that one instead."""
    last = latest(job.kind, job.subject)
    if last and last.active:
        st.rerun()
    clicks.once((job.kind, job.subject, last.id if last else None), job.start, busy="Starting")


def bar(job: JobState, unit: str, before: str = "", after: str = "") -> None:
    scale, digits = (1e6, 1) if unit == MEGABYTES else (1, 0)
    facts = [before]
    if job.total:
        facts.append(f"{job.done / scale:,.{digits}f} of {job.total / scale:,.{digits}f} {unit}")
    if job.status == "stopping":
        facts.append("stopping")
    # While it waits, its rate so far says nothing about the time that is left.
    elif job.status == "running" and job.rate and job.total and not job.waiting:
        rate = f"{job.rate / 1000:,.0f} kB" if unit == MEGABYTES else f"{job.rate:,.1f}"
        facts += [f"{rate} a second", f"{duration(job.seconds_left or 0)} left"]
    if job.cost and job.active:
        facts.append(f"{dollars(job.cost)} so far")
    st.progress(min(1.0, job.done / max(1, job.total)), plain(" · ".join(filter(None, [*facts, after]))))


def waiting(job: JobState) -> None:
    if text := job.describe_waiting():
        st.warning(plain(text), icon=":material/hourglass_top:")


def notices(job: JobState) -> None:
    if job.notices:
        st.info(plain("\n".join(job.notices)), icon=":material/tune:")


def stop_button(job: JobState) -> None:
    st.button(
        "Stop",
        key=f"stop-{job.id}",
        icon=":material/stop:",
        disabled=job.status == "stopping",
        on_click=request_stop,
        args=(context.db(), job.id),
    )


def follow(
    job: JobState,
    title: str,
    unit: str,
    details: Callable[[JobState], None] | None = None,
) -> None:
    """Draw a job that is under way each second, and the whole page again once it has ended."""

    @st.fragment(run_every=1)
    def draw() -> None:
        now = get_job(context.db(), job.id)
        if not now.active:
            st.rerun()
        with st.container(horizontal=True, vertical_alignment="bottom"):
            bar(now, unit, title)
            stop_button(now)
        # In one element, or each that comes or goes would move the details, which then show twice for a moment.
        with st.container():
            waiting(now)
            notices(now)
        if details:
            details(now)

    draw()


def why_unfinished(job: JobState) -> str:
    """Empty for a job that finished."""
    reasons = {
        "failed": job.message,
        "stopped": "It was stopped.",
        "interrupted": "It was interrupted: its process ended, or fell silent.",
    }
    return reasons.get(job.status, "")
