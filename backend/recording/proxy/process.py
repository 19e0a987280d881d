"""A recording in a process of its own, so that the dashboard's pages do not slow the agent's calls."""

import subprocess
import sys

from rollbook.backend.recording.proxy.settings import RecordingSettings
from rollbook.backend.system import processes
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, describe

MAX_RECORDERS = 8
_children: list[subprocess.Popen[bytes]] = []


def start(db: Database, settings: RecordingSettings) -> int:
    """Returns its run once it takes connections. It ends with this process, if it is not stopped before."""
    _children[:] = [child for child in _children if child.poll() is None]
    if len(_children) >= MAX_RECORDERS:
        raise RollbookError(f"A dashboard runs at most {MAX_RECORDERS} recorders. Stop one.")
    child = processes.spawn(__name__, str(db.path), settings.model_dump_json(), stdout=subprocess.PIPE)
    _children.append(child)
    assert child.stdout is not None
    with child.stdout:
        started = processes.hear(child) or {
            "error": "The recorder did not start. See the dashboard's terminal."
        }
    if "error" in started:
        processes.dismiss(child)
        raise RollbookError(started["error"])
    return int(started["run"])


def stop_all() -> None:
    processes.dismiss(*_children)


def main(path: str, settings: str) -> None:
    from rollbook.backend.recording.proxy.job import Recording

    with Database(path) as db:
        try:
            recording = Recording(db, RecordingSettings.model_validate_json(settings))
        except RollbookError as error:
            processes.tell_parent({"error": describe(error)})
            return
        processes.when_dismissed(recording.stop)
        processes.tell_parent({"run": recording.run_id})
        recording.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
