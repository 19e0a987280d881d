"""`gemini`: requests and replies of Google's API, and Vertex's tuning and batch rows."""

from rollbook.backend.formats.calls.bodies import find_call
from rollbook.backend.formats.calls.episodes import read_call
from rollbook.backend.formats.reader import Reader, ReadResult
from rollbook.db.records import Json


class GeminiReader(Reader):
    description = "Gemini contents, and Vertex tuning and batch rows"

    def fits(self, document: Json) -> bool:
        return find_call(document).api == "gemini" and "conversations" not in document

    def read(self, document: Json, source: object) -> list[ReadResult]:
        return [read_call(document)]
