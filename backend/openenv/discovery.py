"""What a server says about its environment, and how it is spoken to. It never takes a step of a game."""

from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from rollbook.backend.core.action_fields import fields_of_description, schema_of_fields, with_descriptions
from rollbook.backend.core.environment import BUILT_IN_NAMES, EnvError, ServerFull, Unreachable
from rollbook.backend.core.fields import key_text
from rollbook.backend.core.give_aways import GIVE_AWAYS
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.limits import DEFAULT_MAX_STEPS
from rollbook.backend.openenv import task_lists
from rollbook.backend.openenv.endpoint import Endpoint, NoAnswer, Request
from rollbook.backend.openenv.frames import OURS
from rollbook.backend.openenv.openapi import OpenApi
from rollbook.backend.openenv.server_lock import take_server
from rollbook.backend.openenv.socket_connection import open_socket
from rollbook.backend.openenv.websocket import NotUpgraded, WebSocket
from rollbook.db.errors import describe
from rollbook.db.jsontext import digest
from rollbook.db.records import EnvSpec, Json, Tool
from rollbook.db.records.profile import Dialect, Route

LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
LONGEST_DESCRIPTION = 2000
MOST_GOALS = 200
"""A spec is stored, so the goals of a whole data set are not kept in it."""
_OTHER_ROUTES = ' If its routes have other names, give them in a profile: under [dialect], reset = "/PATH".'
_VERSION_0_1 = Dialect(
    protocol="openenv-0.1",
    reset=Route(path="/reset"),
    step=Route(path="/step"),
    state=Route(path="/state", method="GET"),
    wrap="action",
)


def fetch_health(endpoint: Endpoint) -> Json:
    reply = endpoint.request("/health", timeout=endpoint.connect_timeout)
    if reply.status != 200:
        raise endpoint.not_an_env_server(f"/health answered HTTP {reply.status}")
    if not isinstance(reply.body, dict):
        raise endpoint.not_an_env_server("/health did not answer with a JSON object")
    return reply.body


class Discovery:
    """Asks each of a server's routes at most once. `stated` is what a profile says of its dialect."""

    def __init__(self, endpoint: Endpoint, stated: Dialect) -> None:
        self._endpoint, self._stated = endpoint, stated

    @cached_property
    def dialect(self) -> Dialect | None:
        """None for a server that is played over its socket."""
        stated = self._stated
        if stated.protocol == "socket" or (stated.protocol is None and self._is_played_over_a_socket()):
            return None
        if stated.protocol == "openenv-0.1" or self._api.is_version_0_1:
            return _VERSION_0_1.overruled_by(stated)
        found = self._api.dialect()
        key, argument = self._api.task_argument()
        changes: Json = {"trusts_grader": bool(stated.grader and stated.grader.path)}
        if argument.get("default") is not None:
            changes["default_task"] = key_text(argument["default"])
        if not self._api.step:
            changes["state"] = Route(path="/state", method="GET")
        if stated.session_key and not self._api.step:
            changes["shared"] = False
        if found.grader and key in found.grader.names and argument.get("default") is not None:
            changes["grader"] = found.grader.model_copy(update={"fixed": {key: argument["default"]}})
        return found.model_copy(update=changes).overruled_by(stated)

    def spec(self) -> EnvSpec:
        if isinstance(self._metadata.get(OURS), dict):
            return _read_our_spec(self._metadata[OURS])
        dialect = self.dialect
        if dialect and dialect.protocol == "http":
            return self._hand_written_spec(dialect)
        action_schema = as_object(self._schema.get("action"))
        return EnvSpec(
            name=str(self._metadata.get("name") or self._endpoint.host),
            version=str(self._metadata.get("version") or ""),
            description=str(self._metadata.get("description") or ""),
            action_schema=action_schema,
            observation_schema=as_object(self._schema.get("observation")),
            tools=_fetch_tools(self._endpoint, action_schema),
            dialect=dialect,
            **self._tasks(),
        )

    @cached_property
    def _metadata(self) -> Json:
        return as_object(self._endpoint.optional("/metadata"))

    @cached_property
    def _schema(self) -> Json:
        return as_object(self._endpoint.optional("/schema"))

    @cached_property
    def _api(self) -> OpenApi:
        return OpenApi(self._endpoint.optional("/openapi.json"), self._stated)

    def _is_played_over_a_socket(self) -> bool:
        """Hand-written servers have sockets and schemas of their own design, so their routes are asked first."""
        if isinstance(self._metadata.get(OURS), dict) or self._api.is_of_the_package:
            return True
        stated = self._stated
        if (self._api.reset and self._api.step) or stated.wrap is not None or stated.reset.path:
            return False
        if "action" in self._schema:
            return True  # The package may hide its routes, and its HTTP step would meet a fresh game.
        try:
            WebSocket(self._endpoint, None).close()
        except NotUpgraded as refusal:
            self._need_reset_route(refusal.status)
            return False
        return True

    def _need_reset_route(self, socket_status: int) -> None:
        """A GET starts no game. Only a server that cannot tell it from a wrong path is sent a reset."""
        endpoint, sign = self._endpoint, f"/ws answered HTTP {socket_status}"
        looked = endpoint.request("/reset")
        if self._api.reset or looked.status == 405:
            return
        is_a_site = looked.ok and looked.body is None
        if is_a_site or socket_status // 100 == 3:
            raise endpoint.not_an_env_server(sign)
        with suppress(ServerFull), take_server(endpoint):
            try:
                reply = endpoint.send(Request("POST", "/reset", {}), endpoint.timeout)
            except NoAnswer:
                raise endpoint.not_an_env_server(f"{sign}, and /reset nothing") from None
            if reply.status not in (200, 400, 422) or not isinstance(reply.body, dict):
                raise endpoint.not_an_env_server(f"{sign}, and /reset HTTP {reply.status}", _OTHER_ROUTES)

    def _hand_written_spec(self, dialect: Dialect) -> EnvSpec:
        info, declared = self._api.info, self._api.action_schema()
        title = info.get("title") if info.get("title") != "FastAPI" else None
        front = {} if title or self._metadata.get("name") else as_object(self._endpoint.optional("/"))
        names = [
            self._metadata.get("name"),
            title,
            *map(front.get, ("name", "env", "environment", "service")),
        ]
        name = next((each.strip() for each in names if isinstance(each, str) and each.strip()), "")
        described = [each.get("description") for each in (self._metadata, info, front)]
        informal = self._informal_fields(dialect)
        action_schema = with_descriptions(declared, informal)
        if dialect.fields or (informal and not declared):
            action_schema = schema_of_fields(dialect.fields or informal)
        has_tools = "/mcp" in self._api.paths and (not action_schema or _calls_tools(action_schema))
        return EnvSpec(
            name=f"{name} server" if name in BUILT_IN_NAMES else name[:200] or self._made_up_name(),
            version=str(self._metadata.get("version") or info.get("version") or ""),
            description=str(next(filter(None, described), "")).strip()[:LONGEST_DESCRIPTION],
            action_schema=action_schema,
            tools=_tools_by_mcp(self._endpoint) if has_tools else [],
            withheld=list(GIVE_AWAYS),
            dialect=dialect,
            **self._tasks(),
        )

    def _made_up_name(self) -> str:
        """All servers on this machine have one host and changing ports, so their routes tell them apart."""
        if not self._endpoint.local:
            return self._endpoint.host
        fields = self._api.action_schema().get("properties", {}) if self._api.paths else self._stated.fields
        return f"server-{digest([sorted(self._api.paths), sorted(fields)])[:6]}"

    def _informal_fields(self, dialect: Dialect) -> Json:
        listing = self._endpoint.remembered(dialect.tasks.path or "/tasks")
        of_tasks = [as_object(task).get("action_schema") for task in task_lists.tasks_in(listing) or ()]
        accounts = [
            as_object(listing).get("action_schema"),
            self._schema.get("action"),
            self._schema.get("action_schema"),
        ]
        if of_tasks and of_tasks.count(of_tasks[0]) == len(of_tasks):
            accounts.append(of_tasks[0])
        fields = next(filter(None, map(fields_of_description, accounts)), {})
        own = (dialect.session_key, *dialect.step.fixed)
        return {name: field for name, field in fields.items() if name.removesuffix("?") not in own}

    def _tasks(self) -> Json:
        """Returns the spec's `tasks` and `goals`, and its `max_steps` if a task needs more than the usual."""
        key, argument = self._api.task_argument() if self.dialect else (self._stated.task_key, {})
        listed = task_lists.fetch_tasks(self._endpoint, self.dialect, key)
        goals = {str(name): task.goal for name, task in listed.items()}
        if self.dialect and not goals:
            described = task_lists.tasks_in({"tasks": self._metadata.get("tasks")}) or []
            goals = {str(name): task.goal for name, task in task_lists.by_id(described, key).items()}
        choices = [key_text(choice) for choice in as_list(argument.get("enum")) if choice is not None]
        ids = choices or list(goals) or self._stated.task_ids
        goals[""] = goals.get(key_text(argument.get("default")), "")
        kept = {name: goal for name, goal in goals.items() if goal and (name in ids or not name)}
        found: Json = {"tasks": ids, "goals": kept if len(kept) <= MOST_GOALS else {}}
        longest = max((task.max_steps for task in listed.values()), default=0)
        if self.dialect and longest > DEFAULT_MAX_STEPS:
            found["max_steps"] = longest
        return found


def _read_our_spec(fields: Json) -> EnvSpec:
    """A profile is the user's word, so a server cannot bring one."""
    try:
        # A newer Rollbook may say more than this one knows.
        not_its_own = dict.fromkeys(("profile", "honours_seeds", "dialect"))
        return EnvSpec.model_validate(fields | not_its_own, extra="ignore")
    except ValidationError as error:
        raise Unreachable(
            f"The server's /metadata cannot be read ({describe(error)}). Use the same Rollbook on both sides."
        ) from None


def _fetch_tools(endpoint: Endpoint, action_schema: Json) -> list[Tool]:
    """/mcp misses the tools of a server whose action is the base class, and tools that are for one mode."""
    if not _calls_tools(action_schema):
        return []
    return _tools_from_a_step(endpoint) or _tools_by_mcp(endpoint)


def _calls_tools(action_schema: Json) -> bool:
    fields = as_object(action_schema.get("properties")).keys()
    return "tool_name" in fields or fields == {"metadata"}


def _tools_by_mcp(endpoint: Endpoint) -> list[Tool]:
    return _read_tools(as_object(endpoint.optional("/mcp", LIST_TOOLS)).get("result"))


def _tools_from_a_step(endpoint: Endpoint) -> list[Tool]:
    """In a session of its own, since the step may count as a move."""
    try:
        with closing(open_socket(endpoint, None)) as connection:
            return _read_tools(connection.call("step", {"type": "list_tools"}).get("observation"))
    except EnvError:
        return []


def _read_tools(answer: Any) -> list[Tool]:
    listed = as_list(as_object(answer).get("tools"))
    return [
        Tool(
            name=str(tool["name"]),
            description=str(tool.get("description") or ""),
            parameters=as_object(tool.get("inputSchema") or tool.get("input_schema")),
        )
        for tool in map(as_object, listed)
        if tool.get("name")
    ]
