"""`grpo` and `verl`: the rollouts that RL trainers dump at each training step."""

import re
from typing import Any

from rollbook.backend.formats.chats.chat_row import ChatRow, split_by_role, step_of
from rollbook.backend.formats.conversation import named_policy, set_return
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, shown
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.unread import note_change
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Json, Message

_NO_REWARDS = ("step", "advantage", "reward", "score", "epoch", "index", "uid", "request_id", "gts")
_RENDERED = re.compile(r"(?:system|user)\n.*assistant\n\n?(?:<think>\n(?:\n</think>\n\n)?)?", re.S)
_LLAMAS_ROLE = re.compile(r"(system|user|assistant|ipython)\n\n")  # No line break comes before it.
_ROLE_LINE = re.compile(r"(?:^|\n)(system|user|assistant|tool)\n")
_TOOL_TURN = re.compile(r"\n?(?:user|tool)\n(<tool_response>.*?</tool_response>)\n?assistant\n", re.S)


class Grpo(Reader):
    description = "TRL's GRPO completions"

    def fits(self, document: Json) -> bool:
        return {"step", "prompt", "completion", "advantage"} <= document.keys()

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = ChatRow(document)
        episode = _rollout(row, "grpo", ("prompt", "completion"), document)
        if episode.total_reward is None and episode.scores:
            set_return(episode, row.rewards.total(score.value for score in episode.scores.values()))
            note_change(episode, "the return is the sum of the named rewards, since the file has no weights")
        return [row.result(episode)]


class Verl(Reader):
    description = "verl's rollout dumps"

    def fits(self, document: Json) -> bool:
        return {"input", "output", "score", "step"} <= document.keys()

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = ChatRow(document)
        return [row.result(_rollout(row, "verl", ("input", "output"), document))]


def _rollout(row: ChatRow, name: str, columns: tuple[str, str], document: Json) -> Episode:
    if (step := step_of(row.read_as("step", "step"))) is None:
        raise BadRecord(f"'step' must be a whole number, not {shown(document.get('step'))}")
    prompt, answer = row.take_turns("user", columns[0]), row.take_turns("assistant", columns[1])
    rendered = (
        isinstance(document[columns[0]], str) and len(prompt) == 1 and _RENDERED.fullmatch(prompt[0].content)
    )
    if rendered:
        prompt = _prompt_turns(prompt[0].content)
    if isinstance(text := document[columns[1]], str) and _TOOL_TURN.search(text):
        answer = _answer_turns(text)
    numbers = {
        key: value
        for key, value in document.items()
        if key not in (*_NO_REWARDS, *columns) and _is_number(value)
    }
    row.roles |= dict.fromkeys(numbers, "a named score") | {"group": "group"}
    # TRL writes NaN where a reward function passed on a rollout.
    scores = row.rewards.scores({key: value for key, value in numbers.items() if value == value})
    policy = named_policy(name, str(step))
    episode = row.episode(
        as_context(prompt) + answer, env=name, policy=policy, train_step=step, scores=scores
    )
    episode.task = episode.task or episode.instance
    episode.meta.setdefault("group", digest([step, episode.instance]))
    if rendered:
        note_change(episode, "turns were told apart by the lines that name a role")
    return episode


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"-?\d+\.\d+(?:e-?\d+)?", value))  # From a table.
    return isinstance(value, int | float)


def _prompt_turns(text: str) -> list[Message]:
    """The trainer decoded it without the special tokens, which leaves each role on a line of its own."""
    said = split_by_role(_LLAMAS_ROLE if text.endswith("assistant\n\n") else _ROLE_LINE, text)
    if not said or said[-1]["role"] != "assistant":
        return [Message(role="user", content=text)]
    return read_messages(said[:-1], "the prompt")


def _answer_turns(text: str) -> list[Message]:
    pieces = _TOOL_TURN.split(text)
    said = [{"role": "user" if at % 2 else "assistant", "content": piece} for at, piece in enumerate(pieces)]
    return read_messages(said, "the response")
