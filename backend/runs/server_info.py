"""What a server says about itself, for a person who is about to run against it."""

from contextlib import suppress
from dataclasses import dataclass

from rollbook.backend.core.environment import Unreachable, has_one_game
from rollbook.backend.core.goals import TASK_KEYS
from rollbook.backend.core.prompts import withheld_fields
from rollbook.backend.core.wording import plural
from rollbook.backend.openenv.client import EnvClient
from rollbook.backend.system.outbound import env_token
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Dialect, Profile, stated_dialect

TASKS_NAMED = 6


@dataclass(frozen=True)
class ServerInfo:
    spec: EnvSpec
    health: str
    metrics: Json
    splits: dict[str, int]


def look_up(url: str, profile: Profile | None = None) -> ServerInfo:
    dialect = stated_dialect(profile) if profile else None
    with EnvClient(url, token=env_token(url), timeout=15, dialect=dialect) as client:
        spec, health = client.spec, "ok"
        with suppress(Unreachable):  # Half of the hand-written servers have no such route.
            health = str(client.get_health().get("status", "unknown"))
        # A hand-written server's /metrics may be the grades of the game in progress.
        return ServerInfo(spec, health, {} if spec.dialect else client.get_metrics(), client.get_splits())


def describe_dialect(spec: EnvSpec, opening: Json | None = None) -> str:
    """Returns a line on how a plain-HTTP server is played, and nothing for any other."""
    dialect = spec.dialect
    if dialect is None:
        return ""
    facts = [
        _action(dialect),
        "one game at a time" if has_one_game(spec) else f"one {dialect.session_key} for each game",
    ]
    keys = (
        [dialect.task_key] if dialect.task_key else [key for key in TASK_KEYS if key in dialect.reset.names]
    )
    if keys:
        facts.append(f"the task as '{keys[0]}'{' in the query' if keys[0] in dialect.reset.query else ''}")
    if spec.tasks:
        more = ", …" if len(spec.tasks) > TASKS_NAMED else ""
        facts.append(f"{plural(len(spec.tasks), 'task')} ({', '.join(spec.tasks[:TASKS_NAMED])}{more})")
    if dialect.grader and dialect.grader.path:
        facts.append(f"a grade at {dialect.grader.method} {dialect.grader.path}")
    if withheld := withheld_fields(spec, opening or {}):
        facts.append(f"kept from the model: {', '.join(withheld)}")
    return f"{spec.name} is played over plain HTTP: {'; '.join(facts)}."


def can_choose_task(spec: EnvSpec) -> bool:
    """A server may list tasks that no reset can select."""
    dialect = spec.dialect
    if dialect is None or dialect.task_key or dialect.reset.body is None:
        return bool(spec.tasks)
    return bool(spec.tasks) and not set(TASK_KEYS).isdisjoint(dialect.reset.names)


def _action(dialect: Dialect) -> str:
    if dialect.wrap is None:
        return "actions of an unknown form"
    return f"actions under '{dialect.wrap}'" if dialect.wrap else "flat actions"
