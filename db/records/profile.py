"""A profile says how an environment is shown to a model and how it is judged. docs/servers.md explains each field."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

Answer = Literal["tags", "boxed", "json", "code", "tools", "text"]
FieldPath = Annotated[str, Field(min_length=1, max_length=500)]
"""Names a field of an observation, with dots between the levels: `metadata.next_player`."""
MAX_TEMPLATE_LENGTH = 20_000
MAX_INSTRUCTIONS_LENGTH = 200_000


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True)

    @model_serializer(mode="wrap")
    def _without_defaults(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out defaults, so that a later release's field changes no stored profile or its hash."""
        defaults, fields = vars(type(self).model_construct()), type(self).model_fields
        changed = {
            fields[name].alias or name
            for name, value in vars(self).items()
            if name not in defaults or value != defaults[name]
        }
        return {name: value for name, value in write(self).items() if name in changed}


def column_in(value: Any) -> str | None:
    """Returns the column of a task file that a reset argument names, as in `{{ context }}`."""
    found = re.fullmatch(r"\{\{([^{}]+)\}\}", value.strip()) if isinstance(value, str) else None
    return found[1].strip() if found else None


class Grid(_Settings):
    """A field that is drawn as a board."""

    field: FieldPath
    columns: Annotated[int, Field(ge=1)] | FieldPath | None = None
    """For a flat list: how many there are, or the field that says so."""
    symbols: dict[str, str] = Field(default_factory=dict)
    """From a cell's value to what is drawn for it."""
    planes: list[str] = Field(default_factory=list)
    """For a flat list of one board of flags after another: what is drawn for each of those boards."""
    marks: dict[str, FieldPath] = Field(default_factory=dict)
    """From a symbol to the field that holds its position. A later one covers an earlier one."""
    positions: Literal["row,column", "column,row"] = "row,column"


class Route(_Settings):
    """One request to a plain-HTTP server, with the place of each argument that it takes."""

    path: str = Field(default="", max_length=500)
    """It may hold an argument, as in /games/{session_id}/step."""
    method: Literal["GET", "POST", "PUT"] = "POST"
    body: list[str] | None = None
    """None where the server does not say what it takes."""
    query: list[str] = Field(default_factory=list)
    headers: list[Annotated[str, Field(pattern=r"(?i)^(x-[a-z0-9_-]+|[a-z_-]+id)$")]] = Field(
        default_factory=list
    )
    """None of HTTP's own, such as Host, can be named."""
    fixed: dict[str, Any] = Field(default_factory=dict)
    """Fields that each body has."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """Reads "/step" and "GET /grader"."""
        if not isinstance(given, str):
            return given
        method, _, path = given.strip().rpartition(" ")
        return {"method": method.strip().upper() or "POST", "path": path}

    @field_validator("path")
    @classmethod
    def _stays_on_its_server(cls, path: str) -> str:
        if path and not is_plain_path(path):
            raise ValueError('a path looks like "/step". Name the arguments of its query in query = […]')
        return path

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"\{([\w-]+)\}", self.path)

    @property
    def names(self) -> list[str]:
        """The arguments that it is known to take."""
        return [*self.in_path, *self.query, *self.headers, *(self.body or ())]


def is_plain_path(path: str) -> bool:
    return bool(re.fullmatch(r"/[\w{}/.~-]{0,499}", path, re.ASCII)) and ".." not in path


class Dialect(_Settings):
    """How a server is spoken to. A profile states the parts that the server's schema does not give."""

    protocol: Literal["socket", "http", "openenv-0.1"] | None = None
    task_key: str = ""
    """The reset argument that chooses the task. This and the next two hold for a socket too."""
    task_ids: list[str] = Field(default_factory=list)
    """The tasks of a server that lists none."""
    check_tasks: bool = True
    """Whether a task must be seen to take effect."""
    default_task: str = ""
    """The one that the reset's schema names."""

    reset: Route = Route()
    step: Route = Route()
    state: Route = Route()
    tasks: Route = Route()
    grader: Route | Literal[False] = Route()
    trusts_grader: bool = False
    """A route that a profile names is not tried on a fresh game first."""

    wrap: str | Literal[False] | None = None
    """The key that the action goes under, or false for a flat body. None means unknown."""
    fields: dict[str, Any] = Field(default_factory=dict)
    """The action's fields, each with its choices, its type, a description or a JSON Schema."""
    session_key: str = ""
    history_key: str = ""
    """Where each step lists all earlier actions, for a server that keeps none."""
    token_header: str = Field(default="", pattern=r"^[A-Za-z0-9_-]*$")
    shared: bool | None = None
    """Whether all clients play one game. It is so unless it is known not to be."""

    observation: str = ""
    reward: str = ""
    done: str = ""
    """These three are paths in a reply."""

    def overruled_by(self, stated: "Dialect") -> "Dialect":
        merged = self.model_dump()
        for name, value in stated.model_dump().items():
            is_route = name != "fields" and isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if is_route else value
        return Dialect.model_validate(merged)


class Profile(_Settings):
    name: str = ""
    version: int = Field(default=0, ge=0, lt=2**31)
    """0 for one that is not saved in a database."""

    instructions: str = Field(default="", max_length=MAX_INSTRUCTIONS_LENGTH)
    goals: dict[str, str] = Field(default_factory=dict)
    """What each task asks, by its id."""
    observation: str = Field(default="", max_length=MAX_TEMPLATE_LENGTH)
    """A Jinja template over the observation's fields."""
    show: list[FieldPath] = Field(default_factory=list)
    hide: list[FieldPath] = Field(default_factory=list)
    history: int | None = Field(default=None, ge=0)
    """How many earlier turns are sent. None means all."""
    only_new: bool = False
    show_task: bool | None = None
    """By default, a task is shown if it is a sentence and not an id."""
    image: str = ""
    image_shape: str | list[int] = ""
    """For a flat list of pixels: its height, width and channels, or the field that holds them."""
    grid: Grid | None = None

    answer: Answer | None = None
    action_names: dict[str, str] = Field(default_factory=dict)
    final_answer: bool | None = None
    """Whether a reply with no call, or with no code, ends the episode. By default it does where there are tools."""

    success: str = ""
    """The filter that solved episodes match."""
    return_rule: str = Field(default="", alias="return", max_length=500)
    """How the return is made: "sum", "last", "max", "grade" or the path of a field in the last reply."""
    reset: dict[str, Any] = Field(default_factory=dict)
    max_steps: int | None = Field(default=None, ge=1, le=1_000_000)
    honours_seeds: bool | None = None
    """By default each run finds out."""
    volatile: list[FieldPath] = Field(default_factory=list)
    """Fields that differ between two plays of one game, such as a clock."""

    turn: str = ""
    """The field that says who is to move, where one server holds both sides."""
    seats: dict[str, str] = Field(default_factory=dict)
    """From each value of that field to a seat's name, in the order of play."""
    winner: str = ""
    """The field that names the winner as `turn` names a seat. Without one, a reward is the mover's."""

    dialect: Dialect | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.turn) != bool(self.seats) or (self.winner and not self.turn):
            raise ValueError(
                'turn and seats go together, as in turn = "player" and seats = {1 = "X", 2 = "O"}'
            )
        if self.seats and (len(self.seats) != 2 or len(set(filter(None, self.seats.values()))) != 2):
            raise ValueError("seats must give two different names")
        if self.only_new and self.history is not None:
            raise ValueError("only_new needs the whole history, so leave out one of only_new and history")
        names = [name.strip().casefold() for name in self.action_names.values()]
        if len(set(filter(None, names))) != len(names):
            raise ValueError("action_names must give each action a name of its own")
        if taken := {"seed", "task_id"} & {key for key, value in self.reset.items() if not column_in(value)}:
            raise ValueError(f"reset cannot hold '{min(taken)}', which each run sets")
        return self

    @property
    def title(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


def stated_dialect(profile: Profile) -> Dialect:
    """Returns a profile's `dialect`, with what its other settings say about the server's tasks."""
    dialect = profile.dialect or Dialect()
    # A task that the model is shown takes effect whatever the server does with it.
    checks = dialect.check_tasks and not profile.show_task
    return dialect.model_copy(
        update={"check_tasks": checks, "task_ids": dialect.task_ids or list(profile.goals)}
    )
