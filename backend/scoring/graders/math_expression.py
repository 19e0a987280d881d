"""The grader `math`. math-verify can time out only on a main thread, so it runs in a child process."""

import atexit
import json
import re
import subprocess
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.scoring.graders.reading import expected, marked_or_whole, references
from rollbook.backend.system.extras import require
from rollbook.backend.system.processes import hear, spawn

SECONDS = 10.0
START_SECONDS = 120.0
_DELIMITED = re.compile(r"\$[^$]+\$|\\[(\[]")
_COMMAND = re.compile(
    r"\\(?:text\w*|mbox|mathrm|begin|end)\{[^{}]*\}|\\[A-Za-z]+|\b(?:sqrt|sin|cos|tan|log|exp)\b"
)
_PROSE = re.compile(r"[A-Za-z]{2} [A-Za-z]{2}|\b[A-Za-z]{2,9} \d|\d [A-Za-z]{3}|[A-Za-z]{4}")


class _Worker:
    """Started when first needed, and again after it was killed."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def compare(self, wanted: list[str], answer: str) -> tuple[bool, str | None]:
        """Whether they are equal, and the answer as it was read. Raises `TimeoutError` for a slow answer."""
        with self._lock:
            try:
                return self._compare(wanted, answer)
            except BaseException:
                self._stop()  # Or its late reply would be taken for the next one.
                raise

    def _compare(self, wanted: list[str], answer: str) -> tuple[bool, str | None]:
        try:
            if self._child is None or self._child.poll() is not None:
                self._stop()
                self._child = spawn("rollbook.backend.scoring.graders.math_worker", stdout=subprocess.PIPE)
                self._receive(START_SECONDS)
            assert self._child.stdin
            self._child.stdin.write(json.dumps([wanted, answer, SECONDS]).encode() + b"\n")
            self._child.stdin.flush()
            readable = self._receive(SECONDS)
        except TimeoutError:
            raise GraderError("math-verify took too long to start or to read the reference.") from None
        if not readable:
            raise GraderError(
                "math-verify cannot read the reference. Write it in LaTeX, or grade with exact."
            )
        right, found = self._receive(SECONDS)
        return right, found

    def _receive(self, seconds: float) -> Any:
        assert self._child
        message = hear(self._child, seconds)
        if message is None:
            raise GraderError("The process that runs math-verify ended unexpectedly. Grade again.")
        return message

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()


_WORKER = _Worker()


class MathGrader:
    """The reply's answer is mathematically equal to the reference."""

    slow = True

    def __init__(self) -> None:
        if find_spec("math_verify") is None:  # Only the child needs to pay for the import.
            require("math_verify", "math")

    def grade(self, attempt: Attempt) -> Grade:
        wanted = [marked_or_whole(text) for text in references(attempt)]
        answer = marked_or_whole(attempt.answer)
        try:
            right, found = _WORKER.compare([_as_latex(text) for text in wanted], _as_latex(answer))
        except TimeoutError:
            return Grade(0, answer, f"The answer could not be worked out in {SECONDS:g} seconds.")
        if right:
            return Grade(1, found or answer)
        return Grade(0, found, expected(wanted) if found else "The reply holds no mathematical answer.")


def _as_latex(text: str) -> str:
    """math-verify reads LaTeX only between delimiters. In a sentence it finds the answer by itself."""
    text = text.strip().removesuffix(".").strip("*` ")
    is_sentence = " " in text and _PROSE.search(_COMMAND.sub("", text))
    is_delimited = _DELIMITED.search(text.replace("\\$", "").replace("\\\\", ""))
    if not text or is_delimited or (is_sentence and re.search(r"\d", text)):
        return text
    return f"\\boxed{{{text}}}"
