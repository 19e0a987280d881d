"""The fields of an observation whose names say that they hold the answer."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

_PART_OF_THE_TASK = (
    *("output*", "format*", "schema*", "column*", "field*", "key*", "type*", "behavio*", "step*"),
    *("time*", "duration*", "date*", "arrival*", "deliver*", "demand*", "return*", "cost*", "revenue*"),
)
GIVE_AWAYS = (
    *("*ground_truth*", "gold_answer*", "gold_label*", "oracle*", "hidden_*", "secret", "secret_*", "true_*"),
    *("answer", "answer_key", "solution", "reference_answer", "reference_solution", "best_move"),
    *("correct_*", "expected", "expected_*", "!correct_count", "!correct_so_far"),
    *(f"!expected_{name}" for name in _PART_OF_THE_TASK),
)
"""A pattern that begins with ! is an exception, such as `expected_output`, which is as often part of the task."""


def withheld_paths(value: Any, patterns: Sequence[str]) -> Iterator[str]:
    """Yields the path of each field whose name matches. A path through a list stands for all of its items."""
    if isinstance(value, list):
        for item in value:
            yield from withheld_paths(item, patterns)
    elif isinstance(value, dict):
        for name, item in value.items():
            if _is_withheld(name, tuple(patterns)):
                yield name
            else:
                yield from (f"{name}.{path}" for path in withheld_paths(item, patterns))


@lru_cache(4096)
def _is_withheld(name: str, patterns: tuple[str, ...]) -> bool:
    plain = name.lower().lstrip("_")
    matching = [pattern for pattern in patterns if fnmatchcase(plain, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
