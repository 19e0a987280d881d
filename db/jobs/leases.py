"""A worker's hold on a run: it writes the run's episodes, and every write checks the lease of the run's job."""

from collections import defaultdict
from collections.abc import Sequence

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.episodes import storing
from rollbook.db.episodes.packing import Packed, pack
from rollbook.db.episodes.queries import load_episodes
from rollbook.db.jobs import JobLease, JobStatus, Progress
from rollbook.db.jobs.runs import read_run
from rollbook.db.records import Episode
from rollbook.db.sql import LISTED, UNANSWERED, listed
from rollbook.db.statistics import tallies

ENDED, WON = 1, 2
_RESUMABLE_FAULTS = ("environment", "policy", "grader", "user")


class Lease:
    def __init__(self, db: Database, run_id: int) -> None:
        self._db, self._run_id = db, run_id
        with db.write() as connection:
            self.run = read_run(connection, run_id)
            self.of_job = JobLease(db, connection, self.run.job.id, f"Run {run_id}")
            self._take_stock(connection)

    def ended_indexes(self) -> bytearray:
        """For each index of the run: `ENDED` or `WON` where its episode has ended, and else 0."""
        ended = bytearray(self.run.total)
        sql = (
            "SELECT run_index, success AND seat = ? FROM episode "
            "WHERE run = ? AND status != 'running' AND run_index IS NOT NULL"
        )
        with self._db.read() as connection:
            for index, won in connection.run(sql, self.run.seat, self._run_id):
                ended[index] = WON if won else ended[index] or ENDED
        return ended

    def reopen_errors(self) -> int:
        """Frees the indexes that ended in error, and returns how many episodes are kept outside the run.

        A model's own failure stays, since playing only the losses again would raise its rate.
        """
        games = defaultdict(list)
        with self._db.read() as connection:
            for index, episode_id in connection.run(
                f"""SELECT run_index, id FROM episode WHERE run = ?1 AND run_index IN (
                    SELECT run_index FROM episode e WHERE run = ?1 AND status = 'error'
                    GROUP BY run_index HAVING NOT max({UNANSWERED}))""",
                self._run_id,
            ):
                games[index].append(episode_id)
        with self._db.write() as connection:
            kept = sum(self._reopen(connection, ids) for ids in games.values())
        with self._db.write() as connection:
            self._take_stock(connection)
            self.of_job.renew(connection)
        return kept

    def store(self, packed: Sequence[Packed], progress: Progress | None = None) -> bool:
        """Write a batch, which may be empty, and renew the lease. Returns whether to stop.

        It holds at most one whole episode for each place, and only the tails that came after that.
        """
        with self._db.write(bulk=True) as connection:
            stop = self.of_job.renew(connection, progress)
            whole = [item for item in packed if not item.is_tail]
            ids = self._insert(connection, whole)
            inserted = {item.place: episode_id for item, episode_id in zip(whole, ids, strict=True)}
            for tail in (item for item in packed if item.is_tail):
                storing.append(connection, inserted.get(tail.place) or self._running[tail.place], tail)
        self._note_running(whole, ids)
        return stop

    def store_outside(self, packed: Sequence[Packed]) -> None:
        """End a game's checkpoints as these episodes, outside the run, so that its index is free again."""
        with self._db.write() as connection:
            self.of_job.renew(connection)
            ids = self._insert(connection, packed)
            self._move_outside(connection, ids)
        self._note_running(packed, ids)

    def release(self, status: JobStatus, message: str = "") -> None:
        self.of_job.release(status, Progress(message=message))

    def _take_stock(self, connection: Connection) -> None:
        self.of_job.count_from(connection, tallies.of_run(connection, self._run_id, self.run.seat).episodes)
        running = connection.run(
            "SELECT run_index, seat, id FROM episode WHERE run = ? AND status = 'running'", self._run_id
        )
        self._running: dict[tuple[int | None, str], int] = {(index, seat): n for index, seat, n in running}

    def _insert(self, connection: Connection, packed: Sequence[Packed]) -> list[int]:
        kept_ids = {at: self._running[p.place] for at, p in enumerate(packed) if p.place in self._running}
        return storing.insert(connection, packed, kept_ids)

    def _note_running(self, packed: Sequence[Packed], ids: Sequence[int]) -> None:
        for item, episode_id in zip(packed, ids, strict=True):
            if item.status == "running":
                self._running[item.place] = episode_id
            else:
                self._running.pop(item.place, None)

    def _reopen(self, connection: Connection, ids: list[int]) -> int:
        """A model's game goes on from its steps if something else broke. Nothing paid or judged is deleted."""
        game = list(load_episodes(self._db, connection, ids))
        paid = any(message.role == "assistant" for episode in game for message in episode.messages)
        goes_on = paid and game[0].fault in _RESUMABLE_FAULTS
        sql = f"SELECT 1 FROM judgement WHERE episode IN {LISTED}"
        judged = connection.row(sql, listed(ids)) is not None
        keep = judged or (paid and not goes_on)
        if keep:
            self._move_outside(connection, ids)
        else:
            storing.remove(connection, ids)
        if goes_on:
            same_ids = {} if keep else {at: episode.id or 0 for at, episode in enumerate(game)}
            storing.insert(connection, [pack(_as_checkpoint(episode)) for episode in game], same_ids)
        return len(ids) if keep else 0

    def _move_outside(self, connection: Connection, ids: Sequence[int]) -> None:
        # The game that takes its place gets its match key.
        connection.run(
            f"UPDATE episode SET run = NULL, run_index = NULL, match_key = match_key || ? WHERE id IN {LISTED}",
            f"/{ids[0]}",
            listed(ids),
        )
        connection.run(
            f"UPDATE episode_body SET meta = json_set(coalesce(meta, '{{}}'), '$.left_run', ?) WHERE id IN {LISTED}",
            self._run_id,
            listed(ids),
        )


def _as_checkpoint(episode: Episode) -> Episode:
    ending = dict.fromkeys(("error", "fault", "label", "success", "env_success", "success_rule"))
    return episode.model_copy(update=ending | {"status": "running", "scores": {}, "marks": {}})
