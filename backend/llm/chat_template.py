"""A model's chat template, rendered as transformers renders it, in a sandbox and within a time limit."""

import json
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context

from rollbook.backend.core.jinja import NotAllowed, Sandbox, start_clock
from rollbook.db.errors import RollbookError, describe
from rollbook.db.records import Json

MAX_SECONDS = 10
"""Of processor time, for one conversation."""
_LARGEST_PRODUCT = 10**7


class TemplateRefusal(Exception):
    """The template cannot write this conversation. The message is its own."""


class ChatTemplate:
    def __init__(self, source: str, special_tokens: dict[str, str]) -> None:
        sandbox = _ChatSandbox()
        sandbox.globals |= special_tokens
        try:
            self._template = sandbox.watched(sandbox.parse(source))
        except Exception as error:
            raise RollbookError(
                f"The model's chat template cannot be read ({describe(error)[:200]})."
            ) from None

    def render(self, messages: list[Json], tools: list[Json] | None, *, asking: bool = False) -> str:
        """With `asking`, it ends where the model's answer is to begin. Raises `TemplateRefusal`."""
        start_clock(MAX_SECONDS)
        try:
            return self._template.render(
                messages=messages, tools=tools, documents=None, add_generation_prompt=asking
            )
        except TemplateRefusal:
            raise
        except NotAllowed as fault:
            raise RollbookError(f"The model's chat template {fault}") from None
        except (SecurityError, MemoryError, OverflowError) as error:
            raise RollbookError(
                f"The model's chat template does what no template may ({describe(error)[:200]})."
            ) from None
        except Exception as error:
            raise TemplateRefusal(describe(error)) from None


class _Generation(Extension):
    """Some templates mark their answers for transformers. We find the answers in every template alike."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _ChatSandbox(Sandbox):
    intercepted_binops = frozenset(("*", "**"))

    def __init__(self) -> None:
        super().__init__(extensions=[_Generation, "jinja2.ext.loopcontrols"])
        self.filters["tojson"] = _to_json
        self.globals |= {
            "raise_exception": _refuse,
            "strftime_now": lambda form: datetime.now().strftime(form),
        }

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(each) if isinstance(each, str | list | tuple) else abs(each) for each in (left, right)]
        if sizes[0] * sizes[1] > _LARGEST_PRODUCT or (operator == "**" and sizes[1] > 64):
            raise SecurityError("it makes too large a value")
        return super().call_binop(context, operator, left, right)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: object) -> NoReturn:
    raise TemplateRefusal(str(message))
