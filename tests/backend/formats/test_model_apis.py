"""Requests and replies of the model APIs, as files and as the SDKs' own objects."""

import io
import json

import pytest
from anthropic.types import Message as AnthropicMessage
from langchain_core.load import dumpd, dumps
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)
from langchain_core.outputs import ChatGeneration, LLMResult
from openai.types.chat import ChatCompletion, ChatCompletionMessage
from openai.types.responses import Response

from rollbook import Book, RollbookError
from rollbook.backend.importing.scan import Scan
from support.records.model_apis import (
    CANDIDATES,
    COMPLETION,
    CONTENTS,
    FLAT_TOOL,
    GEMINI,
    ITEMS,
    MESSAGE,
    PIXEL,
    QUESTION,
    RECORDS,
    RESPONSE,
    SCHEMA,
)

ANSWER = {"role": "assistant", "content": "At six."}
CALL = {"name": "tide", "args": {"port": "Brest"}, "id": "c1"}
WIRE_CALL = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": '{"port": "Brest"}'}}
WITH_A_CALL = [
    ("user", QUESTION["content"], []),
    ("assistant", "", [("tide", {"port": "Brest"})]),
    ("tool", "06:12", []),
    ("assistant", "At 06:12.", []),
]
SDK_DUMPS = {
    "model_dump": lambda made: made.model_dump(),
    "model_dump_json": lambda made: json.loads(made.model_dump_json()),
    "to_dict": lambda made: made.to_dict(),
    "to_json": lambda made: json.loads(made.to_json()),
    "vars": lambda made: json.loads(json.dumps(made, default=vars)),
}


def scanned(record):
    data = record if isinstance(record, bytes) else json.dumps(record).encode()
    scan = Scan(io.BytesIO(data), "log.json")
    found = [each for records in scan.files() for each in records]
    for each in found:
        scan.summary.count(each.result, each.place)
    return [episode for each in found for episode in each.result.episodes], scan.summary


def clean(record):
    [episode], summary = scanned(record)
    assert summary.remarks() == []
    return episode


def turns(episode):
    return [(m.role, m.content, [(c.name, c.arguments) for c in m.tool_calls]) for m in episode.messages]


@pytest.fixture
def book(tmp_path):
    with Book(tmp_path / "book.db") as opened:
        yield opened


@pytest.mark.parametrize("api", ["anthropic", "responses", "gemini"])
def test_one_conversation_reads_the_same_in_three_apis(samples, api):
    episode = clean((samples / f"api/{api}-tools.json").read_bytes())
    _, asking, first, second, *_ = episode.messages
    assert [call.arguments["location"] for call in asking.tool_calls] == ["San Francisco, CA", "New York, NY"]
    assert [first.content, second.content] == ["65°F and sunny.", "45°F and cloudy."]
    assert [first.tool_call_id, second.tool_call_id] == [call.id for call in asking.tool_calls]
    assert episode.tools[0].parameters["properties"]["location"]["type"] == "string"


def test_the_other_samples_give_their_system_prompt_and_their_call(samples):
    assert turns(clean((samples / "api/anthropic-system.json").read_bytes()))[0] == (
        "system",
        "Be helpful.",
        [],
    )
    episode = clean((samples / "api/langchain.json").read_bytes())
    assert [call.name for said in episode.messages for call in said.tool_calls] == ["search"]


def test_a_nemo_gym_row_gives_its_turns_tools_reward_and_usage():
    episode = clean(RECORDS["responses"][3])
    assert turns(episode) == WITH_A_CALL
    assert (episode.total_reward, episode.success, episode.policy) == (0.5, None, "gpt-x")
    assert (episode.usage.prompt_tokens, episode.messages[1].reasoning) == (11, "Look it up.")
    assert [tool.name for tool in episode.tools] == ["tide"]


def test_answers_in_a_nemo_gym_prompt_are_context():
    episode = clean(
        {"responses_create_params": {"input": [QUESTION, ANSWER, QUESTION]}, "response": RESPONSE}
    )
    assert [said.masked for said in episode.messages if said.role == "assistant"] == [True, False, False]


def test_a_built_in_tool_is_named_and_is_no_function():
    [episode], summary = scanned(RECORDS["responses"][0])
    assert [tool.name for tool in episode.tools] == ["tide"]
    assert list(summary.unread) == ["the definition of a built-in tool ('web_search')"]


def test_tools_that_come_as_an_item_are_tools():
    item = {"type": "additional_tools", "role": "developer", "tools": [FLAT_TOOL]}
    episode = clean({"input": [item, QUESTION, *ITEMS]})
    assert (turns(episode), episode.tools[0].name) == (WITH_A_CALL, "tide")


def test_a_built_in_tool_that_the_client_runs_is_a_call():
    call = {"type": "local_shell_call", "call_id": "c1", "action": {"command": ["date"]}}
    result = {"type": "local_shell_call_output", "id": "c1", "output": "Monday"}
    episode = clean({"input": [QUESTION, call, result, ANSWER | {"weight": 0}]})
    assert turns(episode)[1:3] == [
        ("assistant", "", [("local_shell", {"command": ["date"]})]),
        ("tool", "Monday", []),
    ]
    assert episode.messages[-1].masked


@pytest.mark.parametrize(
    "record",
    [
        RESPONSE,
        COMPLETION,
        MESSAGE,
        CANDIDATES,
        RESPONSE | {"input": "And then?", "previous_response_id": "resp0"},
        {"custom_id": "r1", "response": {"status_code": 200, "body": COMPLETION}, "error": None},
        {"contents": CONTENTS, "cachedContent": "cachedContents/1"} | CANDIDATES,
    ],
)
def test_a_reply_without_its_whole_prompt_is_not_exported(book, tmp_path, record):
    (tmp_path / "in.json").write_text(json.dumps(record))
    assert len(book.import_file(tmp_path / "in.json").incomplete) == 1
    with pytest.raises(RollbookError, match="incomplete"):
        book.export(tmp_path / "out.jsonl", "")


def test_gemini_parts_become_images_reasoning_and_results_linked_by_name():
    episode = clean(GEMINI)
    system, question, asking, wind, tide, answer = episode.messages
    assert (system.content, asking.reasoning, answer.content) == ("Be brief.", "It is Brest.", "At 06:12.")
    assert question.images[0].url == f"data:image/png;base64,{PIXEL}"
    assert [tide.tool_call_id, wind.tool_call_id] == [call.id for call in asking.tool_calls]
    assert (wind.failed, wind.content, json.loads(tide.content)) == (True, "No station", {"high": "06:12"})
    assert "c2ln" in str(asking.tool_calls[0].provider_state) and "ZW5k" in str(answer.provider_state)
    assert episode.tools[0].parameters == SCHEMA


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        ({"messages": [QUESTION]}, COMPLETION),
        ({"messages": [QUESTION]}, MESSAGE),
        ({"input": QUESTION["content"]}, RESPONSE | {"output": [ITEMS[-1] | {"content": "At six."}]}),
        ({"contents": CONTENTS}, CANDIDATES),
    ],
)
def test_a_request_and_its_reply_are_one_episode(asked, reply, as_text):
    written = json.dumps if as_text else dict
    episode = clean({"request": written(asked), "response": written(reply), "task_id": "t1", "reward": 1})
    assert turns(episode) == [("user", QUESTION["content"], []), ("assistant", "At six.", [])]
    assert (episode.usage.prompt_tokens, episode.usage.completion_tokens) == (11, 5)
    assert (episode.task, episode.total_reward, episode.status) == ("t1", 1, "finished")
    assert episode.policy.endswith("-x")


@pytest.mark.parametrize(
    ("reply", "status", "error"),
    [
        (COMPLETION | {"choices": [{"message": ANSWER, "finish_reason": "length"}]}, "truncated", None),
        (MESSAGE | {"stop_reason": "max_tokens"}, "truncated", None),
        (
            RESPONSE | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "truncated",
            None,
        ),
        (
            {"candidates": [{"content": {"parts": [{"text": "At"}]}, "finishReason": "MAX_TOKENS"}]},
            "truncated",
            None,
        ),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "error", "the reply ended with SAFETY"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "error", "the prompt was blocked: OTHER"),
        ({"type": "error", "error": {"message": "Overloaded"}}, "error", "Overloaded"),
        ({"status_code": 502}, "error", "HTTP 502"),
    ],
)
def test_a_cut_reply_is_truncated_and_a_failed_call_is_an_error(reply, status, error):
    [episode], summary = scanned({"request": {"messages": [QUESTION]}, "response": reply})
    assert (len(summary.incomplete), summary.unread) == (status == "truncated", {})
    assert (episode.status, episode.error, episode.total_reward) == (status, error, None)


def test_each_choice_is_an_episode_of_one_problem():
    choices = [{"message": ANSWER}, {"message": ANSWER | {"content": "At seven."}}]
    (first, second), _ = scanned({"messages": [QUESTION], "choices": choices, "reward": 1})
    assert [first.messages[-1].content, second.messages[-1].content] == ["At six.", "At seven."]
    assert first.instance == second.instance and first.total_reward is second.total_reward is None


@pytest.mark.parametrize(("start", "whole"), [("Well: ", "Well: At six."), ("At six.", "At six.")])
def test_a_reply_continues_a_prefill_and_is_not_repeated(start, whole):
    [episode], _ = scanned({"messages": [QUESTION, ANSWER | {"content": start}], "response": MESSAGE})
    assert turns(episode)[1:] == [("assistant", whole, [])]


@pytest.mark.parametrize("dump", SDK_DUMPS.values(), ids=SDK_DUMPS)
def test_the_openai_sdks_objects_import(dump):
    asking = ChatCompletionMessage.model_validate({"role": "assistant", "tool_calls": [WIRE_CALL]})
    history = [QUESTION, dump(asking), {"role": "tool", "tool_call_id": "c1", "content": "06:12"}]
    completion = ChatCompletion.model_validate(COMPLETION)
    assert turns(clean({"messages": history, "response": dump(completion)}))[:3] == WITH_A_CALL[:3]
    assert turns(clean([*history, dump(completion.choices[0].message)]))[3] == ("assistant", "At six.", [])

    def response(output):
        required = {"created_at": 1, "parallel_tool_calls": True, "tool_choice": "auto", "usage": None}
        return Response.model_validate(RESPONSE | required | {"output": output, "tools": [FLAT_TOOL]})

    items = [QUESTION, *map(dump, response(ITEMS[:2]).output), ITEMS[2]]
    last = response(ITEMS[3:])
    assert turns(clean([*items, *map(dump, last.output)])) == WITH_A_CALL
    for record in ({"input": items, "response": dump(last)}, {"input": items} | dump(last)):
        episode = clean(record)
        assert (turns(episode), episode.tools[0].parameters) == (WITH_A_CALL, SCHEMA)


@pytest.mark.parametrize("dump", SDK_DUMPS.values(), ids=SDK_DUMPS)
def test_the_anthropic_sdks_objects_import(dump):
    blocks = [
        {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"},
        {
            "type": "tool_use",
            "id": "c1",
            "name": "tide",
            "input": {"port": "Brest"},
            "caller": {"type": "direct"},
        },
    ]
    asking = AnthropicMessage.model_validate(MESSAGE | {"content": blocks, "stop_reason": "tool_use"})
    last = AnthropicMessage.model_validate(MESSAGE | {"content": [{"type": "text", "text": "At 06:12."}]})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "06:12"}]}
    history = [QUESTION, {"role": "assistant", "content": list(map(dump, asking.content))}, result]
    for record in (
        {"messages": history, "response": dump(last)},
        [QUESTION, dump(asking), result, dump(last)],
    ):
        episode = clean(record)
        assert (turns(episode), episode.messages[1].reasoning) == (WITH_A_CALL, "Look it up.")


def langchain_messages():
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    extra = {"tool_calls": [WIRE_CALL], "reasoning_content": "Look it up.", "refusal": None}
    return [
        SystemMessage("Be brief."),
        HumanMessage(QUESTION["content"]),
        AIMessage("", tool_calls=[CALL], additional_kwargs=extra, usage_metadata=usage),
        ToolMessage("06:12", tool_call_id="c1", artifact={"rows": [1]}, status="error"),
        AIMessageChunk("At 06:12.", response_metadata={"model_name": "gpt-x"}, chunk_position="last"),
    ]


@pytest.mark.parametrize("holder", [list, lambda m: {"messages": m}, lambda m: {"values": {"messages": m}}])
@pytest.mark.parametrize(
    "dump",
    [
        messages_to_dict,
        dumpd,
        lambda messages: json.loads(dumps(messages)),
        lambda messages: json.loads(json.dumps(messages, default=vars)),
        lambda messages: [message.model_dump() for message in messages],
        lambda messages: [json.loads(message.model_dump_json()) for message in messages],
        lambda messages: [message.to_json() for message in messages],
    ],
)
def test_langchains_objects_import(dump, holder):
    episode = clean(holder(dump(langchain_messages())))
    assert turns(episode) == [("system", "Be brief.", []), *WITH_A_CALL]
    asking, result = episode.messages[2:4]
    assert (asking.reasoning, result.failed, result.tool_call_id) == ("Look it up.", True, "c1")
    assert result.meta["metadata"]["artifact"] == {"rows": [1]}


def test_langchains_content_blocks_and_invalid_calls_are_read():
    question = HumanMessage(content_blocks=[{"type": "image", "base64": PIXEL, "mime_type": "image/png"}])
    blocks = [
        {"type": "reasoning", "reasoning": "Look it up.", "id": "rs1", "extras": {"signature": "c2ln"}},
        {"type": "text", "text": "One moment.", "id": "m1"},
        CALL | {"type": "tool_call"},
    ]
    broken = {"name": "tide", "args": '{"port', "id": "c2", "error": "No JSON"}
    answer = AIMessage(content_blocks=blocks, invalid_tool_calls=[broken])
    episode = clean(messages_to_dict([question, answer]))
    assert turns(episode)[1] == ("assistant", "One moment.", [("tide", CALL["args"]), ("tide", '{"port')])
    assert episode.messages[0].images and episode.messages[1].reasoning == "Look it up."


def test_add_takes_messages_rows_and_iterables_of_them(book):
    chat = [QUESTION, ANSWER]
    row = {"messages": chat, "reward": 0.5, "task_id": "t1"}
    assert [book.add(chat), book.add(row), book.add(iter([chat, row])), book.add([])] == [
        [1],
        [2],
        [3, 4],
        [],
    ]
    assert [episode.total_reward for episode in book.find()] == [None, 0.5, None, 0.5]
    assert (book.get(4).task, book.get(4).messages[1].content) == ("t1", "At six.")


def test_add_takes_the_sdks_objects(book):
    [first] = book.add(langchain_messages())
    assert turns(book.get(first))[1:] == WITH_A_CALL
    completion = ChatCompletion.model_validate(COMPLETION)
    blocks = AnthropicMessage.model_validate(MESSAGE).content
    ids = book.add(
        [
            [QUESTION, completion.choices[0].message],
            [QUESTION, {"role": "assistant", "content": blocks}],
            {"messages": [QUESTION], "response": completion},
        ]
    )
    assert [turns(book.get(each))[1] for each in ids] == [("assistant", "At six.", [])] * 3


@pytest.mark.parametrize(
    "wrong",
    [
        "Hi",
        b"Hi",
        7,
        None,
        {},
        object(),
        ["Hi"],
        {"messages": []},
        [{"role": "narrator", "content": "Hi"}],
        [QUESTION, 7],
        {"messages": [QUESTION, ANSWER], "reward": float("nan")},
        {"messages": [QUESTION, ANSWER], "label": False},
    ],
    ids=lambda wrong: type(wrong).__name__,
)
def test_add_says_what_it_wants_and_stores_nothing(book, wrong):
    for given in (wrong, [[QUESTION, ANSWER]] * 3 + [wrong]):
        with pytest.raises(RollbookError, match="takes an Episode, a list of messages"):
            book.add(given)
    assert book.count() == 0


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ([], [QUESTION, *ITEMS]),
        ([QUESTION], [QUESTION, *ITEMS]),
        ([], [[QUESTION, *ITEMS[:3]], [QUESTION, *ITEMS]]),
    ],
)
def test_a_nemo_gym_agent_may_give_the_prompt_with_its_output(given, output):
    episode = clean({"responses_create_params": {"input": given}, "response": RESPONSE | {"output": output}})
    assert turns(episode) == WITH_A_CALL
    assert episode.instance == clean(RECORDS["responses"][3]).instance


def test_the_fields_of_a_nemo_gym_task_stay_out_of_its_conversation():
    task = {"system": "pendulum", "image": "registry/box:1", "options": ["6", "7"], "label": True}
    [episode], summary = scanned(RECORDS["responses"][3] | task)
    assert (turns(episode), summary.remarks(), summary.labels) == (WITH_A_CALL, [], {})
    assert task.items() <= episode.meta.items()


def test_a_reply_with_no_output_gives_an_episode_with_no_steps():
    episode = clean({"responses_create_params": {"input": [QUESTION]}, "response": RESPONSE | {"output": []}})
    assert (len(episode.messages), episode.steps) == (1, [])


def test_a_prompt_column_is_the_question_of_a_reply():
    assert turns(clean({"prompt": "When?", "response": COMPLETION})) == [
        ("user", "When?", []),
        ("assistant", "At six.", []),
    ]


def test_a_langchain_run_gives_its_messages_and_its_generation():
    *asked, answer = langchain_messages()
    result = LLMResult(
        generations=[[ChatGeneration(message=answer, generation_info={"finish_reason": "length"})]]
    )
    [episode], _ = scanned({"inputs": {"messages": [dumpd(asked)]}, "outputs": result.model_dump()})
    assert (turns(episode)[1:], episode.status) == (WITH_A_CALL, "truncated")


def test_a_built_in_tool_of_anthropics_is_named_and_is_no_function():
    tools = [{"type": "web_search_20250305", "name": "web_search"}, {"name": "tide", "input_schema": SCHEMA}]
    [episode], summary = scanned({"messages": [QUESTION, ANSWER], "tools": tools})
    assert [tool.name for tool in episode.tools] == ["tide"]
    assert list(summary.unread) == ["the definition of a built-in tool ('web_search_20250305')"]
