"""The part of `rollbook run` that reads and checks a task file."""

from dataclasses import replace
from pathlib import Path

import typer

from rollbook.backend.cli.common import existing_db, field_pairs, open_db, warn
from rollbook.backend.cli.model_options import BudgetFlags
from rollbook.backend.cli.task_options import TaskFlags, rubric_text
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.profiles.library import find_profile
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.holdout.sides import sides_of
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.models.roles import LIMITS, cast, cast_graders
from rollbook.backend.policies.registry import is_model
from rollbook.backend.review.episodes import count_episodes
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.task_runs import (
    MODEL_CONCURRENCY,
    calls_to_come,
    check_run,
    need_user_for,
    on_one_side,
    plan_for,
    settle_reset,
    share_budget,
)
from rollbook.backend.runs.tasks import task_ids
from rollbook.backend.scoring.grader_agreement import grader_agreement
from rollbook.backend.scoring.grading import calls_a_model, split_name
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.backend.tasks.check import NO_RULE_FITS, fitting_grader, has_references
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.toolsets import load_tools, resolve_tools
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import Run
from rollbook.db.library.tasks import count_solved
from rollbook.db.records import Json

NO_GRADER = "none"


def read_and_check(
    target: str, options: TaskFlags, endpoint: BudgetFlags, given: Json, profile: str | None
) -> tuple[Plan, TaskSource]:
    """`target` is a task file, the built-in set, or the server that `options.tasks` is played on."""
    if options.split == "validation":
        raise typer.BadParameter(
            "Only a dataset has a validation split: rollbook run --dataset NAME --split validation."
        )
    source, tasks = _read(target, options, given.get("timeout", 60), profile)
    choose_helpers(tasks, options, endpoint, given)
    need_user_for(tasks, source)
    if not (options.graders or tasks.graders):
        _choose_fitting_grader(source, tasks, bool(options.tools))
    given = with_defaults(tasks, given)
    if "task" in given:
        given = given | {"task": task_ids(given["task"], lambda name: source.find(name) is not None)}
    if options.split:
        with open_db() as db:
            sides = sides_of(db, source)
        given = on_one_side(sides, options.split, given)
        warn(sides.describe())
    plan = plan_for(tasks, **given)
    check_and_announce(plan, source, skip=options.skip_check)
    return plan, source


def choose_helpers(tasks: TaskPlan, options: TaskFlags, endpoint: BudgetFlags, given: Json) -> None:
    """Puts the graders and the simulated user that the command names in the place of those that the tasks have."""
    if options.user_url and not options.user:
        raise typer.BadParameter("--user-url is where a simulated user is served. Add --user llm:MODEL.")
    tasks.max_turns = options.max_turns or tasks.max_turns
    tasks.tool_timeout = options.tool_timeout or tasks.tool_timeout
    if options.graders:
        tasks.graders = [] if options.graders == [NO_GRADER] else list(options.graders)
        tasks.second_opinion, tasks.rubric = "", ""
    tasks.second_opinion = options.second_opinion or tasks.second_opinion
    tasks.rubric = rubric_text(options.rubric, options.rubric_file) or tasks.rubric
    limits = {name: value for name, value in endpoint.given().items() if name in LIMITS}
    with existing_db() as db:
        if options.graders or options.second_opinion or options.grader_url:
            access = {"base_url": options.grader_url, "key_variable": options.grader_key_variable}
            beside = _player(endpoint, given) if tasks.calls_a_model else None
            cast_graders(db, tasks, beside, **limits, **(access if options.grader_url else {}))
        if options.user:
            tasks.user, tasks.user_model = options.user, None
        if options.user and is_model(options.user):
            access = {"base_url": options.user_url, "key_variable": options.user_key_variable}
            beside = _player(endpoint, given)
            [tasks.user], tasks.user_model = cast(db, [tasks.user], beside=beside, **limits, **access)
    share_budget(tasks, endpoint.budget)


def _player(endpoint: BudgetFlags, given: Json) -> ModelSettings | None:
    """Returns the settings at whose endpoint a grader or a user is looked for, unless it has its own."""
    player: ModelSettings | None = given.get("model")
    if player is None:
        return replace(endpoint, budget=None).cast().settings
    return player.model_copy(update={"model": player.model or given.get("policy", "").removeprefix("llm:")})


def _choose_fitting_grader(source: TaskSource, tasks: TaskPlan, has_tools: bool) -> None:
    fitting = fitting_grader(source, load_tools(tasks).toolset, has_tools)
    if fitting:
        tasks.graders = [fitting]
        cause = "tasks" if fitting in ("state", "calls") else "references"
        warn(f"The {cause} call for the grader {fitting}. --grader chooses another, or {NO_GRADER}.")
    elif has_references(source):
        warn(f"{NO_RULE_FITS} Add --grader llm:MODEL to have a model judge them.")


def with_defaults(tasks: TaskPlan, given: Json) -> Json:
    if "policy" not in given and "agent" not in given:
        warn("Warning: with no --policy, `random` plays. For a model, add --policy llm:MODEL --base-url URL.")
    if is_model(given.get("policy")) or is_model(tasks.user):
        return {"concurrency": MODEL_CONCURRENCY} | given
    return given


def check_and_announce(plan: Plan, source: TaskSource, *, skip: bool) -> None:
    if not skip:
        check = check_run(plan, source)
        warn(*check.facts, *(f"Warning: {warning}" for warning in check.warnings))
        if check.faults:
            way_out = "Nothing was played. Correct the tasks, choose another --grader, or add --skip-check."
            raise RollbookError("\n".join([*check.faults, way_out]))
    warn(calls_to_come(plan))


def send_columns(game: Game) -> None:
    """Settles which columns the server's reset is sent, and says so."""
    if game.server_spec and game.tasks.source is not None:
        game.plan.reset, notes = settle_reset(game.plan, game.tasks.source, game.server_spec)
        warn(*notes)


def say_what_was_solved(db: Database, run: Run) -> None:
    at_the_limit = f"run:{run.id} meta.ended_by:max-turns"
    if run.plan["tasks"].get("user") and (cut := count_episodes(db, at_the_limit)):
        warn(
            f"Ended by --max-turns, and graded as they stood: {cut:,}. To read them: rollbook ls {at_the_limit}"
        )
    if not count_episodes(db, f"run:{run.id} outcome:solved,unsolved"):
        return
    solved, played = count_solved(db, run.id)
    can_train = solved and count_episodes(db, f"run:{run.id} success:true -split:held-out -split:validation")
    export = f"rollbook export --where 'run:{run.id} success:true' --per-instance 1 -o train.jsonl"
    way_on = f" For the best attempt at each: {export}" if can_train else ""
    warn(f"Solved at least once: {solved:,} of {plural(played, 'task')}.{way_on}")
    _say_what_is_doubtful(db, run)


def _say_what_is_doubtful(db: Database, run: Run) -> None:
    tasks, where = run.plan["tasks"], f"run:{run.id}"
    doubtful = count_episodes(db, f"{where} doubtful:true")
    if doubtful:
        warn(f"Doubtful verdicts: {doubtful:,}. To read them: rollbook ls {where} doubtful:true")
    warn(*(agreement.describe() for agreement in grader_agreement(db, where)))
    first = next(iter(tasks["graders"]), "")
    has_failed_texts = split_name(first)[1] == "contains" and count_episodes(db, f"{where} outcome:unsolved")
    if (doubtful or has_failed_texts) and not tasks.get("second_opinion") and not calls_a_model(first):
        which = "doubtful verdicts and failed short texts"
        command = f"rollbook grade {where} --grader {first} --second-opinion llm:MODEL --base-url URL"
        warn(f"To have a model decide {which}: {command}")


def _read(
    target: str, options: TaskFlags, timeout: float, profile: str | None
) -> tuple[TaskSource, TaskPlan]:
    if options.tasks and (options.tools or not is_url(target)):
        raise typer.BadParameter(
            "--tasks goes with a server's URL and no --tools: rollbook run URL --tasks FILE."
        )
    if target in BUILT_IN:
        if options.field or options.tools:
            raise typer.BadParameter(
                f"{target} has its own columns and tools, so it takes no --field or --tools."
            )
        return BUILT_IN[target]()
    if not options.tasks and (is_url(target) or target in ENVIRONMENTS):
        if options.split:
            raise typer.BadParameter(
                f"--split needs a task file. To play stored games of a side again: --where split:{options.split}"
            )
        raise typer.BadParameter(
            "--grader, --field, --tools and --user need a task file, alone or in --tasks FILE."
        )
    tools = target if options.tasks else _resolved(options.tools or "", timeout, profile)
    # A file that is refused must not leave a new database behind.
    with existing_db() as db:
        path, fields = options.tasks or Path(target), field_pairs(options.field or [])
        file = TaskFile(path, None, fields, options.encoding, db, is_url(tools), for_user=bool(options.user))
    if file.roles:
        warn(f"Columns: {', '.join(f'{role}={column}' for role, column in file.roles.items())}.")
    warn(*file.notes)
    return file, TaskPlan(**file.task_set._asdict(), tools=tools)


def _resolved(tools: str, timeout: float, profile: str | None) -> str:
    """A hand-written server may answer only in the dialect that its profile states."""
    if not (profile and is_url(tools)):
        return resolve_tools(tools, timeout)
    with open_db() as db:
        return resolve_tools(tools, timeout, find_profile(db, profile))
