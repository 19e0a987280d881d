"""The entry point of a background worker. `supervisor.py` starts it."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from rollbook.backend.core.options import speak_to_pages
from rollbook.backend.runs.worker import play_run
from rollbook.backend.system.processes import when_dismissed
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError


def main() -> None:
    speak_to_pages()
    order = json.loads(sys.argv[1])
    stops = {run_id: threading.Event() for run_id, _ in order["runs"]}

    def stop_all() -> None:
        for stop in stops.values():
            stop.set()

    when_dismissed(stop_all)
    try:
        with Database(order["db"]) as db, ThreadPoolExecutor(len(stops)) as threads:
            runs = [
                threads.submit(
                    play_run, db, n, server=server, retry_errors=order["retry_errors"], stop=stops[n]
                )
                for n, server in order["runs"]
            ]
            for run in runs:
                run.result()
    except RollbookError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
