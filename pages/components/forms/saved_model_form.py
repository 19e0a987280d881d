"""Saving a model under a name, or its next version."""

from functools import partial

import streamlit as st

from rollbook.backend.models.saved import NONE, SavedModel, save_model
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.forms import model_form
from rollbook.pages.components.text import showing_errors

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
    settings = model_form.describe("model-id")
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


def fill_with(model: SavedModel) -> None:
    lines = [f"{name}={as_text(value)}" for name, value in model.sampling.items()]
    values = {
        "name": model.name,
        "endpoint": model.base_url,
        "api": model.api,
        "key": model_form.NO_KEY if model.has_no_key else None,
        "model-id": model.model,
        "sampling": "\n".join(lines),
        "price": str(model.price or ""),
        "trained-on": model.trained_on,
    }
    for name in FIELDS:
        visits.current().change(name, values.get(name) or None)


def _show_saved(saved: tuple[SavedModel, bool]) -> str:
    model, is_new = saved
    for name in FIELDS:
        visits.current().change(name, None)
    visits.current().change("model", model.title)
    return f"Saved {model.title}." if is_new else f"{model.title} has these settings already."
