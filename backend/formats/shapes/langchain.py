"""LangChain's messages: flat, under `data`, or under `kwargs`."""

from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.shapes.values import is_blank
from rollbook.backend.llm.codec import as_string, without
from rollbook.db.records import Json
from rollbook.db.records.findings import TOKEN_LIMITS, cut_off_reason

_TYPES = ("human", "ai", "tool", "system", "function", "chat")
# No model is shown any of these.
_BOOKKEEPING = ("response_metadata", "artifact", "example", "chunk_position", "metadata", "parsed")
_BLOCK_BOOKKEEPING = ("id", "extras", "encrypted_content", "status", "phase")
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "tool_call_chunk", "invalid_tool_call")


def common_message(given: Json) -> Json | None:
    """The message in the common shape, or None if it is not one of LangChain's."""
    kind, fields = _unwrapped(given)
    if kind not in _TYPES:
        return None
    kept = {key: value for key in _BOOKKEEPING if (value := fields.pop(key, None))}
    extra = dict(fields.pop("additional_kwargs")) if as_object(fields.get("additional_kwargs")) else {}
    _gather_calls(fields, extra, kept)
    if isinstance(fields.get("content"), list) and kind != "tool":
        fields["content"] = _common_blocks(fields["content"], as_list(fields.get("tool_calls")), kept)
    for key, value in extra.items():
        if key.startswith("__") or key in _BOOKKEEPING:
            kept[key] = value
        elif key == "reasoning" and isinstance(value, dict):
            kept[key] = value
            fields[key] = value.get("summary")
        else:
            fields[key if is_blank(fields.get(key)) else f"additional_kwargs.{key}"] = value
    if reason := cut_off_reason(as_object(kept.get("response_metadata"))):
        fields["finish_reason"] = "length" if reason in TOKEN_LIMITS else reason
    if "usage_metadata" in fields:
        fields["usage"] = fields.pop("usage_metadata")
    return {"role": kind} | fields | {"metadata": kept}


def _unwrapped(given: Json) -> tuple[str, Json]:
    kind, fields = given.get("type"), without(given, "type")
    if kind == "constructor" and as_list(given.get("id")) and isinstance(given.get("kwargs"), dict):
        inner = given["kwargs"]
        kind, fields = inner.get("type") or given["id"][-1], without(fields, "lc", "id", "kwargs") | inner
    elif isinstance(given.get("data"), dict) and "content" not in given:
        fields = without(fields, "data") | given["data"]
    # A chunk's type is the name of its class.
    return str(kind).removesuffix("Chunk").removesuffix("Message").lower(), without(fields, "type")


def _gather_calls(fields: Json, extra: Json, kept: Json) -> None:
    """One call may stand in four places. The parsed one is read, and its copies are kept."""
    calls = fields.get("tool_calls") or []
    invalid = as_list(fields.get("invalid_tool_calls"))
    if not isinstance(calls, list):
        return
    if invalid and all(as_object(call).get("name") for call in invalid):
        kept["invalid_tool_calls"] = fields.pop("invalid_tool_calls")
        calls = calls + [without(call, "error") for call in invalid]
    if not calls:
        return
    if signed := [call["extras"] for call in calls if as_object(call).get("extras")]:
        kept["extras"] = signed
    fields["tool_calls"] = [without(call, "extras") if isinstance(call, dict) else call for call in calls]
    for holder, key in ((fields, "tool_call_chunks"), (extra, "tool_calls"), (extra, "function_call")):
        if copy := holder.pop(key, None):
            kept[key] = copy


def _common_blocks(blocks: list[Any], calls: list[Any], kept: Json) -> list[Any]:
    call_ids = {as_string(as_object(call).get("id")) for call in calls}
    common = []
    for block in blocks:
        if as_object(block).keys() == {"type", "value"} and block["type"] == "non_standard":
            block = block["value"]
        kind = as_object(block).get("type")
        if kind in _CALL_BLOCKS and as_string(block.get("call_id") or block.get("id")) in call_ids:
            kept.setdefault("blocks", []).append(block)
        elif kind in ("text", "reasoning", "image"):
            if state := {key: block[key] for key in _BLOCK_BOOKKEEPING if block.get(key)}:
                kept.setdefault("blocks", []).append(state)
            common.append(without(block, "index", *_BLOCK_BOOKKEEPING))
        elif kind == "server_tool_result":
            # Its own name would have the turn read as Anthropic's.
            common.append({"type": "server_tool_call", "result": block})
        else:
            common.append(block)
    return common
