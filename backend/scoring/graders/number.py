"""The grader `number`."""

import re

from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.scoring.graders.numerals import Numeral, numerals
from rollbook.backend.scoring.graders.reading import (
    expected,
    marked_answers,
    marked_or_whole,
    quoted,
    references,
)

_BOLD = re.compile(r"\*\*([^*\n]{1,300})\*\*(?!:)")
_HEADING = re.compile(r"^\W{0,9}(?:step|part|day|case) \d|:$", re.I)
_ASIDE = re.compile(r"(?<=\s)\([^()]{0,200}\)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s")
_HEDGE = re.compile(r"\d[^\d.]{0,12}\bor\b[^\d.]{0,12}\d")
_LONGEST_TAIL = 60
_TAIL = re.compile(r"\b(?:for|in|after|over|per|across|during) (?:the |all |those |these )?(?=\d)")
_WORD = re.compile(r"(?<![\\A-Za-z])[^\W\d_]{2}")


class NumberGrader:
    """The reply's marked number, or else the one in bold on its closing line, or else its last."""

    def grade(self, attempt: Attempt) -> Grade:
        wanted = [reference_number(text) for text in references(attempt)]
        found = _answer(attempt)
        if found is None:
            return Grade(0, None, "The reply holds no number.")
        if found.value is None:
            return Grade(0, found.text, "The answer is not one plain number.")
        if any(found.equals(number) for number in wanted):
            return Grade(1, found.text)
        return Grade(0, found.text, expected([number.text for number in wanted]))


def reference_number(reference: str) -> Numeral:
    text = marked_or_whole(reference)
    found = numerals(text)
    if not found:
        raise GraderError(f"The reference {quoted(text)} holds no number. Choose another grader or column.")
    if len(found) > 1:
        raise GraderError(
            f"The reference {quoted(text)} holds several numbers. "
            "Give only the answer, or mark it with a last line such as '#### 18'."
        )
    if found[0].value is None and "," in found[0].text:
        raise GraderError(
            f"The comma in the reference {quoted(text)} could be a decimal point or part of a list. "
            "Write decimals with a point, as in 3.5."
        )
    if found[0].value is None:
        raise GraderError(f"The reference {quoted(text)} is not a plain number. Try the grader math.")
    return found[0]


def _answer(attempt: Attempt) -> Numeral | None:
    for marked in marked_answers(attempt.answer):
        if found := _stated(_SENTENCE_END.split(marked)[0], attempt) or _stated(marked, attempt):
            return found
    for line in reversed(attempt.answer.splitlines()):
        if every := numerals(line):
            return _in_bold(line, attempt) or _last(line, attempt) or every[-1]
    return None


def _last(line: str, attempt: Attempt) -> Numeral | None:
    """Where the line ends by repeating the question, as in "1,200 for 3 nights", the number before that."""
    if not (tail := _TAIL.search(line, max(0, len(line) - _LONGEST_TAIL))):
        return None
    earlier, repeated = numerals(line[: tail.start()])[-1:], numerals(line[tail.start() :])
    if not earlier or "=" in line[tail.start() :]:
        return None
    return earlier[0] if _not_given(earlier + repeated, attempt) == earlier else None


def _stated(text: str, attempt: Attempt) -> Numeral | None:
    """The number that a marked answer gives, which may be a sum or a whole sentence."""
    if not (found := numerals(text)) or len(found) == 1:
        return found[0] if found else None
    text = _without_asides(text)
    if _HEDGE.search(text):
        return Numeral(text, None)
    if bold := _in_bold(text, attempt):
        return bold
    result = text.rpartition("=")[2]
    found = numerals(result)
    if len(found) > 1 and not _WORD.search(result):
        return Numeral(result.strip(), None)  # A list, a range or an unfinished sum.
    return _not_given(found, attempt)[0] if found else None


def _in_bold(line: str, attempt: Attempt) -> Numeral | None:
    # What is bold before the last equals sign is working, not the result.
    spans = _BOLD.findall(_without_asides(line).rpartition("=")[2])
    stated = [_stated(span, attempt) for span in spans if not _HEADING.search(span)]
    found = [number for number in stated if number]
    return _not_given(found, attempt)[-1] if found else None


def _without_asides(text: str) -> str:
    shorter = _ASIDE.sub("", text)
    return shorter if numerals(shorter) else text


def _not_given(found: list[Numeral], attempt: Attempt) -> list[Numeral]:
    """A closing sentence repeats numbers from the question, as in "In 7 days she makes $126"."""
    if len(found) == 1:
        return found
    prompt = attempt.task.get("prompt")
    if not isinstance(prompt, str):
        prompt = "\n".join(message.content for message in attempt.messages if message.role == "user")
    given = {number.value for number in numerals(prompt)}
    return [number for number in found if number.value not in given] or found
