"""Turn a filter into a training file that the trainer accepts."""

from functools import partial
from itertools import islice

import streamlit as st

from rollbook.backend.analysis.versions import version_notice
from rollbook.backend.core.wording import plural
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.preview import as_tokens
from rollbook.backend.exporting.report import Report
from rollbook.backend.formats.base import Row
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.episodes import count_episodes
from rollbook.backend.review.replay import shown_message
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components import clicks, context, export_check, frame, inputs, visits
from rollbook.pages.components.downloads import DownloadButton
from rollbook.pages.components.forms import export_form, recipe_form
from rollbook.pages.components.text import plain, show_error, showing_errors
from rollbook.pages.routes.markdown import with_markdown

PREVIEW_ROWS = 3
_WINS = "success:true -label:bad -branch:probe"
_VERSIONS = "A name that is in use gets its next version."


def render() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader("Export", anchor=False)
            recipe_form.offer_saved()
        fields, action = export_form.choose()
        with action:
            name = Export(context.db(), "id:0", fields["format"]).download_name
            button = DownloadButton(f"Download {name.rpartition('.')[2].upper()}", "download", type="primary")
        # A link that names a dataset is about freezing it, so that comes where the eye is.
        saving, freezing = (
            st.container(),
            (right if "dataset" in visits.current().initial else st).container(),
        )
        if stored := all_datasets(context.db()):
            frame.link("datasets", f"Frozen datasets: {len(stored):,}")
    try:
        inputs.check()
        options = export_form.refuse_paths(ExportOptions(**fields))
        matching = count_episodes(context.db(), options.where or "")
        with right, st.spinner("Loading the model's tokenizer"):
            export = Export(context.db(), **dict(options))
    except RollbookError as error:
        button.refuse()
        with right:
            show_error(error)
        return
    with action:
        button.serve(options=options.model_dump())
    with saving:
        recipe_form.offer_saving(options)
    with right:
        if not matching:
            st.info("No episode matches this filter, so there is nothing to export.")
            if versions := version_notice(context.db(), options.where or ""):
                st.caption(plain(versions))
            if export.selection.writer.paired:
                st.caption("Forks pair without labels, under the filter `has:fork,parent`.")
            frame.link("review", "Label some episodes")
            if options.where == export.selection.writer.default_filter and (
                wins := count_episodes(context.db(), _WINS)
            ):
                label = f"Export the {plural(wins, 'solved episode')} instead"
                st.button(label, type="primary", on_click=visits.current().change, args=("where", _WINS))
            return
        with freezing:
            _freeze(options)
        check = st.container()
        _preview(export)
        with check:
            export_check.show(options, matching)


def _preview(export: Export) -> None:
    try:
        units = list(islice(export.selection.units(), PREVIEW_ROWS))
    except RollbookError:
        return  # The check says why.
    st.markdown("**The first rows**")
    shown = [_row(unit.row) | {"tokens": as_tokens(export.selection, unit)} for unit in units]
    frame.mount("preview", "preview", rows=shown)


def _row(row: Row) -> Json:
    """A reply that the row does not train on is drawn as masked, whatever the reason."""
    trained = set(row.trained_turns())
    messages = [
        shown_message(said) | {"masked": said.role == "assistant" and at not in trained}
        for at, said in enumerate(row.messages)
    ]
    if "chosen" not in row.data:
        return with_markdown({"data": row.data, "messages": messages})
    answers = {side: list(map(_as_text, row.data[side])) for side in ("chosen", "rejected")}
    context = [said | {"masked": said["role"] == "assistant"} for said in messages[:-1]]
    return with_markdown({"data": row.data, "messages": context, "answers": answers})


def _as_text(said: Json) -> Json:
    """In a file with images, a message's content is a list of parts."""
    content = said.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    return said | {"content": content}


def _freeze(options: ExportOptions) -> None:
    visit = visits.current()
    with inputs.fold("Freeze as a dataset", "dataset", "validation"):
        with st.form("freeze", border=False):
            st.caption("A frozen dataset downloads the same for ever, with a card and each row's origin.")
            with st.container(horizontal=True):
                name = inputs.text("Name", "dataset", placeholder="best", help=_VERSIONS).strip()
                share = inputs.whole("Validation, % of questions", "validation", 0, 0, 90)
            clicked = st.form_submit_button("Freeze", icon=":material/ac_unit:")
        # One place for both answers, so that neither is left beside the other.
        answer = st.empty()
        if done := st.session_state.pop(visit.scoped("frozen"), None):
            with answer.container():
                st.success(plain(f"Froze {plural(done.rows, 'row')} as {done.dataset}."))
                frame.link("datasets", plain(f"Open {done.dataset}"), dataset=done.dataset)
        if not clicked:
            return

        def remember(report: Report) -> str:
            st.session_state[visit.scoped("frozen")] = report
            return ""

        with answer, showing_errors():
            inputs.check()
            freeze = partial(frozen.freeze, context.db(), name, options, share / 100)
            clicks.once(("freeze", name, options, share), freeze, remember, "Freezing")
