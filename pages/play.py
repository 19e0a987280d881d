"""Play an environment by hand, or correct a stored episode. The game is in `components/static/play.js`."""

import streamlit as st

from rollbook.backend.envs.registry import is_url
from rollbook.backend.review.forks import check_step
from rollbook.backend.review.labels import default_reviewer
from rollbook.backend.review.origins import is_observed, origins
from rollbook.backend.runs.plan import parse_pairs
from rollbook.db.errors import RollbookError
from rollbook.db.queries import get_episode
from rollbook.pages.components import context, env_picker, frame
from rollbook.pages.components.text import plain

_MAX_DIGITS = 18


def render() -> None:
    if "episode" in st.query_params:
        _correct(_number("episode"), _number("step"))
    else:
        _play()


def _number(name: str) -> int:
    text = st.query_params.get(name, "1")
    if not text.isdecimal() or len(text) > _MAX_DIGITS:
        raise RollbookError(f"The link's {name} must be a whole number, as in /play?episode=12&step=1.")
    return int(text)


def _play() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if not (chosen := env_picker.choose()):
            return
        spec = chosen.server.spec
        seat = st.selectbox("Seat", list(spec.seats), len(spec.seats) - 1) if spec.seats else None
        task = st.selectbox("Task", spec.tasks, index=None, placeholder="Default", accept_new_options=True)
        seed = st.number_input("Seed", 0, value=None, placeholder="A new one each game")
        with st.popover("More"):
            reset = st.text_area("Reset arguments", placeholder="One KEY=VALUE a line")
    pairs = parse_pairs(line for line in reset.splitlines() if line.strip())
    start = {"env": chosen.target, "seat": seat, "task": task, "seed": seed, "reset": pairs}
    frame.mount("play", "play", start=start, at_once=not is_url(chosen.target), reviewer=default_reviewer())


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
        if observed:
            url = st.text_input("Server's URL", placeholder="Where the episode was played").strip() or None
    targets = origins(context.db(), parent, url) if observed else ()
    frame.mount(
        "play",
        "play",
        fork={"episode": episode_id, "step": step, "url": url},
        observed=observed,
        editable=bool(parent.messages) and parent.steps[step - 1].message is not None,
        # A link alone must not send actions to another server.
        at_once=not any(map(is_url, targets)),
        server=next(filter(is_url, targets), None),
        reviewer=default_reviewer(),
    )
