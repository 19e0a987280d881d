"""One exchange with a model gives the same messages and tools, by whichever way it comes in."""

import io
import json

import pytest

from rollbook.backend.importing.scan import Scan
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.database import Database
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import Message
from support.exchanges import ASK, SCHEMA, TRAITS, by_chance, chat, responses, streamed
from support.records import traces
from support.streaming import PATHS, provider, recording, stream

EXCHANGES = TRAITS | {f"seed {seed}": by_chance(seed) for seed in range(40)}
# A list of messages says nothing of its request's settings, or of why its last reply ended.
NOT_IN_BARE_MESSAGES = (
    "results",
    "developer",
    "prefill",
    "filter",
    "limit",
    "messages: a refusal",
    "as an item",
)
IN_BARE_MESSAGES = {"model", "messages", "input", "system", "instructions", "tools", "functions"}


@pytest.fixture(scope="module")
def upstream():
    with provider() as served:
        yield served


@pytest.fixture(scope="module")
def recorded(upstream, tmp_path_factory):
    """Each exchange's episode, as it was recorded whole and then streamed."""
    with Database(tmp_path_factory.mktemp("recorded") / "a.db") as db:
        with recording(db, upstream.url) as job:
            for number, (api, request, reply, _) in enumerate(EXCHANGES.values()):
                for way, answer in enumerate((reply, stream(*streamed(api, reply)))):
                    upstream.answer = lambda _, answer=answer: answer
                    job.client.post(f"/s/{number}-{way}{PATHS[api]}", json=request).raise_for_status()
        by_session = {episode.meta["session"]: episode for episode in find_episodes(db)}
    return {name: [by_session[f"{at}-{way}"] for way in (0, 1)] for at, name in enumerate(EXCHANGES)}


def imported(record):
    scan = Scan(io.BytesIO(json.dumps(record).encode()), "log.json")
    [episode] = [each for records in scan.files() for found in records for each in found.result.episodes]
    return episode


def as_bare_messages(api, request, reply):
    if api == "responses":
        messages = request["input"] + reply["output"]
    elif api == "chat":
        messages = [*request["messages"], reply["choices"][0]["message"]]
    else:
        messages = [*request["messages"], {"role": "assistant", "content": reply["content"]}]
    system = request.get("system") or request.get("instructions")
    return {"messages": messages, "system": system, "tools": request.get("tools") or request.get("functions")}


def as_span(request, reply, **more):
    bodies = {"input.value": json.dumps(request), "output.value": json.dumps(reply)}
    return traces.export(traces.span(1, {"openinference.span.kind": "LLM"} | bodies | more))


def as_observation(request, reply, **more):
    return traces.observation(1, traceId="t1", input=request, output=reply, **more)


def said(message, *left_out):
    return message.model_dump(exclude={"meta", "unread", "masked", *left_out})


def needs(episode):
    parts = [*episode.unread, *(part for message in episode.messages for part in message.unread)]
    return {part.what for part in parts if part.needed}


def outline(episode):
    """Only the recorder and a trace know that the earlier answers are context, so their masks are left out."""
    return {
        "messages": [said(message) for message in episode.messages],
        "tools": episode.tools,
        "masked": episode.messages[-1].masked,
        "needs": needs(episode),
    }


@pytest.mark.parametrize("name", EXCHANGES)
def test_an_exchange_gives_the_same_episode_by_every_way(recorded, name):
    api, request, reply, _ = EXCHANGES[name]
    whole, in_a_stream = recorded[name]
    assert outline(in_a_stream) == outline(whole)
    assert outline(imported({"request": request, "response": reply})) == outline(whole)
    assert outline(imported(as_span(request, reply))) == outline(whole)
    assert outline(imported(as_observation(request, reply))) == outline(whole)
    if request.keys() <= IN_BARE_MESSAGES and not any(trait in name for trait in NOT_IN_BARE_MESSAGES):
        assert outline(imported(as_bare_messages(api, request, reply))) == outline(whole)


@pytest.mark.parametrize("api", PATHS)
def test_the_policy_reads_each_reply_as_the_recorder_does(recorded, upstream, api):
    endpoint = ChatEndpoint(ModelSettings(base_url=f"{upstream.url}/v1", api=api))
    for name, exchange in EXCHANGES.items():
        if exchange.api == api and "prefill" not in name:
            upstream.answer = lambda _, reply=exchange.reply: reply
            turn = endpoint.complete("tiny", [Message(**ASK)], tries=1)
            expected = recorded[name][0].messages[-1]
            assert said(turn, "reply_schema") == said(expected, "reply_schema"), name
            used = [part for part in expected.unread if part.what.startswith("the use of a built-in tool")]
            assert all(part in turn.unread for part in used if "asked for" not in name), name


@pytest.mark.parametrize("name", TRAITS)
def test_a_trait_is_read_rightly(recorded, name):
    episode, expected = recorded[name][0], dict(TRAITS[name].expected)
    reply = episode.messages[-1]
    found = vars(reply) | {message.role: message.content for message in episode.messages}
    found["calls"] = [(call.name, call.arguments) for call in reply.tool_calls]
    found["tools"] = [tool.name for tool in episode.tools]
    if cause := expected.pop("needs", None):
        assert any(cause in what for what in needs(episode))
    else:
        assert not needs(episode)
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("key", ["conversation", "previous_response_id"])
def test_an_import_is_incomplete_without_the_turns_that_the_provider_keeps(key):
    _, request, reply, _ = responses("At six.", {})
    for record in (
        {"request": request | {key: "c1"}, "response": reply},
        {"request": request, "response": reply | {key: "c1"}},
        as_observation(request | {key: "c1"}, reply),
        as_observation([ASK], reply | {key: "c1"}),
        as_span([ASK], "At six.", **{"llm.invocation_parameters": json.dumps({key: "c1"})}),
    ):
        assert [key in what for what in needs(imported(record))] == [True]


def test_a_schema_is_found_where_tracers_and_gemini_keep_it():
    asked = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}
    native = {"output_mode": "native", "output_object": {"json_schema": SCHEMA}}
    contents = [{"role": "user", "parts": [{"text": "When?"}]}]
    candidates = {"candidates": [{"content": {"parts": [{"text": "{}"}]}, "finishReason": "STOP"}]}
    capitals = {"type": "OBJECT", "properties": {"password": {"type": "STRING", "default": "none"}}}
    for record in (
        as_span([ASK], "{}", **{"llm.invocation_parameters": json.dumps(asked)}),
        as_span([ASK], "{}", **{"gen_ai.request.structured_output_schema": json.dumps(SCHEMA)}),
        as_span([ASK], "{}", model_request_parameters=json.dumps(native)),
        as_observation([ASK], "{}", modelParameters=asked),
        as_observation([ASK], "{}", metadata=asked),
        as_observation({"contents": contents, "config": {"response_json_schema": SCHEMA}}, candidates),
        {
            "request": {"contents": contents, "generationConfig": {"responseSchema": capitals}},
            "response": candidates,
        },
        {
            "request": {"messages": [ASK], "extra_body": {"guided_json": SCHEMA}},
            "response": chat("{}", {}).reply,
        },
    ):
        assert imported(record).messages[-1].reply_schema == SCHEMA
    unknown = as_observation([ASK], "{}", metadata={"response_format": "<class 'Tide'>"})
    assert ["response_format" in what for what in needs(imported(unknown))] == [True]


@pytest.mark.parametrize(
    "reply",
    [
        {"candidates": [{"content": {"parts": [{"executableCode": {"code": "6"}}, {"text": "At six."}]}}]},
        {
            "candidates": [
                {"content": {"parts": [{"text": "Six"}]}, "groundingMetadata": {"webSearchQueries": ["a"]}}
            ]
        },
        chat({"content": "At six.", "executed_tools": [{"type": "search"}]}, {}).reply,
    ],
)
def test_the_work_of_other_providers_own_tools_makes_an_import_incomplete(reply):
    assert needs(imported({"request": {"messages": [ASK]}, "response": reply}))
    assert needs(imported(as_observation([ASK], reply)))


def test_a_logged_message_that_ended_in_a_refusal_is_masked():
    stopped = {"role": "assistant", "content": "First, take", "stop_reason": "refusal"}
    assert imported({"messages": [ASK, stopped]}).messages[-1].masked
