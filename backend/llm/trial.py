"""One call before a run, which shows a wrong key, model or setting before anything is stored."""

from collections.abc import Sequence
from typing import Any

from rollbook.backend.jobs.waiting import WAIT_OUTSIDE_A_JOB, Waiter
from rollbook.backend.llm.codec import FILTERED
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.refusals import Flagged
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.records import Message, Tool

TRIES = 3


def try_call(
    settings: ModelSettings,
    model: str,
    messages: Sequence[Message],
    tools: Sequence[Tool] = (),
    **fields: Any,
) -> Message:
    """Sends what a run would. `fields` are what its policy adds, such as `seed`."""
    # A waiter of its own takes the notices, which the run will give itself.
    with Waiter(WAIT_OUTSIDE_A_JOB).under_way():
        try:
            return ChatEndpoint(settings).complete(model, messages, tools, tries=TRIES, **fields)
        except Flagged:
            # That is about this prompt, and the run has others.
            return Message(role="assistant", meta={"unusable": FILTERED})
