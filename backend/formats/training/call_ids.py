"""Takes the ids of tool calls out of a row, so that rows can be compared. An endpoint makes them up anew."""

from rollbook.db.records import Json


class CallNumbers:
    """Numbers calls in the order in which they are made. A result gets the number of the call it answers."""

    def __init__(self) -> None:
        self._made = 0
        self._numbers: dict[str, int] = {}

    def of_call(self, call_id: str) -> int:
        self._made += 1
        self._numbers[call_id] = self._made
        return self._made

    def of_result(self, call_id: str) -> int | str:
        return self._numbers.get(call_id, call_id)

    def in_message(self, message: Json) -> Json:
        if calls := message.get("tool_calls"):
            numbered = [call | {"id": self.of_call(call.get("id", ""))} for call in calls]
            return message | {"tool_calls": numbered}
        if answered := message.get("tool_call_id"):
            return message | {"tool_call_id": self.of_result(answered)}
        return message


def with_numbered_calls(data: Json) -> Json:
    """A copy of a row whose conversations are lists of messages in OpenAI's shape."""
    numbers, copy = CallNumbers(), dict(data)
    for column in ("messages", "prompt", "completion", "chosen", "rejected"):
        if isinstance(messages := data.get(column), list):
            copy[column] = [numbers.in_message(message) for message in messages]
    return copy
