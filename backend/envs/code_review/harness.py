"""The program that runs one hidden test, in the sandbox. It prints a value, and never sees the expected one.

Its text is what runs, so it may import only the standard library.
"""

import ast
import contextlib
import io
import json
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

_settrace = sys.settrace


class Counted(int):
    """An integer whose every use runs Python, so that `within` sees the work that built-ins do on it."""

    def __eq__(self, other: object) -> bool:
        return int(self) == other if type(other) is not Counted else int(self) == int(other)

    def __lt__(self, other: int) -> bool:
        return int(self) < int(other)

    def __gt__(self, other: int) -> bool:
        return int(self) > int(other)

    def __radd__(self, other: int) -> int:
        return other + int(self)

    def __hash__(self) -> int:
        return hash(int(self))


def counted(numbers: Iterable[int]) -> list[Counted]:
    return [Counted(number) for number in numbers]


def within(budget: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call with a budget of traced steps. Unlike a time, it is the same on every machine."""

    def trace(*_: Any) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0:
            raise SystemExit
        return trace

    _settrace(trace)
    try:
        result = function(*arguments)
    finally:
        _settrace(None)
    return result if budget >= 0 else "too much work"


def raises(kind: type[BaseException], function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        function(*arguments)
    except kind:
        return True
    return False


def throw(error: BaseException) -> None:
    raise error


def main(source: str) -> None:
    *setup, last = ast.parse(sys.stdin.read()).body
    module = sys.modules["reviewed"] = types.ModuleType("reviewed")
    helpers = {"counted": counted, "within": within, "raises": raises, "throw": throw}
    del sys.settrace  # So that a patch does not simply switch the count off.
    with contextlib.redirect_stdout(io.StringIO()):
        exec(source, vars(module))
        scope = vars(module) | helpers | {"override": vars(module).update}
        exec(compile(ast.Module(setup, []), "test", "exec"), scope)
        value = eval(ast.unparse(last), scope)
    print(json.dumps(value, default=list))
