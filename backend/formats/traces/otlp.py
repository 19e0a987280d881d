"""OpenTelemetry traces: OTLP as JSON, and the plain spans that the console exporter and Phoenix write."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.fields import inside, objects_at
from rollbook.backend.formats.reader import BadRecord, LogReader, ReadResult, rest_of, shown
from rollbook.backend.formats.traces.attributes import interpret
from rollbook.backend.formats.traces.episodes import read_spans
from rollbook.backend.formats.traces.spans import Span, by_plain_name, count_of, seconds_of, text_of
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import digest
from rollbook.db.records import Json

_NO_CONTENT = (
    "being a trace whose model calls hold no messages (set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT "
    "or unset OPENINFERENCE_HIDE_INPUTS, and keep any log records in the same file)"
)
_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_LOGS = ("logRecords", "log_records")
_VALUES = ("stringvalue", "intvalue", "doublevalue", "boolvalue", "bytesvalue", "arrayvalue", "kvlistvalue")
_ERRORS = ("2", "ERROR", "STATUS_CODE_ERROR")
_INTEGER = re.compile(r"\d{1,20}|-\d{1,19}")
_Id = tuple[str, str]


class Otlp(LogReader):
    description = "OpenTelemetry traces with GenAI or OpenInference spans, as OTLP JSON"

    def fits(self, document: Json) -> bool:
        return _is_export(_unwrapped(document)) or _is_plain_span(document)

    def read_log(self, records: list[Document], source: Source) -> Iterable[ReadResult | BadRecord]:
        spans: dict[_Id, Span] = {}
        logs: defaultdict[_Id, dict[str, Json]] = defaultdict(dict)
        for record in records:
            try:
                with inside(record.place):
                    _collect(record.value, spans, logs)
            except BadRecord as fault:
                yield fault
        for (trace, span_id), logged in logs.items():
            span = spans.setdefault((trace, span_id), Span(trace, span_id, {"attributes": {}, "events": []}))
            span.record["events"] += logged.values()
        for span in spans.values():
            dropped = count_of(by_plain_name(span.record).get("droppedattributescount"))
            interpret(span, span.record["events"], bool(dropped))
        yield from read_spans(list(spans.values()), "otlp", _NO_CONTENT, any_name=True)


def _unwrapped(document: Json) -> Json:
    """Tempo's and Jaeger's APIs put an export under a key."""
    inner = next(filter(_is_export, (as_object(document.get(key)) for key in ("trace", "result"))), None)
    return rest_of(document, "trace", "result") | inner if inner else document


def _is_export(document: Json) -> bool:
    for key in _RESOURCES:
        if isinstance(listed := document.get(key), list):
            return key != "batches" or any(as_object(item).keys() & _SCOPES for item in listed[:1])
    return False


def _is_plain_span(document: Json) -> bool:
    fields = _fields(document)
    has_start = "starttime" in fields or "starttimeunixnano" in fields
    has_attributes = any(key.partition(".")[0] == "attributes" for key in document)
    return "traceid" in fields and "spanid" in fields and has_start and has_attributes


def _fields(span: Json) -> Json:
    ids = {key.removeprefix("context."): value for key, value in span.items()}
    return by_plain_name(as_object(span.get("context")) | ids)


def _collect(document: Json, spans: dict[_Id, Span], logs: defaultdict[_Id, dict[str, Json]]) -> None:
    """A span that was sent twice counts once."""
    export = _unwrapped(document)
    if _is_plain_span(document):
        span = _span(document, {})
        spans[span.trace, span.id] = span
    elif not export.keys() & {*_RESOURCES, "resourceMetrics"}:
        raise BadRecord("it is no span, and has no 'resourceSpans'")
    for scope, origin in _scopes(export):
        for given in objects_at(scope, "spans"):
            span = _span(given, origin)
            spans[span.trace, span.id] = span
        for given in _listed(scope, _LOGS):
            fields = _fields(given)
            ids = text_of(fields.get("traceid")), text_of(fields.get("spanid"))
            logs[ids][digest(given, size=16)] = _event(given) | {"origin": origin}


def _listed(holder: Json, keys: tuple[str, ...]) -> list[Json]:
    return [item for key in keys for item in objects_at(holder, key)]


def _scopes(export: Json) -> Iterator[tuple[Json, Json]]:
    """Each with what stands around its spans."""
    for resource in _listed(export, _RESOURCES):
        around = rest_of(export, *_RESOURCES) | rest_of(resource, *_SCOPES)
        if isinstance(around.get("resource"), dict):
            around["resource"] = _decoded(around["resource"])
        for scope in _listed(resource, _SCOPES):
            yield scope, around | rest_of(scope, "spans", *_LOGS)


def _span(given: Json, origin: Json) -> Span:
    fields = _fields(given)
    if not text_of(fields.get("traceid")) or not text_of(fields.get("spanid")):
        raise BadRecord(f"a span must have a 'traceId' and a 'spanId': {shown(given)}")
    record: Json = _decoded(given) | {"events": [_event(event) for event in objects_at(given, "events")]}
    span = Span(
        trace=text_of(fields["traceid"]),
        id=text_of(fields["spanid"]),
        record=record | {"origin": origin},
        name=text_of(given.get("name")),
        parent=text_of(fields.get("parentspanid") or fields.get("parentid")),
        started_at=seconds_of(fields.get("starttimeunixnano") or fields.get("starttime")),
        ended_at=seconds_of(fields.get("endtimeunixnano") or fields.get("endtime")),
    )
    if "spankind" in fields:  # Phoenix moves it out of the attributes.
        record["attributes"].setdefault("openinference.span.kind", fields["spankind"])
    status = fields | by_plain_name(as_object(given.get("status")))
    if text_of(status.get("code") or status.get("statuscode")) in _ERRORS:
        said = status.get("message") or status.get("description") or status.get("statusmessage")
        span.error = text_of(said) or "the span ended in an error"
    return span


def _event(given: Json) -> Json:
    event = _decoded(given)
    name = by_plain_name(given).get("eventname") or given.get("name") or event["attributes"].get("event.name")
    return event | {"name": text_of(name)}


def _decoded(holder: Json) -> Json:
    """A copy with its `attributes` and its `body` as plain JSON."""
    unknown: list[Json] = []
    given = holder.get("attributes")
    attributes = dict(given) if isinstance(given, dict) else _pairs(objects_at(holder, "attributes"), unknown)
    # Phoenix's tables have a column for each attribute.
    columns = [key for key in holder if key.startswith("attributes.")]
    attributes |= {key.removeprefix("attributes."): holder[key] for key in columns if holder[key] is not None}
    decoded = rest_of(holder, *columns) | {"attributes": attributes}
    if "body" in holder:
        decoded["body"] = _value(holder["body"], unknown)
    return decoded | {"unknown_fields": unknown} if unknown else decoded


def _pairs(entries: list[Json], unknown: list[Json]) -> Json:
    unknown += filter(None, (rest_of(entry, "key", "value") for entry in entries))
    return {text_of(entry.get("key")): _value(entry.get("value"), unknown) for entry in entries}


def _value(given: Any, unknown: list[Json]) -> Any:
    """OTLP's `AnyValue`. The fields that a later version adds go to `unknown`."""
    key = next((key for key in as_object(given) if key.replace("_", "").lower() in _VALUES), None)
    if key is None:
        return None if given == {} else given
    value, kind = given[key], key.replace("_", "").lower()
    unknown += filter(None, [rest_of(given, key), rest_of(as_object(value), "values")])
    if kind == "arrayvalue":
        return [_value(item, unknown) for item in objects_at(as_object(value), "values")]
    if kind == "kvlistvalue":
        return _pairs(objects_at(as_object(value), "values"), unknown)
    if kind == "intvalue" and isinstance(value, str) and _INTEGER.fullmatch(value):
        return int(value)
    return value
