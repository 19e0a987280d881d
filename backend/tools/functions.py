"""The typed functions of a Python module, as tools that an agent may call."""

import asyncio
import inspect
import re
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from rollbook.backend.core.environment import Refused
from rollbook.backend.tools.awaiting import awaited
from rollbook.backend.tools.base import ToolFault, no_such_tool
from rollbook.backend.tools.python_loading import load_module
from rollbook.backend.tools.python_values import Unfit, error_text, observed
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import encode
from rollbook.db.records import Json, Tool

_Caught = type[BaseException] | tuple[type[BaseException], ...]
_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_ARGS_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*\n(?:\1[ \t]+.*\n)*)", re.MULTILINE)
_PARAM_FIELD = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*\n(?:[ \t]+.*\n)*)", re.MULTILINE)
_TYPE_FIELD = re.compile(r"^:r?type\b.*\n", re.MULTILINE)


class Toolbox:
    """Calls a module's tools in this process. `module` is a module's name or the path of a .py file.

    Its tools are the functions in its `__all__`, or else the public ones that it defines and that are no `graders`.
    """

    def __init__(self, module: str, graders: Sequence[object] = ()) -> None:
        loaded = load_module(module)
        self.setup, self.state = _setup_of(loaded), _state_of(loaded)
        functions = _public_functions(loaded, graders)
        self._functions = {
            name: _Function(name, function)
            for name, function in functions.items()
            if not {"setup": self.setup, "state": self.state}.get(name)
        }
        if not self._functions:
            raise RollbookError(
                f"'{module}' has no function to use as a tool. Define one whose name does not start with _, "
                "or list imported ones in __all__."
            )
        self.tools = [function.tool for function in self._functions.values()]

    def call(
        self, name: str, arguments: Json, caught: _Caught = (Exception, SystemExit, asyncio.CancelledError)
    ) -> Json:
        """Returns the observation. Bad arguments and the tool's own exceptions are its `error`."""
        check_name(name, self.tools)
        try:
            return {"tool_name": name} | observed(self._functions[name].run(arguments))
        except Unfit as error:
            raise ToolFault(f"The tool {name} returned {error}") from None
        except caught as error:
            return {"tool_name": name, "error": error_text(error)}


class InProcessTools:
    """A `Toolset` for Rollbook's own functions that only read. With no state to keep, it is its own world."""

    notices: Sequence[str] = ()
    shared: Sequence[str] = ()
    has_state = False
    opens_slowly = False

    def __init__(self, module: str) -> None:
        self._toolbox = Toolbox(module)
        self.tools = self._toolbox.tools

    def open(self, task: Json) -> "InProcessTools":
        return self

    def call(self, name: str, arguments: Json) -> Json:
        return self._toolbox.call(name, arguments)

    def state(self) -> None:
        return None

    def close(self) -> None:
        pass


def check_name(name: str, tools: Sequence[Tool]) -> None:
    names = [tool.name for tool in tools]
    if name not in names:
        raise Refused(no_such_tool(name, names))


class _Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = list(inspect.signature(function).parameters.values())
        for parameter in self._parameters:
            _check_parameter(name, parameter)
        try:
            hints = get_type_hints(function, include_extras=True)
            self._model = self._arguments_model(name, hints)
            schema = _without_titles(self._model.model_json_schema())
        except Exception as error:
            reason = describe(error).splitlines()[0].split(". ")[0]
            raise RollbookError(
                f"The annotations of the tool {name} give no JSON Schema ({reason}). Use types such as str, int, "
                f"list[str] or a dataclass, or rename it _{name} if it is no tool."
            ) from error
        description, notes = _read_docstring(function)
        notes |= _annotated_texts(hints)
        for key, field in schema["properties"].items():
            if key in notes:
                field.setdefault("description", notes[key])
        self.tool = Tool(name=name, description=description, parameters=schema)

    def _arguments_model(self, name: str, hints: dict[str, Any]) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for at, parameter in enumerate(self._parameters):
            # Aliases let a parameter have a name that pydantic reserves, such as `schema` or `model_config`.
            hint: Any = Annotated[hints[parameter.name], Field(alias=parameter.name)]
            fields[f"field{at}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        # Models often send an id such as "17" as a number.
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(name, __config__=config, **fields)

    def run(self, arguments: Json) -> Any:
        try:
            # Through JSON, so that a tool that changes its arguments does not change the recorded action.
            given = self._model.model_validate_json(encode(arguments))
        except ValidationError as error:
            raise RollbookError(f"Bad arguments for {self.tool.name}: {describe(error)}") from error
        positional, named = [], {}
        for at, parameter in enumerate(self._parameters):
            value = getattr(given, f"field{at}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return awaited(self._function(*positional, **named))


def _setup_of(module: ModuleType) -> Callable[..., Any] | None:
    """Returns `setup(task)`. One whose parameter has a type and another name, or is a text, is a tool."""
    function = getattr(module, "setup", None)
    if not _is_function(function):
        return None
    parameters = list(inspect.signature(module.setup).parameters.values())
    if len(parameters) != 1:
        return None
    (given,) = parameters
    if given.kind not in (given.POSITIONAL_ONLY, given.POSITIONAL_OR_KEYWORD):
        return None
    is_task = given.name.lstrip("_") == "task" and given.annotation not in (str, "str", int, "int")
    return function if is_task or given.annotation is given.empty else None


def _state_of(module: ModuleType) -> Callable[..., Any] | None:
    function = getattr(module, "state", None)
    return function if _is_function(function) and not inspect.signature(module.state).parameters else None


def _is_function(value: Any) -> bool:
    # Unwrapping finds the function behind a decorator such as functools.cache.
    return callable(value) and inspect.isroutine(inspect.unwrap(value))


def _public_functions(module: ModuleType, graders: Sequence[object]) -> dict[str, Callable[..., Any]]:
    listed = getattr(module, "__all__", None)
    functions = {}
    for name in list(vars(module)) if listed is None else listed:
        if not hasattr(module, name):
            raise RollbookError(f"The tools' __all__ lists '{name}', which is not defined. Take it out.")
        value = getattr(module, name)
        if not _is_function(value):
            continue
        is_public = getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
        if listed is not None or (is_public and not any(value is grader for grader in graders)):
            functions[name] = value
    return functions


def _check_parameter(tool: str, parameter: inspect.Parameter) -> None:
    way_out = f"or rename the function _{tool} if it is no tool."
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise RollbookError(f"The tool {tool} takes {parameter}. Name each of its parameters, {way_out}")
    if parameter.annotation is parameter.empty:
        raise RollbookError(
            f"The parameter '{parameter.name}' of the tool {tool} has no type. "
            f"Give it one, such as `{parameter.name}: str`, {way_out}"
        )


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """What it says of the function, and of each parameter."""
    text = f"{inspect.getdoc(function) or ''}\n"
    notes = _PARAM_FIELD.findall(text)
    for section in _ARGS_SECTION.findall(text):
        notes += [(name, note) for _, name, note in _ARGS_ENTRY.findall(section)]
    for part in (_ARGS_SECTION, _PARAM_FIELD, _TYPE_FIELD):
        text = part.sub("", text)
    return text.strip(), {name: " ".join(note.split()) for name, note in notes}


def _annotated_texts(hints: dict[str, Any]) -> dict[str, str]:
    """The descriptions written as `Annotated[int, "text"]`, which pydantic passes over."""
    marks = ((name, mark) for name, hint in hints.items() for mark in getattr(hint, "__metadata__", ()))
    return {name: mark for name, mark in marks if isinstance(mark, str)}


def _without_titles(schema: Any) -> Any:
    """Titles cost tokens and repeat the names. A property or a default may still be called "title"."""
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            kept[key] = {name: _without_titles(part) for name, part in value.items()}
        elif key in ("default", "const", "enum", "examples", "discriminator"):
            kept[key] = value
        elif key != "title":
            kept[key] = _without_titles(value)
    return kept
