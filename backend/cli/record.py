"""`rollbook record`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import HostOption, open_db, say, warn
from rollbook.backend.cli.foreground import stopping_on_signals
from rollbook.backend.core.wording import plural

if TYPE_CHECKING:
    from rollbook.db.jobs import JobState


def record(
    upstream: Annotated[
        str, typer.Option(metavar="URL", help="The provider's base URL, as its own client takes it.")
    ],
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8600,
    name: Annotated[
        str, typer.Option(metavar="ENV", help="The environment to store episodes under.")
    ] = "recorded",
    quiet: Annotated[
        float, typer.Option(metavar="SECONDS", help="End an episode after so long without a call.")
    ] = 600,
) -> None:
    """Record any agent's model calls as episodes. Point its base URL here."""
    from rollbook.backend.recording.proxy.job import Recording
    from rollbook.backend.recording.proxy.settings import RecordingSettings
    from rollbook.backend.system import token
    from rollbook.db.jobs.runs import get_run
    from rollbook.db.records.cut_prompts import WAY_OUT

    settings = RecordingSettings(upstream=upstream, host=host, port=port, name=name, quiet=quiet)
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
        warn(*recording.counts.remarks())
        if recording.error:
            raise recording.error
        episodes = get_run(database, recording.run_id).tally.episodes
    say(f"Run {recording.run_id}: {plural(recording.counts.calls, 'call')} in {plural(episodes, 'episode')}.")
