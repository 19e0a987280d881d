"""Is each specialist's prompt getting better?"""

import difflib
from functools import partial
from itertools import pairwise

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.core.job_options import ImproveOptions
from rollbook.backend.core.wording import plural
from rollbook.backend.review.episodes import count_episodes, get_episode, summaries
from rollbook.backend.specialists import finetuner, registry
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import JobState
from rollbook.db.jsontext import digest
from rollbook.db.library import specialists
from rollbook.db.library.specialists import PromptVersion, Specialist
from rollbook.db.statistics.tallies import Tally
from rollbook.pages.components import charts, clicks, context, frame, inputs, job_status, visits
from rollbook.pages.components.forms import model_form
from rollbook.pages.components.text import announce, plain, showing_errors

_COLOURS = {"written": "gray", "undecided": "orange", "promoted": "green", "rejected": "red"}
_FIELDS = ("name", "role", "description", "prompt")


def render() -> None:
    known = {specialist.name: specialist for specialist in specialists.all_specialists(context.db())}
    left, right = st.columns([2, 3], gap="large")
    with left:
        if not known:
            st.subheader("Create a specialist", anchor=False)
            st.caption(
                "A specialist is a model with a versioned prompt. Rollbook can improve it from its episodes."
            )
            _create()
            return
        chosen = known[inputs.choice("Specialist", "specialist", list(known))]
        _edit(chosen)
        job = job_status.latest(finetuner.Improving.kind, chosen.name)
        with inputs.fold("Improve with a model", "endpoint", "threshold", "calls", "max-wait"):
            _improve(chosen, busy=bool(job and job.active))
        with inputs.fold("Create another", *(f"{field}-new" for field in _FIELDS)):
            _create()
    with right:
        with st.container():
            if job and job.active:
                job_status.follow(job, f"Improving {chosen.name}", "trial tasks")
            elif job:
                _last_pass(job, chosen)
        _chart(chosen.name)
        versions = {version.version: version for version in specialists.versions(context.db(), chosen.name)}
        scores = specialists.scores(context.db(), chosen.name)
        for version in reversed(versions.values()):
            _version(chosen, version, versions.get(version.parent or 0), scores.get(version.version, Tally()))


def _fields(draft: str, role: str, description: str, prompt: str) -> tuple[str, str, str]:
    """Each `draft` is kept under its own names, so that choosing another specialist loses none."""
    with st.container(horizontal=True):
        role = inputs.text("Role", f"role-{draft}", role)
        description = inputs.text("Description", f"description-{draft}", description)
    return inputs.text("Prompt", f"prompt-{draft}", prompt, area=True, height=150), role, description


def _forget(draft: str) -> None:
    for field in _FIELDS:
        visits.current().change(f"{field}-{draft}", None)


def _create() -> None:
    name = inputs.text("Name", "name-new", placeholder="security").strip()
    typed = _fields("new", "", "", "")
    if not st.button("Create", type="primary"):
        return

    def create() -> Specialist:
        if name in (known.name for known in specialists.all_specialists(context.db())):
            raise RollbookError(f"'{name}' exists. Give this one another name, or choose that one above.")
        return registry.save(context.db(), name, *typed, replace=False)

    def show(created: Specialist) -> str:
        _forget("new")
        visits.current().change("specialist", created.name)
        return f"Created {created.name}."

    clicks.once(("create specialist", name, typed), create, show)


def _edit(now: Specialist) -> None:
    draft = digest(now.name, size=3)
    typed = _fields(draft, now.role, now.description, now.prompt)
    with st.container(horizontal=True, vertical_alignment="center"):
        clicked = st.button("Save")
        if typed != (now.prompt, now.role, now.description):
            st.caption("Not saved yet.", width="content")
            clicks.discard_button(now.name, partial(_forget, draft))
    if not clicked:
        return

    def show(saved: Specialist) -> str:
        _forget(draft)
        changed = "is the new active prompt" if saved.version != now.version else "is still the active prompt"
        return f"Saved {saved.name}. v{saved.version} {changed}."

    save = partial(registry.save, context.db(), now.name, *typed, replace=True)
    clicks.once(("save specialist", now, typed), save, show)


def _improve(specialist: Specialist, busy: bool) -> None:
    st.caption(
        "This model writes the proposal. The trial is played by the model that the specialist played with."
    )
    with st.container():
        model = model_form.choose()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        threshold = inputs.field(ImproveOptions, "threshold")
        calls = inputs.field(ImproveOptions, "max_calls", "calls")
        max_wait = inputs.field(ImproveOptions, "max_wait")
    about = None if model else "Name a model first."
    if not (st.button("Improve", type="primary", disabled=busy or not model, help=about) and model):
        return
    with showing_errors():
        inputs.check()
        tuner = finetuner.SpecialistFinetuner(improve_threshold=threshold, max_calls=calls)
        job_status.start(finetuner.improvement(context.db(), model, tuner, [specialist.name], max_wait))


def _last_pass(job: JobState, specialist: Specialist) -> None:
    """Only while the prompt that it left is the active one."""
    if job.result.get("active", {}).get(specialist.name, specialist.version) != specialist.version:
        return
    if outcomes := job.result.get("outcomes"):
        outcome = finetuner.Outcome(**outcomes[0])
    else:
        undecided = "and a proposal that was on trial stays undecided"
        why = job.message.rstrip(".") if job.status == "failed" else undecided
        outcome = finetuner.Outcome(specialist.name, job.status, why)
    {"promoted": st.success, "failed": st.error}.get(outcome.status, st.info)(plain(str(outcome)))
    job_status.notices(job)


def _no_rewards(name: str) -> None:
    its_own = f"policy:specialist:{name}"
    played, failed = (count_episodes(context.db(), where) for where in (its_own, f"{its_own} status:error"))
    if failed:
        [latest] = summaries(context.db(), f"{its_own} status:error", limit=1)
        cause = get_episode(context.db(), latest["id"]).error
        st.error(
            plain(f"{failed:,} of its {plural(played, 'episode')} ended in error, the latest with: {cause}")
        )
    elif played:
        st.info(f"It has {plural(played, 'episode')}, and no return to draw yet.")
    else:
        st.info("This specialist has not played yet.")
    if played:
        frame.link("review", "Review them", q=its_own)


def _chart(name: str) -> None:
    stretches = specialists.reward_over_time(context.db(), name)
    if not stretches:
        _no_rewards(name)
        frame.link("run", "Start a run with it", policy=f"specialist:{name}")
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
        badges = f":{_COLOURS[version.status]}-badge[{version.status}]"
        if active:
            badges += " :blue-badge[active]"
        elif version.status == "promoted":
            badges = ":gray-badge[won its trial]"
        with frame.buttons_beside(f"**v{version.version}** {badges} {plain(score.describe())}"):
            if score.episodes:
                its_own = f"policy:specialist:{specialist.name} version:v{version.version}"
                frame.link("review", "Episodes", q=its_own)
            was_active = version.status in ("written", "promoted") and version.version < specialist.version
            action = "Roll back to this" if was_active else "Use this"
            if not active and st.button(action, key=f"activate-{version.version}"):
                specialists.activate(context.db(), specialist.name, version.version)
                announce(f"v{version.version} is now the active prompt of {specialist.name}.")
        if evidence := version.evidence:
            st.caption(plain(evidence.get("error") or f"In its trial it {finetuner.summary(evidence)}."))
        if parent:
            lines = difflib.unified_diff(parent.text.splitlines(), version.text.splitlines(), lineterm="")
            st.code("\n".join(list(lines)[3:]), language="diff", wrap_lines=True)
        else:
            st.code(version.text, language=None, wrap_lines=True)
