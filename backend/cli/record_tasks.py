"""The part of `rollbook record` that runs a command over a task file."""

from contextlib import closing
from typing import TYPE_CHECKING

import typer

from rollbook.backend.agents.command import Command
from rollbook.backend.agents.job import Attempting, plan_of
from rollbook.backend.cli.common import open_db, warn
from rollbook.backend.cli.flags import typed
from rollbook.backend.cli.foreground import report, run_in_foreground
from rollbook.backend.cli.model_options import BudgetFlags
from rollbook.backend.cli.run_tasks import read_and_check, say_what_was_solved
from rollbook.backend.cli.task_options import TaskFlags
from rollbook.backend.llm.settings import normal_url
from rollbook.backend.recording.proxy.server import ProxyServer
from rollbook.backend.recording.proxy.settings import RecordingSettings
from rollbook.backend.runs.amendments import amend
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import AgentPlan, Plan
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.toolsets import loading_once
from rollbook.db.database import Database
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import get_run, replace_plan
from rollbook.db.records import Json

if TYPE_CHECKING:
    from rollbook.backend.cli.record import AttemptFlags

_OF_THE_PLAN = ("episodes", "task", "attempts", "until_wins", "concurrency", "policy_name")


def record_tasks(
    context: typer.Context, words: list[str], flags: "AttemptFlags", host: str, port: int
) -> None:
    command, given = Command(words), typed(context)
    command.check_placeholder()
    if flags.tool_timeout is not None and not 0 < flags.tool_timeout <= 86_400:
        raise typer.BadParameter("--tool-timeout takes seconds: more than 0, and at most 86400.")
    context.with_resource(loading_once())
    source = None
    if flags.resume is None:
        plan, source = _new_plan(command, flags, given)
    database = context.with_resource(open_db())
    if flags.resume is not None:
        plan = _amended_plan(database, flags.resume, command, given)
    assert plan.agent is not None
    settings = RecordingSettings(upstream=plan.agent.upstream, host=host, port=port)
    server = context.with_resource(closing(ProxyServer(settings)))
    run_id = flags.resume or submit(database, Game(plan, db=database, tasks=source))
    job = Attempting(database, run_id, plan, command, server, flags.retry_errors)
    if run_in_foreground(job, f"Run {run_id}", plan.total).status == "finished":
        catch_up(database)
    warn(*job.counts.remarks())
    run = get_run(database, run_id)
    report(database, run)
    if run.tally.scored:
        say_what_was_solved(database, run)


def _new_plan(command: Command, flags: "AttemptFlags", given: Json) -> tuple[Plan, TaskSource]:
    if str(flags.tasks) in BUILT_IN:
        raise typer.BadParameter(f"{flags.tasks} needs its own tools, which a command cannot be given.")
    limit = {"time_limit": given["timeout"]} if "timeout" in given else {}
    upstream = normal_url(given["upstream"])
    agent = AgentPlan(upstream=upstream, program=command.name, fingerprint=command.fingerprint, **limit)
    planned = {"policy_name": f"agent:{command.name}", "agent": agent, "env_name": given.get("name")}
    planned |= {name: getattr(flags, name) for name in _OF_THE_PLAN if name in given}
    shared = vars(flags).keys() & vars(TaskFlags()).keys() - {"tasks"}
    options = TaskFlags(**{name: getattr(flags, name) for name in shared})
    endpoint = BudgetFlags(base_url=upstream, key_variable=flags.grader_key_variable)
    return read_and_check(str(flags.tasks), options, endpoint, planned, None)


def _amended_plan(db: Database, run_id: int, command: Command, given: Json) -> Plan:
    """Stores what a resume may change: how the run is carried out, and not what it measures."""
    agent = plan_of(db, run_id).agent
    assert agent is not None
    if agent.fingerprint != command.fingerprint:
        raise RollbookError(
            f"Run {run_id} began with another command, which ran {agent.program}. Give the same words, though "
            "a key among them may differ. For another command, start a new run."
        )
    amend(db, run_id, None, given.get("grader_key_variable"), None, tool_timeout=given.get("tool_timeout"))
    stored = get_run(db, run_id).plan
    stored["concurrency"] = given.get("concurrency", stored["concurrency"])
    stored["agent"]["time_limit"] = given.get("timeout", agent.time_limit)
    stored["agent"]["upstream"] = normal_url(given.get("upstream", agent.upstream))
    plan = Plan.model_validate(stored)
    replace_plan(db, run_id, stored)
    return plan
