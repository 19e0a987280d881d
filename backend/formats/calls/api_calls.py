"""`api-calls`, `gemini` and `responses`: a request with its reply, as proxies, loggers and batches keep them."""

from rollbook.backend.core.json_values import as_list
from rollbook.backend.formats.calls.bodies import NEMO_GYM, failure_in, find_call
from rollbook.backend.formats.calls.episodes import read_call
from rollbook.backend.formats.reader import Reader, ReadResult
from rollbook.backend.formats.shapes.responses import has_items
from rollbook.db.records import Json

_OF_OTHER_FORMATS = ("messages", "conversations", "completion", "chosen")
_ANSWERS = ("output", "outputs", "response", "answer", "target", "ideal", "label")
_OF_A_REQUEST = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "temperature"),
    *("top_p", "max_output_tokens", "reasoning", "text", "include", "store", "stream", "metadata"),
    *("truncation", "user"),
    *("previous_response_id", "service_tier", "prompt_cache_key", "safety_identifier", "top_logprobs"),
)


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


class GeminiReader(ApiCalls):
    description = "Gemini contents, and Vertex tuning and batch rows"

    def fits(self, document: Json) -> bool:
        return find_call(document).api == "gemini" and "conversations" not in document


class ResponsesReader(ApiCalls):
    description = "OpenAI Responses and NeMo Gym rollouts"

    def fits(self, document: Json) -> bool:
        if isinstance(document.get(NEMO_GYM), dict):
            return True
        if any(key in document for key in _OF_OTHER_FORMATS):
            return False
        call = find_call(document)
        if call.api != "responses" or (call.request and call.request.key):
            return False
        if call.reply or has_items(as_list(document.get("input"))):
            return True
        # A table of prompts and answers has an `input` too.
        if isinstance(document.get("input"), str):
            return "model" in document and all(key in _OF_A_REQUEST for key in document)
        return not any(key in document for key in _ANSWERS)
