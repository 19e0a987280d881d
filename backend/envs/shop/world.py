"""The wholesaler's records. They are generated, and stored episodes replay only while they stay the same."""

from datetime import date, timedelta
from functools import cache
from itertools import product
from typing import NamedTuple

from rollbook.backend.envs.chance import Chance

CUSTOMERS = 500
SUPPLIERS = (
    "Northgate Foods",
    "Old Mill Trading",
    "Harbour Imports",
    "Greenfield Growers",
    "Two Rivers Supply",
    "Stonebridge Provisions",
    "Lakeside Packers",
    "Eastway Depot",
)
GOODS = (
    "rice", "flour", "oats", "lentils", "sugar", "coffee", "tea", "cocoa", "pasta", "honey",
    "almonds", "raisins", "olives", "barley", "chickpeas", "walnuts", "salt", "pepper", "mustard", "dates",
)  # fmt: skip
GRADES = ("Standard", "Organic", "Premium")
PACKS = ("box", "crate")
STATUSES = ("delivered", "delivered", "delivered", "shipped", "open", "cancelled")


class Supplier(NamedTuple):
    id: str
    name: str
    delivery_fee: int
    """In euros. Prices and costs are in cents, so that sums are exact."""
    lead_days: int


class Product(NamedTuple):
    id: str
    name: str
    price: int
    cost: int
    weight_kg: int
    stock: int
    supplier: Supplier


class Order(NamedTuple):
    id: str
    customer_id: str
    date: date
    status: str
    lines: dict[Product, int]
    """The quantity of each product."""


class World(NamedTuple):
    suppliers: dict[str, Supplier]
    products: dict[str, Product]
    orders: dict[str, Order]
    customers: dict[str, list[Order]]


@cache
def world() -> World:
    chance = Chance("shop")
    suppliers = [
        Supplier(f"SUP-{11 + at}", name, 5 * chance.between(2, 12), chance.between(2, 21))
        for at, name in enumerate(SUPPLIERS)
    ]
    names = chance.shuffled(f"{grade} {good}, {pack}" for grade, good, pack in product(GRADES, GOODS, PACKS))
    products = [_product(chance, f"SKU-{101 + at}", name, suppliers) for at, name in enumerate(names)]
    order_ids = chance.shuffled(f"ORD-{number}" for number in range(1000, 5000))
    customers = {}
    for number in range(101, 101 + CUSTOMERS):
        customers[f"CUS-{number}"] = _orders(chance, f"CUS-{number}", order_ids, products)
    return World(
        {each.id: each for each in suppliers},
        {each.id: each for each in products},
        {order.id: order for orders in customers.values() for order in orders},
        customers,
    )


def _product(chance: Chance, product_id: str, name: str, suppliers: list[Supplier]) -> Product:
    price = 10 * chance.between(40, 600)
    cost = price * chance.between(55, 80) // 1000 * 10
    weight, stock = chance.between(2, 25), chance.between(3, 90)
    return Product(product_id, name, price, cost, weight, stock, chance.pick(suppliers))


def _orders(chance: Chance, customer_id: str, free_ids: list[str], products: list[Product]) -> list[Order]:
    # A customer keeps to a few products, so that one recurs in several orders.
    usual = chance.shuffled(products)[:5]
    day, orders = date(2025, 1, 1), []
    for _ in range(chance.between(2, 4)):
        day += timedelta(days=chance.between(1, 80))
        lines = {each: chance.between(2, 24) for each in chance.shuffled(usual)[: chance.between(2, 4)]}
        orders.append(Order(free_ids.pop(), customer_id, day, chance.pick(STATUSES), lines))
    return sorted(orders, key=lambda order: order.id)
