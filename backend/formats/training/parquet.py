"""`parquet`: multi-turn SFT for verl."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rollbook.backend.formats.base import Chat, Row, need_no_media_tags, with_image_tags, with_think_tags
from rollbook.backend.formats.chats.messages import MessagesWriter
from rollbook.backend.formats.training import snippets
from rollbook.backend.system.reading.streams import chunks_of
from rollbook.db.jsontext import as_text, decode
from rollbook.db.records import Json
from rollbook.db.space import temporary_file

GROUP_BYTES = 8 * 2**20
_FREE_FORM = ("arguments", "parameters")


class Parquet(MessagesWriter):
    description = "verl's multi-turn SFT"
    suffix = ".parquet"
    spare_key = None
    snippet = staticmethod(snippets.verl)

    def rows(self, chat: Chat) -> list[Row]:
        rows = super().rows(chat)
        for row in rows:
            # verl looks for these in every row of a file in which any row has an image.
            need_no_media_tags(row.messages, "<image>", "<video>")
            if urls := row.data.get("images"):
                row.data["images"] = [{"image": url} for url in urls]
            for written, message in zip(row.data["messages"], row.messages, strict=True):
                written["content"] = with_think_tags(with_image_tags(message) if urls else message)
                written.pop("reasoning_content", None)
        return rows

    def package(self, lines: Callable[[], Iterator[bytes]], warn: Callable[[str], None]) -> Iterator[bytes]:
        schema, as_strings = _schema(lines())
        for name in as_strings:
            warn(
                f"Tool {name} are JSON strings: they differ in shape, and Parquet would pad them with nulls."
            )
        with temporary_file() as file:
            with pq.ParquetWriter(file, schema) as parquet:
                for rows in _groups(lines()):
                    for row in rows:
                        for function in _functions(row):
                            function |= {key: as_text(function[key]) for key in as_strings if key in function}
                        row["images"] = row.get("images") or []  # verl counts them in every row.
                    parquet.write_table(pa.Table.from_pylist(rows, schema))
            file.seek(0)
            yield from chunks_of(file)


def _functions(row: Json) -> list[Json]:
    calls = [call for message in row["messages"] for call in message.get("tool_calls", [])]
    return [entry["function"] for entry in calls + (row.get("tools") or [])]


def _groups(lines: Iterator[bytes]) -> Iterator[list[Json]]:
    rows, size = [], 0
    for line in lines:
        rows.append(decode(line))
        if (size := size + len(line)) > GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _schema(lines: Iterator[bytes]) -> tuple[Any, list[str]]:
    """The file's schema, and the free-form fields that no one struct holds faithfully."""
    keys: dict[str, None] = {}
    types: dict[str, Any] = {}
    has_images = False
    for row in map(decode, lines):
        has_images = has_images or bool(row.get("images"))
        keys |= dict.fromkeys(key for message in row["messages"] for key in message)
        for function in _functions(row):
            for name in _FREE_FORM:
                if name in function and types.get(name) != pa.string():
                    found = _faithful_type(function[name])
                    types[name] = found if types.get(name, found) == found else pa.string()

    def wrapped(outer: list[str], inner: list[str], name: str) -> Any:
        function = pa.struct([*((key, pa.string()) for key in inner), (name, types[name])])
        return pa.list_(pa.struct([*((key, pa.string()) for key in outer), ("function", function)]))

    fields = [
        (k, wrapped(["id", "type"], ["name"], "arguments") if k == "tool_calls" else pa.string())
        for k in keys
    ]
    columns = [("messages", pa.list_(pa.struct(fields)))]
    if "parameters" in types:
        columns.append(("tools", wrapped(["type"], ["name", "description"], "parameters")))
    if has_images:
        columns.append(("images", pa.list_(pa.struct([("image", pa.string())]))))
    return pa.schema(columns), [name for name, kind in types.items() if kind == pa.string()]


def _faithful_type(value: Json) -> Any:
    try:
        array = pa.array([value])
    except (pa.ArrowException, OverflowError):
        return pa.string()
    # Parquet cannot store a struct with no fields.
    is_faithful = repr(array.to_pylist()) == repr([value]) and "struct<>" not in str(array.type)
    return array.type if is_faithful else pa.string()
