"""The protocol of a format that Rollbook writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from rollbook.backend.core.prompts import recent, turn_ends
from rollbook.backend.core.wording import plural
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.shapes.images import IMAGE_TAG
from rollbook.backend.formats.training.call_ids import with_numbered_calls
from rollbook.backend.formats.training.snippets import Dataset
from rollbook.backend.llm.parts import content_parts
from rollbook.db.jsontext import json_line
from rollbook.db.records import Episode, Json, Judgement, Message, Step, Tool


class SkipEpisode(Exception):
    """An episode gives no row. The message is the reason, under which it is counted."""


class StartsMasked(SkipEpisode):
    """The format trains on every turn, and the episode's first is only context."""


@dataclass(slots=True)
class Cut:
    """Counts the good steps that are lost when a row ends before a masked turn. A chat's copies share it."""

    good_steps: int = 0


@dataclass(slots=True)
class Chat:
    """An episode as a conversation, with every turn that must not be trained on masked."""

    episode: Episode
    messages: list[Message]
    answers: list[int | None]
    """For each step, the index of the message that gave its action."""
    tools: list[Tool]
    skipped_steps: set[int]
    judgements: Callable[[], list[Judgement]]
    notes: set[str] = field(default_factory=set)
    """What a writer had to change, to be counted. Each completes "3 episodes: …"."""
    history: int | None = None
    """How many earlier turns its profile sends to a model."""
    merged_system: str = ""
    """The system prompt, where it was put into the first question."""
    cleaned: set[str] = field(default_factory=set)
    """What the cleaning options changed, counted in the same way."""
    cut: Cut = field(default_factory=Cut)
    views: "Callable[[], Iterator[Chat]] | None" = None
    """If its replies were not all sent the same, a format is given each of these in its place."""

    def prompt(self, at: int) -> list[Message]:
        """What a model is sent before the answer at this index."""
        return self._with_system(recent(self.messages[:at], self.history))

    def stretches(self, messages: list[Message]) -> list[list[Message]]:
        """For a format that trains on every turn: parts in which no turn has more history than a model is sent."""
        if self.history is None or len(ends := turn_ends(messages)) <= self.history + 1:
            return [messages]
        if any(message.tool_calls for message in messages):
            self.notes.add(
                "a row holds more history than the profile sends; prompt-completion holds the same"
            )
            return [messages]
        self.notes.add(
            f"cut into rows of {plural(self.history + 1, 'turn')}, as the profile limits the history"
        )
        system = [said for said in messages[: ends[0]] if said.role == "system"]
        stops = sorted({at + 1 for at in [*ends[self.history :: self.history + 1], ends[-1]]})
        later = [self._with_system(system + messages[start:stop]) for start, stop in pairwise(stops)]
        return [messages[: stops[0]], *later]

    def _with_system(self, messages: list[Message]) -> list[Message]:
        if not self.merged_system or not messages or messages[0] is self.messages[0]:
            return messages
        return [_after(self.merged_system, messages[0]), *messages[1:]]

    def targets(self) -> list[int]:
        """The indexes of the messages to train on."""
        found = unmasked_answers(self.messages)
        if not found:
            answered = any(message.role == "assistant" for message in self.messages)
            raise SkipEpisode("every answer is masked" if answered else "no assistant turn")
        return found

    def trained(self) -> set[int]:
        """The indexes of the messages that its rows train on, once a format has made them."""
        unmasked = unmasked_answers(self.messages)
        return set(unmasked[: len(unmasked) - self.cut.good_steps])

    def without_greeting(self) -> "Chat":
        """A scripted opening line would otherwise cost the whole row, in a format that cannot mask it."""
        at = next((at for at, said in enumerate(self.messages) if said.role != "system"), None)
        if at is None or not self.messages[at].masked or self.messages[at].tool_calls:
            return self
        if not starts_with_user(self.messages[at + 1 :]):
            return self
        self.notes.add("a masked greeting before the first question is left out")
        answers = [None if answer is None or answer == at else answer - 1 for answer in self.answers]
        return replace(self, messages=[*self.messages[:at], *self.messages[at + 1 :]], answers=answers)

    def until_masked(self) -> list[Message]:
        """For a format that trains on every turn: the conversation up to the last answer before a masked one."""
        targets = self.targets()
        first_masked = next((at for at, said in enumerate(self.messages) if said.masked), len(self.messages))
        self.cut.good_steps = sum(at > first_masked for at in targets)
        if targets[0] > first_masked:
            raise StartsMasked(
                "the first answer is masked; tokens, prompt-completion and openai keep the later ones"
            )
        if first_masked < len(self.messages):
            self.notes.add("cut before a masked turn")
        if self.episode.success and targets[-1] > first_masked:
            self.notes.add(
                "the row ends before the success; tokens, prompt-completion and openai keep the later steps"
            )
        return self.messages[: max(at for at in targets if at < first_masked) + 1]

    def steps_until_masked(self) -> list[Step]:
        """The same for a format that is made of steps."""
        steps = self.episode.steps[: min(self.skipped_steps, default=None)]
        self.cut.good_steps = len(self.episode.steps) - len(steps) - len(self.skipped_steps)
        if not self.episode.steps:
            raise SkipEpisode("no assistant turn")
        if not steps:
            raise StartsMasked("the first step is masked")
        if self.skipped_steps:
            self.notes.add("cut before a masked turn")
        return steps


class Row(NamedTuple):
    """One record of an exported file."""

    data: Json
    messages: Sequence[Message] = ()
    """What a trainer would tokenise, for the length check. A row without any is measured by its JSON."""
    files: Sequence[tuple[str, bytes]] = ()
    """Files that go beside the export, each with the relative path by which the row names it."""
    trained: Sequence[int] | None = None
    """The indexes of the `messages` that are trained on. By default, every answer that is not masked."""
    tokens: int | None = None
    """Its length, if the format has counted that itself."""

    def trained_turns(self) -> Sequence[int]:
        return unmasked_answers(self.messages) if self.trained is None else self.trained


class Pair(NamedTuple):
    """Two episodes at the first step in which they differ."""

    chosen: Chat
    rejected: Chat
    prompt: list[Message]
    better: Message
    worse: Message


class Writer:
    """A format that can be exported. It overrides `rows`, and is registered in `rollbook.writers`.

    `rows` gets a chat, which has the `episode`, its `messages` and `tools`, and `targets()` for the indexes of
    the messages to train on. A format of preferences sets `paired`, and overrides `pair_row` instead.
    Everything else is optional. Rollbook filters, splits and counts, and writes each row as a line of JSON.
    """

    description = ""
    suffix = ".jsonl"
    default_filter = "label:good"
    trainer_length: int | None = None
    """The tokens after which the trainer cuts a row by default."""
    least_rows = 1
    spare_key: str | None = None
    """A key that the trainer ignores in a message when it is null. `exporting/spool.py` says what it is for."""
    fixed_columns = True
    """Whether a column that only some rows have may be written as null in the others."""
    paired = False
    learns_from_bad = False
    """Whether its trainer is told that an answer is bad. Others get no rejected side of an imported pair."""
    lossless = False
    """Also writes episodes that ended in error."""
    writes_images = False
    """Without it, an episode whose messages have images is left out."""
    writes_tools = True
    """Whether the tools' definitions are in a row, and so count towards its length."""
    uses_chat_template = False
    """Whether its trainer writes a row with the model's own chat template, so that the check can do the same."""
    cannot_honour: Mapping[str, str] = {}
    """From a field of `ExportOptions` to the reason, as a sentence, why this format cannot apply it.

    Such an option is put back to its default before the export starts, with a warning.
    """
    usage = ""
    """How to hand the file `{file}` to the trainer, as a Markdown code block. It may also name the `{model}`."""

    def __init__(self, options: ExportOptions) -> None:
        self.options = options

    def rows(self, chat: Chat) -> Iterable[Row]:
        """One row or more, as a list or one at a time. Raises `SkipEpisode` for what the trainer would mangle."""
        raise NotImplementedError

    def pair_row(self, pair: Pair) -> Row:
        """The row for a `prompt`, and the `better` and the `worse` answer to it."""
        raise NotImplementedError

    def snippet(self, dataset: Dataset) -> str:
        """What a frozen dataset's card says to run."""
        return self.usage.format(file=dataset.train, stem=PurePath(dataset.train).stem, model=dataset.model)

    def content(self, chat: Chat, row: Row, line: bytes) -> bytes:
        """What two rows must share to be duplicates: the row's JSON `line`, without mere bookkeeping."""
        if b'"tool_calls":[{' not in line:
            return line
        return json_line(with_numbered_calls(row.data))

    def package(self, lines: Callable[[], Iterator[bytes]], warn: Callable[[str], None]) -> Iterator[bytes]:
        """The file's bytes, from its rows as JSON lines."""
        return lines()

    def index(self, files: Sequence[str]) -> Json:
        """Entries for a `dataset_info.json` beside the files, if the trainer wants one.

        It is asked again once every row is made.
        """
        return {}


def unmasked_answers(messages: Sequence[Message]) -> list[int]:
    """Returns the indexes of the answers that may be trained on."""
    return [at for at, said in enumerate(messages) if said.role == "assistant" and not said.masked]


def with_system_prompt(messages: list[Message], options: ExportOptions) -> list[Message]:
    """The conversation after the options `system_prompt` and `merge_system`."""
    prompt, merge = options.system_prompt, options.merge_system
    if prompt is None and not merge:
        return messages
    start = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
    if prompt is None:
        prompt = "\n\n".join(message.content for message in messages[:start])
    rest = messages[start:]
    if not prompt:
        return rest
    if merge and rest and rest[0].role == "user":
        return [_after(prompt, rest[0]), *rest[1:]]
    return [Message(role="user" if merge else "system", content=prompt), *rest]


def _after(prompt: str, message: Message) -> Message:
    images = [image.model_copy(update={"at": image.at + len(prompt) + 2}) for image in message.images]
    return message.model_copy(update={"content": f"{prompt}\n\n{message.content}", "images": images})


def with_think_tags(message: Message) -> str:
    """For a format with no field for reasoning. Empty tags would teach a model to skip its thinking."""
    if not message.reasoning:
        return message.content
    return f"<think>\n{message.reasoning}\n</think>\n\n{message.content}"


def with_image_tags(message: Message) -> Message:
    """For a trainer that finds each image's place by a tag in the text."""
    parts = content_parts(message, lambda _: {"text": IMAGE_TAG})
    return message.model_copy(update={"content": "".join(part["text"] for part in parts)})


def need_no_media_tags(messages: Sequence[Message], *tags: str) -> None:
    """Refuses text that the trainer would take for the place of an image, a video or a sound."""
    for tag in tags:
        if any(tag in message.content or tag in message.reasoning for message in messages):
            raise SkipEpisode(f"its text has {tag}, which the trainer takes for a file; tokens keeps it")


def need_object_arguments(messages: Sequence[Message]) -> None:
    if any(isinstance(call.arguments, str) for message in messages for call in message.tool_calls):
        raise SkipEpisode("a tool call's arguments are not a JSON object")


def starts_with_user(messages: Sequence[Message]) -> bool:
    return next((message.role for message in messages if message.role != "system"), None) == "user"


def need_sound_turns(messages: Sequence[Message]) -> None:
    """Refuses an empty answer, and a call that no trainer could read."""
    for at in unmasked_answers(messages):
        if not (messages[at].content.strip() or messages[at].tool_calls):
            raise SkipEpisode("an answer is empty")
    need_object_arguments(messages)
