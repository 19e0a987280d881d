"""Finds the call that a request goes on from, also where the client has rewritten the history.

A request goes on from a call only if its history holds that call's reply, so two tries at one prompt stay apart.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rollbook.backend.stitching.history import History, Point, message_key
from rollbook.backend.stitching.likeness import ALIKE, GIST_LENGTH, LONG_GIST, likeness, share_kept
from rollbook.backend.stitching.turns import aligned
from rollbook.db.jsontext import digest
from rollbook.db.recorded import StoredCall
from rollbook.db.records import Branch, Message

RECENT_ANSWERS = 3
"""A client may put a few answers of its own after the model's last, such as a plan."""
_SAME_PROMPT = 0.5


class Calls(Protocol):
    """The calls that were seen before: in the database for the recorder, and in memory for a trace."""

    def last_calls_with(self, history: str, named: str, thought: str) -> list[StoredCall]:
        """Returns the two that fit best of the calls that end an open conversation with this history."""

    def call_by(self, column: str, values: Sequence[str]) -> StoredCall | None:
        """Returns the latest call that has the first of these values which any call has."""

    def last_calls_near(self, history: History, answers: list[Point]) -> list[StoredCall]:
        """Returns some calls that end an open conversation, and whose reply may be one of these answers."""

    def conversation_of(self, call: StoredCall) -> list[Message]:
        """Returns the messages that it was sent, and its reply."""


class Link(NamedTuple):
    call: StoredCall
    length: int
    """The number of the request's messages up to and with that call's reply."""
    is_guess: bool = False
    earlier: list[Message] | None = None
    """That call's conversation, if the request does not repeat it as it was."""


def find_link(calls: Calls, history: History) -> Link | None:
    exact = _exact_link(calls, history)
    later = [point for point in history.answers[:RECENT_ANSWERS] if not exact or point.length > exact.length]
    rewritten = _rewritten_link(calls, history, later) if later else None
    if not (exact and rewritten):
        return exact or rewritten
    # An agent that is shown what another has answered goes on with its own conversation.
    is_others = system_of(rewritten.earlier or []) != system_of(history.messages)
    return exact if exact.call.is_last and is_others and not rewritten.call.hands_over else rewritten


def branch_after(link: Link, request: list[Message], has_other_tools: bool) -> Branch | None:
    """Returns how the request comes from the linked conversation, or None if it is that conversation's next turn."""
    if link.earlier is None:
        return None
    systems = system_of(link.earlier), system_of(request)
    keeps_question = _keeps_question(link.earlier, request[: link.length])
    if systems[0] != systems[1]:
        # A system prompt that holds the time, or the state of the work, is still one agent's.
        is_reworded = (
            share_kept(link.earlier[0], request[0]) >= _SAME_PROMPT if all(systems) else keeps_question
        )
        if has_other_tools or link.call.hands_over or not is_reworded:
            return "handoff"
    return None if keeps_question else "compaction"


def _exact_link(calls: Calls, history: History) -> Link | None:
    """Finds the latest call whose whole conversation the history starts with."""
    for point in history.answers:
        thought = digest(history.messages[point.length - 1].reasoning)
        fitting = calls.last_calls_with(point.history, point.named, thought)
        if fitting and fitting[0].named == point.named:
            has_twin = any(
                (call.named, call.thought) == (point.named, fitting[0].thought) for call in fitting[1:]
            )
            return Link(fitting[0], point.length, has_twin)
        # Its ids may show that it comes from a call that is no longer the last of its episode.
        call = calls.call_by("named", [point.named])
        if call:
            return Link(call, point.length)
        call = fitting[0] if fitting else calls.call_by("history", [point.history])
        if call:
            return Link(call, point.length, len(fitting) > 1)
    return None


def _rewritten_link(calls: Calls, history: History, answers: list[Point]) -> Link | None:
    ranked = []
    for call in calls.last_calls_near(history, answers):
        earlier = calls.conversation_of(call)
        repeated = aligned(earlier[:-1], history.messages)
        for point in answers:
            # An answer that this call was itself sent is no copy of its reply.
            if point.length - 1 not in repeated and (rank := _rank(call, earlier, history, point, repeated)):
                ranked.append((rank, Link(call, point.length, earlier=earlier)))
    if not ranked:
        return None
    best, link = max(ranked, key=lambda found: found[0])
    return link._replace(is_guess=sum(rank == best for rank, _ in ranked) > 1)


def _rank(
    call: StoredCall, earlier: list[Message], history: History, point: Point, repeated: dict[int, int]
) -> tuple[float, ...] | None:
    """Says how sure it is that the answer at this point is the call's reply. None means that it is not."""
    reply, copy = earlier[-1], history.messages[point.length - 1]
    extends_request = history.points[point.length - 1].history == call.asked
    alike = likeness(reply, copy)
    is_certain = alike > 1 or bool(point.reply and point.reply == call.reply) or _has_same_calls(reply, copy)
    if not is_certain:
        if alike < ALIKE and not (extends_request and history.session):
            return None
        # An example in a prompt may well equal some short reply, so more than that reply must fit.
        follows_same = repeated.get(point.length - 2) == len(earlier) - 2
        is_quoted = alike >= 1 and len(call.gist or "") >= (LONG_GIST if history.session else GIST_LENGTH)
        is_same_task = history.session and _keeps_question(earlier, history.messages[: point.length])
        before = [at for at in range(point.length - 1) if history.messages[at].role != "system"]
        is_only_trimmed = before and all(at in repeated for at in before)
        if not (extends_request or follows_same or is_only_trimmed or is_quoted or is_same_task):
            return None
    has_same_system = system_of(earlier) == system_of(history.messages)
    return has_same_system, is_certain, extends_request, len(repeated), alike, share_kept(reply, copy)


def _has_same_calls(reply: Message, copy: Message) -> bool:
    """Local servers give short ids, which tell a call apart only together with its arguments."""
    ours, theirs = (
        [(call.id, call.name, call.arguments) for call in said.tool_calls] for said in (reply, copy)
    )
    return ours == theirs and any(arguments for _, _, arguments in ours)


def _keeps_question(earlier: list[Message], sent: list[Message]) -> bool:
    """A summary in place of the question makes another conversation. Trimming or rewording it does not."""
    question = next((said for said in sent if said.role == "user"), None)
    if question is None:
        return True
    asked = [said for said in earlier if said.role == "user"]
    if message_key(question) in map(message_key, asked):
        return True
    return bool(asked) and share_kept(asked[0], question) >= ALIKE


def system_of(messages: list[Message]) -> str:
    return message_key(messages[0]) if messages and messages[0].role == "system" else ""
