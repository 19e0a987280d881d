import math
import subprocess
import sys
from typing import Any, get_args, get_origin, get_type_hints

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.applications import Starlette

from rollbook.backend.play.dashboard_tools import KeptTools
from rollbook.backend.play.task_games import HandTasks
from rollbook.backend.tasks.built_in import shop_tasks
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import StorageError
from rollbook.db.records import Step
from rollbook.pages.components import context
from rollbook.pages.components.forms import hand_form
from rollbook.pages.routes import PUBLIC_ROUTES, ROUTES, api, downloads, highlight
from rollbook.pages.routes.endpoints import MAX_BODY_BYTES
from rollbook.pages.routes.highlight import Code, token_lines
from support.servers import serve_app
from support.tools import make_episode, play


@pytest.fixture
def web(db, monkeypatch):
    monkeypatch.setattr(context, "_db", db)
    with (
        serve_app(Starlette(routes=ROUTES)) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        assert client.get("/api/count").json() == 0
        yield client


def refusal(response):
    assert response.headers["cache-control"] == "no-store"
    return response.status_code, response.json()["error"]


def test_every_public_route_is_served():
    assert {route.path for route in PUBLIC_ROUTES} <= {route.path for route in api.app.routes}


def test_an_empty_filter_exports_everything_and_a_missing_one_the_good(web, db):
    play(db, episodes=3)
    assert len(web.get("/api/export?where=").text.splitlines()) == 3
    assert web.head("/api/export?where=").status_code == 200
    assert "nothing to export" in refusal(web.get("/api/export"))[1]


def test_bad_arguments_are_refused_by_name(web):
    assert refusal(web.get("/api/dataset")) == (400, "name: Field required")
    assert refusal(web.get("/api/judgements/file?format=xml"))[1].startswith("format: Input should be")
    assert refusal(web.post("/api/replays", json={"ids": [0]}))[1].startswith("ids.0: Input should be")
    for body in (b"", b"{", b"[" * 100_000):
        assert refusal(web.post("/api/replays", content=body))[1].startswith("The request is not JSON")
    for body in (b"null", b"[]"):
        assert refusal(web.post("/api/replays", content=body))[0] == 400


def test_a_body_may_reach_the_limit_but_not_pass_it(web):
    body = b'{"ids": []}'.ljust(MAX_BODY_BYTES)
    assert web.post("/api/replays", content=body, headers={"Content-Type": "text/plain"}).json() == []
    assert refusal(web.post("/api/replays", content=body + b" ")) == (400, "A request may hold at most 8 MB.")


def test_a_database_that_cannot_be_used_is_a_503(web, monkeypatch):
    def locked():
        raise StorageError("It is locked.")

    monkeypatch.setattr(downloads, "db", locked)
    assert refusal(web.get("/api/export")) == (503, "It is locked.")


def test_odd_values_pass_through(web, db):
    add_episodes(db, [make_episode(steps=[Step(observation={"big": 10**30, "nan": math.nan}, action={})])])
    assert (
        b'"big":%d,"nan":NaN' % 10**30 in web.post("/api/replays", content=b'{"ids": [1], "x": NaN}').content
    )
    note = b'{"id": 1, "batch": "b", "kind": "note", "note": "a\\ud800", "value": ""}'
    assert web.post("/api/judge", content=note).json()["judgements"][0]["note"] == "a\ufffd"


def test_the_dashboard_starts_without_fastapi():
    check = "import sys, rollbook.pages.routes; assert 'fastapi' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", check], check=True)


def test_code_comes_back_as_tokens_by_line(web):
    lines = web.post("/api/highlight", json={"source": 'def f():  # a\n  return len("""x\ny""") or 1'}).json()
    assert [[text for text, kind in line if kind == "keyword"] for line in lines] == [
        ["def"],
        ["return"],
        ["or"],
    ]
    assert {("f", "callable"), ("# a", "comment"), ("x", "string"), ("y", "string"), ("1", "number")} <= {
        tuple(token) for line in lines for token in line
    }


@given(
    st.lists(st.sampled_from([*"\n\t \"'\\#{}(f1é😀\ufeff\0", '"""', "def ", "match ", "import "])).map(
        "".join
    )
)
def test_tokens_spell_the_source(source):
    assert ["".join(text for text, _ in line) for line in token_lines(Code(source=source))] == source.split(
        "\n"
    )


@pytest.mark.parametrize(
    ("language", "source", "kinds"),
    [("diff", "-a\n+b", ["deleted", "inserted"]), ("src/a.js", "// a", ["comment"]), ("no such", "a", [])],
)
def test_a_language_is_named_or_told_by_a_files_name(language, source, kinds):
    assert [line[0][1] for line in token_lines(Code(source=source, language=language))] == kinds


def test_a_slow_lexer_is_cut_short(monkeypatch):
    monkeypatch.setattr(highlight, "_SECONDS", -1)
    assert token_lines(Code(source="a = 1\nb = 2")) == []


def test_a_game_starts_only_with_tasks_that_a_page_made_ready_and_tools_that_are_offered(web):
    source, plan = shop_tasks()
    unlisted = HandTasks(plan.model_copy(update={"tools": "/srv/tools.py"}), source, KeptTools(plan))
    start = {"game": "g", "env": "shop", "task": source.at(0).id}
    for key, told in (("/srv/tools.py", "Reload the page"), (hand_form.offer(unlisted), "imports no code")):
        assert told in refusal(web.post("/api/play/start", json=start | {"tasks": key}))[1]


def test_every_route_says_what_it_answers():
    untyped = [
        route.path for route in api.router.routes if _is_open(get_type_hints(route.endpoint)["return"])
    ]
    assert len(api.router.routes) > 40 and untyped == []


def _is_open(kind):
    return kind is Any or get_origin(kind) is dict or any(map(_is_open, get_args(kind)))
