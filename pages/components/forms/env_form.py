"""Starting a run of a built-in environment, or of a server."""

import streamlit as st

from rollbook.backend.core.environment import has_one_game, takes_seed
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.openenv.missing_lines import missing_lines
from rollbook.backend.runs.plan import Plan, parse_lines
from rollbook.backend.runs.server_info import ServerInfo
from rollbook.backend.runs.supervisor import repeated_run
from rollbook.backend.system.urls import is_url
from rollbook.db.errors import RollbookError
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Profile
from rollbook.pages.components import (
    context,
    inputs,
    prompt_preview,
)
from rollbook.pages.components.forms import (
    env_picker,
    instructions_draft,
    model_form,
    profile_form,
    run_form,
)
from rollbook.pages.components.forms.env_picker import Chosen
from rollbook.pages.components.forms.steps import Steps
from rollbook.pages.components.text import plain, show_error, showing_errors

PLAYS_OF_A_TASK = 5


def render(name: str, steps: Steps) -> None:
    with steps.what:
        chosen = env_picker.reach(name)
        if chosen is None:
            steps.wait_for("Give the URL of a server that answers.")
            return
        env_picker.describe(chosen)
        for_dialect = st.container()
    spec, profile, fault, drafting = chosen.server.spec, None, None, None
    how_judged, preview = steps.judged.container(), steps.prompt.container()
    try:
        with steps.judged, st.container(gap="xxsmall"):
            start, known_fields = profile_form.choose(chosen.target, spec)
        if start:
            editor, preview = preview.columns(2, gap="medium")
            with editor:
                drafting = st.container()  # It is filled once the model is known.
                profile = profile_form.edit(start, known_fields, spec, for_dialect)
                spec = with_profile(spec, profile)
                profile_form.offer_saving(profile, start)
    except RollbookError as error:
        fault = error
        with preview:
            show_error(error)
    how_judged.caption(_how_it_is_judged(chosen, profile))
    with steps.what, st.container(horizontal=True):
        fields: Json = _starts(spec, chosen.server, profile) | {"profile": profile}
    with steps.who:
        fields |= _players(spec, chosen)
        wants_model = any(map(run_form.needs_model, (fields["policy"], fields["opponent"])))
        with st.container():
            model = model_form.choose() if wants_model else None
    with steps.more:
        fields |= _more(spec)
    clicked = run_form.start_button(steps, wants_model and not model)

    def make_plan() -> Plan:
        if fault:
            raise RollbookError("The run cannot start until the profile is corrected.")
        if missing_lines(spec, for_a_model=wants_model):
            how = "Fill in 'Dialect, as TOML'" if profile else f"Choose '{profile_form.DRAFT}' as the Profile"
            raise RollbookError(f"The run cannot start until the server's dialect is stated. {how} above.")
        inputs.check()
        return _plan(chosen.target, fields, model)

    if drafting:
        with drafting:
            instructions_draft.offer(chosen.target, make_plan, model)
    with steps.answer, showing_errors():
        plan = make_plan()
        run_form.start(clicked, plan, model)
        if takes_seed(spec) and (run := repeated_run(context.db(), plan)):
            unused = run.plan["seed"] + run.plan["episodes"]
            st.caption(f"Run {run.id} had this policy and seed. For other starts, set the seed to {unused}.")
        # Last, since they wait for the server.
        with preview:
            if profile or wants_model or is_url(chosen.target):
                for warning in prompt_preview.show(plan):
                    st.warning(plain(warning), icon=":material/warning:")
        with steps.prompt:
            if model or not wants_model:
                run_form.show_estimate(plan)


def _how_it_is_judged(chosen: Chosen, profile: Profile | None) -> str:
    if profile and profile.success:
        return plain(f"An episode is solved if it matches the profile's success rule, {profile.success}.")
    if is_url(chosen.target):
        return "By the server's rewards. If it does not say which episodes are solved, you set a pass mark afterwards."
    return "By the environment, which gives each episode its return and says whether it is solved."


def _starts(spec: EnvSpec, server: ServerInfo, profile: Profile | None) -> Json:
    fields: Json = {"difficulty": None}
    if spec.seats and spec.name == "code-duel":
        fields["difficulty"] = inputs.choice("Difficulty", "difficulty", ["1", "2", "3"])
    fields["task"] = env_picker.choose_task(server, profile, for_a_run=True)
    fields["episodes"] = inputs.field(Plan, "episodes", default=_usual_episodes(spec))
    return fields | {name: inputs.field(Plan, name) for name in ("attempts", "seed")}


def _players(spec: EnvSpec, chosen: Chosen) -> Json:
    names = run_form.policy_choices(spec.name)
    fields: Json = {"opponent": None}
    with st.container(horizontal=True):
        for role, (name, seat) in zip(("opponent", "policy"), spec.seats.items(), strict=False):
            fields[role] = inputs.choice(plain(name[:1].upper() + name[1:]), role, names, seat.default_policy)
        if not spec.seats:
            usual = run_form.A_MODEL if is_url(chosen.target) else None
            fields["policy"] = inputs.choice("Policy", "policy", names, usual)
    return fields


def _more(spec: EnvSpec) -> Json:
    with inputs.fold("More options", "max-steps", "connections", "reset", "name", "max-wait"):
        fields = run_form.choose_more(1 if has_one_game(spec) else 4, spec.name)
        reset = inputs.text("Reset arguments", "reset", area=True, placeholder="One KEY=VALUE a line")
    return fields | {"reset": reset}


def _usual_episodes(spec: EnvSpec) -> int:
    """A hand-written server has a few tasks, often with one game each, and only a model can play it."""
    return max(len(spec.tasks) * PLAYS_OF_A_TASK, 10) if spec.dialect else 100


def _plan(target: str, chosen: Json, model: ModelSettings | None) -> Plan:
    fields = dict(chosen)
    if difficulty := fields.pop("difficulty"):
        fields["reset"] = f"difficulty={difficulty}\n{fields['reset']}"
    fields["reset"] = parse_lines(fields["reset"])
    return Plan(env=target, **run_form.with_model(fields, model))
