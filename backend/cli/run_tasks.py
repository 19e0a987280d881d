"""The part of `rollbook run` that reads and checks a task file."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import typer

from rollbook.backend.cli.common import db_flag, field_pairs, open_db, warn
from rollbook.backend.cli.model_options import BudgetFlags
from rollbook.backend.cli.task_options import TaskFlags, rubric_text
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.profiles.library import find_profile
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.policies.registry import is_model
from rollbook.backend.review.episodes import count_episodes
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.task_runs import (
    MODEL_CONCURRENCY,
    calls_to_come,
    check_run,
    need_user_for,
    plan_for,
    settle_reset,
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
from rollbook.db.database import Database, locate
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import Run
from rollbook.db.library.tasks import count_solved
from rollbook.db.records import Json

NO_GRADER = "none"


def read_and_check(
    target: str, options: TaskFlags, endpoint: BudgetFlags, given: Json, profile: str | None
) -> tuple[Plan, TaskSource]:
    """`target` is a task file, the built-in set, or the server that `options.tasks` is played on."""
    graders, rubric = options.graders or [], rubric_text(options.rubric, options.rubric_file)
    is_judged = options.second_opinion or any(map(calls_a_model, graders))
    model = _settings(endpoint, options.grader_url, options.grader_key_variable) if is_judged else None
    if options.user_url and not options.user:
        raise typer.BadParameter("--user-url is where a simulated user is served. Add --user llm:MODEL.")
    source, tasks = _read(target, options, given.get("timeout", 60), profile)
    tasks.user, tasks.max_turns = options.user or tasks.user, options.max_turns
    tasks.tool_timeout = options.tool_timeout or tasks.tool_timeout
    if is_model(tasks.user):
        tasks.user_model = _settings(endpoint, options.user_url, options.user_key_variable)
    need_user_for(tasks, source)
    if graders:
        tasks.graders = [] if graders == [NO_GRADER] else graders
    elif not tasks.graders and (
        fitting := fitting_grader(source, load_tools(tasks).toolset, bool(options.tools))
    ):
        tasks.graders = [fitting]
        cause = "tasks" if fitting in ("state", "calls") else "references"
        warn(f"The {cause} call for the grader {fitting}. --grader chooses another, or {NO_GRADER}.")
    elif not tasks.graders and has_references(source):
        warn(f"{NO_RULE_FITS} Add --grader llm:MODEL to have a model judge them.")
    tasks.rubric, tasks.model, tasks.second_opinion = rubric, model, options.second_opinion or ""
    if is_model(given.get("policy")) or is_model(tasks.user):
        given = {"concurrency": MODEL_CONCURRENCY} | given
    if "policy" not in given and "agent" not in given:
        warn("Warning: with no --policy, `random` plays. For a model, add --policy llm:MODEL --base-url URL.")
    if "task" in given:
        given = given | {"task": task_ids(given["task"], lambda name: source.find(name) is not None)}
    plan = plan_for(tasks, **given)
    if not options.skip_check:
        check = check_run(plan, source)
        warn(*check.facts, *(f"Warning: {warning}" for warning in check.warnings))
        if check.faults:
            way_out = "Nothing was played. Correct the tasks, choose another --grader, or add --skip-check."
            raise RollbookError("\n".join([*check.faults, way_out]))
    warn(calls_to_come(plan))
    return plan, source


def _settings(endpoint: BudgetFlags, url: str | None, key_variable: str | None) -> ModelSettings | None:
    """Returns those of a grader or a user. It gets none of the player's sampling, and at its own URL not its key."""
    if url:
        endpoint = replace(endpoint, base_url=url, key_variable=key_variable, api=None)
    return replace(endpoint, sampling=None).settings()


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
    export = f"rollbook export --where 'run:{run.id} success:true' --per-instance 1 -o train.jsonl"
    way_on = f" For the best attempt at each: {export}" if solved else ""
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
        raise typer.BadParameter(
            "--grader, --field, --tools and --user need a task file, alone or in --tasks FILE."
        )
    tools = target if options.tasks else _resolved(options.tools or "", timeout, profile)
    # A file that is refused must not leave a new database behind.
    with open_db() if locate(db_flag.get()).exists() else nullcontext() as db:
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
