"""The Overview's cards that say what to do next."""

import time

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.formats.options import AUTO
from rollbook.backend.models.saved import find_model
from rollbook.backend.runs.next_steps import NextStep, next_steps
from rollbook.db import datasets
from rollbook.db.filters.syntax import clause_texts
from rollbook.pages.components import analysis, context, frame
from rollbook.pages.components.forms import export_form, train_form
from rollbook.pages.components.links import AGAIN
from rollbook.pages.components.text import plain

Card = tuple[str, str, str, dict[str, str]]
"""The page that it leads to, the words of its link, the reason, and the link's query."""


def show(*, is_busy: bool) -> None:
    """While many episodes are being played, they are counted only now and then."""
    stored = [dataset.title for dataset in datasets.all_datasets(context.db())]
    version = (time.time() // analysis.LIVE_SECONDS,) if is_busy else analysis.version()
    steps = _steps(version, stored)
    st.subheader("What to do next", anchor=False)
    with st.container(horizontal=True, key="next-steps"):
        for place, step in enumerate(steps):
            page, label, reason, query = _card(step)
            with st.container(border=True, gap="xsmall", height="stretch"):
                (frame.link if place else frame.main_link)(page, plain(label), **query)
                st.caption(plain(reason))
        if not steps:
            with st.container(border=True, gap="xxsmall"):
                frame.main_link("collect", "Collect more episodes")
                st.caption("Nothing that is stored waits for you.")


@st.cache_resource(max_entries=2, show_spinner=False)
def _steps(version: analysis.Version, stored: list[str]) -> list[NextStep]:
    return next_steps(context.db())


def _card(step: NextStep) -> Card:
    match step.kind:
        case "doubts":
            label = f"Check {plural(step.episodes, 'doubtful grade')}"
            return "review", label, "A grader was unsure. Your label decides.", {"q": step.where}
        case "label":
            reason = f"They are from {step.subject}. Press g for good, and b for bad."
            return "review", f"Label {plural(step.episodes, 'episode')}", reason, {"q": step.where}
        case "freeze":
            reason = f"They are from {step.subject}, and solved or labelled good. Download or keep them."
            query = {"where": step.where, "dataset": "good"}
            return "export", f"Freeze {plural(step.episodes, 'episode')} as a dataset", reason, query
        case "extend":
            return _extending(step)
        case "train":
            reason = "No model has been trained on this dataset."
            return "models", f"Train on {step.subject}", reason, train_form.options_for(step.subject)
        case "evaluate":
            title = step.subject.removeprefix("llm:")
            return (
                "models",
                f"Evaluate {title}",
                "It has had no fair test since its training.",
                {"model": title},
            )
    return _teaching(step)


def _extending(step: NextStep) -> Card:
    episodes = plural(step.episodes, "episode")
    dataset = datasets.find(context.db(), step.subject)
    # The filter's terms are ANDed, so the dataset stands beside each of them.
    either = " ".join(f"dataset:{dataset.title} OR {clause}" for clause in clause_texts(step.where))
    query = export_form.next_version(
        dataset, {"where": either, "top": None, "per_instance": None, "format": AUTO}
    )
    return (
        "export",
        f"Add {episodes} to {dataset.name}",
        "They are solved or labelled good, and newer.",
        query,
    )


def _teaching(step: NextStep) -> Card:
    name = step.subject.removeprefix("llm:")
    label = f"Hand {plural(step.episodes, 'failure')} to a teacher"
    if "@" in name and find_model(context.db(), name):
        reason = f"A stronger model finishes what {name} lost."
        return "models", label, reason, {"model": name}
    reason = f"Choose a stronger model, and it plays the tasks that {name} lost."
    return "run", label, reason, {"env": AGAIN, "where": step.where}
