"""Azure's routes, WebSockets and background responses, each through the real `openai` SDK."""

import openai
import pytest
from starlette.responses import JSONResponse
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from rollbook.backend.recording.proxy import background
from support.chats import turns
from support.model_bodies import chat_body, responses_body, text_item
from support.streaming import events_of, provider, recording, stream

VERSION = "2025-04-01-preview"


def said(text, response_id="resp_1", **more):
    return responses_body(text_item(f"m{response_id}", text), id=response_id, **more)


def queued(response_id, status="queued"):
    return responses_body(id=response_id, status=status, background=True, usage=None)


def sdk(url):
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0)


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [("", ""), ("", "/openai"), ("", "/openai/v1"), ("", "/openai/deployments/d"), ("/team", "/openai/v1")],
)
def test_azures_clients_reach_through_the_recorder_the_urls_that_they_reach_directly(db, prefix, suffix):
    def call_all(endpoint):
        azure = openai.AzureOpenAI(azure_endpoint=endpoint, api_key="none", api_version=VERSION)
        for client in (azure, sdk(f"{endpoint}/openai/v1")):
            client.responses.create(model="d", input="Hi")
            client.chat.completions.create(model="d", messages=turns("Hi"))
            client.responses.retrieve("resp_1")
            client.files.retrieve("file_1")

    def answer(body):
        return chat_body({"content": "Hello."}) if "messages" in body else said("Hello.")

    with provider(answer) as upstream, recording(db, upstream.url + prefix + suffix) as job:
        call_all(upstream.url + prefix)
        call_all(f"{job.url}/s/try-1")
        scored = job.client.post("/rollbook/score", json={"session": "try-1", "reward": 1}).json()
    urls = [str(request.url) for request in upstream.requests]
    assert urls[8:] == urls[:8]
    assert urls[0] == f"{upstream.url}{prefix}/openai/responses?api-version={VERSION}"
    assert (job.counts.calls, scored["waiting"]) == (4, False)


def test_a_base_url_without_v1_fetches_a_response_where_it_was_made(rig):
    rig.upstream.answer = lambda _: said("Hello.")
    client = sdk(rig.job.url)
    client.responses.retrieve(client.responses.create(model="tiny", input="Hi").id)
    assert [each.url.path for each in rig.upstream.requests] == ["/v1/responses", "/v1/responses/resp_1"]


def test_a_websocket_is_refused_with_the_status_on_which_codex_falls_back_to_http(rig):
    url = rig.job.url.replace("http", "ws", 1) + "/v1/responses"
    with pytest.raises(InvalidStatus) as refusal:
        connect(url, user_agent_header="codex_cli_rs/0.120.0", proxy=None)
    assert refusal.value.response.status_code == 426
    assert b"over HTTP" in refusal.value.response.body
    assert not rig.upstream.requests
    assert rig.job.counts.remarks() == ["WebSockets that were refused, since only HTTP is recorded: 1."]


def test_the_sdk_shows_why_its_websocket_is_refused(rig):
    with (
        sdk(f"{rig.job.url}/v1").responses.connect() as socket,
        pytest.raises(ConnectionClosed, match="Make the call over HTTP"),
    ):
        socket.response.create(model="tiny", input="Hi")
        list(socket)


@pytest.fixture
def responses(rig):
    """The SDK's Responses API, after one call that was answered at once."""
    rig.upstream.answer = lambda _: said("Hello.")
    api = sdk(f"{rig.job.url}/s/a/v1").responses
    api.create(model="tiny", input="Hi")
    return api


def start(rig, responses, response_id="resp_2"):
    rig.upstream.answer = lambda _: queued(response_id)
    responses.create(model="tiny", input="Think.", previous_response_id="resp_1", background=True)


def test_a_background_call_that_is_never_fetched_harms_nothing_and_is_counted(rig, responses):
    start(rig, responses)
    assert rig.texts() == [["Hi", "Hello."]]
    assert rig.episodes()[0].status == "finished"
    [remark] = rig.job.counts.remarks()
    assert remark.startswith("Background calls") and remark.endswith(": 1.")


def test_a_background_reply_is_recorded_once_when_it_is_fetched_complete(rig, responses):
    start(rig, responses)
    rig.upstream.answer = lambda _: JSONResponse({"error": {"message": "Slow down"}}, 429)
    with pytest.raises(openai.RateLimitError):
        responses.retrieve("resp_2")
    for reply in (queued("resp_2", "in_progress"), said("Done.", "resp_2"), said("Done.", "resp_2")):
        rig.upstream.answer = lambda _, reply=reply: reply
        assert responses.retrieve("resp_2").status == reply["status"]
    assert rig.texts() == [["Hi", "Hello.", "Think.", "Done."]]
    assert (rig.episodes()[0].status, rig.job.counts.remarks()) == ("finished", [])


def test_a_background_stream_that_is_resumed_is_recorded_whole(rig, responses):
    events = events_of("responses", said("All done now.", "resp_2", background=True))
    rig.upstream.answer = lambda _: stream(*events[:4])
    asked = {"model": "tiny", "input": "Think.", "previous_response_id": "resp_1"}
    list(responses.create(**asked, background=True, stream=True))
    for part in (events[4:5], events[5:]):
        rig.upstream.answer = lambda _, part=part: stream(*part)
        list(responses.retrieve("resp_2", stream=True, starting_after=3))
    assert rig.texts() == [["Hi", "Hello.", "Think.", "All done now."]]


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 1), ("MAX_BYTES", 150)])
def test_only_the_latest_background_requests_are_kept(rig, responses, monkeypatch, limit, value):
    monkeypatch.setattr(background, limit, value)
    for response_id in ("resp_2", "resp_3"):
        start(rig, responses, response_id)
    for response_id in ("resp_2", "resp_3"):
        rig.upstream.answer = lambda _, name=response_id: said(name, name)
        responses.retrieve(response_id)
    assert rig.texts() == [["Hi", "Hello.", "Think.", "resp_3"]]
    assert rig.job.counts.pending == 1
