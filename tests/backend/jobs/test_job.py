import io
import json

import pytest

from rollbook.backend.importing.importer import Importing
from rollbook.backend.importing.scan import Scan
from rollbook.backend.jobs import job as jobs
from rollbook.db import jobs as rows
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import latest_jobs, request_stop
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.upkeep.integrity import damage


class Counting(jobs.Job):
    kind = "count"

    def __init__(self, db, threads=0, bad=None):
        super().__init__(db, total=5)
        self.threads, self._bad = threads, bad

    def items(self):
        return range(5)

    def do(self, item):
        if item == self._bad:
            raise RollbookError(f"{item} is unlucky.")
        self.done += 1


@pytest.mark.parametrize("threads", [0, 1])
def test_the_row_says_how_far_a_job_came_and_why_it_failed(db, threads):
    Counting(db, threads).run()
    Counting(db, threads, bad=3).run()
    assert [(job.status, job.done, job.message) for job in latest_jobs(db, "count")] == [
        ("failed", 3, "3 is unlucky."),
        ("finished", 5, ""),
    ]


def test_only_the_latest_jobs_are_kept(db, monkeypatch):
    monkeypatch.setattr(rows, "JOBS_KEPT", 2)
    ids = [Counting(db).run().id for _ in range(4)]
    assert [job.id for job in latest_jobs(db, "count")] == [ids[3], ids[2]]


def test_a_stopped_import_keeps_its_whole_files_and_nothing_of_the_next(db, monkeypatch):
    monkeypatch.setattr(jobs, "REPORT_SECONDS", 0)
    job = Importing(db)
    for name, count in (("refused", 0), ("small", 2), ("large", 3000)):
        chats = [
            [{"role": role, "content": f"{name} {n}"} for role in ("user", "assistant")] for n in range(count)
        ]
        data = "\n".join(json.dumps({"messages": chat}) for chat in chats).encode()
        job.add(Scan(io.BytesIO(data), name, on_bytes=job.note_bytes), len(data))

    def stop_in_the_large_file(state):
        with db.read() as connection:
            if connection.exec_driver_sql("SELECT count(*) FROM episode").scalar() > 2:
                request_stop(db, state.id)

    state = job.run(stop_in_the_large_file)
    refused, small, large = state.result["files"]
    assert (state.status, "fault" in refused, small["episodes"], large) == (
        "stopped",
        True,
        2,
        {"name": "large"},
    )
    assert (count_episodes(db), [run.status for run in recent_runs(db)], damage(db)) == (2, ["finished"], [])
