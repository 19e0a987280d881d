"""Where a stored episode can be played again. An episode may come from anywhere, so only its run may name code."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from rollbook.backend.core.environment import EnvFactory, Environment, Unreachable, close_env
from rollbook.backend.envs.registry import ENVIRONMENTS, env_factory, local_env_factory
from rollbook.backend.system.urls import is_url
from rollbook.db.database import Database
from rollbook.db.episodes.queries import find_episodes, get_episode
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import get_run
from rollbook.db.jsontext import digest
from rollbook.db.library import plans
from rollbook.db.records import Episode, Json
from rollbook.db.records.profile import Profile

Address = Callable[[str], str]
"""From a built-in environment's name to where it is served. `str` plays it in this process."""


class TaskOrigin:
    """The tasks, tools, user and graders of a plan of this database. It loads the tools once for all its games."""

    def __init__(self, db: Database, planned: Json) -> None:
        self._db, self._planned = db, planned
        self._factories: dict[str, EnvFactory] = {}
        self._loading = threading.Lock()

    @property
    def url(self) -> str:
        return str(self._planned["tools"]) if is_url(self._planned["tools"]) else ""

    @property
    def own_tools(self) -> str:
        """The user's module or server, if its tools are no built-in ones."""
        from rollbook.backend.tasks.built_in import OWN_TOOLS

        return "" if self._planned["tools"] in OWN_TOOLS else str(self._planned["tools"])

    @property
    def calls_out(self) -> bool:
        return calls_out(self._planned)

    def open(self, profile: Profile | None) -> Environment:
        from rollbook.backend.tasks.environment import TaskEnvFactory
        from rollbook.backend.tasks.plan import TaskPlan
        from rollbook.backend.tasks.sources import StoredTasks

        key = profile.model_dump_json() if profile else ""
        try:
            with self._loading:
                if key not in self._factories:
                    plan = TaskPlan.model_validate(self._planned)
                    self._factories[key] = TaskEnvFactory(
                        plan, StoredTasks(self._db, plan.key), profile=profile
                    )
            return self._factories[key]()
        except (Unreachable, StorageError):
            raise
        except RollbookError as error:
            raise Unreachable(str(error)) from error


@dataclass(frozen=True)
class OwnCode:
    """The `module:Class` or `gym:ID` that a run of this database was started with."""

    name: str

    def open(self) -> Environment:
        try:
            return local_env_factory(self.name)()
        except RollbookError as error:
            raise Unreachable(f"{error} Run this command in the folder of the run.") from error


Origin = str | TaskOrigin | OwnCode
"""A built-in environment's name, a URL, stored tasks or the user's own code."""
_in_use: WeakValueDictionary[tuple[Database, str], TaskOrigin] = WeakValueDictionary()
"""A job may meet the forks of hundreds of episodes, which must not each hold a process of the same tools."""


def calls_out(planned: Json) -> bool:
    """Whether playing a plan's tasks calls a server, a model or the user's own code."""
    from rollbook.backend.tasks.built_in import OWN_TOOLS

    helpers = [*planned["graders"], planned.get("second_opinion", ""), planned.get("user", "")]
    return planned["tools"] not in ("", *OWN_TOOLS) or any(":" in name for name in helpers)


def is_observed(episode: Episode) -> bool:
    """False for a chat, whose steps are only its assistant turns."""
    return all(step.observation is not None for step in episode.steps)


def origins(
    db: Database, episode: Episode, url: str | None = None, *, imports_code: bool = False
) -> tuple[Origin, ...]:
    """The places to try, in order: `url` alone, or what its run played and the built-in of its name.

    Only a command or a program `imports_code`, and never a page.
    """
    if episode.env_spec.task_set:
        planned = plan_of(db, episode).get("tasks")
        if url and not (planned and is_url(planned["tools"]) and is_url(url)):
            raise RollbookError("Its tasks were not played on a server, so leave the URL out.")
        if not planned:
            return ()
        planned = planned | {"tools": url} if url else planned
        return (_in_use.setdefault((db, digest(planned, size=16)), TaskOrigin(db, planned)),)
    if url:
        if not is_url(url):
            raise RollbookError(f"'{url}' is not a URL. It should look like http://localhost:8000.")
        return (url,)
    name = str(plan_of(db, episode).get("env", ""))
    if imports_code and ":" in name and not is_url(name) and name not in ENVIRONMENTS:
        return (OwnCode(name),)
    found = [name] if is_url(name) or name in ENVIRONMENTS else []
    return tuple(dict.fromkeys(found + ([episode.env] if episode.env in ENVIRONMENTS else [])))


def origin_key(episode: Episode) -> tuple[object, ...]:
    """Episodes with the same key have the same origins."""
    own_plan = str(episode.meta.get(plans.TASK_PLAN))
    return episode.env, episode.run, episode.parent, bool(episode.env_spec.task_set), own_plan


def plan_of(db: Database, episode: Episode) -> Json:
    """Returns that of its run or its hand-played game, or else of the episode that it comes from."""
    try:
        while episode.run is None:
            if planned := plans.find(db, str(episode.meta.get(plans.TASK_PLAN))):
                return {"tasks": planned}
            if episode.parent is None or episode.parent >= (episode.id or 0):
                return {}
            episode = get_episode(db, episode.parent)
        return get_run(db, episode.run).plan
    except StorageError:
        raise
    except RollbookError:  # The parent or the run was deleted.
        return {}


def open_first(
    targets: Sequence[Origin], profile: Profile | None = None, address: Address = str
) -> Environment:
    """Opens the first of these environments that answers. The episode's profile may state its server's dialect."""
    if not targets:
        raise Unreachable("Its environment is not built in, and no run names its URL. Give the URL.")
    for target in targets[:-1]:
        with suppress(Unreachable):
            return open_env(target, address, profile)
    return open_env(targets[-1], address, profile)


def open_env(target: Origin, address: Address = str, profile: Profile | None = None) -> Environment:
    if isinstance(target, TaskOrigin):
        return target.open(profile)
    if isinstance(target, OwnCode):
        return target.open()
    if target not in ENVIRONMENTS and not is_url(target):
        raise RollbookError(f"'{target}' is neither a registered environment nor a URL.")
    env = env_factory(address(target), profile=profile)()
    try:
        _ = env.spec  # A client asks its server only now.
    except BaseException:
        close_env(env)
        raise
    return env


def whole_match(db: Database, episode: Episode) -> list[Episode]:
    """The episode, then that of the other seat if there is one."""
    if not episode.seat or episode.match is None:
        return [episode]
    where = f"run:{episode.run} index:{episode.run_index}" if episode.run else f"match:{quote(episode.match)}"
    others = [e for e in find_episodes(db, where) if e.seat != episode.seat and e.run == episode.run]
    # Imports may repeat a match's key, and the seats of one match are stored side by side.
    return [episode, *sorted(others, key=lambda other: abs((other.id or 0) - (episode.id or 0)))[:1]]
