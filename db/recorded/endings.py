"""A recorded episode ends when it is scored, after a quiet time, or with its recording."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rollbook.db import jobs
from rollbook.db.database import Database
from rollbook.db.derived import index
from rollbook.db.errors import RollbookError
from rollbook.db.recorded import Ledger, Thread
from rollbook.db.records import MAX_INTEGER, Episode, Usage
from rollbook.db.records.findings import was_cut_off
from rollbook.db.sql import LISTED, listed

NOTES = "recording_notes"
"""The metadata key under which a reply, and at its end the episode, says what the recorder had to decide."""
ENDED_AT_ONCE = 20
"""In one transaction, since an agent's reply may be waiting for the lock."""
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
            _end(ledger, thread, reason)
    return len(threads)


def end_abandoned(db: Database) -> None:
    """Those of recorders that were killed."""
    with db.read() as connection:
        runs = set(connection.values("SELECT run FROM recorded WHERE is_open"))
        abandoned = [run_id for run_id in runs if not jobs.job_of_run(connection, run_id).active]
    for run_id in abandoned:
        while end_quiet(db, run_id, float("inf"), "interruption"):
            pass


def score(db: Database, kind: str, name: str, outcome: Outcome, run_id: int | None = None) -> list[int]:
    """`kind` is "session" or "response_id". Returns the episodes, or none if the score is to wait for them.

    It goes to what the conversation has gained since its last score. With no call since, it replaces that score.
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
        chosen = ledger.threads("line = ? AND scored_at IS ? ORDER BY episode", own.line, own.scored_at)
        now = time.time()
        for thread in chosen:
            if thread.is_open:
                _end(ledger, thread, "score", outcome)
            else:
                _rescore(ledger, thread.episode, outcome)
            ledger.change(thread.episode, scored_at=now)
        beside = f"episode IN (SELECT id FROM episode WHERE parent IN {LISTED}) AND +is_open"
        for thread in ledger.threads(beside, listed(each.episode for each in chosen)):
            _end(ledger, thread, "score")
    return [thread.episode for thread in chosen]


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


def _end(ledger: Ledger, thread: Thread, reason: str, outcome: Outcome | None = None) -> None:
    episode, calls = ledger.load(thread.episode), ledger.calls_after(thread.episode, 0)
    early = _take_early_score(ledger, thread, episode, [call.response_id or "" for call in calls])
    if not outcome and early:
        outcome = early
        ledger.change(thread.episode, scored_at=time.time())
    outcome = outcome or _inherited(ledger, thread, episode)
    last = calls[-1]
    episode.status = (
        "truncated" if last.is_broken or last.refusal or was_cut_off(episode.messages[-1]) else "finished"
    )
    if last.refusal and not outcome:
        episode.status, episode.error, episode.fault = "error", last.refusal, "policy"
    elif last.is_broken and not outcome:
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
    _give(episode, outcome or Outcome(None, None))
    ledger.rewrite(episode)
    ledger.change(thread.episode, is_open=False, unread="")
    ledger.run_sql("UPDATE recorded_call SET is_last = 0, refusal = NULL WHERE id = ?", last.id)


def _take_early_score(
    ledger: Ledger, thread: Thread, episode: Episode, response_ids: list[str]
) -> Outcome | None:
    session = None if episode.branch in _BESIDE_THE_LINE else thread.session
    rows = ledger.run_sql(
        f"DELETE FROM waiting_score WHERE (kind = 'session' AND name = ?) OR (kind = 'response_id' AND name IN {LISTED}) "
        "RETURNING reward, success",
        session,
        listed(response_ids),
    )
    return Outcome(rows[-1][0], _as_flag(rows[-1][1])) if rows else None


def _inherited(ledger: Ledger, thread: Thread, episode: Episode) -> Outcome | None:
    """A score that came before the conversation's last call holds until another comes."""
    if thread.line == thread.episode:
        return None
    sql = (
        "SELECT id, total_reward, env_success FROM recorded JOIN episode ON id = episode "
        "WHERE line = ? AND scored_at IS NOT NULL ORDER BY scored_at DESC LIMIT 1"
    )
    for source, reward, succeeded in ledger.run_sql(sql, thread.line):
        episode.meta["score_from"] = source
        return Outcome(reward, _as_flag(succeeded))
    return None


def _rescore(ledger: Ledger, episode_id: int, outcome: Outcome) -> None:
    episode = ledger.load(episode_id)
    _give(episode, outcome)
    episode.meta.pop("score_from", None)
    episode.env_success = episode.success_rule = None
    if episode.status == "error":  # Whoever scores it knows that it came to an end.
        episode.status, episode.error = "truncated", None
    episode.fault = None
    index.remove(ledger.connection, [episode_id])
    ledger.rewrite(episode)


def _give(episode: Episode, outcome: Outcome) -> None:
    episode.total_reward, episode.success = outcome
    for step in episode.steps[-1:]:
        step.reward = outcome.reward


def _as_flag(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)
