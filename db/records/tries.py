"""A try's root and parts as the one conversation that is judged."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db.jsontext import encode
from rollbook.db.records import LINE_BRANCHES, WORKING_BRANCHES, Episode, Message, Step


class Try(NamedTuple):
    root: Episode
    others: Sequence[Episode] = ()
    """The rest of its tree. Any side request among them is passed over."""

    def whole(self) -> Episode:
        """Returns the root with the own turns of its line, and without resent copies. Its last step is the try's."""
        return _joined(self.root, _line_of(self.root, self.others))

    def delegated(self) -> list[Episode]:
        """Returns the working parts that are off its line: its sub-agents, and what carries on from those."""
        line = {part.id for part in _line_of(self.root, self.others)}
        return [part for part in self.others if part.branch in WORKING_BRANCHES and part.id not in line]


def has_views(messages: Sequence[Message]) -> bool:
    """Says whether some reply was sent a schema, or not just the messages before it and all of the tools."""
    return any(said.context is not None or said.offered is not None or said.reply_schema for said in messages)


def _line_of(root: Episode, others: Sequence[Episode]) -> list[Episode]:
    """Returns the root and the parts that carry on its conversation: each after its parent, and else oldest first."""
    carrying_on = defaultdict(list)
    for at, part in enumerate(others):
        if part.branch in LINE_BRANCHES and part.id != root.id:
            carrying_on[part.parent].append((part.id or 0, at))
    line, due = [root], sorted(carrying_on.pop(root.id, []))
    while due:
        part = others[heapq.heappop(due)[1]]
        line.append(part)
        for later in carrying_on.pop(part.id, []):
            heapq.heappush(due, later)
    return line


def _joined(root: Episode, line: list[Episode]) -> Episode:
    if len(line) == 1 and not any(message.resent for message in root.messages):
        return root
    messages: list[Message] = []
    steps: list[Step] = []
    for part in line:
        places = {}
        for at in _own_places(part, messages):
            places[at] = len(messages)
            message = part.messages[at]
            # Its context names places that are others here.
            messages.append(message.model_copy(update={"context": None}) if message.context else message)
        for step in part.steps:
            place = None if step.message is None else places.get(step.message)
            steps.append(step.model_copy(update={"message": place}))
    if len(steps) > len(root.steps) > 0:
        _move_outcome_to_the_end(root, steps)
    whole: dict[str, object] = {"messages": messages, "steps": steps}
    if len(line) > 1:
        whole |= _ending(root, line[-1])
    return root.model_copy(update=whole)


def _own_places(part: Episode, earlier: list[Message]) -> list[int]:
    """A part opens with the history that it was handed. Of that, only what is not in `earlier` is its own."""
    places = [at for at, message in enumerate(part.messages) if not message.resent]
    if not earlier:
        return places
    first_reply = next((step.message for step in part.steps if step.message is not None), len(part.messages))
    known = Counter(map(_likeness, earlier))
    opening = []
    for at in places:
        message = part.messages[at]
        if at >= first_reply or message.role == "assistant":
            continue
        if known[_likeness(message)]:
            known[_likeness(message)] -= 1
        else:
            opening.append(at)
    # The result of the call that handed over belongs beside that call, before the next agent's system prompt.
    opening.sort(key=lambda at: part.messages[at].role != "tool")
    return opening + [at for at in places if at >= first_reply]


def _likeness(message: Message) -> bytes:
    return encode([message.role, message.content, message.tool_call_id, message.images])


def _move_outcome_to_the_end(root: Episode, steps: list[Step]) -> None:
    """A score is stored on the root's last step, but was given for all that came after it too."""
    handing_over = steps[len(root.steps) - 1]
    handing_over.done = False
    if handing_over.reward == root.total_reward and steps[-1].reward in (None, root.total_reward):
        handing_over.reward, steps[-1].reward = None, root.total_reward


def _ending(root: Episode, last: Episode) -> dict[str, object]:
    """A fault of the root makes the try void. Otherwise it ended as the last of its line did."""
    if root.status in ("running", "error") or root.fault:
        return {}
    return {"status": last.status, "error": last.error, "fault": last.fault}
