"""The options of jobs that a command and a page both offer. The jobs' own models inherit them.

They stand apart from those, so that a command can list its flags without importing what it runs.
"""

import operator

from pydantic import BaseModel, ConfigDict

from rollbook.backend.core import limits
from rollbook.backend.core.options import option
from rollbook.db.records import MAX_INTEGER

_DAY = 86_400


class Options(BaseModel):
    # Every command imports these classes, and few use them.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class JobOptions(Options):
    max_wait: float = option(
        limits.DEFAULT_MAX_WAIT,
        "Longest wait (s)",
        "How long to wait for a model or a server that is down, or at its rate limit.",
        ge=0,
        le=limits.LONGEST_MAX_WAIT,
        metavar="SECONDS",
    )


class RunOptions(JobOptions):
    episodes: int = option(10, "Episodes", "How many starts, or tasks, are played.", ge=1)
    attempts: int = option(1, "Attempts", "How often each start or task is played.", ge=1)
    until_wins: int | None = option(
        None, "Until wins", "Stop trying a task after this many successes.", ge=1, metavar="N", unset="Off"
    )
    seed: int = option(0, "Seed", "Start i has this seed plus i.", ge=0, le=MAX_INTEGER - limits.MAX_EPISODES)
    max_steps: int | None = option(
        None,
        "Step limit",
        f"By default the environment's, or else {limits.DEFAULT_MAX_STEPS}.",
        ge=1,
        le=limits.MAX_STEPS,
        unset="Default",
    )
    concurrency: int = option(1, "Connections", "Episodes at once.", ge=1, le=limits.MAX_CONCURRENCY)
    env_name: str | None = option(None, "Store under the name", "The environment's name in the database.")


class ModelLimits(Options):
    budget: float | None = option(
        None,
        "Budget ($)",
        "Stop once all of its models together have cost this much.",
        gt=0,
        allow_inf_nan=False,
        exclude_if=operator.not_,
        metavar="DOLLARS",
        unset="None",
    )
    token_budget: int | None = option(
        None, "Token budget", "Stop after this many tokens.", ge=1, unset="None"
    )
    retries: int = option(2, "Retries", "Further tries after an unreadable reply.", ge=0, le=20)
    timeout: float = option(
        limits.DEFAULT_MODEL_TIMEOUT,
        "Timeout (s)",
        "A request with no reply by then is sent once more. Each try may be charged for.",
        gt=0,
        le=_DAY,
        metavar="SECONDS",
    )


class ToolOptions(Options):
    tool_timeout: float = option(
        limits.DEFAULT_TOOL_TIMEOUT,
        "Tool time limit (s)",
        "The limit of one call, or of one grading by your code. Past it, the attempt is void.",
        gt=0,
        le=_DAY,
        exclude_if=lambda given: given == limits.DEFAULT_TOOL_TIMEOUT,
        metavar="SECONDS",
    )


class UserOptions(Options):
    max_turns: int | None = option(
        None,
        "Turn limit",
        "How often the simulated user may speak.",
        ge=1,
        le=limits.MOST_TURNS,
        exclude_if=operator.not_,
        unset=str(limits.DEFAULT_MAX_TURNS),
    )


class JudgeOptions(JobOptions):
    concurrency: int = option(
        limits.SCORING_CONCURRENCY,
        "Requests at once",
        "How many episodes are judged at a time.",
        ge=1,
        le=limits.MAX_CONCURRENCY,
    )
    max_characters: int = option(
        limits.TRANSCRIPT_CHARACTERS,
        "Character limit",
        "A longer episode is clipped, but keeps every call.",
        ge=200,
    )


class SeedOptions(Options):
    seeds: int = option(
        1, "Seeds", "Train this many times, so that intervals include the spread between seeds.", ge=1, le=20
    )
    seed: int = option(0, "First seed", "The seed of the first training.", ge=0, le=2**31 - 1)


class ImportOptions(Options):
    skip_bad: bool = option(
        False,
        "Skip bad records",
        "Take the good records, and list the rest. Otherwise a file goes in whole or not at all.",
    )
    name: str | None = option(
        None, "Environment or arena name", "The name to store the episodes under.", unset="From the file"
    )
    policy_name: str | None = option(
        None, "Policy's name", "Who played these episodes.", metavar="NAME", unset="From the file"
    )


class RecordingOptions(Options):
    port: int = option(limits.RECORDER_PORT, "Port", "0 takes any free port.", ge=0, le=65_535)
    quiet: float = option(
        limits.QUIET_SECONDS,
        "Quiet time (s)",
        "An episode ends after so long without a call.",
        gt=0,
        allow_inf_nan=False,
        metavar="SECONDS",
    )


class ImproveOptions(JobOptions):
    threshold: float = option(
        limits.IMPROVE_UNDER, "If its mean is under", "Only a mean reward under this is improved."
    )
    max_calls: int = option(
        limits.IMPROVE_CALLS, "Call budget", "The most calls of a model in the whole pass.", ge=1
    )
