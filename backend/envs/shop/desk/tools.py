"""The desk's tools. Each attempt has its own copy of this module, so they simply change `_orders`.

They do not enforce the desk's rules, since to keep those is the agent's task.
"""

from rollbook.backend.envs.shop.world import world
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

_WORLD = world()
_orders: dict[str, Json] = {}


def setup(task: Json) -> None:
    """Loads the orders of the customer who is calling."""
    for order in _WORLD.customers[task["customer_id"]]:
        lines = {product.id: quantity for product, quantity in order.lines.items()}
        _orders[order.id] = {"customer_id": order.customer_id, "status": order.status, "lines": lines}


def state() -> Json:
    return {"orders": _orders}


def get_order(order_id: str) -> Json:
    """Get an order's customer, status and products.

    Args:
        order_id: Such as ORD-1000.
    """
    order = _find(order_id)
    lines = [
        {"product_id": product_id, "name": _WORLD.products[product_id].name, "quantity": quantity}
        for product_id, quantity in order["lines"].items()
    ]
    return order | {"order_id": order_id, "lines": lines}


def set_quantity(order_id: str, product_id: str, quantity: int) -> Json:
    """Set how many units of a product an order has.

    Args:
        order_id: Such as ORD-1000.
        product_id: Such as SKU-101.
        quantity: The new number of units. 0 takes the product off the order.
    """
    lines = _find(order_id)["lines"]
    if product_id not in lines:
        raise RollbookError(f"Order {order_id} has no product '{product_id}'.")
    if quantity < 0:
        raise RollbookError("A quantity is 0 or more.")
    if quantity:
        lines[product_id] = quantity
    else:
        del lines[product_id]
    return get_order(order_id)


def cancel_order(order_id: str) -> Json:
    """Cancel a whole order.

    Args:
        order_id: Such as ORD-1000.
    """
    _find(order_id)["status"] = "cancelled"
    return get_order(order_id)


def _find(order_id: str) -> Json:
    if order_id not in _orders:
        raise RollbookError(f"This customer has no order '{order_id}'. An id has the form ORD-1000.")
    return _orders[order_id]
