"""The start of an episode's prompt, which lists show."""

from rollbook.db.jsontext import scrub
from rollbook.db.records import Episode, Json

LENGTH = 160
_CLOCKS = ("episode_id", "timestamp")


def without_clocks(observation: Json) -> Json:
    """Returns an observation without the fields that differ between any two plays."""
    return {
        name: without_clocks(value) if name == "metadata" and isinstance(value, dict) else value
        for name, value in observation.items()
        if name not in _CLOCKS
    }


def opening_of(episode: Episode) -> str | None:
    """From the last question before the first answer, since examples and an agent's own context come earlier."""
    asked: object = None
    for message in episode.messages:
        if message.role == "user" and message.content.strip():
            asked = message.content
        elif message.role == "assistant" and asked and ("unreadable" in message.meta or not message.masked):
            break
    if asked is None and episode.env_spec.task_set:
        seen = episode.steps[0].observation if episode.steps else episode.final_observation
        task = (seen or {}).get("task")
        asked = task[-1].get("content") if isinstance(task, list) and task else task
    if isinstance(asked, str) and asked.startswith("<system-reminder>"):
        asked = (
            asked.rpartition("</system-reminder>")[2].strip() or asked
        )  # Claude Code's, before the user's words.
    return scrub(" ".join(asked[: 4 * LENGTH].split())[:LENGTH]) if isinstance(asked, str) else None
