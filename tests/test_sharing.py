"""The token and the operator's list, against servers that each test starts on loopback."""

import json
import re
import subprocess
import sys
import time

import httpx
import psutil
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rollbook.backend.core.environment import Unreachable
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.openenv.client import EnvClient
from rollbook.backend.openenv.server import create_app
from rollbook.backend.system import outbound, token
from rollbook.db.database import Database
from rollbook.db.episodes.queries import get_episode
from support.dashboard import STREAMLIT, TOKEN, running_dashboard
from support.models import scripted_model
from support.servers import serve_ours
from support.tools import ROOT, free_port, play, rollbook, wait_until

BEARER = {"Authorization": f"Bearer {TOKEN}"}
LOST = 1
LIST_ROUTES = """
import json
from rollbook.app import app
from rollbook.pages.routes import api
print(json.dumps([[type(r).__name__, r.path, sorted(getattr(r, "methods", None) or ["GET"])]
                  for r in [*app._build_starlette_app().routes, *api.app.routes]]))
"""


@pytest.fixture(scope="module")
def listed_server():
    with serve_ours(Blackjack) as url:
        yield url


@pytest.fixture(scope="module")
def shared(tmp_path_factory, listed_server):
    with Database(tmp_path_factory.mktemp("shared") / "a.db") as db:
        play(db)
        assert get_episode(db, LOST).success is False
    with running_dashboard(
        db.path, STREAMLIT, {token.VARIABLE: TOKEN, outbound.ALLOWED: listed_server}
    ) as dashboard:
        yield dashboard


@pytest.fixture
def web(shared):
    with httpx.Client(base_url=shared.url, trust_env=False, timeout=60) as client:
        yield client


def answered(url, routes, headers):
    """The routes that do not refuse the request."""
    found = set()
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as client:
        for kind, pattern, methods in routes:
            path = re.sub(r"\{.*?\}", "x", pattern) or "/"
            if "WebSocket" in kind:
                try:
                    with connect(url.replace("http", "ws") + path, additional_headers=headers, proxy=None):
                        found.add(path)
                except InvalidStatus:
                    pass
            elif any(client.request(method, path).status_code != 401 for method in methods):
                found.add(path)
    return found


@pytest.mark.parametrize("wrong", [{}, {"Authorization": f"Bearer {TOKEN}x"}])
def test_every_route_of_the_dashboard_refuses_a_request_without_the_token(shared, wrong):
    listing = subprocess.run([sys.executable, "-P", "-c", LIST_ROUTES], capture_output=True, check=True)
    routes = json.loads(listing.stdout)
    declared = {
        f"/api{path}"
        for file in (ROOT / "pages" / "routes").glob("*.py")
        for path in re.findall(r'@router\.\w+\("(.*?)"', file.read_text())
    }
    assert {"/api/export", "/api/repair/stop"} < declared
    assert {"/_stcore/stream", *declared} <= {path for _, path, _ in routes}
    assert answered(shared.url, [*routes, ("Page", "/review", ["GET"])], wrong) == {"/_stcore/health"}
    sample = [route for route in routes if route[1] in ("/_stcore/stream", "/api/export")]
    assert len(answered(shared.url, sample, BEARER)) == 2


def test_every_route_of_the_env_server_refuses_a_request_without_the_token(monkeypatch):
    routes = [(type(r).__name__, r.path, getattr(r, "methods", [])) for r in create_app(Blackjack).routes]
    monkeypatch.setenv(token.VARIABLE, TOKEN)
    with serve_ours(Blackjack) as url:
        assert answered(url, routes, {}) == {"/health"}
        assert answered(url, routes, BEARER) == {path for _, path, _ in routes}
        with EnvClient(url, token=TOKEN) as client:
            assert client.reset(seed=1).observation == Blackjack().reset(1).observation


def test_the_built_in_server_has_the_token_too(shared, web):
    assert web.post("/api/play/start", json={"game": "a", "env": "blackjack"}, headers=BEARER).is_success
    [child] = psutil.Process(shared.process.pid).children()
    [port] = {c.laddr.port for c in wait_until(child.net_connections) if c.status == "LISTEN"}
    assert (
        httpx.get(f"http://127.0.0.1:{port}/blackjack/schema", trust_env=False, timeout=120).status_code
        == 401
    )


@pytest.mark.parametrize(("given", "advice"), [("", "needs a token"), ("short", "16 or more")])
def test_no_server_starts_off_loopback_without_a_good_token(tmp_path, monkeypatch, given, advice):
    monkeypatch.setenv(token.VARIABLE, given)
    for command in (["ui"], ["serve", "blackjack"]):
        assert advice in rollbook(tmp_path, *command, "--host", "0.0.0.0", code=1).stderr
    command = [*STREAMLIT, str(free_port()), "--server.address=0.0.0.0"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, advice in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)


def test_without_a_token_a_request_to_another_address_is_refused_whatever_its_host_header():
    app = token.guarded(PlainTextResponse("in"), None)
    for address, status in (("127.0.0.1", 200), ("192.0.2.1", 403)):  # In this process: no socket is opened.
        assert (
            TestClient(app, f"http://{address}").get("/", headers={"Host": "localhost"}).status_code == status
        )


def test_a_session_leads_back_to_its_page_expires_and_cannot_be_forged(monkeypatch):
    client = TestClient(token.guarded(PlainTextResponse("in"), TOKEN), headers={"Accept": "text/html"})
    assert "not the token" in client.post("/", data={"token": "é"}).text
    signed_in = client.post(
        "http://testserver//other.test/?q=a", data={"token": TOKEN}, follow_redirects=False
    )
    assert signed_in.headers["location"] == "/other.test/?q=a"
    assert TOKEN not in signed_in.headers["set-cookie"]
    assert client.get("/").text == "in"
    name, value = min(client.cookies.items())
    assert client.get("/", headers={"Cookie": f"{name}=9{value}"}).status_code == 401
    later = time.time() + token.SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert client.get("/", headers={"Cookie": f"{name}={value}"}).status_code == 401


def test_another_origin_is_refused_even_with_the_token(shared, web):
    foreign = BEARER | {"Origin": "http://other.test"}
    label = {"id": 1, "value": "good", "batch": "one"}
    assert web.post("/api/judge", json=label, headers=foreign).status_code == 403
    assert web.get("/api/export?where=", headers=BEARER | {"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert (
        web.get("/api/export?where=", headers=BEARER | {"Referer": "http://other.test/"}).status_code == 403
    )
    assert answered(shared.url, [("WebSocketRoute", "/_stcore/stream", [])], foreign) == set()
    assert web.post("/api/judge", json=label, headers=BEARER).json()["label"] == "good"


def test_a_shared_dashboard_calls_only_what_is_listed(web, listed_server):
    def post(path, **body):
        return web.post(f"/api/{path}", json=body, headers=BEARER).text

    assert "observation" in post("play/start", game="b", env=listed_server)
    with scripted_model("<answer>Stick</answer>") as unlisted:
        assert "operator listed" in post("play/start", game="c", env=unlisted.url)
        assert "operator listed" in post("play/fork", game="d", episode=1, step=1, url=unlisted.url)
        assert "observation" in post("play/fork", game="e", episode=1, step=1)
        assert "operator listed" in post("play/hand-over", game="e", model="tiny", endpoint=unlisted.url)
        assert "operator listed" in post("repair", id=LOST, model="tiny", endpoint=unlisted.url)
    assert unlisted.keys == []
    assert "no tokenizer" in post("export/order", ticket="t", options={"where": "", "tokenizer": "a/b"})


@pytest.mark.parametrize("name", ["os:getcwd", "gym:os:X", "/etc/hostname"])
def test_a_browser_names_no_code_and_no_file(web, name):
    def refused(path, **body):
        return web.post(f"/api/{path}", json=body, headers=BEARER).status_code == 400

    assert refused("play/start", game="f", env=name)
    assert not refused("play/fork", game=name, episode=1, step=1)
    for kind in ("python", "sb3"):
        assert refused("play/hand-over", game=name, policy=f"{kind}:{name}")
        assert refused("repair", id=LOST, policy=f"{kind}:{name}")


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("http://envs.test:80/team", True),
        ("http://envs.test:80/team/cards", True),
        ("http://envs.test:80/teams", False),
        ("http://envs.test:80/team/../admin", False),
        ("http://envs.test:80/team/%2e%2E/admin", False),
        ("http://envs.test:80/team/%252e%252e/admin", False),
        ("https://envs.test:80/team", False),
        ("https://models.test/v1", True),
        ("https://models.test.other.test/v1", False),
        ("https://models.test:8443/v1", False),
    ],
)
def test_an_entry_covers_its_own_path_and_what_lies_below(monkeypatch, url, allowed):
    monkeypatch.setenv(outbound.ALLOWED, "ws://ENVS.test:80/team/ws, https://models.test/")
    monkeypatch.setenv(outbound._SHARED, "1")
    if allowed:
        assert outbound.check_allowed(url) is None
    else:
        with pytest.raises(Unreachable, match="operator listed"):
            outbound.check_allowed(url)
