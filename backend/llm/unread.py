"""Keeps and names the parts and keys of a message that no reader understands."""

import re
from collections.abc import Container
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.db.records import Json, Unread

BUILT_IN_USE = "the use of a built-in tool"
FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
SAYS_WHAT_TO_TRAIN = re.compile("mask|loss|train|weight", re.I)

_LONGEST_NAME = 60
_CACHE_HINTS = ("cache_control", "prompt_cache_breakpoint")
_RUN_BY_THE_PROVIDER = re.compile(
    r"server_tool_use|mcp_tool_use|\w+_tool_result|(?!function_|custom_)\w+_call"
)
_ABOUT_TOOLS = {"mcp_list_tools": "an MCP server's list of tools", "tool_search_call": "a search for tools"}
_CITATIONS = ("url_citation", "file_citation", "container_file_citation", "web_search_result_location")


def named(key: Any) -> str:
    return f"'{str(key)[:_LONGEST_NAME]}'"


def may_be_mask(key: str, value: Any) -> bool:
    is_flag = isinstance(value, str | int | float) and str(value).lower() in FLAGS
    return is_flag and bool(SAYS_WHAT_TO_TRAIN.search(key))


def other_keys(given: Json, holder: str, known: Container[str]) -> list[Unread]:
    """`holder` is what they are keys of, such as "a call". SDKs dump unset fields as null or empty."""
    return [
        Unread(what=f"the key {named(key)} on {holder}", value=value, needed=may_be_mask(key, value))
        for key, value in given.items()
        if key not in known and key not in _CACHE_HINTS and value not in (None, "", [], {})
    ]


def unknown_part(part: Json) -> Unread:
    """A conversation is incomplete without it, unless it only says which tools there are."""
    kind = str(part.get("type") or next(iter(part), ""))
    if kind in _ABOUT_TOOLS:
        return Unread(what=_ABOUT_TOOLS[kind], value=part)
    if _RUN_BY_THE_PROVIDER.fullmatch(kind):
        return built_in_use(kind, part)
    return Unread(what=f"a part of type {named(kind)}", value=part, needed=True)


def built_in_use(name: str, value: Any) -> Unread:
    """Without the tool's result, a row would teach a model to invent what that said."""
    return Unread(what=f"{BUILT_IN_USE} ({named(name)})", value=value, needed=True)


def cited_searches(given: Json) -> list[Unread]:
    """A text's citations may be all that shows of a search which the provider ran."""
    return [
        built_in_use(key, given[key])
        for key in ("annotations", "citations")
        if any(as_object(note).get("type") in _CITATIONS for note in as_list(given.get(key)))
    ]
