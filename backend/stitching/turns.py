"""Keeps the turns of a conversation whose history or tools change from call to call.

Each message is stored once. A reply says which of the messages and tools it was sent, unless that was all of them.
"""

from difflib import SequenceMatcher

from rollbook.backend.stitching.history import message_key
from rollbook.backend.stitching.likeness import ALIKE, likeness
from rollbook.db.records import Message, Tool


def sent_before(messages: list[Message], at: int) -> list[int]:
    """Returns the indexes of the messages that the model was sent for the reply at this index, in their order."""
    context = messages[at].context
    runs = [(0, at)] if context is None else context
    return [index for start, stop in runs for index in range(max(start, 0), min(stop, at))]


def conversation_until(messages: list[Message], at: int) -> list[Message]:
    """Returns a reply after the messages that it was sent."""
    return [messages[index] for index in (*sent_before(messages, at), at)]


def tools_for(reply: Message, tools: list[Tool]) -> list[Tool]:
    if reply.offered is None:
        return tools
    by_name = {tool.name: tool for tool in tools}
    return [by_name[name] for name in reply.offered if name in by_name]


def aligned(earlier: list[Message], request: list[Message]) -> dict[int, int]:
    """Maps each message of the request that repeats an earlier one to that one's index."""
    old, new = list(map(_identity, earlier)), list(map(_identity, request))
    found: dict[int, int] = {}
    # Most of a history is usually as it was, and the matcher's time grows with the square of what it is given.
    while len(found) < min(len(old), len(new)) and old[len(found)] == new[len(found)]:
        found[len(found)] = len(found)
    same = len(found)
    for old_at, new_at, size in SequenceMatcher(None, old[same:], new[same:]).get_matching_blocks():
        found |= {same + new_at + step: same + old_at + step for step in range(size)}
    return found


def context_for(messages: list[Message], request: list[Message], old: int, reply: Message) -> list[Message]:
    """Returns the messages to store between a conversation's last reply and this one, and sets this one's context.

    The first `old` messages of the request stand for the conversation so far. Those that differ are kept as copies.
    """
    places = [*sent_before(messages, len(messages) - 1), len(messages) - 1]
    repeated = aligned([messages[place] for place in places], request[:old])
    # In the place of the last reply, a client may also put what another agent said.
    copies = old if likeness(messages[-1], request[old - 1]) >= ALIKE else old - 1
    added: list[Message] = []
    sent = []
    for at, message in enumerate(request):
        if at in repeated:
            sent.append(places[repeated[at]])
        else:
            sent.append(len(messages) + len(added))
            added.append(as_context(message, is_resent=at < copies))
    is_plain = sent == list(range(len(messages) + len(added)))
    reply.context = None if is_plain else _runs(sent)
    return added


def as_context(message: Message, *, is_resent: bool = False) -> Message:
    """Returns a copy of a request's message. An answer among them was not seen produced, so it is masked."""
    own = {
        "masked": message.role == "assistant",
        "resent": is_resent or None,
        "context": None,
        "offered": None,
    }
    return message.model_copy(update=own)


def redefines(tools: list[Tool], offered: list[Tool]) -> bool:
    """An episode has one definition for each name, so a call that changes one cannot join it."""
    by_name = {tool.name: tool for tool in tools}
    return any(by_name.get(tool.name, tool) != tool for tool in offered)


def offer(tools: list[Tool], replies: list[Message], reply: Message, offered: list[Tool]) -> list[Tool]:
    """Returns a conversation's tools with those of a new reply, and has each reply name its own if it had fewer."""
    names = [tool.name for tool in tools]
    new = [tool for tool in offered if tool.name not in names]
    for earlier in replies if new else ():
        if earlier.offered is None:
            earlier.offered = names
    reply.offered = [tool.name for tool in offered] if len(offered) < len(tools) + len(new) else None
    return [*tools, *new]


def _identity(message: Message) -> tuple[str, ...]:
    return message_key(message), message.tool_call_id, *(call.id for call in message.tool_calls)


def _runs(indexes: list[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for index in indexes:
        if runs and runs[-1][1] == index:
            runs[-1] = runs[-1][0], index + 1
        else:
            runs.append((index, index + 1))
    return runs
