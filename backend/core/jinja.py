"""Jinja for templates that come from users and from models.

Jinja's own sandbox guards attributes, but neither time nor memory. `Sandbox` adds a clock to every loop and call.
A profile's template is held tighter: it may use only listed syntax, filters and methods, and none of them can
grow a value without a check.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateError, TemplateSyntaxError, Undefined, nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from rollbook.db.errors import ProfileError, describe, suggest
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json

MAX_LENGTH = 1_000_000
"""Of the prompt, and of any text or list on the way to it."""
MAX_BUILT = 20 * MAX_LENGTH
MAX_SECONDS = 2.0
_SYNTAX = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.For, nodes.If, nodes.Assign),
    *(nodes.Name, nodes.Const, nodes.List, nodes.Tuple, nodes.Dict, nodes.Pair, nodes.Keyword),
    *(nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Call, nodes.Filter, nodes.Test, nodes.Concat),
    *(nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Pos),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod),
)
_FILTERS = (
    "abs capitalize count d default first float int items last length list lower max min reverse sort title trim "
    "unique upper"
)
_TESTS = "boolean defined false float integer iterable mapping none number sequence string true undefined"
_METHODS: dict[type, tuple[str, ...]] = {
    str: (
        "endswith",
        "lower",
        "lstrip",
        "rstrip",
        "split",
        "splitlines",
        "startswith",
        "strip",
        "title",
        "upper",
    ),
    dict: ("get", "items", "keys", "values"),
}
_LOOP_FIELDS = ("index", "index0", "revindex", "revindex0", "first", "last", "length")


class NotAllowed(Exception):
    """A template broke a limit. The message is a sentence without its subject."""


@dataclass
class _Budget:
    seconds: float
    started: float
    processor_started: float
    built: int = 0


_budget: ContextVar[_Budget] = ContextVar("budget")


def start_clock(seconds: float) -> None:
    """Gives the template that this thread renders next so much processor time."""
    _budget.set(_Budget(seconds, time.monotonic(), time.thread_time()))


def _check_time() -> None:
    budget = _budget.get()
    # The wall clock is much cheaper to read, and never behind the processor's.
    may_be_late = time.monotonic() - budget.started > budget.seconds
    if may_be_late and time.thread_time() - budget.processor_started > budget.seconds:
        raise NotAllowed(f"ran for over {budget.seconds:g} s. Use fewer or shorter loops.")


class Sandbox(ImmutableSandboxedEnvironment):
    """Its templates raise `NotAllowed` once the time of `start_clock` is over."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, **options)

    def watched(self, tree: nodes.Template) -> Template:
        """Compiles a parsed template, with a look at the clock in each round of a loop."""
        self.filters["_watched"] = _watched
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "_watched", [], [], None, None, lineno=loop.lineno)
        tree.set_environment(self)
        return self.from_string(tree)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        _check_time()
        return super().call(__context, __obj, *args, **kwargs)


def render(source: str, fields: Json) -> str:
    """Raises `ProfileError`."""
    template, parts, length = compile_template(source), [], 0
    start_clock(MAX_SECONDS)
    try:
        for part in template.generate(fields):
            parts.append(part)
            length += len(part)
            _need_room(length, built=0)
    except NotAllowed as fault:
        raise ProfileError(f"The template {fault}") from None
    except TemplateError as fault:
        raise ProfileError(
            f"The template failed: {fault}. The observation has: {', '.join(fields) or 'none'}. "
            "Put a field that is sometimes missing inside {% if … %}."
        ) from None
    except Exception as fault:
        raise ProfileError(f"The template failed ({describe(fault)[:300]}). Correct it.") from None
    return "".join(parts).strip()


@lru_cache(32)
def compile_template(source: str) -> Template:
    """Raises `ProfileError`."""
    try:
        return _SANDBOX.watched(_Guard().visit(_SANDBOX.parse(source)))
    except TemplateSyntaxError as fault:
        raise ProfileError(f"The template, line {fault.lineno}: {fault.message}") from None
    except (RecursionError, SyntaxError, MemoryError, ValueError):
        raise ProfileError(
            "The template is nested too deeply, or holds too long a number. Simplify it."
        ) from None


class _Guard(NodeTransformer):
    """Refuses what is not listed, and puts a check into `~`."""

    def visit(self, node: nodes.Node, *_: Any, **__: Any) -> Any:
        if reason := _why_refused(node):
            raise TemplateSyntaxError(reason, node.lineno or 1)
        node = self.generic_visit(node)
        if isinstance(node, nodes.Concat):
            return nodes.Filter(nodes.List(node.nodes), "join", [], [], None, None, lineno=node.lineno)
        return node


def _why_refused(node: nodes.Node) -> str | None:
    if not isinstance(node, _SYNTAX) or (isinstance(node, nodes.For) and node.recursive):
        kind = "recursive" if isinstance(node, nodes.For) else type(node).__name__.lower()
        return f"'{kind}' is not allowed. A template has fields, filters, if, for and set, and reads no file."
    if isinstance(node, nodes.Getattr) and node.attr.startswith("__"):
        return (
            f"'{node.attr}' is one of Python's internals. A template can read only the observation's fields."
        )
    if isinstance(node, nodes.Filter | nodes.Test):
        known = _SANDBOX.filters if isinstance(node, nodes.Filter) else _SANDBOX.tests
        if node.name not in known:
            names = sorted(name for name in known if not name.startswith("_"))
            return f"There is no {type(node).__name__.lower()} '{node.name}'. {suggest(node.name, names)}"
    is_literal = isinstance(node, nodes.List | nodes.Dict) or (
        isinstance(node, nodes.Tuple) and node.ctx == "load"
    )
    # A list that holds another twice doubles in size with each line.
    if is_literal and any(node.find_all((nodes.Name, nodes.Filter, nodes.Call))):
        return "A list or a table in a template can hold only constants."
    return None


def _need_room(length: int, built: int | None = None) -> None:
    budget = _budget.get()
    budget.built += length if built is None else built
    if length > MAX_LENGTH or budget.built > MAX_BUILT:
        raise NotAllowed(
            f"makes a text or a list of over {MAX_LENGTH:,} items, or too many long ones. Show less."
        )
    _check_time()


def _measured(value: Any) -> Any:
    if isinstance(value, Iterator):
        value = list(value)
    _need_room(len(value) if isinstance(value, str | list) else 0)
    return value


def _watched(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _check_time()
        yield item


def _as_text(value: Any) -> str:
    if isinstance(value, str | Undefined):
        return str(value)
    return "" if value is None else as_text(value)


def _join(items: Iterable[Any], separator: str = "") -> str:
    texts, length = [], 0
    for item in items:
        texts.append(_as_text(item))
        length += len(texts[-1]) + len(separator)
        _need_room(length, built=0)
    return separator.join(texts)


def _replace(text: Any, old: str, new: str) -> str:
    text = _as_text(text)
    _need_room(len(text) + text.count(old) * (len(new) - len(old)), built=0)
    return str(text.replace(old, new))


def _batch(items: Iterable[Any], size: int) -> list[list[Any]]:
    whole = list(items)
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    _need_room(len(numbers[: MAX_LENGTH + 1]), built=0)
    return list(numbers)


class _Missing(ChainableUndefined):
    """It can be tested for, but printing it is an error, so that a mistyped name leaves no gap in a prompt."""

    __str__ = Undefined._fail_with_undefined_error


class _ProfileSandbox(Sandbox):
    intercepted_binops = frozenset("+-*%")

    def __init__(self) -> None:
        super().__init__(undefined=_Missing, finalize=_as_text, optimized=False)
        own: dict[str, Callable[..., Any]] = {
            "join": _join,
            "replace": _replace,
            "batch": _batch,
            "string": _as_text,
            "tojson": as_text,
            "round": lambda number, precision=0: round(number, max(-20, min(precision, 20))),
            "sum": lambda numbers: sum(numbers),
            "map": lambda items, attribute: [self.getitem(item, attribute) for item in items],
        }
        filters = {name: self.filters[name] for name in _FILTERS.split()} | own
        self.filters = {name: _checked(each) for name, each in filters.items()}
        self.tests = {name: self.tests[name] for name in _TESTS.split()}
        self.globals = {"range": _range}

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        if attribute in (_LOOP_FIELDS if isinstance(obj, LoopContext) else _METHODS.get(type(obj), ())):
            return getattr(obj, attribute)
        if isinstance(obj, str) and attribute in ("join", "replace"):
            return partial(_replace, obj) if attribute == "replace" else partial(_join, separator=obj)
        beside = f" beside {', '.join(map(str, islice(obj, 20)))}" if isinstance(obj, dict) and obj else ""
        return (
            obj if isinstance(obj, Undefined) else self.undefined(f"there is no field '{attribute}'{beside}")
        )

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict | list | tuple | str):
            try:
                return obj[argument]
            except (LookupError, TypeError):
                pass
        return obj if isinstance(obj, Undefined) else self.undefined(f"there is no item {argument!r:.60}")

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        value = super().call(__context, __obj, *args, **kwargs)
        return _measured(
            value if isinstance(value, dict | str) or not isinstance(value, Iterable) else list(value)
        )

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        kinds = {type(left), type(right)}
        if operator == "+" and kinds == {str}:
            _need_room(len(left) + len(right))
        elif operator == "*" and kinds == {str, int}:
            _need_room(len(left) * right if isinstance(left, str) else left * len(right))
        elif not kinds <= {int, float, bool, _Missing}:
            raise NotAllowed(f"uses {operator} on something that is no number. Join texts with ~.")
        value = self.binop_table[operator](left, right)
        if isinstance(value, int) and value.bit_length() > 256:
            raise NotAllowed("makes a number of over 77 digits. Use smaller ones.")
        return value


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        return _measured(function(*arguments, **keywords))

    # Some of Jinja's filters ask to be handed the environment.
    checked.__dict__.update(getattr(function, "__dict__", {}))
    return checked


_SANDBOX = _ProfileSandbox()
