"""The grader protocol, with its optional parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from rollbook.db.errors import RollbookError
from rollbook.db.records import Change, Json, Message
from rollbook.db.records.calls import Call


@dataclass(frozen=True)
class Attempt:
    """One try at a task, as a grader is given it."""

    answer: str
    """The last reply, without its reasoning."""
    reference: Any = None
    task: Json = field(default_factory=dict)
    """The task's `prompt`, its `choices` if it has any, and its other columns."""
    messages: Sequence[Message] = ()
    """The whole conversation, with the answer."""
    state: Any = None
    """The state that the tools were left in, if they tell it."""
    changes: Sequence[Change] = ()
    """How that differs from the state that it began with."""
    calls: Sequence[Call] = ()
    """The tool calls that were made, with their results."""
    earlier_replies: Sequence[str] = ()
    """What was said to a simulated user before the last reply, in order."""


@dataclass(frozen=True)
class Grade:
    value: float
    """1 or more is a success."""
    extracted: str | None = None
    """The part of the answer that was judged."""
    explanation: str = ""
    doubt: str = ""
    """Why a person might judge otherwise, such as a rival answer in the reply."""


class Grader(Protocol):
    """One grader serves several threads. It may also be `Demonstrable`.

    One that takes over a millisecond sets `slow` to true, and is checked on a sample of the tasks. One that calls
    a model is `Metered`, and no check calls it. One that sets `judges_deeds` grades what was done, and not the answer.
    """

    def grade(self, attempt: Attempt) -> Grade:
        """A wrong or unreadable answer scores 0. Raises `GraderError` where the answer is not to blame."""


@runtime_checkable
class Demonstrable(Protocol):
    """A grader whose reference, as text, is not itself a right answer."""

    def right_answer(self, attempt: Attempt) -> str | None:
        """One that should get full marks, or None if the task does not give one."""


class GraderError(RollbookError):
    """The grader could not judge, as with a reference that it cannot read. That is an error, and no zero."""
