"""Changes to an open episode, when a later call shows that an earlier one meant something else."""

from typing import NamedTuple

from rollbook.backend.formats.conversation import turn_action
from rollbook.backend.llm.template_rows import message_row
from rollbook.backend.stitching import turns
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.records import Episode, Message, Step, Tool


class _Turn(NamedTuple):
    request: list[Message]
    tools: list[Tool]
    reply: Message


def take_back(ledger: Ledger, call: StoredCall) -> Message:
    """Removes a reply whose retry takes its place, and returns it. It stays in the metadata."""
    episode = ledger.load(call.episode)
    reply = _pop_reply(episode, call.length - 1)
    episode.meta.setdefault("retried_replies", []).append(message_row(reply) | {"meta": reply.meta})
    if episode.messages:
        episode.messages[-1].unread += [part for part in reply.unread if part.value is not None]
    ledger.rewrite(episode)
    ledger.forget_call(call)
    return reply


def exchange_last_turns(ledger: Ledger, main: Thread, fork: Thread, shared: int) -> None:
    """The agent went on from the fork, so its one call and the one after the main episode's first `shared`
    messages change places."""
    one, other = ledger.load(main.episode), ledger.load(fork.episode)
    discarded, used = _last_turn(one), _last_turn(other)
    _pop_reply(one, shared)
    _pop_reply(other, 0)
    answers = [at for at, said in enumerate(used.request) if said.role == "assistant"]
    one.messages += turns.context_for(one.messages, used.request, answers[-1] + 1, used.reply)
    one.tools = turns.offer(one.tools, replies_of(one), used.reply, used.tools)
    other.messages, other.tools = list(map(turns.as_context, discarded.request)), discarded.tools
    discarded.reply.context = discarded.reply.offered = None
    for episode, reply in ((one, used.reply), (other, discarded.reply)):
        episode.steps += steps_for(reply, len(episode.messages))
        episode.messages.append(reply)
        ledger.rewrite(episode)
    ledger.exchange_last_calls(main.episode, len(one.messages), fork.episode, len(other.messages))
    is_plain = used.reply.context is None and used.reply.offered is None
    ledger.change(main.episode, tools=fork.tools, system=fork.system, is_rewritten=not is_plain)
    ledger.change(fork.episode, tools=main.tools, system=main.system)


def steps_for(reply: Message, at: int) -> list[Step]:
    """A reply that broke off is no step."""
    return [] if reply.masked else [Step(action=turn_action(reply), message=at)]


def replies_of(episode: Episode) -> list[Message]:
    return [episode.messages[step.message or 0] for step in episode.steps]


def _last_turn(episode: Episode) -> _Turn:
    *request, reply = turns.conversation_until(episode.messages, len(episode.messages) - 1)
    return _Turn(request, turns.tools_for(reply, episode.tools), reply)


def _pop_reply(episode: Episode, kept: int) -> Message:
    """Cuts an episode to its first `kept` messages, and returns the reply that it ended with."""
    reply = episode.messages[-1]
    episode.messages = episode.messages[:kept]
    episode.steps = [step for step in episode.steps if (step.message or 0) < kept]
    return reply
