"""A training's progress and its loss curve, while it is under way and once its model is saved."""

from collections.abc import Mapping

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.models.trained import Curve, Training
from rollbook.backend.training.job import TrainingJob
from rollbook.db.jobs import JobState, latest_jobs
from rollbook.pages.components import charts, context, job_status, visits
from rollbook.pages.components.text import duration, plain


def show_jobs() -> None:
    """Follows each training that is under way, and says so if the last one saved nothing."""
    jobs, followed = latest_jobs(context.db(), TrainingJob.kind), visits.current().scoped("training")
    for job in (job for job in jobs if job.active):
        st.session_state[followed] = job.id
        with st.container(border=True):
            job_status.follow(job, f"Training {job.subject}", "steps", _live_curves)
    if not jobs or jobs[0].active:
        return
    last = jobs[0]
    if st.session_state.pop(followed, None) == last.id and last.result.get("model"):
        visits.current().change("model", last.result["model"])
        st.toast(plain(f"Saved {last.result['model']}."))
    why = job_status.why_unfinished(last)
    if why and st.session_state.get("dismissed-training") != last.id:
        said, _, printed = why.partition(" It printed:\n")
        show = st.error if last.status == "failed" else st.info
        show(plain(f"The training of {last.subject} saved no model. {said}"))
        if printed:
            st.code(printed, language=None, wrap_lines=True)
        st.button("Dismiss", on_click=st.session_state.update, args=({"dismissed-training": last.id},))


def show_record(training: Training) -> None:
    st.markdown("**Its training**")
    st.caption(plain(f"{training.describe()} It took {duration(training.seconds)}."))
    _curves(dict(zip(map(str, training.seeds), training.curves, strict=True)), "loss")


def _live_curves(job: JobState) -> None:
    curves = {seed: Curve.model_validate(curve) for seed, curve in job.result.get("curves", {}).items()}
    _curves(curves, f"loss-{job.id}")


def _curves(curves: Mapping[str, Curve], key: str) -> None:
    figure = go.Figure(layout={"yaxis_rangemode": "tozero"})
    for place, (seed, curve) in enumerate(curves.items()):
        colour = charts.PALETTE[place % len(charts.PALETTE)]
        for name, points, dash in (("", curve.train, "solid"), (", validation", curve.validation, "dot")):
            if points:
                x, y = zip(*points, strict=True)
                mode = "lines" if len(points) > 10 else "lines+markers"
                figure.add_scatter(
                    x=x, y=y, name=f"Seed {seed}{name}", mode=mode, line={"color": colour, "dash": dash}
                )
    if figure.data:
        charts.show(figure, key, "Epoch", "Loss", 220)
