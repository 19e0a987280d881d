"""An environment behind an OpenEnv server."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from rollbook.backend.core.environment import EnvError, Refused, SessionLost, StepResult, Unreachable
from rollbook.backend.core.json_values import as_object, without_nulls
from rollbook.backend.openenv import discovery
from rollbook.backend.openenv.connections import Connection, Dropped, open_connection
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.backend.openenv.frames import read_result
from rollbook.backend.openenv.task_ids import TaskIds
from rollbook.db.errors import describe
from rollbook.db.records import EnvSpec, Json


class EnvClient:
    """Plays one episode at a time, over one connection that opens when it is first needed.

    `timeout` bounds each reply. Observations and states are plain dicts unless their types are given.
    Pass another client's `spec` to save looking it up again.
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
    ) -> None:
        self._endpoint = Endpoint(url, token, timeout, connect_timeout)
        self.url = self._endpoint.url
        self._ping_interval = ping_interval
        self._action_type = action_type
        self._observation_type = observation_type
        self._state_type = state_type
        self._spec = spec
        self._task_ids = TaskIds(self._endpoint)
        self._connection: Connection | None = None
        self._episode: Literal["none", "playing", "lost"] = "none"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def spec(self) -> EnvSpec:
        if self._spec is None:
            self._spec = discovery.fetch_spec(self._endpoint)
        return self._spec

    def connect(self) -> None:
        """Take a slot on the server, unless we hold one. Raises `ServerFull` or `Unreachable`."""
        self._connected()

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Any]:
        """A task is an id that the server lists, or SPLIT/INDEX. "3" is sent as 3 if the server lists the number."""
        self._episode = "none"
        task, *other_forms = self._task_ids.forms(task_id)
        try:
            reply = self._reset(without_nulls({"seed": seed}) | task | options)
        except EnvError as error:
            if not self._server_answered(error):
                # A server that was down could not list its tasks either.
                self._task_ids = TaskIds(self._endpoint)
                raise
            if not other_forms:
                raise
            [task] = other_forms
            try:
                reply = self._reset(without_nulls({"seed": seed}) | task | options)
            except EnvError as second:
                raise type(second)(f"With the task as text: {error} With it as a number: {second}") from None
        if other_forms:
            self._task_ids.note_taken(task)
        return self._read(reply)

    def step(self, action: Json | BaseModel) -> StepResult[Any]:
        # Servers take steps before a reset and after the end, and answer them with nonsense.
        if self._episode == "none":
            raise Refused("No episode is in play. Reset first.")
        return self._read(self._playing().call("step", self._write(action)))

    def state(self) -> Any:
        """The server's view of the episode. It may give the answer away, so keep it out of prompts."""
        connection = self._connected() if self._episode == "none" else self._playing()
        state = connection.call("state")
        return state if self._state_type is None else _as_model(self._state_type, state)

    def get_tasks(self) -> list[Any]:
        return [task for tasks in discovery.tasks_by_split(self._endpoint).values() for task in tasks]

    def get_splits(self) -> dict[str, int]:
        """The Task API's splits, each with its number of tasks."""
        return {split: self._task_ids.split_size(split) or 0 for split in self._task_ids.splits()}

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

    def _reset(self, arguments: Json) -> Json:
        earlier = self._connection
        try:
            return self._connected().call("reset", arguments)
        except Dropped:
            # A socket that died while it was idle may show it only now. No episode is lost with it.
            if self._connection is not earlier:
                raise
            return self._connected().call("reset", arguments)

    def _server_answered(self, error: EnvError) -> bool:
        """False for a timeout or a lost connection, which say nothing about the request."""
        return (
            not isinstance(error, Unreachable) and self._connection is not None and self._connection.is_open
        )

    def _connected(self) -> Connection:
        if self._connection is None or not self._connection.is_open:
            self._disconnect()
            self._connection = open_connection(self._endpoint, self._ping_interval)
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

    def _read(self, reply: Json) -> StepResult[Any]:
        result: StepResult[Any] = read_result(reply)
        self._episode = "none" if result.done else "playing"
        if self._observation_type is not None:
            result.observation = _typed_observation(self._observation_type, result)
        return result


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
