"""The Export page's options."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.options import Option, option_of
from rollbook.backend.exporting import attachments
from rollbook.backend.exporting.default_format import writer_named
from rollbook.backend.exporting.ways_out import MASK_LABELS
from rollbook.backend.formats.options import AUTO, CLEANING, MORE, ExportOptions
from rollbook.backend.formats.ragen.prompt import RagenSettings
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.system.outbound import is_restricted
from rollbook.db import datasets
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.text import showing_errors

_RAGEN = {
    "env_instruction": "instruction",
    "max_tokens": "response-length",
    "action_sep": "separator",
    "max_actions_per_traj": "actions",
    "max_actions": "cap",
    "enable_think": "think",
    "include_failed": "include-failed",
}
"""The name in the URL of each RAGEN setting."""
_AUTO = "Whole conversations, for TRL. One row a step, if some come after a takeover, a handoff or a rewritten history"
_SWITCHED = {"steps": ("sound", "sound"), "reasoning": ("strip-reasoning", "strip")}
"""For an option of two values: the name of its switch in the URL, and the value that it turns on."""


def choose() -> tuple[Json, DeltaGenerator]:
    """Returns the options' fields, and a place for the download button above the options that are seldom needed."""
    format = inputs.choice(_about("format").label, "format", [AUTO, *WRITERS.names()])
    writer = writer_named(format)
    reasons = defaultdict(str, writer.cannot_honour)
    if writer.lossless:
        reasons["allow_incomplete"] = "This format keeps every part."
        reasons["include_held_out"] = "This format is no training file, and keeps them."
    st.caption(_AUTO if format == AUTO else writer.description)
    where = inputs.filter_box(_about("where").label, "where", writer.default_filter, placeholder="Everything")
    fields: Json = {"where": where, "format": format} | _group("", reasons)
    action = st.container()
    for group in (CLEANING, MORE):
        with inputs.fold(group, *(name for option in _options_of(group) for name in _names_in_url(option))):
            fields |= _group(group, reasons)
    if format == "ragen":
        with st.expander("RAGEN settings", expanded=True):
            fields["ragen"] = _ragen()
    return fields, action


def refuse_paths(options: ExportOptions) -> ExportOptions:
    """A browser may name a model on the Hub, but no file of this machine."""
    files = filter(None, [*options.unlike, options.tools])
    if not all(file.startswith(attachments.STORED) for file in files):
        raise RollbookError("The dashboard reads no file by its path. Drop the file under Cleaning.")
    name = options.tokenizer
    if name and is_restricted():
        raise RollbookError("A shared dashboard downloads no tokenizer. Use `rollbook export --tokenizer`.")
    if name and not is_hub_name(name):
        raise RollbookError(
            "Name the tokenizer's model as OWNER/NAME. A folder can be used from the command line."
        )
    return options


def is_hub_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)) and not os.path.exists(name)


def as_parameters(options: ExportOptions) -> dict[str, object]:
    """Returns the options under their names in the page's URL."""
    same = ExportOptions.model_fields.keys() - {*_SWITCHED, "mask", "ragen"}
    return {
        **{name.replace("_", "-"): getattr(options, name) for name in same},
        **{name: getattr(options.ragen, setting) for setting, name in _RAGEN.items()},
        **{f"mask-{name}": name in options.mask for name in MASK_LABELS},
        **{name: getattr(options, option) == value for option, (name, value) in _SWITCHED.items()},
        "replace-system": options.system_prompt is not None,
    }


def next_version(dataset: datasets.Dataset, changes: Json) -> dict[str, str]:
    """Returns the query of a link that opens the page ready to freeze a dataset again, with changes to its recipe."""
    summary = datasets.summary(context.db(), dataset)
    query = as_query(ExportOptions.model_validate(summary["recipe"] | changes)) | {"dataset": dataset.name}
    if summary.get("validation"):
        query["validation"] = str(round(100 * summary["validation"]))
    return query


def as_query(options: ExportOptions) -> dict[str, str]:
    """Returns the query of a link that opens the page with these options."""
    usual = as_parameters(ExportOptions())
    return {
        name: visits.as_parameter(value)
        for name, value in as_parameters(options).items()
        if value != usual[name]
    }


def _about(option: str) -> Option:
    return option_of(ExportOptions, option)


def _options_of(group: str) -> list[str]:
    drawn_apart = ("where", "format", "ragen")
    return [
        name for name in ExportOptions.model_fields if name not in drawn_apart and _about(name).group == group
    ]


def _names_in_url(option: str) -> list[str]:
    if option == "mask":
        return [f"mask-{name}" for name in MASK_LABELS]
    if option == "system_prompt":
        return ["replace-system"]
    return [_SWITCHED[option][0] if option in _SWITCHED else option.replace("_", "-")]


def _group(group: str, reasons: Mapping[str, str]) -> Json:
    return {option: _widget(option, reasons[option]) for option in _options_of(group)}


def _widget(option: str, disabled: str) -> object:
    """Draws an option, and returns its value. Most need no widget of their own."""
    about = _about(option)
    looks: Json = {"disabled": disabled, "help": about.help}
    if option in _SWITCHED:
        name, value = _SWITCHED[option]
        return value if inputs.switch(about.label, name, **looks) else about.default
    match option:
        case "tokenizer":
            return inputs.address(about.label, option, placeholder=about.unset, **looks) or None
        case "mask":
            return [
                name for name, label in MASK_LABELS.items() if inputs.switch(label, f"mask-{name}", **looks)
            ]
        case "unlike":
            _take_upload("evaluation", option, "Drop an evaluation's task file", disabled)
            stored = attachments.stored_names(context.db(), "evaluation")
            return inputs.several(about.label, option, stored, format_func=_file_name, disabled=disabled)
        case "tools":
            _take_upload("tools", option, "Drop a JSON file of tools' definitions", disabled)
            stored = attachments.stored_names(context.db(), "tools")
            return inputs.optional_choice(
                about.label, option, stored, placeholder="None", format_func=_file_name, disabled=disabled
            )
        case "system_prompt":
            with st.container():
                if inputs.switch("Replace the system prompt", "replace-system", disabled=disabled):
                    return inputs.text(about.label, "system-prompt", area=True, placeholder=about.unset)
            return None
        case "exclude":
            frozen = list(dict.fromkeys(dataset.name for dataset in all_datasets(context.db())))
            return inputs.several(about.label, option, frozen, disabled=disabled)
    return inputs.field(ExportOptions, option, disabled=disabled)


def _file_name(stored: str) -> str:
    return stored.removeprefix(attachments.STORED)


def _take_upload(kind: attachments.Kind, option: str, label: str, disabled: str) -> None:
    """A file that is dropped is stored, and chosen."""
    visit = visits.current()
    with st.container(gap="xxsmall"), showing_errors():
        upload = st.file_uploader(label, key=f"upload-{option}", disabled=bool(disabled))
        if not upload or st.session_state.get(visit.scoped(option)) == upload.file_id:
            return
        name = attachments.store(context.db(), kind, upload, upload.name)
        st.session_state[visit.scoped(option)] = upload.file_id
        earlier = (inputs.given(option) or "").split(",") if option == "unlike" else []
        visit.change(option, ",".join(dict.fromkeys(filter(None, [*earlier, name]))))
        st.rerun()  # The URL is written at the start of a run.


def _ragen() -> Json:
    fields = {}
    looks: dict[str, Json] = {"env_instruction": {"area": True}, "max_actions": {"placeholder": "No"}}
    places = [st.container(), *st.columns(2), *st.columns(2), *st.columns(2)]
    for place, (setting, name) in zip(places, _RAGEN.items(), strict=True):
        with place:
            fields[setting] = inputs.field(RagenSettings, setting, name, **looks.get(setting, {}))
    return fields
