"""One run of a command at the user's terminal, recorded as one try."""

import math
import secrets
import time
from contextlib import suppress

from rollbook.backend.agents.command import Command, environment
from rollbook.backend.recording.proxy.job import Recording
from rollbook.backend.recording.proxy.settings import RecordingSettings
from rollbook.backend.system import keeper
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.recorded import Ledger, attempts

POLL_SECONDS = 0.05


class AttendedRecording(Recording):
    """A recording that lasts as long as its command, which has our stdin, stdout and stderr."""

    def __init__(
        self, db: Database, settings: RecordingSettings, command: Command, time_limit: float | None = None
    ) -> None:
        super().__init__(db, settings, command.name)
        self._command, self._time_limit = command, time_limit or math.inf
        self.session = f"run{self.run_id}-{secrets.token_hex(4)}"
        self.exit_code: int | None = None
        """It stays None if the command was stopped, or ran out of time."""
        self.is_late = False

    def work(self) -> None:
        super().work()
        if self.exit_code is None:
            with self.db.write() as connection:
                attempts.note_cut_short(Ledger(self.db, connection), self.session)

    def _while_serving(self) -> None:
        variables = environment(self._server.url_for(self.session), self.session, self._server.upstream.host)
        deadline = time.monotonic() + self._time_limit
        try:
            with keeper.kept(self._command.arguments(), variables) as child:
                while child.poll() is None and not self.is_late and not self.waiter.stop.wait(POLL_SECONDS):
                    self.is_late = time.monotonic() > deadline
                    # The agent's calls must go on whatever becomes of the database.
                    with suppress(StorageError):
                        self.report()
                self.exit_code = child.poll()
        except OSError as error:
            raise RollbookError(f"The command could not be started: {error.strerror}.") from None
        if self.exit_code is not None:
            self._ended_by, self.is_late = "exit", False
        elif self.is_late:
            self._ended_by = "time-limit"
