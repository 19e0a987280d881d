"""Choosing, editing and saving a profile."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.envs.profiles.files import as_toml, make_profile, parse_toml
from rollbook.backend.envs.profiles.library import (
    SHIPPED,
    named_profile,
    profile_titles,
    save_profile,
)
from rollbook.backend.envs.profiles.manifest import MAX_BYTES, Manifest, read_manifest
from rollbook.backend.openenv.missing_lines import missing_lines, with_other_lines
from rollbook.backend.runs.offers import Offer, offer
from rollbook.backend.runs.plan import Plan
from rollbook.backend.system.reading.text import whole_text
from rollbook.backend.system.urls import is_url
from rollbook.db.errors import ProfileError
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Answer, Profile
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.text import plain

NONE, DRAFT = "None", "A new profile"
RETURN_HELP = (
    "sum, last or max of the rewards, the server's grade, or a field of the last reply, such as info.score. "
    "Use last where the environment pays for every try."
)
_OPTION = "profile."
_ANSWERS: dict[Answer, str] = {
    "tags": "Between answer tags",
    "boxed": "In \\boxed{}",
    "json": "As JSON",
    "code": "As a code block",
    "tools": "As a tool call",
    "text": "As free text",
}


class _Last(NamedTuple):
    """What was chosen when the form was last drawn for an environment."""

    target: str
    title: str
    chosen_for: str
    """The name of the server for which the profile was chosen."""


def choose(target: str, spec: EnvSpec) -> tuple[Profile | None, list[str]]:
    """Returns the profile before any edit, and the observation's fields. `spec` is the server's own."""
    name, address = spec.name, context.supervisor().address(target)
    offered = _offer(target, address)
    visit = visits.current()
    # All URLs count as one environment, since another URL is most often the same server.
    environment = "a server" if is_url(target) else target
    memory: dict[str, _Last] = st.session_state.setdefault(visit.scoped("last-profiles"), {})
    last = memory.get(environment)
    if visit.has_changed("profile-for", environment):
        visit.change("profile", last.title if last else None)
    elif last and last.target != target and visit.starting_with(_OPTION):
        visit.change("profile", last.title)  # The edits stay, so the profile that they change must stay too.
    names = [NONE, DRAFT, *profile_titles(context.db())]
    about = "How the environment is shown to a model, and how it is judged."
    # A profile that Rollbook has for the server is chosen from the start.
    usual = offered.shipped or (DRAFT if offered.lines_to_write else None)
    title = inputs.choice("Profile", "profile", names, usual, help=about)
    chosen_for = last.chosen_for if last and last.title == title else name
    memory[environment] = _Last(target, title, chosen_for)
    visit.keep_apart(_OPTION, f"{environment} {title}")
    if chosen_for != name and title != NONE:
        st.caption(
            plain(f"This profile was chosen for {chosen_for}, and this server is {name}. Check that it fits.")
        )
    elif offered.shipped:
        st.caption(f"This server has the profile {plain(offered.shipped)}. Edit it below.")
    if title == NONE:
        return None, offered.fields
    if title == DRAFT:
        return _draft(target, address) if is_url(target) else offered.draft, offered.fields
    return named_profile(context.db(), title), offered.fields


@st.cache_resource(
    ttl=600, show_spinner="Looking at a first game", max_entries=20, validate=lambda made: made.has_looked
)
def _offer(target: str, address: str, manifest: Manifest | None = None, *, in_full: bool = False) -> Offer:
    """Only a draft that was asked for reads stored episodes, and may play a game."""
    db = context.db() if in_full else None
    return offer(Plan(env=target, timeout=15), address, db, manifest, tries_a_game=in_full)


def _draft(target: str, address: str) -> Profile:
    about = "Its description, tasks and actions go into the new profile."
    with st.popover("Draft from openenv.yaml", icon=":material/upload_file:", type="tertiary", help=about):
        upload = st.file_uploader("The project's openenv.yaml", key=f"manifest-{target}")
    manifest = None
    if upload:
        text = whole_text(io.BytesIO(upload.getvalue()), name=upload.name, limit=MAX_BYTES)
        manifest = read_manifest(text, Path(upload.name))
        st.caption(plain(f"Drafted from {upload.name}."))
    return _offer(target, address, manifest, in_full=True).draft


def edit(start: Profile, fields: list[str], spec: EnvSpec, in_the_form: DeltaGenerator) -> Profile:
    """Raises `ProfileError`, once the whole form is drawn. A dialect that must be stated is asked for `in_the_form`."""
    given = start.model_dump(exclude={"name", "version"})
    prompt, answer, outcome, server, more = st.tabs(["Prompt", "Answer", "Outcome", "Server", "More"])
    with prompt:
        settings = _prompt(given, fields)
    with answer:
        settings["answer"] = inputs.optional_choice(
            "The model answers",
            f"{_OPTION}answer",
            list(_ANSWERS),
            format_func=_ANSWERS.get,
            placeholder=_ANSWERS.get(given.get("answer", ""), "As the action's schema suggests"),
        ) or given.get("answer")
        names = _pairs("Names for numbered actions", "action_names", given, "0=up")
    with outcome:
        about = "A filter that the successes match. It outranks what the environment says."
        # No threshold is safe for every server, so none is suggested.
        hint = "None. You can set a pass mark after the run"
        with inputs.completing("profile-success"):
            settings["success"] = _text("Success rule", "success", given, placeholder=hint, help=about)
        usual_return = "The server's grade, or else the sum" if spec.dialect else "sum"
        settings["return"] = _text("Return", "return", given, placeholder=usual_return, help=RETURN_HELP)
        about = "For a server that holds both sides of a game."
        settings["turn"] = _text("Field that says whose turn it is", "turn", given, help=about)
        seats = _pairs("Seats, by that field's values", "seats", given, "1=X")
    lacking = missing_lines(spec, for_a_model=True)
    if lacking:
        server.caption("This server's dialect is under What to play.")
    with in_the_form if lacking else server:
        dialect = _dialect(given, lacking)
    with more:
        settings["image"] = _text("Field that is an image", "image", given)
        drawn = {*settings, "action_names", "seats", "dialect"}
        others = inputs.text(
            "Grid, reset arguments and other settings, as TOML",
            f"{_OPTION}more",
            as_toml({name: value for name, value in given.items() if name not in drawn}),
            area=True,
            height=220,
            placeholder='image_shape = "screen_shape"\nreset = { size = 5 }\ngrid = { field = "board" }',
        )
    if settings["history"] and not settings["history"].isdecimal():
        raise ProfileError("'Earlier turns to send' takes a whole number, or nothing for all of them.")
    settings |= {"action_names": _read_pairs(names), "seats": _read_pairs(seats)}
    settings["dialect"] = parse_toml(dialect.strip().removeprefix("[dialect]"), "The text under Server")
    settings = parse_toml(others, "The text under More") | {
        name: value for name, value in settings.items() if value
    }
    edited = make_profile(settings, "The profile")
    is_same = edited.model_dump(exclude={"name", "version"}) == given
    return start if is_same else edited.model_copy(update={"name": start.name, "version": 0})


def _dialect(given: Json, lacking: list[str]) -> str:
    if lacking:
        st.caption("The server does not publish what its step takes. Say so below, with lines like these:")
        st.code("\n".join(with_other_lines(lacking)), "toml", wrap_lines=True)
    about = "What the server's schema leaves open, such as how a step is sent and which key takes the task."
    example = lacking[0].partition("  #")[0] if lacking else 'task_key = "scenario"'
    return _area("Dialect, as TOML", "dialect", as_toml(given.get("dialect", {})), example, about)


def _prompt(given: Json, fields: list[str]) -> Json:
    settings: Json = {}
    example = "The goal, the rules, and what each action does."
    settings["instructions"] = _area("Instructions", "instructions", given.get("instructions", ""), example)
    offered = [field for field in fields if "," not in field]
    with st.container(horizontal=True):
        for name, label in (("hide", "Hide"), ("show", "Show only")):
            settings[name] = inputs.several(
                label, f"{_OPTION}{name}", offered, given.get(name, []), accept_new_options=True
            )
    about = "Jinja, over the observation's fields. Without one, each field gets a line."
    template = given.get("observation", "")
    settings["observation"] = _area("Template", "observation", template, "Score: {{ score }}", about)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        shown = visits.as_parameter(given.get("history"))
        typed = inputs.text("Earlier turns to send", f"{_OPTION}history", shown, placeholder="All").strip()
        settings["history"] = typed
        about = "For a server that repeats all that was said in each observation."
        settings["only_new"] = inputs.switch(
            "Only what is new", f"{_OPTION}only_new", "only_new" in given, help=about
        )
    return settings


def set_instructions(text: str) -> None:
    """Fills the Instructions box from the next run of the script on."""
    visits.current().change(f"{_OPTION}instructions", text)


def _text(label: str, name: str, given: Json, **looks: Any) -> str:
    return inputs.text(label, f"{_OPTION}{name}", given.get(name, ""), **looks).strip()


def _area(label: str, name: str, start: str, example: str, help: str | None = None) -> str:
    return inputs.text(
        label, f"{_OPTION}{name}", start, area=True, height="content", placeholder=example, help=help
    )


def _pairs(label: str, name: str, given: Json, example: str) -> str:
    lines = "\n".join(f"{key}={value}" for key, value in given.get(name, {}).items())
    return _area(label, name, lines, f"One a line, as in {example}")


def _read_pairs(text: str) -> dict[str, str]:
    pairs = {}
    for line in filter(str.strip, text.splitlines()):
        key, equals, name = line.partition("=")
        if not equals or key.strip() in pairs:
            raise ProfileError(
                f"'{line}' is not of the form VALUE=NAME, or repeats a value. Write one pair a line."
            )
        pairs[key.strip()] = name.strip()
    return pairs


def offer_saving(profile: Profile, start: Profile) -> None:
    """Under the name of the profile that was edited, it makes the next version. Any other name must be free."""
    visit = visits.current()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = inputs.text("Save as", f"{_OPTION}name", profile.name).strip()
        clicked = st.button("Save profile", icon=":material/save:")
    with st.container():
        if profile != start:
            clicks.discard_button("this profile", lambda: visit.forget(_OPTION))
    if not clicked:
        return

    def show(saved: Profile) -> str:
        visit.forget(_OPTION)
        visit.change("profile", saved.title)
        return f"Saved as {saved.title}."

    is_new = name != start.name or not (start.version or name in SHIPPED.values())
    clicks.once(
        ("save profile", name, profile),
        lambda: save_profile(context.db(), name, profile, new=is_new),
        show,
    )
