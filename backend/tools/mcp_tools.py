"""MCP servers as a task's tools. Each attempt has its own processes, sessions and folder."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from rollbook.backend.core.environment import EnvError, Refused, Unreachable, closing_env
from rollbook.backend.core.job_options import ToolOptions
from rollbook.backend.core.options import named
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.system import keeper
from rollbook.backend.system.outbound import env_token
from rollbook.backend.system.urls import MCP_URL, base_url
from rollbook.backend.tools.base import ToolFault, no_such_tool
from rollbook.backend.tools.mcp_client import Broken, Connection, TooSlow
from rollbook.backend.tools.mcp_config import FOLDER_VARIABLE, Server, is_legacy_sse, read_config
from rollbook.backend.tools.mcp_folder import INITIAL_STATE, AttemptFolder
from rollbook.backend.tools.mcp_results import observation_of
from rollbook.backend.tools.mcp_secrets import Secrets, secrets_in
from rollbook.backend.tools.python_values import MAX_MIB
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest, encode, map_strings, scrub
from rollbook.db.records import Json, Tool
from rollbook.db.records.profile import Profile

START_SECONDS = 120
"""A command such as npx may first download the server."""
URL_START_SECONDS = 30
_LONGEST_NAME = 64
_IN_A_CONFIG = 'Put it in a config file, which is not stored: {"mcpServers": {"NAME": {"url": "URL"}}}'
# Hundreds of processes that start together would all be late.
_starts = threading.Semaphore(max(16, 4 * (os.cpu_count() or 1)))


def is_mcp(tools: str) -> bool:
    """Says whether a plan's `tools` names MCP servers: a config file, or a URL that `resolve_url` marked."""
    return tools.startswith(MCP_URL) or ("://" not in tools and tools.lower().endswith((".json", ".jsonc")))


def resolve_url(url: str, timeout: float, profile: Profile | None = None) -> str:
    """Returns an environment server's URL unchanged, and an MCP server's after `MCP_URL`. No tool is called."""
    if url.startswith(MCP_URL):
        return MCP_URL + _server_at(url.removeprefix(MCP_URL)).url
    _refuse_password(url)
    not_an_env: EnvError | None = None
    try:
        with closing_env(env_factory(url, timeout, profile=profile)()) as env:
            # Some MCP servers answer on every path, and so pass for an environment that says nothing of itself.
            if env.spec.tools or env.spec.action_schema or env.spec.dialect is None:
                return url
    except EnvError as error:
        not_an_env = error
    if not_an_env:
        _server_at(url)  # Its refusal comes alone, since the other error repeats the URL.
    try:
        return MCP_URL + _find_endpoint(url, timeout)
    except RollbookError as error:
        if not_an_env is None:
            return url
        raise Unreachable(
            f"The tools' URL answers neither as OpenEnv nor as MCP.\nAs OpenEnv: {not_an_env}\nAs MCP: {error}"
        ) from None


class _Route(NamedTuple):
    server: str
    tool: str


class McpTools:
    """Starts each server once, to list its tools. `timeout` bounds each call."""

    def __init__(self, tools: str, timeout: float) -> None:
        if tools.startswith(MCP_URL):
            self._servers, place = [_server_at(tools.removeprefix(MCP_URL))], ""
        else:
            self._servers, place = read_config(Path(tools)), f"{tools}: "
        self._timeout = timeout
        self.has_state = any(server.uses_folder for server in self._servers)
        self.opens_slowly = any(server.command for server in self._servers)
        try:
            with closing(McpWorld(self._servers, {}, timeout, {})) as world:
                listed = world.listed_tools()
        except ToolFault as fault:
            raise RollbookError(f"{place}{fault}") from None
        if not any(listed.values()):
            raise RollbookError(f"{place}{_no_tools(self._servers)} Name a server that has some.")
        names = _names_for([_Route(server, tool["name"]) for server in listed for tool in listed[server]])
        self._routes = {name: route for route, name in names.items()}
        self.tools: list[Tool] = []
        self.shared: list[str] = []
        for server in self._servers:
            own = [_as_tool(names[_Route(server.name, tool["name"])], tool) for tool in listed[server.name]]
            self.tools += own
            if server.url and not all(map(_is_read_only, listed[server.name])):
                self.shared += [tool.name for tool in own]
        self.notices = list(self._notices(listed))
        self._servers = [server for server in self._servers if listed[server.name]]

    def open(self, task: Json) -> "McpWorld":
        return McpWorld(self._servers, self._routes, self._timeout, task)

    def _notices(self, listed: dict[str, list[Json]]) -> Iterator[str]:
        if self.opens_slowly:
            yield "MCP servers that a command starts are not sandboxed: the model can do whatever their tools allow."
        for server in self._servers:
            about = f"The MCP server '{server.name}'"
            if not listed[server.name]:
                yield f"{_no_tools([server])} It is left out."
            elif server.url:
                yield (
                    f"{about} is reached by its URL, so its state is shared by all attempts. "
                    "For a server of its own in each attempt, give its 'command' in a config file."
                )
            elif not server.uses_folder:
                yield (
                    f"{about} starts anew for each attempt, but any files that it keeps are shared by all attempts. "
                    f"To give each a fresh folder, write {FOLDER_VARIABLE} in its 'args', 'env' or 'cwd'."
                )
            if server.unused_fields:
                yield f"{about} has settings that Rollbook does not use: {', '.join(server.unused_fields)}."
        renamed = [
            f"{route.tool} of '{route.server}' is {name}"
            for name, route in self._routes.items()
            if name != route.tool
        ]
        if renamed:
            yield f"Tools whose names clash, or that model APIs refuse, are renamed: {'; '.join(renamed)}."


class McpWorld:
    """One attempt's servers. What leaves it holds no secret, and has the stand-in for the attempt's folder."""

    def __init__(
        self, servers: Sequence[Server], routes: dict[str, _Route], timeout: float, task: Json
    ) -> None:
        self._routes, self._timeout = routes, timeout
        self._secrets = Secrets(secret for server in servers for secret in server.secrets)
        self._folder = AttemptFolder() if any(server.uses_folder for server in servers) else None
        self._told_of_folder = {server.name for server in servers if server.command or server.uses_folder}
        has_processes = any(server.command for server in servers)
        # A server may repeat the keeper's mark, which is a path that differs in every run.
        self._marks = list(keeper.marks().values()) if has_processes else []
        self._connections: dict[str, Connection] = {}
        try:
            if self._folder:
                self._folder.fill(task.get(INITIAL_STATE))
                servers = [server.in_folder(self._folder.path) for server in servers]
            with _starts if has_processes else nullcontext():
                for server in servers:
                    self._connections[server.name] = Connection(server, self._shown)
                self._listed = {name: self._wait_for(name) for name in self._connections}
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise ToolFault(f"The MCP servers could not be started ({error.strerror}).") from None
            raise

    def listed_tools(self) -> dict[str, list[Json]]:
        """Returns each server's tools by its name. A tool's own name is kept as it is, since calls need it."""
        return {
            server: [map_strings(tool, self._shown) | {"name": tool["name"]} for tool in tools]
            for server, tools in self._listed.items()
        }

    def call(self, name: str, arguments: Json) -> Json:
        if name not in self._routes:
            raise Refused(no_such_tool(name, self._routes))
        server, tool = self._routes[name]
        arguments = map_strings(arguments, scrub)
        if self._folder and server in self._told_of_folder:
            arguments = map_strings(arguments, self._folder.as_real)
        try:
            result = self._connections[server].call(tool, arguments, self._timeout)
        except TooSlow as fault:
            raise ToolFault(
                f"The tool {name} of the MCP server '{server}' did not answer within {self._timeout:g} s. "
                f"If it needs longer, raise {named(ToolOptions, 'tool_timeout')}.{fault}"
            ) from None
        except Broken as fault:
            raise ToolFault(f"The tool {name} gave no result: the MCP server '{server}' {fault}") from None
        observation = observation_of(name, result, self._shown)
        if len(encode(observation)) > MAX_MIB * 2**20:
            raise ToolFault(f"The tool {name} of the MCP server '{server}' returned more than {MAX_MIB} MiB.")
        return observation

    def state(self) -> Any:
        return self._folder.files(self._shown) if self._folder else None

    def close(self) -> None:
        connections, self._connections = self._connections.values(), {}
        for connection in connections:
            connection.start_closing()
        for connection in connections:
            connection.finish_closing()
        if self._folder:
            self._folder.remove()

    def _wait_for(self, name: str) -> list[Json]:
        connection = self._connections[name]
        seconds = max(self._timeout, URL_START_SECONDS if connection.server.url else START_SECONDS)
        try:
            return connection.tools(seconds)
        except TooSlow as fault:
            raise ToolFault(
                f"The MCP server '{name}' did not start within {seconds:g} s. Check that it speaks MCP. "
                f"If it needs longer, raise {named(ToolOptions, 'tool_timeout')}.{fault}"
            ) from None
        except Broken as fault:
            raise ToolFault(f"The MCP server '{name}' {fault}") from None

    def _shown(self, text: str) -> str:
        if self._folder:
            text = self._folder.as_shown(text)
        for mark in self._marks:
            text = text.replace(mark, "/")
        return self._secrets.hide(scrub(text))


def _refuse_password(url: str) -> None:
    if "@" in re.split(r"[/?#]", url.split("://", 1)[-1])[0]:
        raise Unreachable(f"The URL holds a user name or password, and would be stored. {_IN_A_CONFIG}")


def _server_at(url: str) -> Server:
    """Returns the server behind a URL that is given alone. No error repeats a URL that may hold a secret."""
    _refuse_password(url)
    url = url.strip().partition("#")[0]
    if "?" in url or secrets_in("", url):
        raise Unreachable(f"The URL has a query or what may be a key, and would be stored. {_IN_A_CONFIG}")
    # Of the Hub's addresses, `base_url` takes only those of Spaces.
    if url.rstrip("/") not in ("https://huggingface.co/mcp", "https://hf.co/mcp"):
        url = base_url(url) + ("/" if url.endswith("/") and urlsplit(base_url(url)).path else "")
    token = None
    with suppress(Unreachable):
        # A server's token also belongs to its route /mcp.
        token = env_token(url) or env_token(url.rstrip("/").removesuffix("/mcp"))
    token = (token or "").strip()
    return Server(
        url,
        url=url,
        headers={"Authorization": f"Bearer {token}"} if token else {},
        legacy_sse=is_legacy_sse(url),
        secrets=frozenset([token] if token else []),
    )


def _find_endpoint(url: str, timeout: float) -> str:
    """Returns the URL at which MCP answers. If none does, the error is that of the likeliest."""
    servers = [_server_at(url)]
    if not urlsplit(servers[0].url).path:
        servers.insert(0, _server_at(f"{servers[0].url}/mcp"))
    failures = []
    for server in servers:
        connection = Connection(server, Secrets(server.secrets).hide)
        try:
            connection.tools(timeout)
            return server.url
        except TooSlow:
            failures.append(f"{server.url} did not answer within {timeout:g} s.")
        except Broken as fault:
            failures.append(f"{server.url} {fault}")
        finally:
            connection.start_closing()
            connection.finish_closing()
    raise Unreachable(failures[0])


def _names_for(routes: list[_Route]) -> dict[_Route, str]:
    """Returns a name for each tool that no other has, and that model APIs take."""
    uses = Counter(route.tool for route in routes)
    names = {
        route: route.tool for route in routes if uses[route.tool] == 1 and _usable(route.tool) == route.tool
    }
    for route in routes:
        if route not in names:
            name = _usable(f"{route.server}_{route.tool}" if uses[route.tool] > 1 else route.tool)
            if name in names.values():
                name = _with_digest(name, list(route))
            names[route] = name
    return names


def _usable(name: str) -> str:
    usable = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if not re.match(r"[A-Za-z_]", usable):
        usable = f"_{usable}"
    return _with_digest(usable, name) if len(usable) > _LONGEST_NAME else usable


def _with_digest(name: str, identity: object) -> str:
    ending = f"_{digest(identity, size=3)}"
    return name[: _LONGEST_NAME - len(ending)] + ending


def _as_tool(name: str, listed: Json) -> Tool:
    schema = {key: value for key, value in listed["inputSchema"].items() if key != "$schema"}
    description = listed.get("description") or listed.get("title", "")
    return Tool(name=name, description=description, parameters={"type": "object", "properties": {}} | schema)


def _is_read_only(listed: Json) -> bool:
    return listed.get("annotations", {}).get("readOnlyHint") is True


def _no_tools(servers: Sequence[Server]) -> str:
    return " ".join(f"The MCP server '{server.name}' has no tools." for server in servers)
