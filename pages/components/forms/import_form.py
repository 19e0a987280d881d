"""Where the user says what a dropped file's fields are, who played, and what its encoding is."""

from itertools import islice

import streamlit as st

from rollbook.backend.core.job_options import ImportOptions
from rollbook.backend.core.options import option_of
from rollbook.backend.formats.paths import paths_of
from rollbook.backend.importing.fields import NONE, ROLES
from rollbook.backend.llm.codec import as_string
from rollbook.pages.components import frame
from rollbook.pages.components.uploads import CHOICES, ENCODING, POLICY_NAME, Upload

FIELDS_OFFERED = 200
SAMPLE_CHARACTERS = 160
ENCODINGS = ("cp1252", "latin-1", "cp1250", "cp1251", "shift_jis", "gbk", "big5", "euc_kr", "utf-16")
_CAN_BE_OFF = ("policy", "reward", "success", "label", "step")
_ABOUT = {
    "prompt": "Choose a field, or type a dotted path such as `request.text`. Join several with `+`.",
    "messages": "A field that holds a whole conversation, in place of a prompt and a response.",
    "task": "The problem's id. Episodes of one task stay on one side of a split.",
    "reward": f"`{NONE}` switches off a field that was read by its name.",
    "step": "The training step, for the learning curve.",
}


def take_choices(upload: Upload) -> None:
    """Call this before the file is read. The choices stay while their boxes are folded away."""
    if upload.place or upload.done:
        return
    given = {name: st.session_state.get(_key(upload, name), upload.choices.get(name)) for name in CHOICES}
    choices = {name: text.strip() for name, text in given.items() if text and text.strip()}
    if choices != upload.choices:
        upload.choices, upload.outcome = choices, {}


def show(upload: Upload) -> None:
    paths = [path for path in _samples(upload) if path.strip()]
    names: tuple[str, ...] = CHOICES if upload.record else (ENCODING,)
    if upload.not_utf8:
        names = (ENCODING, *names[:-1])
    for at in range(0, len(names), 2):
        for column, name in zip(st.columns(2, gap="xsmall"), names[at : at + 2], strict=False):
            with column:
                _box(upload, name, paths)


def show_fields(upload: Upload) -> None:
    if samples := _samples(upload):
        frame.mount("record_fields", _key(upload, "samples"), fields=list(samples.items()))


def _box(upload: Upload, name: str, paths: list[str]) -> None:
    key, chosen, locked = _key(upload, name), upload.choices.get(name), bool(upload.place)
    if chosen and key not in st.session_state:
        st.session_state[key] = chosen
    if name == POLICY_NAME:
        about = option_of(ImportOptions, "policy_name")
        st.text_input(about.label, key=key, placeholder=about.unset, help=about.help, disabled=locked)
        return
    if name in ROLES:
        options = [*paths, NONE] if name in _CAN_BE_OFF else paths
        unchosen = f"Found: {upload.roles[name]}" if name in upload.roles else "Choose a field"
    else:
        options, unchosen = list(ENCODINGS), "UTF-8"
    st.selectbox(
        name.capitalize(),
        list(dict.fromkeys([*options, chosen] if chosen else options)),
        None,
        key=key,
        help=_ABOUT.get(name),
        placeholder=unchosen,
        disabled=locked,
        accept_new_options=True,
        filter_mode="prefix",
    )


def _samples(upload: Upload) -> dict[str, str]:
    found = islice(paths_of(upload.record), FIELDS_OFFERED)
    return {path: as_string(value)[:SAMPLE_CHARACTERS] for path, value in found}


def _key(upload: Upload, name: str) -> str:
    return f"choice-{upload.file.file_id}-{name}"
