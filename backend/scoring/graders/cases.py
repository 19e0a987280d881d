"""Reads a coding task's tests from its reference, in the shapes that public sets use."""

import ast
import re
from typing import Any, NamedTuple

from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.reading import NO_REFERENCE, is_missing, quoted
from rollbook.db.jsontext import decode

_SHAPES = (
    "Give a list of asserts, test code with check() and an entry_point column, "
    'or cases such as [{"input": "1 2", "output": "3"}].'
)
_ASSERTS = re.compile(r"(?:^|[;:.])[ \t]*assert", re.M)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


class Case(NamedTuple):
    given: str
    """Code to run after the answer's, or the program's stdin."""
    output: str | None = None
    """What the program must print. None where `given` is code."""


def read_cases(attempt: Attempt) -> list[Case]:
    """All of one kind, and at least one."""
    reference = _decoded(attempt.reference)
    if is_missing(reference):
        raise GraderError(NO_REFERENCE)
    if isinstance(reference, dict) and reference.get("fn_name"):
        raise GraderError(f"Tests with fn_name are not supported. {_SHAPES}")
    if isinstance(reference, dict) and "inputs" in reference:
        inputs, outputs = reference["inputs"], reference.get("outputs")
        if not (isinstance(inputs, list) and isinstance(outputs, list) and 0 < len(inputs) == len(outputs)):
            raise GraderError("The tests' inputs and outputs must be two lists of the same length.")
        return [Case(_stream(given), _stream(output)) for given, output in zip(inputs, outputs, strict=True)]
    listed = reference if isinstance(reference, list | tuple) else [reference]
    if all(isinstance(case, dict) and {"input", "output"} <= case.keys() for case in listed):
        return [Case(_stream(case["input"]), _stream(case["output"])) for case in listed]
    if all(isinstance(case, str) and _ASSERTS.search(case) for case in listed):
        return [Case(_runnable(code.strip(), attempt.task.get("entry_point"))) for code in listed]
    raise GraderError(f"The reference holds no tests. {_SHAPES}")


def code_column(attempt: Attempt, name: str) -> str:
    """A column of code, which may be a list of lines."""
    value = _decoded(attempt.task.get(name))
    return "" if is_missing(value) else _stream(value)


def _decoded(value: Any) -> Any:
    """A CSV cell holds a list as JSON, or as Python prints it."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    for read in (decode, ast.literal_eval):
        try:
            return read(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return value


def _stream(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value))
    return "" if value is None else str(value)


def _runnable(code: str, entry_point: Any) -> str:
    """Tests that are only defined would pass every answer, so the calls are added."""
    try:
        body = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise GraderError(f"The test {quoted(code)} is not valid Python ({error}). Correct it.") from None
    statements = [statement for statement in body if not isinstance(statement, _DEFINITIONS)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    uncalled = [each.name for each in body if isinstance(each, ast.FunctionDef) and each.name not in used]
    if "check" in uncalled:
        if not isinstance(entry_point, str) or not entry_point.strip():
            raise GraderError("The tests define check(). Name the function to check in a column entry_point.")
        return f"{code}\ncheck({entry_point.strip()})"
    calls = [f"{name}()" for name in uncalled if name.startswith("test")]
    has_suite = any(isinstance(each, ast.ClassDef) and _is_suite(each) for each in body)
    if has_suite:
        raise GraderError(f"Test classes are not supported. {_SHAPES}")
    if not calls and not any(isinstance(node, ast.Assert | ast.Call) for node in nodes):
        raise GraderError(f"The test {quoted(code)} never runs an assert. {_SHAPES}")
    return "\n".join([code, *calls])


def _is_suite(definition: ast.ClassDef) -> bool:
    return any(isinstance(each, ast.FunctionDef) and each.name.startswith("test") for each in definition.body)
