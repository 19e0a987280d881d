"""Scripted agents for the desk. Like a model, they know only what the customer and the tools have told them."""

from collections.abc import Sequence
from functools import partial

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.core.template import Template
from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.shop.desk.wishes import CUSTOMER_ID, ORDER_ID, Wish, read_wish
from rollbook.backend.envs.shop.notes import Call, Missing, Notes
from rollbook.backend.envs.shop.policies import Skill, calling, look_up
from rollbook.backend.llm.conversation import Conversation
from rollbook.db.records import EnvSpec, Json, Message, PolicySpec

TOOLS = frozenset({"get_order", "set_quantity", "cancel_order"})
_CONFIRM = "Shall I go ahead?"


def reply(skill: Skill, seed: int, messages: Sequence[Message]) -> Message:
    """The next turn. It keeps no state, so it can go on from any stored conversation."""
    heard = [message.content for message in messages if message.role == "user"]
    notes, slips = Notes(messages), Chance(f"{seed}:slip").happens(skill.slip)
    order_id, wish = ORDER_ID.search(" ".join(heard)), read_wish(" ".join(heard))
    if not order_id or not CUSTOMER_ID.search(" ".join(heard)):
        return _saying("Of course. Could you give me your customer number and the order number?")
    try:
        order = notes.need("Let me look that order up.", "get_order", order_id=order_id[0])
    except Missing as missing:
        return look_up(missing, notes, skill, Chance(f"{seed}:{len(messages)}"))
    if order["status"] != "open" and not slips:
        return _saying(f"I am sorry: {order_id[0]} is already {order['status']}, so I cannot change it.")
    if wish is None:
        return _saying(f"I have {order_id[0]} here. What would you like to change?")
    if not any(_CONFIRM in message.content for message in messages):
        return _saying(f"So for {order_id[0]}, you would like {wish}. {_CONFIRM}")
    has_written = any(made.call.tool != "get_order" for made in notes.made)
    call = _call_for(wish, order, slips)
    if call and not has_written:
        return calling("", call)
    return _saying(f"That is done: you now have {wish}. Is there anything else?")


def _call_for(wish: Wish, order: Json, slips: bool) -> Call | None:
    """A slip adds to a quantity in place of setting it, or only says that it has acted."""
    if slips and not wish.quantity and order["status"] == "open":
        return None
    arguments = {"order_id": order["order_id"]}
    if not wish.product:
        return Call("cancel_order", arguments)
    for line in order["lines"]:
        if line["name"] == wish.product:
            quantity = wish.quantity + (line["quantity"] if slips and wish.quantity else 0)
            return Call("set_quantity", arguments | {"product_id": line["product_id"], "quantity": quantity})
    return None


def _saying(text: str) -> Message:
    return Message(role="assistant", content=text)


class Scripted:
    spec: PolicySpec
    skill: Skill

    def start(self, env: EnvSpec, seed: int) -> Conversation:
        if not TOOLS.issubset(tool.name for tool in env.tools):
            raise CannotPlay(
                f"{env.name} does not have the desk's tools. Run `shop-desk`, or choose another policy."
            )
        return Conversation(Template(env), partial(reply, self.skill, seed))


class Careful(Scripted):
    spec = PolicySpec(name="scripted-careful", settings={"scripted": True})
    skill = Skill(typo=0.04, slip=0.1)


class Hasty(Scripted):
    spec = PolicySpec(name="scripted-hasty", settings={"scripted": True})
    skill = Skill(typo=0.18, slip=0.4)
