"""The typed functions of a Python module, as tools that an agent may call."""

import asyncio
import importlib
import importlib.util
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import from_json, to_json

from rollbook.backend.core.environment import Refused
from rollbook.backend.tools.base import EMPTY_TEXT, NO_RESULT
from rollbook.db.errors import RollbookError, describe, suggest
from rollbook.db.jsontext import digest, map_strings, scrub
from rollbook.db.records import Json, Tool
from rollbook.db.records.calls import call_failed

_LOADING = threading.RLock()
_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_ARGS_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*\n(?:\1[ \t]+.*\n)*)", re.MULTILINE)
_PARAM_FIELD = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*\n(?:[ \t]+.*\n)*)", re.MULTILINE)
_TYPE_FIELD = re.compile(r"^:r?type\b.*\n", re.MULTILINE)


class Toolbox:
    """`module` is a module's name or the path of a .py file.

    Its tools are the functions in its `__all__`, or else the public ones that it defines.
    """

    def __init__(self, module: str) -> None:
        functions = _public_functions(_load(module))
        if not functions:
            raise RollbookError(
                f"'{module}' has no function to use as a tool. Define one whose name does not start with _, "
                "or list imported ones in __all__."
            )
        self._functions = {name: _Function(name, function) for name, function in functions.items()}
        self.tools = [function.tool for function in self._functions.values()]

    def call(self, name: str, arguments: Json) -> Json:
        """The observation after a call. Bad arguments and the tool's own exceptions are its `error`."""
        if name not in self._functions:
            raise Refused(f"There is no tool '{name}'. {suggest(name, self._functions)}")
        try:
            return {"tool_name": name, "result": _as_result(self._functions[name].run(arguments))}
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return {"tool_name": name, "error": scrub(describe(error)) or type(error).__name__}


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
            given = self._model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise RollbookError(f"Bad arguments for {self.tool.name}: {describe(error)}") from error
        positional, named = [], {}
        for at, parameter in enumerate(self._parameters):
            value = getattr(given, f"field{at}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        result = self._function(*positional, **named)
        return _wait_for(result) if inspect.iscoroutine(result) else result


def _load(module: str) -> ModuleType:
    try:
        if module.endswith(".py"):
            return _load_file(Path(module).expanduser().resolve())
        if not module.startswith("rollbook.") and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise RollbookError(
            f"Cannot load the tools in '{module}' ({describe(error)}). "
            "Give a .py file or the name of a module, and check that Python can import it."
        ) from error


def _load_file(path: Path) -> ModuleType:
    # Named by its whole path, since two folders may each have a tools.py.
    name = f"rollbook_tools_{digest(str(path))}"
    with _LOADING:
        if name in sys.modules:
            return sys.modules[name]
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None or not path.is_file():
            raise RollbookError("there is no such file")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module


def _public_functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    listed = getattr(module, "__all__", None)
    functions = {}
    for name in list(vars(module)) if listed is None else listed:
        if not hasattr(module, name):
            raise RollbookError(f"The tools' __all__ lists '{name}', which is not defined. Take it out.")
        value = getattr(module, name)
        # Unwrapping finds the function behind a decorator such as functools.cache.
        if not callable(value) or not inspect.isroutine(inspect.unwrap(value)):
            continue
        if listed is not None or (value.__module__ == module.__name__ and not name.startswith("_")):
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


def _wait_for(coroutine: Coroutine[Any, Any, Any]) -> Any:
    # In a thread of its own, since this one may already run an event loop, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def _as_result(value: Any) -> Any:
    """Plain JSON that a model is shown as it is, and that is never blank."""
    data = to_json(map_strings(value, scrub), inf_nan_mode="strings", fallback=_plain_value)
    result = from_json(data)
    if result is None:
        return NO_RESULT
    if result == "":
        return EMPTY_TEXT
    # Data that happens to have the keys of an MCP result would be unpacked, or counted as a failure.
    has_parts = isinstance(result, dict) and isinstance(result.get("content"), list)
    return data.decode() if has_parts or call_failed({"result": result}) else result


def _plain_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
