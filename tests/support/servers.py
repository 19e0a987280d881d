"""Servers for tests. Each is a context manager that gives its URL, on a free loopback port."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import httpx
import uvicorn
from fastapi import FastAPI, Request, Response
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from rollbook.backend.openenv.hosting import guarded_server
from rollbook.backend.openenv.server import create_app
from rollbook.backend.system.ports import LOOPBACK, listen, url_of

OFFLINE = {"HF_HUB_OFFLINE": "1", "GRADIO_ANALYTICS_ENABLED": "False", "UV_OFFLINE": "1"}


@contextmanager
def _in_thread(server):
    with listen(LOOPBACK, 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = url_of(listener)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(30)


def serve_app(app):
    """Any ASGI app, in a thread."""
    return _in_thread(uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=2)))


def serve_ours(factory, **options):
    """A Rollbook environment behind Rollbook's server, in a thread."""
    return _in_thread(guarded_server(create_app(factory, **options), LOOPBACK))


@contextmanager
def dead_url():
    """A port that is ours for the while, and refuses connections."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield url_of(held)


def serve_official_counter(max_sessions=1):
    """The real `create_app`. `{"n": 1..3}` adds to `total` and earns n; the third step ends the episode."""
    from openenv.core import env_server as official

    class Add(official.Action):
        n: Literal[1, 2, 3]

    class Total(official.Observation):
        total: int = 0

    class Counter(official.Environment):
        SUPPORTS_CONCURRENT_SESSIONS = True
        total = steps = 0

        def reset(self, seed=None, episode_id=None, **options):
            self.total = self.steps = 0
            return Total()

        def step(self, action, timeout_s=None, **options):
            self.total += action.n
            self.steps += 1
            return Total(total=self.total, reward=float(action.n), done=self.steps >= 3)

        @property
        def state(self):
            return official.State(step_count=self.steps)

        def list_splits(self):
            return ["train", "test"]

        def list_tasks(self, split):
            return [{"id": f"{split}-{index}"} for index in range(2)]

    return serve_app(official.create_app(Counter, Add, Total, max_concurrent_envs=max_sessions))


def serve_official_tasks(known, listed, received):
    """The real `create_app`. A reset fails for a task that is not in `known`, and each goes into `received`."""
    from openenv.core import env_server as official

    class Pick(official.Action):
        n: Literal[1, 2]

    class Shown(official.Observation):
        task: str = ""

    class Tasks(official.Environment):
        SUPPORTS_CONCURRENT_SESSIONS = True

        def reset(self, seed=None, episode_id=None, task_id=None, **options):
            received.append(task_id)
            if task_id not in known:
                raise ValueError(f"no task {task_id!r}")
            return Shown(task=repr(task_id))

        def step(self, action, timeout_s=None, **options):
            return Shown(reward=float(action.n), done=True)

        @property
        def state(self):
            return official.State()

        def list_splits(self):
            return ["train"]

        def list_tasks(self, split):
            return [{"id": task} for task in listed]

    return serve_app(official.create_app(Tasks, Pick, Shown, max_concurrent_envs=8))


def serve_official_tools():
    """A real MCP-style environment with one slot and one tool, `add(a, b)`. It is never done."""
    from fastmcp import FastMCP
    from openenv.core import env_server as official
    from openenv.core.env_server.mcp_environment import MCPEnvironment
    from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    class Calculator(MCPEnvironment):
        def __init__(self):
            tools = FastMCP("calculator")
            tools.tool(add)
            super().__init__(tools)

        def reset(self, seed=None, episode_id=None, **options):
            return official.Observation()

        def _step_impl(self, action, timeout_s=None, **options):
            raise ValueError("only tools are served")

        @property
        def state(self):
            return official.State()

    return serve_app(official.create_app(Calculator, CallToolAction, CallToolObservation))


def run_openenv(*arguments, cwd=None):
    """The real `openenv` command. It is given no PATH, so that `init` does not ask uv for a lock file."""
    command = [str(Path(sys.executable).with_name("openenv")), *arguments]
    env = os.environ | OFFLINE | {"PATH": ""}
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=120)


@contextmanager
def serve_openenv_init(tmp_path):
    """What the real `openenv init` makes: it echoes `{"message": …}`, has one slot and is never done."""
    made = run_openenv("init", "demo_env", cwd=tmp_path)
    assert made.returncode == 0, made.stdout + made.stderr
    with listen(LOOPBACK, 0) as listener:
        url, fd = url_of(listener), listener.fileno()
        child = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "server.app:app", "--fd", str(fd), "--log-level", "warning"],
            cwd=tmp_path / "demo_env",
            env=os.environ | OFFLINE,
            pass_fds=[fd],
        )
    try:
        httpx.get(f"{url}/health", timeout=120, trust_env=False).raise_for_status()
        yield url
    finally:
        child.kill()
        child.wait()


def serve_version_0_1():
    """The counter, behind the routes of OpenEnv 0.1: no socket, no schema, one total for everyone."""
    app = FastAPI(title="Environment HTTP Server")
    game = {"total": 0, "steps": 0}
    app.get("/health")(lambda: {"status": "healthy"})
    app.get("/state")(lambda: {"episode_id": None, "step_count": game["steps"]})

    @app.post("/reset")
    async def reset():
        game.update(total=0, steps=0)
        return {"observation": {"total": 0}, "reward": None, "done": False}

    @app.post("/step")
    async def step(request: Request):
        n = (await request.json())["action"].get("n")
        if n is None:
            return Response("Internal Server Error", 500)
        game.update(total=game["total"] + n, steps=game["steps"] + 1)
        return {"observation": {"total": game["total"]}, "reward": n, "done": game["steps"] >= 3}

    return serve_app(app)


class Hangup(Exception):
    """Raised by a scripted handler to drop the socket, after sending `reply` if there is one."""

    def __init__(self, reply=None):
        self.reply = reply


def observation(fields=None, **beside):
    """A reply for a scripted handler, as in `observation({"x": 1}, reward=1, done=True)`."""
    return {"type": "observation", "data": {"observation": fields or {}, **beside}}


def error_frame(code, message="it broke", **details):
    return {"type": "error", "data": {"code": code, "message": message, **details}}


@contextmanager
def scripted_server(handler, routes=None, token=None):
    """Answers each reset and step with `handler(message)`: a frame, as a dict or as raw text.

    The handler may block, or raise `Hangup`. `routes` maps the paths of GET routes to their JSON, or to
    a tuple of status and text. With `token`, every request must carry it.
    """
    routes = {"/health": {"status": "healthy"}} | (routes or {})

    def route(connection, request):
        if token and request.headers.get("Authorization") != f"Bearer {token}":
            return connection.respond(401, "Unauthorized")
        if request.path == "/ws" and "/ws" not in routes:
            return None
        answer = routes.get(request.path, (404, "Not Found"))
        return connection.respond(*(answer if isinstance(answer, tuple) else (200, json.dumps(answer))))

    with serve(lambda peer: _follow(handler, peer), LOOPBACK, 0, process_request=route) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield url_of(server.socket)


def _follow(handler, peer):
    with suppress(ConnectionClosed):
        while (message := json.loads(peer.recv()))["type"] != "close":
            try:
                reply = {"type": "state", "data": {}} if message["type"] == "state" else handler(message)
            except Hangup as hangup:
                if hangup.reply is not None:
                    peer.send(json.dumps(hangup.reply))
                peer.socket.shutdown(socket.SHUT_RDWR)
                return
            peer.send(reply if isinstance(reply, str) else json.dumps(reply))
