from contextlib import closing

import pytest
from starlette.responses import PlainTextResponse, RedirectResponse, StreamingResponse

from rollbook.backend.system import outbound
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.mcp_tools import McpTools, resolve_url
from rollbook.db.errors import RollbookError
from support.mcp_servers import KEY, serve_checked, serve_notes, write_config
from support.servers import dead_url, serve_official_counter, serve_official_tools


def authorization(scope):
    return dict(scope["headers"]).get(b"authorization", b"").decode()


def needs_key(scope):
    return None if authorization(scope) == f"Bearer {KEY}" else PlainTextResponse("Who?", 401)


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_attempts_share_a_server_behind_a_url_and_are_told_so(path):
    kept = []
    with serve_notes(kept, legacy_sse=path == "/sse") as url:
        toolset = McpTools(resolve_url(url + path, 60), 60)
        assert (kept, toolset.has_state, toolset.opens_slowly) == ([], False, False)
        assert toolset.shared == ["list_notes", "add_note", "picture"]
        assert ["its state is shared by all attempts" in notice for notice in toolset.notices] == [True]
        with closing(toolset.open({})) as one, closing(toolset.open({})) as other:
            one.call("add_note", {"text": "a"})
            assert other.call("list_notes", {}) == {"tool_name": "list_notes", "result": {"notes": ["a"]}}
            [image] = one.call("picture", {"size": 2**20})["images"]
            assert image.startswith("data:image/png;base64,iVBORw") and len(image) > 2**20


def test_a_server_that_only_reads_has_no_shared_tool():
    with serve_notes([], only_reads=True) as url:
        assert McpTools(f"mcp+{url}/mcp", 60).shared == []


def test_an_mcp_server_is_found_with_or_without_its_path():
    with serve_notes([]) as url:
        for given in (url, f"{url}/", f"{url}/mcp", url.removeprefix("http://"), f"mcp+{url}/mcp"):
            assert resolve_url(given, 60) == f"mcp+{url}/mcp"


def test_a_server_of_fastmcp_is_found_and_no_tool_is_called():
    from fastmcp import FastMCP

    server, calls = FastMCP("counter"), []
    server.tool(lambda: calls.append(1), name="count")
    with serve_checked(server.http_app()) as url:
        assert {resolve_url(given, 60) for given in (url, f"{url}/mcp")} == {f"mcp+{url}/mcp"}
        with closing(McpTools(resolve_url(f"{url}/mcp/", 60), 60).open({})) as world:
            assert calls == []
            assert world.call("count", {})["result"] == "(no result)"
    assert calls == [1]


@pytest.mark.parametrize("serve", [serve_official_tools, serve_official_counter])
def test_an_openenv_server_keeps_its_url(serve):
    with serve() as url:
        assert resolve_url(url, 60) == url


def test_a_url_that_is_neither_gets_one_error():
    with (
        dead_url() as url,
        pytest.raises(RollbookError, match=r"(?s)neither.*As MCP: .* could not be reached"),
    ):
        resolve_url(url, 60)
    with (
        serve_notes([], lambda scope: PlainTextResponse("No.", 404)) as url,
        pytest.raises(RollbookError, match=r"(?s)not an OpenEnv server.*/mcp answered HTTP 404"),
    ):
        resolve_url(url, 60)


@pytest.mark.parametrize(
    "form", ["http://me:{key}@{host}/mcp", "http://{host}/mcp?a={key}", "http://{host}/{key}/mcp"]
)
@pytest.mark.parametrize("prefix", ["", "mcp+"])
def test_a_url_with_a_secret_is_refused_since_it_would_be_stored(form, prefix):
    with serve_notes([]) as url, pytest.raises(RollbookError, match="Put it in a config file") as error:
        resolve_url(prefix + form.format(key=KEY, host=url.removeprefix("http://")), 60)
    assert KEY not in str(error.value)


def test_a_configs_headers_are_sent_and_never_shown(tmp_path):
    with serve_notes([KEY], needs_key) as url:
        with pytest.raises(RollbookError, match=r"'one' refused access \(HTTP 401\)") as error:
            McpTools(write_config(tmp_path, one={"url": f"{url}/mcp?key={KEY}"}), 60)
        server = {"url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {KEY}"}}
        toolset = McpTools(write_config(tmp_path, one=server), 60)
        with closing(toolset.open({})) as world:
            assert world.call("list_notes", {})["result"] == {"notes": ["[secret]"]}
    assert KEY not in str([error.value, toolset.notices])


def test_the_env_token_goes_only_to_its_own_server(monkeypatch):
    sent = []
    with (
        serve_notes([], needs_key) as own,
        serve_notes([], lambda scope: sent.append(authorization(scope))) as other,
    ):
        monkeypatch.setenv(outbound.ENV_TOKEN, KEY)
        monkeypatch.setenv(outbound.ENV_URL, own)
        for url in (own, other):
            assert McpTools(resolve_url(url, 60), 60).tools
    assert set(sent) == {""}


def test_a_redirect_to_another_server_is_not_followed():
    reached = []
    with (
        serve_notes([], reached.append) as other,
        serve_notes([], lambda scope: RedirectResponse(f"{other}/mcp")) as url,
        pytest.raises(RollbookError, match="redirects elsewhere"),
    ):
        McpTools(f"mcp+{url}/mcp", 60)
    assert reached == []


def test_a_shared_dashboard_calls_only_what_is_listed_even_after_a_redirect(tmp_path, monkeypatch):
    paths = []

    def gate(scope):
        paths.append(scope["path"])
        return RedirectResponse("/mcp") if scope["path"] == "/listed" else None

    with serve_notes([], gate) as url:
        monkeypatch.setenv("_ROLLBOOK_SHARED", "1")
        monkeypatch.setenv(outbound.ALLOWED, f"{url}/listed")
        for tools in (
            f"mcp+{url}/mcp",
            write_config(tmp_path, one={"url": f"{url}/mcp"}),
            f"mcp+{url}/listed",
        ):
            with pytest.raises(RollbookError, match="only the servers that its operator listed"):
                McpTools(tools, 60)
        assert paths == ["/listed"]
        monkeypatch.setenv(outbound.ALLOWED, f"{url}/mcp")
        assert resolve_url(f"{url}/mcp", 60) == f"mcp+{url}/mcp"


def broken_off():
    def events():
        yield ": Working.\n\n"
        raise ConnectionError

    return StreamingResponse(events(), media_type="text/event-stream")


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (lambda: PlainTextResponse("Later.", 503), "answered HTTP 503"),
        (lambda: PlainTextResponse("What?", 400), "answered HTTP 400"),
        (lambda: PlainTextResponse("No such session.", 404), "answered HTTP 404"),
        (broken_off, "closed the connection"),
    ],
)
def test_a_call_that_fails_in_http_is_a_fault_and_is_sent_once(answer, why):
    failing, sent = [], []

    def gate(scope):
        if failing and scope["method"] == "POST":
            sent.append(scope)
            return answer()
        return None

    with serve_notes([], gate) as url, closing(McpTools(f"mcp+{url}/mcp", 30).open({})) as world:
        failing.append(True)
        with pytest.raises(ToolFault, match=f"The tool add_note .*{why}"):
            world.call("add_note", {"text": "a"})
        assert len(sent) == 1


def test_a_server_that_has_gone_is_a_fault():
    with serve_notes([]) as url:
        toolset = McpTools(f"mcp+{url}/mcp", 30)
        world = toolset.open({})
    with closing(world), pytest.raises(ToolFault, match=r"reached|connection"):
        world.call("list_notes", {})
