"""Setting up tasks for a person to play, and holding them until the browser starts the game."""

import threading
from itertools import islice
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.play.task_games import HandTasks
from rollbook.backend.runs.tasks import need_task
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.backend.tasks.sources import StoredTasks, TaskSource
from rollbook.db.errors import RollbookError
from rollbook.pages.components import inputs, visits
from rollbook.pages.components.forms import model_form, task_picker, task_setup
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.text import showing_errors

TASKS_LISTED = 1000
OFFERS_KEPT = 16
_POINTER = ":material/arrow_back:"
_offers: dict[str, HandTasks] = {}
_lock = threading.Lock()


class Ready(NamedTuple):
    hand_tasks: HandTasks
    task: str
    has_next: bool


def render(name: str, stage: DeltaGenerator) -> Ready | None:
    """Returns None while something is missing, and says what in `stage`, where the game will be."""
    task_place = st.container()
    picked = task_picker.choose(name, narrow=True, unstored=_linked_tasks())
    if picked is None:
        stage.info("Choose the tasks on the left, and take the agent's seat here.", icon=_POINTER)
        return None
    source, tasks, has_model_user = picked.source, picked.tasks, picked.tasks.user == A_MODEL
    model_place, grader_place = st.container(), st.container()
    fields = {}
    if tasks.user or name not in BUILT_IN:
        with inputs.fold("More options", *task_setup.FOLDED):
            task_setup.choose_limits(tasks)
            if name not in BUILT_IN:
                fields = task_setup.choose_server_options()
    tools = task_setup.load_tools(picked)
    with grader_place:
        task_setup.choose_grader(source, tasks, tools, grader_place)
        if not tasks.graders:
            advice = "" if tasks.tools else " If the tasks expect calls or a state, choose their Tools."
            st.caption(f"With no grader, the game gets no verdict.{advice}")
    is_judged, model = A_MODEL in tasks.graders, None
    with picked.about_user if has_model_user else model_place:
        if has_model_user or is_judged:
            model = model_form.choose()
    if is_judged:
        with grader_place:
            task_setup.choose_judge(tasks, model)
    with stage, showing_errors():
        with task_place:
            task, has_next = _choose_task(source)
        inputs.check()
        if tools is None:
            st.info("The game can start once the Tools on the left are ready.", icon=_POINTER)
            return None
        if (has_model_user or is_judged) and not model:
            whose = "simulated user" if has_model_user else "grader"
            st.info(f"Give the Endpoint and the Model of the {whose} on the left.", icon=_POINTER)
            return None
        if has_model_user and model:
            # No other model plays here, so the sampling on the page is the user's.
            tasks.user, tasks.user_model = (
                f"llm:{model.name}",
                model if model.saved else model.model_copy(update={"model": None}),
            )
        plan, _ = task_setup.make_plan(source, tasks, fields)
        if name not in BUILT_IN:
            _link_to(source)
        return Ready(HandTasks(tasks, source, tools, plan.stored_reset, plan.profile), task, has_next)
    return None


def offer(hand_tasks: HandTasks) -> str:
    """Returns their key, which is all that the browser says of them."""
    key = hand_tasks.key
    with _lock:
        _offers.pop(key, None)
        _offers[key] = hand_tasks
        if len(_offers) > OFFERS_KEPT:
            del _offers[next(iter(_offers))]
    return key


def offered(key: str) -> HandTasks:
    with _lock:
        if key not in _offers:
            raise RollbookError("These tasks are no longer ready to be played. Reload the page.")
        return _offers[key]


def _linked_tasks() -> TaskSource | None:
    """A reload loses a dropped file, whose tasks are not stored before the first move."""
    with _lock:
        sources = [each.source for each in _offers.values() if not isinstance(each.source, StoredTasks)]
    return next((each for each in sources if each.task_set.key == inputs.given("tasks")), None)


def _link_to(source: TaskSource) -> None:
    if inputs.given("tasks") != source.task_set.key:
        visits.current().change("tasks", source.task_set.key)
        st.rerun()  # The URL is written at the start of a run.


def _choose_task(source: TaskSource) -> tuple[str, bool]:
    """Returns its id, and whether another follows it."""
    visit, size = visits.current(), source.task_set.size
    if visit.has_changed("tasks-of", source.task_set.key):
        visit.change("task", None)
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row:
        ids = _first_ids(source.task_set.key, source)
        task = need_task(source, inputs.choice("Task", "task", ids, accept_new_options=True))
        has_next = task.number + 1 < size
        following = source.at(task.number + 1).id if has_next else None
        st.button(
            "Next task", "next-task", disabled=not has_next, on_click=visit.change, args=("task", following)
        )
    return task.id, has_next


@st.cache_data(max_entries=20, show_spinner=False)
def _first_ids(key: str, _source: TaskSource) -> list[str]:
    return [task.id for task in islice(_source, TASKS_LISTED)]
