"""What passes through the recorder, what it refuses, and what a fault or a kill costs."""

import gzip
import json
import os
import signal
import socket
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import product

import httpx
import openai
import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response

from rollbook import Book, RollbookError
from rollbook.backend.recording.proxy import exchange, relay
from rollbook.backend.recording.proxy.routes import Upstream, read_route
from rollbook.db.episodes import bodies
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run
from support.chats import turns
from support.dashboard import TOKEN
from support.model_bodies import chat_body, messages_body, responses_body, text_item
from support.servers import dead_url
from support.streaming import DONE, PATHS, chunk, event, events_of, provider, recording, stream
from support.tools import ROLLBOOK, rollbook, wait_until

HELLO = chat_body({"content": "Hello there."})
ASKED = {"model": "tiny", "messages": turns("Hi")}
WHOLE = {
    "chat": HELLO,
    "responses": responses_body(text_item("a", "Hello there.")),
    "messages": messages_body({"type": "text", "text": "Hello there."}),
}


def test_each_piece_of_a_stream_arrives_before_the_next_is_made(rig):
    gates = [threading.Event() for _ in range(3)]
    parts = [chunk({"content": "a"}), chunk({"content": "b"}), chunk({}, "stop")]
    rig.upstream.answer = lambda _: stream(
        *(each for pair in zip(parts, gates, strict=True) for each in pair), DONE
    )
    with rig.client.stream("POST", PATHS["chat"], json=ASKED) as reply:
        arriving = reply.iter_raw()
        for part, gate in zip(parts, gates, strict=True):
            assert next(arriving) == part
            gate.set()
        assert next(arriving) == DONE
        assert count_episodes(rig.db, "steps:1") == 1


@pytest.mark.parametrize("ending", ["error event", "no end", "broken connection"])
@pytest.mark.parametrize("api", PATHS)
def test_pitfall_6_a_stream_that_breaks_is_kept_as_cut_off_and_never_trained_on(rig, tmp_path, api, ending):
    events = events_of(api, WHOLE[api])
    begun = events[: 1 + next(at for at, each in enumerate(events) if b'"Hell"' in each)]
    error = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    last = {"error event": [error], "no end": [], "broken connection": [0.05, OSError()]}[ending]
    if ending == "broken connection":
        with pytest.raises(httpx.RemoteProtocolError):
            rig.ask(turns("Hi"), stream(*begun, *last), api=api)
    else:
        assert rig.ask(turns("Hi"), stream(*begun, *last), api=api).content == b"".join(begun + last)
    assert rig.texts() == [["Hi", "[Hell]"]]
    assert (rig.episodes()[0].status, rig.job.counts.cut_off) == ("truncated", 1)
    rollbook(tmp_path, "export", "--where", "", "--format", "openai", "-o", "out.jsonl", code=1)


def test_pitfall_8_a_large_body_is_taken_and_one_past_the_limit_is_refused_unread(rig):
    assert rig.ask(turns("x" * 5_000_000), "Long.").status_code == 200
    with socket.create_connection((rig.client.base_url.host, rig.client.base_url.port)) as connection:
        connection.sendall(
            b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 67108865\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert (len(rig.texts()[0][0]), len(rig.upstream.requests)) == (5_000_000, 1)


def test_pitfall_9_a_refusal_is_passed_on_so_that_the_client_retries(rig):
    busy = [
        JSONResponse({"error": {"message": "Slow down"}}, status, {"retry-after-ms": "1"})
        for status in (429, 503)
    ]
    replies = iter([*busy, HELLO])
    rig.upstream.answer = lambda _: next(replies)
    openai.OpenAI(base_url=f"{rig.job.url}/v1", api_key="none").chat.completions.create(**ASKED)
    assert rig.texts() == [["Hi", "Hello there."]]
    assert (rig.job.counts.calls, rig.job.counts.failed) == (1, 2)


def test_pitfall_10_a_silent_upstream_is_waited_for_and_nothing_is_made_up(db):
    first, *rest = events_of("responses", WHOLE["responses"])
    # Longer than httpx waits by default, and than the quiet time.
    with (
        provider(lambda _: stream(5.5, first, *rest)) as upstream,
        recording(db, upstream.url, quiet=1) as job,
    ):
        reply = job.client.post(PATHS["responses"], json={"input": "Hi"})
    assert reply.content == b"".join([first, *rest])
    assert count_episodes(db, "status:finished steps:1") == 1


def test_pitfall_11_when_the_client_hangs_up_the_upstream_is_cancelled_and_the_part_is_stored(rig):
    closed = threading.Event()
    rig.upstream.answer = lambda _: stream(chunk({"content": "Hell"}), threading.Event(), closed=closed)
    with rig.client.stream("POST", PATHS["chat"], json=ASKED) as reply:
        next(reply.iter_raw())
    assert closed.wait(30)
    assert rig.texts() == [["Hi", "[Hell]"]]


@pytest.mark.parametrize("streams", [False, True])
def test_pitfall_12_a_compressed_reply_has_no_stale_headers(rig, streams):
    data = b"".join(events_of("chat", HELLO)) if streams else json.dumps(HELLO).encode()
    kind = "text/event-stream" if streams else "application/json"
    reply = rig.ask(turns("Hi"), Response(gzip.compress(data), 200, {"content-encoding": "gzip"}, kind))
    assert reply.content == data and not {"content-encoding", "content-length"} & set(reply.headers)
    assert rig.texts() == [["Hi", "Hello there."]]


def test_pitfall_13_unknown_fields_and_odd_spacing_are_relayed_as_bytes(rig):
    sent = b'{"client_metadata" : 1.50, "messages": [{"role": "user", "content": "H\\u0069"}]}'
    answer = json.dumps(HELLO | {"token_ids": [1, 2]}, indent=3).encode()
    rig.upstream.answer = lambda _: Response(answer, media_type="application/json")
    assert rig.client.post(PATHS["chat"], content=sent).content == answer
    assert rig.upstream.requests[0].data == sent
    assert rig.episodes()[0].meta["request"] == {"client_metadata": 1.5}


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("zstd", bodies.zstd().compress)])
def test_a_compressed_request_is_recorded(rig, encoding, pack):
    rig.upstream.answer = lambda _: HELLO
    rig.client.post(
        PATHS["chat"], content=pack(json.dumps(ASKED).encode()), headers={"content-encoding": encoding}
    )
    assert rig.texts() == [["Hi", "Hello there."]]


def test_other_routes_pass_through_and_no_redirect_is_followed(rig):
    with provider(lambda _: HELLO) as elsewhere:
        rig.upstream.answer = lambda _: RedirectResponse(elsewhere.url + PATHS["chat"])
        for method, path in (
            ("GET", "/v1/models?limit=2"),
            ("POST", "/v1/messages/count_tokens"),
            ("POST", PATHS["chat"]),
        ):
            assert rig.client.request(method, f"/s/a{path}", json=ASKED).status_code == 307
            assert str(rig.upstream.requests[-1].url) == rig.upstream.url + path
    assert (elsewhere.requests, rig.episodes(), rig.job.counts.passed) == ([], [], 2)


@pytest.mark.parametrize(
    ("upstream", "path", "expected"),
    [
        ("https://a.example/v1", "/s/x/y/v1/responses", "/v1/responses"),
        ("https://a.example", "/v1/messages", "/v1/messages"),
        ("https://a.example/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("https://a.example/v1beta/openai/", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("https://a.example/api/v4", "/chat/completions", "/api/v4/chat/completions"),
        ("https://a.example/v1", "/v1/v1/messages", "/v1/messages"),
        (
            "https://a.example",
            "/openai/deployments/d/chat/completions",
            "/openai/deployments/d/chat/completions",
        ),
        ("https://a.example/v1", "//b.example/x", "//b.example/x"),
    ],
)
def test_a_path_goes_where_the_providers_own_client_would_send_it(upstream, path, expected):
    assert Upstream(upstream).url_for(read_route(path), "", False) == f"https://a.example{expected}"


@pytest.mark.parametrize("path", ["http://b.example/v1", "/v1/../admin", "/v1/%2e%2e/admin", "@b.example/"])
def test_no_path_leads_away_from_the_upstream(path):
    with pytest.raises(RollbookError):
        read_route(path)


def test_a_dead_upstream_is_named_to_the_client(db):
    with (
        dead_url() as url,
        recording(db, url) as job,
        pytest.raises(openai.APIStatusError, match="Check the upstream URL"),
    ):
        openai.OpenAI(base_url=f"{job.url}/v1", api_key="none", max_retries=0).chat.completions.create(
            **ASKED
        )


def test_another_origin_or_host_is_refused(rig):
    for headers in ({"origin": "https://a.example"}, {"host": "a.example"}):
        assert rig.ask(turns("Hi"), "No.", headers=headers).status_code == 403
    assert rig.upstream.requests == []


def test_off_loopback_it_needs_the_token_which_never_reaches_the_upstream(db, monkeypatch):
    with provider(lambda _: HELLO) as upstream:
        with pytest.raises(RollbookError, match="needs a token"), recording(db, upstream.url, host="0.0.0.0"):
            pass
        monkeypatch.setenv("ROLLBOOK_TOKEN", TOKEN)
        with recording(db, upstream.url) as job:
            key = {"authorization": "Bearer own"}
            for prefix, headers, status in (
                ("", key, 401),
                ("/t/wrong", key, 401),
                (f"/t/{TOKEN}/s/a", key, 200),
                ("", key | {"x-rollbook-token": TOKEN}, 200),
                ("", {"authorization": f"Bearer {TOKEN}"}, 200),
            ):
                assert (
                    job.client.post(prefix + PATHS["chat"], json=ASKED, headers=headers).status_code == status
                )
            paths = [*PATHS.values(), "/v1/models", "/rollbook/score", "/v1/rollbook/score", "/"]
            for method, prefix, path in product(("GET", "POST"), ("", "/s/a", "/t/wrong/s/a"), paths):
                assert job.client.request(method, prefix + path, json=ASKED).status_code == 401
    assert [each.headers.get("authorization") for each in upstream.requests] == [
        "Bearer own",
        "Bearer own",
        None,
    ]
    assert TOKEN not in repr(upstream.requests)


def test_a_shared_dashboards_upstream_must_be_listed(db, monkeypatch):
    monkeypatch.setenv("_ROLLBOOK_SHARED", "1")
    with provider(lambda _: HELLO) as upstream:
        with pytest.raises(RollbookError, match="listed"), recording(db, upstream.url):
            pass
        monkeypatch.setenv("ROLLBOOK_ALLOWED_URLS", f"{upstream.url}/v1")
        with recording(db, upstream.url) as job:
            assert [job.client.get(path).status_code for path in ("/v1/models", "/admin")] == [200, 400]


def test_a_call_that_cannot_be_recorded_still_succeeds_and_is_counted(rig, monkeypatch):
    assert rig.ask(turns("Hi"), Response("plain words")).text == "plain words"
    monkeypatch.setattr(exchange, "MAX_BODY_BYTES", 10)
    assert rig.ask(turns("Hi"), HELLO).json() == HELLO
    rig.job.finish()
    assert (
        get_run(rig.db, 1)
        .job.result["remarks"][0]
        .startswith("Calls that were answered but not recorded: 2.")
    )


def test_a_locked_database_holds_no_reply_back_for_long_and_loses_none(rig, monkeypatch):
    monkeypatch.setattr(relay, "STORE_SECONDS", 0.1)
    rig.ask(turns("Hi"), "One.")
    with closing(sqlite3.connect(rig.db.path, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert rig.ask(turns("Hi", "One.", "And?"), "Two.").status_code == 200
    assert rig.texts() == [["Hi", "One.", "And?", "Two."]]


@contextmanager
def command(db, upstream):
    words = [*ROLLBOOK, "record", "--upstream", upstream, "--port", "0", "--db", db.path]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_the_command_ends_its_episodes_on_sigterm_and_keeps_the_key_nowhere(db):
    key = "sk-test-0123456789abcdef"
    replies = iter(
        [
            chat_body({"content": f"It is {key}."}),
            JSONResponse({"error": f"Bad key {key}"}, 401),
            Response(key),
        ]
    )
    with provider(lambda _: next(replies)) as upstream, command(db, upstream.url) as (process, url):
        for _ in range(3):
            asked = ASKED | {"messages": turns(f"My key is {key}")}
            httpx.post(
                f"{url}{PATHS['chat']}?key={key}", json=asked, headers={"x-api-key": key}, trust_env=False
            )
        assert count_episodes(db, "status:running") == 1
        process.terminate()
        said = "".join(process.communicate())
    assert (process.returncode, upstream.requests[0].headers["x-api-key"]) == (0, key)
    assert "Run 1: 1 call in 1 episode." in said and "HTTP 401" in said and "not recorded: 1" in said
    [episode] = find_episodes(db, "status:finished")
    assert episode.messages[1].content == "It is [key]."
    assert key not in said + episode.model_dump_json()
    assert not any(key.encode() in file.read_bytes() for file in db.path.parent.iterdir())


def test_after_a_kill_every_reply_that_arrived_in_full_is_stored(db):
    received = []

    def talk(url, name):
        with httpx.Client(base_url=url, trust_env=False) as client, suppress(httpx.HTTPError):
            texts = [f"agent {name}"]
            while True:
                body = {"model": "tiny", "messages": turns(*texts), "stream": name % 2 == 1}
                with client.stream("POST", PATHS["chat"], json=body) as reply:
                    # As the SDKs do, a stream counts as whole at its last event.
                    if not body["stream"]:
                        reply.read()
                    elif "data: [DONE]" not in reply.iter_lines():
                        return
                texts += [f"{texts[0]}, turn {len(texts)}", "Go on."]
                received.append(texts[-2])

    def answer(body):
        return chat_body({"content": f"{body['messages'][0]['content']}, turn {len(body['messages'])}"})

    with provider(answer) as upstream, ThreadPoolExecutor(6) as threads:
        for turn in range(3):
            with command(db, upstream.url) as (process, url):
                talking = [threads.submit(talk, url, 6 * turn + name) for name in range(6)]
                wait_until(lambda turn=turn: len(received) > 70 * (turn + 1))
                os.kill(process.pid, signal.SIGKILL)
            for each in talking:
                each.result()
    with Book(db.path) as book:
        episodes = list(book.find())
    assert {each.meta["ended_by"] for each in episodes} == {"interruption"} and len(episodes) <= 18
    assert set(received) <= {said.content for each in episodes for said in each.messages if not said.masked}
