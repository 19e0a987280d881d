"""Agents for the shop's tasks that make faults on purpose."""

import random

from rollbook.backend.core.template import Template
from rollbook.backend.envs.shop.policies import Skill, reply
from rollbook.backend.llm.conversation import Conversation
from rollbook.db.records import Message, PolicySpec

FAULT = "fault"
_MISREAD = "I'll go by the figures that I remember."


class Faulty:
    """Each fault loses the episode: a wrong answer, a wrong sum, or a remark after which any of these misreads."""

    instant = True

    def __init__(self, name, rate=0.0, always=False):
        self.spec, self._rate, self._always = PolicySpec(name=name), rate, always

    def start(self, env, seed):
        chance = random.Random(seed)

        def speak(messages):
            right = reply(Skill(), seed, messages)
            is_last_chance = self._always and not right.tool_calls
            if any(said.content == _MISREAD for said in messages):
                return reply(Skill(slip=1), seed, messages)
            has_erred = self._always and any(FAULT in said.meta for said in messages)
            if has_erred or (chance.random() >= self._rate and not is_last_chance):
                return right
            wrong = _spoiled(right, seed, messages)
            wrong.meta[FAULT] = True
            return wrong

        return Conversation(Template(env), speak)


def _spoiled(right, seed, messages):
    if not right.tool_calls:
        return Message(role="assistant", content="It is -1.")
    if right.tool_calls[0].name == "calculate":
        return reply(Skill(slip=1), seed, messages)
    return reply(Skill(typo=1), seed, messages).model_copy(update={"content": _MISREAD})


def planted_step(episode):
    return next(at for at, step in enumerate(episode.steps) if FAULT in episode.messages[step.message].meta)


planter = Faulty("planter", 0.15, always=True)
flawless = Faulty("flawless")
erring = Faulty("erring", 0.1)


class Sloppy:
    """Mistypes its first lookup wherever it takes over, and is flawless afterwards."""

    spec = PolicySpec(name="sloppy")

    def start(self, env, seed):
        skills = iter([Skill(typo=1)])
        return Conversation(Template(env), lambda messages: reply(next(skills, Skill()), seed, messages))


sloppy = Sloppy()
