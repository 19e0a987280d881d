"""Tells from a reply's count of tokens that its server did not read the whole prompt, as Ollama does not."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rollbook.db.records import Episode, Json, Message, Unread

CUT_PROMPT = "the part of a prompt that the server did not read"
WAY_OUT = (
    "Give the server a longer context. For Ollama, that is OLLAMA_CONTEXT_LENGTH or the model's num_ctx."
)
SMALLEST_WINDOW = 1022
"""No server cuts a prompt to less, and a stand-in that always reports the same count reports less."""
MARGIN = 0.7
"""Of the words, for a count that may come from a rough estimate."""
MARGIN_AT_A_WINDOW = 0.9
"""Of the pieces, for a count that just fills a window."""

# A word is at least one token, and a long one is several. Runs of marks or spaces may be next to none.
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,4}|[^\W_]\S{0,15}")
# Tokenizers also end a token at a mark within a word, as in code, but not at the vowel signs of Indic scripts.
_PIECE = re.compile(
    r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|(?:[^\W\d_]|[\u0300-\u1fff]){1,16}(?:['\u2019][a-z]{1,2})?|\d{1,16}"
)
_DATA_URL = re.compile(r"data:[\w./+-]+;base64,[A-Za-z0-9+/=]+")
_COUNTS = ("prompt_tokens", "input_tokens", "prompt_eval_count")
_HOLDERS = ("usage", "usage_metadata", "usageMetadata", "timings", "metrics", "extra", "response", "raw_data")


def was_prompt_cut(prompt: Sequence[Message], counted: object, reply: Json) -> bool:
    """For a count that comes straight from the server. `reply` is the body in which it came."""
    if type(counted) is not int or counted < SMALLEST_WINDOW:
        return False
    # Most servers count cached tokens in the prompt's, but a cache that is the larger was counted apart.
    cached = max(_cached_counts(reply), default=0)
    read = counted + cached if cached > counted else counted
    if _fills_a_window(counted):
        return read < MARGIN_AT_A_WINDOW * fewest_tokens(prompt)
    # Counting the words takes time, and a server that read a token for every five characters read them all.
    if 5 * read >= sum(len(said.content) for said in prompt):
        return False
    return read < MARGIN * _count(_WORD, prompt)


def was_logged_prompt_cut(prompt: Sequence[Message], counted: object, reply: Json) -> bool:
    """A log's count may leave out a cache without saying so. It is believed only if it just fills a window."""
    return type(counted) is int and _fills_a_window(counted) and was_prompt_cut(prompt, counted, reply)


def fewest_tokens(prompt: Sequence[Message]) -> int:
    return _count(_PIECE, prompt)


def _count(unit: re.Pattern[str], prompt: Sequence[Message]) -> int:
    """In the texts alone, since a server may leave out reasoning, and has its own way with tools and images."""
    return sum(len(unit.findall(_DATA_URL.sub("", said.content))) for said in prompt)


def _fills_a_window(counted: int) -> bool:
    """A server cuts a prompt to a power of two, give or take the few tokens that it keeps or reserves."""
    return counted >= SMALLEST_WINDOW and counted <= (1 << (counted + 2).bit_length() - 1) + 5


def mark_cut_prompt(reply: Message) -> None:
    """Keeps the reply's episode out of training files."""
    if not has_cut_prompt(reply):
        reply.unread.append(Unread(what=CUT_PROMPT, needed=True))


def has_cut_prompt(reply: Message) -> bool:
    return any(part.what == CUT_PROMPT for part in reply.unread)


def mark_cut_prompts(episode: Episode) -> bool:
    """Marks each reply whose stored count shows it, and returns whether any does."""
    profile = episode.env_spec.profile
    if profile and profile.history is not None:
        return False  # Its model was sent only the last turns.
    answers = [at for at, said in enumerate(episode.messages) if said.role == "assistant"]
    found = False
    for at in answers:
        reply = episode.messages[at]
        facts = reply.meta
        counted = _count_in(facts)
        if counted is None and len(answers) == 1:
            facts = episode.meta
            counted = (episode.usage and episode.usage.prompt_tokens) or _count_in(facts)
        if counted and was_logged_prompt_cut(episode.messages[:at], counted, facts):
            mark_cut_prompt(reply)
            found = True
    return found


def _holders(fields: Json) -> Iterator[Json]:
    """The object, and those within it in which tools keep a reply's usage."""
    yield fields
    for key, inner in fields.items():
        if isinstance(inner, dict) and (key in _HOLDERS or str(key).endswith("_details")):
            yield from _holders(inner)


def _count_in(fields: Json) -> Any:
    return next((holder[key] for holder in _holders(fields) for key in _COUNTS if key in holder), None)


def _cached_counts(fields: Json) -> Iterator[int]:
    for holder in _holders(fields):
        yield from (n for key, n in holder.items() if "cache" in str(key).lower() and type(n) is int)
