"""Codex's items, which are those of the Responses API and a few of its own."""

import re
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.agent_log import Conversation
from rollbook.backend.formats.reader import rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.values import first_object_in, literal
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.unread import named
from rollbook.db.records import Json, Message, Tool

_BOOKKEEPING = ("internal_chat_message_metadata_passthrough", "metadata", "end_turn")
_SUMMARIES = ("compaction", "compaction_summary", "context_compaction")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.M)
_CONTEXT = re.compile(r"\s*(?:# AGENTS\.md instructions.*|<(?!image)([\w ]+)>.*</\1>\s*)", re.S)


def read_items(items: list[Json], conversation: Conversation) -> list[Message]:
    common = [each for item in items if (each := _common_item(item, conversation))]
    messages = read_messages(common, "the conversation", known=("phase",))
    for said in messages:
        if said.role == "tool" and said.failed is None:
            said.failed = _has_failed(said.content)
    return messages


def is_prompt(item: Json) -> bool:
    """Codex also sends the environment and the project's instructions in the user's name."""
    text = as_string(first_object_in(item.get("content")).get("text"))
    return item.get("role") == "user" and not _CONTEXT.fullmatch(text)


def _common_item(item: Json, conversation: Conversation) -> Json | None:
    """None for one that is no message."""
    kind, item = item.get("type"), rest_of(item, *_BOOKKEEPING)
    if kind in ("ghost_snapshot", "compaction_trigger"):
        return None
    if kind in _SUMMARIES:
        conversation.name_unread("the encrypted summary of the earlier turns", needed=True)
        return None
    if kind == "tool_search_output":
        known = {tool.name for tool in conversation.tools}
        conversation.tools += [tool for tool in function_tools(item.get("tools")) if tool.name not in known]
        return None
    if kind == "local_shell_call":
        call_id = item.get("call_id") or item.get("id")
        call = {"type": "function_call", "name": "local_shell", "call_id": call_id}
        return rest_of(item, "action") | call | {"arguments": item.get("action")}
    if kind == "agent_message":  # From another agent to this one.
        return {"role": "user", "content": item.get("content")}
    if "role" not in item and kind != "reasoning" and not str(kind).endswith(("_call", "_call_output")):
        conversation.name_unread(f"an item of type {named(kind)}", needed=True)
        return None
    output = as_object(item.get("output"))
    if kind == "function_call_output" and "content" in output:
        failed = {"is_error": not output["success"]} if isinstance(output.get("success"), bool) else {}
        return item | {"output": output["content"]} | failed
    return item


def function_tools(given: Any) -> list[Tool]:
    """A namespace holds tools of its own."""
    listed = [as_object(entry) for entry in as_list(given)]
    tools = [tool for entry in listed for tool in as_list(entry.get("tools")) or [entry]]
    return read_tools([tool for tool in tools if "name" in as_object(tool)])


def _has_failed(output: str) -> bool | None:
    """By the exit code that Codex states before a command's own output, or beside it."""
    code = as_object(as_object(literal(output)).get("metadata")).get("exit_code")
    if isinstance(code, int):
        return code != 0
    header, divided, _ = output.partition("\nOutput:")
    stated = _EXIT_CODE.search(header) if divided else None
    return int(stated[1]) != 0 if stated else None
