"""Langfuse's exports: traces with their observations, or observations and scores as rows of their own."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.fields import inside, objects_at
from rollbook.backend.formats.reader import BadRecord, LogReader, ReadResult, rest_of, shown
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.formats.traces.attributes import settings_in, tools_in
from rollbook.backend.formats.traces.episodes import read_spans
from rollbook.backend.formats.traces.payloads import read_calls
from rollbook.backend.formats.traces.spans import (
    Evaluation,
    Kind,
    Span,
    by_plain_name,
    count_of,
    seconds_of,
    text_of,
)
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import decode
from rollbook.db.records import Json

_NO_CONTENT = "being a trace without its generations' input (export the observations, with input and output)"
_KINDS: dict[str, Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    **dict.fromkeys(("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EMBEDDING", "EVALUATOR", "GUARDRAIL"), "other"),
}
_NESTED = ("trace", "observations", "scores")
_Spans = dict[tuple[str, str], Span]


class Langfuse(LogReader):
    description = "Langfuse traces with their observations, or an export of observations"

    def fits(self, document: Json) -> bool:
        return _is_trace(document) or _is_observation(document)

    def read_log(self, records: list[Document], source: Source) -> Iterable[ReadResult | BadRecord]:
        spans: _Spans = {}
        scores: list[tuple[str, Json]] = []
        for record in records:
            try:
                with inside(record.place):
                    _collect(record.value, spans, scores)
            except BadRecord as fault:
                yield fault
        for trace, score in sorted(scores, key=lambda scored: text_of(scored[1].get("timestamp"))):
            _add_score(spans, trace, score)
        yield from read_spans(list(spans.values()), "langfuse", _NO_CONTENT)


def _is_trace(document: Json) -> bool:
    trace = as_object(document.get("trace")) or document
    observations = document.get("observations", trace.get("observations"))
    if not isinstance(observations, list) or "id" not in trace:
        return False
    is_langfuses = by_plain_name(trace).keys() & {"htmlpath", "projectid"} and "timestamp" in trace
    return bool(is_langfuses) or any(
        _is_observation(as_object(first), trace["id"]) for first in observations[:1]
    )


def _is_observation(document: Json, trace: Any = None) -> bool:
    fields = by_plain_name(document)
    has_kind = text_of(fields.get("type")) in _KINDS
    return has_kind and "id" in fields and "starttime" in fields and bool(fields.get("traceid") or trace)


def _collect(document: Json, spans: _Spans, scores: list[tuple[str, Json]]) -> None:
    fields = by_plain_name(document)
    if "traceid" in fields and "observations" not in document:
        if "starttime" in fields:
            _add_observation(spans, text_of(fields["traceid"]), document)
        else:
            scores.append((text_of(fields["traceid"]), document))
        return
    inner = as_object(document.get("trace"))
    if not (trace := text_of((inner or document).get("id"))):
        raise BadRecord(f"it is no trace, observation or score: {shown(document)}")
    record = rest_of(inner, *_NESTED) | rest_of(document, *_NESTED)
    session = text_of(by_plain_name(record).get("sessionid"))
    whole = spans[trace, ""] = Span(trace, "", record, session=session)
    if any(isinstance(item, str) for item in as_list(document.get("observations"))):
        whole.kind = "model"  # So that the summary asks for the observations.
    for holder in (inner, document):
        scores += [(trace, score) for score in _objects(holder, "scores")]
        for observation in _objects(holder, "observations"):
            _add_observation(spans, trace, observation)


def _objects(holder: Json, key: str) -> list[Json]:
    """A list of traces from the API has only the ids of their observations and scores."""
    return objects_at({key: [item for item in as_list(holder.get(key)) if not isinstance(item, str)]}, key)


def _add_observation(spans: _Spans, trace: str, given: Json) -> None:
    if not (name := text_of(given.get("id"))):
        raise BadRecord(f"an observation must have an 'id': {shown(given)}")
    if known := spans.get((trace, name)):  # The page's download lists each twice, once without its input.
        given = known.record | rest_of(given)
    fields = by_plain_name(given)
    metadata = as_object(literal(fields.get("metadata")))
    attributes = metadata | as_object(literal(metadata.get("attributes")))
    span = spans[trace, name] = Span(
        trace=trace,
        id=name,
        record=given,
        name=text_of(fields.get("name")),
        parent=text_of(fields.get("parentobservationid")),
        kind=_KINDS.get(text_of(fields.get("type")), "other"),
        started_at=seconds_of(fields.get("starttime")),
        ended_at=seconds_of(fields.get("endtime")),
        session=text_of(fields.get("sessionid")),
        tool_name=text_of(fields.get("name")),
        tool_call_id=text_of(attributes.get("gen_ai.tool.call.id") or attributes.get("ai.toolCall.id")),
    )
    if fields.get("level") == "ERROR":
        span.error = text_of(fields.get("statusmessage")) or "the observation ended in an error"
    if span.kind == "model":
        _read_generation(span, fields, attributes)


def _read_generation(span: Span, fields: Json, attributes: Json) -> None:
    settings = as_object(literal(fields.get("modelparameters")))
    output = _unquoted(fields.get("output"))
    if calls_made := attributes.get("ai.response.toolCalls"):  # Of a reply with both, `output` is the text.
        text = attributes.get("ai.response.text")
        output = {"role": "assistant", "content": text, "tool_calls": calls_made}
    calls = read_calls(
        _unquoted(fields.get("input")) or attributes.get("ai.prompt.messages"),
        None if span.error and isinstance(output, str) and output in span.error else output,
        settings | settings_in(attributes),
        system=attributes.get("gen_ai.system_instructions"),
        tools=attributes.get("tools") or tools_in(attributes),
    )
    usage = as_object(literal(fields.get("usagedetails"))) or as_object(literal(fields.get("usage")))
    tokens = (
        _tokens(usage, "input", fields.get("prompttokens")),
        _tokens(usage, "output", fields.get("completiontokens")),
    )
    model = fields.get("model") or fields.get("providedmodelname")
    span.set_calls(calls, model, tokens, settings.get("finishReason"))


def _tokens(usage: Json, side: str, otherwise: Any) -> Any:
    """Cached and reasoning tokens are counted apart, under names such as `input_cached_tokens`."""
    counts = [count_of(count) or 0 for name, count in usage.items() if name.partition("_")[0] == side]
    return sum(counts) or otherwise or None


def _unquoted(value: Any) -> Any:
    """Some exports write every value as JSON text, even one that is text itself."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return decode(value)
    return value


def _add_score(spans: _Spans, trace: str, score: Json) -> None:
    fields = by_plain_name(score)
    whole = spans.setdefault((trace, ""), Span(trace, "", {"id": trace}))
    whole.record.setdefault("scores", []).append(score)
    # A category's number is only its place in a list.
    if text_of(fields.get("datatype")).upper() not in ("CATEGORICAL", "TEXT", "CORRECTION"):
        evaluation = Evaluation(
            text_of(fields.get("name")) or "score", fields.get("value"), text_of(fields.get("comment"))
        )
        spans.get((trace, text_of(fields.get("observationid"))), whole).evaluations.append(evaluation)
