"""Starting a model judge, and following it."""

import streamlit as st

from rollbook.backend.core.limits import MAX_CONCURRENCY
from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.scoring.job import CONCURRENCY
from rollbook.backend.scoring.judge import Answering, Judge, Judging, judging
from rollbook.backend.scoring.transcript import MAX_CHARACTERS
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs import JobState
from rollbook.pages.components import context, frame, inputs, job_status, visits
from rollbook.pages.components.forms import model_form
from rollbook.pages.components.text import plain, showing_errors


def status() -> bool:
    """Shows the judge that is at work, or how the last one did. Gives whether one is at work."""
    job = job_status.latest(Judging.kind)
    with st.container():
        if job and job.active:
            job_status.follow(job, job.subject, "episodes", _remarks)
        elif job:
            _outcome(job)
    return bool(job and job.active)


def show(rubric: str, where: str, busy: bool) -> None:
    with showing_errors():
        judge = _choose(rubric)
        if judge and not busy:
            _offer(judging(context.db(), judge, rubric, where))


def _choose(rubric: str) -> Judge | None:
    with st.container():
        model = model_form.choose()
    with st.container(horizontal=True):
        concurrency = inputs.whole("Requests at once", "requests", CONCURRENCY, 1, MAX_CONCURRENCY)
        about = "A longer episode is clipped, but keeps every call."
        characters = inputs.whole("Character limit", "characters", MAX_CHARACTERS, 200, help=about)
        max_wait = job_status.choose_max_wait()
    inputs.check()
    if not (model and rubric.strip()):
        missing = "a model's endpoint and name" if rubric.strip() else "a rubric and a model"
        st.caption(f"Give {missing} to see how many episodes there are to judge.")
        return None
    return Judge(
        model=f"llm:{model.name}",
        settings=model,
        concurrency=concurrency,
        max_characters=characters,
        max_wait=max_wait,
    )


def _offer(job: Judging) -> None:
    offered = visits.current().scoped("offered")
    with st.container(horizontal=True, vertical_alignment="center"):
        clicked = st.button(f"Judge {plural(job.total, 'episode')}", key="judge", type="primary")
        free = f" Reused at no cost: {len(job.backlog.replaced):,}." if job.backlog.replaced else ""
        saved = f"It answers {job.rubric.title}, and gives no label. " if isinstance(job, Answering) else ""
        st.caption(plain(f"{saved}Already judged by this model and rubric: {job.backlog.current:,}.{free}"))
    agreed, st.session_state[offered] = st.session_state.get(offered, 0), job.total
    if clicked and not job.total:
        st.info("There is nothing to judge.")
    elif clicked and job.total > agreed:
        st.warning(f"That is now {job.total:,} episodes, and not {agreed:,}. Click again to judge them.")
    elif clicked:
        job_status.start(job)


def _remarks(job: JobState) -> None:
    if job.result.get("remarks"):
        st.caption(plain("\n".join(job.result["remarks"])))


def _outcome(job: JobState) -> None:
    result = job.result
    lines = filter(None, [job_status.why_unfinished(job), result.get("summary"), *result.get("remarks", [])])
    text = plain("\n".join([*lines, *([f"Cost: {dollars(job.cost)}."] if job.cost else [])]))
    if job.status == "failed":
        st.error(text)
    elif result.get("whole"):
        st.success(text)
    else:
        st.warning(text)
    job_status.notices(job)
    if result.get("labelled"):
        frame.link("review", "Review the model-labelled episodes", q=f"labelled-by:{quote(job.subject)}")
