"""The buttons that play the examples and remove them."""

from functools import partial

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.runs import examples
from rollbook.backend.tasks.built_in import SHOP
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.records import Json
from rollbook.pages.components import clicks, context, frame, visits

_NAMES = {SHOP: "agent example", "blackjack": "Blackjack example"}
_REMOVE = "Remove the examples"
_ABOUT = {
    SHOP: f"Three scripted agents use tools to answer {examples.TASKS} questions, {examples.ATTEMPTS} times each.",
    "blackjack": f"Four policies play the same {examples.HANDS} hands.",
}


def show() -> None:
    stored = examples.stored_examples(context.db())
    # By callbacks, since a button's own value is lost when the end of a run draws the page again.
    asked_key = visits.current().scoped("example-asked")

    def ask(what: str) -> None:
        st.session_state[asked_key] = what

    with st.container(horizontal=True, vertical_alignment="center"):
        for env, name in _NAMES.items():
            if runs := [str(run.id) for run in stored if run.plan["env"] == env]:
                frame.link("review", f"Review the {name}", q=f"run:{','.join(runs)}")
            else:
                icon = ":material/play_arrow:"
                st.button(f"Play the {name}", icon=icon, help=_ABOUT[env], on_click=ask, args=(env,))
        if stored:
            looks: Json = {"icon": ":material/delete:", "type": "tertiary"}
            is_playing = any(run.active for run in stored)
            st.button(_REMOVE, disabled=is_playing, on_click=ask, args=(_REMOVE,), **looks)
    chosen = st.session_state.pop(asked_key, None)
    if chosen in _NAMES:
        _play_unless_stored(chosen)
    if chosen != _REMOVE:
        return
    if judged := examples.judged_by_people(context.db(), stored):
        text = f"Labels, notes or answers on {plural(judged, 'episode')} of theirs would go too. Frozen datasets stay."
        st.dialog("Remove the examples?")(clicks.ask_before_losing)(text, "Keep them", "Remove them", _remove)
    else:
        _remove()


def _play_unless_stored(env: str) -> None:
    # Read first, so that a click that finds no example yet is known as a repeat of the one that is storing it.
    latest = [run.id for run in recent_runs(context.db(), 1)]
    if not any(run.plan["env"] == env for run in examples.stored_examples(context.db())):
        clicks.once(("example", env, latest), partial(_play, env), _watch, "Starting")


def _play(env: str) -> None:
    plans, tasks = examples.EXAMPLES[env]()
    context.supervisor().start(*plans, tasks=tasks)


def _watch(_: None) -> str:
    if visits.current().page != "overview":
        st.switch_page(frame.page("overview"))
    return ""


def _remove() -> None:
    db = context.db()
    clicks.once(
        ("remove examples", [run.id for run in examples.stored_examples(db)]),
        partial(examples.remove_examples, db),
        lambda count: f"Removed the examples, with {plural(count, 'episode')}.",
        "Removing",
    )
