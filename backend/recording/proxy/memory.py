"""What the recorder knows of earlier calls, and the parts of a request that only name what the provider has stored."""

from collections.abc import Sequence

from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.responses_api import ITEM_REFERENCE
from rollbook.backend.recording.proxy.exchange import Prompt
from rollbook.backend.recording.proxy.routes import conversation_id
from rollbook.backend.stitching.history import History, Point
from rollbook.backend.stitching.likeness import said_in, words_of
from rollbook.backend.stitching.links import Link
from rollbook.backend.stitching.turns import conversation_until
from rollbook.db.recorded import NEW_CONVERSATION, Ledger, StoredCall
from rollbook.db.records import Episode, Message, Unread

NOT_RECORDED = Unread(what="earlier turns that were not recorded", needed=True)


class RecordedCalls:
    """The `Calls` of the recorder. It lives for one exchange, and reads each episode at most once."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._episodes: dict[int, Episode] = {}

    def last_calls_with(self, history: str, named: str, thought: str) -> list[StoredCall]:
        return self._ledger.last_calls_with(history, named, thought)

    def call_by(self, column: str, values: Sequence[str]) -> StoredCall | None:
        return self._ledger.call_by(column, values)

    def last_calls_near(self, history: History, answers: list[Point]) -> list[StoredCall]:
        before = [history.points[point.length - 1] for point in answers]
        copies = [history.messages[point.length - 1] for point in answers]
        ids = [call.id for copy in copies for call in copy.tool_calls]
        said = " ".join([*map(said_in, copies), *ids])
        return self._ledger.last_calls_near(
            history.session,
            asked=[point.history for point in before],
            prompted_by=[point.last for point in before],
            replies=[point.reply for point in answers if point.reply],
            text=said,
            words=" ".join(words_of(said)),
        )

    def conversation_of(self, call: StoredCall) -> list[Message]:
        return conversation_until(self.episode(call.episode).messages, call.length - 1)

    def episode(self, episode_id: int) -> Episode:
        if episode_id not in self._episodes:
            self._episodes[episode_id] = self._ledger.load(episode_id)
        return self._episodes[episode_id]


def with_stored_history(ledger: Ledger, prompt: Prompt) -> Link | None:
    """Fills in what a Responses request only names, and returns the call that it says it follows."""
    calls = RecordedCalls(ledger)
    _resolve_references(ledger, calls, prompt)
    previous, conversation = (
        as_string(prompt.fields.get("previous_response_id")),
        conversation_id(prompt.fields),
    )
    if not (previous or conversation):
        return None
    previous = previous or ledger.response_named(conversation) or ""
    earlier = ledger.call_by("response_id", [previous]) if previous else None
    if earlier is None:
        if previous != NEW_CONVERSATION:
            prompt.unread.append(NOT_RECORDED)
        return None
    conversation_so_far = calls.conversation_of(earlier)
    known, new = (
        [said.model_copy(update={"meta": {}}) for said in conversation_so_far],
        prompt.history.messages,
    )
    # The provider carries a conversation's items over to the next call, but not its instructions.
    has_instructions = bool(prompt.fields.get("instructions") and new and new[0].role == "system")
    if known[0].role == "system" and (earlier.had_instructions or has_instructions):
        del known[0]
    if has_instructions:
        known, new = [new[0], *known], new[1:]
    # A branch has its own copy of the history, so it must also know what that lacks.
    prompt.unread += [
        part for said in known for part in said.unread if part.needed and said.role == "assistant"
    ]
    prompt.session = prompt.session or ledger.thread(earlier.episode).session
    prompt.history = History(known + new, prompt.session)
    is_exact = prompt.history.points[len(known)].history == earlier.history
    return Link(earlier, len(known), earlier=None if is_exact else conversation_so_far)


def _resolve_references(ledger: Ledger, calls: RecordedCalls, prompt: Prompt) -> None:
    """Puts the recorded reply in the place of each turn that names that reply's items."""
    messages, has_changed = list(prompt.history.messages), False
    for at, said in enumerate(messages):
        items = [as_string(part.value) for part in said.unread if part.what == ITEM_REFERENCE]
        responses = {ledger.response_named(item) or "" for item in items}
        call = ledger.call_by("response_id", list(responses)) if len(responses) == 1 else None
        if call:
            messages[at], has_changed = calls.conversation_of(call)[-1].model_copy(update={"meta": {}}), True
    if has_changed:
        prompt.history = History(messages, prompt.session)
