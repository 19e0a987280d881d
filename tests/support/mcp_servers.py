"""Configs and servers for the tests of MCP."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from support.servers import serve_app
from support.tools import lacking, wait_until

HERE = Path(__file__).parent
KEY = "Zq8vK2mW9xT4bN7cR1yH5jL3"
REFERENCE_VERSION = "2026.8.31"


def install_reference_servers(folder):
    """Installs the protocol's own filesystem and memory servers, and returns the folder of their commands."""
    if not shutil.which("npm"):
        lacking("npm is not installed")
    packages = [
        f"@modelcontextprotocol/server-{name}@{REFERENCE_VERSION}" for name in ("filesystem", "memory")
    ]
    options = [
        "--no-save",
        "--no-package-lock",
        "--no-audit",
        "--ignore-scripts",
        "--prefer-offline",
        "--silent",
    ]
    subprocess.run(["npm", "install", "--prefix", folder, *options, *packages], check=True, timeout=600)
    return Path(folder, "node_modules/.bin")


def write_config(folder, **servers):
    """Returns the path of a new config, as a plan holds it."""
    (path := Path(folder) / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return str(path)


def notes(**env):
    return {"command": sys.executable, "args": ["-P", str(HERE / "mcp_notes.py")], "env": env}


def odd(*arguments, **settings):
    program = ["-I", "-S", str(HERE / "mcp_odd.py")]
    return {"command": sys.executable, "args": [*program, json.dumps(settings), *arguments]}


@contextmanager
def serve_checked(app, gate=lambda scope: None):
    """Serves an app that has been seen to answer. `gate` sees each request, and may give a response of its own."""

    async def gated(scope, receive, send):
        if scope.get("path") == "/started":
            await send({"type": "http.response.start", "status": 204})
            return await send({"type": "http.response.body"})
        own = gate(scope) if scope["type"] == "http" else None
        return await (own or app)(scope, receive, send)

    with serve_app(gated) as url:
        wait_until(lambda: httpx.get(f"{url}/started", trust_env=False, timeout=60).status_code == 204)
        yield url


def serve_notes(kept, gate=lambda scope: None, *, only_reads=False, legacy_sse=False):
    """Serves the SDK's server under /mcp, or /sse. Its notes go into `kept`."""
    from support.mcp_notes import notes_server

    server = notes_server(kept, only_reads)
    return serve_checked(server.sse_app() if legacy_sse else server.streamable_http_app(), gate)
