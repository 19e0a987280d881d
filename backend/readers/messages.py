"""`messages`: OpenAI's chat rows, and so our own `messages`, `openai`, `parquet` and `ragen` exports."""

from typing import Any

from rollbook.backend.readers.base import BadRecord, Found, rest_of, reward_of, truth_of
from rollbook.backend.readers.conversation import chat_episode, read_messages, read_tools
from rollbook.db.records import Episode, Json, Message


class Messages:
    description = "OpenAI chat messages"

    def fits(self, document: Json) -> bool:
        return "messages" in document

    def read(self, document: Json, source: object) -> list[Found]:
        if not (given := document.get("messages")):
            raise BadRecord("'messages' is missing or empty")
        return [Found(document, [row_episode(read_messages(given), document, "messages")])]


def _own_reward(value: Any) -> float | None:
    """No chat format defines this field, so what is no number is not refused. It stays in the metadata."""
    try:
        return reward_of(value)
    except BadRecord:
        return None


def row_episode(messages: list[Message], row: Json, *used: str, **fields: Any) -> Episode:
    """An episode with the tools, the reward and the other fields that stand beside a row's messages."""
    inner = row["meta"] if isinstance(row.get("meta"), dict) else {}
    reward = row.get("reward", inner.get("episode_return"))
    step = inner.get("global_step")
    rest = rest_of(row, *used, "tools", "functions")
    return chat_episode(
        messages,
        policy=row.get("model") if isinstance(row.get("model"), str) else None,
        tools=read_tools(row.get("tools") or row.get("functions")),
        total_reward=_own_reward(reward),
        success=truth_of(row.get("success", inner.get("episode_success"))),
        train_step=step if type(step) is int and abs(step) < 2**63 else None,
        meta=rest | fields.pop("meta", {}),
        **fields,
    )
