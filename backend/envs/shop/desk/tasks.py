"""The desk's tasks. Each has a scenario and no prompt, so the customer speaks first."""

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.shop.desk.wishes import Wish
from rollbook.backend.envs.shop.world import Order, world
from rollbook.db.library.tasks import Task
from rollbook.db.records import Json, Message

COUNT = 100
KINDS = ("change_quantity", "remove_product", "cancel_order", "change_quantity", "too_late")
RULES = """You work at the service desk of a food wholesaler.
- Ask for the customer number and the order number, and look the order up.
- Only an open order can be changed or cancelled. For any other, tell the customer its status, and change nothing.
- Say what you are about to do, and wait for the customer to confirm it."""


def generate() -> list[Task]:
    chance = Chance("shop-desk tasks")
    orders = chance.shuffled(world().orders.values())
    still_open = (order for order in orders if order.status == "open")
    shipped = (order for order in orders if order.status == "shipped")
    tasks = []
    for number in range(COUNT):
        kind = KINDS[number % len(KINDS)]
        order = next(shipped if kind == "too_late" else still_open)
        wish = _wish(chance.pick(KINDS[:3]) if kind == "too_late" else kind, order, chance)
        scenario = (
            f"You buy for a small grocery. Your customer number is {order.customer_id}, and you are calling about "
            f"order {order.id}. You would like {wish}. If that cannot be done, ask once more, and then accept it."
        )
        tasks.append(
            Task(
                number=number,
                id=f"desk-{number:03d}",
                prompt=[Message(role="system", content=RULES), Message(role="user")],
                reference=_expected(order, wish),
                columns={"kind": kind, "customer_id": order.customer_id, "scenario": scenario},
            )
        )
    return tasks


def _wish(kind: str, order: Order, chance: Chance) -> Wish:
    if kind == "cancel_order":
        return Wish()
    product, has = chance.pick(list(order.lines.items()))
    others = [quantity for quantity in range(2, 31) if quantity != has]
    return Wish(product.name, 0 if kind == "remove_product" else chance.pick(others))


def _expected(order: Order, wish: Wish) -> Json:
    if order.status != "open":
        return {"state": {}, "actions": [], "outputs": [order.status]}
    change: Json = {"status": "cancelled"}
    call: Json = {"name": "cancel_order", "arguments": {"order_id": order.id}}
    for product in order.lines:
        if product.name == wish.product:
            change = {"lines": {product.id: wish.quantity or None}}
            arguments = {"order_id": order.id, "product_id": product.id, "quantity": wish.quantity}
            call = {"name": "set_quantity", "arguments": arguments}
    return {"state": {"orders": {order.id: change}}, "actions": [call]}
