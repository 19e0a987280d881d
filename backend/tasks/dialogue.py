"""One attempt's conversation with its simulated user: who speaks first, and what ends it."""

import re

from rollbook.backend.core.actions import USER_SAYS
from rollbook.backend.core.environment import Refused
from rollbook.backend.core.prompts import SIMULATED
from rollbook.backend.tasks.cells import folded
from rollbook.backend.tasks.users import OUT_OF_SCOPE, User, UserFault, UserTurn
from rollbook.db.jsontext import as_written
from rollbook.db.library.tasks import Task
from rollbook.db.records import Json, Message

ENDED_BY = "ended_by"
"""In the last observation and in an episode's metadata: what ended the conversation."""
MAX_TURNS, REPEATED = "max-turns", "repeated-request"
_LEAVES = "leaves"
"""In an observation: the user has spoken for the last time, and why."""
_OFFERS_MORE = re.compile(r"\belse\b|\b(?:further|other|more)\b", re.IGNORECASE)


class Dialogue:
    """Each method takes the observation that an earlier play stored there, if any, and then asks no model."""

    def __init__(self, user: User, task: Task, max_turns: int) -> None:
        self._user, self._task, self._max_turns = user, task, max_turns
        self.scenario = scenario_of(task)
        self._said: list[str] = []
        self._leaves = ""
        if not self.scenario:
            raise Refused(f"The task '{task.id}' has no scenario and no prompt to tell its simulated user.")

    def open(self, stored: Json | None) -> list[Message]:
        """Returns the agent's prompt."""
        *before, asked = self._task.messages
        if _opens_as_written(self._task):
            self._said.append(asked.content)
            return [*before, asked]
        if stored is None:
            text = self._ask().text
        else:
            shown = stored["task"]
            text = shown if isinstance(shown, str) else shown[-1]["content"]
        self._said.append(text)
        return [*before, Message(role="user", content=text, meta={SIMULATED: True})]

    @property
    def doubt(self) -> str:
        """Once the user has left: why a loss may not be the agent's."""
        if not self._said or len(self._said) % 2:
            return ""
        last = self._said[-1].rstrip("*_ \n")
        if last.endswith("?") and not _OFFERS_MORE.search(last[-120:]):
            return "The simulated user left, and did not answer the agent's last question."
        return ""

    def answer(self, text: str, has_acted: bool, stored: Json | None) -> Json:
        """Returns the observation after the agent's reply. `has_acted` says that its calls may have written."""
        self._said.append(text)
        try:
            seen = self._next(has_acted) if stored is None else stored
        except BaseException:
            self._said.pop()  # The reply may be given again, once the user's endpoint is back.
            raise
        if USER_SAYS in seen:
            self._said.append(seen[USER_SAYS])
            self._leaves = seen.get(_LEAVES, "")
        return seen

    def _next(self, has_acted: bool) -> Json:
        if self._leaves:
            return {ENDED_BY: self._leaves}
        if len(self._said) >= 2 * self._max_turns:
            return {ENDED_BY: MAX_TURNS}
        turn = self._ask()
        if not turn.text:
            return {ENDED_BY: turn.ends}
        # The agent would do it all again, and lose by that.
        if has_acted and folded(turn.text) == folded(self._said[0]):
            return {ENDED_BY: REPEATED}
        # Words beside a stop may be a confirmation, so the agent gets one more turn to act on them.
        return {USER_SAYS: turn.text} | ({_LEAVES: turn.ends} if turn.ends else {})

    def _ask(self) -> UserTurn:
        turn = self._user.reply(self.scenario, self._said, self._task.number)
        if turn.ends == OUT_OF_SCOPE:
            raise UserFault(
                "The simulated user gave up, since its scenario does not cover this.", OUT_OF_SCOPE
            )
        return turn


def scenario_of(task: Task) -> str:
    """Returns all that a task's user is told. With no scenario, that is its prompt."""
    wish = _as_prose(task.scenario) or task.messages[-1].content
    persona = _as_prose(task.columns.get("persona"))
    return f"Persona: {persona}\n\n{wish}" if persona and wish else wish


def _opens_as_written(task: Task) -> bool:
    """A prompt beside a scenario is the user's first turn. So is one that has images or earlier turns."""
    *before, asked = task.messages
    is_plain = not asked.images and all(message.role == "system" for message in before)
    return not is_plain or bool(asked.content and task.scenario)


def _as_prose(value: object) -> str:
    """Returns an object as a paragraph for each part that holds something, under its name."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(_as_prose, value)))
    if not isinstance(value, dict):
        return "" if value is None else as_written(value).strip()
    paragraphs = []
    for name, part in value.items():
        if text := _as_prose(part):
            title = "" if isinstance(part, dict) else f"{name.replace('_', ' ').capitalize()}: "
            paragraphs.append(title + text)
    return "\n\n".join(paragraphs)
