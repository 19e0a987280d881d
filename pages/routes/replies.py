"""What the routes answer. A field that is not given is left out of the JSON.

What came from an environment, a model or a file is `Json`, and is sent exactly as it was stored.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rollbook.db.records import Json

Number = int | float


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Stored(Reply):
    """It names the fields that pages rely on. The others pass, as the commands' JSON has them."""

    model_config = ConfigDict(extra="allow")


def as_json(reply: object) -> Any:
    """Not `model_dump`, which would copy every observation, and refuses one that is deeply nested."""
    if isinstance(reply, Reply):
        given = {
            field.alias or name: as_json(getattr(reply, name))
            for name, field in type(reply).model_fields.items()
            if name in reply.model_fields_set
        }
        return given | (reply.model_extra or {})
    if isinstance(reply, list) and reply and isinstance(reply[0], Reply):
        return list(map(as_json, reply))
    return reply


class Line(Stored):
    """An episode in a list or a tree."""

    id: int
    env: str
    policy: str
    task: str | None
    status: str
    success: bool | None
    label: str | None
    total: Number | None = Field(alias="return")
    steps: int
    tokens: int
    prompt: str | None
    branch: str | None
    parent: int | None
    root: int | None
    parts: int = 0
    depth: int = 0
    votes: list[tuple[str, str]] = []
    """Each person's label, for a list that shows only the reviewer's own."""


class Standing(Reply):
    """What has been said of an episode. It is empty after an act on many."""

    label: str | None = None
    marks: dict[str, str] = {}
    judgements: list[Json] = []
    labels: dict[int, str | None] = {}
    """Of each part, where its try has several."""


class Judged(Standing):
    episodes: int


class Undone(Standing):
    said: str
    undone: Json | None = None


class Replay(Stored):
    id: int
    env: str
    policy: str
    status: str
    steps: list[Json]
    messages: list[Json]
    step_messages: list[int | None]
    judgements: list[Json]
    parent_deleted: bool
    forks: list[int]
    tree: list[Line] = []


class States(Reply):
    state: Any
    expected: Any


class Rival(Reply):
    id: int
    difference: int | None
    picks: list[Json]


class Question(Stored):
    name: str
    text: str
    options: list[str]
    takes: str
    low: float | None
    high: float | None


class Rubric(Reply):
    title: str
    instructions: str
    questions: list[Question]


class Live(Reply):
    is_live: bool
    changes: str


class Pointers(Reply):
    words: list[str]
    findings: list[str]
    tools: list[str]
    has: list[str]


class Suggestion(Reply):
    text: str
    about: str


class FilterReading(Reply):
    clauses: list[str]
    """Empty for a filter with a fault."""
    word: str
    """The end of the typed text, which a suggestion replaces."""
    suggestions: list[Suggestion]


class Selection(Reply):
    where: str
    total: int
    tries: int = 0
    below: int = 0


class Tries(Reply):
    episodes: int
    tries: int


class Facets(Reply):
    facets: dict[str, list[tuple[str, int]]]
    returns: list[tuple[Number, Number, int]]
    saved: list[tuple[str, str]]


class Receipt(Reply):
    """It is empty until its download has ended."""

    error: str = ""
    rows: int = 0
    left_out: dict[str, int] = {}
    cleaned: dict[str, int] = {}
    warnings: list[str] = []


class RepairProgress(Reply):
    active: bool
    status: str = ""
    said: str = ""
    branches: int = 0


class RepairOffer(Reply):
    policies: list[str]
    tools: str
    """The question to agree to, where a branch calls the user's tools."""
    active: bool


class Forked(Reply):
    was: Json
    words: Json | None
    takes_text: bool
    total: Number | None = Field(alias="return")
    pairs: bool
    policies: list[str]


class GameView(Reply):
    observation: Json | None
    grid: Json | None
    controls: Json | None
    instructions: str
    count: int
    steps: list[Json]
    total: Number | None = Field(alias="return")
    moved: bool
    over: bool
    checkpoint: int | None
    stored: int | None
    player: str
    seed: int | None
    seat: str
    status: str
    error: str | None
    fork: Forked | None = None
    task: str | None = None
    """It and the rest are given in a task."""
    has_user: bool = False
    awaits_grader: bool = False
    messages: list[Json] = []
    replay: Json | None = None


class NoServer(Reply):
    unreachable: str


class UnfinishedGame(Stored):
    id: int
    steps: int


class MessageToEdit(Reply):
    before: list[Json]
    message: Json
    pairs: bool
