"""Files that are replaced whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rollbook.db.errors import RollbookError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name, and rename when the block ends well. Missing folders are made."""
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
            with temporary.open("wb", buffering=2**20) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RollbookError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
