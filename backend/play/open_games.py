"""The games that people have open. Each holds a slot on a server, so none may be forgotten."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rollbook.backend.core.environment import Environment, close_env
from rollbook.backend.play.live_game import LiveGame
from rollbook.db.errors import RollbookError

MAX_OPEN_GAMES = 32
IDLE_SECONDS = 30 * 60
AWAY_SECONDS = 10


@dataclass
class _Slot:
    game: LiveGame | None = None
    timer: threading.Timer | None = None
    busy: threading.Lock = field(default_factory=threading.Lock)


class OpenGames:
    """The caller chooses a game's key, so that it can leave a game that is still being started."""

    def __init__(self, limit: int = MAX_OPEN_GAMES, idle_seconds: float = IDLE_SECONDS) -> None:
        self._limit, self._idle_seconds = limit, idle_seconds
        self._slots: dict[str, _Slot] = {}
        self._lock = threading.Lock()

    def start(
        self, key: str, connect: Callable[[], Environment], begin: Callable[[Environment], LiveGame]
    ) -> LiveGame:
        slot, env = self._reserve(key), None
        try:
            env = connect()
            slot.game = game = begin(env)
        except BaseException:
            self._forget(key)
            if env is not None:
                close_env(env)
            raise
        finally:
            slot.busy.release()
        if game.over:
            self._forget(key)
        else:
            self._wind(key, slot)
        return game

    @contextmanager
    def playing(self, key: str) -> Iterator[LiveGame]:
        """The game, for one request at a time. One whose write failed stays, to be stored again."""
        slot = self._slots.get(key) or _Slot()
        self._wind(key, slot)  # A page that was reloaded may wait here for longer than it counts as away.
        with slot.busy:
            if slot.game is None or self._slots.get(key) is not slot:
                raise RollbookError("This game has ended, or was closed after lying idle. Start another.")
            self._wind(key, slot)
            yield slot.game
            if slot.game.over:
                self._forget(key)

    def is_open(self, key: str) -> bool:
        return key in self._slots

    def checkpoints(self) -> set[int]:
        """The episodes of the games that are open."""
        with self._lock:
            return {n for slot in self._slots.values() if slot.game for n in slot.game.checkpoint}

    def away(self, key: str, seconds: float = AWAY_SECONDS) -> None:
        """Its page was unloaded. After a reload the game is asked for again; after a closed tab it is left."""
        if slot := self._slots.get(key):
            self._wind(key, slot, seconds)

    def leave(self, key: str) -> None:
        """Free the game's slot. Its checkpoint stays."""
        if slot := self._forget(key):
            with slot.busy:
                if slot.game:
                    slot.game.close()

    def _reserve(self, key: str) -> _Slot:
        with self._lock:
            if key in self._slots:
                raise RollbookError("A game with this key is already open.")
            if len(self._slots) >= self._limit:
                raise RollbookError(f"At most {self._limit} games can be open. End one, or close its tab.")
            slot = self._slots[key] = _Slot()
            slot.busy.acquire()
        return slot

    def _forget(self, key: str) -> _Slot | None:
        with self._lock:
            slot = self._slots.pop(key, None)
            if slot and slot.timer:
                slot.timer.cancel()
        return slot

    def _wind(self, key: str, slot: _Slot, seconds: float | None = None) -> None:
        with self._lock:
            if self._slots.get(key) is slot:
                if slot.timer:
                    slot.timer.cancel()
                slot.timer = threading.Timer(seconds or self._idle_seconds, self.leave, [key])
                slot.timer.daemon = True
                slot.timer.start()
