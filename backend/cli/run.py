"""`rollbook run`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollbook.backend.cli import model_options, task_options
from rollbook.backend.cli.common import (
    DbOption,
    EncodingOption,
    NoSandboxOption,
    ProfileOption,
    open_db,
    warn,
)
from rollbook.backend.cli.foreground import play_in_foreground, report
from rollbook.backend.cli.profile import advise_on
from rollbook.db.errors import RollbookError

if TYPE_CHECKING:
    from rollbook.backend.runs.game import Game
    from rollbook.db.database import Database


_GO_WITH_RESUME = "--retry-errors --max-wait --timeout --api-key-env --grader-api-key-env --sampling --ray --no-sandbox --db"


def run(
    context: typer.Context,
    env: Annotated[
        str | None, typer.Argument(help="A name, a server's URL, a task file or module:Class.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="A name, llm:MODEL or python:module:function. [default: random]")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="How many starts. [default: 10, or every task]")
    ] = None,
    attempts: Annotated[int | None, typer.Option(min=1, help="Plays of each start. [default: 1]")] = None,
    until_wins: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop trying a task after N successes.")
    ] = None,
    tasks: Annotated[Path | None, typer.Option(metavar="FILE", help="Tasks to play on the server.")] = None,
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COLUMN", help="The column of prompt, reference, id, system or choices."),
    ] = None,
    tools: Annotated[
        str | None, typer.Option(metavar="MODULE_OR_URL", help="A Python module, or a tool server.")
    ] = None,
    graders: task_options.Graders = None,
    rubric: task_options.Rubric = None,
    rubric_file: task_options.RubricFile = None,
    grader_url: Annotated[
        str | None, typer.Option(help="An llm: grader's endpoint. [default: that of --base-url]")
    ] = None,
    grader_key_variable: Annotated[
        str | None, typer.Option("--grader-api-key-env", help="The variable with the key for --grader-url.")
    ] = None,
    encoding: EncodingOption = None,
    skip_check: Annotated[
        bool, typer.Option("--skip-check", help="Do not try the graders on the references first.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Start i has this seed plus i. [default: 0]")
    ] = None,
    task: Annotated[
        list[str] | None,
        typer.Option(help="A task's id, SPLIT/INDEX, SPLIT/* or a sentence. Repeat it for several."),
    ] = None,
    profile: ProfileOption = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A reset argument.")] = None,
    max_steps: Annotated[int | None, typer.Option(min=1, help="[default: the environment's, or 100]")] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Episodes at once. [default: 1, or 8 for a model on tasks]")
    ] = None,
    env_name: Annotated[str | None, typer.Option(help="The name to store a server's episodes under.")] = None,
    policy_name: Annotated[str | None, typer.Option(help="The name to store the policy under.")] = None,
    seat: Annotated[str | None, typer.Option(help="In a two-player game. [default: the second]")] = None,
    opponent: Annotated[str | None, typer.Option(help="The policy in the other seat.")] = None,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds to wait for a reply. [default: 60, or 600 for a model]")
    ] = None,
    model: model_options.Model = None,
    base_url: model_options.BaseUrl = None,
    api: model_options.Api = None,
    key_variable: model_options.KeyVariable = None,
    sampling: model_options.Sampling = None,
    token_budget: model_options.TokenBudget = None,
    retries: model_options.Retries = 2,
    max_wait: model_options.MaxWait = None,
    resume: Annotated[int | None, typer.Option(metavar="RUN", help="Play what this run still lacks.")] = None,
    retry_errors: Annotated[bool, typer.Option("--retry-errors", help="With --resume: errors too.")] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Play on this Ray cluster. `local` starts one.")
    ] = None,
    no_sandbox: NoSandboxOption = False,
    db: DbOption = None,
) -> None:
    """Play episodes and store them."""
    from rollbook.backend.analysis import reversals
    from rollbook.backend.envs.profiles.library import find_profile
    from rollbook.backend.runs.amendments import amend, need_same_sampling
    from rollbook.backend.runs.game import Game, submit
    from rollbook.backend.runs.plan import Plan, parse_pairs
    from rollbook.backend.runs.ray_cluster import check_spreadable, load_ray

    asked: dict[str, Any] = {
        "until_wins": until_wins,
        "policy": policy,
        "episodes": episodes,
        "attempts": attempts,
        "seed": seed,
        "task": task or None,
        "max_steps": max_steps,
        "concurrency": concurrency,
        "env_name": env_name,
        "policy_name": policy_name,
        "seat": seat,
        "opponent": opponent,
        "timeout": timeout,
    }
    given = {name: value for name, value in asked.items() if value is not None}
    about_tasks = any([tasks, field, tools, graders, rubric, rubric_file, grader_url, skip_check, encoding])
    if resume is not None:
        _refuse_replanning(context)
    if resume is None and grader_key_variable and not grader_url:
        raise typer.BadParameter("--grader-api-key-env names the key for --grader-url. Give that URL too.")
    if resume is None and (env is None or retry_errors):
        raise typer.BadParameter("Name an environment, as in `rollbook run blackjack`, or use --resume RUN.")
    if max_wait is not None:
        given["max_wait"] = max_wait
    try:
        if any(":" in name and not name.startswith("python:") for name in (policy, opponent) if name):
            limits = {"token_budget": token_budget, "retries": retries, "model": model, "timeout": timeout}
            given["model"] = model_options.model_settings(base_url, key_variable, sampling, api=api, **limits)
        given["reset"], sent = parse_pairs(reset or []), parse_pairs(sampling or [])
        has_tasks = env is not None and (about_tasks or _names_tasks(env))
        plan = Plan(env=env, **given) if env is not None and not has_tasks else None
    except RollbookError as error:
        raise typer.BadParameter(str(error)) from error
    source = None
    if env is not None and has_tasks:
        from rollbook.backend.cli.run_tasks import TaskOptions, read_and_check
        from rollbook.backend.scoring.grading import calls_a_model

        grading = task_options.grading(graders, rubric, rubric_file)
        if any(map(calls_a_model, grading.graders)):
            # Another endpoint is not sent the player's key.
            url, key, its_api = base_url, key_variable, api
            if grader_url:
                url, key, its_api = grader_url, grader_key_variable, None
            limits = {"token_budget": token_budget, "retries": retries, "timeout": timeout}
            grading.model = model_options.model_settings(url, key, None, api=its_api, **limits)
        plan, source = read_and_check(
            env, TaskOptions(tasks, field or [], tools, grading, skip_check, encoding, db), given
        )
    if ray:
        load_ray(ray)
        if plan:
            check_spreadable(plan)
    with open_db(db) as database:
        run_id = resume or 0
        if resume is not None:
            need_same_sampling(database, resume, sent)
            amend(database, resume, key_variable, grader_key_variable, timeout)
        if plan:
            plan.profile = find_profile(database, profile) if profile else None
            game = Game(plan, db=database, tasks=source)
            if tools and not game.spec.tools:
                raise RollbookError(
                    f"{tools} has no tools. To give it tasks: rollbook run {tools} --tasks FILE"
                )
            _check_prompt(game, database)
            run_id = submit(database, game)
        report(played := play_in_foreground(database, run_id, retry_errors, ray, max_wait, sent))
        for reversal in reversals.in_run(database, played):
            warn(reversals.with_command(reversal))
        if played.plan.get("tasks") and played.tally.scored:
            from rollbook.backend.cli.run_tasks import say_what_was_solved

            say_what_was_solved(database, played)


def _refuse_replanning(context: typer.Context) -> None:
    """Refuses by name whatever was typed that a resume does not honour, so that no flag is ever ignored."""
    honoured = _GO_WITH_RESUME.split()
    refused = []
    for parameter in context.command.params:
        flag = parameter.opts[0]
        source = context.get_parameter_source(parameter.name or "")
        if source and source.name == "COMMANDLINE" and flag not in ("--resume", *honoured):
            refused.append(flag if flag.startswith("--") else flag.upper())
    if refused:
        raise typer.BadParameter(
            f"--resume plays the run as it was planned, so it cannot take {', '.join(refused)}. "
            f"Start a new run for that. A resume takes only {', '.join(honoured)}."
        )


def _names_tasks(target: str) -> bool:
    """An environment's name comes before a file's. Any other name with an extension is treated as a file."""
    from rollbook.backend.envs.registry import ENVIRONMENTS
    from rollbook.backend.system.urls import is_url
    from rollbook.backend.tasks.built_in import SHOP

    if target in ENVIRONMENTS:
        return False
    looks_like_a_file = ":" not in target and bool(Path(target).suffix) and not is_url(target)
    return target == SHOP or os.path.exists(target) or looks_like_a_file


def _check_prompt(game: "Game", db: "Database") -> None:
    """Offer a profile, and say what is wrong with the prompt. At a terminal, a model's run then waits for a yes."""
    from rollbook.backend.core.environment import EnvError
    from rollbook.backend.envs.profiles.library import SHIPPED
    from rollbook.backend.runs.preview import first_request, is_model

    plan = game.plan
    is_paid = is_model(plan.policy) or is_model(plan.opponent)
    if not (plan.profile or (plan.url and (is_paid or (game.server_spec or game.own_spec).name in SHIPPED))):
        return
    try:
        request = first_request(plan, db=db, tasks=game.tasks.source)
    except EnvError:
        return  # The run waits for a busy server, and reports a fault in its usual way.
    advise_on(request, plan)
    if request.warnings and is_paid and sys.stdin.isatty():
        typer.confirm("Start the run anyway?", abort=True, err=True)
