"""From tasks to the plan of a run, and what that run will cost."""

from collections import Counter
from typing import Any

from rollbook.backend.core.limits import DEFAULT_MAX_TURNS
from rollbook.backend.core.options import named, worded
from rollbook.backend.core.wording import plural
from rollbook.backend.holdout.sides import ABOUT_A_SIDE, Sides
from rollbook.backend.policies.registry import is_model
from rollbook.backend.runs.plan import Plan, as_list
from rollbook.backend.runs.tasks import need_task
from rollbook.backend.scoring.grading import calls_a_model, make_graders, split_name
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.arguments import cells_of, value_of
from rollbook.backend.tasks.cells import plain
from rollbook.backend.tasks.check import check_tasks
from rollbook.backend.tasks.environment import NEEDS_A_USER
from rollbook.backend.tasks.fields import add_a_user, choice_of, choices_of
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import HeldTasks, TaskSource
from rollbook.backend.tasks.toolsets import load_tools
from rollbook.backend.tasks.trials import Check
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import column_in

MODEL_CONCURRENCY = 8
_COLUMNS_NAMED = 8
_NAME_A_SESSION = ("session_id", "env_id", "episode_id")
"""The attempts at one task would share a game if these came from its row."""


def plan_for(tasks: TaskPlan, episodes: int | None = None, **options: Any) -> Plan:
    """Plans every task, or the first `episodes` of them, or those that the option `task` names."""
    count = len(as_list(options.get("task"))) or min(tasks.size, episodes or tasks.size)
    return Plan(env=tasks.name, tasks=tasks, episodes=count, **options)


def on_one_side(sides: Sides, split: str, fields: Json) -> Json:
    """Returns a plan's fields with the tasks of one side: all, or the first `episodes`, or those that `task` names."""
    side, named = sides.of(split), as_list(fields.get("task"))
    if elsewhere := set(named).difference(side):
        raise RollbookError(f"The task '{min(elsewhere)}' is not on the side {split}.")
    return fields | {"task": named or side[: fields.get("episodes")], "about": ABOUT_A_SIDE[split]}


def share_budget(tasks: TaskPlan, budget: float | None) -> None:
    """Puts a run's graders and its user under the run's budget of money, in the place of an earlier run's."""
    judges = [split_name(each)[1] for each in [*tasks.graders, tasks.second_opinion] if calls_a_model(each)]
    for names, settings in ((judges, tasks.model), ([tasks.user], tasks.user_model)):
        if settings is None:
            continue
        settings.set_budget(budget)
        for name in names:
            settings.of(name.removeprefix("llm:")).need_price(name)


def check_run(plan: Plan, source: TaskSource) -> Check:
    if plan.tasks is None:
        return Check()
    if plan.task:
        # In one pass, since a file is searched from its start for each id.
        wanted = set(as_list(plan.task))
        found = {task.id: task for task in source if task.id in wanted}
        chosen = [found.get(task_id) or need_task(source, task_id) for task_id in as_list(plan.task)]
        source = HeldTasks(
            source.task_set, [task.model_copy(update={"number": at}) for at, task in enumerate(chosen)]
        )
    toolset, code = load_tools(plan.tasks)
    return check_tasks(
        source, plan.episodes, make_graders(plan.tasks, code), toolset, plan.tasks.tool_timeout
    )


def need_user_for(tasks: TaskPlan, source: TaskSource) -> None:
    """Refuses tasks that only a simulated user can open, in a run that has none."""
    if tasks.max_turns and not tasks.user:
        raise RollbookError(
            f"{named(TaskPlan, 'max_turns')} counts the turns of a simulated user. {add_a_user()}"
        )
    if tasks.user:
        return
    first = source.at(0)
    if first.scenario and not first.has_prompt and not is_url(tasks.tools):
        raise RollbookError(f"Each task of {tasks.name} {NEEDS_A_USER} {add_a_user()}")
    if isinstance(source, TaskFile) and "scenario" in source.roles:
        raise RollbookError(
            f"Only a simulated user is told '{source.roles['scenario']}', and the run has none. {add_a_user()}"
        )


def settle_reset(plan: Plan, source: TaskSource, server: EnvSpec) -> tuple[Json, list[str]]:
    """Returns the run's reset arguments with the columns that the server declares, and what to tell the user.

    Refuses a column that no task has, and tasks that have no prompt and send nothing.
    """
    roles, declared = _column_roles(source), _declared(server)
    session_key = server.dialect.session_key if server.dialect else ""
    sendable = {
        column: name for column, name in declared.items() if name not in (*_NAME_A_SESSION, session_key)
    }
    unasked, notes = _unasked(plan.given_reset, roles, sendable)
    sent = _columns_by_argument(plan.given_reset | unasked)
    unused = _unused(roles, _plain_names(sent))
    if sent:
        listed = ", ".join(f"{key}={_naming(column)}" for key, column in sent.items())
        notes += [f"Each reset is sent its task's {listed}.", *_empty_cells(source, sent, list(roles))]
    if unused and not declared:
        notes.append(
            f"Neither the server nor the model is sent: {_some(unused)}. "
            f"If the server's reset takes one, use {_reset_with(unused[0], unused[0])}."
        )
    if source.at(0).prompt or (plan.tasks and plan.tasks.user):
        notes += _about_unsent_columns(source, {*_plain_names(sent), plain(session_key)})
    elif sent:
        notes.append("The tasks have no prompt, so a model is shown only what the server says.")
    else:
        example = next(iter(unused or roles), "COLUMN")
        raise RollbookError(
            f"{plan.env}: no column is named like a prompt, and none is sent to the server. Name one with "
            f"{choice_of('prompt')}, or send one with {_reset_with(example, example)}. "
            f"The columns found are: {_some(list(roles))}."
        )
    return plan.reset | unasked, notes


def _unasked(given: Json, roles: dict[str, str], declared: dict[str, str]) -> tuple[Json, list[str]]:
    """Returns the arguments for the declared columns that the user left out, and a note if one is the reference."""
    arguments: Json = {}
    notes = []
    asked = _plain_names(_columns_by_argument(given))
    for column, role in roles.items():
        name = declared.get(plain(column))
        if not name or name in given or plain(column) in asked:
            continue
        if role == "reference":
            notes.append(
                f"The server's reset takes '{name}', but the reference is never sent unasked. "
                f"To send it, use {_reset_with(name, column)}."
            )
        else:
            arguments[name] = _naming(column)
    return arguments, notes


def _declared(server: EnvSpec) -> dict[str, str]:
    """Returns the reset arguments that a server declares, by their plain names."""
    return {plain(name): name for name in server.dialect.reset.names} if server.dialect else {}


def _column_roles(source: TaskSource) -> dict[str, str]:
    """Returns every column that some task fills, with its role if it has one."""
    roles: dict[str, str] = {}
    for task in source:
        for role, cells in task.role_cells.items():
            roles |= dict.fromkeys(cells, role)
        for column in task.columns:
            roles.setdefault(column, "choices" if column == "choices" and task.prompt else "")
    return roles


def _columns_by_argument(reset: Json) -> dict[str, str]:
    named = {key: column_in(value) for key, value in reset.items()}
    return {key: column for key, column in named.items() if column}


def _plain_names(sent: dict[str, str]) -> set[str]:
    return {plain(column.partition(".")[0]) for column in sent.values()}


def _unused(roles: dict[str, str], sent: set[str]) -> list[str]:
    """A column called `task_id` names the episode, but may well be meant for the server too."""
    return [
        column
        for column, role in roles.items()
        if plain(column) not in sent and (not role or (plain(column) == "taskid" and role not in sent))
    ]


def _empty_cells(source: TaskSource, sent: dict[str, str], known: list[str]) -> list[str]:
    """Says which arguments some tasks go without. Refuses one that all would."""
    empty: Counter[str] = Counter()
    for task in source:
        cells = cells_of(task)
        empty.update(key for key, column in sent.items() if value_of(cells, column) is None)
    name, size = source.task_set.name, source.task_set.size
    for key, count in empty.items():
        if count == size:
            raise RollbookError(
                f"The reset argument '{key}' takes the column '{sent[key]}', which no task of {name} has. "
                f"{suggest(sent[key], known or ['prompt', 'reference', 'id'])}"
            )
    return [
        f"'{sent[key]}' is empty in {count:,} of {size:,} tasks, whose reset is sent no '{key}'."
        for key, count in empty.items()
    ]


def _naming(column: str) -> str:
    return "{{ " + column + " }}"


def _reset_with(key: str, column: str) -> str:
    pair = f"{key}={_naming(column)}"
    return worded(f"--reset '{pair}'", f"{pair} in the box 'Reset arguments'")


def _some(columns: list[str]) -> str:
    return ", ".join(columns[:_COLUMNS_NAMED]) + (", …" if len(columns) > _COLUMNS_NAMED else "")


def _about_unsent_columns(source: TaskSource, sent: set[str]) -> list[str]:
    """Refuses prose that looks like part of the question and goes nowhere. A short value may be a setting."""
    leftovers = source.leftovers if isinstance(source, TaskFile) else None
    if leftovers is None:
        return []
    doubts = [doubt for doubt in leftovers.doubts if plain(doubt.columns[0].partition(".")[0]) not in sent]
    needed = [doubt for doubt in doubts if doubt.is_prose]
    if needed:
        column = needed[0].columns[0]
        stop = leftovers.stop(source.task_set.name, needed)
        raise RollbookError(
            f"{stop}\nOr send it to the server: {_reset_with(column.rpartition('.')[2], column)}"
        )
    return [
        f"To show '{doubt.columns[0]}' to the model, use {choices_of(leftovers.including([doubt]))}."
        for doubt in doubts
        if doubt.role
    ]


def calls_to_come(plan: Plan) -> str:
    least = plan.episodes * (plan.until_wins or plan.attempts)
    tries = f"{least:,} to {plan.total:,}" if least < plan.total else f"{least:,}"
    calls = "call" if plan.total == 1 else "calls"
    said = [f"{plural(plan.episodes, 'task')}, {tries} {'attempt' if plan.total == 1 else 'attempts'}."]
    if plan.agent:
        said.append(f"Each runs {plan.agent.program}, for up to {plan.agent.time_limit:g} s.")
    elif not is_model(plan.policy):
        said.append("No model plays them.")
    elif plan.tasks and plan.tasks.user:
        said.append(
            f"At least {plural(least, 'call')} of the model: one for each turn, and each use of a tool."
        )
    elif plan.tasks and plan.tasks.tools:
        said.append(f"At least {plural(least, 'call')} of the model, and one more for each use of a tool.")
    else:
        said.append(f"{tries} {calls} of the model, and one more for each reply that is empty or cut off.")
    if plan.tasks and is_model(plan.tasks.user):
        turns = plan.tasks.max_turns or DEFAULT_MAX_TURNS
        said.append(f"Up to {plural(turns, 'call')} of the simulated user in each attempt.")
    if judges := sum(map(calls_a_model, plan.tasks.graders if plan.tasks else [])):
        said.append(f"Up to {plural(judges * plan.total, 'call')} to grade them.")
    if plan.tasks and plan.tasks.second_opinion:
        said.append("One more call for each second opinion.")
    return " ".join(said)
