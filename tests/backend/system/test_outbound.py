"""The env server's token goes only to the URL that it is paired with."""

from contextlib import contextmanager

import pytest

from rollbook.backend.system.outbound import env_token
from support import servers
from support.models import scripted_model
from support.tools import rollbook

TOKEN = "env-token-0123456789"
COMMANDS = {
    "run": ["run", "URL", "--episodes", 1],
    "tasks": ["run", "URL", "--tasks", "sums.csv"],
    "tools": ["run", "sums.csv", "--tools", "URL"],
    "profile": ["profile", "URL"],
    "doctor": ["doctor", "--server", "URL"],
    "verify": ["verify", "--url", "URL"],
    "repair": ["repair", "--policy", "optimal", "--url", "URL"],
}


@pytest.fixture(autouse=True)
def tokens(monkeypatch):
    monkeypatch.setenv("ROLLBOOK_ENV_TOKEN", TOKEN)
    monkeypatch.setenv("ROLLBOOK_TOKEN", "the-dashboards-own-token")


@contextmanager
def watched(monkeypatch, *, private):
    """The real `openenv` server, behind a gate that notes each request's Authorization."""
    sent, serve = [], servers.serve_app

    def behind_a_gate(app):
        async def gate(scope, receive, send):
            if scope["type"] != "lifespan":
                sent.append(dict(scope["headers"]).get(b"authorization", b"").decode())
            if scope["type"] == "lifespan" or not private or sent[-1] == f"Bearer {TOKEN}":
                await app(scope, receive, send)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            else:
                await send({"type": "http.response.start", "status": 401})
                await send({"type": "http.response.body"})

        return serve(gate)

    monkeypatch.setattr(servers, "serve_app", behind_a_gate)
    with servers.serve_official_counter(max_sessions=8) as url:
        yield url, sent


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_sends_an_unpaired_token_and_the_refusal_says_so(tmp_path, monkeypatch, command):
    (tmp_path / "sums.csv").write_text("question,answer\n1+1?,2\n")
    rollbook(tmp_path, "run", "blackjack", "--episodes", 5)
    with watched(monkeypatch, private=True) as (url, sent):
        done = rollbook(tmp_path, *(url if word == "URL" else word for word in COMMANDS[command]), code=1)
    assert set(sent) == {""}
    assert f"ROLLBOOK_ENV_URL={url}" in done.stdout + done.stderr


def test_a_paired_token_is_on_every_request_and_is_never_stored(tmp_path, monkeypatch):
    with watched(monkeypatch, private=True) as (url, sent):
        monkeypatch.setenv("ROLLBOOK_ENV_URL", f"{url.replace('http', 'ws')}/ws")
        rollbook(tmp_path, "run", f"{url}/", "--episodes", 2)
        rollbook(tmp_path, "verify")
    assert set(sent) == {f"Bearer {TOKEN}"}
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_a_token_in_the_query_of_a_url_is_not_stored(tmp_path, monkeypatch):
    with watched(monkeypatch, private=False) as (url, _):
        rollbook(tmp_path, "run", f"{url}?token={TOKEN}", "--episodes", 1)
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_a_netrc_file_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hidden\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    # So that the clients treat these servers as they do remote ones.
    monkeypatch.setattr("rollbook.backend.openenv.endpoint.is_local", lambda _: False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with watched(monkeypatch, private=False) as (url, sent), scripted_model("<answer>1</answer>") as model:
        rollbook(tmp_path, "run", url, "--episodes", 1, "--policy", "llm:tiny", "--base-url", model.url)
    assert (set(sent), set(model.keys)) == ({""}, {None})


@pytest.mark.parametrize(
    ("paired", "asked", "is_sent"),
    [
        ("", "https://example.org", False),
        ("https://example.org/team", "wss://EXAMPLE.org:443/team/ws", True),
        ("example.org", "http://example.org:80/", True),
        ("https://huggingface.co/spaces/Team/maze", "https://team-maze.hf.space", True),
        ("https://example.org/a, https://example.org/b", "https://example.org/b", True),
        ("https://example.org/team", "https://example.org/team-b", False),
        ("https://example.org/team", "https://example.org/team/../other", False),
        ("https://example.org", "https://example.org/other", False),
        ("https://example.org", "https://example.org.example.com", False),
        ("https://example.org", "http://example.org", False),
        ("http://example.org:800", "http://example.org:8000", False),
    ],
)
def test_a_pair_is_of_one_scheme_host_port_and_path(monkeypatch, paired, asked, is_sent):
    monkeypatch.setenv("ROLLBOOK_ENV_URL", paired)
    assert env_token(asked) == (TOKEN if is_sent else None)
