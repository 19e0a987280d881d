"""An environment behind a server, whether that is built on the openenv package or written by hand."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from rollbook.backend.core.environment import EnvError, Refused, SessionLost, StepResult, Unreachable
from rollbook.backend.core.json_values import as_object, without_nulls
from rollbook.backend.openenv import discovery, task_lists
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.backend.openenv.http_connection import HttpConnection
from rollbook.backend.openenv.socket_connection import Dropped, open_socket
from rollbook.backend.openenv.task_ids import TaskIds
from rollbook.backend.openenv.task_starter import Connection, TaskStarter
from rollbook.db.errors import ProfileError, describe
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Dialect


class EnvClient:
    """Plays one episode at a time, over one connection that opens when it is first needed.

    `timeout` bounds each reply. Observations and states are plain dicts unless their types are given.
    Pass another client's `spec` to save looking it up again. `dialect` is a profile's table of that name.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        timeout: float = 60.0,
        connect_timeout: float = 10.0,
        ping_interval: float | None = 20.0,
        action_type: type[BaseModel] | None = None,
        observation_type: type[BaseModel] | None = None,
        state_type: type[BaseModel] | None = None,
        spec: EnvSpec | None = None,
        dialect: Dialect | Json | None = None,
    ) -> None:
        self._endpoint = Endpoint(url, token, timeout, connect_timeout)
        self.url = self._endpoint.url
        self._ping_interval = ping_interval
        self._action_type = action_type
        self._observation_type = observation_type
        self._state_type = state_type
        self._spec = spec
        self._stated = _as_dialect(dialect)
        self._discovery = discovery.Discovery(self._endpoint, self._stated)
        self._starter: TaskStarter | None = None
        self._connection: Connection | None = None
        self._episode: Literal["none", "playing", "lost"] = "none"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def spec(self) -> EnvSpec:
        if self._spec is None:
            self._spec = self._discovery.spec()
        return self._spec

    def connect(self) -> None:
        """Take a slot on the server, unless we hold one. Raises `ServerFull` or `Unreachable`."""
        self._connected()

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Any]:
        """A task is an id that the server lists, or SPLIT/INDEX. Raises `Refused` unless it is seen to take effect."""
        self._episode = "none"
        arguments = without_nulls({"seed": seed}) | options
        if task_id is None:
            return self._read(self._reset(arguments))
        try:
            return self._read(self._task_starter().start(task_id, arguments, self._reset, self._connected))
        except (Unreachable, SessionLost):
            self._starter = None  # A server that was down could not list its tasks either.
            raise

    def step(self, action: Json | BaseModel) -> StepResult[Any]:
        # Servers take steps before a reset and after the end, and answer them with nonsense.
        if self._episode == "none":
            raise Refused("No episode is in play. Reset first.")
        return self._read(self._playing().step(self._write(action)))

    def state(self) -> Any:
        """The server's view of the episode. It may give the answer away, so keep it out of prompts."""
        connection = self._connected() if self._episode == "none" else self._playing()
        state = connection.state()
        return state if self._state_type is None else _as_model(self._state_type, state)

    def get_tasks(self) -> list[Any]:
        by_split = task_lists.tasks_by_split(self._endpoint, self._dialect())
        return [task for tasks in by_split.values() for task in tasks]

    def get_splits(self) -> dict[str, int]:
        """The Task API's splits, each with its number of tasks."""
        ids = TaskIds(self._endpoint, None)
        return {split: ids.split_size(split) or 0 for split in ids.splits()}

    def get_metrics(self) -> Json:
        return as_object(self._endpoint.optional("/metrics"))

    def get_health(self) -> Json:
        return discovery.fetch_health(self._endpoint)

    def get_schema(self) -> Json:
        return as_object(self._endpoint.optional("/schema"))

    def interrupt(self) -> None:
        """Drop the socket, from any thread. A call that waits on it fails, and the episode is lost."""
        if connection := self._connection:
            connection.interrupt()

    def close(self) -> None:
        """Free the slot. A later reset takes a new one."""
        self._disconnect()
        self._episode = "none"
        self._endpoint.close()

    def _dialect(self) -> Dialect | None:
        return self._discovery.dialect if self._spec is None else self._spec.dialect

    def _task_starter(self) -> TaskStarter:
        if self._starter is None:
            dialect = self._dialect()
            ids = TaskIds(self._endpoint, dialect)
            known = self.spec.tasks if dialect or self._spec else self._stated.task_ids
            self._starter = TaskStarter(ids, dialect or self._stated, known)
        return self._starter

    def _reset(self, arguments: Json) -> StepResult[Json]:
        earlier = self._connection
        try:
            return self._connected().reset(arguments)
        except Dropped:
            # A socket that died while it was idle may show it only now. No episode is lost with it.
            if self._connection is not earlier:
                raise
            return self._connected().reset(arguments)

    def _connected(self) -> Connection:
        if self._connection is None or not self._connection.is_open:
            self._disconnect()
            if dialect := self._dialect():
                self._connection = HttpConnection(self._endpoint, dialect)
            else:
                self._connection = open_socket(self._endpoint, self._ping_interval)
        return self._connection

    def _playing(self) -> Connection:
        """The connection that holds the episode. A new one would hold a fresh game."""
        if self._episode == "lost" or self._connection is None or not self._connection.is_open:
            raise SessionLost(
                "The connection to the server was lost, and the episode with it. Reset to go on."
            )
        return self._connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if self._episode == "playing":
            self._episode = "lost"
        if connection is not None:
            connection.close()

    def _write(self, action: Json | BaseModel) -> Json:
        if self._action_type is not None and not isinstance(action, BaseModel):
            try:
                action = self._action_type.model_validate(action)
            except ValidationError as error:
                name = self._action_type.__name__
                raise Refused(f"The action is not a valid {name} ({describe(error)}).") from None
        if isinstance(action, BaseModel):
            return action.model_dump(mode="json", by_alias=True, exclude_none=True)
        if not isinstance(action, dict):
            raise Refused(f"An action must be a dict or a Pydantic model, not a {type(action).__name__}.")
        return without_nulls(action)

    def _read(self, result: StepResult[Any]) -> StepResult[Any]:
        self._episode = "none" if result.done else "playing"
        if self._observation_type is not None:
            result.observation = _typed_observation(self._observation_type, result)
        return result


def _as_dialect(given: Dialect | Json | None) -> Dialect:
    try:
        return Dialect.model_validate(given or {})
    except ValidationError as error:
        raise ProfileError(f"The dialect cannot be used ({describe(error)}).") from None


def _typed_observation(model: type[BaseModel], result: StepResult[Json]) -> BaseModel:
    beside: Json = {"done": result.done, "reward": result.reward}
    if model.model_config.get("extra") != "allow":
        beside = {key: value for key, value in beside.items() if key in model.model_fields}
    if result.reward is None and (field := model.model_fields.get("reward")) and not field.is_required():
        del beside["reward"]  # The default stands, since the field may not take a null.
    return _as_model(model, beside | result.observation)


def _as_model(model: type[BaseModel], fields: Json) -> BaseModel:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise EnvError(
            f"The server's reply is not a valid {model.__name__} ({describe(error)}). "
            "Compare the type with the server's schema."
        ) from None
