"""The fields of an observation whose names say that they hold the answer."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

_TRUTHS = ("answer*", "label*", "action*", "category", "class*", "priority", "decision", "route", "routing")
GIVE_AWAYS = (
    *("*ground_truth*", "gold_answer*", "gold_label*", "oracle*", "hidden_*", "secret", "secret_*", "true_*"),
    *("answer", "answer_key", "solution", "reference_answer", "reference_solution", "best_move"),
    *(f"{kind}_{truth}" for kind in ("correct", "expected") for truth in _TRUTHS),
)
"""Names such as `expected_output` are left out, since they are as often part of the task."""


def withheld_paths(value: Any, patterns: Sequence[str]) -> Iterator[str]:
    """Yields the path of each field whose name matches. A path through a list stands for all of its items."""
    if isinstance(value, list):
        for item in value:
            yield from withheld_paths(item, patterns)
    elif isinstance(value, dict):
        for name, item in value.items():
            if any(fnmatchcase(name.lower().lstrip("_"), pattern) for pattern in patterns):
                yield name
            else:
                yield from (f"{name}.{path}" for path in withheld_paths(item, patterns))
