"""Downloads, streamed so that no file is ever held in memory."""

from collections.abc import Iterator
from itertools import chain

from starlette.responses import StreamingResponse

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import AUTO, ExportOptions
from rollbook.backend.review.label_files import LabelFile, LabelFormat
from rollbook.db import datasets
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components.context import db
from rollbook.pages.components.forms.export_form import refuse_paths
from rollbook.pages.routes import replies
from rollbook.pages.routes.endpoints import InBody, Key, router

KEPT_TICKETS = 100
_tickets: dict[str, tuple[ExportOptions, Json]] = {}


def attachment(chunks: Iterator[bytes], name: str) -> StreamingResponse:
    first = next(chunks)  # Now, while a refusal can still be an error and not a broken file.
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return StreamingResponse(chain([first], chunks), headers=headers, media_type="application/octet-stream")


@router.post("/export/order")
def _order(ticket: InBody[Key], options: InBody[ExportOptions]) -> None:
    """Options can be too long for a URL, so they are sent first. The ticket also fetches the receipt."""
    next(Export(db(), **dict(refuse_paths(options))).rows())
    _tickets[ticket] = (options, {})
    for old in list(_tickets)[:-KEPT_TICKETS]:
        _tickets.pop(old, None)


def _redeem(ticket: str) -> tuple[ExportOptions, Json]:
    if ticket not in _tickets:
        raise RollbookError("This download has expired. Click the button again.")
    return _tickets[ticket]


@router.get("/export")
def _download(ticket: str | None = None, where: str | None = None, format: str = AUTO) -> StreamingResponse:
    plain = ExportOptions(where=where, format=format), dict[str, object]()
    options, receipt = _redeem(ticket) if ticket else plain
    export = Export(db(), **dict(options))

    def chunks() -> Iterator[bytes]:
        try:
            yield from export.download()
        except RollbookError as error:
            receipt.update(error=str(error))
            raise
        receipt.update(
            rows=export.report.rows,
            left_out=export.report.left_out,
            cleaned=dict(export.report.cleaned.counts),
            warnings=export.report.warnings,
        )

    return attachment(chunks(), export.download_name)


@router.get("/judgements/file")
def _download_judgements(where: str = "", format: LabelFormat = "jsonl") -> StreamingResponse:
    return attachment(LabelFile(db(), where, format).chunks(), f"judgements.{format}")


@router.get("/dataset")
def _download_dataset(
    name: str,
    keep_secrets: bool = False,
    include_held_out: bool = False,
    format: str | None = None,
    tokenizer: str | None = None,
) -> StreamingResponse:
    refuse_paths(ExportOptions(tokenizer=tokenizer))
    dataset = datasets.find(db(), name)
    allowed = {"keep_secrets": keep_secrets, "include_held_out": include_held_out}
    chunks = frozen.download(db(), dataset.title, format=format, tokenizer=tokenizer, **allowed)
    return attachment(chunks, f"{dataset.title}.zip")


@router.get("/export/receipt")
def _receipt(ticket: Key) -> replies.Receipt:
    return replies.Receipt(**_redeem(ticket)[1])
