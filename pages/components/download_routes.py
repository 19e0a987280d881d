"""Downloads, streamed so that no file is ever held in memory."""

from collections.abc import Iterator
from itertools import chain

from pydantic import BaseModel, Field
from starlette.responses import StreamingResponse

from rollbook.backend.datasets.export import DEFAULT_FILTER, Export
from rollbook.db.records import Json
from rollbook.pages.components.context import db
from rollbook.pages.components.endpoints import endpoint

KEPT_RECEIPTS = 100
_receipts: dict[str, Json] = {}


class Ticket(BaseModel):
    ticket: str = Field(default="", max_length=64)
    """Under this key the page can ask afterwards what the download held, and what it left out."""


class Download(Ticket):
    where: str = DEFAULT_FILTER
    format: str = "messages"


def attachment(chunks: Iterator[bytes], name: str) -> StreamingResponse:
    first = next(chunks)  # Now, while a refusal can still be an error and not a broken file.
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return StreamingResponse(chain([first], chunks), headers=headers, media_type="application/octet-stream")


def _download(asked: Download) -> StreamingResponse:
    export = Export(db(), asked.where, asked.format)

    def chunks() -> Iterator[bytes]:
        yield from export.chunks()
        _receipts[asked.ticket] = {"rows": export.report.rows, "left_out": dict(export.report.left_out)}
        for old in list(_receipts)[:-KEPT_RECEIPTS]:
            _receipts.pop(old, None)

    return attachment(chunks(), f"rollbook-{asked.format}.jsonl")


ROUTES = [
    endpoint("GET", "export", Download, _download),
    endpoint("GET", "export/ready", Download, lambda a: bool(next(Export(db(), a.where, a.format).rows()))),
    endpoint("GET", "export/receipt", Ticket, lambda asked: _receipts.get(asked.ticket)),
]
