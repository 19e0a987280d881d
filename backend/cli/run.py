"""`rollbook run`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import NoSandboxOption, ProfileOption, open_db, say, warn
from rollbook.backend.cli.flags import typed
from rollbook.backend.cli.foreground import play_in_foreground, report
from rollbook.backend.cli.profile import advise_on
from rollbook.backend.cli.task_options import TaskFlags
from rollbook.backend.core.job_options import RunOptions
from rollbook.backend.core.wording import plural
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

if TYPE_CHECKING:
    from rollbook.backend.runs.game import Game
    from rollbook.backend.runs.plan import Plan
    from rollbook.backend.tasks.sources import TaskSource
    from rollbook.db.database import Database
    from rollbook.db.jobs.runs import Run


_GO_WITH_RESUME = (
    "--retry-errors --max-wait --timeout --tool-timeout --api-key-env --grader-api-key-env --user-api-key-env "
    "--sampling --ray --no-sandbox --db"
)


def run(
    context: typer.Context,
    env: Annotated[
        str | None, typer.Argument(help="A name, a server's URL, a task file or module:Class.")
    ] = None,
    policy: Annotated[str | None, "A name, llm:MODEL or python:module:function. [default: random]"] = None,
    episodes: Annotated[int | None, RunOptions, "10 or so, or every task"] = None,
    attempts: Annotated[int | None, RunOptions] = None,
    until_wins: Annotated[int | None, RunOptions] = None,
    *,
    where: Annotated[
        str | None,
        typer.Option(metavar="FILTER", help="Play the tasks of these episodes again, as their runs did."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Play a --split of this dataset.")
    ] = None,
    about_tasks: TaskFlags,
    seed: Annotated[int | None, RunOptions] = None,
    task: Annotated[
        list[str] | None, "A task's id, all, SPLIT/INDEX, SPLIT/* or a sentence. Repeat it for several."
    ] = None,
    profile: ProfileOption = None,
    reset: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A reset argument. {{ COLUMN }} takes each task's."),
    ] = None,
    max_steps: Annotated[int | None, RunOptions] = None,
    concurrency: Annotated[int | None, RunOptions, "1, or 8 for a model on tasks"] = None,
    env_name: Annotated[str | None, RunOptions] = None,
    policy_name: Annotated[str | None, "The name to store the policy under."] = None,
    seat: Annotated[str | None, "In a two-player game. [default: the second]"] = None,
    opponent: Annotated[str | None, "The policy in the other seat."] = None,
    timeout: Annotated[float | None, "Seconds to wait for a reply. [default: 60, or 600 for a model]"] = None,
    model: model_options.Model = None,
    endpoint: model_options.BudgetFlags,
    resume: Annotated[int | None, typer.Option(metavar="RUN", help="Play what this run still lacks.")] = None,
    retry_errors: Annotated[bool, "With --resume: void episodes too."] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Play on this Ray cluster. `local` starts one.")
    ] = None,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Play episodes and store them."""
    from rollbook.backend.envs.profiles.library import find_profile
    from rollbook.backend.runs.amendments import amend, need_same_sampling, refuse_agent
    from rollbook.backend.runs.plan import Plan, parse_pairs
    from rollbook.backend.runs.ray_cluster import check_spreadable, load_ray
    from rollbook.backend.runs.tasks import whole_rounds
    from rollbook.db.jobs.runs import get_run

    # A flag that is named like a field of the plan gives that field, except for these.
    planned = Plan.model_fields.keys() - {"env", "model", "tasks", "profile"}
    given = {name: value for name, value in typed(context).items() if name in planned}
    if resume is not None:
        _refuse_replanning(context)
    elif [env, where, dataset].count(None) != 2 or retry_errors:
        raise typer.BadParameter(
            "Name an environment, as in `rollbook run blackjack`, or use one of --where FILTER, --dataset NAME "
            "and --resume RUN."
        )
    _check_task_flags(about_tasks, is_resume=resume is not None)
    with _as_bad_parameter():
        given["reset"], sent = parse_pairs(reset or []), parse_pairs(endpoint.sampling or [])
        has_tasks = env is not None and (any(astuple(about_tasks)) or _names_tasks(env))
        if any(map(_is_a_model, (policy, opponent))):
            endpoint.check()
    given |= _players(endpoint, policy, opponent, model)
    plans: list[tuple[Plan, TaskSource | None]] = []
    if resume is None and (has_tasks or env is None):
        from rollbook.backend.tasks.toolsets import loading_once

        context.with_resource(loading_once())
    if env is not None and has_tasks:
        from rollbook.backend.cli.run_tasks import read_and_check

        plans = [read_and_check(env, about_tasks, endpoint, given, profile)]
    elif env is not None:
        with _as_bad_parameter():
            plans = [(Plan(env=env, **given), None)]
    if ray:
        load_ray(ray)
        for plan, _ in plans:
            check_spreadable(plan)
    with open_db() as database:
        options = {"retry_errors": retry_errors, "ray": ray, "max_wait": endpoint.max_wait, "sampling": sent}
        if resume is not None:
            refuse_agent(get_run(database, resume))
            need_same_sampling(database, resume, sent)
            keys = endpoint.key_variable, about_tasks.grader_key_variable
            amend(database, resume, *keys, timeout, about_tasks.user_key_variable, about_tasks.tool_timeout)
            _play(database, resume, options)
        elif env is None:
            from rollbook.backend.cli.run_again import plan_again

            plans = plan_again(database, where, dataset, about_tasks, endpoint, given)
        for plan, _ in plans:
            if profile:
                plan.profile = find_profile(database, profile)
            if episodes is None and plan.task and not plan.tasks:
                plan.episodes = whole_rounds(plan)
        seeded = [(each, source) for plan, source in plans for each in plan.for_each_seed()]
        if len(seeded) > len(plans):
            warn(
                f"The model was trained with {len(seeded) // len(plans)} seeds, and each plays a run of its own."
            )
        games = [_prepare(database, plan, source, about_tasks.tools) for plan, source in seeded]
        run_ids = _play_in_turn(database, games, options, endpoint.budget)
        if len(seeded) > len(plans):
            _report_seeds(database, run_ids)


def _play_in_turn(db: "Database", games: list["Game"], options: Json, budget: float | None) -> list[int]:
    """Returns the ids of the runs, which share the command's budget."""
    from rollbook.backend.runs.game import submit

    run_ids = []
    for done, game in enumerate(games):
        started = done
        try:
            if done and budget is not None:
                game.plan.limit_cost(budget)
            run_id, started = submit(db, game), done + 1
            cost = _play(db, run_id, options).job.cost
        except RollbookError as error:
            waiting = sum(later.plan.episodes for later in games[started:]) if started else 0
            if not waiting:
                raise
            if game.plan.model and game.plan.model.served and game.plan.model.served.seed is not None:
                raise RollbookError(
                    f"{error}\nNot started, and not played by a resume: {plural(len(games) - started, 'run')}, "
                    "of other seeds or tasks. For all of them, give this command again."
                ) from None
            raise RollbookError(
                f"{error}\nThe runs of the other {plural(waiting, 'task')} were not started. "
                "A resume does not play those, so give them a command of their own."
            ) from None
        budget = None if budget is None else budget - cost
        run_ids.append(run_id)
    return run_ids


def _report_seeds(db: "Database", run_ids: list[int]) -> None:
    from rollbook.backend.analysis.tasks import task_stats

    for stats in task_stats(db, f"run:{','.join(map(str, run_ids))}"):
        fair = stats.unseen.stats if stats.unseen else stats
        noun = f"{stats.unseen.kind} task" if stats.unseen else "task"
        if said := fair.describe_seeds(noun):
            say(said)


@contextmanager
def _as_bad_parameter() -> Iterator[None]:
    try:
        yield
    except RollbookError as error:
        raise typer.BadParameter(str(error)) from error


def _check_task_flags(flags: TaskFlags, *, is_resume: bool) -> None:
    if not is_resume and flags.grader_key_variable and not flags.grader_url:
        raise typer.BadParameter("--grader-api-key-env names the key for --grader-url. Give that URL too.")
    if not is_resume and flags.user_key_variable and not flags.user_url:
        raise typer.BadParameter("--user-api-key-env names the key for --user-url. Give that URL too.")
    if flags.tool_timeout is not None and not 0 < flags.tool_timeout <= 86_400:
        raise typer.BadParameter("--tool-timeout takes seconds: more than 0, and at most 86400.")


def _is_a_model(name: str | None) -> bool:
    """A plug-in's kind of policy may call a model too."""
    return name is not None and ":" in name and not name.startswith("python:")


def _players(
    endpoint: model_options.BudgetFlags, policy: str | None, opponent: str | None, model: str | None
) -> Json:
    """Returns the fields of a plan that name its models and hold their settings."""
    named = {role: name for role, name in (("policy", policy), ("opponent", opponent)) if name}
    if not any(map(_is_a_model, named.values())):
        if endpoint.price:
            raise typer.BadParameter("--price is that of the model which plays. Add --policy llm:MODEL.")
        return {}
    names, settings = endpoint.cast(list(named.values()), model)
    return dict(zip(named, names, strict=True)) | {"model": settings}


def _prepare(db: "Database", plan: "Plan", source: "TaskSource | None", tools: str | None) -> "Game":
    from rollbook.backend.runs.costs import estimate
    from rollbook.backend.runs.game import Game

    game = Game(plan, db=db, tasks=source)
    if tools and not game.spec.tools:
        raise RollbookError(f"{tools} has no tools. To give it tasks: rollbook run {tools} --tasks FILE")
    if plan.tasks:
        from rollbook.backend.cli.run_tasks import send_columns

        send_columns(game)
    warn(*filter(None, [estimate(db, plan, tasks=source)]))
    _check_prompt(game, db)
    return game


def _play(db: "Database", run_id: int, options: Json) -> "Run":
    from rollbook.backend.analysis import reversals

    played = play_in_foreground(db, run_id, **options)
    report(db, played)
    warn(*map(reversals.with_command, reversals.in_run(db, played.id, played.env)))
    if played.plan.get("tasks") and played.tally.scored:
        from rollbook.backend.cli.run_tasks import say_what_was_solved

        say_what_was_solved(db, played)
    return played


def _refuse_replanning(context: typer.Context) -> None:
    """Refuses by name whatever was typed that a resume does not honour, so that no flag is ever ignored."""
    honoured = _GO_WITH_RESUME.split()
    given = [parameter.opts[0] for parameter in context.command.params if parameter.name in typed(context)]
    refused = ["ENV" if flag == "env" else flag for flag in given if flag not in ("--resume", *honoured)]
    if refused:
        raise typer.BadParameter(
            f"--resume plays the run as it was planned, so it cannot take {', '.join(refused)}. "
            f"Start a new run for that. A resume takes only {', '.join(honoured)}."
        )


def _names_tasks(target: str) -> bool:
    """An environment's name comes before a file's. Any other name with an extension is treated as a file."""
    from rollbook.backend.envs.registry import ENVIRONMENTS
    from rollbook.backend.system.urls import is_url
    from rollbook.backend.tasks.built_in import BUILT_IN

    if target in ENVIRONMENTS:
        return False
    looks_like_a_file = ":" not in target and bool(Path(target).suffix) and not is_url(target)
    return target in BUILT_IN or os.path.exists(target) or looks_like_a_file


def _check_prompt(game: "Game", db: "Database") -> None:
    """Offer a profile, and say what is wrong with the prompt. At a terminal, a model's run then waits for a yes."""
    from rollbook.backend.core.environment import EnvError, Refused
    from rollbook.backend.envs.profiles.library import SHIPPED
    from rollbook.backend.policies.registry import is_model
    from rollbook.backend.runs.game import need_known_actions

    plan, spec = game.plan, game.server_spec or game.own_spec
    is_paid = is_model(plan.policy) or is_model(plan.opponent)
    if not (plan.profile or (plan.url and (is_paid or spec.dialect or spec.name in SHIPPED))):
        return
    # Only now, since a run of a built-in environment would wait for the HTTP clients to load.
    from rollbook.backend.runs.preview import first_request
    from rollbook.backend.runs.server_info import can_choose_task, describe_dialect

    if spec.name not in SHIPPED or plan.profile:
        need_known_actions(game.spec, plan)
    try:
        request = first_request(plan, db=db, tasks=game.tasks.source)
    except Refused:
        raise
    except EnvError:
        # The run waits for a busy server, and reports a fault in its usual way.
        warn(*filter(None, [describe_dialect(spec)]))
        return
    advise_on(request, plan, warns=is_paid or plan.profile is not None or not spec.dialect)
    if spec.dialect and len(spec.tasks) > 1 and can_choose_task(spec) and not (plan.task or plan.tasks):
        warn("The server chooses the task. To play each of those that it lists, add --task all.")
    if request.warnings and is_paid and sys.stdin.isatty():
        typer.confirm("Start the run anyway?", abort=True, err=True)
