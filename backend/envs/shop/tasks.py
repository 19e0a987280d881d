"""The shop's tasks, with references worked out from its records."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, zip_longest

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.shop.questions import WORDINGS, Question
from rollbook.backend.envs.shop.world import Order, world
from rollbook.db.errors import RollbookError
from rollbook.db.library.tasks import Task

Answered = tuple[Question, str]


def generate(count: int = 200) -> list[Task]:
    """A larger set starts with the smaller one. No question comes twice, even in other words."""
    chance = Chance("shop tasks")
    kinds = [_order_totals(), _restock_costs(), _units_ordered(), _order_weights(), _latest_order_totals()]
    in_turn = [each for row in zip_longest(*map(chance.shuffled, kinds)) for each in row if each]
    if not 1 <= count <= len(in_turn):
        raise RollbookError(f"The shop cannot give {count:,} tasks. Ask for 1 to {len(in_turn):,}.")
    return [
        Task(
            number=number,
            id=f"shop-{number:03d}",
            prompt=chance.pick(WORDINGS[question.kind]).format(**question.values),
            reference=reference,
            columns={"kind": question.kind},
        )
        for number, (question, reference) in enumerate(islice(in_turn, count))
    ]


def _order_totals() -> Iterator[Answered]:
    for order in world().orders.values():
        # The total of a latest order is asked for by its customer, and would leak across a split.
        if order.status != "cancelled" and order is not _latest(order.customer_id):
            yield Question("order_total", {"order": order.id}), _total(order)


def _restock_costs() -> Iterator[Answered]:
    for product in world().products.values():
        for target in range(100, 300, 25):
            cents = (target - product.stock) * product.cost + 100 * product.supplier.delivery_fee
            yield Question("restock_cost", {"product": product.id, "target": str(target)}), _euros(cents)


def _units_ordered() -> Iterator[Answered]:
    for customer, orders in world().customers.items():
        kept = [order for order in orders if order.status != "cancelled"]
        for product in dict.fromkeys(product for order in kept for product in order.lines):
            quantities = [order.lines[product] for order in kept if product in order.lines]
            if len(quantities) > 1:
                question = Question("units_ordered", {"customer": customer, "product": product.id})
                yield question, str(sum(quantities))


def _order_weights() -> Iterator[Answered]:
    for order in world().orders.values():
        if order.status != "cancelled":
            weight = sum(product.weight_kg * quantity for product, quantity in order.lines.items())
            yield Question("order_weight", {"order": order.id}), str(weight)


def _latest_order_totals() -> Iterator[Answered]:
    for customer in world().customers:
        yield Question("latest_order_total", {"customer": customer}), _total(_latest(customer))


def _latest(customer: str) -> Order:
    return max(world().customers[customer], key=lambda order: order.date)


def _total(order: Order) -> str:
    return _euros(sum(product.price * quantity for product, quantity in order.lines.items()))


def _euros(cents: int) -> str:
    return str(Decimal(cents).scaleb(-2))
