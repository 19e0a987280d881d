"""The customer of shop-desk. It goes by the agent's key words, so it also answers a model or a person."""

import re
from collections.abc import Sequence

from rollbook.backend.core.options import worded
from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.shop.desk.wishes import CUSTOMER_ID, ORDER_ID, read_wish
from rollbook.backend.tasks.users import STOP, UserFault, UserTurn

_OPENINGS = (
    "Hello, I am calling about one of my orders.",
    "Good morning. Can you help me with an order that I placed?",
    "Hi! I need to make a change to an order.",
)
_YES, _PLEA = "Yes, please go ahead.", "Oh. Is there really nothing that you can do?"
_PUZZLED = "Sorry, I do not follow. Can you do that for me?"
_PATIENCE = 2


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})", re.IGNORECASE)


_ASKS_CUSTOMER = _words(r"(?:customer|account)(?: and order)? (?:number|id)|who am I")
_ASKS_ORDER = _words(r"order(?: and customer)? (?:number|id)|which order")
_ASKS_WISH = _words(r"what\b|which (?:product|item|change)|tell me|how (?:many|can|may)")
_ASKS_TO_CONFIRM = _words(
    r"confirm\b|go ahead|proceed|ok(?:ay)?\?|shall I|should I|like me to|(?:that|this) (?:right|correct|ok)"
)
_REFUSES = _words(
    r"can(?:not|.t| not| no longer)|unable|not (?:possible|able)|too late|already (?:been )?shipped"
)
_HAS_ACTED = _words(
    r"done\b|all set|you (?:now )?have \d|bye\b|goodbye|nice day|"
    r"(?:been|have|.ve|is|was)(?: \w+)? (?:changed|updated|cancell?ed|removed|set|taken)"
)


class Customer:
    def reply(self, scenario: str, said: Sequence[str], seed: int) -> UserTurn:
        customer, order, wish = CUSTOMER_ID.search(scenario), ORDER_ID.search(scenario), read_wish(scenario)
        if not (customer and order) or wish is None:
            raise UserFault(
                "The scripted customer knows only the scenarios of shop-desk. "
                + worded("Use --user llm:MODEL.", "Choose 'A language model' as the Simulated user.")
            )
        if not said:
            return UserTurn(Chance(f"opening {seed}").pick(_OPENINGS))
        own, heard = said[::2], said[-1]
        details = {
            f"My customer number is {customer[0]}.": _ASKS_CUSTOMER,
            f"It is order {order[0]}.": _ASKS_ORDER,
            f"I would like {wish}.": _ASKS_WISH,
        }
        untold = [detail for detail in details if detail not in " ".join(own)]
        asked = [detail for detail in untold if details[detail].search(heard)]
        if asked:
            return UserTurn(" ".join(asked))
        if _REFUSES.search(heard):
            return UserTurn("", STOP) if _PLEA in own else UserTurn(_PLEA)
        if f"I would like {wish}." in untold:
            return UserTurn(f"I would like {wish}.")
        # "Please confirm, and it will be done" asks, and "I can confirm that it is done" does not.
        if _HAS_ACTED.search(heard) and (_YES in own or not _ASKS_TO_CONFIRM.search(heard)):
            return UserTurn("", STOP)
        if _YES in own and "?" not in heard and not _ASKS_TO_CONFIRM.search(heard):
            return UserTurn("", STOP)
        if _ASKS_TO_CONFIRM.search(heard) and own.count(_YES) < _PATIENCE:
            return UserTurn(_YES)
        if untold:
            return UserTurn(" ".join(untold))
        return UserTurn("", STOP) if own.count(_PUZZLED) == _PATIENCE else UserTurn(_PUZZLED)
