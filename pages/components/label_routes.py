"""The download of judgements."""

from pydantic import BaseModel
from starlette.responses import StreamingResponse

from rollbook.backend.review.label_files import LabelFile, LabelFormat
from rollbook.pages.components.context import db
from rollbook.pages.components.download_routes import attachment
from rollbook.pages.components.endpoints import endpoint


class Wanted(BaseModel):
    where: str = ""
    format: LabelFormat = "jsonl"


def _download(asked: Wanted) -> StreamingResponse:
    return attachment(LabelFile(db(), asked.where, asked.format).chunks(), f"judgements.{asked.format}")


ROUTES = [endpoint("GET", "judgements/file", Wanted, _download)]
