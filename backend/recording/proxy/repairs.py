"""Changes to an open episode, when a later call shows that an earlier one meant something else."""

from rollbook.backend.formats.chats.messages import message_row
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.records import Tool


def take_back(ledger: Ledger, call: StoredCall) -> None:
    """A retry takes its place. Its reply stays in the metadata."""
    episode = ledger.load(call.episode)
    reply = episode.messages.pop()
    episode.steps = [step for step in episode.steps if step.message != len(episode.messages)]
    episode.meta.setdefault("retried_replies", []).append(message_row(reply) | {"meta": reply.meta})
    if episode.messages:
        episode.messages[-1].unread += [part for part in reply.unread if part.value is not None]
    ledger.rewrite(episode)
    ledger.forget_call(call)


def exchange_endings(ledger: Ledger, main: Thread, fork: Thread, shared: int) -> None:
    """The agent went on from the fork, so the main episode gets what follows their first `shared` messages there."""
    one, other = ledger.load(main.episode), ledger.load(fork.episode)
    endings = [
        (each.messages[shared:], [step for step in each.steps if (step.message or 0) >= shared])
        for each in (other, one)
    ]
    for episode, (messages, steps) in zip((one, other), endings, strict=True):
        episode.messages = episode.messages[:shared] + messages
        episode.steps = [step for step in episode.steps if (step.message or 0) < shared] + steps
        ledger.rewrite(episode)
    ledger.exchange_calls(main.episode, fork.episode, shared)


def add_tools(ledger: Ledger, episode_id: int, tools: list[Tool]) -> None:
    episode = ledger.load(episode_id)
    offered = list({tool.name: tool for tool in (*episode.tools, *tools)}.values())
    if offered != episode.tools:
        episode.tools = offered
        ledger.rewrite(episode)
