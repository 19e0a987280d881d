"""An episode as a model that scores it reads it. Labels, metadata and the policy's name could sway it, and stay out."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from rollbook.backend.core.actions import has_final_answer
from rollbook.backend.core.fields import without_fields
from rollbook.backend.core.limits import TRANSCRIPT_CHARACTERS
from rollbook.backend.core.prompts import listing, shown_images
from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.llm.codec import as_string
from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.graders.reading import is_missing
from rollbook.db.derived.search import fold_case
from rollbook.db.errors import ProfileError
from rollbook.db.jsontext import as_text, digest
from rollbook.db.records import Episode, Image, Json, Message

MAX_IMAGES = 20
SHORTEST_PASSAGE = 200
_LEFT_OUT = "[left out] "
_SENDABLE = ("data:image/", "https://", "http://")
_LIKE_A_HEADING = re.compile(
    r"^([ \t]*)(?=\[(?:system|user|assistant|tool|call|reward|final observation)[],])", re.M
)


class Passage(NamedTuple):
    step: int | None
    heading: str
    text: str = ""
    essential: bool = False
    """It is shortened if need be, but never left out."""
    image: str = ""
    """The URL of an image that stands between the heading and the text."""


class Transcript:
    """A conversation that is clipped to fit, and facts about it, each of which has a section of its own."""

    def __init__(self, conversation: list[Passage], facts: list[Passage], max_characters: int) -> None:
        self._passages = conversation + facts
        self._given = conversation, facts, max_characters
        conversation = _with_images_chosen(conversation)
        self._conversation, self.clipped = _fitted(conversation, max_characters)
        self._facts = {fact.heading: _shortened(fact.text, max_characters) for fact in facts}
        self.clipped += sum(max(0, len(fact.text) - max_characters) for fact in facts)
        self.images = sum(bool(passage.image) for passage in conversation)
        self.parts_left_out = sum(passage.heading == _LEFT_OUT for passage in conversation)

    @property
    def caveat(self) -> str:
        """Says what the model is not shown. It is empty for a whole transcript."""
        cuts = []
        if self.clipped:
            cuts.append(f"{self.clipped:,} characters clipped from its middle")
        if self.parts_left_out:
            cuts.append(f"{self.parts_left_out:,} of its images or attachments left out")
        return f"[The episode is judged with {' and '.join(cuts)}.] " if cuts else ""

    def message(self, request: str) -> Message:
        # A text cannot hold its own hash, so it cannot end its section or begin another.
        code = digest([self._conversation, self._facts], size=12)
        text, images = f"BEGIN CONVERSATION {code}", []
        for passage in self._conversation:
            text += f"\n{passage.heading}"
            if passage.image:
                images.append(Image(url=passage.image, at=len(text)))
            # A backslash keeps an agent's words from passing for a tool's result or a reward.
            text += _LIKE_A_HEADING.sub(r"\1\\", passage.text)
        text += f"\nEND CONVERSATION {code}\n\n"
        for name, fact in self._facts.items():
            text += f"BEGIN {name} {code}\n{fact}\nEND {name} {code}\n\n"
        return Message(role="user", content=text + self.caveat + request, images=images)

    @property
    def material(self) -> str:
        """All the text that is judged, with what was clipped."""
        return "\n".join(passage.text for passage in self._passages)

    def hiding(self, pattern: re.Pattern[str]) -> "Transcript":
        """Returns a copy with a mark in the place of each match."""

        def hidden(passages: list[Passage]) -> list[Passage]:
            return [each._replace(text=pattern.sub("[hidden]", each.text)) for each in passages]

        conversation, facts, max_characters = self._given
        return Transcript(hidden(conversation), hidden(facts), max_characters)

    def step_named(self, number: float | None) -> int | None:
        """Returns the index of the step that the model calls by this number, if there is one."""
        steps = {passage.step for passage in self._passages}
        return int(number) - 1 if number is not None and number - 1 in steps else None

    def steps_holding(self, quote: str) -> list[int | None]:
        """Finds whole words in this order, whatever their case and the spaces and punctuation between them."""
        wanted = _words(quote)
        if not wanted.strip():
            return []
        return [each.step for each in self._passages if wanted in _words(f"{each.heading} {each.text}")]


def of_episode(episode: Episode, max_characters: int, *, with_outcome: bool) -> Transcript:
    """Without the outcome, the model knows what a blind reviewer knows."""
    template, messages, answers, _ = readable_conversation(Template(episode.env_spec), episode)
    steps_at: dict[int | None, list[int]] = {}
    for step, index in enumerate(answers):
        steps_at.setdefault(index, []).append(step)
    last = len(answers) - 1 if answers else None
    conversation: list[Passage] = []
    taken: int | None = None
    upcoming = 0 if answers else None
    for index, message in enumerate(messages):
        if index not in steps_at:
            # A result belongs to the step of its call, and a question to the step that answers it.
            conversation += _of_message(message, taken if message.role == "tool" else upcoming)
            continue
        conversation += _of_message(message, steps_at[index][0])
        for taken in steps_at[index]:
            upcoming = min(taken + 1, len(answers) - 1)
            reward = episode.steps[taken].reward
            if with_outcome and reward is not None:
                conversation.append(Passage(taken, "[reward] ", f"{reward:g}"))
    if episode.final_observation and not has_final_answer(episode):
        conversation += _of_final_observation(template, episode.final_observation, last)
    outcome: Json = {"status": episode.status, "error": episode.error}
    if with_outcome:
        outcome |= {"return": episode.total_reward, "success": episode.success}
    known = {name: value for name, value in outcome.items() if value is not None}
    told = [Passage(None, "SCENARIO OF THE SIMULATED USER", episode.scenario)] if episode.scenario else []
    facts = [*told, *_of_reference(episode.reference), Passage(last, "OUTCOME", as_text(known))]
    return Transcript(conversation, facts, max_characters)


def of_attempt(attempt: Attempt) -> Transcript:
    """A grade is about the answer, so the reasoning is left out."""
    messages = [message.model_copy(update={"reasoning": ""}) for message in attempt.messages]
    if (
        messages
        and messages[-1].role == "assistant"
        and messages[-1].content.strip() == attempt.answer.strip()
    ):
        messages[-1].content = ""  # The answer has a section of its own.
    if not any(message.role == "user" for message in messages):
        asked = [as_string(attempt.task[name]) for name in ("prompt", "choices") if name in attempt.task]
        messages.insert(0, Message(role="user", content="\n".join(asked)))
    said = [each for each in messages if each.content or each.tool_calls or each.images or each.unread]
    conversation = [passage for message in said for passage in _of_message(message, None)]
    facts = [Passage(None, "FINAL ANSWER", attempt.answer), *_of_reference(attempt.reference)]
    return Transcript(conversation, facts, TRANSCRIPT_CHARACTERS)


def _of_reference(reference: object) -> list[Passage]:
    return [] if is_missing(reference) else [Passage(None, "REFERENCE", as_string(reference))]


def _of_message(message: Message, step: int | None) -> Iterator[Passage]:
    facts: list[str] = [message.role]
    if step is not None and message.role != "system":
        facts.append(f"step {step + 1}")
    if message.failed:
        facts.append("the call failed")
    images = sorted(message.images, key=lambda image: image.at)
    first, *later = [message.content[a:b] for a, b in pairwise([0, *(image.at for image in images), None])]
    reasoning = f"<think>{message.reasoning}</think>\n" if message.reasoning else ""
    yield Passage(step, f"\n[{', '.join(facts)}]\n", reasoning + first, essential=bool(message.failed))
    for image, text_after in zip(images, later, strict=True):
        yield Passage(step, "[image] ", text_after, image=image.url)
    yield from (Passage(step, _LEFT_OUT, f"({part.what})") for part in message.unread if part.needed)
    for call in message.tool_calls:
        yield Passage(step, "[call] ", f"{call.name} {as_text(call.arguments)}", essential=True)


def _of_final_observation(template: Template, observation: Json, step: int | None) -> Iterator[Passage]:
    try:
        text = template.observation_text(observation)
    except ProfileError:
        # A profile's template is written for the observations that a player answers, and may not fit the last.
        text = listing(without_fields(observation, [*template.profile.hide, template.profile.image]))
    yield Passage(step, "\n[final observation]\n", text)
    for image in shown_images(template.profile, observation):
        yield Passage(step, "[image] ", image=image.url)


def _with_images_chosen(passages: list[Passage]) -> list[Passage]:
    """Keeps the first and the last images. One that is only a path on somebody's disk cannot be sent."""
    sendable = [place for place, passage in enumerate(passages) if passage.image.startswith(_SENDABLE)]
    sent = {*sendable[: MAX_IMAGES // 2], *sendable[-MAX_IMAGES // 2 :]}
    chosen = list(passages)
    for place, passage in enumerate(passages):
        if place in sent:
            chosen[place] = passage._replace(essential=True)
        elif passage.image:
            chosen[place] = passage._replace(heading=_LEFT_OUT, image="")
    return chosen


def _fitted(passages: list[Passage], limit: int) -> tuple[list[Passage], int]:
    """Returns what fits, and how much was clipped. Long passages lose their middles, and then the middle ones go."""

    def size(passage: Passage, longest: int) -> int:
        return len(passage.heading) + min(len(passage.text), longest)

    def excess_at(longest: int) -> int:
        return sum(size(passage, longest) for passage in passages) - limit

    longest = max(SHORTEST_PASSAGE, bisect_left(range(limit + 1), 1, key=excess_at) - 1)
    excess, left_out = excess_at(longest), set()
    for place in sorted(range(1, len(passages)), key=lambda place: abs(place - len(passages) / 2)):
        if excess > 0 and not passages[place].essential:
            left_out.add(place)
            excess -= size(passages[place], longest)
    kept, clipped = [], 0
    for place, passage in enumerate(passages):
        if place in left_out:
            clipped += len(passage.text)
            if place - 1 not in left_out:
                kept.append(Passage(None, "[clipped]"))
        else:
            clipped += max(0, len(passage.text) - longest)
            kept.append(passage._replace(text=_shortened(passage.text, longest)))
    return kept, clipped


def _shortened(text: str, longest: int) -> str:
    cut, half = len(text) - longest, longest // 2
    return f"{text[:half]}\n[{cut:,} characters clipped]\n{text[half + cut :]}" if cut > 0 else text


def _words(text: str) -> str:
    # A minus before a number changes its meaning. Scripts without spaces are matched letter by letter.
    word = r"(?<!\w)-(?=\d)|[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+"
    words = re.findall(word, fold_case(text.replace("\\n", " ")))
    return f" {' '.join(words)} "
