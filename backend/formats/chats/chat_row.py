"""A record that holds one conversation, or one pair, and the columns that stand beside it in any such format."""

import re
from itertools import accumulate
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.log_fields import problem
from rollbook.backend.formats.paths import key_of, value_at, without_path
from rollbook.backend.formats.reader import BadRecord, ReadResult, Rewards, shown
from rollbook.backend.formats.shapes import langchain
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.content import read_system
from rollbook.backend.formats.shapes.images import image_url, place_column, unfilled_tags
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.responses import split_tools
from rollbook.backend.formats.shapes.tags import read_tags
from rollbook.backend.formats.shapes.unread import note_change, note_cut_off
from rollbook.backend.formats.shapes.values import first_object_in, is_blank, literal, parsed
from rollbook.backend.llm.unread import FLAGS, named
from rollbook.db.jsontext import as_text
from rollbook.db.records import MAX_INTEGER, Episode, Json, Judgement, Message, Score, Unread
from rollbook.db.records.findings import TOKEN_LIMITS, cut_off_reason

SYSTEM = ("system", "system_prompt", "system_message")
TASK = ("task_id", "instance_id", "problem_id", "question_id", "example_id", "prompt_id")
REFERENCE = ("reference", "reference_answer", "ground_truth", "gts", "expected_answer", "expected_output")
_HOLDERS = ("meta", "metadata", "info", "extra_info")
_FLAGS = FLAGS | {"yes": True, "no": False}
_LOOKS_LIKE = {
    "a prompt": re.compile(r"(?:\w+_)?(?:prompt|instruction|question|query|input|history|system)s?"),
    "background to the prompt": re.compile(r"(?:context|passage|article|document|choice|option)s?"),
    "an answer": re.compile(
        r"(?:\w+_)?(?:response|completion|output|reply|reasoning|thought)s?|chosen|rejected"
    ),
    "a mask": re.compile(r"(?:\w+_)?(?:mask|weight)s?|loss|train(?:able|_on\w*)?"),
    "a label": re.compile(r"(?:\w+_)?(?:label|rating|verdict|feedback|correct|preference|winner)s?|kto_tag"),
    "media": re.compile(r"(?:video|audio|image|img|picture|photo)s?(?:_(?:url|path|file)s?)?"),
}
_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["']""")


class ChatRow:
    """Columns are taken by any of their names, as `column_name` spells them. What is never taken becomes metadata."""

    def __init__(self, document: Json, columns: Json | None = None) -> None:
        """`columns` are those to read, where they are not the whole record."""
        self.rewards = Rewards()
        self.roles: dict[str, str] = {}
        self._document = document
        self._columns = document if columns is None else columns
        self._keys = {column_name(key): key for key in reversed(self._columns)}
        self._keys |= {key.strip().lower(): key for key in reversed(self._columns)}
        self._rest = {key: value for key, value in self._columns.items() if value is not None}

    def name_of(self, *names: str) -> str:
        """The first of these columns that holds something, as the record spells it."""
        keys = (self._keys[name] for name in names if name in self._keys)
        return next((key for key in keys if not is_blank(self._columns[key])), "")

    def has(self, *names: str) -> bool:
        """Whether all of these columns are there, if only as empty text."""
        return all(name in self._keys and self._columns[self._keys[name]] is not None for name in names)

    def take(self, *names: str) -> Any:
        """For a column that goes into the conversation."""
        key = self.name_of(*names)
        for name in names:
            if name in self._keys and (self._keys[name] == key or is_blank(self._columns[self._keys[name]])):
                self._rest.pop(self._keys[name], None)
        return self._columns[key] if key else None

    def take_path(self, path: str, role: str) -> Any:
        self.roles[path] = role
        self._rest = without_path(self._rest, path)
        taken = key_of(self._columns, path)
        self._keys = {name: key for name, key in self._keys.items() if key != taken}
        return value_at(self._columns, path)

    def read_as(self, role: str, *names: str) -> Any:
        """For a column that says something about the conversation. It stays in the metadata, for filters."""
        if key := self.name_of(*(name for name in names if self._keys.get(name) in self._rest)):
            self.roles[key] = role
        return self._columns[key] if key else None

    def take_turns(self, role: str, *names: str) -> list[Message]:
        present = [self._keys[name] for name in names if name in self._keys]
        key = self.name_of(*names) or next(iter(present), names[0])
        if self._columns.get(key) is None:
            raise BadRecord(f"'{key}' is missing")
        self.take(*names)
        return turns(self._columns[key], role, key)

    def episode(self, messages: list[Message], **fields: Any) -> Episode:
        """`fields` are those of `chat_episode`, and outrank the columns."""
        messages, unread = self._with_system(messages)
        if isinstance(listed := parsed(self.take("tools", "functions"), "tools"), list):
            listed, built_in = split_tools(listed)
            unread += built_in
        tools = read_tools(listed)
        if tagged := read_tags(messages):
            messages, tools = tagged[0], tools + [tool for tool in tagged[1] if tool not in tools]
        if images := literal(self.take("images", "image", "image_url", "image_path")):
            given = images if isinstance(images, list) else [images]
            unread += place_column(messages, [image_url(image) for image in given])
        else:
            unread += unfilled_tags(messages)
        self._read_mask(messages)
        self._read_ending(messages)
        self.judgements()
        found: Json = self._facts() | {"tools": tools} | fields
        if messages and cut_off_reason(messages[-1].meta) in TOKEN_LIMITS:
            found.setdefault("status", "truncated")
        found["meta"] = self._rest | fields.get("meta", {})
        episode = chat_episode(messages, **found)
        episode.unread += unread + self._suspects(messages)
        if tagged:
            note_change(episode, "tools, calls and results in tags were read as real ones")
        return episode

    def judgements(self) -> list[Judgement]:
        key = self.name_of("label", "kto_tag")
        if not key and isinstance(self._columns.get("tag"), bool):
            key = "tag"
        if labels := file_label(self._columns.get(key)):
            self.roles[key] = "label"
        return labels

    def result(self, *episodes: Episode, preferred: bool = False) -> ReadResult:
        labels = [] if preferred else self.judgements()
        bad = list(dict.fromkeys(self.rewards.bad))  # Both sides of a pair have read the same field.
        return ReadResult(
            self._document, list(episodes), preferred, judgements=labels, bad_rewards=bad, roles=self.roles
        )

    def _with_system(self, messages: list[Message]) -> tuple[list[Message], list[Unread]]:
        key = self.name_of(*SYSTEM)
        given = self.take(*SYSTEM)
        if given is None:
            return messages, []
        system = read_system(given)
        if not messages or messages[0].role != "system":
            return [system, *messages], []
        if messages[0].content.strip() == system.content.strip():
            return messages, []
        return messages, [Unread(what=f"the column {named(key)}, beside another system turn", value=given)]

    def _read_mask(self, messages: list[Message]) -> None:
        """A flag for each message, or for each answer."""
        key = self.name_of("loss_mask", "loss_masks", "loss_weights", "train_mask")
        given = literal(self._columns.get(key))
        flags = [flag_of(flag) for flag in given] if isinstance(given, list) else [None]
        answers = [message for message in messages if message.role == "assistant"]
        flagged = messages if len(flags) == len(messages) else answers
        if len(flags) == len(flagged) and None not in flags:
            self.roles[key] = "mask"
            for message, trained in zip(flagged, flags, strict=True):
                message.masked = message.masked or (message.role == "assistant" and not trained)

    def _read_ending(self, messages: list[Message]) -> None:
        """A column, or a field around a named response, may say that the last reply was cut off."""
        holders = [self._columns]
        for path in (path for path, role in self.roles.items() if role == "response"):
            above = accumulate(path.split(".")[:-1], lambda outer, inner: f"{outer}.{inner}")
            holders += [as_object(value_at(self._columns, each)) for each in above]
        if key := self.name_of("finish_reason", "stop_reason"):
            holders.append({"finish_reason": str(self._columns[key]).strip()})
        if flag_of(self._columns.get("truncated")):
            holders.append({"finish_reason": "length"})
        if messages and not messages[-1].meta.get("finish_reason"):
            for holder in holders:
                note_cut_off(messages[-1], holder)

    def _facts(self) -> Json:
        inner = as_object(self._columns.get("meta"))
        facts: Json = {"reference": self.read_as("reference", *REFERENCE), "scores": self._scores()}
        # No chat format defines these fields, so what is no number is not refused. It stays in the metadata.
        key = self.name_of("reward", "score")
        reward = self.read_as("reward", key.lower()) if key else inner.get("episode_return")
        facts["total_reward"] = self.rewards.read_leniently(reward, key or "meta.episode_return")
        facts["success"] = flag_of(inner.get("episode_success"))
        if flag_of(self._columns.get(key := self.name_of("success", "is_correct", "resolved"))) is not None:
            facts["success"] = flag_of(self.read_as("success", key.lower()))
        step = self.read_as("step", "train_step", "global_step")
        facts["train_step"] = step_of(inner.get("global_step") if step is None else step)
        if isinstance(self._columns.get(key := self.name_of("model", "policy", "model_name")), str):
            facts["policy"] = self.read_as("policy", key.lower())
        return facts | problem(self._task())

    def _scores(self) -> dict[str, Score]:
        given = as_object(self._columns.get(key := self.name_of("scores", "rewards")))
        if not given or not all(isinstance(value, int | float) for value in given.values()):
            return {}
        self.roles[key] = "scores"
        return self.rewards.scores(given)

    def _task(self) -> str:
        places = [
            ("", self._columns),
            *((f"{name}.", as_object(self._columns.get(name))) for name in _HOLDERS),
        ]
        for above, holder in places:
            for name in TASK if holder else ():
                key = key_of(holder, name) if above else self._keys.get(name)
                if key and (task := id_of(holder[key])):
                    self.roles[above + key] = "task"
                    return task
        return ""

    def _suspects(self, messages: list[Message]) -> list[Unread]:
        """The other columns that seem to bear on training, unless they only repeat the conversation."""
        found = []
        answered_in = {
            path.partition(".")[0].lower() for path, role in self.roles.items() if role == "response"
        }
        for key, value in self._rest.items():
            if key.lower() in answered_in:
                continue
            kind = next(
                (kind for kind, names in _LOOKS_LIKE.items() if names.fullmatch(column_name(key))), ""
            )
            if kind and key not in self.roles and not is_blank(value) and not _is_said(value, messages):
                needed = _is_needed(kind, value, messages)
                found.append(Unread(what=f"{column(key)}, which looks like {kind}", needed=needed))
        return found


def _is_said(value: Any, messages: list[Message]) -> bool:
    if isinstance(value, list):
        return all(_is_said(item, messages) for item in value)
    text = value.get("content") if isinstance(value, dict) else value
    if not isinstance(text, str):
        return False
    text = text.strip()
    if len(text) < 2:
        return any(text == said.content.strip() for said in messages)
    return any(text in said.content or text in said.reasoning for said in messages)


def _is_needed(kind: str, value: Any, messages: list[Message]) -> bool:
    if kind == "a mask":
        flags = value if isinstance(value, list) else [value]
        # A longer one is of tokens, and mostly says that only the answers are trained on.
        return len(flags) <= len(messages) and any(flag_of(flag) is False for flag in flags)
    if kind == "a prompt":
        return not any(message.role == "user" for message in messages)
    return kind in ("media", "background to the prompt")


def column_name(key: str) -> str:
    """Spells a column's name as the usual ones are, so that `Task ID` is `task_id`."""
    return key.strip().lower().replace(" ", "_").replace("-", "_")


def column(key: str) -> str:
    return f"the column {named(key)}"


def turns(given: Any, role: str, name: str) -> list[Message]:
    """A value that holds messages, one message, or plain text."""
    if isinstance(given, str) and _MESSAGES.match(given):
        if is_messages(spelled := literal(given)):
            given = spelled
        elif spelled is given and "'role': " in given and "'content': " in given:
            raise BadRecord(
                f"'{name}' looks like messages that were printed in part. Save them as JSONL or Parquet"
            )
    if isinstance(given, dict) and is_messages([given]):
        given = [given]
    if isinstance(given, list) and (not given or is_messages(given) or "type" in as_object(given[0])):
        said = [{"role": role, "content": given}] if given and not is_messages(given) else given
        return read_messages(said, name)
    if isinstance(given, list | dict):
        raise BadRecord(f"'{name}' must be text or messages, not {shown(given)}")
    return read_messages([{"role": role, "content": given}], name)


def split_by_role(marker: re.Pattern[str], text: str) -> list[Json]:
    """Returns the messages of a transcript. The one group of `marker` is the role that it introduces."""
    _, *pieces = marker.split(text)
    return [{"role": role, "content": said} for role, said in zip(pieces[::2], pieces[1::2], strict=True)]


def is_messages(given: Any) -> bool:
    first = first_object_in(given)
    keys = {key.lower() for key in first}
    if keys & {"role", "parts"} or {"from", "value"} <= keys:
        return True
    is_langchains = bool(keys & {"content", "data", "kwargs"}) and langchain.common_message(first) is not None
    return is_langchains or first.get("type") in ("reasoning", "function_call")


def is_turns(given: Any) -> bool:
    return isinstance(given, str) or is_messages(given) or is_messages([given])


def flag_of(given: Any) -> bool | None:
    return _FLAGS.get(str(given).strip().lower()) if isinstance(given, str | int | float) else None


def id_of(given: Any) -> str:
    """A spreadsheet or a data frame may have made 7.0 of 7."""
    if isinstance(given, float) and given.is_integer():
        return str(int(given))
    if isinstance(given, bool) or not isinstance(given, str | int):
        return ""
    return re.sub(r"^(\d+)\.0$", r"\1", str(given).strip())


def step_of(given: Any) -> int | None:
    text = id_of(given)
    return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) <= MAX_INTEGER else None


def file_label(given: Any) -> list[Judgement]:
    word = given.strip().lower() if isinstance(given, str) else as_text(given)
    words = {True: "good", False: "bad", None: ""}
    label = word if word in ("good", "bad", "unsure") else words[flag_of(given)]
    return [Judgement(kind="label", value=label, reviewer="imported file")] if label else []
