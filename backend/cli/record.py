"""`rollbook record`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollbook.backend.cli import task_options
from rollbook.backend.cli.common import EncodingOption, HostOption, NoSandboxOption, open_db, say, warn
from rollbook.backend.cli.flags import typed
from rollbook.backend.cli.foreground import leaving_ctrl_c, stopping_on_signals
from rollbook.backend.core.job_options import RecordingOptions, RunOptions, ToolOptions
from rollbook.backend.core.limits import QUIET_SECONDS, RECORDER_PORT
from rollbook.backend.core.wording import plural
from rollbook.db.errors import RollbookError

if TYPE_CHECKING:
    from rollbook.backend.recording.proxy.job import Recording
    from rollbook.backend.recording.proxy.settings import RecordingSettings
    from rollbook.db.jobs import JobState

_ALWAYS = ("upstream", "host", "port", "name", "db")
_TO_RESUME = (
    *("command", "resume", "retry_errors", "upstream", "host", "port", "timeout", "concurrency"),
    *("tool_timeout", "grader_key_variable", "no_sandbox", "db"),
)


@dataclass
class AttemptFlags:
    """These are named like those of `rollbook run`, and do the same."""

    tasks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run the command for each task, and grade it.")
    ] = None
    split: Annotated[Literal["train", "held-out"] | None, "Only this side of the tasks."] = None
    episodes: Annotated[int | None, typer.Option(min=1, help="Only the first N tasks.")] = None
    task: Annotated[list[str] | None, "A task's id. Repeat it for several."] = None
    attempts: Annotated[int | None, RunOptions] = None
    until_wins: Annotated[int | None, RunOptions] = None
    concurrency: Annotated[int | None, RunOptions] = None
    policy_name: Annotated[str | None, "The name to store the agent under. [default: agent:SCRIPT]"] = None
    field: task_options.Fields = None
    graders: task_options.Graders = None
    second_opinion: task_options.SecondOpinion = None
    rubric: task_options.Rubric = None
    rubric_file: task_options.RubricFile = None
    grader_url: Annotated[str | None, "An llm: grader's endpoint. [default: the upstream]"] = None
    grader_key_variable: Annotated[
        str | None, typer.Option("--grader-api-key-env", help="The variable with that endpoint's key.")
    ] = None
    tool_timeout: Annotated[float | None, ToolOptions] = None
    encoding: EncodingOption = None
    skip_check: Annotated[bool, "Do not try the graders on the references first."] = False
    resume: Annotated[int | None, typer.Option(metavar="RUN", help="Run what this run still lacks.")] = None
    retry_errors: Annotated[bool, "With --resume: void attempts too."] = False


def record(
    context: typer.Context,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="An agent to run and record.")
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The provider's base URL, as its own client takes it.")
    ] = None,
    host: HostOption = "127.0.0.1",
    port: Annotated[int | None, RecordingOptions, "8600, or 0 with a command"] = None,
    name: Annotated[
        str | None,
        typer.Option(
            metavar="ENV", help="The environment to store episodes under. [default: recorded, or the tasks']"
        ),
    ] = None,
    quiet: Annotated[float, RecordingOptions] = QUIET_SECONDS,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The command's time limit. [default: none, or 600 for a task]"),
    ] = None,
    *,
    over_tasks: AttemptFlags,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Record any agent's model calls as episodes. Point its base URL here, or give its command after --."""
    from rollbook.backend.recording.proxy.settings import DEFAULT_NAME, RecordingSettings

    _check_flags(context, bool(command), over_tasks)
    if upstream is None and over_tasks.resume is None:
        raise typer.BadParameter("Give --upstream: the base URL that your agent calls now.")
    if timeout is not None and not 0 < timeout <= 86_400:
        raise typer.BadParameter("--timeout takes seconds: more than 0, and at most 86400.")
    if port is None:
        port = 0 if command else RECORDER_PORT
    if command and (over_tasks.tasks or over_tasks.resume is not None):
        from rollbook.backend.cli.record_tasks import record_tasks

        record_tasks(context, command, over_tasks, host, port)
        return
    name = DEFAULT_NAME if name is None else name
    settings = RecordingSettings(upstream=upstream or "", host=host, port=port, name=name, quiet=quiet)
    if command:
        _record_command(settings, command, timeout)
    else:
        _record_calls(settings)


def _check_flags(context: typer.Context, has_command: bool, over_tasks: AttemptFlags) -> None:
    """Refuses by name whatever was typed that would not be honoured, so that no flag is ever ignored."""
    given = {each.name: each.opts[0] for each in context.command.params if each.name in typed(context)}
    given.pop("command", None)

    def refuse_all_but(honoured: tuple[str, ...], why: str) -> None:
        refused = [flag for name, flag in given.items() if name not in honoured]
        if refused:
            raise typer.BadParameter(why.format(", ".join(refused)))

    if not has_command:
        refuse_all_but((*_ALWAYS, "quiet"), "With {}, end the line with -- COMMAND: the agent to run.")
    elif "quiet" in given:
        raise typer.BadParameter("A command's try ends when it exits, so it takes --timeout and no --quiet.")
    elif over_tasks.resume is not None:
        refuse_all_but(_TO_RESUME, "--resume goes on with the run as it was planned, so leave out {}.")
    elif over_tasks.retry_errors:
        raise typer.BadParameter("--retry-errors goes with --resume RUN.")
    elif over_tasks.tasks is None:
        refuse_all_but((*_ALWAYS, "timeout"), "With {}, give --tasks FILE too.")


def _record_calls(settings: "RecordingSettings") -> None:
    from rollbook.backend.recording.proxy.job import Recording
    from rollbook.backend.system import token
    from rollbook.db.records.cut_prompts import WAY_OUT

    told: set[str] = set()

    def tell_news(_: "JobState") -> None:
        counts = recording.counts
        if counts.cut_prompts and WAY_OUT not in told:
            told.add(WAY_OUT)
            warn(f"The server cut a prompt short, so its reply will not be trained on. {WAY_OUT}")
        for what, cause in (("was not recorded", counts.last_loss), ("got no reply", counts.last_failure)):
            if cause and cause not in told and len(told) < 100:
                told.add(cause)
                warn(f"A call {what}: {cause.rstrip('.')}.")

    with open_db() as database:
        recording = Recording(database, settings)
        base = recording.url + ("/t/$ROLLBOOK_TOKEN" if token.is_set() else "")
        with stopping_on_signals(recording.waiter.stop):
            say(f"Recording run {recording.run_id} at {recording.url}")
            warn(f"Start your agent with OPENAI_BASE_URL={base}/v1 or ANTHROPIC_BASE_URL={base}")
            warn("Ctrl-C stops, and ends the open episodes.")
            recording.run(tell_news)
        say(_summary(recording))


def _record_command(settings: "RecordingSettings", words: list[str], time_limit: float | None) -> None:
    """Stdout is the command's own, and nothing is said while it has the terminal."""
    from rollbook.backend.agents.attended import AttendedRecording
    from rollbook.backend.agents.command import NO_CALL, Command, describe_exit

    command = Command(words)
    with open_db() as database:
        recording = AttendedRecording(database, settings, command, time_limit)
        with stopping_on_signals(recording.waiter.stop), leaving_ctrl_c():
            warn(f"Recording run {recording.run_id} at {recording.url}, in the session {recording.session}")
            recording.run()
        warn(_summary(recording))
    faults = []
    if recording.is_late:
        faults.append(f"The command was stopped at its time limit of {time_limit:g} s.")
    elif recording.exit_code is None:
        faults.append("The command was stopped.")
    elif recording.exit_code:
        faults.append(describe_exit(recording.exit_code))
    counts = recording.counts
    if not counts.calls:
        faults.append("No call was recorded." if counts.failed or counts.lost else NO_CALL)
    if faults:
        raise RollbookError(" ".join(faults))


def _summary(recording: "Recording") -> str:
    """Says what was not recorded, and raises the recording's own fault."""
    from rollbook.backend.review.episodes import count_episodes

    warn(*recording.counts.remarks())
    if recording.error:
        raise recording.error
    episodes = count_episodes(recording.db, f"run:{recording.run_id}")
    return (
        f"Run {recording.run_id}: {plural(recording.counts.calls, 'call')} in {plural(episodes, 'episode')}."
    )
