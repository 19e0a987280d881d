"""The official clients run a tool turn against a scripted endpoint, and the codecs read both sides of it."""

import anthropic
import openai

from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.llm.registry import CODECS
from rollbook.db.records import Image, Tool
from support.model_bodies import (
    call_item,
    chat_body,
    chat_call,
    messages_body,
    reasoning_item,
    responses_body,
    text_item,
    thinking_block,
    tool_use_block,
)
from support.models import scripted_model

PICTURE = "data:image/png;base64,aGVsbG8="
SCHEMA = {"type": "object", "properties": {"door": {"type": "string"}}}
RED = {"door": "red"}


def client_of(sdk, url):
    """Strict, so that it refuses a scripted reply that is not as the API defines it."""
    return sdk(base_url=url, api_key="none", max_retries=0, _strict_response_validation=True)


def check(api, dumped_reply, second_request):
    reply, request = CODECS[api].read_reply(dumped_reply), CODECS[api].read_request(second_request)
    said = reply.message
    assert (said.content, said.reasoning) == ("Next.", "Which door?")
    assert [(call.id, call.name, call.arguments) for call in said.tool_calls] == [("c1", "open", RED)]
    assert said.meta == {"prompt_tokens": 90, "completion_tokens": 10, "finish_reason": "tool_calls"}
    system, user, turn, result = request.messages
    assert (system.role, system.content) == ("system", "Be brief.")
    assert (user.content, user.images) == ("Look:", [Image(url=PICTURE, at=5)])
    assert turn == said.model_copy(update={"meta": {}})
    assert (result.role, result.tool_call_id, result.content) == ("tool", "c1", "Locked")
    assert read_tools(second_request["tools"]) == [Tool(name="open", parameters=SCHEMA)]
    assert (request.model, reply.id) == ("tiny", dumped_reply["id"])
    assert not any(message.unread for message in request.messages)
    return result


def test_chat():
    call = chat_call("c1", "open", RED, extra_content={"google": {"thought_signature": "signed"}})
    body = chat_body(
        {"content": "Next.", "reasoning_content": "Which door?", "tool_calls": [call]}, "tool_calls"
    )
    parts = [{"type": "text", "text": "Look:"}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    fixed = {
        "model": "tiny",
        "tools": [{"type": "function", "function": {"name": "open", "parameters": SCHEMA}}],
    }
    with scripted_model(body) as model, client_of(openai.OpenAI, model.url) as client:
        reply = client.chat.completions.create(messages=messages, **fixed)
        messages += [reply.choices[0].message, {"role": "tool", "tool_call_id": "c1", "content": "Locked"}]
        client.chat.completions.create(messages=messages, **fixed)
    assert model.path == f"/v1{CODECS['chat'].PATH}"
    check("chat", reply.model_dump(), model.requests[1])


def test_responses():
    body = responses_body(
        reasoning_item("a", "Which door?"), text_item("a", "Next."), call_item("c1", "open", RED)
    )
    parts = [{"type": "input_text", "text": "Look:"}, {"type": "input_image", "image_url": PICTURE}]
    items = [{"role": "user", "content": parts}]
    tools = [{"type": "function", "name": "open", "parameters": SCHEMA, "strict": None}]
    fixed = {"model": "tiny", "instructions": "Be brief.", "tools": tools}
    with scripted_model(body) as model, client_of(openai.OpenAI, model.url) as client:
        reply = client.responses.create(input=items, **fixed)
        items += [*reply.output, {"type": "function_call_output", "call_id": "c1", "output": "Locked"}]
        client.responses.create(input=items, **fixed)
    assert model.path == f"/v1{CODECS['responses'].PATH}"
    check("responses", reply.model_dump(), model.requests[1])


def test_messages():
    row = [
        thinking_block("a", "Which door?"),
        {"type": "text", "text": "Next."},
        tool_use_block("c1", "open", RED),
    ]
    source = {"type": "base64", "media_type": "image/png", "data": "aGVsbG8="}
    parts = [{"type": "text", "text": "Look:"}, {"type": "image", "source": source}]
    messages = [{"role": "user", "content": parts}]
    tools = [{"name": "open", "input_schema": SCHEMA}]
    fixed = {"model": "tiny", "max_tokens": 99, "system": "Be brief.", "tools": tools}
    failure = {"type": "tool_result", "tool_use_id": "c1", "content": "Locked", "is_error": True}
    with (
        scripted_model(messages_body(*row, stop_reason="tool_use")) as model,
        client_of(anthropic.Anthropic, model.url.removesuffix("/v1")) as client,
    ):
        reply = client.messages.create(messages=messages, **fixed)
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [failure]}]
        client.messages.create(messages=messages, **fixed)
    assert model.path == f"/v1{CODECS['messages'].PATH}"
    assert check("messages", reply.model_dump(), model.requests[1]).failed
