"""Play an environment or a task by hand, or correct a stored episode. The game is in `components/static/play.js`."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.actions import has_user
from rollbook.backend.envs.profiles.library import named_profile, profile_titles
from rollbook.backend.play.forks import check_step
from rollbook.backend.play.origins import TaskOrigin, calls_out, is_observed, origins
from rollbook.backend.review.episodes import get_episode
from rollbook.backend.review.labels import default_reviewer
from rollbook.backend.runs.plan import parse_lines
from rollbook.backend.system.urls import MCP_URL, is_url
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context, frame, inputs, visits
from rollbook.pages.components.forms import env_picker, hand_form
from rollbook.pages.components.links import A_FILE
from rollbook.pages.components.text import plain

_MAX_DIGITS = 18


def render() -> None:
    if inputs.given("episode") is not None:
        _correct(_number("episode"), _number("step"))
        return
    choices = st.container(horizontal=True, vertical_alignment="bottom")
    with choices:
        name = env_picker.choose_name(can_replay=False)
    if name in (A_FILE, *BUILT_IN):
        _play_tasks(name)
    else:
        _play(name, choices)


def _number(name: str) -> int:
    text = inputs.given(name) or "1"
    if not text.isdecimal() or len(text) > _MAX_DIGITS:
        raise RollbookError(f"The link's {name} must be a whole number, as in /play?episode=12&step=1.")
    return int(text)


def _play_tasks(source: str) -> None:
    setup, game = st.columns([3, 7])
    with setup, st.container(key="play-setup"):
        ready = hand_form.render(source, game)
    if ready is None:
        return
    with game, st.container(key="play-task"):
        name = ready.hand_tasks.plan.name
        _mount(
            f"task {ready.task} of {name}",
            env=name,
            start={"env": name, "tasks": hand_form.offer(ready.hand_tasks), "task": ready.task},
            # A link alone must not call a model, or start a process.
            at_once=not calls_out(ready.hand_tasks.stored_plan),
            has_next=ready.has_next,
        )


def _play(name: str, choices: DeltaGenerator) -> None:
    with choices:
        if not (chosen := env_picker.reach(name)):
            return
        spec = chosen.server.spec
        seats = list(spec.seats)
        seat = inputs.choice("Seat", "seat", seats, seats[-1]) if seats else None
        profile = None
        if spec.dialect:
            titles = profile_titles(context.db())
            about = "A saved profile, for a server whose dialect must be stated. Make one on the Run page."
            profile = inputs.optional_choice("Profile", "profile", titles, placeholder="None", help=about)
        task = env_picker.choose_task(
            chosen.server, named_profile(context.db(), profile) if profile else None
        )
        seed = inputs.whole("Seed", "seed", None, 0, placeholder="A new one each game")
        with st.popover("More"):
            reset = inputs.text("Reset arguments", "reset", area=True, placeholder="One KEY=VALUE a line")
    inputs.check()
    start = {"env": chosen.target, "seat": seat, "task": task, "seed": seed, "reset": parse_lines(reset)}
    if profile:
        start["profile"] = profile
    _mount(spec.name, env=spec.name, start=start, at_once=not is_url(chosen.target))


def _mount(title: str, **settings: object) -> None:
    database = context.db().identity()
    settings["options"] = visits.current().values
    frame.mount("play", "play", title=title, database=database, reviewer=default_reviewer(), **settings)


def _correct(episode_id: int, step: int) -> None:
    parent = get_episode(context.db(), episode_id)
    check_step(parent, step - 1)
    observed, url = is_observed(parent), None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.markdown(
            f"**Correct episode {episode_id}** at step {step} of {len(parent.steps):,}  \n"
            f"{plain(parent.env)}, played by {plain(parent.policy)}",
            width="stretch",
        )
        if observed and (not parent.env_spec.task_set or parent.env_spec.hidden_chance is not False):
            url = (
                inputs.text("Server's URL", "url", placeholder="Where the episode was played").strip() or None
            )
    targets = origins(context.db(), parent, url) if observed else ()
    urls = [target.url if isinstance(target, TaskOrigin) else str(target) for target in targets]
    of_tasks = [target for target in targets if isinstance(target, TaskOrigin)]
    own_tools = [target.own_tools.removeprefix(MCP_URL) for target in of_tasks]
    _mount(
        f"a fork of episode {episode_id}",
        env=parent.env,
        fork={"episode": episode_id, "step": step, "url": url},
        observed=observed,
        has_user=has_user(parent.env_spec),
        editable=bool(parent.messages) and parent.steps[step - 1].message is not None,
        # A link alone must not send actions to another server.
        at_once=not any(target.calls_out for target in of_tasks) and not any(map(is_url, urls)),
        server=next(filter(is_url, urls), None) or next(filter(None, own_tools), None),
    )
