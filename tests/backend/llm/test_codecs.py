from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.core.policy import PolicyError
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.llm.codec import Request
from rollbook.backend.llm.history import sendable
from rollbook.backend.llm.registry import CODECS
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import Image, Message, Tool, ToolCall
from support.model_bodies import (
    call_item,
    chat_body,
    chat_call,
    check_with_sdk,
    messages_body,
    reasoning_item,
    responses_body,
    text_item,
    thinking_block,
    tool_use_block,
)

PICTURE = "data:image/png;base64,aGVsbG8="
TOOL = Tool(name="look", description="Looks.", parameters={"type": "object", "properties": {}}, strict=False)

words = st.text('ab é\n"{<😀', max_size=6).map(lambda text: f"w{text}")
arguments = st.dictionaries(words, st.integers() | words | st.none() | st.lists(st.booleans()), max_size=2)
every_api = pytest.mark.parametrize("api", CODECS)


@st.composite
def shown(draw, role, images=True, **fields):
    message = Message(role=role, content=draw(words), **fields)
    for url in draw(st.lists(st.sampled_from([PICTURE, "https://example.com/a.png"]), max_size=2 * images)):
        message.images.append(Image(url=url, at=len(message.content)))
        message.content += draw(st.just("") | words)
    return message


@st.composite
def replies(draw, api):
    """A reply's body, and the items that must stand for it in the next request."""
    if api == "chat":
        message = {"role": "assistant", "content": draw(words)}
        for key in draw(st.sets(st.sampled_from(["reasoning", "reasoning_content"]), max_size=1)):
            message[key] = draw(words)
        extra = {"extra_content": {"google": {"thought_signature": draw(words)}}}
        for number in range(draw(st.integers(0, 2))):
            text = encode(draw(st.sampled_from([{}, {"a": 1}]))).decode().replace(":", ": ")
            call = chat_call(f"c{number}", "look", text, **draw(st.sampled_from([{}, extra])))
            message.setdefault("tool_calls", []).append(call)
        return chat_body(message), [message]
    row = []
    for number, kind in enumerate(
        ["thought", *draw(st.lists(st.sampled_from(["thought", "text", "call"]), max_size=4))]
    ):
        name, text = f"c{number}", draw(words)
        if kind == "thought":
            row.append((thinking_block if api == "messages" else reasoning_item)(name, text))
        elif kind == "text":
            row.append({"type": "text", "text": text} if api == "messages" else text_item(name, text))
        elif api == "messages":
            row.append(tool_use_block(name, "look", draw(arguments)))
        else:
            row.append(call_item(name, "look", {"a": number}))
    if api == "messages":
        return messages_body(*row), [{"role": "assistant", "content": row}]
    return responses_body(*row), row


@st.composite
def conversations(draw, api):
    messages = [Message(role="system", content=text) for text in draw(st.lists(words, max_size=2))]
    for _ in range(draw(st.integers(1, 2))):
        turn = CODECS[api].read_reply(draw(replies(api))[0]).message
        turn.meta = {}
        messages += [draw(shown("user")), turn]
        for call in turn.tool_calls:
            call.arguments = draw(arguments)
            failed = draw(st.none() | st.booleans()) if api == "messages" else None
            messages.append(draw(shown("tool", api != "chat", tool_call_id=call.id, failed=failed)))
    return messages


@every_api
@given(data=st.data())
def test_a_request_is_read_as_it_was_written(api, data):
    codec = CODECS[api]
    request = Request("tiny", data.draw(conversations(api)), [TOOL], {"top_p": 0.5})
    body = decode(encode(codec.write_request(request)))
    assert replace(codec.read_request(body), tools=read_tools(body["tools"])) == request


@every_api
@given(data=st.data())
def test_a_stored_reply_goes_back_as_it_came(api, data):
    body, expected = data.draw(replies(api))
    stored = Message.model_validate_json(CODECS[api].read_reply(body).message.model_dump_json())
    sent = CODECS[api].write_request(Request("tiny", [stored]))
    assert sent["input" if api == "responses" else "messages"] == expected


@every_api
@given(data=st.data())
def test_no_api_is_sent_the_state_of_another_and_its_sdk_takes_the_request(api, data):
    source = data.draw(st.sampled_from([other for other in CODECS if other != api or api != "chat"]))
    messages = data.draw(conversations(source))
    for message in messages:
        message.reasoning = ""  # OpenAI's own chat types have no place for it.
    codec = CODECS[api]
    body = codec.write_request(
        Request("tiny", sendable(messages, api, True), [TOOL], codec.request_fields({}))
    )
    check_with_sdk(api, body)


KEYS = """role type content text messages input system tools tool_calls function choices message output usage name
image_url source thinking reasoning reasoning_details summary error finish_reason stop_reason status arguments id
refusal custom input_schema is_error incomplete_details"""
VALUES = """assistant user tool system text image image_url thinking tool_use tool_result reasoning function_call
function_call_output message function refusal incomplete base64"""
junk = st.recursive(
    st.none() | st.integers() | st.sampled_from(VALUES.split()),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=6,
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@every_api
@settings(max_examples=20)
@given(data=st.data())
def test_a_damaged_body_is_read_or_refused_and_never_crashes(api, data):
    codec = CODECS[api]
    request = codec.write_request(Request("tiny", data.draw(conversations(api)), [TOOL]))
    reply, bad = data.draw(replies(api))[0], data.draw(junk)
    for body in (decode(encode(request)), reply):
        for holder, key in list(places(body)):
            before, holder[key] = holder[key], bad
            assert isinstance(codec.read_request(body), Request)
            with suppress(PolicyError):
                assert codec.read_reply(body).message.role == "assistant"
            holder[key] = before


@pytest.mark.parametrize(
    ("api", "body", "unread"),
    [
        (
            "chat",
            {
                "messages": [
                    {"role": "user", "content": [{"type": "input_audio"}], "weight": 0},
                    {"role": "critic"},
                ],
            },
            ["input_audio", "weight", "role"],
        ),
        (
            "responses",
            {
                "input": [{"type": "web_search_call"}, {"type": "item_reference"}, 7],
            },
            ["web_search_call", "item_reference", "int"],
        ),
        (
            "messages",
            {
                "system": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}],
                "messages": [{"role": "user", "content": [{"type": "document"}], "weight": 0}],
            },
            ["document", "weight"],
        ),
    ],
)
def test_what_has_no_place_is_named(api, body, unread):
    messages = CODECS[api].read_request(body).messages
    assert [part.what.split("'")[1] for said in messages for part in said.unread] == unread


def incomplete(reason):
    return responses_body(text_item("a", "Half"), status="incomplete", incomplete_details={"reason": reason})


@pytest.mark.parametrize(
    ("api", "body", "expected"),
    [
        ("chat", chat_body({"content": "All"}, "eos"), "whole"),
        ("chat", chat_body({"content": "Half"}, "model_length"), "length"),
        ("chat", chat_body({"content": "Half"}, "content_filter: RECITATION"), "unusable"),
        ("chat", {"choices": [{"finish_reason": "content_filter"}]}, "unusable"),
        ("chat", chat_body({"content": "Half"}, "abort"), "fault"),
        ("responses", responses_body(text_item("a", "All")), "whole"),
        ("responses", incomplete("max_output_tokens"), "length"),
        ("responses", incomplete("content_filter"), "unusable"),
        ("responses", incomplete("a_new_reason"), "unusable"),
        (
            "responses",
            responses_body(text_item("a", "", content=[{"type": "refusal", "refusal": "No"}])),
            "unusable",
        ),
        ("responses", responses_body(status="failed", error={"code": "server_error"}), "fault"),
        ("messages", messages_body(stop_reason="stop_sequence"), "whole"),
        ("messages", messages_body(stop_reason="max_tokens"), "length"),
        ("messages", messages_body(stop_reason="model_context_window_exceeded"), "length"),
        ("messages", messages_body(stop_reason="pause_turn"), "unusable"),
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}, "fault"),
    ],
)
def test_a_reply_that_is_not_whole_says_so(api, body, expected):
    reply = CODECS[api].read_reply(body)
    meta = reply.message.meta
    assert (meta["finish_reason"] == "length") == (expected == "length")
    assert ("unusable" in meta) == (expected in ("unusable", "fault"))
    assert bool(reply.fault) == (expected == "fault")


def test_the_images_of_chat_results_follow_the_last_result():
    results = [
        Message(role="tool", content="A frame", tool_call_id="a", images=[Image(url=PICTURE)]),
        Message(role="tool", content="Done", tool_call_id="b"),
    ]
    body = CODECS["chat"].write_request(Request("tiny", results))
    check_with_sdk("chat", body)
    assert [message["role"] for message in body["messages"]] == ["tool", "tool", "user"]
    assert body["messages"][2]["content"][1] == {"type": "image_url", "image_url": {"url": PICTURE}}


@every_api
def test_an_image_that_no_api_takes_is_refused_and_not_dropped(api):
    with pytest.raises(PolicyError, match="user message"):
        CODECS[api].write_request(Request("tiny", [Message(role="system", images=[Image(url=PICTURE)])]))


def test_a_turn_whose_text_changed_keeps_its_signed_reasoning_first():
    row = [thinking_block("a", "Hm"), {"type": "text", "text": "Secret"}, tool_use_block("c", "look", {})]
    turn = CODECS["messages"].read_reply(messages_body(*row)).message
    turn.content = "[hidden]"
    [sent] = CODECS["messages"].write_request(Request("tiny", [turn]))["messages"]
    assert sent["content"] == [row[0], {"type": "text", "text": "[hidden]"}, row[2]]


def test_history_is_mended_in_the_request_alone():
    calls = [
        ToolCall(id="a", name="", arguments="{"),
        ToolCall(id="b", name="look", arguments={"x": float("nan")}),
    ]
    stored = [Message(role="assistant", tool_calls=calls), Message(role="assistant", content=" ")]
    called, empty = sendable(stored, "chat", True)
    assert [(call.name, call.arguments) for call in called.tool_calls] == [
        ("unnamed", {}),
        ("look", {"x": None}),
    ]
    assert (empty.content, stored[1].content, stored[0].tool_calls[0].arguments) == ("(empty)", " ", "{")


def test_reasoning_stays_out_of_a_conversation_without_tools():
    turn = Message(role="assistant", content="Hit", reasoning="Hm")
    assert [sendable([turn], "chat", has_tools)[0].reasoning for has_tools in (False, True)] == ["", "Hm"]
