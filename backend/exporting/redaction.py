"""Keeps credentials out of an export's rows, and with `--redact` personal data too."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from rollbook.backend.core.memo import by_identity
from rollbook.backend.exporting.ways_out import SECRET_COPIED, SECRET_KEPT
from rollbook.backend.formats.base import Chat, Pair, Writer
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.redaction.redactor import Kind, Redactor, holds_credentials
from rollbook.db.records import Episode

Value = TypeVar("Value")

NOTES: dict[Kind, str] = {
    "key": "credentials replaced",
    "email": "e-mail addresses redacted",
    "card": "card numbers redacted",
    "identity": "identity and account numbers redacted",
    "home": "home paths redacted",
}
_SPECS = ("env_spec", "policy_spec")


class Redaction:
    """Gives a format redacted copies. Pairs and near-copies are found in the originals."""

    def __init__(self, options: ExportOptions, writer: type[Writer]) -> None:
        self._options, self._is_lossless = options, writer.lossless
        self.replaces_credentials = not options.keep_secrets and (options.redact or not writer.lossless)
        # These settings reach a row without passing through its chat.
        self._settings_hold_one = holds_credentials(options.ragen)
        # A filter may search for a password, which only an episode shows to be one.
        self._searched_for: set[str] = set()
        # A spec is most of a short episode.
        self._spec_holds_credentials = by_identity(holds_credentials)

    def of(self, value: Value) -> Value:
        """Redacts something that stands by itself, such as the options."""
        return self._redactor(value, known=self._searched_for).of(value)

    def of_chat(self, chat: Chat) -> Chat:
        redactor = self._redactor_for([chat])
        return self._redacted(chat, redactor) if redactor else chat

    def episode_of(self, chat: Chat) -> Episode:
        """Returns the whole episode with the stand-ins that its rows have, and adds nothing to the report."""
        return self.of_chat(replace(chat, notes=set(), cleaned=set())).episode

    def of_pair(self, pair: Pair) -> Pair:
        """Numbers both sides together, so that answers which differ in a value still differ."""
        redactor = self._redactor_for([pair.chosen, pair.rejected])
        if not redactor:
            return pair
        prompt, better, worse = redactor.of(pair.prompt), redactor.of(pair.better), redactor.of(pair.worse)
        chosen, rejected = self._redacted(pair.chosen, redactor), self._redacted(pair.rejected, redactor)
        return Pair(chosen, rejected, prompt, better, worse)

    def _redactor(self, *everything: object, known: Iterable[str] = ()) -> Redactor:
        return Redactor(
            *everything,
            credentials=self.replaces_credentials,
            personal_data=self._options.redact,
            known=known,
        )

    def _redactor_for(self, chats: list[Chat]) -> Redactor | None:
        """Returns None where there is nothing to replace, and notes a credential that stays."""
        holding = [chat for chat in chats if self._holds_credentials(chat)]
        if not self.replaces_credentials:
            for chat in holding:
                chat.notes.add(SECRET_KEPT if self._options.keep_secrets else SECRET_COPIED)
        if self._options.redact or (holding and self.replaces_credentials):
            redactor = self._redactor([(chat.messages, chat.tools, chat.episode) for chat in chats])
            self._searched_for.update(redactor.credentials_in(self._options.where or ""))
            return redactor
        return None

    def _holds_credentials(self, chat: Chat) -> bool:
        fields = dict(vars(chat.episode))
        specs = [fields.pop(name) for name in _SPECS]
        # Most of a chat's messages are its episode's own, and need to be read only once.
        in_the_chat = set(map(id, chat.messages))
        fields["messages"] = [said for said in chat.episode.messages if id(said) not in in_the_chat]
        notes = chat.judgements() if self._is_lossless else None
        if self._settings_hold_one or any(map(self._spec_holds_credentials, specs)):
            return True
        return holds_credentials(chat.messages, chat.tools, list(fields.values()), notes)

    def _redacted(self, chat: Chat, redactor: Redactor) -> Chat:
        """The messages come first, so that their stand-ins are numbered in reading order."""
        messages, tools = redactor.of(chat.messages), redactor.of(chat.tools)
        redactor.of([chat.episode.steps, chat.episode.final_observation, self._options.ragen])
        in_a_row = list(redactor.counts)
        episode = redactor.of(chat.episode)
        judgements = redactor.of(chat.judgements())
        chat.cleaned.update(NOTES[kind] for kind in (redactor.counts if self._is_lossless else in_a_row))
        return replace(
            chat,
            messages=messages,
            tools=tools,
            merged_system=redactor.of(chat.merged_system),
            episode=episode,
            judgements=lambda: judgements,
        )
