"""`preference`: a chosen and a rejected answer, in the many ways in which that is spelled."""

import re
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.chats.chat_row import ChatRow, flag_of, is_messages, split_by_role, turns
from rollbook.backend.formats.chats.table import PROMPTS, asked
from rollbook.backend.formats.fields import need
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.llm.unread import other_keys
from rollbook.db.records import Episode, Json, Message, Unread

SIDE = "preference"
"""The metadata key that says of an episode whether it was `chosen` or `rejected`."""

_OPENAI = ("preferred_output", "non_preferred_output")
_NUMBERED = ("response_0", "response_1")
_BETTER = "better_response_id"
_SPELLINGS = (
    ("chosen", "rejected"),
    ("chosen_messages", "rejected_messages"),
    ("chosen_response", "rejected_response"),
    ("response_chosen", "response_rejected"),
    ("chosen_completion", "rejected_completion"),
    ("text_chosen", "text_rejected"),
    ("accepted", "rejected"),
    ("preferred", "dispreferred"),
    ("response_j", "response_k"),
    _OPENAI,
    # ms-swift's rows are whole examples, with the worse answer beside them.
    ("messages", "rejected_messages"),
    ("messages", "rejected_response"),
    ("response", "rejected_response"),
)
_SPEAKER = re.compile(r"(?:^\s*|\n\n)(Human|Assistant): ?")


class PreferenceReader(Reader):
    description = "Chosen and rejected answers (DPO)"

    def fits(self, document: Json) -> bool:
        keys = {key.lower() for key in _with_named_sides(document)}
        return any(keys.issuperset(sides) for sides in (*_SPELLINGS, (*_NUMBERED, _BETTER)))

    def read(self, document: Json, source: object) -> list[ReadResult]:
        if _OPENAI[0] in document:
            given = need(document, "input", dict, "an object")
            return [read_pair(ChatRow(document, rest_of(document, "input") | given))]
        return [read_pair(ChatRow(document, _with_named_sides(document)))]


def _with_named_sides(document: Json) -> Json:
    """LLaMA-Factory's older pairs have both answers in `output`, the better one first."""
    both = document.get("output")
    if "instruction" in document and isinstance(both, list) and [type(side) for side in both] == [str, str]:
        return rest_of(document, "output") | {"chosen": both[0], "rejected": both[1]}
    return document


def read_pair(row: ChatRow) -> ReadResult:
    names = _side_names(row)
    given = [_unwrapped(row.take(name)) for name in names]
    answers = [_turns(side, name) for (side, _), name in zip(given, names, strict=True)]
    prompts = _prompts(row, answers)
    episodes = []
    for at, side in enumerate(("chosen", "rejected")):
        messages = [message.model_copy(deep=True) for message in prompts[at]] + answers[at]
        episodes.append(_episode(row, side, messages, given[at][1]))
    chosen, rejected = episodes
    rejected.instance, rejected.family = chosen.instance, chosen.family
    return row.result(chosen, rejected, preferred=True)


def _side_names(row: ChatRow) -> tuple[str, str]:
    if sides := next((sides for sides in _SPELLINGS if all(row.name_of(side) for side in sides)), None):
        return sides
    if all(row.name_of(side) for side in _NUMBERED):
        if (second := flag_of(row.read_as("preference", _BETTER))) is None:
            raise BadRecord(f"'{_BETTER}' must be 0 or 1")
        return (_NUMBERED[1], _NUMBERED[0]) if second else _NUMBERED
    # A model may have answered with nothing.
    if sides := next((sides for sides in _SPELLINGS if row.has(*sides)), None):
        return sides
    raise BadRecord("'rejected' is missing" if row.name_of("chosen") else "'chosen' is missing")


def _unwrapped(side: Any) -> tuple[Any, Json]:
    """A side may be a whole row of its own, as an object or as JSON text. The second value is its rest."""
    inner = as_object(literal(side))
    if is_messages(inner.get("messages")):
        return inner["messages"], rest_of(inner, "messages")
    return side, {}


def _turns(side: Any, name: str) -> list[Message]:
    if isinstance(side, str) and (first := _SPEAKER.match(side)) and first[1] == "Human":
        side = split_by_role(_SPEAKER, side)
    return turns("" if side is None else side, "assistant", name)


def _prompts(row: ChatRow, answers: list[list[Message]]) -> list[list[Message]]:
    """What comes before each side. Some files repeat it inside both, or have it only in the first."""
    whole = [bool(answer) and answer[0].role != "assistant" for answer in answers]
    if all(whole):
        return [[], []]
    if whole[0]:
        last_question = max(at for at, said in enumerate(answers[0]) if said.role == "user" or not at)
        return [[], answers[0][: last_question + 1]]
    if name := row.name_of("conversations", "messages", "conversation"):
        prompt = turns(row.take(name.lower()), "user", name)
    else:
        prompt = asked(row) if row.name_of(*PROMPTS) else []
    text = prompt[0].content.rstrip() if len(prompt) == 1 else ""
    if _SPEAKER.match(text) and text.endswith("Assistant:"):
        prompt = _turns(text.removesuffix("Assistant:").rstrip(), "prompt")
    return [prompt, prompt]


def _episode(row: ChatRow, side: str, messages: list[Message], own: Json) -> Episode:
    fields: Json = {"meta": {SIDE: side}}
    for each in ("rejected", "chosen", side):  # Both sides' columns count as read.
        score = row.read_as(
            "reward", f"score_{each}", f"{each}_score", f"{each}_rating", f"{each}-rating", f"{each}_reward"
        )
        model = row.read_as("policy", f"{each}_model", f"{each}-model", f"model_{each}")
    if score is not None:
        fields["total_reward"] = row.rewards.read_leniently(score, f"{side}_score")
    if isinstance(model, str):
        fields["policy"] = model
    episode = row.episode(messages, **fields)
    episode.tools += [tool for tool in read_tools(own.get("tools")) if tool not in episode.tools]
    episode.unread += other_keys(own, "a side of a pair", ("tools",))
    if not any(message.role == "user" for message in episode.messages):
        episode.unread.append(Unread(what="a pair's prompt, which is in no known column", needed=True))
    return episode
