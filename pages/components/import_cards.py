"""One file's card on the Import page: its preview before the import, and its account afterwards."""

from collections.abc import Callable

import streamlit as st

from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.formats.paths import value_at
from rollbook.backend.formats.reader import ReadResult
from rollbook.backend.formats.registry import READERS
from rollbook.backend.importing.fields import CONVERSATION
from rollbook.backend.importing.summary import Summary
from rollbook.backend.llm.codec import as_string
from rollbook.backend.review.replay import shown_message
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.db.statistics.training import has_learning_curve
from rollbook.pages.components import context, frame
from rollbook.pages.components.forms import import_form
from rollbook.pages.components.text import plain, show_error
from rollbook.pages.components.uploads import SAMPLED_RECORDS, Preview, Upload
from rollbook.pages.routes.markdown import with_markdown


def waiting(
    upload: Upload, read: Preview, busy: bool, alone: bool, on_import: Callable[[list[Upload]], None]
) -> None:
    file_id, needs_choices = upload.file.file_id, upload.unknown or upload.not_utf8
    with frame.buttons_beside(f"**{plain(upload.file.name)}**  \n{plain(_finding(upload, read))}"):
        naming = bool(upload.record or upload.not_utf8) and st.toggle(
            "Fields", needs_choices, key=f"fields-{file_id}"
        )
        shown = st.toggle("Preview", alone or needs_choices, key=f"show-{file_id}-{alone}")
        st.button(
            "Import",
            key=f"go-{file_id}",
            type="primary" if alone else "secondary",
            # What is typed into a box and not yet entered may be all that the file lacks.
            disabled=busy or not (read.importable or naming),
            on_click=on_import,
            args=([upload],),
        )
    if not naming:
        _result(upload, read, shown)
        return
    form, result = st.columns([4, 5])
    with form, st.container(gap="xsmall"):
        import_form.show(upload)
    with result, st.container(gap="xsmall"):
        import_form.show_fields(upload)
        _result(upload, read, shown)


def done(outcome: Json) -> None:
    title, summary = f"**{plain(outcome['name'])}**", summary_of(outcome)
    with frame.buttons_beside(f"{title}  \n:green[:material/check: Imported {summary.added()}.]"):
        if summary.run and has_learning_curve(context.db(), summary.run):
            frame.link("run", "Learning curve", ":material/monitoring:", run=str(summary.run))
        if summary.episodes:
            frame.link("review", "Review them", q=f"run:{summary.run}")
        if summary.matches:
            frame.link("ratings", "See the ratings")
    _account(outcome["remarks"], outcome.get("readings", []))


def refusal(fault: str) -> None:
    show_error(RollbookError(fault))


def summary_of(outcome: Json) -> Summary:
    return Summary(episodes=outcome["episodes"], matches=outcome["matches"], run=outcome["run"])


def _finding(upload: Upload, read: Preview) -> str:
    if read.error:
        return "Of no known format" if upload.unknown else "Cannot be imported as it is"
    formats = ", ".join(READERS.load(each).description for each in read.summary.formats)
    if read.partial:
        return f"{formats}: {read.summary.added()} in the first {SAMPLED_RECORDS} records. Import reads them all."
    return f"{formats}: {read.summary.added()} to import"


def _result(upload: Upload, read: Preview, shown: bool) -> None:
    rows = [_row(found) for found in read.first]
    named = [role for role in CONVERSATION if role in upload.choices]
    # In one element, so that the preview keeps its place whatever is said above it.
    with st.container(gap="xsmall"):
        if read.error and upload.unknown and not named:
            st.info("Choose the fields that hold the prompt and the response, or the one with the messages.")
        elif read.error and (half := _half_row(upload, named)):
            st.info(f"Now choose the {'response' if named == ['prompt'] else 'prompt'}.")
            rows = [half]
        elif read.error:
            refusal(str(read.error))
        else:
            if fault := upload.outcome.get("fault"):
                refusal(fault)
            _account(read.summary.remarks(), read.summary.readings())
    if shown and rows:
        frame.mount("preview", f"preview-{upload.file.file_id}", rows=list(map(with_markdown, rows)))


def _half_row(upload: Upload, named: list[str]) -> Json | None:
    """The first record, while only its prompt or only its response has been chosen."""
    if not upload.unknown or named not in (["prompt"], ["response"]):
        return None
    if (value := value_at(upload.record, upload.choices[named[0]])) is None:
        return None
    role = "user" if named == ["prompt"] else "assistant"
    return {"data": upload.record, "messages": [{"role": role, "content": as_string(value)}]}


def _row(found: ReadResult) -> Json:
    if not found.episodes:
        match = found.matches[0]
        return {
            "data": {"left": match.left, "right": match.right, "score of left": match.score},
            "messages": [],
        }
    episode = found.episodes[0]
    facts = {
        "policy": episode.policy,
        "task": episode.task,
        "return": episode.total_reward,
        "success": episode.success,
        "labelled": next((said.value for said in found.judgements if said.kind == "label"), None),
        "step": episode.train_step,
    }
    return {
        "data": {"env": episode.env, **facts, "error": episode.error, "meta": episode.meta},
        "facts": [f"{name} {as_string(value)[:80]}" for name, value in facts.items() if value is not None],
        "unread": [part.model_dump() for part in episode.unread],
        "messages": [
            shown_message(said)
            for said in readable_conversation(Template(episode.env_spec), episode).messages
        ],
    }


def _account(remarks: list[str], readings: list[str]) -> None:
    if remarks:
        with st.container(height=150 if len(remarks) > 5 else "content", border=False):
            st.warning(plain("\n".join(remarks)), icon=":material/warning:")
    if readings:
        st.caption(plain(" ".join(readings)))
