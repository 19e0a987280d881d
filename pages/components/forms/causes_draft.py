"""Having a model read some losses and draft a rubric of their causes, for the user to edit."""

import streamlit as st

from rollbook.backend.scoring.causes import (
    LOSSES_READ,
    MOST_LOSSES_READ,
    Drafting,
    Losses,
    losses_filter,
    sample_losses,
)
from rollbook.backend.scoring.judge import Judge
from rollbook.backend.scoring.rubrics import Rubric
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import JobState, latest_jobs
from rollbook.pages.components import analysis, context, inputs, job_status
from rollbook.pages.components.forms import model_form, rubric_form
from rollbook.pages.components.linked_table import review_url
from rollbook.pages.components.text import plain, showing_errors


def show(where: str) -> None:
    """The draft is in its job's row, so it survives a reload, and every tab shows it."""
    where = losses_filter(context.db(), where)
    jobs = [job for job in latest_jobs(context.db(), Drafting.kind) if job.subject == where]
    last = next(iter(jobs), None)
    drafted = next((job for job in jobs if job.result.get("rubric")), None)
    with st.container():
        if last and last.active:
            job_status.follow(last, "Reading the losses", "requests")
        elif last and last is not drafted:
            _fault(last)
    with st.container():
        if drafted and not (last and last.active):
            _draft(drafted, where)
    with st.expander("Draft again") if drafted else st.container(), showing_errors():
        _offer(where, last)


def _fault(job: JobState) -> None:
    text = plain("\n".join(filter(None, [job_status.why_unfinished(job), job.result.get("summary")])))
    if job.status == "failed":
        st.error(text, icon=":material/error:")
    else:
        st.warning(text)
    _notes(job)


def _draft(job: JobState, where: str) -> None:
    st.caption(plain(f"{job.result['summary']} Correct its draft, and save it to run it on all the losses."))
    job_status.notices(job)
    rubric_form.show(Rubric.model_validate(job.result["rubric"]), draft=f"draft{job.id}.", where=where)
    _notes(job)


def _notes(job: JobState) -> None:
    if not job.result.get("notes"):
        return
    with st.expander("The model's note on each loss"):
        for number, note in job.result["notes"]:
            st.markdown(f"[#{number}]({review_url(f'id:{number}')}) {plain(note)}")


@st.cache_resource(max_entries=8, show_spinner="Choosing losses")
def _sample(where: str, size: int, version: analysis.Version) -> Losses:
    return sample_losses(context.db(), where, size)


def _offer(where: str, last: JobState | None) -> None:
    with st.container():
        model = model_form.choose()
    with st.container(width=150):
        size = inputs.whole("Losses to read", "losses", LOSSES_READ, 1, MOST_LOSSES_READ)
    losses = _sample(where, size, analysis.version())
    with st.container(horizontal=True, vertical_alignment="center"):
        # Each job has a button of its own, so that a second click on the last one starts nothing.
        clicked = st.button(
            "Draft a rubric of causes",
            key=f"draft-after-{last.id if last else 0}",
            type="primary",
            disabled=bool(last and last.active),
        )
        st.caption(plain(losses.describe_cost()))
    if not clicked:
        return
    inputs.check()
    if model is None:
        raise RollbookError("Give the Endpoint and the Model that is to read the losses.")
    job_status.start(Drafting(context.db(), Judge(model=f"llm:{model.name}", settings=model), losses))
