"""The database and the workers that all tabs of one dashboard share."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rollbook.backend.core.options import speak_to_pages
from rollbook.backend.recording.proxy import process as recorders
from rollbook.backend.runs.supervisor import Supervisor
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError

_lock = threading.RLock()
_db: Database | None = None
_supervisor: Supervisor | None = None


def db() -> Database:
    global _db
    with _lock:
        _db = _db or Database()
        return _db


def supervisor() -> Supervisor:
    global _supervisor
    with _lock:
        _supervisor = _supervisor or Supervisor(db())
        return _supervisor


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    speak_to_pages()
    with suppress(RollbookError):  # The first page that needs the database shows the message.
        supervisor()
    try:
        yield
    finally:
        if _supervisor:
            _supervisor.close()
        recorders.stop_all()
        if _db:
            _db.close()
