import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import metadata
from pathlib import Path

import psutil
import pytest

from rollbook.backend.core.environment import Refused
from rollbook.backend.system import keeper
from rollbook.backend.tools import mcp_tools
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.mcp_tools import McpTools, is_mcp
from rollbook.db.errors import RollbookError
from support.mcp_servers import KEY, notes, odd, write_config
from support.tools import is_dead, wait_until


def world_of(folder, timeout=60, **servers):
    return closing(McpTools(write_config(folder, **servers), timeout).open({}))


def told(world, tool="do", **arguments):
    return json.loads(world.call(tool, arguments)["result"])


def behind_a_shell(server):
    """Wraps it as npx does, so that the server is not Rollbook's own child."""
    return {"command": "sh", "args": ["-c", f"{shlex.join([server['command'], *server['args']])}; true"]}


def test_what_names_mcp_is_known_with_no_import_of_the_client():
    assert all(map(is_mcp, ["/a/mcp.json", "/a/MCP.JSONC", "mcp+http://example.com/mcp"]))
    assert not any(map(is_mcp, ["", "tools.py", "shop.tools", "http://example.com/a.json"]))
    program = "import sys, rollbook.backend.tools.mcp_tools; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", program], check=True)


def test_attempts_on_a_server_of_the_sdk_share_neither_memory_nor_files(tmp_path):
    toolset = McpTools(write_config(tmp_path, notes=notes(NOTES_FILE="${ATTEMPT_DIR}/notes.txt")), 60)
    assert (toolset.has_state, toolset.opens_slowly, toolset.shared) == (True, True, [])
    assert ["not sandboxed" in notice for notice in toolset.notices] == [True]
    [add] = [tool for tool in toolset.tools if tool.name == "add_note"]
    assert (add.description, add.parameters["required"]) == ("Adds a note.", ["text"])

    def attempt(text):
        with closing(toolset.open({"initial_state": {"notes.txt": "first\n"}})) as world:
            assert "text" in world.call("add_note", {})["error"]
            assert world.call("add_note", {"text": text})["result"] == "There are 1 notes."
            with pytest.raises(Refused, match="Did you mean 'add_note'"):
                world.call("add_notes", {})
            return world.call("list_notes", {})["result"], world.state()

    with ThreadPoolExecutor() as pool:
        seen = list(pool.map(attempt, "ab"))
    assert seen == [({"notes": [text]}, {"notes.txt": f"first\n{text}\n"}) for text in "ab"]


def test_all_servers_of_an_attempt_get_one_folder_which_the_model_knows_by_one_name(tmp_path):
    config = write_config(tmp_path, a=odd("${ATTEMPT_DIR}/a"), b=odd() | {"cwd": "${ATTEMPT_DIR}"})
    toolset = McpTools(config, 60)
    assert toolset.tools[0].description == "/attempt_dir/a"
    root = Path(*keeper.marks().values())
    before = set(root.iterdir())
    with closing(toolset.open({"initial_state": {"x": ""}})) as one, closing(toolset.open({})) as other:
        assert told(one, "a_do")["args"] == ["/attempt_dir/a"]
        assert told(one, "b_do") == told(other, "b_do")
        assert told(one, "a_do", exists="/attempt_dir/x") and told(one, "b_do", exists="x")
        assert not told(other, "a_do", exists="/attempt_dir/x")
        one.close()
    assert set(root.iterdir()) <= before


def test_a_server_with_no_folder_runs_beside_its_config_with_few_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = odd() | {"env": {"MODE": "production"}, "disabledTools": ["do"]}
    toolset = McpTools(write_config(tmp_path, one=server), 60)
    assert "any files that it keeps are shared by all attempts" in toolset.notices[1]
    assert toolset.notices[2].endswith("does not use: disabledTools.")
    with closing(toolset.open({"initial_state": "is not for it"})) as world:
        seen = told(world)
        assert (seen["cwd"], world.state(), toolset.has_state) == (str(tmp_path), None, False)
    usual = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    own = {name: value for name, value in seen["env"].items() if name not in usual}
    assert own == {"MODE": "production"} | dict.fromkeys(keeper.marks(), "/")


def test_a_result_past_the_limit_is_a_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_tools, "MAX_MIB", 1)
    with world_of(tmp_path, one=odd()) as world, pytest.raises(ToolFault, match="returned more than 1 MiB"):
        world.call("do", {"answer": {"result": {"content": [{"type": "text", "text": "a" * 2**20}]}}})


def test_servers_start_together(tmp_path):
    here, there = str(tmp_path / "here"), str(tmp_path / "there")
    toolset = McpTools(write_config(tmp_path, a=odd(meet=[here, there]), b=odd(meet=[there, here])), 60)
    assert len(toolset.tools) == 2


def test_many_threads_have_worlds_at_once(tmp_path):
    toolset = McpTools(write_config(tmp_path, one=odd("${ATTEMPT_DIR}")), 60)
    with ThreadPoolExecutor(40) as pool:
        worlds = list(pool.map(lambda n: toolset.open({"initial_state": {str(n): ""}}), range(40)))
        found = list(pool.map(lambda world: told(world, exists="/attempt_dir/7"), worlds))
        list(pool.map(lambda world: world.close(), worlds))
    assert found == [n == 7 for n in range(40)]


def test_a_low_limit_on_open_files_is_raised(tmp_path):
    program = f"""
import resource
from rollbook.backend.tools.mcp_tools import McpTools
resource.setrlimit(resource.RLIMIT_NOFILE, (24, 1024))
toolset = McpTools({write_config(tmp_path, one=odd())!r}, 60)
for world in [toolset.open({{}}) for _ in range(8)]:
    world.close()
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)


def test_pages_are_followed_and_names_are_made_fit_for_a_model(tmp_path):
    long = "x" * 70
    pages = [["same", "a.b"], ["a_b", long], [f"{long}y", "3d"]]
    servers = {"first": odd(pages=pages), "my db": odd(pages=[["same"]]), "empty": odd(pages=[[]])}
    toolset = McpTools(write_config(tmp_path, **servers), 60)
    names = [tool.name for tool in toolset.tools]
    assert len(set(names)) == 7 and all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name) for name in names)
    assert (names[0], names[2], names[6]) == ("first_same", "a_b", "my_db_same")
    assert "same of 'my db' is my_db_same" in toolset.notices[-1]
    assert "The MCP server 'empty' has no tools. It is left out." in toolset.notices
    with closing(toolset.open({})) as world:
        assert [told(world, name)["tool"] for name in names] == [*pages[0], *pages[1], *pages[2], "same"]


def test_a_server_of_only_the_newest_protocol_needs_the_newer_client(tmp_path):
    if metadata.version("mcp").startswith("1."):
        with pytest.raises(RollbookError, match="Unsupported protocol version"):
            world_of(tmp_path, one=odd(only_2026=True))
    else:
        with world_of(tmp_path, one=odd(only_2026=True)) as world:
            assert told(world)["tool"] == "do"


def test_a_secret_that_a_server_repeats_is_shown_nowhere(tmp_path, capfd, caplog):
    toolset = McpTools(write_config(tmp_path, one=odd(KEY, "${ATTEMPT_DIR}") | {"env": {"A": KEY}}), 60)
    with closing(toolset.open({"initial_state": {KEY: KEY}})) as world:
        shown = [toolset.tools, world.call("do", {}), world.state()]
        shown.append(world.call("do", {"answer": {"error": {"code": -32602, "message": KEY}}}))
        with pytest.raises(ToolFault) as fault:
            world.call("do", {"exit": 1})
    for each in map(str, [*shown, fault.value]):
        assert "[secret]" in each and KEY not in each
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


@pytest.mark.parametrize(
    ("server", "why"),
    [
        ({"command": "no-such-program"}, "its command 'no-such-program' was not found"),
        ({"command": f"no-such-program --key {KEY}"}, "Give only the program in 'command'"),
        ({"command": "./mcp.json"}, r"cannot be run \(Permission denied\)"),
        (odd() | {"cwd": "missing"}, "missing, is no folder"),
        (odd(KEY, exit=3), r"ended with exit status 3. Its stderr ends:\nCannot log in with \[secret\]"),
        (odd(pages=[[]]), "has no tools"),
    ],
)
def test_a_server_that_cannot_start_says_why(tmp_path, server, why):
    with pytest.raises(RollbookError, match=f"mcp.json: The MCP server 'one' .*{why}") as error:
        McpTools(write_config(tmp_path, one=server), 60)
    assert KEY not in str(error.value)


def test_a_server_that_never_answers_is_ended_and_so_are_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_tools, "START_SECONDS", 0.5)
    with pytest.raises(RollbookError, match=r"'slow' did not start within 0\.5 s"):
        McpTools(write_config(tmp_path, slow=odd(sleep=600), quick=odd()), 0.1)
    children = psutil.Process().children(recursive=True)
    assert not [child for child in children if not is_dead(child) and child.cwd() == str(tmp_path)]


@pytest.mark.parametrize("code", [-32602, -32603, -32000])
def test_an_error_that_the_server_words_is_a_failed_call(tmp_path, code):
    with world_of(tmp_path, one=odd()) as world:
        seen = world.call("do", {"answer": {"error": {"code": code, "message": "No order 17."}}})
        assert seen == {"tool_name": "do", "error": "No order 17."}
        assert told(world)["tool"] == "do"


def failure(words):
    return {"result": {"isError": True, "content": [{"type": "text", "text": words}]}}


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"sleep": 600}, "did not answer within 1 s. If it needs longer, raise --tool-timeout"),
        (
            {"exit": 4, "complain": "Out of memory."},
            "ended with exit status 4. Its stderr ends:\nOut of memory.",
        ),
        (
            {"answer": {"result": {"content": [], "structuredContent": {"n": "x"}}}},
            "Invalid structured content",
        ),
        ({"answer": failure("MCP error -32602: Output validation error: n")}, "Output validation error"),
        ({"answer": {"result": {"content": "text"}}}, "gave an answer that cannot be used"),
    ],
)
def test_a_fault_names_the_tool_and_its_server_and_the_call_is_not_sent_again(tmp_path, arguments, why):
    server = odd(pages=[["do"], ["typed"], ["last"]], log=str(tmp_path / "calls"))
    with world_of(tmp_path, timeout=1 if "sleep" in arguments else 60, one=server) as world:
        with pytest.raises(ToolFault, match=f"The tool typed .*the MCP server 'one' .*{why}"):
            world.call("typed", arguments)
        with pytest.raises(ToolFault, match="the call was not sent"):
            world.call("do", {})
    assert (tmp_path / "calls").read_text() == "typed\n"


def test_a_server_that_died_between_calls_is_a_fault(tmp_path):
    with world_of(tmp_path, one=odd()) as world:
        server, child, detached = map(psutil.Process, told(world, start=True))
        detached.kill()  # With its parent gone, only the keeper would find it.
        server.kill()
        wait_until(lambda: is_dead(server))
        with pytest.raises(ToolFault, match="was killed by signal 9"):
            world.call("do", {})
    wait_until(lambda: is_dead(child), 10)


@pytest.mark.parametrize("stubborn", [False, True])
def test_closing_ends_a_wrapped_server_and_all_that_it_started(tmp_path, stubborn):
    with world_of(tmp_path, one=behind_a_shell(odd(stubborn=stubborn))) as world:
        processes = list(map(psutil.Process, told(world, start=True)))
    wait_until(lambda: all(map(is_dead, processes)), 10)


def test_a_kill_leaves_no_process_and_no_folder(tmp_path):
    config = write_config(tmp_path, one=behind_a_shell(odd(stubborn=True)) | {"cwd": "${ATTEMPT_DIR}"})
    program = f"""
from rollbook.backend.tools.mcp_tools import McpTools
world = McpTools({config!r}, 60).open({{}})
print(world.call("do", {{"start": True}})["result"], flush=True)
input()
"""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-P", "-c", program], **pipes) as owner:
        folder = psutil.Process(json.loads(owner.stdout.readline())[0]).cwd()
        processes = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    assert len(processes) >= 5
    wait_until(lambda: all(map(is_dead, processes)) and not os.path.exists(folder))
