"""The one Episode type that runs, people and importers produce, and that everything else reads."""

import operator
import time
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from rollbook.db.records.profile import Dialect, Profile

Json = dict[str, Any]
Status = Literal["running", "finished", "truncated", "error"]
Label = Literal["good", "bad", "unsure"]
Mark = Literal["skip", "keep"]
Source = Literal["person", "model"]
Fault = Literal["environment", "policy", "answer", "context", "reward", "replay", "grader", "user"]
OWN_FAULTS = ("answer", "context")
"""The model gave no readable answer, or overflowed its context. Any other fault is the machinery's."""
Branch = Literal["subagent", "handoff", "compaction", "continuation", "side", "probe", "repair"]
LINE_BRANCHES = ("handoff", "compaction", "continuation")
"""The branches that carry on their parent's conversation. The last of them has the try's final answer."""
WORKING_BRANCHES = (*LINE_BRANCHES, "subagent")
"""The branches that are parts of their parent's try, and share its outcome. A side request does not."""
REPAIR_BRANCHES = ("probe", "repair")
"""The branches that a repair plays. They share their parent's luck, so they are no sample of anything."""
SAVED_MODEL = "saved_model"
"""In a policy's settings: the title, as in student@2, of the saved model that played."""
TRAINING_SEED = "training_seed"
"""Beside it: the seed that the weights which played were trained with."""
MAX_INTEGER = 2**63 - 1
MAX_EPISODE_BYTES = 256 * 2**20


def _is_none(value: object) -> bool:
    return value is None


# Fields that came after 0.1.0 are written only where they hold something, so older episodes export unchanged.
def _optional() -> Any:
    return Field(default=None, exclude_if=_is_none)


def _optional_many(kind: type) -> Any:
    return Field(default_factory=kind, exclude_if=operator.not_)


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants", defer_build=True)


class Tool(Record):
    """A function that a policy may call. `parameters` is a JSON Schema."""

    # Other keys of a definition, such as `strict`, are kept and exported.
    model_config = ConfigDict(extra="allow")

    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)


class Seat(Record):
    """What differs between the two players of a game."""

    instructions: str = ""
    action_schema: Json = Field(default_factory=dict)
    default_policy: str = "random"


class TaskSpec(Record):
    """The stored tasks that an environment plays, and how they are graded."""

    model_config = ConfigDict(frozen=True)

    key: str
    graders: list[str] = Field(default_factory=list)
    rubric: str = ""
    user: str | None = _optional()
    """The simulated user. With one, a reply that calls no tool is said to that user, and is no final answer."""
    max_turns: int | None = _optional()
    shared: list[str] = _optional_many(list)
    """The tools whose state outlives an attempt. No call of theirs is sent twice."""


class EnvSpec(Record):
    """What an environment says about itself. Stored with its episodes, so they export the same for ever."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(min_length=1)
    version: str = ""
    description: str = ""
    instructions: str = ""
    """The rules, as a model is told them."""
    action_schema: Json = Field(default_factory=dict)
    observation_schema: Json = Field(default_factory=dict)
    tools: list[Tool] = Field(default_factory=list)
    """For tool-style environments, whose actions are `{"tool_name": …, "arguments": …}`."""
    tasks: list[str] = Field(default_factory=list)
    max_steps: int | None = None
    text_field: str | None = None
    """The observation field that holds all a model needs. Without one, a model sees every field."""
    situation: list[str] = Field(default_factory=list)
    """The observation fields that decide what the best action is. Empty means all."""
    hidden_chance: bool | None = None
    """Whether the seed decides more than the first observation shows. None means unknown."""
    judges: bool | None = _optional()
    """True if it says whether each game was solved, so that one which the model fails to finish is a loss."""
    forfeit_return: float | None = _optional()
    """The return of a model that gives no usable answer. Where losing costs something, 0 would flatter it."""
    seats: dict[str, Seat] = Field(default_factory=dict)
    """For a two-player game, in the order of play. `backend/play/sides.py` says what it must send."""
    profile: Profile | None = _optional()
    """The user's, and never the environment's own word."""
    honours_seeds: bool | None = _optional()
    """False where a server was seen to play one seed in two ways."""
    task_set: TaskSpec | None = _optional()
    """Its first observation then has the prompt in `task`, and the environment is `Graded`."""
    goals: dict[str, str] = _optional_many(dict)
    """What each task asks, by its id. That of the default task is under ""."""
    withheld: list[str] = _optional_many(list)
    """Patterns for the names of fields that give the answer away. No model is shown those."""
    dialect: Dialect | None = _optional()
    """How its server is spoken to, if that is over plain HTTP."""

    def for_seat(self, name: str) -> "EnvSpec":
        """The game as one of its players knows it."""
        seat = self.seats[name]
        own = {"instructions": seat.instructions, "action_schema": seat.action_schema, "seats": {}}
        return self.model_copy(update=own)


class PolicySpec(Record):
    """Who played. `settings` never holds a secret."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(min_length=1)
    version: str = ""
    settings: Json = Field(default_factory=dict)


class ToolCall(Record):
    id: str = ""
    name: str
    arguments: Json | str = Field(default_factory=dict)
    """A string only where the model's text was not a JSON object."""
    provider_state: Json = _optional_many(dict)
    """What the model's API wants sent back with this call, such as a signature."""


class Image(Record):
    url: str
    """A `data:image/…;base64,…` URL. Any other URL is kept as it is, and never fetched."""
    at: int = Field(default=0, ge=0)
    """How many characters of its message's `content` come before it."""


class Unread(Record):
    """A part of an imported record that was not understood, and so is in no training row."""

    what: str
    """As in "a part of type 'audio'". Episodes are counted by it, so it holds no position or value."""
    value: Any = _optional()
    """The part itself, unless `meta` holds it."""
    needed: bool = False
    """Whether a model that is trained without it would learn something false."""


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: str = ""
    name: str = ""
    masked: bool = False
    """An assistant turn that is context only, such as a failed try. Never a training target."""
    meta: Json = Field(default_factory=dict)
    images: list[Image] = _optional_many(list)
    failed: bool | None = _optional()
    """For a tool's result: whether the call failed. None means unknown."""
    provider_state: Json = _optional_many(dict)
    """What the model's API wants sent back with this turn, such as signed reasoning."""
    unread: list[Unread] = _optional_many(list)
    resent: bool | None = _optional()
    """True for a client's changed copy of earlier history. It is context for later replies, and no new turn."""
    context: list[tuple[int, int]] | None = _optional()
    """For a reply that was not sent all the messages before it: the start and stop of each run that it was sent."""
    offered: list[str] | None = _optional()
    """For a reply that was not offered all of its episode's tools: the names of those that it was offered."""
    reply_schema: Json | None = _optional()
    """For a reply whose request asked for JSON that fits a schema: that JSON Schema."""


class Step(Record):
    """One action, with the observation from before it and the reward after it."""

    observation: Json | None = None
    action: Json
    reward: FiniteFloat | None = None
    done: bool = False
    message: int | None = None
    """Where a model played: the index in `Episode.messages` of the turn that gave this action."""
    info: Json = _optional_many(dict)
    """What the environment said beside the reward, such as its reason. It is for reviewers, and no player sees it."""


class Score(Record):
    """What one scorer made of an episode."""

    value: FiniteFloat | None
    """None where the scorer failed, which is no zero."""
    scorer: str = ""
    explanation: str = ""
    extracted: str | None = _optional()
    """The part of the answer that was judged."""
    doubt: str | None = _optional()
    """Why a person might judge otherwise, such as a rival answer in the reply."""
    first_opinion: FiniteFloat | None = _optional()
    """The grader's own value, where `value` is a model's second opinion."""


class Change(Record):
    """One part of the tools' state that an attempt changed. None stands for absent."""

    path: list[str]
    before: Any = None
    after: Any = None


class Usage(Record):
    """What a model's episode took, as its provider counted it. Times are seconds since 1970."""

    prompt_tokens: int | None = Field(default=None, ge=0, le=MAX_INTEGER)
    completion_tokens: int | None = Field(default=None, ge=0, le=MAX_INTEGER)
    started_at: FiniteFloat | None = None
    ended_at: FiniteFloat | None = None
    outside_id: str | None = None
    """What another system calls this episode, such as a session's id."""
    cost: FiniteFloat | None = _optional()
    """In dollars, at the price that its model had when it played."""


class Episode(Record):
    id: int | None = None
    env_spec: EnvSpec
    policy_spec: PolicySpec

    reset: Json = Field(default_factory=dict)
    """The reset arguments, which alone decide the start."""
    task: str | None = None
    seed: int | None = Field(default=None, ge=0, le=MAX_INTEGER)
    instance: str = ""
    """The exact problem, as its environment or its file names it."""
    family: str = ""
    """Its environment's name for related instances, which a split keeps on one side."""
    task_key: str = Field(default="", exclude=True)
    """Equal for the tries at one task. An episode that has none gets it from `identity.py` as it is stored."""
    task_source: str | None = Field(default=None, exclude=True)
    """While it is imported: stands for the file, benchmark or name within which its `instance` is an id."""

    policy_seed: int | None = None
    train_step: int | None = None
    seat: str = ""
    match: str | None = None

    run: int | None = None
    run_index: int | None = None
    attempt: int = 0
    parent: int | None = None
    fork_step: int | None = None
    root: int | None = Field(default=None, exclude=True)
    """For a stored working part: its try's root, whose outcome and label it has unless it has its own."""

    steps: list[Step] = Field(default_factory=list)
    final_observation: Json | None = None
    messages: list[Message] = Field(default_factory=list)
    tools: list[Tool] = Field(default_factory=list)

    status: Status = "finished"
    error: str | None = None
    success: bool | None = None
    """The outcome: by its rule, or else by its environment, or else False for the model's own failure.

    None means unjudged or void. It is never guessed from a reward.
    """
    total_reward: FiniteFloat | None = None
    """The return. None when no reward was ever given."""
    meta: Json = Field(default_factory=dict)
    created_at: float = Field(default_factory=time.time)
    label: Label | None = None
    """The effective label when the episode was read. Labels are stored apart, as judgements."""
    marks: dict[int, Mark] = Field(default_factory=dict)
    """The effective marks, by step. They too are derived from judgements."""

    scores: dict[str, Score] = _optional_many(dict)
    """By name. They stand beside the return, and do not change it."""
    reference: Any = _optional()
    """The task's right answer, for reviewers and judges. No player is shown it."""
    scenario: str | None = _optional()
    """What its simulated user was told. No player is shown it."""
    state: Any = _optional()
    """The state that its tools were left in, if they tell it."""
    changes: list[Change] = _optional_many(list)
    """How that state differs from the one that it began with."""
    usage: Usage | None = _optional()
    branch: Branch | None = _optional()
    """How its conversation comes from its parent's. A person's fork has none."""
    step_limit: int | None = _optional()
    """The limit that it was played under, unless that was its environment's own."""
    extra_try: bool | None = _optional()
    """True if it was played only because earlier attempts had failed. Such a try is in no mean."""

    return_rule: str | None = _optional()
    """The rule that makes its return, if it was given another than the one that it was stored under."""
    first_return: FiniteFloat | None = _optional()
    """The return that it had before it was given `return_rule`."""

    unread: list[Unread] = _optional_many(list)
    """Those that belong to no one message."""

    success_rule: str | None = _optional()
    """The filter that judges it, once it is stored."""
    env_success: bool | None = _optional()
    """Its environment's verdict, where a rule or a fault has put that aside."""
    fault: Fault | None = _optional()
    """What is to blame for its `error`."""
    arena: str | None = _optional()
    """Where its match is rated."""
    winner: str | None = _optional()
    """The seat that won its match."""
    trial: int | None = _optional()
    """The version of a prompt that it was played to try out."""

    @property
    def env(self) -> str:
        return self.env_spec.name

    @property
    def policy(self) -> str:
        return self.policy_spec.name


class Judgement(Record):
    """What a reviewer said about an episode or one of its steps."""

    kind: Literal["label", "mark", "tag", "note", "pick", "answer"]
    value: str = ""
    step: int | None = None
    note: str = ""
    reviewer: str
    source: Source = "person"
    created_at: float = Field(default_factory=time.time)
    undone_at: float | None = None
    rubric: str | None = _optional()
    """The name and version, as in `support@2`, of the rubric that asked for it."""
    question: str | None = _optional()
    quote: str | None = _optional()
    """The words of the episode that a model's answer rests on. They were found at `step`."""
