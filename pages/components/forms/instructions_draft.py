"""Having a model propose a profile's instructions, for the user to accept."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.runs.instructions import draft_instructions
from rollbook.backend.runs.plan import Plan
from rollbook.db.errors import RollbookError
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.forms import profile_form
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.text import announce, showing_errors

_PROPOSAL = "proposal"
_ABOUT = (
    "One call to the model under Who plays. It reads the server's description, actions and tasks, and the first "
    "prompt, and proposes Instructions."
)


def offer(target: str, make_plan: Callable[[], Plan], model: ModelSettings | None) -> None:
    """Draws the button, or else the proposal that it has paid for. `make_plan` may refuse the form."""
    visit = visits.current()
    visit.keep_apart(_PROPOSAL, target)
    if visit.values.get(_PROPOSAL):
        _show_proposal()
        return
    if not st.button("Draft with a model", icon=":material/edit_note:", help=_ABOUT):
        return

    def show(proposal: str) -> str:
        visits.current().change(_PROPOSAL, proposal)
        return ""

    with showing_errors():
        if model is None:
            raise RollbookError(f"Choose '{A_MODEL}' as the Policy, and give its Endpoint and Model.")
        plan = make_plan()
        draft = partial(draft_instructions, plan, model, context.supervisor().address(target))
        # Each proposal that was settled makes the next click a new request.
        request = ("draft instructions", plan, model, visit.changes.get(_PROPOSAL, 0))
        clicks.once(request, draft, show, "Waiting for the model's draft")


def _show_proposal() -> None:
    visit = visits.current()
    with st.container(border=True):
        proposal = inputs.text("The model's proposal", _PROPOSAL, area=True, height="content")
        st.caption("Check it against the server's rules, and correct it here. Nothing has changed yet.")
        with st.container(horizontal=True):
            accepted = st.button("Use as the Instructions", type="primary")
            discarded = st.button("Discard the proposal")
    if accepted:
        profile_form.set_instructions(proposal.strip())
    if accepted or discarded:
        visit.change(_PROPOSAL, None)
        announce("The Instructions are now the proposal." if accepted else "")
