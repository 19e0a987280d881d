"""From a stored episode to the conversation that a format is given."""

from rollbook.backend.datasets.options import ExportOptions
from rollbook.backend.formats.base import Chat
from rollbook.backend.template import Templates
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.records import Episode, Message


class Chats:
    def __init__(self, db: Database, options: ExportOptions) -> None:
        self._db, self._options, self._templates = db, options, Templates()

    def of(self, episode: Episode) -> Chat:
        messages, answers = self._templates.of(episode).conversation(episode)
        skipped = {step for step, mark in episode.marks.items() if mark == "skip"}
        if skipped:
            masked = {answers[step] for step in skipped}
            messages = [
                m.model_copy(update={"masked": True}) if at in masked else m for at, m in enumerate(messages)
            ]
        if self._options.reasoning == "strip":
            messages = [m.model_copy(update={"reasoning": ""}) if m.reasoning else m for m in messages]
        reworded = self._with_system_prompt(messages)
        if shift := len(reworded) - len(messages):
            answers = [None if at is None else at + shift for at in answers]
        tools, episode_id = episode.tools or episode.env_spec.tools, episode.id or 0
        return Chat(
            episode,
            reworded,
            answers,
            tools,
            skipped,
            lambda: judgements.history(self._db, [episode_id])[episode_id],
        )

    def _with_system_prompt(self, messages: list[Message]) -> list[Message]:
        prompt, merge = self._options.system_prompt, self._options.merge_system
        if prompt is None and not merge:
            return messages
        start = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
        if prompt is None:
            prompt = "\n\n".join(message.content for message in messages[:start])
        rest = messages[start:]
        if not prompt:
            return rest
        if merge and rest and rest[0].role == "user":
            return [rest[0].model_copy(update={"content": f"{prompt}\n\n{rest[0].content}"}), *rest[1:]]
        return [Message(role="user" if merge else "system", content=prompt), *rest]
