"""OpenHands' trajectories, and the `output.jsonl` of its evaluations, which has one in each row."""

from collections.abc import Iterator

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.agent_log import log_result
from rollbook.backend.formats.agents.openhands_agent import end_in_error
from rollbook.backend.formats.agents.openhands_events import Events
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import name_at, object_at, optional
from rollbook.backend.formats.log_fields import ending, problem
from rollbook.backend.formats.reader import BadRecord, LogReader, Reader, ReadResult, rest_of, shown
from rollbook.backend.formats.shapes.values import first_object_in
from rollbook.backend.llm.codec import as_string
from rollbook.backend.system.reading.results import Document
from rollbook.db.records import Json

_ENV = "openhands"


class OpenHands(LogReader):
    description = "OpenHands trajectories: a list of events"

    def fits(self, document: Json) -> bool:
        return _is_event(document)

    def read_log(self, records: list[Document], source: object) -> Iterator[ReadResult]:
        content = [record.value for record in records]
        if len(records) == 1:
            yield ReadResult(
                content, passed_over="being one OpenHands event; join a folder of them into one file"
            )
            return
        yield log_result(content, Events(records).conversations, _ENV)


class OpenHandsEval(Reader):
    description = "OpenHands' evaluations (output.jsonl)"

    def fits(self, document: Json) -> bool:
        if "history" not in document or "messages" in document:
            return False
        if not document["history"]:  # A run that failed before its first event.
            return {"instruction", "error"} <= document.keys() and bool(
                document.keys() & {"test_result", "git_patch"}
            )
        first = next(iter(as_list(document["history"])), None)
        return _is_event(first_object_in(as_list(first) or [first]))

    def read(self, document: Json, source: object) -> Iterator[ReadResult]:
        settings = object_at(document, "metadata")
        model = name_at(object_at(settings, "llm_config"), "model") or name_at(
            object_at(settings, "llm"), "model"
        )
        events = Events(list(_history(document)), model or name_at(settings, "model_name"))
        if error := as_string(document.get("error")):
            end_in_error(events.last, error)
        task = problem(name_at(document, "instance_id"))
        result = log_result(document, events.conversations, _ENV, **task)
        if not result.episodes:
            # A run that never began still counts as an attempt at its problem.
            empty = chat_episode([], env=_ENV, policy=events.last.model, **task, **ending(events.last.error))
            empty.meta = rest_of({"log": document.get("history") or None})
            result = ReadResult(document, [empty])
        first = result.episodes[0]
        first.meta = rest_of(document, "history") | first.meta
        first.reference = as_object(document.get("instance")).get("patch")
        if events.last.error:
            first.status, first.error = "error", events.last.error
        else:
            first.success = _resolved(document)
        yield result


def _history(row: Json) -> Iterator[Document]:
    for number, entry in enumerate(optional(row, "history", list, "a list") or [], 1):
        place = f"item {number} of 'history'"
        # Older files have pairs of an action and its observation.
        for event in entry if isinstance(entry, list) else [entry]:
            if not isinstance(event, dict):
                raise BadRecord(f"{place}: an event must be an object, not {shown(event)}")
            yield Document(place, event)


def _is_event(event: Json) -> bool:
    keys, has_source = event.keys(), event.get("source") in ("user", "agent", "environment")
    if isinstance(event.get("kind"), str):
        return event["kind"].endswith("Event") and (has_source or "llm_message" in keys)
    if not keys & {"source", "message"}:
        return False
    if isinstance(event.get("action"), str):
        return isinstance(event.get("args"), dict)
    return isinstance(event.get("observation"), str) and {"content", "extras"} <= keys


def _resolved(row: Json) -> bool | None:
    tested = as_object(row.get("test_result"))
    for report in (as_object(row.get("report")), as_object(tested.get("report")), row):
        if report.get("error_eval"):
            return None
        if isinstance(report.get("resolved"), bool):
            return bool(report["resolved"])
    return None
