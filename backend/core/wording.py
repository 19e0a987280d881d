"""Words that many messages share."""

import math
import time


def plural(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def dollars(amount: float) -> str:
    """Gives cents, or for less than a dime two digits that are not zero."""
    if not 0 < amount < 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.{1 - math.floor(math.log10(amount))}f}"


def p_value(p: float) -> str:
    """Gives what follows "p", and never rounds it to zero."""
    return "< 0.0001" if p < 1e-4 else f"= {p:.2g}"
