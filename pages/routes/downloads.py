"""Downloads, streamed so that no file is ever held in memory."""

from collections.abc import Iterator
from itertools import chain

from pydantic import BaseModel, Field
from starlette.responses import StreamingResponse

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.label_files import LabelFile, LabelFormat
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components.context import db
from rollbook.pages.components.forms.export_form import for_the_page, refuse_paths
from rollbook.pages.routes.endpoints import InQuery, api_router

router = api_router()
KEPT_TICKETS = 100
_tickets: dict[str, tuple[ExportOptions, Json]] = {}


class Ticket(BaseModel):
    ticket: str = Field(min_length=1, max_length=64)


class Order(Ticket):
    """Options can be too long for a URL, so they are sent first. The ticket also fetches the receipt."""

    options: ExportOptions


class Download(BaseModel):
    ticket: str | None = None
    where: str | None = None
    format: str = "messages"


class Named(BaseModel):
    name: str
    keep_secrets: bool = False


class Judgements(BaseModel):
    where: str = ""
    format: LabelFormat = "jsonl"


def attachment(chunks: Iterator[bytes], name: str) -> StreamingResponse:
    first = next(chunks)  # Now, while a refusal can still be an error and not a broken file.
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return StreamingResponse(chain([first], chunks), headers=headers, media_type="application/octet-stream")


@router.post("/export/order")
def _order(asked: Order) -> None:
    try:
        next(Export(db(), **dict(refuse_paths(asked.options))).rows())
    except RollbookError as error:
        raise RollbookError(for_the_page(str(error))) from None
    _tickets[asked.ticket] = (asked.options, {})
    for old in list(_tickets)[:-KEPT_TICKETS]:
        _tickets.pop(old, None)


def _redeem(ticket: str) -> tuple[ExportOptions, Json]:
    if ticket not in _tickets:
        raise RollbookError("This download has expired. Click the button again.")
    return _tickets[ticket]


@router.get("/export")
def _download(asked: InQuery[Download]) -> StreamingResponse:
    plain = ExportOptions(where=asked.where, format=asked.format), dict[str, object]()
    options, receipt = _redeem(asked.ticket) if asked.ticket else plain
    export = Export(db(), **dict(options))

    def chunks() -> Iterator[bytes]:
        try:
            yield from export.download()
        except RollbookError as error:
            receipt.update(error=str(error))
            raise
        left_out = {for_the_page(reason): count for reason, count in export.report.left_out.items()}
        receipt.update(
            rows=export.report.rows,
            left_out=left_out,
            cleaned=dict(export.report.cleaned.counts),
            warnings=list(map(for_the_page, export.report.warnings)),
        )

    return attachment(chunks(), export.download_name)


@router.get("/judgements/file")
def _download_judgements(asked: InQuery[Judgements]) -> StreamingResponse:
    return attachment(LabelFile(db(), asked.where, asked.format).chunks(), f"judgements.{asked.format}")


@router.get("/dataset")
def _download_dataset(asked: InQuery[Named]) -> StreamingResponse:
    return attachment(frozen.download(db(), asked.name, keep_secrets=asked.keep_secrets), f"{asked.name}.zip")


@router.get("/export/receipt")
def _receipt(asked: InQuery[Ticket]) -> Json:
    return _redeem(asked.ticket)[1]
