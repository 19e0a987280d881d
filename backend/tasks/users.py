"""Simulated users. Each is told a task's scenario, and sees only what the agent says to it."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rollbook.backend.core.environment import EnvError
from rollbook.backend.core.options import worded
from rollbook.backend.core.policy import CannotPlay, PolicyError
from rollbook.backend.core.registry import load_object
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.tasks.cells import folded
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json, Message

STOP, TRANSFER, OUT_OF_SCOPE = "stop", "transfer", "out-of-scope"
SCRIPTED = "scripted"
"""The customer of the built-in shop-desk."""
GREETING = "Hello. How can I help you?"
"""It gives the user's model a turn to answer. The agent never said it, so it is in no episode."""

_ROLE = "You play a person who has turned to an assistant for help."
_INSTRUCTIONS = f"""{_ROLE} Write only that person's next message, in plain words, \
and never the assistant's.

- Keep to the scenario below. The assistant cannot see it.
- Say first what you want. Give a detail, such as a name or a number, when you are asked for it.
- Invent nothing. If the scenario does not hold what you are asked, say that you do not know.
- Your earlier messages are in this conversation. Do not ask again for something that has been done.
- When the assistant asks you to confirm, answer, and wait until it says that it has acted.

End the conversation with one of these, alone in its message:
###STOP### once all that you wanted is done, or the assistant will not do it.
###TRANSFER### once you have been handed over to someone else.
###OUT-OF-SCOPE### only if the scenario gives you no way at all to go on.

<scenario>
{{}}
</scenario>"""
_MARKER = re.compile(r"[*`]*#{2,} ?(STOP|DONE|TRANSFER|OUT[-_ ]OF[-_ ]SCOPE) ?#{2,}[*`]*\.?", re.IGNORECASE)
_ADDRESSES_THE_USER = re.compile(r"\b(?:You|Your)\b")
_AGENTS_TURN = re.compile(r"(?:^|[.?!] )[*\s]{0,4}(?:Assistant|Agent)\*{0,2}:", re.MULTILINE)
_OWN_LABEL = re.compile(r"\A[*\s]*(?:User|Customer)\*{0,2}:\*{0,2}")


class UserTurn(NamedTuple):
    text: str
    ends: str = ""
    """Why the user leaves, if it does."""


class User(Protocol):
    """One user serves several threads, and remembers nothing."""

    def reply(self, scenario: str, said: Sequence[str], seed: int) -> UserTurn:
        """`said` holds the user's and the agent's turns in turn, and is empty at first. Raises `UserFault`."""


class UserFault(EnvError):
    """The simulated user broke down or gave up, so the episode is void."""

    fault = "user"

    def __init__(self, message: str, ended_by: str = "user-fault") -> None:
        super().__init__(message)
        self.ended_by = ended_by


def make_user(name: str, settings: ModelSettings | None) -> User:
    if name == SCRIPTED:
        customer: User = load_object("rollbook.backend.tasks.scripted_user:Customer")()
        return customer
    kind, _, model = name.partition(":")
    if kind != "llm" or not model.strip():
        raise RollbookError(f"'{name[:80]}' is no simulated user. Name a model, as in --user llm:MODEL.")
    if settings is None:
        way_out = worded("--base-url or --user-url", "the Endpoint, or the User's endpoint")
        raise RollbookError(f"The simulated user needs an endpoint. Give {way_out}.")
    return ModelUser(model.strip(), settings)


class Placeholder:
    """Stands in for a model in a preview."""

    def reply(self, scenario: str, said: Sequence[str], seed: int) -> UserTurn:
        return UserTurn("(Here the simulated user says what it wants, in its own words.)")


class ModelUser:
    def __init__(self, model: str, settings: ModelSettings) -> None:
        from rollbook.backend.llm.endpoint import ChatEndpoint

        self._model, self._endpoint = model, ChatEndpoint(settings.of(model))

    def reply(self, scenario: str, said: Sequence[str], seed: int) -> UserTurn:
        from rollbook.backend.llm.answers import Unreadable

        messages = [Message(role="system", content=_INSTRUCTIONS.format(scenario))]
        # A model can only write the assistant's side, so the roles are swapped.
        for at, text in enumerate([GREETING, *said]):
            messages.append(Message(role="assistant" if at % 2 else "user", content=text))
        tries, why = self._endpoint.settings.retries + 1, ""
        for tried in range(tries):
            # Attempts that open alike can be paired. A seed on any other turn would only repeat a failure.
            seeded: Json = {} if said or tried else {"seed": seed}
            try:
                reply = self._endpoint.complete(self._model, messages, None, goes_on=True, **seeded)
                return _read(reply, scenario, is_opening=not said)
            except Unreadable as reason:
                why = str(reason)
            except CannotPlay as error:
                raise type(error)(f"The simulated user: {error}") from None
            except PolicyError as error:
                raise UserFault(f"The simulated user failed. {error}") from None
        raise UserFault(f"The simulated user gave no usable reply in {tries} tries. The last {why}.")


def _read(reply: Message, scenario: str, is_opening: bool) -> UserTurn:
    """Its reasoning is not read, since a model often weighs there whether to stop."""
    from rollbook.backend.llm.answers import Unreadable
    from rollbook.db.records.findings import was_cut_off

    text = reply.content.rpartition("</think>")[2]
    if was_cut_off(reply) or reply.meta.get("unusable") or "<think>" in text:
        raise Unreadable("was cut off or refused")
    # A scenario that is written as the user's own words may well be said as it is.
    is_recital = _ADDRESSES_THE_USER.search(scenario) and folded(scenario) in folded(text)
    if _ROLE in text or "<scenario>" in text or is_recital:
        raise Unreadable("gave its instructions away")
    if _AGENTS_TURN.search(text):
        raise Unreadable("spoke for the agent too")
    text = _OWN_LABEL.sub("", text)
    markers = [found.upper()[0] for found in _MARKER.findall(text)]
    ends = {"O": OUT_OF_SCOPE, "T": TRANSFER}.get(markers[-1], STOP) if markers else ""
    text = _MARKER.sub("", text).strip()
    if not any(map(str.isalnum, text)) and ends:
        text = ""
    if not text and not ends:
        raise Unreadable("was empty")
    if not text and is_opening:
        raise Unreadable("ended the conversation before it had begun")
    # Before the agent has answered once, the user cannot know that it is done.
    return UserTurn(text, "" if is_opening and ends != OUT_OF_SCOPE else ends)
