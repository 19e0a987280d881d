"""Starting a model judge, and following it."""

import streamlit as st

from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.scoring.judge import Answering, Judge, Judging, judging
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs import JobState, latest_jobs
from rollbook.pages.components import context, frame, inputs, job_status, visits
from rollbook.pages.components.forms import model_form
from rollbook.pages.components.text import plain, showing_errors


def status(rubric: str, *, or_labels: bool = False) -> bool:
    """Shows the judge that is at work, or how the last one did that answered this rubric.

    Gives whether one is at work.
    """
    jobs = latest_jobs(context.db(), Judging.kind)
    about_it = (each for each in jobs if _is_about(each, rubric, or_labels))
    job = next((each for each in jobs if each.active), None) or next(about_it, None)
    with st.container():
        if job and job.active:
            job_status.follow(job, job.subject, "episodes", _remarks)
        elif job:
            _outcome(job)
    return bool(job and job.active)


def _is_about(job: JobState, rubric: str, or_labels: bool) -> bool:
    if title := job.result.get("rubric"):
        return rubric.strip() in (title, title.partition("@")[0])
    return or_labels and "labelled" in job.result


def show(rubric: str, where: str, busy: bool) -> None:
    with showing_errors():
        judge = _choose(rubric)
        if judge and not busy:
            _offer(judging(context.db(), judge, rubric, where))


def _choose(rubric: str) -> Judge | None:
    with st.container():
        model = model_form.choose()
    with st.container(horizontal=True):
        limits = {
            "concurrency": inputs.field(Judge, "concurrency", "requests"),
            "max_characters": inputs.field(Judge, "max_characters", "characters"),
            "max_wait": inputs.field(Judge, "max_wait"),
        }
    inputs.check()
    if not (model and rubric.strip()):
        missing = "a model's endpoint and name" if rubric.strip() else "a rubric and a model"
        st.caption(f"Give {missing} to see how many episodes there are to judge.")
        return None
    return Judge(model=f"llm:{model.name}", settings=model, **limits)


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
