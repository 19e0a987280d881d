"""The grader `contains`."""

import re

from rollbook.backend.scoring.graders.base import Attempt, Grade
from rollbook.backend.scoring.graders.reading import bare, expected, folded, marked_or_whole, references

# A letter or digit of a script that puts spaces between its words, as Thai, Japanese and Chinese do not.
_WORD = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_WITHIN_A_WORD = f"(?<={_WORD}){_WORD}"
_BEGAN_BEFORE = re.compile(rf"{_WITHIN_A_WORD}|(?<=\d[.,/])\d|(?<=(?<!\w)[-\u2212.])\d")
_GOES_ON = re.compile(rf"{_WITHIN_A_WORD}|(?<=\d)[.,/]\d")


class ContainsGrader:
    """The reference stands anywhere in the reply, as whole words or numbers, in any letter case."""

    def grade(self, attempt: Attempt) -> Grade:
        wanted = [marked_or_whole(whole) for whole in references(attempt)]
        reply = folded(attempt.answer)
        for text in wanted:
            if has_phrase(reply, bare(text)):
                return Grade(1, text)
        return Grade(0, marked_or_whole(attempt.answer) or None, expected(wanted))


def has_phrase(text: str, phrase: str) -> bool:
    """4 is not in 14, 4.5, 4,000 or -4."""
    at = text.find(phrase) if phrase else -1
    while at >= 0:
        if not _BEGAN_BEFORE.match(text, at) and not _GOES_ON.match(text, at + len(phrase)):
            return True
        at = text.find(phrase, at + 1)
    return False
