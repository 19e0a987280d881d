"""A recorded try ends when it is scored, after a quiet time, or with its recording."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rollbook.db import jobs
from rollbook.db.database import Database
from rollbook.db.derived import index
from rollbook.db.errors import RollbookError
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.records import MAX_INTEGER, Episode, Usage
from rollbook.db.records.findings import was_cut_off
from rollbook.db.sql import LISTED, listed

NOTES = "recording_notes"
"""The metadata key under which a reply, and at its end the episode, says what the recorder had to decide."""
ENDED_AT_ONCE = 20
"""In one transaction, since an agent's reply may be waiting for the lock."""
INTERRUPTION = "interruption"
_BESIDE_THE_LINE = ("side", "subagent")


class Outcome(NamedTuple):
    reward: float | None
    success: bool | None


def end_quiet(db: Database, run_id: int, before: float, reason: str) -> int:
    """End some of a recording's episodes whose last call came before this time. Returns how many."""
    where = f"is_open AND last_at < ? AND +run = ? ORDER BY last_at, episode LIMIT {ENDED_AT_ONCE}"
    with db.read() as connection:
        if not Ledger(db, connection).threads(where, before, run_id):
            return 0
    with db.write(bulk=True) as connection:
        ledger = Ledger(db, connection)
        threads = ledger.threads(where, before, run_id)
        for thread in threads:
            root = ledger.root_of(thread)
            still_open = [part for part in ledger.tree_of(root) if part.is_open]
            latest = max((part.last_at for part in still_open), default=None)
            if latest is not None and latest < before:
                _end_try(ledger, root, reason)
            elif latest is not None:
                ledger.change(thread.episode, last_at=latest)
    return len(threads)


def end_abandoned(db: Database) -> None:
    """Those of recorders that were killed."""
    with db.read() as connection:
        runs = set(connection.values("SELECT run FROM recorded WHERE is_open"))
        abandoned = [run_id for run_id in runs if not jobs.job_of_run(connection, run_id).active]
    for run_id in abandoned:
        while end_quiet(db, run_id, float("inf"), INTERRUPTION):
            pass


def score(db: Database, kind: str, name: str, outcome: Outcome, run_id: int | None = None) -> list[int]:
    """`kind` is "session" or "response_id". Returns the episodes, or none if the score is to wait for them.

    It goes to the whole try, and replaces any score that the try has.
    `run_id` is the recording that was told, for which another's scored session is a name that is used again.
    """
    with db.write() as connection:
        ledger = Ledger(db, connection)
        own = _session_end(ledger, name) if kind == "session" else _thread_of_response(ledger, name)
        if own is None or (kind == "session" and own.scored_at and run_id not in (None, own.run)):
            ledger.run_sql("REPLACE INTO waiting_score VALUES (?, ?, ?, ?)", kind, name, *outcome)
            return []
        if (
            kind == "session"
            and own.scored_at
            and (refusal := ledger.calls_after(own.episode, 0)[-1].refusal)
        ):
            raise RollbookError(
                f"The session's new try has no episode to score. {refusal} Episode {own.episode} keeps its score."
            )
        root = ledger.root_of(own)
        _end_try(ledger, root, "score", outcome)
        return [thread.episode for thread in ledger.tree_of(root, only_working=True)]


def end_session(ledger: Ledger, session: str, reason: str) -> int | None:
    """Ends all that a session has open, and returns the root of its latest try."""
    while still_open := ledger.threads("session = ? AND +is_open ORDER BY episode LIMIT 1", session):
        _end_try(ledger, ledger.root_of(still_open[0]), reason)
    latest = _session_end(ledger, session)
    return ledger.root_of(latest).episode if latest else None


def reopen(ledger: Ledger, call: StoredCall, run_id: int) -> None:
    """Lets a recording go on with the episode of this call, which ended when another was killed."""
    episode = ledger.load(call.episode)
    index.remove(ledger.connection, [call.episode])
    episode.status, episode.error, episode.fault = "running", None, None
    episode.success = episode.env_success = None
    for step in episode.steps:
        step.done = False
    ledger.rewrite(episode)
    ledger.change(call.episode, is_open=True, run=run_id)


def note_failed_try(ledger: Ledger, session: str, refusal: str) -> None:
    """A try whose first call fails has no episode, and its score must not replace that of the try before."""
    if (thread := _session_end(ledger, session)) and thread.scored_at:
        ledger.note_refusal(ledger.calls_after(thread.episode, 0)[-1], refusal)


@contextmanager
def keeping_earlier_scores(ledger: Ledger, deleted: Sequence[int]) -> Iterator[None]:
    """Around a deletion. The score of a try that was deleted must not go to the try before it."""
    sql = (
        f"SELECT session, max(episode) FROM recorded JOIN episode ON id = episode WHERE episode IN {LISTED} "
        f"AND session IS NOT NULL AND scored_at IS NULL AND coalesce(branch, '') NOT IN {_BESIDE_THE_LINE} GROUP BY 1"
    )
    unscored = ledger.run_sql(sql, listed(deleted))
    yield
    for session, episode_id in unscored:
        if (thread := _session_end(ledger, session)) and thread.episode < episode_id:
            note_failed_try(ledger, session, "It was deleted.")


def waiting_scores(db: Database) -> list[str]:
    """The sessions and responses that they name."""
    return db.values("SELECT name FROM waiting_score")


def _session_end(ledger: Ledger, session: str) -> Thread | None:
    """Its root may be in an earlier recording, or deleted."""
    is_main = "(SELECT branch FROM episode WHERE id = line) IS NULL"
    found = ledger.threads(f"session = ? AND {is_main} ORDER BY episode DESC LIMIT 1", session)
    return next(iter(found), None)


def _thread_of_response(ledger: Ledger, response_id: str) -> Thread | None:
    call = ledger.call_by("response_id", [response_id])
    return ledger.thread(call.episode) if call else None


def _end_try(ledger: Ledger, root: Thread, reason: str, outcome: Outcome | None = None) -> None:
    """Ends all of a try that is open. Its root gets the outcome, and ends as the last of its line did."""
    parts = ledger.tree_of(root, only_working=True)
    early = _take_early_score(ledger, root, parts)
    outcome = outcome or early
    is_scored = bool(outcome or root.scored_at)
    last = ledger.end_of_line(root)
    ending = None
    # The root comes last, so that it is stored only once.
    for thread in sorted(ledger.tree_of(root), key=lambda each: each.episode == root.episode):
        is_root = thread.episode == root.episode
        is_rescored = outcome is not None and thread in parts
        if not (thread.is_open or is_rescored or (is_root and ending)):
            continue
        episode = ledger.load(thread.episode)
        if thread.is_open:
            _end(ledger, thread, episode, reason)
        else:
            index.remove(ledger.connection, [thread.episode])
        if thread.episode == last.episode:
            ending = episode.status, episode.error, episode.fault
        elif is_root and ending:
            episode.status, episode.error, episode.fault = ending
        if is_scored:
            _clear_fault(episode)
        if is_rescored:
            _give(episode, outcome if outcome and is_root else Outcome(None, None))
            ledger.change(thread.episode, scored_at=time.time())
        elif thread in parts and is_scored:
            ledger.change(thread.episode, scored_at=root.scored_at)
        elif thread not in parts and (own := _take_early_score(ledger, thread, [thread])):
            _give(episode, own)
        ledger.rewrite(episode)


def _end(ledger: Ledger, thread: Thread, episode: Episode, reason: str) -> None:
    calls = ledger.calls_after(thread.episode, 0)
    last = calls[-1]
    is_cut_short = last.is_broken or was_cut_off(episode.messages[-1])
    episode.status = "truncated" if is_cut_short else "finished"
    if last.refusal:
        episode.status, episode.error, episode.fault = "error", last.refusal, "policy"
    elif last.is_broken:
        episode.fault = "policy"  # Its whole turns can still be trained on, but it is no loss.
    replies = [episode.messages[call.length - 1].meta for call in calls]
    counts = {
        key: [meta[key] for meta in replies if key in meta] for key in ("prompt_tokens", "completion_tokens")
    }
    totals = {key: min(sum(each), MAX_INTEGER) for key, each in counts.items() if each}
    episode.usage = (episode.usage or Usage()).model_copy(update=totals | {"started_at": episode.created_at})
    if notes := list(dict.fromkeys(note for meta in replies for note in meta.get(NOTES, []))):
        episode.meta[NOTES] = notes
    episode.meta["ended_by"] = reason
    for step in episode.steps[-1:]:
        step.done = episode.status == "finished"
    ledger.change(thread.episode, is_open=False, unread="")
    ledger.close_call(last, was_interrupted=reason == INTERRUPTION or None)


def _take_early_score(ledger: Ledger, root: Thread, parts: list[Thread]) -> Outcome | None:
    session = None if ledger.parent_of(root) else root.session
    responses = f"SELECT response_id FROM recorded_call WHERE episode IN {LISTED}"
    rows = ledger.run_sql(
        "DELETE FROM waiting_score WHERE (kind = 'session' AND name = ?) "
        f"OR (kind = 'response_id' AND name IN ({responses})) RETURNING reward, success",
        session,
        listed(part.episode for part in parts),
    )
    return Outcome(rows[-1][0], _as_flag(rows[-1][1])) if rows else None


def _clear_fault(episode: Episode) -> None:
    """Whoever scores a try knows that it came to an end."""
    if episode.status == "error":
        episode.status, episode.error = "truncated", None
    episode.fault = None


def _give(episode: Episode, outcome: Outcome) -> None:
    episode.total_reward, episode.success = outcome
    episode.env_success = episode.success_rule = None
    for step in episode.steps[-1:]:
        step.reward = outcome.reward


def _as_flag(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)
