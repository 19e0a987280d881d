"""The database and the workers that all tabs of one dashboard share."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rollbook.backend.runs.background import Workers
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError

_lock = threading.RLock()
_db: Database | None = None
_workers: Workers | None = None


def db() -> Database:
    global _db
    with _lock:
        _db = _db or Database()
        return _db


def workers() -> Workers:
    global _workers
    with _lock:
        _workers = _workers or Workers(db())
        return _workers


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    with suppress(RollbookError):  # The first page that needs the database shows the message.
        workers()
    try:
        yield
    finally:
        if _workers:
            _workers.close()
        if _db:
            _db.close()
