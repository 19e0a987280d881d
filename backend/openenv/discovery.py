"""What a server says about its environment. It touches no episode, and only listing tools takes a slot."""

from contextlib import closing
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from rollbook.backend.core.environment import EnvError, Unreachable
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.openenv.connections import open_connection
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.backend.openenv.frames import OURS
from rollbook.db.errors import describe
from rollbook.db.records import EnvSpec, Json, Tool

LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def fetch_health(endpoint: Endpoint) -> Json:
    reply = endpoint.request("/health", timeout=endpoint.connect_timeout)
    if reply.status != 200:
        raise endpoint.not_an_env_server(f"/health answered HTTP {reply.status}")
    if not isinstance(reply.body, dict):
        raise endpoint.not_an_env_server("/health did not answer with a JSON object")
    return reply.body


def tasks_by_split(endpoint: Endpoint) -> dict[str | None, list[Any]]:
    """The split is None for a server that lists its tasks at /tasks, and not by the Task API."""
    answer = endpoint.optional("/tasks")
    tasks = answer.get("tasks") if isinstance(answer, dict) else answer
    if isinstance(tasks, list):
        return {None: tasks}
    prefix, splits = fetch_splits(endpoint)
    return {
        split: as_list(as_object(endpoint.optional(f"{prefix}/tasks", {"split": split})).get("tasks"))
        for split in splits
    }


def fetch_splits(endpoint: Endpoint) -> tuple[str, list[str]]:
    """How the Task API's routes begin, and the names of its splits."""
    for name in as_list(endpoint.optional("/list_environments")):
        prefix = "/" + quote(str(name), safe="")
        splits = as_list(endpoint.optional(f"{prefix}/splits"))
        return prefix, [str(split.get("name") if isinstance(split, dict) else split) for split in splits]
    return "", []


def count_tasks(endpoint: Endpoint, prefix: str, split: str) -> int:
    """A list may be only a preview, so the server's own count comes first."""
    count = as_object(endpoint.optional(f"{prefix}/num_tasks", {"split": split})).get("num_tasks")
    if type(count) is int:
        return count
    return len(as_list(as_object(endpoint.optional(f"{prefix}/tasks", {"split": split})).get("tasks")))


def task_id(task: Any) -> str | int | None:
    """Each environment shapes its tasks in its own way."""
    names = [task.get(key) for key in ("task_id", "id", "name")] if isinstance(task, dict) else [task]
    return next((name for name in names if isinstance(name, str | int)), None)


def fetch_task_ids(endpoint: Endpoint) -> dict[str | int, Json]:
    """As the server lists them, so a number is a number. Each has the reset arguments of the Task API, if any."""
    try:
        by_split = tasks_by_split(endpoint)
    except EnvError:
        return {}  # A data set too large or too slow to list can still be played.
    found: dict[str | int, Json] = {}
    for split, tasks in by_split.items():
        for index, name in enumerate(map(task_id, tasks)):
            if name is not None:
                found.setdefault(name, {} if split is None else {"split": split, "index": index})
    return found


def fetch_spec(endpoint: Endpoint) -> EnvSpec:
    metadata = as_object(endpoint.optional("/metadata"))
    if isinstance(metadata.get(OURS), dict):
        return _read_our_spec(metadata[OURS])
    schema = as_object(endpoint.optional("/schema"))
    if "action" not in schema:
        fetch_health(endpoint)
    action_schema = as_object(schema.get("action"))
    return EnvSpec(
        name=str(metadata.get("name") or endpoint.host),
        version=str(metadata.get("version") or ""),
        description=str(metadata.get("description") or ""),
        action_schema=action_schema,
        observation_schema=as_object(schema.get("observation")),
        tools=_fetch_tools(endpoint, action_schema),
        tasks=list(dict.fromkeys(map(str, fetch_task_ids(endpoint)))),
    )


def _read_our_spec(fields: Json) -> EnvSpec:
    """A profile is the user's word, so a server cannot bring one."""
    try:
        # A newer Rollbook may say more than this one knows.
        return EnvSpec.model_validate(fields | {"profile": None, "honours_seeds": None}, extra="ignore")
    except ValidationError as error:
        raise Unreachable(
            f"The server's /metadata cannot be read ({describe(error)}). Use the same Rollbook on both sides."
        ) from None


def _fetch_tools(endpoint: Endpoint, action_schema: Json) -> list[Tool]:
    """/mcp misses the tools of a server whose action is the base class, and tools that are for one mode."""
    fields = as_object(action_schema.get("properties")).keys()
    if "tool_name" not in fields and fields != {"metadata"}:
        return []
    return _tools_from_a_step(endpoint) or _read_tools(
        as_object(endpoint.optional("/mcp", LIST_TOOLS)).get("result")
    )


def _tools_from_a_step(endpoint: Endpoint) -> list[Tool]:
    """In a session of its own, since the step may count as a move."""
    try:
        with closing(open_connection(endpoint, None)) as connection:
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
