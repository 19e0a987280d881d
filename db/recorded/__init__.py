"""What the recording proxy knows of the episodes that it has stitched. It keeps nothing in memory.

So a kill loses nothing, and another process can score an episode or go on with it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.episodes import instances, storing
from rollbook.db.episodes.packing import Length, pack, packed_rows, unpack
from rollbook.db.records import Branch, Episode
from rollbook.db.records.identity import QUESTION_LENGTH, question_of, task_key_of

PROXY = "proxy"
"""The kind of a run that the proxy records."""


class Thread(NamedTuple):
    """A recorded episode. `system`, `tools` and `opening` are hashes."""

    episode: int
    run: int
    session: str | None
    line: int
    """The episode that it continues, through any number of others, or else itself. A line shares its score."""
    model: str
    system: str
    tools: str
    opening: str
    weight: int
    """How much it looks like its session's main conversation."""
    fork_at: int | None
    """For one call that left its parent's conversation: how many messages the two share."""
    unread: str
    """The hashes of what was not understood, so that a history which is sent again does not repeat it."""
    is_open: bool
    last_at: float
    scored_at: float | None = None


class StoredCall(NamedTuple):
    id: int | None
    episode: int
    length: int
    """How many messages its episode has with its reply."""
    asked: str
    """A hash of the history before the reply."""
    history: str
    """The same with the reply."""
    named: str
    """The same with the ids of all tool calls, which tell equal conversations apart."""
    thought: str
    reply: str | None
    """A hash of the reply alone, if no other is likely to equal it."""
    request: str
    """Equal for a request and its retry."""
    response_id: str | None
    call_ids: str
    is_broken: bool
    is_last: bool = True
    """In an episode that is still open."""
    refusal: str | None = None
    """How the model's API turned down the call after it."""


class Ledger:
    """Works inside one write transaction."""

    def __init__(self, db: Database, connection: Connection) -> None:
        self.db, self.connection = db, connection

    def threads(self, where: str, *parameters: object) -> list[Thread]:
        sql = f"SELECT {', '.join(Thread._fields)} FROM recorded WHERE {where}"
        return list(map(Thread._make, self.run_sql(sql, *parameters)))

    def thread(self, episode_id: int) -> Thread:
        return self.threads("episode = ?", episode_id)[0]

    def latest_root(self, session: str, run_id: int) -> Thread | None:
        is_root = "(SELECT parent FROM episode WHERE id = recorded.episode) IS NULL"
        where = f"session = ? AND run = ? AND {is_root} ORDER BY episode DESC LIMIT 1"
        return next(iter(self.threads(where, session, run_id)), None)

    def parent_of(self, thread: Thread) -> Thread | None:
        return next(
            iter(self.threads("episode = (SELECT parent FROM episode WHERE id = ?)", thread.episode)), None
        )

    def end_of_line(self, thread: Thread) -> Thread:
        return self.threads("line = ? ORDER BY episode DESC LIMIT 1", thread.line)[0]

    def change(self, episode_id: int, **fields: object) -> None:
        self.connection.update("recorded", {"episode": episode_id}, **fields)

    def keep_open(self, thread: Thread, now: float) -> None:
        """Resets the idle timer of the whole session, since an agent may be waiting for its sub-agent."""
        if thread.session:
            self.run_sql(
                "UPDATE recorded SET last_at = ? WHERE session = ? AND +is_open", now, thread.session
            )
        else:
            self.change(thread.episode, last_at=now)

    def last_calls_with(self, history: str, named: str, thought: str) -> list[StoredCall]:
        """The two open conversations that fit best."""
        order = "named = ? DESC, thought = ? DESC, id LIMIT 2"
        return self._calls(f"history = ? AND is_last ORDER BY {order}", history, named, thought)

    def last_calls_asking(self, asked: str) -> list[StoredCall]:
        return self._calls("asked = ? AND is_last ORDER BY id DESC", asked)

    def call_by(self, column: str, values: Sequence[str]) -> StoredCall | None:
        """The latest call that has the first of these values which any call has."""
        for value in values:
            if found := self._calls(f"{column} = ? ORDER BY id DESC LIMIT 1", value):
                return found[0]
        return None

    def call_with_id(self, call_id: int | None) -> StoredCall:
        return self._calls("id = ?", call_id)[0]

    def latest_call_in(self, session: str) -> StoredCall | None:
        among = "(SELECT max(episode) FROM recorded WHERE session = ?)"
        return next(iter(self._calls(f"episode = {among} ORDER BY length DESC LIMIT 1", session)), None)

    def calls_after(self, episode_id: int, length: int) -> list[StoredCall]:
        return self._calls("episode = ? AND length > ? ORDER BY length", episode_id, length)

    def add_call(self, call: StoredCall, follows: StoredCall | None = None) -> None:
        if follows:
            self.run_sql("UPDATE recorded_call SET is_last = 0, refusal = NULL WHERE id = ?", follows.id)
        self.connection.insert("recorded_call", **call._asdict())

    def forget_call(self, call: StoredCall) -> None:
        self.run_sql("DELETE FROM recorded_call WHERE id = ?", call.id)

    def note_refusal(self, call: StoredCall, refusal: str) -> None:
        self.run_sql("UPDATE recorded_call SET refusal = ? WHERE id = ?", refusal, call.id)

    def exchange_calls(self, one: int, other: int, length: int) -> None:
        sql = "UPDATE recorded_call SET episode = ?1 + ?2 - episode WHERE episode IN (?1, ?2) AND length > ?3"
        self.run_sql(sql, one, other, length)

    def load(self, episode_id: int) -> Episode:
        [row] = packed_rows(self.connection, [episode_id])
        return unpack(row, self.connection, self.db.specs)[0]

    def begin(self, episode: Episode, thread: Thread) -> Thread:
        """`thread` lacks its episode's id, and has the line 0 if it starts one."""
        if episode.parent:
            sql = "SELECT family, task_key FROM episode WHERE id = ?"
            episode.family, parents_key = self.run_sql(sql, episode.parent)[0]
            episode.task_key = question_of(parents_key) + task_key_of(episode)[QUESTION_LENGTH:]
        [episode_id] = storing.insert(self.connection, [pack(episode)])
        thread = thread._replace(episode=episode_id, line=thread.line or episode_id)
        self.connection.insert("recorded", **thread._asdict())
        return thread

    def append(self, episode_id: int, gained: Episode) -> None:
        tail = pack(gained, after=Length(0, 0))
        storing.append(self.connection, episode_id, tail._replace(rare_row=None))  # It keeps its branch.

    def rewrite(self, episode: Episode) -> None:
        """Stores the episode anew under its id. It must not be in the search index."""
        storing.insert(self.connection, [pack(episode)], {0: episode.id or 0})

    def set_branch(self, episode_id: int, branch: Branch) -> None:
        self.run_sql("UPDATE episode SET branch = ? WHERE id = ?", branch, episode_id)

    def set_aside(self, thread: Thread, beside: Thread, branch: Branch) -> None:
        """It leaves its line, and so gets none of that line's scores."""
        sql = "UPDATE episode SET parent = ?, branch = ? WHERE id = ?"
        self.run_sql(sql, beside.episode, branch, thread.episode)
        self.change(thread.episode, line=thread.episode)

    def make_root(self, thread: Thread, instead_of: Thread, branch: Branch) -> None:
        """The earlier root becomes its `branch`, and what came from that root now comes from it."""
        new, old = thread.episode, instead_of.episode
        own_key = task_key_of(self.load(new).model_copy(update={"task_key": ""}))
        sql = "UPDATE episode SET parent = NULL, branch = NULL, family = instance, task_key = ? WHERE id = ?"
        self.run_sql(sql, own_key, new)
        self.run_sql(
            "UPDATE episode SET parent = ? WHERE parent = ? AND branch IN ('side', 'subagent')", new, old
        )
        self.run_sql("UPDATE episode SET parent = ?, branch = ? WHERE id = ?", new, branch, old)
        instances.inherit(self.connection, new)

    def run_sql(self, sql: str, *parameters: object) -> list[Any]:
        result = self.connection.run(sql, *parameters)
        return list(result) if result.returns_rows else []

    def _calls(self, where: str, *parameters: object) -> list[StoredCall]:
        sql = f"SELECT {', '.join(StoredCall._fields)} FROM recorded_call WHERE {where}"
        return list(map(StoredCall._make, self.run_sql(sql, *parameters)))


def count_calls(db: Database, run_id: int) -> int:
    sql = "SELECT count(*) FROM episode e JOIN recorded_call ON episode = e.id WHERE e.run = ?"
    return int(db.value(sql, run_id))
