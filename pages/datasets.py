"""What each frozen dataset holds, what has changed in it, and which tasks are held out of them all."""

from functools import partial

import streamlit as st

from rollbook.backend.core.wording import plural, when
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.versions import difference, total
from rollbook.backend.holdout import marking
from rollbook.backend.models.saved import all_models
from rollbook.db import datasets
from rollbook.db.datasets import Dataset
from rollbook.db.filters.syntax import quote
from rollbook.db.jsontext import as_written
from rollbook.db.library import held_out
from rollbook.db.records import Json
from rollbook.pages.components import clicks, context, dataset_actions, frame, inputs, linked_table
from rollbook.pages.components.forms import export_form, holdout_form, train_form
from rollbook.pages.components.linked_table import Cell, Entry, count_cell, page_url, review_url
from rollbook.pages.components.links import A_FILE, AGAIN
from rollbook.pages.components.text import plain, showing_errors

SOURCES_SHOWN = 20


def render() -> None:
    stored = datasets.all_datasets(context.db())
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("Datasets", anchor=False)
        if stored:
            _list(stored)
        else:
            st.info("No dataset is frozen yet. A frozen one downloads the same for ever, and has versions.")
            frame.main_link("export", "Choose what to freeze")
        _held_out()
    asked = inputs.given("dataset")
    with right, showing_errors():
        if asked or stored:
            _details(datasets.find(context.db(), asked) if asked else stored[0], stored)


def _list(stored: list[Dataset]) -> None:
    rows: list[list[Entry]] = [
        [
            Cell(dataset.title, page_url("datasets", dataset=dataset.title), title=dataset.title),
            when(dataset.created_at),
            dataset.format,
            f"{dataset.rows:,}",
        ]
        for dataset in linked_table.one_page(stored)
    ]
    linked_table.show("Datasets", ["Name", "Frozen", "Format", "Rows"], rows, wide=0)


def _details(dataset: Dataset, stored: list[Dataset]) -> None:
    summary, where = datasets.summary(context.db(), dataset), f"dataset:{dataset.title}"
    with frame.buttons_beside(f"### {plain(dataset.title)}"):
        dataset_actions.show(dataset)
    _size(dataset, summary, where)
    with st.container(horizontal=True):
        _next_steps(dataset, summary)
    _changes(dataset, stored)
    st.markdown("**Recipe**")
    recipe = summary["recipe"] | ({"validation": summary["validation"]} if summary.get("validation") else {})
    options = [[name.replace("_", "-"), as_written(value) or "(empty)"] for name, value in recipe.items()]
    linked_table.show("Recipe", ["Option", "Value"], options, wide=1)
    _mix(summary, where)


def _size(dataset: Dataset, summary: Json, where: str) -> None:
    rows: list[list[Entry]] = []
    for split, size in summary["splits"].items():
        counts = [count_cell(size[noun], where, f"split:{split}") for noun in ("rows", "episodes", "tasks")]
        rows.append([split.capitalize(), *counts])
    with st.container(gap="xsmall"):
        linked_table.show("Size", ["Split", "Rows", "Episodes", "Tasks"], rows, wide=0)
        if summary.get("takeovers"):
            st.caption(
                f"It also keeps {plural(summary['takeovers'], 'takeover')}, which its format cannot hold as rows. "
                "Training uses them, and so does Another format."
            )
        if dataset.deleted_episodes:
            deleted = f"Deleted since: {dataset.deleted_episodes:,} of its {plural(total(summary, 'episodes'), 'episode')}"
            st.caption(f"{deleted}. Its files are whole, but a count opens only the episodes that are left.")
        if held := frozen.newly_held_out(context.db(), dataset):
            st.warning(plain(marking.describe_trained(dataset.title, held)), icon=":material/warning:")
        trained = [model for model in all_models(context.db()) if model.trained_on == dataset.title]
        for model in trained:
            frame.link("models", plain(f"{model.title} was trained on it"), model=model.title)


def _next_steps(dataset: Dataset, summary: Json) -> None:
    frame.link(
        "models", "Train a model on it", ":material/model_training:", **train_form.options_for(dataset.title)
    )
    frame.link(
        "export", "Freeze its next version", ":material/ac_unit:", **export_form.next_version(dataset, {})
    )
    earlier = [
        m.name for m in all_models(context.db()) if (m.trained_on or "").startswith(f"{dataset.name}@")
    ]
    model = {"trained-on": dataset.title} | ({"name": earlier[0]} if earlier else {})
    frame.link("models", "Save a model trained on it", ":material/add:", **model)
    if "validation" in summary["splits"]:
        frame.link("run", "Play its validation tasks", ":material/replay:", env=AGAIN, dataset=dataset.title)


def _changes(dataset: Dataset, stored: list[Dataset]) -> None:
    others = {each.title: each for each in stored if each != dataset}
    if not others:
        return
    earlier = datasets.version_before(context.db(), dataset)
    chosen = inputs.optional_choice(
        "Difference from",
        "diff",
        list(others),
        earlier and earlier.title,
        placeholder="Another dataset",
        width=260,
    )
    if not chosen:
        return
    with st.spinner("Comparing"):
        found = difference(context.db(), dataset, others[chosen])
    cells = {
        what.replace("_", " ").capitalize(): count_cell(n, found.filter(what))
        for what, n in found.counts.items()
    }
    with st.container(gap="xsmall"):
        head = ["Rows", *cells]
        linked_table.show("Difference", head, [[f"{dataset.rows - found.other.rows:+,}", *cells.values()]])
        changes = "; ".join(found.describe_recipe())
        st.caption(plain(f"In the recipe, {changes}." if changes else "The recipe is the same."))


def _mix(summary: Json, where: str) -> None:
    episodes = total(summary, "episodes")

    def share(part: Json, *terms: str) -> Cell:
        return Cell(f"{part['episodes']:,}", review_url(where, *terms), share=part["episodes"] / episodes)

    st.markdown("**Sources**")
    rows: list[list[Entry]] = []
    for source in summary["sources"][:SOURCES_SHOWN]:
        terms = f"env:{quote(source['env'])}", f"policy:{quote(source['policy'])}"
        rows.append(
            [
                source["env"],
                source["policy"],
                count_cell(source["tasks"], where, *terms),
                share(source, *terms),
            ]
        )
    linked_table.show("Sources", ["From", "Played by", "Tasks", "Episodes"], rows, wide=0)
    if len(summary["sources"]) > SOURCES_SHOWN:
        st.caption(f"The largest {SOURCES_SHOWN} of {len(summary['sources']):,}. Its card has all.")
    if summary["mix"]:
        st.markdown("**Mix of tasks**")
    for column, kinds in summary["mix"].items():
        rows = []
        for kind in kinds:
            term = f"meta.task.{column}:{quote(as_written(kind['value']))}"
            rows.append(
                [as_written(kind["value"]), count_cell(kind["tasks"], where, term), share(kind, term)]
            )
        linked_table.show(f"Mix by {column}", [column, "Tasks", "Episodes"], rows, wide=0)
    st.markdown("**Lengths**")
    rows = [
        [f"{each['least']:,} to {each['most']:,}", share(each, f"tokens:{each['least']}..{each['most']}")]
        for each in summary["lengths"]
    ]
    linked_table.show("Lengths", ["Tokens in the whole episode, estimated", "Episodes"], rows, wide=0)


def _held_out() -> None:
    db = context.db()
    st.subheader("Held-out tasks", anchor=False)
    sources = held_out.sources(db)
    if sources:
        rows: list[list[Entry]] = [[each.name, when(each.held_at), f"{each.tasks:,}"] for each in sources]
        linked_table.show("Held-out tasks", ["From", "Held out", "Tasks"], rows, wide=0)
    else:
        st.caption("None yet. A task that is held out is in no training file, so it stays a fair test.")
    with st.container(horizontal=True, vertical_alignment="center"):
        frame.link("run", "Hold out part of a task file", env=A_FILE)
        if sources:
            frame.link("review", "Their episodes", q="split:held-out")
    with inputs.fold("By a filter", "where"):
        where = inputs.filter_box(
            "Filter", "where", placeholder="Every episode. Narrow it, as in run:2"
        ).strip()
        holdout_form.offer(where, partial(marking.tasks_of, db, where), 100)
        if sources and st.button(
            "Stop holding out these" if where else "Stop holding out any", type="tertiary"
        ):
            _confirm_freeing(where)


@st.dialog("Let them into training files?")
def _confirm_freeing(where: str) -> None:
    st.write(
        plain(f"The tasks of {where}" if where else "All held-out tasks")
        + " can then be exported like any other."
    )
    if st.button("Stop holding them out", type="primary"):
        db = context.db()
        clicks.once(
            ("free", where, held_out.latest_change(db)),
            lambda: marking.free(db, marking.tasks_of(db, where) if where else None),
            lambda count: f"No longer held out: {plural(count, 'task')}.",
        )
