"""Saving a model under a name, or its next version."""

from functools import partial

import streamlit as st

from rollbook.backend.models.saved import NONE, SavedModel, all_models, save_model
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.forms import model_form
from rollbook.pages.components.text import plain, showing_errors

FIELDS = (
    "name",
    "endpoint",
    "api",
    "key",
    "model-id",
    "temperature",
    "reply-tokens",
    "sampling",
    "price",
    "trained-on",
)


def show() -> None:
    about = "Every form then offers it. A name that is in use gets its next version."
    name = inputs.text("Name", "name", placeholder="teacher", help=about).strip()
    latest = next((model for model in all_models(context.db()) if model.name == name), None)
    _start_from(latest)
    settings = model_form.describe("model-id")
    with st.container():
        if latest and latest.key_variable:
            st.caption(
                plain(f"It keeps the key in {latest.key_variable}, for as long as its endpoint stays.")
            )
    with st.container(horizontal=True):
        price = model_form.choose_price()
        titles = [dataset.title for dataset in all_datasets(context.db())]
        # A version may name a dataset that was deleted since.
        titles += [each for each in [inputs.given("trained-on")] if each and each not in titles]
        trained_on = inputs.optional_choice("Trained on", "trained-on", titles, placeholder="No dataset")
    with inputs.fold("Sampling", "temperature", "reply-tokens", "sampling"):
        sampling = model_form.choose_sampling()
    if not st.button("Save the model", type="primary"):
        return
    with showing_errors():
        inputs.check()
        if not (name and settings and settings.model):
            raise RollbookError(
                "Give the model's Name, its Endpoint, and the Model that the endpoint calls it."
            )
        changes = settings.model_dump(include={"base_url", "api", "model"}) | {
            "has_no_key": bool(settings.key_named),
            "sampling": sampling,
            "price": price or NONE,
            "trained_on": trained_on or NONE,
        }
        clicks.once(
            ("save model", name, changes), partial(save_model, context.db(), name, changes), _show_saved
        )


def _start_from(latest: SavedModel | None) -> None:
    """When a saved name is given, its settings fill the empty boxes, so that its next version loses none unseen."""
    visit, title = visits.current(), latest.title if latest else ""
    key = visit.scoped("started-from")
    is_new, st.session_state[key] = st.session_state.get(key) != title, title
    if latest and is_new:
        for name, value in _as_options(latest).items():
            if value and name not in visit.values:
                visit.change(name, value)


def fill_with(model: SavedModel) -> None:
    values = _as_options(model)
    st.session_state[visits.current().scoped("started-from")] = model.title
    for name in FIELDS:
        visits.current().change(name, values.get(name) or None)


def _as_options(model: SavedModel) -> dict[str, str | None]:
    lines = [f"{name}={as_text(value)}" for name, value in model.sampling.items()]
    return {
        "name": model.name,
        "endpoint": model.base_url,
        "api": model.api,
        "key": model_form.NO_KEY if model.has_no_key else None,
        "model-id": model.model,
        "sampling": "\n".join(lines),
        "price": str(model.price or ""),
        "trained-on": model.trained_on,
    }


def _show_saved(saved: tuple[SavedModel, bool]) -> str:
    model, is_new = saved
    for name in FIELDS:
        visits.current().change(name, None)
    visits.current().change("model", model.title)
    return f"Saved {model.title}." if is_new else f"{model.title} has these settings already."
