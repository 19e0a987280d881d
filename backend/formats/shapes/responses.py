"""The items of OpenAI's Responses API, in which one turn is several items, and the tools that APIs build in."""

from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.shapes.values import is_blank
from rollbook.backend.llm import responses_api
from rollbook.backend.llm.codec import without
from rollbook.backend.llm.unread import SAYS_WHAT_TO_TRAIN, named
from rollbook.db.records import Json, Message, Unread

_OTHER_ITEMS = (*responses_api.MODELS_ITEMS, "compaction")
# NeMo Gym adds the tokens, and the SDK's `parse` adds what it parsed.
BOOKKEEPING = (
    *("prompt_token_ids", "generation_token_ids", "generation_log_probs"),
    *("parsed_arguments", "caller", "created_by", "format"),
)
_IN_THE_STATE = ("phase", "namespace")
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def has_items(given: list[Any]) -> bool:
    """Whether a list of messages has an item that only this API writes."""
    for item in map(as_object, given):
        kind = str(item.get("type"))
        if "role" not in item and (kind in _OTHER_ITEMS or kind.endswith(("_call", "_call_output"))):
            return True
        parts = as_list(item.get("content")) if kind == "message" else []
        if any(as_object(part).get("type") in ("output_text", "refusal") for part in parts):
            return True
    return False


def is_the_models(item: Any) -> bool:
    # One with `tool_calls` is a turn of the chat API.
    return isinstance(item, dict) and not item.get("tool_calls") and responses_api.is_the_models(item)


def read_turn(items: list[Json]) -> Message:
    """Reads a run of the model's items, with the masks and the bookkeeping that files add to them."""
    plain = [without(item, *BOOKKEEPING, *filter(SAYS_WHAT_TO_TRAIN.search, item)) for item in items]
    message = responses_api.read_turn(plain)
    for item in items:
        for key in (*BOOKKEEPING, *_IN_THE_STATE):
            if not is_blank(item.get(key)):
                message.meta.setdefault(key, []).append(item[key])
        for key in filter(SAYS_WHAT_TO_TRAIN.search, item):
            if key in ("weight", "train", "loss_mask") and item[key] in (0, 1):
                message.masked = message.masked or not item[key]
            elif not is_blank(item[key]):
                what = f"the key {named(key)} on an item"
                message.unread.append(Unread(what=what, value=item[key], needed=True))
        if item.get("content") and item.get("summary"):
            message.meta.setdefault("reasoning_summary", []).append(item["summary"])
        if item.get("status") == "incomplete" and item.get("type") != "reasoning":
            message.meta["finish_reason"] = "length"
    return message


def split_tools(tools: list[Any]) -> tuple[list[Any], list[Unread]]:
    """The functions, for `read_tools`, and the tools whose definitions only the provider has."""
    functions, built_in = [], []
    for tool in tools:
        fields = as_object(tool)
        kind = fields.get("type")
        has_schema = any(fields.get(key) for key in ("input_schema", "parameters", "function"))
        if has_schema or kind in ("function", None):
            functions.append(tool)
        elif kind == "custom":
            inner = as_object(fields.get("custom"))
            functions.append(without(fields, "custom") | inner | {"parameters": _FREE_TEXT})
        elif kind == "namespace" and as_list(fields.get("tools")):
            inside, others = split_tools(fields["tools"])
            functions += inside
            built_in += [*others, Unread(what="a namespace of tools", value=without(fields, "tools"))]
        else:
            built_in.append(Unread(what=f"the definition of a built-in tool ({named(kind)})", value=tool))
    return functions, built_in
