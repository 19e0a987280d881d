"""Writing files: whole or not at all, and as streamed archives."""

import io
import os
import secrets
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from rollbook.db.errors import RollbookError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name, and rename when the block ends well. Missing folders are made.

    Only its owner can read the file until it is whole. Then it gets the mode of the one that it replaces.
    """
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, must not be renamed over.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
        try:
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else _usual_mode(temporary)
            with open(temporary, "xb", buffering=2**20, opener=partial(os.open, mode=0o600)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):  # Some file systems, such as FAT, have no modes.
                temporary.chmod(mode)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RollbookError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _usual_mode(unused: Path) -> int:
    """Returns the mode that a new file gets here. Asking for the umask would change it for every thread."""
    unused.touch(exist_ok=False)
    mode = stat.S_IMODE(unused.stat().st_mode)
    unused.unlink()
    return mode


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken


def zipped(files: Mapping[str, Iterable[bytes]]) -> Iterator[bytes]:
    """A zip archive as a stream. It is undated and uncompressed, so the same files give the same bytes."""
    sink = _Sink()
    with zipfile.ZipFile(sink, "w") as archive:
        for name, chunks in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            with archive.open(entry, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)
                    yield sink.take()
    yield sink.take()
