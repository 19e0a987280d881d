"""Inspect's evaluation logs: one JSON document, or the members of a `.eval` archive."""

import re
from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.benchmarks.inspect_fingerprint import stored_turns
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import (
    count_at,
    inside,
    name_at,
    need,
    object_at,
    objects_at,
    optional,
    read_each,
)
from rollbook.backend.formats.log_fields import as_context, ending, problem, sidecar, usage_of
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.formats.shapes.unread import note_cut_off, texts_of, without_repeats
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.unread import unknown_part
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import map_strings
from rollbook.db.records import Json, Message, Score, Tool, Usage
from rollbook.db.records.findings import cut_off_reason

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_EVENT_LOGS = ("events", "events_data", "timelines", "transcript", "attachments")
_OF_A_MESSAGE = ("source", "error", "internal", "tool_call_ids", "about_parts")
_ABOUT_A_PART = (
    "internal",
    "citations",
    "refusal",
    "signature",
    "redacted",
    "summary",
    "view",
    "parse_error",
)
_CACHED_TOKENS = ("input_tokens_cache_read", "input_tokens_cache_write")


class InspectLog(Reader):
    description = "Inspect logs, as JSON or .eval"

    def fits(self, document: Json) -> bool:
        if isinstance(spec := document.get("eval"), dict):
            return {"task", "model"} <= spec.keys()
        return {"id", "epoch", "input", "target", "messages"} <= document.keys()

    def only_repeats(self, source: Source) -> bool:
        """Whether this is one of the lists in which an archive sums up its own samples."""
        index = re.search(r"(?:summaries|reductions|(_journal/summaries/\d+))\.json$", source.name)
        return bool(index and source.sibling("../start.json" if index[1] else "_journal/start.json"))

    def read(self, document: Json, source: Source) -> Iterator[ReadResult | BadRecord]:
        if "eval" not in document and "samples" not in document:
            # An archive has no header until its run ends.
            header = sidecar(source, "../header.json", "../_journal/start.json")
            yield _found(document, _about_the_run(header))
            return
        need(document, "eval", dict, "an object")
        run = _about_the_run(document)
        for number, sample in enumerate(optional(document, "samples", list, "a list") or [], 1):
            try:
                yield _found(sample, run)
            except BadRecord as fault:
                yield BadRecord(f"sample {number}: {fault}")


def _about_the_run(header: Json) -> Json:
    """Metadata for each sample, so without the lists that name every sample."""
    spec = dict(object_at(header, "eval"))
    if isinstance(spec.get("dataset"), dict):
        spec["dataset"] = rest_of(spec["dataset"], "sample_ids")
    log = rest_of(header, "eval", "samples", "reductions")
    if isinstance(log.get("results"), dict):
        log["results"] = rest_of(log["results"], "sample_reductions")
    return rest_of({"eval": rest_of(spec), "log": log or None})


def _found(given: Any, run: Json) -> ReadResult:
    need(given, "id", (str, int), "text or a whole number")
    sample, spec = _resolved(rest_of(given, *_EVENT_LOGS), given), run["eval"]
    output, values = object_at(sample, "output"), _values(sample)
    choices = objects_at(output, "choices")
    stops = [choice.get("stop_reason") for choice in choices]
    headline, rewards = next(iter(values.values()), None), Rewards()
    policy = name_at(spec, "model") or name_at(output, "model")
    episode = chat_episode(
        _messages(sample),
        env=name_at(spec, "task") or "inspect",
        policy=policy,
        attempt=max(count_at(sample, "epoch") - 1, 0),
        tools=_tools(given),
        total_reward=None if isinstance(headline, dict) else _number(headline, rewards),
        success=_success(headline),
        scores=_scores(sample),
        reference=sample.get("target") or None,
        usage=_usage(sample, policy),
        meta=rest_of(sample, "messages", "input", "output") | run,
        **problem(name_at(sample, "id")),
        **ending(
            sample.get("error"), cut_short=bool(sample.get("limit")) or any(map(cut_off_reason, choices))
        ),
    )
    _note_cut_replies(episode.messages, output, as_list(given.get("events")))
    seen = texts_of([*episode.messages, *episode.tools])
    answers = without_repeats({key: output.get(key) for key in ("choices", "completion")}, seen) or {}
    episode.meta["output"] = rest_of(output, "choices", "completion") | answers | {"stop_reasons": stops}
    repeating = {"input": sample.get("input")} | {key: given.get(key) for key in _EVENT_LOGS}
    episode.meta |= without_repeats(repeating, seen) or {}
    # Converting a log fills in defaults and invents message ids, so only what it leaves alone counts.
    turns = stored_turns(sample)
    names = [name_at(spec, "run_id"), episode.env, episode.policy, episode.instance, episode.attempt]
    return ReadResult([names, turns, values, episode.error], [episode], bad_rewards=rewards.bad)


def _note_cut_replies(messages: list[Message], last: Json, events: list[Any]) -> None:
    """Only a call's output says how its reply ended. That of an earlier call names its message by id."""
    answers = [said for said in messages if said.role == "assistant"]
    by_id = {as_string(said.meta["id"]): said for said in answers if "id" in said.meta}
    for event in events:
        for choice in map(as_object, as_list(as_object(as_object(event).get("output")).get("choices"))):
            if said := by_id.get(as_string(as_object(choice.get("message")).get("id"))):
                note_cut_off(said, choice)
    if answers:
        note_cut_off(answers[-1], last)


def _usage(sample: Json, model: str) -> Usage | None:
    """Other models, such as a grader's, are listed too."""
    counts = as_object(sample.get("model_usage")).get(model)
    started, ended = sample.get("started_at"), sample.get("completed_at")
    return usage_of([counts], *_CACHED_TOKENS, started=started, ended=ended, outside_id=sample.get("uuid"))


def _resolved(value: Any, sample: Json) -> Any:
    """Long texts are stored once, and referred to by their hash."""
    stored = object_at(sample, "attachments") | object_at(sample, "transcript", "content")

    def text_of(text: str) -> str:
        scheme, _, key = text.partition("://")
        found = stored.get(key) if scheme in ("attachment", "tc") else None
        return found if isinstance(found, str) else text

    return map_strings(value, text_of) if stored else value


def _messages(sample: Json) -> list[Message]:
    if said := objects_at(sample, "messages"):
        return read_each(said, "message {} of 'messages'", _read)
    # A sample that failed in its setup has only its input.
    if isinstance(sample.get("input"), str):
        return [Message(role="user", content=sample["input"])]
    return as_context(read_each(objects_at(sample, "input"), "message {} of 'input'", _read))


def _read(given: Json) -> list[Message]:
    message = dict(given)
    about: list[Json] = []
    built_in = []
    if isinstance(given.get("content"), list):
        # The provider ran these tools itself, so no message will answer them.
        built_in = [part for part in given["content"] if as_object(part).get("type") == "tool_use"]
        message["content"] = [_part(part, about) for part in given["content"] if part not in built_in]
    if isinstance(given.get("tool_calls"), list):
        message["tool_calls"] = [_part(call, about) for call in given["tool_calls"]]
    if given.get("role") == "tool":
        message["name"] = message.pop("function", None)
        # The model is shown a failed call's error in place of its result.
        message["content"] = message.get("content") or object_at(given, "error").get("message")
        message["failed"] = bool(given.get("error"))
    elif "tool_call_id" in given:
        message["tool_call_ids"] = message.pop("tool_call_id")
    messages = read_message(message | {"about_parts": about}, _OF_A_MESSAGE)
    messages[-1].unread += [unknown_part(part | {"type": "server_tool_use"}) for part in built_in]
    return as_context(messages) if given.get("source") == "input" else messages


def _part(part: Any, about: list[Json]) -> Any:
    """A part or a call without Inspect's notes on it, which are added to `about`."""
    if not isinstance(part, dict):
        return part
    plain, notes = rest_of(part, *_ABOUT_A_PART), {key: part[key] for key in _ABOUT_A_PART if part.get(key)}
    if part.get("type") == "reasoning" and (part.get("redacted") or not part.get("reasoning")):
        notes |= rest_of({"encrypted": plain.get("reasoning") or None})
        plain["reasoning"] = notes.pop("summary", "")
    if notes:
        about.append(notes)
    return plain


def _tools(sample: Json) -> list[Tool]:
    """Only the record of each model call says which tools were offered."""
    events = objects_at(sample, "events") or objects_at(object_at(sample, "transcript"), "events")
    offered: Json = {}
    for event in events:
        if event.get("event") == "model" and event.get("role") != "grader":
            offered |= {name_at(tool, "name"): tool for tool in objects_at(event, "tools")}
    return read_tools(_resolved(list(offered.values()), sample))


def _by_scorer(sample: Json) -> Json:
    return object_at(sample, "scores") or rest_of({"score": sample.get("score")})


def _values(sample: Json) -> Json:
    """Each scorer's value. The first is the one that Inspect reports, and becomes the reward."""
    scores = _by_scorer(sample)
    with inside("'scores'"):
        return {name: object_at(scores, name).get("value") for name in scores}


def _scores(sample: Json) -> dict[str, Score]:
    """A table of values gives a score for each. Free text gives none, and stays in the metadata."""
    scores = {}
    for scorer, given in rest_of(_by_scorer(sample)).items():
        value = given.get("value")
        named = {scorer: value}
        if isinstance(value, dict):
            named = {f"{scorer}.{key}": each for key, each in value.items()}
        for name, each in named.items():
            if (number := _number(each, Rewards())) is not None:
                scores[name] = Score(
                    value=number,
                    scorer=scorer,
                    explanation=as_string(given.get("explanation")),
                    extracted=as_string(given.get("answer")) or None,
                )
    return scores


def _success(value: Any) -> bool | None:
    if isinstance(value, bool):
        return value
    return value == "C" if value in ("C", "I") else None


def _number(value: Any, rewards: Rewards) -> float | None:
    """A score may also be a list or free text, which is no reward."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    return rewards.read_leniently(value, "score")
