"""What a customer wants, in the words that scenarios are written in and the scripts read."""

import re
from typing import NamedTuple

ORDER_ID, CUSTOMER_ID = re.compile(r"ORD-\d+"), re.compile(r"CUS-\d+")
_PRODUCT = r"(?P<product>[A-Z][a-z]+ [a-z]+, (?:box|crate))"
_QUANTITY = re.compile(rf'(?P<quantity>\d+) units of "{_PRODUCT}"')
_REMOVAL = re.compile(rf'"{_PRODUCT}" taken off')
_CANCELLATION = "the whole order cancelled"


class Wish(NamedTuple):
    product: str = ""
    """Its name. Without one, the order is to be cancelled."""
    quantity: int = 0

    def __str__(self) -> str:
        """Returns what follows "I would like"."""
        if not self.product:
            return _CANCELLATION
        if not self.quantity:
            return f'"{self.product}" taken off the order'
        return f'{self.quantity} units of "{self.product}" in all'


def read_wish(text: str) -> Wish | None:
    if found := _QUANTITY.search(text):
        return Wish(found["product"], int(found["quantity"]))
    if found := _REMOVAL.search(text):
        return Wish(found["product"])
    return Wish() if _CANCELLATION in text else None
