"""`api-calls`: a request with its reply, as proxies, loggers and batches keep them."""

from rollbook.backend.formats.calls.bodies import failure_in, find_call
from rollbook.backend.formats.calls.episodes import read_call
from rollbook.backend.formats.reader import Reader, ReadResult
from rollbook.db.records import Json


class ApiCalls(Reader):
    description = "Logged calls and batches of a model's API"

    def fits(self, document: Json) -> bool:
        if "conversations" in document or "chosen" in document:
            return False
        call = find_call(document)
        if call.request is None:
            return call.reply is not None or ("custom_id" in document and bool(failure_in(document)))
        if call.request.api == "responses" and call.reply is None:
            return bool(call.request.key) and "model" in call.request.fields
        return call.reply is not None or bool(call.request.key)

    def read(self, document: Json, source: object) -> list[ReadResult]:
        return [read_call(document)]
