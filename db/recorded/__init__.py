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
from rollbook.db.sql import IN_A_TREE, LISTED, WORKING, listed

PROXY = "proxy"
"""The kind of a run that the proxy records."""
NEW_CONVERSATION = "new"
"""Stands for the latest response of a stored conversation that was seen to be made with no items."""
NEAR_CALLS = 8
"""The most calls that are compared with a rewritten history for each reason to think of them."""
_SEARCHED_CALLS = 1000
_LAST_MOMENT = 2
"""The seconds before a recorder's last call in which a stored reply may still have been on its way."""


class Thread(NamedTuple):
    """A recorded episode. `system`, `tools` and `opening` are hashes."""

    episode: int
    run: int
    session: str | None
    line: int
    """The episode that it continues, through any number of others, or else itself."""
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
    is_rewritten: bool | None = None
    """Its last reply was not sent all of its messages and tools."""


class StoredCall(NamedTuple):
    """What is remembered of a call, so that a later one can be linked to it."""

    episode: int
    length: int
    """How many messages its episode has with its reply."""
    asked: str
    """A hash of the history before the reply."""
    history: str
    """The same with the reply, as the client sends it back."""
    named: str
    """The same with the ids of all tool calls, which tell equal conversations apart."""
    thought: str
    reply: str | None
    """A hash of the reply alone, if no other is likely to equal it."""
    call_ids: str
    prompted_by: str | None
    """A hash of the request's last message."""
    gist: str | None
    """The first words of the reply, for as long as it is the last."""
    hands_over: bool | None
    id: int | None = None
    request: str = ""
    """Equal for a request and its retry."""
    response_id: str | None = None
    is_broken: bool = False
    is_last: bool = True
    """In an episode that is still open."""
    refusal: str | None = None
    """How the model's API turned down the call after it."""
    had_instructions: bool | None = None
    was_interrupted: bool | None = None
    """It was the last of its episode when its recorder was killed."""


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

    def root_of(self, thread: Thread) -> Thread:
        """Returns the root of its try. A side request is its own."""
        is_part = f"id = ? AND branch IN {WORKING}"
        while above := self.threads(
            f"episode = (SELECT parent FROM episode WHERE {is_part})", thread.episode
        ):
            thread = above[0]
        return thread

    def tree_of(self, root: Thread, *, only_working: bool = False) -> list[Thread]:
        """Returns it and all that comes from it, oldest first."""
        kinds = WORKING if only_working else IN_A_TREE
        below = f"""
            WITH RECURSIVE tree (id) AS (
                SELECT ? UNION SELECT e.id FROM tree JOIN episode e ON e.parent = tree.id WHERE e.branch IN {kinds})
            SELECT id FROM tree"""
        return self.threads(f"episode IN ({below}) ORDER BY episode", root.episode)

    def handing_over(self, prompted_by: str, run_id: int, system: str) -> Thread | None:
        """Returns another agent's conversation that answered this message with a handoff, which nobody took yet."""
        where = """episode IN (SELECT episode FROM recorded_call WHERE is_last AND prompted_by = ? AND hands_over)
            AND run = ? AND session IS NULL AND system != ?
            AND NOT EXISTS (SELECT 1 FROM episode WHERE parent = recorded.episode) ORDER BY episode LIMIT 1"""
        return next(iter(self.threads(where, prompted_by, run_id, system)), None)

    def change(self, episode_id: int, **fields: object) -> None:
        self.connection.update("recorded", {"episode": episode_id}, **fields)

    def keep_open(self, thread: Thread, now: float) -> None:
        """Resets the idle timer of the whole session, since an agent may be waiting for its sub-agent.

        With no session, a try ends only when all of its parts are quiet.
        """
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

    def last_calls_near(
        self,
        session: str | None,
        *,
        asked: list[str],
        prompted_by: list[str],
        replies: list[str],
        text: str,
        words: str,
    ) -> list[StoredCall]:
        """Returns the last calls of open conversations that a rewritten history may go on from.

        `text` holds that history's latest answers, and `words` the same in the form of a gist.
        """
        in_session = (
            "is_last AND (SELECT session FROM recorded r WHERE r.episode = recorded_call.episode) IS ?"
        )
        # The tries at one prompt are many, so those whose replies are quoted come first.
        named = "EXISTS (SELECT 1 FROM json_each(call_ids) WHERE length(value) > 8 AND instr(?, value))"
        order = (
            f"ORDER BY {named} DESC, instr(?, gist) > 0 DESC, instr(gist, ?) > 0 DESC, id LIMIT {NEAR_CALLS}"
        )

        def calls(where: str, *parameters: object) -> list[StoredCall]:
            return self._calls(f"{where} {order}", *parameters, text, words, words[:80])

        found = calls(f"asked IN {LISTED} AND {in_session}", listed(asked), session)
        found += calls(f"reply IN {LISTED} AND {in_session}", listed(replies), session)
        if session:
            open_ones = "SELECT episode FROM recorded WHERE session = ? AND +is_open"
            found += calls(f"episode IN ({open_ones}) AND +is_last", session)
        elif not found:
            found += calls(f"prompted_by IN {LISTED} AND {in_session}", listed(prompted_by), session)
            recent = f"id > (SELECT max(id) FROM recorded_call) - {_SEARCHED_CALLS}"
            is_quoted = f"({named} OR (gist != '' AND instr(?, gist)))"
            found += calls(f"{recent} AND +{in_session} AND {is_quoted}", session, text, words)
        return list({call.id: call for call in found}.values())

    def answers_since(self, call: StoredCall, asker: Thread) -> list[StoredCall]:
        """Returns the last calls of other agents in its session, made after this one."""
        others = """SELECT 1 FROM recorded r WHERE r.episode = recorded_call.episode
            AND run = ? AND session IS ? AND (system != ? OR tools != ?)"""
        where = f"id > ? AND +is_last AND gist != '' AND EXISTS ({others}) ORDER BY id"
        return self._calls(where, call.id, asker.run, asker.session, asker.system, asker.tools)

    def interrupted_call(self, asked: str, request: str, *, only_its_last: bool) -> StoredCall | None:
        """Returns a call with this very request that ended its episode when its recorder was killed.

        `only_its_last` keeps to the calls that the recorder stored in its last moment.
        """
        found = self._calls(
            "asked = ? AND was_interrupted AND request = ? ORDER BY id DESC LIMIT 1", asked, request
        )
        if not found:
            return None
        thread = self.thread(found[0].episode)
        later = "run = ? AND last_at > ? LIMIT 1"
        is_too_old = only_its_last and self.threads(later, thread.run, thread.last_at + _LAST_MOMENT)
        return None if thread.scored_at or is_too_old else found[0]

    def response_named(self, name: str) -> str | None:
        rows = self.run_sql("SELECT response_id FROM recorded_name WHERE name = ?", name)
        return rows[0][0] if rows else None

    def name_response(self, names: list[str], response_id: str, episode_id: int | None) -> None:
        rows = [(name, response_id, episode_id) for name in names]
        self.connection.run_many(
            "REPLACE INTO recorded_name (name, response_id, episode) VALUES (?, ?, ?)", rows
        )

    def forget_name(self, name: str) -> None:
        self.run_sql("DELETE FROM recorded_name WHERE name = ?", name)

    def call_by(self, column: str, values: Sequence[str]) -> StoredCall | None:
        """The latest call that has the first of these values which any call has."""
        for value in values:
            if found := self._calls(f"{column} = ? ORDER BY id DESC LIMIT 1", value):
                return found[0]
        return None

    def call_with_id(self, call_id: int | None) -> StoredCall:
        return self._calls("id = ?", call_id)[0]

    def calls_after(self, episode_id: int, length: int) -> list[StoredCall]:
        return self._calls("episode = ? AND length > ? ORDER BY length", episode_id, length)

    def add_call(self, call: StoredCall, follows: StoredCall | None = None) -> None:
        if follows:
            self.close_call(follows)
        self.connection.insert("recorded_call", **call._asdict())

    def close_call(self, call: StoredCall, was_interrupted: bool | None = None) -> None:
        """No later call can be added to its episode after it."""
        sql = "UPDATE recorded_call SET is_last = 0, refusal = NULL, gist = NULL, was_interrupted = ? WHERE id = ?"
        self.run_sql(sql, was_interrupted, call.id)

    def note_sent_back(self, call: StoredCall, history: str, named: str) -> None:
        self.run_sql("UPDATE recorded_call SET history = ?, named = ? WHERE id = ?", history, named, call.id)

    def forget_call(self, call: StoredCall) -> None:
        self.run_sql("DELETE FROM recorded_call WHERE id = ?", call.id)

    def note_refusal(self, call: StoredCall, refusal: str) -> None:
        self.run_sql("UPDATE recorded_call SET refusal = ? WHERE id = ?", refusal, call.id)

    def exchange_last_calls(self, one: int, length: int, other: int, others_length: int) -> None:
        """The lengths are those that the two episodes have afterwards."""
        sql = """UPDATE recorded_call SET episode = ?1 + ?3 - episode, length = iif(episode = ?1, ?4, ?2)
            WHERE episode IN (?1, ?3) AND is_last"""
        self.run_sql(sql, one, length, other, others_length)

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
        """It leaves its line, and so has not the try's final answer."""
        sql = "UPDATE episode SET parent = ?, branch = ? WHERE id = ?"
        self.run_sql(sql, beside.episode, branch, thread.episode)
        self.change(thread.episode, line=thread.episode)

    def adopt(self, root: Thread, caller: Thread) -> None:
        """A try of its own becomes a sub-agent of the caller's."""
        self.set_aside(root, caller, "subagent")
        instances.inherit(self.connection, self.root_of(caller).episode)

    def make_root(
        self, thread: Thread, instead_of: Thread, branch: Branch, *, with_its_helpers: bool = True
    ) -> None:
        """The earlier root becomes its `branch`, and `with_its_helpers`, what ran beside that root now comes from it."""
        new, old = thread.episode, instead_of.episode
        own_key = task_key_of(self.load(new).model_copy(update={"task_key": ""}))
        sql = "UPDATE episode SET parent = NULL, branch = NULL, family = instance, task_key = ? WHERE id = ?"
        self.run_sql(sql, own_key, new)
        kinds = "'side', 'subagent'" if with_its_helpers else "'side'"
        self.run_sql(f"UPDATE episode SET parent = ? WHERE parent = ? AND branch IN ({kinds})", new, old)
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
