"""The files that a path or a stream stands for: itself, or what a folder or a zip holds."""

import io
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from rollbook.backend.system.reading import limits
from rollbook.backend.system.reading.results import UnknownContent
from rollbook.backend.system.reading.streams import (
    Opener,
    as_stream,
    chunks_of,
    copied,
    naming_faults,
    view,
    zipfile,
)
from rollbook.db.errors import RollbookError

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass(frozen=True, eq=False)
class Source:
    """One file. It stays usable after the iteration that gave it has ended."""

    name: str
    size: int
    nested: bool  # Found in a folder or an archive, not named by the user.
    parent_name: str
    allowance: int  # The most that it may unpack to. The members of an archive share the archive's.
    _open: Opener = field(repr=False)
    _find: Callable[[str], "Source | None"] = field(default=lambda relative: None, repr=False)
    neighbours: Callable[[], Iterator["Source"]] = field(default=lambda: iter(()), repr=False)
    """Gives the files of the folder or archive that was given, or those beside a file that was named alone."""
    is_workbook: bool = False  # An xlsx file, whose unpacked size is within the allowance.

    def open(self) -> BinaryIO:
        """A new stream from the first byte. Raises UnknownContent for what is passed over, such as a link."""
        with naming_faults(self.name):
            return self._open()

    def sibling(self, relative: str) -> "Source | None":
        """The file at a path from this one's folder, if it lies inside the folder or archive given."""
        relative = relative.replace("\\", "/")
        return None if _ABSOLUTE.match(relative) else self._find(relative)


def sources(target: Path | BinaryIO, name: str | None = None) -> Iterator[Source]:
    """Each file of a folder or a zip in natural order, or else the file itself.

    What is not safe to read, such as a link that leads outside, is listed so that it can be counted, and
    raises UnknownContent when opened. A stream, such as an upload, is held in memory.
    """
    name = name or str(target)
    with naming_faults(name):
        if not isinstance(target, Path):
            found = iter([_from_stream(target, name)])
        elif target.is_dir():
            found = _Folder(target, name).walk(Path())
        elif target.is_file():
            folder = _Folder(target.parent, os.path.dirname(name))
            found = iter([folder.file(Path(target.name), lone_name=name)])
        else:
            with target.open("rb") as pipe:
                opener, size = copied(pipe)
            found = iter([Source(name, size, False, "", limits.allowance(size), opener)])
    for source in found:
        yield from _expanded(source, depth=0)


def _from_stream(stream: BinaryIO, name: str) -> Source:
    data = stream.read()
    opener, size = partial(io.BytesIO, data), len(data)
    return Source(name, size, False, PurePosixPath(name).parent.name, limits.allowance(size), opener)


def _expanded(source: Source, depth: int) -> Iterator[Source]:
    if not _is_zip(source):
        yield source
        return
    if depth == limits.ARCHIVE_DEPTH:
        raise RollbookError(f"{source.name} is a zip inside {depth} others. Unpack the outer one first.")
    archive = _Archive(source, packed=depth > 0)
    if archive.is_workbook():
        yield replace(source, is_workbook=True)
        return
    if archive.is_office_document():
        yield _passed_over(source.name, "an office document", "Save it as CSV.", nested=source.nested)
        return
    for member in archive.walk():
        yield from _expanded(member, depth + 1)


def _is_zip(source: Source) -> bool:
    try:
        with naming_faults(source.name), source.open() as file:
            return file.read(4) in _ZIP
    except UnknownContent:
        return False


def _passed_over(name: str, found: str, advice: str, *, nested: bool = True) -> Source:
    def refuse() -> BinaryIO:
        raise UnknownContent(name, found, advice)

    return Source(name, 0, nested, PurePosixPath(name).parent.name, 0, refuse)


def _is_hidden(part: str) -> bool:
    return part.startswith(".") or part == "__MACOSX"


def _natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts step_9 before step_10."""
    pieces = re.split(r"([0-9]{1,100})", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


class _Folder:
    def __init__(self, root: Path, name: str) -> None:
        self._root, self._name = root.resolve(), name

    def walk(self, start: Path) -> Iterator[Source]:
        waiting = [start]
        while waiting:
            relative = waiting.pop()
            path, name = self._root / relative, self._name_of(relative)
            with naming_faults(name):
                if path.is_dir() and not path.is_symlink():
                    children = sorted(os.listdir(path), key=_natural, reverse=True)
                    waiting += [relative / child for child in children if not _is_hidden(child)]
                    continue
                source = self._find(Path(), str(relative))
            found = "a link to a folder or to outside this one" if path.is_symlink() else "a pipe or a device"
            yield source or _passed_over(name, found, "To read it, name it directly.")

    def file(self, relative: Path, lone_name: str | None = None) -> Source:
        path = self._root / relative
        size = path.stat().st_size

        # Opened for each read, so that a folder of thousands of zips holds no descriptors.
        def read_at(position: int, count: int) -> bytes:
            with naming_faults(name), path.open("rb", buffering=0) as file:
                file.seek(position)
                return file.read(count)

        name = lone_name or self._name_of(relative)
        opener, find = partial(view, read_at, size), partial(self._find, relative.parent)
        allowance, others = limits.allowance(size), self._top if lone_name else partial(self.walk, Path())
        return Source(name, size, not lone_name, path.parent.name, allowance, opener, find, others)

    def _top(self) -> Iterator[Source]:
        with naming_faults(self._name):
            names = sorted(os.listdir(self._root))
        return filter(None, (self._find(Path(), name) for name in names))

    def _find(self, folder: Path, reference: str) -> Source | None:
        relative = Path(os.path.normpath(folder / reference))
        try:
            real = (self._root / relative).resolve()
            inside = ".." not in relative.parts and real.is_relative_to(self._root)
            return self.file(relative) if inside and real.is_file() else None
        except (OSError, ValueError, RuntimeError):  # A name that no file can have, or a loop of links.
            return None

    def _name_of(self, relative: Path) -> str:
        return (Path(self._name) / relative).as_posix()


class _Archive:
    def __init__(self, source: Source, *, packed: bool) -> None:
        self._source = source
        with naming_faults(source.name):
            self._zip = zipfile.ZipFile(copied(source.open())[0]() if packed else source.open())
        files = [info for info in self._zip.infolist() if not info.filename.endswith(("/", "\\"))]
        # Of two members with one name the later counts, which is how a zip is updated in place.
        self._members = {posixpath.normpath(info.filename.replace("\\", "/")): info for info in files}
        # The declared sizes can be trusted: zipfile reads no further than they say.
        self._total = sum(info.file_size for info in self._members.values())
        if self._total > source.allowance:
            raise limits.unpacks_too_far(source.name)
        if any(info.flag_bits & 1 for info in files):
            raise RollbookError(
                f"{source.name} is encrypted. Unpack it with its password and import the result."
            )

    def is_workbook(self) -> bool:
        return {"[Content_Types].xml", "xl/workbook.xml"} <= self._members.keys()

    def is_office_document(self) -> bool:
        return "[Content_Types].xml" in self._members or {"mimetype", "content.xml"} <= self._members.keys()

    def walk(self) -> Iterator[Source]:
        for path in sorted(self._members, key=lambda path: [_natural(part) for part in path.split("/")]):
            if not self._is_inside(path):
                found = "a link or a path that leads outside the archive"
                yield _passed_over(f"{self._source.name}/{path}", found, "Zip the file itself.")
            elif not any(map(_is_hidden, path.split("/"))):
                yield self._member(path)

    def _is_inside(self, path: str) -> bool:
        is_link = stat.S_ISLNK(self._members[path].external_attr >> 16 & 0xFFFF)
        return not (is_link or _ABSOLUTE.match(path) or ".." in path.split("/"))

    def _member(self, path: str) -> Source:
        info, folder = self._members[path], posixpath.dirname(path)
        name = f"{self._source.name}/{path}"
        parent_name = posixpath.basename(folder) or PurePosixPath(self._source.name).stem
        allowance = self._source.allowance * info.file_size // max(self._total, 1)

        def chunks() -> Iterator[bytes]:
            with naming_faults(name), self._zip.open(info) as file:
                yield from chunks_of(file)

        find = partial(self._find, folder)
        size = info.file_size
        return Source(name, size, True, parent_name, allowance, lambda: as_stream(chunks()), find, self.walk)

    def _find(self, folder: str, reference: str) -> Source | None:
        path = posixpath.normpath(posixpath.join(folder, reference))
        return self._member(path) if path in self._members and self._is_inside(path) else None
