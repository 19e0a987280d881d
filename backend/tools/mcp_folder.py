"""The folder that an attempt's MCP servers work in. The model knows it by one name that never changes."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from rollbook.backend.system import keeper
from rollbook.backend.tools.base import ToolFault
from rollbook.db.jsontext import decode, digest, scrub
from rollbook.db.records import Json

STAND_IN = "/attempt_dir"
INITIAL_STATE = "initial_state"
LARGEST_TEXT = 2**18
MOST_TEXT = 2**21
MOST_FILES = 1000
OTHER_FILES = "(other files)"
_STAND_IN = re.compile(rf"(?<![\w.-]){STAND_IN}(?![\w-])")


class AttemptFolder:
    def __init__(self) -> None:
        # It lies in a folder of its own, so that neither its last name nor what is beside it ever changes.
        self._parent = keeper.new_folder()
        self.path = self._parent / STAND_IN.lstrip("/")
        self.path.mkdir()
        own = "|".join(_spellings(self.path))
        above = "|".join(_spellings(self._parent) + _spellings(self._parent.parent))
        self._real_names = re.compile(rf"({own})|(?:{above})/?")

    def as_shown(self, text: str) -> str:
        """Puts the stand-in for the folder's path. The temporary folders above it are shown as the root."""
        return self._real_names.sub(lambda found: STAND_IN if found[1] else "/", text)

    def as_real(self, text: str) -> str:
        return _STAND_IN.sub(lambda _: self.path.as_posix(), text)

    def fill(self, files: Any) -> None:
        """Writes a task's `initial_state`, which a table holds as a text of JSON."""
        if isinstance(files, str):
            with suppress(ValueError):
                files = decode(files.strip() or "{}")
        if files is None:
            return
        if not isinstance(files, dict) or not all(isinstance(text, str) for text in files.values()):
            raise ToolFault(
                f"The column '{INITIAL_STATE}' must give each file's text by its path, "
                'such as {"notes/todo.txt": "Buy milk."}.'
            )
        for name, text in files.items():
            relative = name.removeprefix(f"{STAND_IN}/")
            # Read as Windows does, which knows both kinds of slash and drives.
            if PureWindowsPath(relative).anchor or ".." in PureWindowsPath(relative).parts:
                raise ToolFault(
                    f"The path '{name}' in '{INITIAL_STATE}' leaves the attempt's folder. Make it relative, with no '..'."
                )
            file = self.path / relative
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(scrub(self.as_real(text)).encode())
            except (OSError, ValueError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                raise ToolFault(
                    f"The file '{name}' in '{INITIAL_STATE}' cannot be written ({why})."
                ) from None

    def files(self, shown: Callable[[str], str]) -> Json:
        """Returns each file's text by its relative path. One that is binary or too large has its size and hash."""
        files: Json = {}
        others: Json = {}
        room = MOST_TEXT
        for file in sorted(_files_under(self.path)):
            name = shown(file.relative_to(self.path).as_posix())
            is_listed = len(files) < MOST_FILES
            try:
                content = _content(file, min(LARGEST_TEXT, room) if is_listed else -1, shown)
            except FileNotFoundError:
                continue  # A server that still runs has just removed it.
            except OSError as error:
                content = {"unreadable": error.strerror}
            (files if is_listed else others)[name] = content
            room -= len(content) if isinstance(content, str) else 0
        if others:
            files[OTHER_FILES] = {"files": len(others), "hash": digest(others)}
        return files

    def remove(self) -> None:
        keeper.remove_folder(self._parent)


def _spellings(path: Path) -> list[str]:
    spellings = {
        str(path),
        path.as_posix(),
        json.dumps(str(path))[1:-1],
        path.as_uri().removeprefix("file://"),
    }
    return [re.escape(spelling) for spelling in sorted(spellings)]


def _files_under(top: Path) -> Iterator[Path]:
    """Yields links too, and follows none."""
    if top.is_symlink():
        return
    for folder, folders, names in os.walk(top):
        yield from (Path(folder, name) for name in names)
        yield from (Path(folder, name) for name in folders if Path(folder, name).is_symlink())


def _content(file: Path, largest: int, shown: Callable[[str], str]) -> str | Json:
    if file.is_symlink():
        return {"link": shown(os.readlink(file))}
    size = file.stat().st_size
    if not file.is_file():
        return {"unreadable": "It is a pipe, a socket or a device."}
    if size <= largest:
        with suppress(UnicodeDecodeError):
            text = file.read_bytes().decode()
            if "\0" not in text:
                return shown(text)
    with file.open("rb") as stream:
        return {"bytes": size, "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}
