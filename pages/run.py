"""Start a run, and watch it."""

from functools import partial

import streamlit as st

from rollbook.backend.runs.supervisor import runs_under_way
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.db.jobs.runs import get_run, recent_runs
from rollbook.pages.components import (
    context,
    frame,
    inputs,
    run_card,
    visits,
)
from rollbook.pages.components.forms import (
    env_form,
    env_picker,
    replay_form,
    run_form,
    steps,
    task_form,
)
from rollbook.pages.components.links import A_FILE, AGAIN
from rollbook.pages.components.text import plain, showing_errors

RUNS_LISTED = 200


def render() -> None:
    """A run that was asked for, or is under way, comes before the form, and one that was just started below its button."""
    visit = visits.current()
    if not (visit.initial or visit.defaults) and (playing := runs_under_way(context.db())):
        visit.change("run", str(playing[0].id))
    asked = inputs.given("run") or ""
    run_id = int(asked) if asked.isdecimal() and len(asked) < 19 else None
    is_just_started = run_id is not None and st.session_state.get(visit.scoped(run_form.STARTED)) == run_id
    with st.container(), showing_errors():
        if run_id is not None and not is_just_started:
            run_card.show(get_run(context.db(), run_id))
    is_alone = (
        run_id is not None and not is_just_started and visit.initial.keys() == visit.values.keys() == {"run"}
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if is_alone:
            st.button("New run", icon=":material/add:", on_click=visit.change, args=("run", None))
        else:
            st.subheader("New run", anchor=False)
        _other_runs(run_id)
    if is_alone:
        return
    with st.container(gap="xsmall"):
        places = steps.draw()
    with st.container(key="started-run" if is_just_started else None), showing_errors():
        if run_id is not None and is_just_started:
            frame.mount("reveal", "reveal-run", run=run_id)
            run_card.show(get_run(context.db(), run_id))
    with places.what, st.container(horizontal=True, vertical_alignment="bottom"):
        name = env_picker.choose_name(can_replay=True)
    if name == AGAIN:
        replay_form.render(places)
    elif name in (A_FILE, *BUILT_IN):
        task_form.render(name, places)
    else:
        env_form.render(name, places)


def _show_run(run_id: int) -> None:
    visit = visits.current()
    visit.change("run", str(run_id))
    st.session_state.pop(visit.scoped(run_form.STARTED), None)


def _other_runs(shown: int | None) -> None:
    for run in runs_under_way(context.db()):
        if run.id != shown:
            label = plain(f"Under way: run {run.id} · {run.name} · {run.policy}")
            show = partial(_show_run, run.id)
            st.button(
                label, f"show-run-{run.id}", icon=":material/visibility:", type="tertiary", on_click=show
            )
    titles = {
        run.id: f"Run {run.id} · {run.name} · {run.policy} · {run.status}"
        for run in recent_runs(context.db(), RUNS_LISTED)
        if run.id != shown
    }
    with st.container(width=320):
        inputs.menu("Another run", "other-run", titles, _show_run, "Show a stored run")
