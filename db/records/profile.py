"""A profile says how an environment is shown to a model and how it is judged. docs/servers.md explains each field."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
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
    columns: int | None = Field(default=None, ge=1)
    """For a flat list."""
    symbols: dict[str, str] = Field(default_factory=dict)
    """From a cell's value to what is drawn for it."""
    planes: list[str] = Field(default_factory=list)
    """For a flat list of one board of flags after another: what is drawn for each of those boards."""
    marks: dict[str, FieldPath] = Field(default_factory=dict)
    """From a symbol to the field that holds its position. A later one covers an earlier one."""
    positions: Literal["row,column", "column,row"] = "row,column"


class Profile(_Settings):
    name: str = ""
    version: int = Field(default=0, ge=0, lt=2**31)
    """0 for one that is not saved in a database."""

    instructions: str = Field(default="", max_length=MAX_INSTRUCTIONS_LENGTH)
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
    """How the return is made: "sum", "last", "max" or the path of a field in the last reply."""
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
