"""Bring in files from other tools."""

from collections.abc import Collection
from contextlib import suppress

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.job_options import ImportOptions
from rollbook.backend.core.wording import plural
from rollbook.backend.importing.importer import Importing
from rollbook.backend.importing.summary import Summary
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import JobState
from rollbook.pages.components import (
    clicks,
    context,
    dropped,
    frame,
    import_cards,
    import_formats,
    inputs,
    job_status,
)
from rollbook.pages.components.charts import learning_curve
from rollbook.pages.components.forms import import_form
from rollbook.pages.components.text import plain
from rollbook.pages.components.uploads import Preview, Upload

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def render() -> None:
    left, right = st.columns([2, 5], gap="large")
    with left:
        st.subheader("Import", anchor=False)
        files = dropped.files("Files, or a zip of a folder", "logs", several=True)
        skip_bad, name = (inputs.field(ImportOptions, option) for option in ("skip_bad", "name"))
        st.caption("For larger files, and for folders, use `rollbook import PATH`.")
    images = [file for file in files if file.name.lower().endswith(_IMAGES)]
    uploads = [
        st.session_state.setdefault(f"import-{file.file_id}", Upload(file))
        for file in files
        if file not in images
    ]
    # Read before the files' outcomes, so that an import which ends in between is still followed to its end.
    job = job_status.latest(Importing.kind)
    busy = bool(job and job.active)
    for upload in uploads:
        upload.catch_up()
        import_form.take_choices(upload)
    with right:
        if chosen := st.session_state.get("to-import"):
            _start(chosen, skip_bad, name)
        with st.container():
            if job and busy:
                job_status.follow(job, "Importing", job_status.MEGABYTES)
            elif job and not files:
                _last_import(job)
            elif job and job.status != "finished" and job.id == st.session_state.get("import-job"):
                _unfinished(job)
            if images:
                st.warning(
                    f"Not read: {plural(len(images), 'image')}. A data file finds its images only inside "
                    "a zip, so zip the folder that holds both, and drop that."
                )
        if uploads:
            _files(uploads, skip_bad, busy)
        else:
            import_formats.show()


def _files(uploads: list[Upload], skip_bad: bool, busy: bool) -> None:
    top, bar = st.container(), st.empty()
    previews = [_read(upload, skip_bad, bar) for upload in uploads]
    with top:
        if len(uploads) > 1:
            _offer_all(uploads, previews, busy)
    for upload, read in zip(uploads, previews, strict=True):
        with st.container(border=True, gap="xsmall"):
            if upload.done:
                import_cards.done(upload.outcome)
            else:
                import_cards.waiting(upload, read, busy, alone=len(uploads) == 1, on_import=_choose)
                if len(uploads) == 1 and dropped.kind(upload.file) in ("tasks", "either"):
                    dropped.offer_other_page("tasks", upload.file)


def _read(upload: Upload, skip_bad: bool, bar: DeltaGenerator) -> Preview:
    size, words = max(1, upload.file.size), plain(f"Reading {upload.file.name}")
    read = upload.preview(skip_bad, lambda done: bar.progress(min(1, done / size), words))
    bar.empty()
    return read


def _choose(uploads: list[Upload]) -> None:
    """A callback, because a button's own value is lost when another click cuts the script's run short."""
    st.session_state["to-import"] = list(uploads)


def _start(chosen: list[Upload], skip_bad: bool, name: str | None) -> None:
    waiting = [upload for upload in chosen if not upload.place and not upload.done]
    last = job_status.latest(Importing.kind)
    files = [(upload.file.file_id, upload.choices) for upload in waiting]
    request = ("import", files, skip_bad, name, last.id if last else None)
    if not waiting:
        chosen.clear()
        return

    def start() -> int | None:
        # Not sooner, since until now any use of Streamlit may end this run and leave the choice to the next.
        chosen.clear()
        return _import(waiting, skip_bad, name)

    def follow(job_id: int | None) -> str:
        chosen.clear()
        st.session_state["import-job"] = job_id
        return ""

    clicks.once(request, start, follow, "Starting")


def _import(waiting: list[Upload], skip_bad: bool, name: str | None) -> int | None:
    """Start a job for the files that can be read, and give its id."""
    job, uploads = Importing(context.db(), name), []
    for upload in waiting:
        with suppress(RollbookError):  # The file's card says what is wrong with its choices.
            job.add(upload.scan(skip_bad, job.note_bytes), upload.file.size)
            uploads.append(upload)
    if not uploads:
        return None
    job.start()
    for at, upload in enumerate(uploads):
        upload.place, upload.outcome = (job.lease.job_id, at), {}
    return job.lease.job_id


def _unfinished(job: JobState) -> None:
    """A refused file gives its own cause."""
    files = job.result.get("files", [])
    if not any(file.get("fault") == job.message for file in files):
        left = ", ".join(file["name"] for file in files if "run" not in file)
        why = f"The import did not finish. {job_status.why_unfinished(job)}"
        st.warning(plain(f"{why} Not imported: {left}." if left else why))


def _last_import(job: JobState) -> None:
    """For a tab that does not hold its files, as after a reload."""
    st.markdown("**The last import**")
    if job.status != "finished":
        _unfinished(job)
    files = job.result.get("files", [])
    if len(runs := [file["run"] for file in files if file.get("run")]) > 1:
        learning_curve.show_together(runs)
    for file in files:
        if "run" in file:
            with st.container(border=True, gap="xsmall"):
                import_cards.done(file)
        elif "fault" in file:
            import_cards.refusal(file["fault"])


def _offer_all(uploads: list[Upload], previews: list[Preview], busy: bool) -> None:
    ready = {at: read for at, read in enumerate(previews) if read.importable and not uploads[at].done}
    done = [import_cards.summary_of(upload.outcome) for upload in uploads if upload.done]
    runs = [summary.run for summary in done if summary.run and summary.episodes]
    facts = []
    if done:
        facts.append(f"Imported {_together(done)} from {len(done):,} of {len(uploads):,} files.")
    if ready:
        least = "at least " if any(read.partial for read in ready.values()) else ""
        # A record that is in several of the files is imported once.
        sizes = {key: size for read in ready.values() for key, size in read.sizes.items()}
        episodes, matches = (sum(size[at] for size in sizes.values()) for at in (0, 1))
        found = Summary(episodes=episodes, matches=matches).added()
        facts.append(f"Ready: {least}{found} in {len(ready):,} of {len(uploads):,} files.")
        if repeats := sum(len(read.sizes) for read in ready.values()) - len(sizes):
            facts.append(f"Records that repeat another file's, and go in once: {repeats:,}.")
    if others := len(uploads) - len(done) - len(ready):
        facts.append(f"Refused, unknown, or with nothing new: {others:,}.")
    with frame.buttons_beside(" ".join(facts)):
        if runs:
            frame.link("review", "Review all", q=f"run:{','.join(map(str, runs))}")
        chosen = [uploads[at] for at in ready]
        st.button("Import all", type="primary", disabled=busy or not ready, on_click=_choose, args=(chosen,))
    # Trainers write a file for each step, and each dropped file is a run of its own.
    if len(runs) > 1 and not busy:
        learning_curve.show_together(runs)


def _together(summaries: Collection[Summary]) -> str:
    episodes, matches = sum(s.episodes for s in summaries), sum(s.matches for s in summaries)
    return Summary(episodes=episodes, matches=matches).added()
