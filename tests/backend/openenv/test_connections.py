"""The client against servers that misbehave."""

import logging
import threading
import time

import pytest
from fastapi import FastAPI, WebSocket

from rollbook.backend.core.environment import EnvError, Refused, Unreachable
from rollbook.backend.openenv import endpoint, frames
from rollbook.backend.openenv.client import EnvClient
from rollbook.db.records import EnvSpec
from support.servers import Hangup, dead_url, error_frame, observation, scripted_server, serve_app

TOKEN = "hf_not_a_real_token"


def echo(message):
    """Shows what it was sent. An action can ask for a frame of its choice, or for the socket to drop."""
    data = message["data"]
    if "hang_up" in data:
        raise Hangup(observation(done=True) if data["hang_up"] == "after" else None)
    return data.get("reply") or observation({"got": data})


@pytest.fixture(scope="module")
def url():
    with scripted_server(echo) as url:
        yield url


@pytest.fixture
def client(url):
    with EnvClient(url) as client:
        client.reset()
        yield client


def test_only_given_arguments_and_fields_are_sent(client):
    assert client.reset().observation == {"got": {}}
    sent = {"seed": 0, "task_id": "Say it", "size": 3}
    assert client.reset(0, "Say it", size=3).observation == {"got": sent}
    assert client.step({"a": None, "b": {"c": None}}).observation == {"got": {"b": {"c": None}}}


def test_a_late_reply_never_reaches_the_next_call():
    release = threading.Event()

    def slow(message):
        if message["type"] == "step":
            release.wait(30)
        return observation({"answers": message["type"]})

    with scripted_server(slow) as url, EnvClient(url, timeout=1) as client:
        client.reset()
        with pytest.raises(EnvError, match=r"within 1 s.*raise the timeout"):
            client.step({})
        release.set()
        with pytest.raises(EnvError, match="lost"):
            client.step({})
        assert client.reset().observation == {"answers": "reset"}


def test_a_socket_dropped_between_episodes_is_replaced(client):
    for seed in range(10):
        assert client.step({"hang_up": "after"}).done
        assert client.reset(seed).observation == {"got": {"seed": seed}}


def test_a_reset_is_sent_again_once_when_an_old_socket_drops_under_it():
    resets = []

    def drop_after_the_first(message):
        resets.append(message)
        if len(resets) > 1:
            raise Hangup
        return observation()

    with scripted_server(drop_after_the_first) as url, EnvClient(url) as client:
        client.reset()
        with pytest.raises(EnvError, match="lost"):
            client.reset()
    assert len(resets) == 3


def test_a_socket_dropped_in_mid_episode_never_becomes_a_fresh_game(client):
    with pytest.raises(EnvError, match="lost"):
        client.step({"hang_up": "now"})
    client.connect()
    for call in (lambda: client.step({}), client.state):
        with pytest.raises(EnvError, match="lost"):
            call()
    client.reset()
    assert client.step({"n": 1}).observation == {"got": {"n": 1}}


def test_a_step_that_blocks_the_servers_pongs_survives():
    app = FastAPI()

    @app.websocket("/ws")
    async def block(socket: WebSocket):
        await socket.accept()
        async for message in socket.iter_json():
            if message["type"] == "step":
                time.sleep(0.5)
            await socket.send_json(message | {"data": {}} if message["type"] == "state" else observation())

    with serve_app(app) as url, EnvClient(url, ping_interval=0.02) as client:
        client.reset()
        assert client.step({}).observation == {}


def test_an_exception_in_the_environment_is_no_refusal_and_keeps_the_socket(client):
    with pytest.raises(EnvError, match="env blew up") as caught:
        client.step({"reply": error_frame("EXECUTION_ERROR", "env blew up")})
    assert not isinstance(caught.value, Refused)
    assert client.step({}).observation == {"got": {}}


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (error_frame("SESSION_ERROR"), "ended the session"),
        ("<html>", "not an OpenEnv message"),
        ("[1]", "not an OpenEnv message"),
        ({"type": "state", "data": {}}, "not an OpenEnv message"),
        ({"type": "error", "data": "oops"}, "not an OpenEnv message"),
    ],
)
def test_a_broken_reply_ends_the_episode(client, reply, complaint):
    with pytest.raises(EnvError, match=complaint):
        client.step({"reply": reply})
    with pytest.raises(EnvError, match="lost"):
        client.step({})


def test_large_replies_arrive_and_oversized_requests_are_refused(client):
    text = "x" * 3 * 2**20
    with pytest.raises(Refused, match="16 MiB"):
        client.step({"text": text * 6})
    with scripted_server(lambda _: observation({"text": text})) as url, EnvClient(url) as other:
        assert other.reset().observation == {"text": text}


def test_frames_and_bodies_over_the_limit_are_errors(monkeypatch):
    monkeypatch.setattr(frames, "MAX_REPLY_BYTES", 1000)
    monkeypatch.setattr(endpoint, "MAX_REPLY_BYTES", 1000)
    big = {"text": "x" * 2000}
    with scripted_server(lambda _: observation(big), {"/metrics": big}) as url, EnvClient(url) as client:
        for call in (client.reset, client.get_metrics):
            with pytest.raises(EnvError, match="send less"):
                call()


def test_a_proxy_is_not_used_for_loopback(url, monkeypatch):
    with dead_url() as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy", "ws_proxy"):
            monkeypatch.setenv(name, proxy)
            monkeypatch.setenv(name.upper(), proxy)
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        with EnvClient(url) as client:
            assert client.reset().observation == {"got": {}}
            assert client.get_health() == {"status": "healthy"}


def test_a_dead_server_is_unreachable_but_a_shared_spec_needs_no_server():
    with dead_url() as url, EnvClient(url) as client:
        for call in (client.connect, client.reset, client.get_health, lambda: client.spec):
            with pytest.raises(Unreachable, match="that the server is running"):
                call()
        assert EnvClient(url, spec=EnvSpec(name="known")).spec.name == "known"


@pytest.mark.parametrize("status", [200, 404])
def test_a_web_site_is_not_an_env_server(status):
    routes = dict.fromkeys(["/ws", "/health", "/schema", "/metadata", "/state"], (status, "<html>"))
    with scripted_server(echo, routes) as url, EnvClient(url) as client:
        for call in (client.connect, client.get_health, lambda: client.spec):
            with pytest.raises(Unreachable, match="not an OpenEnv server"):
                call()


def test_a_refused_socket_never_falls_back_to_stateless_http():
    routes = {"/ws": (403, ""), "/schema": {"action": {}}, "/state": {"step_count": 0}}
    with (
        scripted_server(echo, routes) as url,
        EnvClient(url) as client,
        pytest.raises(Unreachable, match="allows WebSockets"),
    ):
        client.reset()


@pytest.mark.parametrize("answer", [["a", {"task_id": "b"}], {"tasks": [{"id": "a"}, {"name": "b"}, {}]}])
def test_tasks_may_be_bare_or_wrapped(answer):
    with scripted_server(echo, {"/tasks": answer, "/metrics": {"n": 1}}) as url, EnvClient(url) as client:
        assert (client.spec.tasks, client.get_metrics()) == (["a", "b"], {"n": 1})


def test_the_token_opens_a_private_server_and_is_in_no_message_or_log(caplog):
    caplog.set_level(logging.DEBUG)
    with scripted_server(echo, token=TOKEN) as url, EnvClient(url, token=TOKEN + "\n") as client:
        assert client.get_health() == {"status": "healthy"}
        client.reset()
        with pytest.raises(EnvError, match=r"bad header \[token\]$"):
            client.step({"reply": error_frame("EXECUTION_ERROR", f"bad header {TOKEN}")})
    ours = [record.getMessage() for record in caplog.records if record.name != "websockets.server"]
    assert ours and TOKEN not in "".join(ours)


@pytest.mark.parametrize(("token", "advice"), [(None, "pass a token"), ("wrong", "Check the token")])
def test_a_private_server_asks_for_the_token(token, advice):
    with scripted_server(echo, token=TOKEN) as url, EnvClient(url, token=token) as client:
        for call in (client.connect, client.get_health):
            with pytest.raises(Unreachable, match=advice):
                call()


def test_a_token_that_fits_no_header_is_refused_unshown(url):
    with pytest.raises(Unreachable, match="Copy it again") as caught:
        EnvClient(url, token=f"{TOKEN}\nmore")
    assert TOKEN not in str(caught.value)
