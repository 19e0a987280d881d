"""Works out a hand-written server's dialect from its /openapi.json. It sends nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from rollbook.backend.core.actions import resolve
from rollbook.backend.core.goals import TASK_ID_KEYS, TASK_KEYS
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect, Route, is_plain_path

SESSION_KEYS = ("session_id", "env_id", "episode_id", "game_id", "sessionId", "x-session-id", "X-Session-Id")
_HISTORY = re.compile(r"(action_)?history|(previous_|prior_|past_|all_)?actions(_taken|_so_far)?")
_OF_THE_PACKAGE = ("timeout_s", "request_id")
_COMPONENTS = "#/components/schemas/"
# Such a route plays or grades something other than the game in progress.
_PLAYS_ITSELF = re.compile(
    r"baseline|heuristic|rule.based|greedy|simulat|replay|built.in|\bruns?\b.{0,40}\b(agent|policy)|\bruns? (an?|one) ",
    re.IGNORECASE,
)
Method = Literal["GET", "POST", "PUT"]


@dataclass(frozen=True)
class Operation:
    path: str
    method: Method
    words: str
    parameters: list[Json]
    body: Json
    """Its schema, or nothing where it declares none."""
    document: Json

    @property
    def fields(self) -> Json:
        return as_object(self.body.get("properties"))

    def placed(self, place: str) -> list[str]:
        return [str(each.get("name")) for each in self.parameters if each.get("in") == place]

    @property
    def arguments(self) -> dict[str, Json]:
        """The schema of each parameter and of each field of the body."""
        given = {str(each.get("name")): each.get("schema") for each in self.parameters} | self.fields
        return {name: resolve(schema, self.document) for name, schema in given.items()}

    @property
    def required(self) -> list[str]:
        of_parameters = [str(each.get("name")) for each in self.parameters if each.get("required")]
        return [*of_parameters, *as_list(self.body.get("required"))]

    def route(self) -> Route:
        """A handler that declares nothing may still read the raw request, so its body stays unknown."""
        is_declared = bool(self.fields) or (bool(self.placed("query")) and not self.body)
        return Route(
            path=self.path,
            method=self.method,
            body=list(self.fields) if is_declared else None,
            query=self.placed("query"),
            headers=[name for name in self.placed("header") if name in SESSION_KEYS],
        )


class OpenApi:
    def __init__(self, document: Any, stated: Dialect) -> None:
        self._document = as_object(document)
        self.info = as_object(self._document.get("info"))
        self.paths = as_object(self._document.get("paths"))
        self.reset = self._find(stated.reset.path, ("reset",), ("POST", "GET"))
        self.step = self._find(stated.step.path, ("step",), ("POST",))
        self._stated = stated

    @property
    def is_of_the_package(self) -> bool:
        """The package's HTTP routes keep no state, and in production it has none."""
        return self.step is not None and {"action", "timeout_s"} <= self.step.fields.keys()

    @property
    def is_version_0_1(self) -> bool:
        return self.info.get("title") == "Environment HTTP Server" and not (self.step and self.step.fields)

    def dialect(self) -> Dialect:
        reset, step = self.reset, self.step
        state = self._find(self._stated.state.path, ("observation", "observe", "state"), ("GET",))
        tasks = self._find(
            self._stated.tasks.path, ("tasks", "list_tasks", "task_list", "scenarios"), ("GET",)
        )
        grader = self._grader()
        found: Json = {
            "protocol": "http",
            "reset": reset.route() if reset else "/reset",
            "step": "/step",
            "state": state.route() if state else Route(),
            "tasks": tasks.route() if tasks else Route(),
            "grader": grader.route() if grader else Route(),
        }
        if step:
            session, history = self._session_key(step), _history_key(step)
            in_body = [name for name in step.fields if name in self._context(step)]
            found |= {
                "step": step.route().model_copy(update={"body": in_body if step.fields else None}),
                "wrap": self._action(step)[0],
                "session_key": session,
                "history_key": history,
                "shared": False if self._has_sessions(step, session) else None,
            }
        return Dialect.model_validate(found)

    def action_schema(self) -> Json:
        """Returns a schema that stands alone, without the fields that Rollbook fills in itself."""
        schema = self._action(self.step)[1] if self.step else {}
        return _self_contained(schema, self._document) if schema else {}

    def task_argument(self) -> tuple[str, Json]:
        """Returns the name and the schema of the reset argument that most likely chooses the task."""
        arguments = self.reset.arguments if self.reset else {}
        name = next((key for key in (self._stated.task_key, *TASK_KEYS) if key in arguments), "")
        return name, arguments.get(name, {})

    def _session_key(self, step: Operation) -> str:
        return self._stated.session_key or next((key for key in SESSION_KEYS if key in step.arguments), "")

    def _has_sessions(self, step: Operation, key: str) -> bool:
        """An episode's id may only guard one game against stale steps, so it proves no sessions."""
        if not key or key == "episode_id":
            return False
        return key in step.required or (self.reset is not None and key in self.reset.arguments)

    def _context(self, step: Operation) -> set[str]:
        """Returns the step's arguments that are no part of the action."""
        history, task = _history_key(step), self.task_argument()[0]
        names = {self._session_key(step), history}
        # A field called task_id may well be the move, as in a scheduler.
        if history or _is_object(step.arguments.get("action")):
            names.update(TASK_ID_KEYS)
        elif task in step.placed("query") or len(step.arguments.keys() - names) > 1:
            names.add(task)
        return names & step.arguments.keys()

    def _action(self, step: Operation) -> tuple[str | Literal[False] | None, Json]:
        """Returns where the action goes, and its schema if that is declared."""
        if not step.fields and _variants(step.body, self._document):
            return False, step.body
        left_out = {*self._context(step), *_OF_THE_PACKAGE, *step.placed("header"), *step.placed("path")}
        own = {name: schema for name, schema in step.arguments.items() if name not in left_out}
        if not own or (step.body and not step.fields):
            return None, {}
        required = [name for name in step.required if name in own]
        action = own.get("action")
        if action is not None and _is_typed(action, self._document) and set(required) <= {"action"}:
            return "action", action
        if action is not None and _is_object(action):
            if len(own) == 1:
                return "action", {}
            if "action" not in required:
                del own["action"]  # The server takes both forms, and declares the flat one's fields.
        kept = {key: step.body[key] for key in ("description", "additionalProperties") if key in step.body}
        return False, kept | {"type": "object", "properties": own, "required": required}

    def _grader(self) -> Operation | None:
        """Finds a route that grades the game as it stands, and so takes nothing but its session and its task."""
        stated = self._stated.grader
        if stated is False:
            return None
        if stated.path:
            return self._find(stated.path, (), ("GET", "POST"))
        for operation in self._operations(("grader", "grade", "score"), ("GET", "POST")):
            takes_more = operation.arguments.keys() - {*SESSION_KEYS, *TASK_KEYS}
            is_untyped = bool(operation.body) and not operation.fields
            names_a_game = not operation.arguments.keys().isdisjoint(SESSION_KEYS)
            plays_itself = _PLAYS_ITSELF.search(operation.words) and not names_a_game
            if not (takes_more or is_untyped or plays_itself):
                return operation
        return None

    def _find(self, path: str, names: tuple[str, ...], methods: tuple[Method, ...]) -> Operation | None:
        if not path:
            return next(self._operations(names, methods), None)
        described = as_object(self.paths.get(path))
        found = (self._operation(path, method) for method in (*methods, "PUT") if method.lower() in described)
        return next(found, None)

    def _operations(self, names: tuple[str, ...], methods: tuple[Method, ...]) -> Iterator[Operation]:
        """Yields those whose path ends in one of the names, arguments aside, with the shortest path first."""
        for name in names:
            for path in sorted(filter(is_plain_path, self.paths), key=len):
                parts = [part for part in path.split("/") if part and "{" not in part]
                if parts[-1:] == [name] and len(parts) <= 3:
                    described = as_object(self.paths[path])
                    yield from (self._operation(path, each) for each in methods if each.lower() in described)

    def _operation(self, path: str, method: Method) -> Operation:
        described = as_object(self.paths[path][method.lower()])
        content = as_object(as_object(described.get("requestBody")).get("content"))
        given = as_object(content.get("application/json")).get("schema")
        body = resolve(given, self._document)
        # A server that takes a wrapped action or a flat one is sent the wrapped one.
        wrappers = [
            each for each in _variants(body, self._document) if list(each["properties"]) == ["action"]
        ]
        body = wrappers[0] if wrappers else body
        if given is not None and not body:
            body = {"type": "object"}
        words = f"{described.get('summary', '')} {described.get('description', '')}"[:2000]
        parameters = [resolve(each, self._document) for each in as_list(described.get("parameters"))]
        return Operation(path, method, words, parameters, body, self._document)


def _history_key(step: Operation) -> str:
    """A list of actions beside the action is the game so far."""
    arguments = step.arguments
    lists = [name for name, schema in arguments.items() if schema.get("type") == "array"]
    return next(filter(_HISTORY.fullmatch, lists), "") if "action" in arguments else ""


def _variants(schema: Json, document: Json) -> list[Json]:
    choices = (resolve(each, document) for each in as_list(schema.get("anyOf") or schema.get("oneOf")))
    return [each for each in choices if as_object(each.get("properties"))]


def _is_typed(schema: Json, document: Json) -> bool:
    return bool(schema.get("properties") or _variants(schema, document))


def _is_object(schema: Json | None) -> bool:
    """A schema that names no type at all counts too."""
    if schema is None:
        return False
    return schema.get("type") == "object" or not schema.keys() & {"type", "enum", "anyOf", "oneOf", "const"}


def _self_contained(schema: Json, document: Json) -> Json:
    """Returns the schema with the components that it refers to under `$defs`."""
    components = as_object(as_object(document.get("components")).get("schemas"))
    wanted: list[str] = []

    def rewritten(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(rewritten, part))
        if not isinstance(part, dict):
            return part
        copy = {key: rewritten(value) for key, value in part.items() if key != "discriminator"}
        if isinstance(part.get("$ref"), str):
            name = copy.pop("$ref").removeprefix(_COMPONENTS)
            if name in components:
                wanted.append(name)
                copy["$ref"] = f"#/$defs/{name}"
        return copy

    result: Json = rewritten(schema)
    definitions: Json = {}
    while wanted:
        name = wanted.pop()
        if name not in definitions:
            definitions[name] = rewritten(components[name])
    return result | {"$defs": definitions} if definitions else result
