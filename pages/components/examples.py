"""The buttons that play the examples and remove them."""

from functools import partial

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.runs import examples
from rollbook.backend.tasks.built_in import SHOP
from rollbook.db.jobs.runs import recent_runs
from rollbook.pages.components import clicks, context, frame, visits

_NAMES = {SHOP: "agent example", "blackjack": "Blackjack example"}
_ABOUT = {
    SHOP: f"Three scripted agents use tools to answer {examples.TASKS} questions, {examples.ATTEMPTS} times each.",
    "blackjack": f"Four policies play the same {examples.HANDS} hands.",
}


def show() -> None:
    stored = examples.stored_examples(context.db())
    chosen = None
    with st.container(horizontal=True, vertical_alignment="center"):
        for env, name in _NAMES.items():
            if runs := [str(run.id) for run in stored if run.plan["env"] == env]:
                frame.link("review", f"Review the {name}", q=f"run:{','.join(runs)}")
            elif st.button(f"Play the {name}", icon=":material/play_arrow:", help=_ABOUT[env]):
                chosen = env
        is_playing = any(run.active for run in stored)
        removes = bool(stored) and st.button(
            "Remove the examples", icon=":material/delete:", type="tertiary", disabled=is_playing
        )
    if chosen:
        latest = [run.id for run in recent_runs(context.db(), 1)]
        clicks.once(("example", chosen, latest), partial(_play, chosen), _watch, "Starting")
    if not removes:
        return
    if judged := examples.judged_by_people(context.db(), stored):
        text = f"Labels, notes or answers on {plural(judged, 'episode')} of theirs would go too. Frozen datasets stay."
        st.dialog("Remove the examples?")(clicks.ask_before_losing)(text, "Keep them", "Remove them", _remove)
    else:
        _remove()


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
