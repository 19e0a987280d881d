"""Which grader fits a set of tasks, judged from their references alone."""

import re
from collections.abc import Callable, Sequence

from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.cases import read_cases
from rollbook.backend.scoring.graders.choice import lone_letter
from rollbook.backend.scoring.graders.json_value import reference_value
from rollbook.backend.scoring.graders.numerals import is_plain_number
from rollbook.backend.scoring.graders.reading import is_missing, marked_or_whole, references

SHORT_WORDS = 8
SHORT_CHARACTERS = 80
_NUMBER_LIKE = re.compile(r"[-+\d.,$€£%\s]+")
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|circ|infty|left|begin)(?![a-z])")


def suggest_grader(attempts: Sequence[Attempt]) -> str | None:
    """The grader that fits these tasks' references. None if they have none, or only a model could judge."""
    given = [attempt for attempt in attempts if not is_missing(attempt.reference)]
    if not given:
        return None
    texts = [attempt.reference for attempt in given if isinstance(attempt.reference, str)]
    answers = [marked_or_whole(text) for text in texts]
    has_latex = any(len(answer) <= SHORT_CHARACTERS and _LATEX.search(answer) for answer in answers)
    # A stray "0,5" among numbers is for the check to name. With exact, every sentence would fail unnoticed.
    numbers = sum(map(is_plain_number, answers))
    mostly_numbers = 2 * numbers > len(answers) and not has_latex
    fits: list[tuple[str, Callable[[Attempt], object]]] = [
        ("choice", lambda attempt: attempt.task.get("choices") or _every_answer(attempt, lone_letter)),
        ("tests", read_cases),
        ("number", lambda attempt: _every_answer(attempt, is_plain_number)),
        ("number", lambda attempt: mostly_numbers and _every_answer(attempt, _NUMBER_LIKE.fullmatch)),
        ("json", _is_structured),
        # One such answer is enough: exact would fail every other way to write it.
        ("math", lambda attempt: has_latex and references(attempt)),
        ("exact", lambda attempt: _every_answer(attempt, _is_short)),
    ]
    for name, fit in fits:
        try:
            if all(fit(attempt) for attempt in given):
                return name
        except GraderError:
            continue
    return None


def _every_answer(attempt: Attempt, test: Callable[[str], object]) -> bool:
    return all(test(marked_or_whole(text)) for text in references(attempt))


def _is_structured(attempt: Attempt) -> bool:
    """A list of plain values is not, because it lists the right answers."""
    reference = attempt.reference
    if isinstance(reference, str) and not reference.lstrip().startswith(("{", "[", "```")):
        return False
    value = reference_value(reference)
    if isinstance(value, list):
        return isinstance(reference, str) or any(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict)


def _is_short(text: str) -> bool:
    return len(text) <= SHORT_CHARACTERS and len(text.split()) <= SHORT_WORDS
