"""Starts a task under the key that its server reads, and proves that it took effect.

Servers drop an argument that they do not know, and many start their default for a task that they do not have.
"""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rollbook.backend.core.environment import EnvError, Refused, SessionLost, StepResult, Unreachable
from rollbook.backend.core.goals import TASK_KEYS, task_fields, task_id_fields
from rollbook.backend.core.json_values import leaves
from rollbook.backend.core.observations import same_value
from rollbook.backend.core.returns import as_reply
from rollbook.backend.openenv.http_connection import HttpConnection
from rollbook.backend.openenv.http_sender import IN_QUERY
from rollbook.backend.openenv.openapi import SESSION_KEYS
from rollbook.backend.openenv.socket_connection import SocketConnection
from rollbook.backend.openenv.task_ids import TaskIds
from rollbook.db.errors import suggest
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect

Connection = SocketConnection | HttpConnection
Reset = Callable[[Json], StepResult[Json]]
NO_SUCH_TASK, NO_SUCH_NUMBER = "no-such-task", 987_654
DEFAULT_STARTS = 7
"""How often the default game is started, to learn which of its fields never vary."""
SECONDS = 5
"""After which it is started no more, once two starts have been compared."""
CONFIRMATIONS = 2
OTHER_TASKS_TRIED = 2
QUERY_KEYS = 3
_NUMBER = re.compile(r"-?[0-9]+")
_BOOKKEEPING = re.compile(r"^(state|info)\b|(id|time|timestamp|_at)( wording)?$")


@dataclass(frozen=True)
class _Proven:
    arguments: Json
    is_named: bool = False
    """Whether the reply named the task. It must then do so each time."""


@dataclass(frozen=True)
class _Trial:
    """Starts games that differ in nothing but the task."""

    others: Json
    reset: Reset
    connection: Callable[[], Connection]

    def start(self, task: Json) -> StepResult[Json]:
        return self.reset(task | self.others)

    def fields(self, result: StepResult[Json]) -> Json:
        """Returns the first reply's fields by their paths, with those of the state behind it."""
        seen = _reply(result)
        with suppress(EnvError):
            seen["state"] = self.connection().state()
        fields = dict(leaves(seen))
        # Questions that are drawn at random may still be worded alike within a task.
        wordings = {
            f"{path} wording": _NUMBER.sub("0", text)
            for path, text in fields.items()
            if isinstance(text, str)
        }
        return fields | wordings

    def look(self, task: Json) -> Json | None:
        """Returns None if the server refuses to start that."""
        try:
            return self.fields(self.start(task))
        except (Unreachable, SessionLost):
            raise
        except EnvError:
            return None


class TaskStarter:
    """Remembers what it has proven, so that a later start of a task is one reset."""

    def __init__(self, ids: TaskIds, dialect: Dialect, known: Sequence[str]) -> None:
        """`known` are the ids that the spec or a profile lists."""
        self._ids, self._dialect, self._known = ids, dialect, known
        self._proven: dict[str | int, _Proven] = {}
        self._last_key = ""
        self._checked_keys: set[str] = set()
        """Those under which the server refuses a task that it does not have."""
        self._naming_keys: set[str] = set()
        """Those under which it does not merely repeat whatever it is sent, so that its word counts."""
        self._steady: set[str] | None = None

    def start(
        self, task: str | int, others: Json, reset: Reset, connection: Callable[[], Connection]
    ) -> StepResult[Json]:
        trial = _Trial(others, reset, connection)
        if task not in self._proven and (place := self._ids.in_task_api(task)):
            self._proven[task] = _Proven(place)
        if task not in self._proven:
            return self._find_key(task, trial)
        proven = self._proven[task]
        result = trial.start(proven.arguments)
        if proven.is_named and not _names(_reply(result), task):
            raise self._not_taken(task, _reply(result))
        return result

    @property
    def _listed(self) -> list[str]:
        return list(dict.fromkeys([*self._known, *map(str, self._ids.listed)]))

    def _keys(self, task: str | int, others: Json) -> list[str]:
        dialect, declared = self._dialect, self._dialect.reset.names
        keys = sorted(TASK_KEYS, key=lambda key: key not in declared)
        if dialect.reset.body is not None:
            keys = [key for key in keys if key in declared]
        if str(task) in self._listed:
            keys += [key for key in declared if key not in (*keys, "seed", *SESSION_KEYS)]
        keys = [dialect.task_key] if dialect.task_key else [key for key in keys if key not in others]
        if dialect.protocol == "http" and dialect.reset.body is None:
            # Nothing says where such a reset reads its task.
            keys[QUERY_KEYS:QUERY_KEYS] = [
                f"{IN_QUERY}{key}" for key in keys[:QUERY_KEYS] if key not in declared
            ]
        return sorted(keys, key=lambda key: key != self._last_key)

    def _find_key(self, task: str | int, trial: _Trial) -> StepResult[Json]:
        refusals: list[EnvError] = []
        seen: Json = {}
        # With no key to send it under, the task may still be the one that the server always plays.
        for key in self._keys(task, trial.others) or [""]:
            try:
                arguments, result = self._send(key, task, trial)
            except (Unreachable, SessionLost):
                raise
            except EnvError as refusal:
                if key.startswith(IN_QUERY) and not isinstance(refusal, Refused):
                    continue  # Some servers know no path that has a query.
                if key and key.removeprefix(IN_QUERY) not in (*TASK_KEYS, self._dialect.task_key):
                    continue  # That argument was only a guess, and is for something else.
                if str(task) in str(refusal) or key in self._dialect.reset.names:
                    raise
                refusals.append(refusal)
                continue
            seen = _reply(result)
            if self._is_plain(key, task, seen, trial):
                self._note(task, key, arguments, seen)
                return result
            if (
                key
                and not self._names_another(seen, task)
                and self._proves(arguments, trial.fields(result), trial)
            ):
                self._note(task, key, arguments, seen)
                return self.start(task, trial.others, trial.reset, trial.connection)
        if list(map(str, self._ids.listed)) == [str(task)]:
            self._note(task, "", {}, {})  # It is the server's only task.
            return trial.start({})
        raise refusals[0] if refusals else self._not_taken(task, seen)

    def _send(self, key: str, task: str | int, trial: _Trial) -> tuple[Json, StepResult[Json]]:
        first, *other_forms = [{key: form} for form in self._ids.forms(task)] if key else [{}]
        try:
            return first, trial.start(first)
        except (Unreachable, SessionLost):
            raise
        except EnvError as error:
            if not other_forms:
                raise
            try:
                return other_forms[0], trial.start(other_forms[0])
            except EnvError as second:
                raise type(second)(f"With the task as text: {error} With it as a number: {second}") from None

    def _note(self, task: str | int, key: str, arguments: Json, seen: Json) -> None:
        self._proven[task], self._last_key = _Proven(arguments, _names(seen, task)), key

    def _is_plain(self, key: str, task: str | int, seen: Json, trial: _Trial) -> bool:
        """Says whether this one start is enough to go by."""
        if trial.connection().refuses_unknown_tasks or not self._dialect.check_tasks:
            return True
        if self._names_another(seen, task):
            return False
        is_sentence = len(str(task).split()) > 1 and str(task) not in self._listed  # The model is shown it.
        is_default = str(task) == self._dialect.default_task and key in self._dialect.reset.names
        is_named = _names(seen, task) and (key in self._naming_keys or not key)
        return is_sentence or is_default or is_named or key in self._checked_keys

    def _names_another(self, seen: Json, task: str | int) -> bool:
        named = set(task_id_fields(seen).values())
        return not _names(seen, task) and not named.isdisjoint(self._listed)

    def _proves(self, arguments: Json, asked: Json, trial: _Trial) -> bool:
        """Compares the game with the one that the server starts for a task that does not exist."""
        [(key, task)] = arguments.items()
        no_such: Json = {key: NO_SUCH_NUMBER if isinstance(task, int) else NO_SUCH_TASK}
        unknown = trial.look(no_such)
        if unknown is None:
            self._checked_keys.add(key)
            return True
        if _names(asked, task) and not _names(unknown, no_such[key]):
            self._naming_keys.add(key)
            return True
        if self._differs(arguments, asked, no_such, unknown, trial):
            return True
        # If the server repeats whatever it is sent, its own name for the default still counts.
        if _names(asked, task) and _names(trial.look({}) or {}, task):
            return True
        if str(task) not in self._listed:
            return False
        # A listed task may be the very one that the server falls back on.
        for other in [name for name in self._listed if name != str(task)][:OTHER_TASKS_TRIED]:
            its_own = {key: self._ids.forms(other)[0]}
            if self._differs(its_own, trial.look(its_own), no_such, unknown, trial):
                return True
        # Games that are drawn at random cannot be compared, so there the schema has the last word.
        is_drawn = not same_value(_texts(unknown), _texts(trial.look(no_such) or {}))
        return is_drawn and key in self._dialect.reset.names

    def _differs(self, task: Json, seen: Json | None, no_such: Json, unknown: Json, trial: _Trial) -> bool:
        """Only a field that is the same in each default game counts, and it must differ in the same way again."""
        [marker] = no_such.values()
        paths = [
            path
            for path in (seen or {}) | unknown
            if not same_value((seen or {}).get(path), unknown.get(path))
            and str(marker) not in str(unknown.get(path.removesuffix(" wording"))).lower()
        ]
        if seen is None or not paths:
            return False
        steady = self._steady_paths(no_such, trial)
        paths = [path for path in paths if path in steady or path not in unknown]
        for _ in range(CONFIRMATIONS):
            for arguments, before in ((task, seen), (no_such, unknown)):
                again = trial.look(arguments) or {} if paths else {}
                paths = [path for path in paths if same_value(again.get(path), before.get(path))]
        return bool(paths)

    def _steady_paths(self, no_such: Json, trial: _Trial) -> set[str]:
        if self._steady is None:
            deadline, first = time.monotonic() + SECONDS, trial.look(no_such) or {}
            steady = set(first)
            for _ in range(DEFAULT_STARTS - 1 if first else 0):
                again = trial.look(no_such) or {}
                steady = {path for path in steady if same_value(first[path], again.get(path))}
                if time.monotonic() > deadline:
                    break
            self._steady = steady
        return self._steady

    def _not_taken(self, task: str | int, seen: Json) -> Refused:
        listed = self._listed
        if listed and str(task) not in listed:
            return Refused(
                f"The server does not list the task '{task}', and starts the same game without it. "
                f"{suggest(str(task), listed)}"
            )
        named = list(task_id_fields(seen).values())
        if named and str(task) not in named and len(named[0].split()) == 1:
            sign = f"starts '{named[0][:60]}'"
        else:
            sign = "starts a game that cannot be told from the one for a task that does not exist"
        as_default = (
            "" if listed else " If it is the server's default, list all the tasks as task_ids = [...]."
        )
        return Refused(
            f"Asked for the task '{task}', the server {sign}, so it does not seem to take it. Check the name, or "
            f"leave the task out. A profile's [dialect] can say more.{as_default} If the server reads a key of its "
            'own, give task_key = "NAME". If no start can show the task, add check_tasks = false.'
        )


def _reply(result: StepResult[Json]) -> Json:
    return dict(as_reply(result.observation, result.info))


def _texts(seen: Json) -> list[object]:
    """Returns what the player is shown, without the ids and clocks that differ in any two games."""
    return [value for path, value in seen.items() if not _BOOKKEEPING.search(path)]


def _names(seen: Json, task: str | int) -> bool:
    return str(task) in task_fields(seen).values()
