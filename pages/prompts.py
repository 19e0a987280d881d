"""Is each specialist's prompt getting better?"""

import difflib
from itertools import pairwise

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.prompts import finetuner, registry
from rollbook.db import specialists
from rollbook.db.errors import RollbookError
from rollbook.db.specialists import PromptVersion, Specialist
from rollbook.db.tallies import Tally
from rollbook.pages.components import charts, context, frame, model_form
from rollbook.pages.components.text import plain, show_error

_COLOURS = {"written": "gray", "undecided": "orange", "promoted": "green", "rejected": "red"}


def render() -> None:
    known = {specialist.name: specialist for specialist in specialists.all_specialists(context.db())}
    left, right = st.columns([2, 3], gap="large")
    with left:
        if not known:
            st.subheader("Create a specialist", anchor=False)
            st.caption(
                "A specialist is a model with a versioned prompt. Rollbook can improve it from its episodes."
            )
            _form(None)
            return
        chosen = known[st.selectbox("Specialist", list(known), key="specialist", bind="query-params")]
        _form(chosen)
        with st.expander("Improve with a model"):
            _improve(chosen)
        with st.expander("Create another"):
            _form(None)
    with right:
        _chart(chosen.name)
        versions = {version.version: version for version in specialists.versions(context.db(), chosen.name)}
        scores = specialists.scores(context.db(), chosen.name)
        for version in reversed(versions.values()):
            _version(chosen, version, versions.get(version.parent or 0), scores.get(version.version, Tally()))


def _form(now: Specialist | None) -> None:
    with st.form(f"edit-{now.name}-{now.version}" if now else "create", border=False, clear_on_submit=False):
        name = now.name if now else st.text_input("Name", placeholder="security").strip()
        first, second = st.columns(2)
        role = first.text_input("Role", now.role if now else "")
        description = second.text_input("Description", now.description if now else "")
        prompt = st.text_area("Prompt", now.prompt if now else "", height=150)
        if st.form_submit_button("Save" if now else "Create", type="secondary" if now else "primary"):
            try:
                if not now and name in (known.name for known in specialists.all_specialists(context.db())):
                    raise RollbookError(f"'{name}' exists. Choose it above to edit it.")
                registry.save(context.db(), name, prompt, role, description, replace=bool(now))
                st.rerun()
            except RollbookError as error:
                show_error(error)


def _improve(specialist: Specialist) -> None:
    model = model_form.choose()
    first, second = st.columns(2)
    threshold = first.number_input("If its mean is under", value=0.70)
    calls = second.number_input("Call budget", 1, value=1000)
    if (
        st.button(
            "Improve", type="primary", disabled=not model, help=None if model else "Name a model first."
        )
        and model
    ):
        bar = st.progress(0.0, "Asking for a proposal")
        st.button("Stop")  # Any click ends this script run, and the proposal stays undecided.
        try:
            st.session_state["improved"] = finetuner.improve(
                context.db(),
                model.settings.model_copy(update={"model": model.name}),
                finetuner.SpecialistFinetuner(improve_threshold=threshold, max_calls=calls),
                [specialist.name],
                lambda _, done, total: bar.progress(done / total, f"Trial: task {done + 1} of {total}"),
            )
            st.rerun()
        except RollbookError as error:
            show_error(error)
    for outcome in st.session_state.get("improved", []):
        {"promoted": st.success, "failed": st.error}.get(outcome.status, st.info)(plain(str(outcome)))


def _chart(name: str) -> None:
    stretches = specialists.reward_over_time(context.db(), name)
    if not stretches:
        st.info("This specialist has not played yet.")
        frame.link("run", "Start a run with it")
        return
    st.markdown("**Reward over time**", help="A dotted line marks a new version. Trials are not drawn.")
    figure = go.Figure().add_scatter(
        x=[stretch.played for stretch in stretches],
        y=[stretch.tally.mean for stretch in stretches],
        error_y={"array": [stretch.tally.margin or 0 for stretch in stretches], "thickness": 1},
        text=[stretch.tally.describe() for stretch in stretches],
        customdata=[[f"policy:specialist:{name} id:{s.first_id}..{s.last_id}"] for s in stretches],
        hoverinfo="text",
        mode="lines+markers",
        line_color=charts.policy_colours()(f"specialist:{name}"),
    )
    for before, after in pairwise(stretches):
        if before.version != after.version:
            figure.add_vline(
                before.played + 0.5, line_dash="dot", line_color="gray", annotation_text=f"v{after.version}"
            )
    charts.show_linked(figure, "reward", "Episodes", "Mean reward, 95% interval", 230)


def _version(
    specialist: Specialist, version: PromptVersion, parent: PromptVersion | None, score: Tally
) -> None:
    active = version.version == specialist.version
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            badges = f":{_COLOURS[version.status]}-badge[{version.status}]" + " :blue-badge[active]" * active
            st.markdown(f"**v{version.version}** {badges} {plain(score.describe())}", width="stretch")
            if score.episodes:
                frame.link(
                    "review", "Episodes", q=f"policy:specialist:{specialist.name} version:v{version.version}"
                )
            action = "Roll back to this" if version.version < specialist.version else "Use this"
            if not active and st.button(action, key=f"activate-{version.version}"):
                specialists.activate(context.db(), specialist.name, version.version)
                st.rerun()
        if evidence := version.evidence:
            st.caption(plain(evidence.get("error") or f"In its trial it {finetuner.summary(evidence)}."))
        if parent:
            lines = difflib.unified_diff(parent.text.splitlines(), version.text.splitlines(), lineterm="")
            st.code("\n".join(list(lines)[3:]), language="diff", wrap_lines=True)
        else:
            st.code(version.text, language=None, wrap_lines=True)
