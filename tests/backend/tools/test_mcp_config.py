import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.tools.mcp_config import read_config
from rollbook.backend.tools.mcp_secrets import Secrets
from rollbook.db.errors import RollbookError
from support.mcp_servers import KEY, write_config


def read(folder, **fields):
    write_config(folder, one=fields)
    [server] = read_config(folder / "mcp.json")
    return server


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_vs_code_saves_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SHOP_KEY", KEY)
    text = """// The shop's servers.
    {
        "inputs": [],
        "servers": {
            "local": {"type": "stdio", "command": "bin/serve", "args": ["${workspaceFolder}/café", 80, "/*,]",],},
            /* "old": {"command": "old"}, */
            "off": {"command": "${NOT_SET}", "disabled": true},
            "remote": {"type": "http", "url": "https://example.com/mcp", "headers": {"X-Key": "${env:SHOP_KEY}"}}, // Live.
        },
    }"""
    (tmp_path / ".vscode").mkdir()
    (path := tmp_path / ".vscode/mcp.json").write_text(text, encoding, newline="\r\n")
    local, remote = read_config(path)
    assert (local.command, local.cwd) == (str(tmp_path / "bin/serve"), str(tmp_path))
    assert local.args == [f"{tmp_path}/café", "80", "/*,]"]
    assert (remote.url, remote.headers) == ("https://example.com/mcp", {"X-Key": KEY})
    assert KEY not in repr(remote)


@given(st.lists(st.text(alphabet='/*,]}"\\ \na')))
def test_what_looks_like_a_comment_in_a_text_is_kept(tmp_path, arguments):
    assert read(tmp_path, command="serve", args=arguments).args == arguments


def test_variables_and_their_defaults(tmp_path, monkeypatch):
    monkeypatch.setenv("SET", "${NOT_AGAIN}")
    monkeypatch.setenv("EMPTY", "")
    arguments = [
        "${SET}",
        "${SET:-no}",
        "${EMPTY}",
        "${EMPTY:-a b}",
        "${UNSET:-}",
        "${UNSET:-${ATTEMPT_DIR}/x}",
        "$SET",
    ]
    server = read(tmp_path, command="serve", args=arguments, env={"DEBUG": True}, cwd="sub")
    filled = server.in_folder(tmp_path / "fresh")
    assert filled.args == ["${NOT_AGAIN}", "${NOT_AGAIN}", "", "a b", "", f"{tmp_path}/fresh/x", "$SET"]
    assert (filled.command, filled.env, filled.cwd) == ("serve", {"DEBUG": "true"}, str(tmp_path / "sub"))
    assert server.uses_folder and not filled.uses_folder


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({}, ": give it either a 'command' or a 'url'"),
        ({"command": "a", "url": "http://example.com"}, ": give it either"),
        ({"command": ["npx", KEY]}, ", field 'command': it must be a text"),
        ({"command": "a", "args": f"--key {KEY}"}, ", field 'args': it must be a list"),
        ({"command": "a", "args": ["b", {"key": KEY}]}, ", field 'args[1]': it must be a text"),
        ({"command": "a", "env": [f"A={KEY}"]}, ", field 'env': it must be an object"),
        ({"command": "a", "env": {f"A={KEY}": ""}}, ", field 'env': a name"),
        ({"command": "a", "env": {"A": "${UNSET}"}}, ", field 'env.A': the variable UNSET is not set"),
        ({"command": "a", "env": {"A": "${input:key}"}}, ", field 'env.A': only an editor"),
        ({"command": "a", "envFile": ".env"}, ", field 'envFile': no such file is read"),
        ({"command": "a", "disabled": "false"}, ", field 'disabled': it must be true or false"),
        ({"command": "a", "type": "http"}, ", field 'type'"),
        ({"url": "http://example.com", "type": "ws"}, ", field 'type'"),
        ({"url": f"example.com/?key={KEY}"}, ", field 'url': it must be an http or https URL"),
        (
            {"url": "http://example.com", "headers": {"A": f"{KEY}\nB"}},
            ", field 'headers.A': it holds a line",
        ),
        ({"url": "http://example.com", "headers": {f"A: {KEY}": ""}}, ", field 'headers': a name"),
    ],
)
def test_an_error_names_the_file_the_server_and_the_field_but_no_value(tmp_path, fields, problem):
    with pytest.raises(
        RollbookError, match=re.escape(f"{tmp_path}/mcp.json, server 'one'{problem}")
    ) as error:
        read(tmp_path, **fields)
    assert KEY not in str(error.value)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('/* A\nB */ {"servers": {\n"a" 1}}', "line 3, column 5: this is not valid JSON"),
        ("", "line 1, column 1"),
        ('[{"prompt": "A task."}]', "under either 'mcpServers' or 'servers'"),
        ('{"mcpServers": {}}', "no MCP server that is enabled"),
        ('{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' twice"),
        ("[" * 100_000, "is no config"),
        (" " * 2**21, "over the limit"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_config(tmp_path, text, problem):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(RollbookError, match=problem):
        read_config(tmp_path / "mcp.json")


@pytest.mark.parametrize(
    ("fields", "secret"),
    [
        ({"env": {"GITHUB_TOKEN": "plainwords"}}, "plainwords"),
        ({"env": {"DB_PASSWORD": 'a "b" c/d'}}, 'a "b" c/d'),
        ({"env": {"SHOP": KEY}}, KEY),
        ({"env": {"SHOP": f"/{KEY}+/{KEY}=="}}, f"/{KEY}+/{KEY}=="),
        ({"env": {"SHOP": f"1234567:{KEY}"}}, KEY),
        ({"env": {"LOGIN": "Summer2024!house"}}, "Summer2024!house"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": f"/{KEY}"}}, f"/{KEY}"),
        ({"env": {"DATABASE": "postgres://shop:open%20sesame@example.com/shop"}}, "open sesame"),
        ({"env": {"DATABASE": "Server=db;Password=opensesame;Port=1"}}, "opensesame"),
        ({"env": {"HEADERS": '{"Authorization": "Bearer opensesame"}'}}, "opensesame"),
        ({"args": ["--api-key", "opensesame"]}, "opensesame"),
        ({"args": ["--token=opensesame"]}, "opensesame"),
        ({"args": ["-e", "SHOP_SECRET=opensesame"]}, "opensesame"),
        ({"args": ["--header", "Authorization: Bearer opensesame"]}, "opensesame"),
        ({"args": ["--env=SHOP_SECRET=opensesame"]}, "opensesame"),
        ({"args": ["-y", KEY]}, KEY),
        ({"args": ["${SHOP_PASSWORD}"]}, "opensesame"),
        ({"url": "https://example.com/mcp?api_key=opensesame"}, "opensesame"),
        ({"url": f"https://example.com/s/{KEY}/mcp"}, KEY),
        ({"url": "https://example.com", "headers": {"Authorization": "Bearer opensesame"}}, "opensesame"),
        ({"url": "https://example.com", "headers": {"Cookie": f"a=b; sid={KEY}"}}, KEY),
        ({"url": "https://example.com", "headers": {"X-Shop": KEY}}, KEY),
    ],
)
def test_a_secret_is_hidden_wherever_the_config_holds_it(tmp_path, monkeypatch, fields, secret):
    monkeypatch.setenv("SHOP_PASSWORD", "opensesame")
    secrets = Secrets(read(tmp_path, **({} if "url" in fields else {"command": "a"}), **fields).secrets)
    assert secret not in secrets.hide(f"It was {secret}.")
    assert json.dumps(secret)[1:-1] not in secrets.hide(json.dumps({"echo": secret}))


def test_harmless_values_are_no_secrets(tmp_path):
    env = {
        "NODE_ENV": "production",
        "USE_AUTH": "true",
        "MAX_TOKENS": "4096",
        "PORT": "5432",
        "AWS_REGION": "us-east-1",
        "MODEL": "claude-sonnet-4-5-20250929",
        "TZ": "America/New_York",
        "LANG": "en_US.UTF-8",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "x7f9q2.json"),
        "MEMORY_FILE_PATH": "${ATTEMPT_DIR}/memory.jsonl",
        "DATA": "/nowhere/on/this/machine/v2",
        "BASE_URL": "https://api.example.com:8443/v1/graphql",
        "PROJECT_ID": "3f2b8c1e-77aa-4c1d-9e0f-5a6b7c8d9e0f",
        "OWNER": "team42@example.com",
    }
    arguments = [
        "-y",
        "@modelcontextprotocol/server-filesystem@2026.8.31",
        "mcp-server-time==0.6.2",
        "dist/index.js",
    ]
    arguments += [
        "--no-auth",
        "stdio",
        "ghcr.io/github/github-mcp-server:latest",
        "--db-path",
        "shop.sqlite3",
    ]
    assert read(tmp_path, command="npx", args=arguments, env=env).secrets == set()
