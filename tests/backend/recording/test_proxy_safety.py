"""What the recorder must not store, and what it must not let be trained on, through the official clients."""

import anthropic
import openai
import pytest

from rollbook import Book
from rollbook.db.records.findings import was_cut_off
from support import model_bodies as bodies
from support.stored import holds

TOKEN, HEADER, IN_URL = "mcp-token-1a2b3c4d", "header-secret-5e6f", "url-secret-7a8b9c0d1e2f3a4b"
ASK = [{"role": "user", "content": "May I go in?"}]
SCHEMA = {"type": "object", "properties": {"authorization": {"type": "string", "default": "Bearer sample-1"}}}
ARGUMENTS = {"authorization": "Bearer what-the-model-wrote-1"}


def ask_anthropic(rig, streams):
    reply = bodies.messages_body(bodies.tool_use_block("c1", "enter", ARGUMENTS), stop_reason="tool_use")
    rig.upstream.answer = lambda _: reply
    url = f"https://example.org/mcp?token={IN_URL}&region=eu"
    answer = anthropic.Anthropic(base_url=rig.job.url, api_key="none").beta.messages.create(
        model="tiny",
        max_tokens=99,
        messages=ASK,
        tools=[{"name": "enter", "input_schema": SCHEMA}],
        mcp_servers=[{"type": "url", "name": "door", "url": url, "authorization_token": TOKEN}],
        stream=streams,
    )
    list(answer)


def ask_openai(rig, streams):
    server = {
        "type": "mcp",
        "server_label": "door",
        "server_url": f"https://example.org/s/{IN_URL}/mcp?region=eu",
        "authorization": TOKEN,
        "headers": {"X-Door": HEADER},
    }
    reply = bodies.responses_body(bodies.call_item("c1", "enter", ARGUMENTS), tools=[server])
    rig.upstream.answer = lambda _: reply
    tools = [server, {"type": "function", "name": "enter", "parameters": SCHEMA}]
    client = openai.OpenAI(base_url=f"{rig.job.url}/v1", api_key="none")
    list(client.responses.create(model="tiny", input=ASK, tools=tools, stream=streams))


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("ask", [ask_anthropic, ask_openai])
def test_an_mcp_servers_credentials_are_passed_on_and_never_stored(rig, ask, streams):
    ask(rig, streams)
    assert TOKEN.encode() in rig.upstream.requests[0].data
    assert not holds(rig.db.path, TOKEN, HEADER, IN_URL)
    [episode] = rig.episodes()
    assert not holds(rig.db.path, TOKEN, HEADER, IN_URL)
    assert "region=eu" in episode.model_dump_json()
    assert ["authorization" in note for note in episode.meta["recording_notes"]] == [True]
    assert (episode.tools[0].parameters, episode.messages[-1].tool_calls[0].arguments) == (SCHEMA, ARGUMENTS)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("reason", ["repetition", "model_context_window_exceeded", "content_filter", "abort"])
def test_a_reply_that_did_not_come_to_its_end_is_cut_off(rig, reason, streams):
    rig.ask(ASK, bodies.chat_body({"content": "again again"}, reason), stream=streams)
    [episode] = rig.episodes()
    assert (was_cut_off(episode.messages[-1]), episode.status) == (True, "truncated")


def test_a_reply_to_a_prompt_that_the_server_did_not_read_is_not_exported(rig, tmp_path):
    report = " ".join(f"Line {number} is in order." for number in range(4000))
    for tokens in (2050, 30_000):
        reply = bodies.chat_body({"content": "Yes."}, prompt_tokens=tokens, total_tokens=tokens + 10)
        rig.ask([{"role": "user", "content": f"{report} {tokens}"}], reply)
    rig.episodes()
    with Book(rig.db.path) as book:
        assert book.export(tmp_path / "train.jsonl", "").rows == 1
    assert any("OLLAMA_CONTEXT_LENGTH" in remark for remark in rig.job.counts.remarks())
