"""Loads a recipe into the Export page's options, and saves them as one."""

from functools import partial

import streamlit as st

from rollbook.backend.exporting.recipes import RECIPES, save_recipe
from rollbook.backend.formats.options import ExportOptions
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.forms.export_form import as_parameters

_LONG_TEXTS = ("system-prompt", "instruction")
_CURRENT = "current-recipe"
"""The key of the recipe that was last loaded or saved in this tab."""


def offer_saved() -> None:
    with st.container(width=200):
        titles = {title: title for title in RECIPES.titles(context.db())}
        inputs.menu("Load a recipe", "recipe", titles, _choose, "Load a recipe")
    title = st.session_state.pop(visits.current().scoped("recipe-to-load"), None)
    if title:
        text = f"The prompt that you typed is in no recipe, and loading {title} replaces it."
        ask = st.dialog("Replace what you typed?")(clicks.ask_before_losing)
        ask(text, "Keep it", "Replace it", partial(_load, title))


def offer_saving(options: ExportOptions) -> None:
    with st.expander("Save as a recipe"), st.form("save-recipe", border=False):
        st.caption("To run these options again, here or with `rollbook export --recipe NAME`.")
        name = inputs.text("Recipe's name", "recipe-name", placeholder="wins").strip()
        if not st.form_submit_button("Save the recipe"):
            return
        is_new = name != st.session_state.get(_CURRENT, "").partition("@")[0]
        save = partial(save_recipe, context.db(), name, options, new=is_new)
        clicks.once(("save recipe", name, options), save, _remember_saved)


def _remember_saved(title: str) -> str:
    st.session_state[_CURRENT] = title
    return f"Saved the recipe {title}."


def _choose(title: str) -> None:
    if _would_lose_text(title):
        st.session_state[visits.current().scoped("recipe-to-load")] = title
    else:
        _load(title)


def _would_lose_text(title: str) -> bool:
    """Whether a prompt on the page is in neither this recipe nor the one that the page shows."""
    recipes = [
        as_parameters(RECIPES.get(context.db(), each))
        for each in (title, st.session_state.get(_CURRENT))
        if each
    ]
    visit = visits.current()
    for name in visit.keys.keys() & _LONG_TEXTS:
        # A callback runs before the page has read its boxes.
        typed = st.session_state.get(visit.keys[name])
        is_default = typed == visit.defaults[name]
        if typed and not is_default and all(recipe[name] != typed for recipe in recipes):
            return True
    return False


def _load(title: str) -> None:
    defaults = as_parameters(ExportOptions())
    for name, value in as_parameters(RECIPES.get(context.db(), title)).items():
        visits.current().change(name, None if value == defaults[name] else visits.as_parameter(value))
    visits.current().change("recipe-name", title.partition("@")[0])
    st.session_state[_CURRENT] = title
