"""Choosing the simulated user of a task file."""

from itertools import islice

from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.models.roles import LIMITS
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.users import SCRIPTED
from rollbook.db.errors import RollbookError
from rollbook.pages.components import inputs
from rollbook.pages.components.forms import model_form
from rollbook.pages.components.forms.run_form import A_MODEL

NO_USER = "None"
TASKS_SEARCHED = 20
WORDS_IN_A_SCENARIO = 4
_HELP = (
    "It is told each task's scenario, which the agent never sees, and answers every reply that calls no tool."
)


def choose(usual: str) -> str:
    """Returns `A_MODEL`, the scripted user, or nothing. A scripted user is offered only where it is the usual one."""
    other = SCRIPTED if usual == SCRIPTED else NO_USER
    titles = {SCRIPTED: "The scripted customer"}
    chosen = inputs.choice(
        "Simulated user",
        "user",
        [other, A_MODEL],
        usual,
        format_func=lambda name: titles.get(name, name),
        help=_HELP,
    )
    return "" if chosen == NO_USER else chosen


def has_scenarios(source: TaskSource) -> bool:
    """A word or two in a column of that name is more likely a setting."""
    scenarios = (task.scenario for task in islice(source, TASKS_SEARCHED) if task.scenario)
    return any(len(str(scenario).split()) >= WORDS_IN_A_SCENARIO for scenario in scenarios)


def choose_name() -> str:
    return model_form.choose_helper("User's model", "user-model", "The one under Model")


def choose_endpoint() -> str | None:
    """Returns None until one that came with a link is agreed to."""
    return inputs.address("User's endpoint", "user-url", "Use this for the user", placeholder="The player's")


def settle(tasks: TaskPlan, name: str, url: str | None, player: ModelSettings | None) -> None:
    """The user gets none of the player's sampling, and at an endpoint of its own not the player's key."""
    if not (name or player):
        raise RollbookError("Name the simulated user's model in the box 'User's model'.")
    if url:
        limits = player.model_dump(include=set(LIMITS)) if player else {}
        tasks.user = f"llm:{name or (player.model if player else '')}"
        tasks.user_model = ModelSettings(base_url=url, **limits)
        tasks.user_model.need_price(tasks.user)
    else:
        tasks.user, tasks.user_model = model_form.helper(name, player)
