"""The FastAPI application behind `/api`."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from rollbook.db.errors import RollbookError, StorageError, describe
from rollbook.db.link_texts import store_text
from rollbook.pages.components.context import db
from rollbook.pages.routes import downloads, highlight, play, repair, review  # noqa: F401  They add their routes.
from rollbook.pages.routes.endpoints import InBody, Key, json_response, router


@router.post("/link-text")
def _store_link_text(key: InBody[Key], text: InBody[str]) -> None:
    store_text(db(), key, text)


app = FastAPI(openapi_url=None, routes=router.routes)


@app.exception_handler(RollbookError)
@app.exception_handler(ValidationError)
async def _refuse(request: Request, error: Exception) -> Response:
    # The browser sends a request again after a 503, and gives up after a 400.
    return json_response({"error": describe(error)}, 503 if isinstance(error, StorageError) else 400)


@app.exception_handler(RequestValidationError)
async def _refuse_arguments(request: Request, error: RequestValidationError) -> Response:
    # A place starts with "query" or "body", which the caller knows.
    faults = [
        f"{'.'.join(map(str, each['loc'][1:])) or 'value'}: {each['msg']}" for each in error.errors()[:5]
    ]
    return json_response({"error": "; ".join(faults)}, 400)
