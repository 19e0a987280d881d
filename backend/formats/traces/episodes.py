"""From spans to episodes: one for each conversation of a session, or of a trace that is in none."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from rollbook.backend.formats.conversation import chat_episode, set_return
from rollbook.backend.formats.log_fields import ending, summed
from rollbook.backend.formats.reader import ReadResult, Rewards
from rollbook.backend.formats.shapes.unread import note_change, texts_of, without_repeats
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.formats.traces.spans import Span, nearest_above
from rollbook.backend.stitching.history import message_key
from rollbook.backend.stitching.traces import Conversation, ModelCall, stitch
from rollbook.db.records import Episode, Json, Score, Unread, Usage

_SHORT = 80
_DEEPEST = 30


def read_spans(
    spans: list[Span], env: str, no_content: str, *, any_name: bool = False
) -> Iterator[ReadResult]:
    """`no_content` says why model calls may lack their messages.

    The score `reward` is an episode's return. With `any_name`, so is its only score.
    """
    sessions = {span.trace: span.session for span in reversed(spans) if span.session}
    groups: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.started_at or 0, span.ended_at or 0)):
        session = sessions.get(span.trace, "")
        groups[session, "" if session else span.trace].append(span)
    for (session, trace), group in groups.items():
        found = ReadResult([span.record for span in sorted(group, key=lambda span: (span.trace, span.id))])
        if any(span.calls for span in group):
            _Group(group).fill(found, env, session or trace)
        else:
            has_calls = any(span.kind == "model" for span in group)
            found.passed_over = no_content if has_calls else "being a trace with no model call"
        for episode in found.episodes:
            name = next(iter(episode.scores)) if any_name and len(episode.scores) == 1 else "reward"
            if name in episode.scores:
                set_return(episode, episode.scores[name].value)
        yield found


def episode_of(conversation: Conversation, env: str) -> Episode:
    last, counts = conversation.calls[-1], [vars(call.usage) for call in conversation.calls]
    episode = chat_episode(
        conversation.messages,
        env=env,
        policy=next((call.model for call in conversation.calls if call.model), None),
        tools=conversation.tools,
        branch=conversation.branch,
        usage=Usage(
            prompt_tokens=summed(counts, "prompt_tokens"),
            completion_tokens=summed(counts, "completion_tokens"),
            started_at=conversation.calls[0].usage.started_at,
            ended_at=last.usage.ended_at,
        ),
        unread=[part for call in conversation.calls for part in call.unread],
        **ending(last.error, cut_short=last.cut_short),
    )
    if any(message.masked and not message.resent for message in conversation.messages):
        note_change(episode, "answers that none of its own calls gave in full were masked, as context")
    return episode


class _Group:
    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans
        wrappers = _wrappers(spans)
        wrappers |= _doubles([span for span in spans if span.calls and span not in wrappers])
        self._span_of = {call: span for span in spans if span not in wrappers for call in span.calls}
        self._conversations = stitch(list(self._span_of))
        self._conversation_of = {call: each for each in self._conversations for call in each.calls}
        self._callers = self._find_callers()

    def fill(self, found: ReadResult, env: str, outside_id: str) -> None:
        index = {conversation: at for at, conversation in enumerate(self._conversations)}
        owners = self._owners()
        owned: defaultdict[Conversation, list[Span]] = defaultdict(list)
        for span in self._spans:
            owned[owners[span]].append(span)
        failed = {span.tool_call_id for span in self._spans if span.kind == "tool" and span.error} - {""}
        unrecorded = _unrecorded(self._spans)
        for conversation, at in index.items():
            episode = episode_of(conversation, env)
            if parent := conversation.continues or self._callers.get(conversation):
                episode.branch = conversation.branch or "subagent"
                found.parents[at] = index[parent]
            if episode.usage:
                episode.usage.outside_id = outside_id
            for message in episode.messages:
                if message.role == "tool" and message.tool_call_id in failed:
                    message.failed = True
            seen = texts_of([*episode.messages, *episode.tools])
            episode.meta["spans"] = [_shortened(span.record, seen) for span in owned[conversation]]
            if unrecorded.intersection(owned[conversation]):
                episode.unread.append(Unread(what="the answer of a model call whose input was not recorded"))
            found.add(episode)
        rewards = Rewards()
        replies = {span.response_id: span for span in self._span_of.values() if span.response_id}
        for span in self._spans:
            for evaluation in span.evaluations:
                judged = owners[replies.get(evaluation.response_id, span)]
                while judged.continues:  # A try's outcome is on the conversation that it began with.
                    judged = judged.continues
                episode = found.episodes[index[judged]]
                if (value := rewards.read_leniently(evaluation.value, evaluation.name)) is not None:
                    # The last of a name is the one that saw the most of the conversation.
                    episode.scores[evaluation.name] = Score(
                        value=value, scorer=evaluation.name, explanation=evaluation.explanation
                    )
        found.bad_rewards = rewards.bad

    def _find_callers(self) -> dict[Conversation, Conversation]:
        """For each conversation that began under a tool or an agent of another one: that other one."""
        scope_of = nearest_above(self._spans, lambda span: span.kind in ("tool", "agent"))
        asked_by: dict[str, tuple[Conversation, str]] = {}
        latest_in: dict[Span | None, Conversation] = {}
        caller_of: dict[Span | None, Conversation | None] = {}
        callers, begun = {}, set()
        for span in self._spans:
            scope = scope_of[span]
            asked = asked_by.get(span.tool_call_id) or asked_by.get(span.tool_name)
            if span.kind == "tool" and asked:
                caller_of[span] = asked[0]
                span.tool_call_id = span.tool_call_id or asked[1]
            elif span.kind == "tool" or (span.kind == "agent" and scope):
                caller_of[span] = latest_in.get(scope) or caller_of.get(scope)
            for call in span.calls:
                if (conversation := self._conversation_of.get(call)) is None:
                    continue
                if conversation not in begun and (caller := caller_of.get(scope)):
                    callers[conversation] = caller
                begun.add(conversation)
                latest_in[scope] = conversation
                made = call.reply.tool_calls if call.reply else []
                times = Counter(each.name for each in made)
                for each in made:
                    # A tool's span may have only its name, which tells the call if there was just one.
                    asked_by[each.name] = (conversation, each.id if times[each.name] == 1 else "")
                    if each.id:
                        asked_by[each.id] = (conversation, each.id)
        return callers

    def _owners(self) -> dict[Span, Conversation]:
        """Each span belongs to the main conversation under it, or else to that of the span above it."""
        parent_of = nearest_above(self._spans, lambda span: True)
        latest_first = self._conversations[::-1]
        ranked = sorted(latest_first, key=lambda each: (each in self._callers, -len(each.calls)))
        owners = {self._span_of[call]: each for each in reversed(ranked) for call in each.calls}
        of_trace: dict[str, Conversation] = {}
        for conversation in ranked:
            for call in conversation.calls:
                of_trace.setdefault(self._span_of[call].trace, conversation)
                span = parent_of[self._span_of[call]]
                while span is not None and span not in owners:
                    owners[span], span = conversation, parent_of[span]
        above = nearest_above(self._spans, owners.__contains__)
        for span in self._spans:
            holder = span if span in owners else above[span]
            owners[span] = owners[holder] if holder else of_trace.get(span.trace, ranked[0])
        return owners


def _unrecorded(spans: list[Span]) -> set[Span]:
    """The model calls that have no messages, but for those that only wrap another call."""
    # A call under a tool or an agent is another call, and no copy of the one above that.
    above = nearest_above(spans, lambda span: span.kind != "other")
    wrappers = {above[span] for span in spans if span.kind == "model"}
    return {span for span in spans if span.kind == "model" and not span.calls and span not in wrappers}


def _wrappers(spans: list[Span]) -> set[Span]:
    """The spans that only repeat a call under them, as when a framework and its client are both traced."""
    above = nearest_above(spans, lambda span: bool(span.calls))
    outlines = {span: _outline(span.calls[0]) for span in spans if span.calls}
    wrappers = set()
    for span, (question, answer) in outlines.items():
        if (outer := above[span]) is None or (
            span.calls[0].reply is None and not span.error and outer.calls[0].reply
        ):
            continue
        call = outer.calls[0]
        if not call.model or outlines[outer][0] == question or outlines[outer][1] in ("", answer):
            wrappers.add(outer)
            for inner in span.calls:
                inner.tools, inner.model = inner.tools or call.tools, inner.model or call.model
    # In a loop of parents, each span would wrap the others.
    return wrappers if len(wrappers) < len(outlines) else set()


def _doubles(spans: list[Span]) -> set[Span]:
    """Two tracers may each record a call, neither under the other. Parallel tries have one name."""
    latest: dict[tuple[str, str, str], Span] = {}
    doubles = set()
    for span in spans:
        key = (span.trace, *_outline(span.calls[0]))
        outer = latest.get(key)
        if outer and outer.name != span.name and _is_during(span, outer):
            doubles.add(outer)
            span.calls[0].tools = span.calls[0].tools or outer.calls[0].tools
        latest[key] = span
    return doubles


def _is_during(inner: Span, outer: Span) -> bool:
    if inner.ended_at is None or outer.ended_at is None or inner.ended_at > outer.ended_at:
        return False
    # Two agents may be asked the same under different system prompts.
    return [*map(message_key, inner.calls[0].request)] == [*map(message_key, outer.calls[0].request)]


def _outline(call: ModelCall) -> tuple[str, str]:
    question = message_key(call.request[-1]) if call.request else ""
    answer = message_key(call.reply) if call.reply else ""
    return question, answer


def _shortened(record: Json, seen: set[str]) -> Json:
    """Every call repeats its history, so a long value keeps only the texts that are new."""
    kept = {}
    for key, value in record.items():
        if key == "attributes" and isinstance(value, dict):
            kept[key] = _shortened(value, seen)
        elif isinstance(value, list | dict) or (isinstance(value, str) and len(value) > _SHORT):
            kept[key] = without_repeats(_unpacked(value, seen), seen)
        elif value is not None:
            kept[key] = value
    return kept


def _unpacked(value: Any, seen: set[str], depth: int = _DEEPEST) -> Any:
    """With the JSON that it holds as text parsed."""
    if not depth or (isinstance(value, str) and value in seen):
        return value
    value = literal(value)
    if isinstance(value, list):
        return [_unpacked(item, seen, depth - 1) for item in value]
    if isinstance(value, dict):
        return {key: _unpacked(item, seen, depth - 1) for key, item in value.items()}
    return value
