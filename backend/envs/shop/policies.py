"""Scripted agents of different skill. Like a model, they know only the prompt and the results of calls."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.core.template import Template
from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.shop.notes import Call, Missing, Notes
from rollbook.backend.envs.shop.questions import Question, read_question
from rollbook.backend.envs.shop.solutions import Solution, solve
from rollbook.backend.llm.conversation import Conversation
from rollbook.db.records import EnvSpec, Message, PolicySpec, ToolCall

TOOLS = frozenset({"list_orders", "get_order", "get_product", "get_supplier", "calculate"})
_ONLY_SHOP = "The scripted agents play only the shop's own tasks. Run `shop`, or choose another policy."
_DOUBTS = ("Let me check that again.", "I want to be sure of that result.", "I'll run that once more.")


class Skill(NamedTuple):
    """The chance of each kind of fault. `Skill()` makes none."""

    typo: float = 0.0
    """Of mistyping the id in a lookup."""
    repeat: float = 0.0
    """Of making the last call again."""
    stuck: float = 0.0
    """Of making it a third time. Unless this is 0, each further repeat is likelier than the last."""
    slip: float = 0.0
    """Of a wrong calculation."""


def reply(skill: Skill, seed: int, messages: Sequence[Message]) -> Message:
    """The next turn. It keeps no state, so it can go on from any stored conversation."""
    question, notes = _question(messages), Notes(messages)
    chance = Chance(f"{seed}:{len(messages)}")
    if notes.made and notes.made[-1].result is not None:
        repeats = notes.repeats()
        if chance.happens(skill.stuck ** (1 / repeats**2) if repeats else skill.repeat):
            return calling(chance.pick(_DOUBTS), notes.made[-1].call)
    try:
        solution = solve(question, notes)
    except Missing as missing:
        return look_up(missing, notes, skill, chance)
    if (result := _calculated(solution, notes)) is not None:
        return Message(role="assistant", content=solution.answer.format(result))
    slips = solution.slips if chance.happens(skill.slip) else []
    expression = chance.pick(slips or [solution.expression])
    return calling(solution.remark, Call("calculate", {"expression": expression}))


def _question(messages: Sequence[Message]) -> Question:
    for said in reversed(messages):
        if said.role == "user" and (question := read_question(said.content)):
            return question
    raise CannotPlay(f"This prompt is not a shop task. {_ONLY_SHOP}")


def look_up(missing: Missing, notes: Notes, skill: Skill, chance: Chance) -> Message:
    call, remark = missing.call, missing.remark
    if notes.failures(call) > 1:
        return Message(role="assistant", content=f"I cannot answer, because {call.tool} keeps failing.")
    if notes.made and notes.made[-1].result is None:
        remark = f"That call failed. {remark}"
    if isinstance(call.arguments, dict) and chance.happens(skill.typo):
        call = Call(call.tool, {name: _mistyped(key, chance) for name, key in call.arguments.items()})
    return calling(remark, call)


def _mistyped(key: str, chance: Chance) -> str:
    """Never another record's id, so the call fails where the agent can see it."""
    return chance.pick([key[:-1], key + key[-1], key.replace("-", ""), key.rpartition("-")[2]])


def _calculated(solution: Solution, notes: Notes) -> float | None:
    """The result of the last try at the whole sum. A slip is believed, so it is the step that loses the episode.

    Any other calculation may be someone's partial sum, and is passed over.
    """
    tries = [Call("calculate", {"expression": each}) for each in (solution.expression, *solution.slips)]
    for made in reversed(notes.made):
        if made.call in tries and isinstance(made.result, int | float):
            return made.result
    return None


def calling(remark: str, call: Call) -> Message:
    made = ToolCall(name=call.tool, arguments=call.arguments)
    return Message(role="assistant", content=remark, tool_calls=[made])


class Scripted:
    spec: PolicySpec
    skill: Skill
    instant = True

    def start(self, env: EnvSpec, seed: int) -> Conversation:
        if not TOOLS.issubset(tool.name for tool in env.tools):
            raise CannotPlay(f"{env.name} does not have the shop's tools. {_ONLY_SHOP}")
        return Conversation(Template(env), partial(reply, self.skill, seed))


class Careful(Scripted):
    spec = PolicySpec(name="scripted-careful", settings={"scripted": True})
    skill = Skill(typo=0.04, repeat=0.02, stuck=0.1, slip=0.1)


class Hasty(Scripted):
    spec = PolicySpec(name="scripted-hasty", settings={"scripted": True})
    skill = Skill(typo=0.18, repeat=0.03, stuck=0.3, slip=0.39)


class Confused(Scripted):
    spec = PolicySpec(name="scripted-confused", settings={"scripted": True})
    skill = Skill(typo=0.2, repeat=0.16, stuck=0.6, slip=0.5)
