"""The Export page's options."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.exporting import attachments
from rollbook.backend.exporting.default_format import writer_named
from rollbook.backend.formats.options import AUTO, ExportOptions
from rollbook.backend.formats.ragen.prompt import RagenSettings
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.system.outbound import is_restricted
from rollbook.db import datasets
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.text import showing_errors

_CLEANING_SWITCHES = ("redact", "keep-secrets", "dedupe-near", "balance")
_CLEANING = ("mask-failed-calls", "mask-loops", *_CLEANING_SWITCHES, "unlike", "tools")
_MORE = (
    "per-instance",
    "max-tokens",
    "include-held-out",
    "replace-system",
    "merge-system",
    "strip-reasoning",
    "allow-incomplete",
    "hindsight",
    "exclude",
)
_MASKS = {"failed-calls": "Mask failed calls", "loops": "Mask the repeats of loops"}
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
_HELP = {
    "tokenizer": "The model that you will train, on the Hugging Face Hub. Its template then shows and checks the rows.",
    "steps": "Steps estimated to be the best choice, from won and lost episodes alike. For dpo: pairs from mistakes.",
    "mask": "They are not trained on, so a format with no masks ends its row there. A failing test is no failed call.",
    "redact": "E-mail addresses, card and identity numbers, and home paths are replaced, as credentials are.",
    "keep_secrets": "Keys, tokens and passwords are replaced by stand-ins, unless this is on.",
    "dedupe_near": "Episodes whose questions and answers are both nearly an earlier one's.",
    "top": "By label, success and return. Every task gets a place before any gets a second.",
    "include_held_out": "A model that is trained on them can no longer be tested on them.",
    "balance": "A task with many episodes keeps as many as those with few have.",
    "allow_incomplete": "Those that lost a part on import, such as a sound or a missing image, "
    "and replies that were cut off.",
    "hindsight": "Where chance is hidden, a repair meets the same luck as its episode, and may win by hindsight.",
}
_AUTO = "Whole conversations, for TRL. One row a step, if some come after a takeover, a handoff or a rewritten history"
_LABELS = {name: str(field.title) for name, field in ExportOptions.model_fields.items()}
_FLAGS = {
    "--allow-incomplete": "the Export page's option Keep incomplete episodes",
    "--include-held-out": "the switch Include held-out tasks",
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
    """Returns the options' fields, and a place for the download button above the options that are seldom needed."""
    format = inputs.choice(_LABELS["format"], "format", [AUTO, *WRITERS.names()])
    writer = writer_named(format)
    reasons = defaultdict(str, writer.cannot_honour)
    if writer.lossless:
        reasons["allow_incomplete"] = "This format keeps every part."
        reasons["include_held_out"] = "This format is no training file, and keeps them."
    st.caption(_AUTO if format == AUTO else writer.description)
    where = inputs.text(_LABELS["where"], "where", writer.default_filter, placeholder="Everything")
    model = inputs.address(
        _LABELS["tokenizer"], "tokenizer", placeholder="OWNER/NAME", **_looks(reasons, "tokenizer")
    )
    if model is None:
        visits.current().faults.append("The link names a tokenizer. Agree to it, or clear the box Model.")
    sound = inputs.switch(_LABELS["steps"], "sound", **_looks(reasons, "steps"))
    fields: Json = {"where": where, "format": format, "steps": "sound" if sound else "all"}
    fields |= {"tokenizer": model or None} | _plain_options(reasons, "dedupe")
    fields |= _plain_options(reasons, "top", placeholder="All")
    action = st.container()
    with inputs.fold("Cleaning", *_CLEANING):
        fields |= _cleaning(reasons)
    with inputs.fold("More options", *_MORE):
        fields |= _more(reasons)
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


def for_the_page(message: str) -> str:
    """Names the switch where a message names the command's flag."""
    for flag, words in _FLAGS.items():
        message = message.replace(flag, words)
    return message


def as_parameters(options: ExportOptions) -> dict[str, object]:
    """Returns the options under their names in the page's URL."""
    same = ExportOptions.model_fields.keys() - {"steps", "reasoning", "mask", "ragen"}
    return {
        **{name.replace("_", "-"): getattr(options, name) for name in same},
        **{name: getattr(options.ragen, setting) for setting, name in _RAGEN.items()},
        **{f"mask-{name}": name in options.mask for name in _MASKS},
        "sound": options.steps == "sound",
        "replace-system": options.system_prompt is not None,
        "strip-reasoning": options.reasoning == "strip",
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


def _looks(reasons: Mapping[str, str], option: str) -> Json:
    return {"disabled": reasons[option], "help": _HELP.get(option)}


def _plain_options(reasons: Mapping[str, str], *names: str, **looks: object) -> Json:
    """Draws the options that the URL holds under their flags' names, and returns their fields."""
    options = {name.replace("-", "_"): name for name in names}
    return {
        option: inputs.field(ExportOptions, option, name, **_looks(reasons, option), **looks)
        for option, name in options.items()
    }


def _cleaning(reasons: Mapping[str, str]) -> Json:
    looks = _looks(reasons, "mask")
    masks = [name for name, label in _MASKS.items() if inputs.switch(label, f"mask-{name}", **looks)]
    fields = {"mask": masks} | _plain_options(reasons, *_CLEANING_SWITCHES)
    _take_upload("evaluation", "unlike", "Drop an evaluation's task file")
    stored = attachments.stored_names(context.db(), "evaluation")
    fields["unlike"] = inputs.several(
        _LABELS["unlike"], "unlike", stored, disabled=reasons["unlike"], format_func=_file_name
    )
    _take_upload("tools", "tools", "Drop a JSON file of tools' definitions")
    stored = attachments.stored_names(context.db(), "tools")
    fields["tools"] = inputs.optional_choice(
        _LABELS["tools"], "tools", stored, placeholder="None", format_func=_file_name
    )
    return fields


def _file_name(stored: str) -> str:
    return stored.removeprefix(attachments.STORED)


def _take_upload(kind: attachments.Kind, option: str, label: str) -> None:
    """A file that is dropped is stored, and chosen."""
    visit = visits.current()
    with st.container(gap="xxsmall"), showing_errors():
        upload = st.file_uploader(label, key=f"upload-{option}")
        if not upload or st.session_state.get(visit.scoped(option)) == upload.file_id:
            return
        name = attachments.store(context.db(), kind, upload, upload.name)
        st.session_state[visit.scoped(option)] = upload.file_id
        earlier = (inputs.given(option) or "").split(",") if option == "unlike" else []
        visit.change(option, ",".join(dict.fromkeys(filter(None, [*earlier, name]))))
        st.rerun()  # The URL is written at the start of a run.


def _more(reasons: Mapping[str, str]) -> Json:
    with st.container(horizontal=True):
        fields = _plain_options(reasons, "per-instance", placeholder="All")
        fields |= _plain_options(reasons, "max-tokens", placeholder="Any")
    with st.container():
        if inputs.switch("Replace the system prompt", "replace-system", disabled=reasons["system_prompt"]):
            fields |= _plain_options(reasons, "system-prompt", area=True, placeholder="None")
    fields |= _plain_options(reasons, "merge-system")
    strip = inputs.switch(_LABELS["reasoning"], "strip-reasoning", disabled=reasons["reasoning"])
    fields["reasoning"] = "strip" if strip else "keep"
    fields |= _plain_options(reasons, "allow-incomplete", "hindsight", "include-held-out")
    frozen = list(dict.fromkeys(dataset.name for dataset in all_datasets(context.db())))
    fields["exclude"] = inputs.several(_LABELS["exclude"], "exclude", frozen, disabled=reasons["exclude"])
    return fields


def _ragen() -> Json:
    fields = {}
    looks: dict[str, Json] = {"env_instruction": {"area": True}, "max_actions": {"placeholder": "No"}}
    places = [st.container(), *st.columns(2), *st.columns(2), *st.columns(2)]
    for place, (setting, name) in zip(places, _RAGEN.items(), strict=True):
        with place:
            fields[setting] = inputs.field(RagenSettings, setting, name, **looks.get(setting, {}))
    return fields
