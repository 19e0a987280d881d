"""A run's progress, and the buttons that stop and resume it."""

import streamlit as st

from rollbook.backend.review.tidy import delete_run
from rollbook.db.errors import RollbookError
from rollbook.db.imports import IMPORTED
from rollbook.db.queries import count_episodes
from rollbook.db.runs import Run, request_stop
from rollbook.db.training import RECORDED
from rollbook.pages.components import context, frame
from rollbook.pages.components.text import duration, plain, show_error

_BADGES = {
    "queued": ":gray-badge[starting]",
    "running": ":blue-badge[running]",
    "stopping": ":orange-badge[stopping]",
    "stopped": ":orange-badge[stopped]",
    "interrupted": ":orange-badge[interrupted]",
    "failed": ":red-badge[failed]",
    "finished": ":green-badge[finished]",
}


def title(run: Run) -> str:
    return f"**Run {run.id}** · {plain(run.env)} · {plain(run.policy)} {_BADGES[run.status]}"


def progress(run: Run) -> None:
    if run.kind == RECORDED:
        rate = f" · {run.rate:,.1f} a second" if run.active and run.rate else ""
        st.caption(f"Episodes recorded from training: {run.tally.episodes:,}{rate}")
        return
    if run.kind == IMPORTED:
        st.caption(f"Imported episodes: {run.total:,}")
        return
    facts = [f"{run.tally.episodes:,} of {run.total:,} episodes"]
    if run.status == "running" and run.rate and run.seconds_left is not None:
        facts += [f"{run.rate:,.1f} a second", f"{duration(run.seconds_left)} left"]
    if run.tally.errors:
        facts.append(f"{run.tally.errors:,} ended in error")
    st.progress(min(1.0, run.tally.episodes / max(1, run.total)), " · ".join(facts))


def controls(run: Run) -> None:
    if run.kind == "play":  # Only its own program can stop or continue a training loop.
        _stop_or_resume(run)


def review_link(run: Run) -> None:
    if run.tally.episodes:
        frame.link("review", "Review", q=f"run:{run.id}")


def _stop_or_resume(run: Run) -> None:
    try:
        if run.active:
            if st.button(
                "Stop", key=f"stop-{run.id}", icon=":material/stop:", disabled=run.status == "stopping"
            ):
                request_stop(context.db(), run.id)
                st.rerun()
        elif run.status != "finished":
            if st.button("Resume", key=f"resume-{run.id}", icon=":material/play_arrow:"):
                context.workers().resume(run.id)
                st.rerun()
        elif run.tally.errors and st.button("Retry errors", key=f"retry-{run.id}", icon=":material/replay:"):
            context.workers().resume(run.id, retry_errors=True)
            st.rerun()
    except RollbookError as error:
        show_error(error)


@st.dialog("Delete this run?")
def confirm_delete(run: Run) -> None:
    count = count_episodes(context.db(), f"run:{run.id}")
    st.markdown(title(run))
    st.write("This cannot be undone. Its labels and matches go too. Frozen datasets stay whole.")
    if st.button(f"Delete {count:,} episodes", type="primary"):
        try:
            with st.spinner("Deleting"):
                delete_run(context.db(), run.id, count)
        except RollbookError as error:
            show_error(error)
            return
        st.query_params.pop("run", None)
        st.rerun()
