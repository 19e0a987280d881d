"""One call before a run, which shows a wrong key, model or setting before anything is stored."""

from collections.abc import Sequence
from typing import Any

from rollbook.backend.jobs.waiting import GaveUp, outside_a_job
from rollbook.backend.llm.codec import FILTERED
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.refusals import Flagged, NoReply, TimedOut
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.records import Message, Tool

TRIES = 3
PATIENCE_SECONDS = 10
"""A wrong key, model or setting is refused at once, so a longer wait would show nothing more."""


def try_call(
    settings: ModelSettings,
    model: str,
    messages: Sequence[Message],
    tools: Sequence[Tool] = (),
    **fields: Any,
) -> Message:
    """Sends what a run would. `fields` are what its policy adds, such as `seed`."""
    # A waiter of its own takes the notices, which the run will give itself.
    with outside_a_job().under_way():
        try:
            return ChatEndpoint(settings).complete(model, messages, tools, tries=TRIES, **fields)
        except Flagged:
            # That is about this prompt, and the run has others.
            return Message(role="assistant", meta={"unusable": FILTERED})


def try_before_a_run(
    settings: ModelSettings, messages: Sequence[Message], tools: Sequence[Tool], seed: int | None
) -> str:
    """Says how it went. A model that is only slow or busy is left to the run, which shows its waiting and can be stopped."""
    patience = min(settings.timeout, PATIENCE_SECONDS)
    brief = settings.model_copy(update={"timeout": patience})
    is_busy = "The model's endpoint is busy or at its rate limit, and the run waits for it."
    try:
        reply = try_call(brief, str(settings.model), messages, tools, seed=seed)
    except GaveUp:
        return is_busy
    except NoReply as error:
        if isinstance(error.__cause__, TimedOut):
            return f"The model did not answer a trial call within {patience:g} s, and the run waits for it."
        if getattr(error.__cause__, "status", None) == 429:
            return is_busy
        raise
    said = reply.content or ", ".join(f"a call of {call.name}" for call in reply.tool_calls)
    return f"The model answered its trial call: {said[:80]}"
