"""Tries with parts, as the recorder and the imports store them."""

from rollbook.db.episodes.queries import summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Message, Step, ToolCall
from support.agents import agent, calls


def add(db, *turns, **fields):
    [episode_id] = add_episodes(db, [agent(*turns, **fields)])
    return episode_id


def add_tree(db, **outcome):
    """Stores a root, its handoff, that one's sub-agent and a title. Returns their ids in that order."""
    place = {name: outcome[name] for name in ("task", "policy") if name in outcome}
    root = add(db, last="Over to billing.", **outcome)
    handoff = add(db, calls("refund"), last="Refunded 30.", parent=root, branch="handoff", **place)
    looks = calls("look_up", "No such order", failed=True)
    subagent = add(db, looks, prompt="Find order 7.", parent=handoff, branch="subagent", **place)
    side = add(db, prompt="Write a title.", last="A refund", parent=root, branch="side", **place)
    return [root, handoff, subagent, side]


def ids(db, where):
    return sorted(line["id"] for line in summaries(db, where))


def add_handoff(db, **fields):
    """Stores a root, a handoff with its history and a resent reply, and a title. Returns their ids."""
    asked = Message(role="user", content="Refund order 7.")
    transfer = Message(role="assistant", tool_calls=[ToolCall(id="t", name="transfer_to_billing")])
    refund = Message(role="assistant", tool_calls=[ToolCall(id="r", name="refund")], offered=["refund"])
    handed = [
        Message(role="system", content="You handle billing."),
        asked,
        transfer.model_copy(update={"masked": True}),
        Message(role="tool", tool_call_id="t", content="Now with billing"),
        refund,
        refund.model_copy(update={"content": "Shortened", "masked": True, "resent": True, "offered": None}),
        Message(role="tool", tool_call_id="r", content="Sent"),
        Message(
            role="assistant",
            content="Refunded 30.",
            context=[(0, 4), (5, 7)],
            reply_schema={"type": "string"},
        ),
    ]
    first = [Message(role="system", content="You sort requests."), asked, transfer]
    reward = float(fields["success"]) if "success" in fields else None
    root = add(db, messages=first, steps=[Step(action={}, message=2, reward=reward)], **fields)
    steps = [Step(action={"tool": "refund"}, message=4), Step(action={"content": "Refunded 30."}, message=7)]
    handoff = add(db, messages=handed, steps=steps, parent=root, branch="handoff", policy="billing")
    return [root, handoff, add(db, prompt="Write a title.", last="A refund", parent=root, branch="side")]
