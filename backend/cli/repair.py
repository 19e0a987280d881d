"""`rollbook repair`."""

from typing import Annotated

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import Terms, filter_from, open_db, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.backend.core.wording import plural
from rollbook.backend.llm.advice import with_flags
from rollbook.db.errors import RollbookError

LISTED_EPISODES = 20


def repair(
    policy: Annotated[str, "Who plays on, such as llm:MODEL."],
    terms: Terms = None,
    takeover: Annotated[
        bool, "Aim at a win at the least cost. Only the policy's own steps are trained on."
    ] = False,
    tries: Annotated[int | None, "The most branches from one step, or of one takeover. [default: 4]"] = None,
    max_branches: Annotated[int | None, "Stop after this many in all."] = None,
    check: Annotated[bool, "Show the cost, and play nothing."] = False,
    yes: Annotated[bool, "Call your own tools again without asking."] = False,
    url: Annotated[str | None, "Replay on this server, not on each episode's own."] = None,
    concurrency: Annotated[int | None, "Episodes at once. [default: 4 for a model]"] = None,
    model: model_options.Model = None,
    *,
    endpoint: model_options.BudgetFlags,
) -> None:
    """Let a policy win lost episodes: from the step that lost each, or with --takeover from part-way."""
    from rollbook.backend.core.json_values import without_nulls
    from rollbook.backend.play.repair import Repairing, RepairPlan

    limits = without_nulls({"tries": tries, "max_branches": max_branches, "concurrency": concurrency})
    [policy], settings = endpoint.cast([policy], model)
    plan = RepairPlan(
        policy=policy,
        model=settings,
        url=url,
        takeover=takeover,
        replay_tools=True,
        imports_code=True,
        max_wait=endpoint.wait,
        **limits,
    )
    with open_db() as database:
        job = Repairing(database, filter_from(terms), plan)
        job.need_ready()
        warn(f"{job.budget()} {job.tools_question()}".strip())
        if check:
            return
        if job.own_tools and not yes:
            typer.confirm("Go on? --yes agrees without asking.", abort=True, err=True)
        state = run_in_foreground(job, "Repairing", job.total)
    for episode_id, diagnosis in sorted(job.found.diagnosed.items())[:LISTED_EPISODES]:
        repaired = f" The repair is episode {diagnosis.repair}." if diagnosis.repair else ""
        say(f"Episode {episode_id}: {diagnosis.said}{repaired}")
    if len(job.found.diagnosed) > LISTED_EPISODES:
        say(f"And {len(job.found.diagnosed) - LISTED_EPISODES:,} more, which `rollbook show ID` explains.")
    for episode_id, trouble in sorted(job.found.troubles.items())[:LISTED_EPISODES]:
        say(f"Episode {episode_id}: {with_flags(trouble)}")
    for reason, count in job.found.skipped.most_common():
        say(f"Left alone because {reason}: {plural(count, 'episode')}.")
    say(job.found.summary())
    if state.status != "finished":
        raise RollbookError(f"{job.message} The same command goes on from here.")
    if not job.found.diagnosed:
        raise typer.Exit(1)
