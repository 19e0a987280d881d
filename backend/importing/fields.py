"""The user's word on what a record's fields are, which outranks what its reader found."""

from collections.abc import Mapping
from typing import Any

from rollbook.backend.core.options import worded
from rollbook.backend.formats.chats.chat_row import column, file_label, flag_of, id_of, step_of
from rollbook.backend.formats.conversation import named_policy
from rollbook.backend.formats.paths import value_at
from rollbook.backend.formats.reader import BadRecord, ReadResult, Rewards, shown
from rollbook.backend.formats.shapes.values import is_blank
from rollbook.backend.llm.codec import as_string
from rollbook.db.errors import RollbookError
from rollbook.db.records import Episode, Json, Message

CONVERSATION = ("prompt", "response", "messages")
ROLES = (*CONVERSATION, "system", "task", "policy", "reward", "success", "label", "step")
NONE = "none"


class Fields:
    """From a role to a dotted path. The path `none` switches off a column that was read by its name."""

    def __init__(self, given: Mapping[str, str] | None = None, policy_name: str | None = None) -> None:
        self.paths = {role.strip().lower(): path.strip() for role, path in (given or {}).items()}
        self.policy_name = (policy_name or "").strip()
        for role, path in self.paths.items():
            if role not in ROLES:
                raise RollbookError(f"'{role}' is not a field's name. Use one of: {', '.join(ROLES)}.")
            if not path or (path == NONE and role in (*CONVERSATION, "system", "task")):
                example = worded(f", as in --field {role}=COLUMN", "")
                raise RollbookError(f"Name the column that holds the {role}{example}.")
        if self.policy_name and "policy" in self.paths:
            raise RollbookError("Give either a policy's name or the field that holds it, and not both.")
        self.conversation = {role: path for role, path in self.paths.items() if role in CONVERSATION}
        self._others = {role: path for role, path in self.paths.items() if role not in CONVERSATION}
        self.unseen = {path for path in self._others.values() if path != NONE}
        """The paths that no record has had so far."""

    def apply(self, record: Json, found: ReadResult) -> None:
        for at, episode in enumerate(found.episodes):
            if self.policy_name:
                episode.policy_spec = episode.policy_spec.model_copy(update={"name": self.policy_name[:200]})
            for role, path in self._others.items():
                if role in ("task", "policy") or not episode.branch:
                    self._set(role, path, self._value(record, episode, path), found, at)

    def _value(self, record: Json, episode: Episode, path: str) -> Any:
        """A record of many episodes has each one's own fields in its metadata."""
        if path == NONE:
            return None
        value = value_at(episode.meta, path)
        if value is None:
            value = value_at(record, path)
        if value is not None:
            self.unseen.discard(path)
        return None if is_blank(value) else value

    def _set(self, role: str, path: str, value: Any, found: ReadResult, at: int) -> None:
        episode = found.episodes[at]
        found.roles = {key: other for key, other in found.roles.items() if other != role}
        if path != NONE:
            found.roles[path] = role
        episode.unread = [
            part for part in episode.unread if not part.what.lower().startswith(column(path.lower()))
        ]
        if role == "reward":
            rewards = Rewards()
            episode.total_reward = rewards.read(value, path)
            found.bad_rewards = rewards.bad
            for step in episode.steps:
                step.reward = episode.total_reward if step is episode.steps[-1] else None
        elif role == "success":
            episode.success = _checked(flag_of(value), value, path, "true or false")
        elif role == "step":
            episode.train_step = _checked(step_of(value), value, path, "a whole number")
        elif role == "label" and not at:
            labels = _checked(file_label(value) or None, value, path, "good, bad, true, false, 1 or 0")
            found.judgements = [said for said in found.judgements if said.kind != "label"] + (labels or [])
        elif role == "policy":
            episode.policy_spec = named_policy(as_string(value) or "imported")
        elif role == "task" and value is not None:
            episode.task = episode.instance = episode.family = id_of(value) or as_string(value)
        elif role == "system" and value is not None:
            _put_system(episode, as_string(value), path)


def _checked(read: Any, value: Any, path: str, wanted: str) -> Any:
    if read is None and value is not None:
        raise BadRecord(f"'{path}' must be {wanted}, not {shown(value)}")
    return read


def _put_system(episode: Episode, text: str, path: str) -> None:
    if not episode.messages:
        raise BadRecord(f"it holds no messages that '{path}' could come before")
    if episode.messages[0].role == "system" and episode.messages[0].content == text:
        return
    episode.messages.insert(0, Message(role="system", content=text))
    for step in episode.steps:
        if step.message is not None:
            step.message += 1
