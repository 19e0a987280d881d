"""FastAPI's router, with Rollbook's JSON and its way of refusing a request."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Request, Response
from fastapi.routing import APIRoute
from pydantic import Field
from starlette.datastructures import MutableHeaders

from rollbook.backend.system.http import BodyTooLarge, read_request
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import MAX_INTEGER
from rollbook.pages.routes.replies import as_json

MAX_BODY_BYTES = 8 * 2**20
Value = TypeVar("Value")
InBody = Annotated[Value, Body(embed=True)]
"""One key of a request's JSON."""
EpisodeId = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
Key = Annotated[str, Field(min_length=1, max_length=64)]
"""A name that the browser makes up."""


def json_response(value: Any, status: int = 200) -> Response:
    # With NaN and infinity as they are, which `static/exact_json.js` reads.
    return Response(encode(value), status, {"Cache-Control": "no-store"}, "application/json")


class _ExactRoute(APIRoute):
    """FastAPI's own JSON has no size limit, and fails on NaN and on lone surrogates."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        def respond(**arguments: Any) -> Response:
            answer = endpoint(**arguments)
            return answer if isinstance(answer, Response) else json_response(as_json(answer))

        if "GET" in options["methods"]:
            options["methods"] = ["GET", "HEAD"]
        options["response_model"] = None
        super().__init__(path, respond, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_exactly(request: Request) -> Response:
            return await handle(await _JsonRequest.read(request) if request.method == "POST" else request)

        return handle_exactly


class _JsonRequest(Request):
    """Its body is read beforehand, since FastAPI would replace the message of any refusal."""

    @classmethod
    async def read(cls, request: Request) -> "_JsonRequest":
        # A page that is being closed posts its last request as plain text.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        parsed = cls(request.scope, request.receive)
        try:
            parsed._body = await read_request(request, MAX_BODY_BYTES)
            parsed._json = decode(parsed._body)
        except BodyTooLarge:
            raise RollbookError(f"A request may hold at most {MAX_BODY_BYTES >> 20} MB.") from None
        except ValueError as error:
            raise RollbookError(f"The request is not JSON: {error}") from error
        return parsed


router = APIRouter(prefix="/api", route_class=_ExactRoute)
