"""Checks what Rollbook needs, and says how to put right what it finds."""

import os
import shlex
import shutil
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from rollbook.backend.core.environment import closing_env
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.jobs.waiting import Waiter, working_for
from rollbook.backend.llm.endpoint import PROBE_TOKENS, ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.review.episodes import count_episodes, deletion_notice
from rollbook.backend.runs.amendments import resume_command
from rollbook.backend.runs.server_info import describe_dialect, look_up
from rollbook.backend.sandbox.runner import sandbox_problem
from rollbook.backend.system.extras import install_command, libraries_of, untested_libraries
from rollbook.backend.system.urls import base_url
from rollbook.db.capabilities import need_capable_sqlite
from rollbook.db.database import Database
from rollbook.db.episodes import imports
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.recorded.attempts import AGENT
from rollbook.db.records import Json, Message
from rollbook.db.upkeep.backup import copies_beside
from rollbook.db.upkeep.integrity import damage, out_of_step

EXTRAS = {
    "gym": "gymnasium",
    "sb3": "stable_baselines3",
    "ray": "ray",
    "math": "math_verify",
    "mcp": "mcp",
    "train": "trl",
}
LITTLE_SPACE = 500 * 2**20

Level = Literal["ok", "note", "problem"]
"""A note is about something that only some features need."""
Said = Iterator[tuple[Level, str]]


class Finding(NamedTuple):
    subject: str
    level: Level
    text: str


def examine(db: Path, server: str | None = None, model: ModelSettings | None = None) -> Iterator[Finding]:
    # Each check is a generator, and runs only when it is read.
    checks = {
        "database": _database(db),
        "sandbox": _sandbox(),
        "extras": _extras(),
        "libraries": _libraries(),
    }
    if server:
        checks["server"] = _server(server)
    if model:
        checks["model"] = _model(model)
    for subject, check in checks.items():
        try:
            for level, text in check:
                yield Finding(subject, level, text)
        except RollbookError as error:
            yield Finding(subject, "problem", str(error))


def _database(path: Path) -> Said:
    need_capable_sqlite()
    if not os.access(path.parent, os.W_OK):
        raise RollbookError(
            f"The folder {path.parent} is missing or read-only. Put that right, or change --db."
        )
    if (free := shutil.disk_usage(path.parent).free) < LITTLE_SPACE:
        yield "note", f"Its disk has only {free >> 20} MB free. Free some space before a long run."
    if not path.exists():
        yield "ok", f"{path} does not exist yet. The first run makes it."
        return
    with Database(path, upgrade=False) as db:
        if readable := _readable_by_others(path):
            command = shlex.join(["chmod", "go-rwx", *map(str, readable)])
            yield (
                "note",
                f"Other users of this machine may read it or a backup. Unless you share it, run: {command}",
            )
        if db.outdated:
            yield "note", f"{path} is from an older release. Any other command backs it up and upgrades it."
            return
        if faults := damage(db):
            raise RollbookError(
                f"{path} is damaged: {'; '.join(faults)}. Restore a backup, or save what can be read with "
                '`rollbook export --where "" --format rollbook`.'
            )
        if stale := out_of_step(db):
            raise RollbookError(
                f"Some figures of {path} differ from its episodes ({'; '.join(stale)}). No episode is harmed. "
                "To derive them anew, run: rollbook doctor --rebuild"
            )
        with db.write():  # Shows that it is neither locked nor read-only.
            pass
        yield "ok", f"{path} is whole. Episodes: {count_episodes(db):,}."
        if notice := deletion_notice(db):
            yield "note", notice
        if imports.any_hidden(db):
            yield (
                "note",
                "An import is not finished. If it was killed, `rollbook compact` clears what it left.",
            )
        for run in recent_runs(db):
            if run.status == "interrupted" and run.kind in ("play", AGENT):
                yield "note", f"Run {run.id} was interrupted. To go on: {resume_command(run)}"


def _readable_by_others(database: Path) -> list[Path]:
    """Returns which of the database and its backups are. Windows has no such modes."""
    if os.name == "nt":
        return []
    return [file for file in (database, *copies_beside(database)) if file.stat().st_mode & 0o044]


def _sandbox() -> Said:
    if problem := sandbox_problem():
        yield "note", f"{problem} Without it, the code environments run no submitted program."
    else:
        yield "ok", "A trial program ran in bubblewrap."


def _extras() -> Said:
    if installed := [extra for extra, module in EXTRAS.items() if find_spec(module)]:
        yield "ok", f"Installed: {', '.join(installed)}."
    for extra in EXTRAS:
        if extra not in installed:
            yield "note", f"Not installed: {extra}. To add it: {install_command(*libraries_of(extra))}"


def _libraries() -> Said:
    if untested := untested_libraries():
        found = ", ".join(f"{needed.name} {metadata.version(needed.name)}" for needed in untested)
        yield "problem", f"Rollbook is not made for {found}. Run: {install_command(*untested)}"


def _server(url: str) -> Said:
    url = base_url(url)
    server = look_up(url)
    with closing_env(env_factory(url, spec=server.spec)()) as client:
        client.reset()
    yield "ok", f"{server.spec.name} is {server.health}, and took a reset."
    if dialect := describe_dialect(server.spec):
        yield "note", dialect


def _model(settings: ModelSettings) -> Said:
    endpoint = ChatEndpoint(settings)
    if not settings.model:
        yield "ok", f"It lists: {', '.join(endpoint.list_models()[:10]) or 'no model'}. --model tries a call."
        return
    # A reasoning model spends all of a small limit on thinking, which still shows that it answers.
    # Sampling of the user's own may need more, as a thinking budget does.
    limit: Json = {} if settings.sampling else {"max_tokens": PROBE_TOKENS}
    waiter = Waiter()
    with working_for(waiter):
        endpoint.complete(settings.model, [Message(role="user", content="Say hello.")], tries=1, **limit)
    for notice in waiter.notices:
        yield "note", notice
    yield "ok", f"{settings.model} answered one call."
