"""The Export page's options."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.exporting import attachments
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.ragen.prompt import RagenSettings
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.system.outbound import is_restricted
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.text import show_error

_MORE = (
    "per-instance",
    "max-tokens",
    "replace-system",
    "merge-system",
    "strip-reasoning",
    "allow-incomplete",
    "hindsight",
    "exclude",
)
_CLEANING = (
    "mask-failed-calls",
    "mask-loops",
    "keep-secrets",
    "redact",
    "dedupe-near",
    "balance",
    "unlike",
    "tools",
)
_FLAGS = {
    "--allow-incomplete": "the Export page's option Keep incomplete episodes",
    "--hindsight": "the Export page's option Use lucky repairs",
    "--redact": "Redact, under Cleaning,",
    "--keep-secrets": "the switch Keep credentials",
    "--mask failed-calls": "a mask",
    "--mask loops": "a mask",
    "--tools": "a file of tools' definitions, under Cleaning,",
    "--merge-system": "a switch under More options",
    "with --tokenizer": "in the box Model",
}


def choose() -> tuple[Json, DeltaGenerator]:
    """What `as_options` takes, and a place for the download button above the options that are seldom needed."""
    format = inputs.choice("Format", "format", WRITERS.names())
    writer = WRITERS.load(format)
    reasons = defaultdict(str, writer.cannot_honour)
    if writer.lossless:
        reasons["allow_incomplete"] = "This format keeps every part."
    st.caption(writer.description)
    where = inputs.text("Filter", "where", writer.default_filter, placeholder="Everything")
    about = (
        "The model that you will train, on the Hugging Face Hub. Its template then shows and checks the rows."
    )
    model = inputs.address(
        "Model", "tokenizer", placeholder="OWNER/NAME", help=about, disabled=reasons["tokenizer"]
    )
    if model is None:
        visits.current().faults.append("The link names a tokenizer. Agree to it, or clear the box Model.")
    sound = inputs.switch(
        "Only sound steps",
        "sound",
        disabled=reasons["steps"],
        help="Steps estimated to be the best choice, from won and lost episodes alike. For dpo: pairs from mistakes.",
    )
    dedupe = inputs.switch("Drop exact duplicates", "dedupe", disabled=reasons["dedupe"])
    fields: Json = {"where": where, "format": format, "steps": "sound" if sound else "all", "dedupe": dedupe}
    fields["tokenizer"] = model or None
    action = st.container()
    with st.expander("Cleaning", inputs.arrived_with(*_CLEANING)):
        fields |= _cleaning(reasons)
    with st.expander("More options", inputs.arrived_with(*_MORE)):
        fields |= _more(reasons)
    if format == "ragen":
        with st.expander("RAGEN settings", expanded=True):
            fields["ragen"] = _ragen()
    return fields, action


def as_options(fields: Json) -> ExportOptions:
    inputs.check()
    return refuse_paths(ExportOptions(**fields))


def refuse_paths(options: ExportOptions) -> ExportOptions:
    """A browser may name a model on the Hub, but no file of this machine."""
    if not all(
        file.startswith(attachments.STORED) for file in filter(None, [*options.unlike, options.tools])
    ):
        raise RollbookError("The dashboard reads no file by its path. Drop the file under Cleaning.")
    name = options.tokenizer
    if name and is_restricted():
        raise RollbookError("A shared dashboard downloads no tokenizer. Use `rollbook export --tokenizer`.")
    if name and (not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) or os.path.exists(name)):
        raise RollbookError(
            "Name the tokenizer's model as OWNER/NAME. A folder can be used from the command line."
        )
    return options


def for_the_page(message: str) -> str:
    """Names the switch where a message names the command's flag."""
    for flag, words in _FLAGS.items():
        message = message.replace(flag, words)
    return message


def _cleaning(reasons: Mapping[str, str]) -> Json:
    masks = {"failed-calls": "Mask failed calls", "loops": "Mask the repeats of loops"}
    about = "They are not trained on, so a format with no masks ends its row there. A failing test is no failed call."
    fields: Json = {
        "mask": [
            name
            for name, label in masks.items()
            if inputs.switch(label, f"mask-{name}", disabled=reasons["mask"], help=about)
        ]
    }
    for name, label, about in (
        (
            "redact",
            "Redact personal data",
            "E-mail addresses, card and identity numbers, and home paths are replaced, as credentials are.",
        ),
        (
            "keep_secrets",
            "Keep credentials",
            "Keys, tokens and passwords are replaced by stand-ins, unless this is on.",
        ),
        (
            "dedupe_near",
            "Drop near-copies",
            "Episodes whose questions and answers are both nearly an earlier one's.",
        ),
        (
            "balance",
            "Balance easy and hard tasks",
            "A task with many episodes keeps as many as those with few have.",
        ),
    ):
        fields[name] = inputs.switch(label, name.replace("_", "-"), disabled=reasons[name], help=about)
    _take_upload("evaluation", "unlike", "Drop an evaluation's task file")
    stored = attachments.stored_names(context.db(), "evaluation")
    fields["unlike"] = inputs.several(
        "Leave out tasks that overlap", "unlike", stored, disabled=reasons["unlike"], format_func=_file_name
    )
    _take_upload("tools", "tools", "Drop a JSON file of tools' definitions")
    stored = attachments.stored_names(context.db(), "tools")
    fields["tools"] = inputs.optional_choice(
        "Tools' definitions", "tools", stored, placeholder="None", format_func=_file_name
    )
    return fields


def _file_name(stored: str) -> str:
    return stored.removeprefix(attachments.STORED)


def _take_upload(kind: attachments.Kind, option: str, label: str) -> None:
    """A file that is dropped is stored, and chosen."""
    visit = visits.current()
    with st.container(gap="xxsmall"):
        upload = st.file_uploader(label, key=f"upload-{option}")
        if not upload or st.session_state.get(visit.scoped(option)) == upload.file_id:
            return
        try:
            name = attachments.store(context.db(), kind, upload, upload.name)
        except RollbookError as error:
            show_error(error)
            return
    st.session_state[visit.scoped(option)] = upload.file_id
    earlier = (inputs.given(option) or "").split(",") if option == "unlike" else []
    visit.change(option, ",".join(dict.fromkeys(filter(None, [*earlier, name]))))
    st.rerun()  # The URL is written at the start of a run.


def _more(reasons: Mapping[str, str]) -> Json:
    fields: Json = {}
    first, second = st.columns(2)
    with first:
        fields["per_instance"] = inputs.whole(
            "Best tries of each task",
            "per-instance",
            None,
            1,
            placeholder="All",
            disabled=reasons["per_instance"],
        )
    with second:
        fields["max_tokens"] = inputs.whole(
            "Longest row, in tokens", "max-tokens", None, 1, placeholder="Any", disabled=reasons["max_tokens"]
        )
    with st.container():
        if inputs.switch("Replace the system prompt", "replace-system", disabled=reasons["system_prompt"]):
            prompt = inputs.text("System prompt", "system-prompt", area=True, placeholder="None")
            fields["system_prompt"] = prompt
    fields["merge_system"] = inputs.switch(
        "Move the system prompt into the first user turn", "merge-system", disabled=reasons["merge_system"]
    )
    strip = inputs.switch("Strip reasoning", "strip-reasoning", disabled=reasons["reasoning"])
    fields["reasoning"] = "strip" if strip else "keep"
    fields["allow_incomplete"] = inputs.switch(
        "Keep incomplete episodes",
        "allow-incomplete",
        disabled=reasons["allow_incomplete"],
        help="Those that lost a part on import, such as a sound or a missing image, and replies that were cut off.",
    )
    fields["hindsight"] = inputs.switch(
        "Use lucky repairs",
        "hindsight",
        disabled=reasons["hindsight"],
        help="Where chance is hidden, a repair meets the same luck as its episode, and may win by hindsight.",
    )
    frozen = [dataset.name for dataset in all_datasets(context.db())]
    fields["exclude"] = inputs.several(
        "Leave out the questions of", "exclude", frozen, disabled=reasons["exclude"]
    )
    return fields


def _ragen() -> Json:
    usual = RagenSettings()
    fields: Json = {
        "env_instruction": inputs.text("Instruction", "instruction", usual.env_instruction, area=True)
    }
    first, second = st.columns(2)
    with first:
        fields["max_tokens"] = inputs.whole("Response length", "response-length", usual.max_tokens, 1)
        fields["max_actions_per_traj"] = inputs.whole(
            "Actions an episode", "actions", usual.max_actions_per_traj, 1
        )
        fields["enable_think"] = inputs.switch("Think tags", "think", usual.enable_think)
    with second:
        fields["action_sep"] = inputs.text("Action separator", "separator", usual.action_sep)
        fields["max_actions"] = inputs.whole("Override the cap", "cap", None, 1, placeholder="No")
        fields["include_failed"] = inputs.switch("Include failed episodes", "include-failed")
    return fields
