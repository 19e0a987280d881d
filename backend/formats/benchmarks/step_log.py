"""`step-log`: the [START], [STEP] and [END] lines that the script of an OpenEnv project prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from rollbook.backend.core.grades import REWARDS, SUMMED
from rollbook.backend.formats.benchmarks.tagged_lines import TEXT, Tagged, literal, tagged_lines
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import inside
from rollbook.backend.formats.log_fields import ending
from rollbook.backend.formats.reader import BadRecord, ReadResult, Rewards, TextReader, line_of, shown
from rollbook.backend.formats.shapes.unread import NO_OBSERVATIONS
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.unread import FLAGS
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Episode, Json, Message, Score, Step, Unread
from rollbook.db.records.rules import GRADE

_TASK = ("task", "task_id", "task_name", "task_level")
_ENV = ("env", "env_name", "env_id", "environment", "benchmark")
_MODEL = ("model", "model_name")
_SCORE = ("score", "final_score", "grader_score", "overall_score", "task_score")
_NUMBER = ("step", "step_index", "step_num", "step_number")
_ACTION = ("action", "action_type")
_NOTHING = ("", "null", "none", "n/a")
_DOCUMENTS_AND_CODE = (".md", ".rst", ".py", ".sh", ".yaml", ".yml")
_LISTED = re.compile(r"[^\s,;\[\]'\"]+")
_COUNTER = re.compile(r" \(episode \d+(?:/\d+)?\)$", re.I)
_NO_END = "The log has no [END] line for this episode."


@dataclass
class _Block:
    """The lines of one episode."""

    start: Tagged | None = None
    steps: list[Tagged] = field(default_factory=list)
    end: Tagged | None = None
    is_one_of_several: bool = False
    """It shares its [START] with others."""
    shares_end: bool = False
    """One [END] closed them all, so its figures are not this episode's."""
    overlaps: bool = False
    """The episode before it had not ended when it began."""

    @property
    def lines(self) -> list[Tagged]:
        return [line for line in (self.start, *self.steps, self.end) if line]


class StepLog(TextReader):
    description = "[START], [STEP] and [END] logs"

    def fits_text(self, head: str, source: Source) -> bool:
        suffix = PurePath(source.name).suffix.lower()
        # A table's cells may quote a log, and a project's README and script show made-up ones.
        if suffix in (".csv", ".tsv") or (source.nested and suffix in _DOCUMENTS_AND_CODE):
            return False
        if not any(tag in head for tag in ("START", "STEP", "END")):
            return False
        return any(_is_typical(line) for line in tagged_lines(re.split("[\r\n]+", head)))

    def read_log(self, records: list[Document], source: Source) -> Iterator[ReadResult | BadRecord]:
        texts = [line_of(record) for record in records]
        lines = [line for line in tagged_lines(texts) if line.tag != "STEP" or _is_step(line)]
        if not lines:
            raise BadRecord("it has no [START], [STEP] or [END] line")
        for block in _blocks(lines):
            if isinstance(block, str):
                yield ReadResult(None, passed_over=block)
                continue
            try:
                yield _Reading(block, records).result()
            except BadRecord as fault:
                yield fault
        taken = {at for line in lines for at in range(line.at, line.at + line.line_count)}
        other = ReadResult(None, passed_over="being lines of other output")
        yield from (other for at, text in enumerate(texts) if at not in taken and text.strip())


def _is_typical(line: Tagged) -> bool:
    """Other programs print these tags too, but not with these keys."""
    keys = line.fields.keys()
    if line.tag == "START":
        return not keys.isdisjoint(_TASK) and not keys.isdisjoint(_MODEL)
    if line.tag == "STEP":
        return "reward" in keys or {"step", "action"} <= keys
    return not keys.isdisjoint(_SCORE) or {"success", "steps"} <= keys


def _is_step(line: Tagged) -> bool:
    """Some scripts also tag a remark on their progress."""
    return bool(line.fault) or not line.fields.keys().isdisjoint((*_NUMBER, *_ACTION, "reward"))


def _blocks(lines: list[Tagged]) -> Iterator[_Block | str]:
    """Yields each episode's lines, or why a line belongs to none."""
    blocks: list[_Block] = []
    unended: dict[str, _Block] = {}
    current: _Block | None = None
    for before, line in zip([None, *lines], lines, strict=False):
        if before and (before.tag, before.body) == (line.tag, line.body) and _is_echo(before, line):
            yield "repeating the line before through a logger"
            continue
        task = _name(line.fields, _TASK)
        if line.tag == "START":
            overlaps = bool(current and current.start and _name(current.start.fields, _TASK))
            current = unended[task] = _Block(line, overlaps=overlaps)
            blocks.append(current)
            continue
        # Episodes that run at once can be told apart where each line names its task.
        block = unended.get(task, current) if task else current
        if line.tag == "STEP":
            if block is None:
                block = current = _Block()
                blocks.append(block)
            block.steps.append(line)
        elif block is None:
            yield "being an [END] line with no [START] or [STEP] before it"
        else:
            block.end = line
            if block.start:
                unended.pop(_name(block.start.fields, _TASK), None)
            if block is current:
                current = None
    for block in blocks:
        parts = _parts(block)
        if len(parts) > 1 and block.end:
            yield "being one [END] line for several episodes"
        if (
            block.steps
            or block.end
            or (block.start and (block.start.fault or _name(block.start.fields, _TASK)))
        ):
            yield from parts
        else:
            yield "being a [START] line with no task and nothing after it"


def _is_echo(before: Tagged, line: Tagged) -> bool:
    return bool(before.prefix.strip()) != bool(line.prefix.strip())


def _parts(block: _Block) -> list[_Block]:
    """Some scripts print one [START] and one [END] around all of their episodes."""
    groups: list[list[Tagged]] = []
    for line in block.steps:
        if groups and not _begins_anew(groups[-1][-1], line):
            groups[-1].append(line)
        else:
            groups.append([line])
    if len(groups) < 2 or block.overlaps:
        return [block]
    return [
        _Block(block.start, steps, is_one_of_several=True, shares_end=bool(block.end)) for steps in groups
    ]


def _begins_anew(before: Tagged, line: Tagged) -> bool:
    tasks = _name(before.fields, _TASK), _name(line.fields, _TASK)
    is_other_task = all(tasks) and tasks[0] != tasks[1]
    was_done = FLAGS.get(_name(before.fields, ("done",)).lower(), False)
    if _goes_back(before, line):
        return was_done or is_other_task
    return was_done and is_other_task


def _goes_back(before: Tagged, line: Tagged) -> bool:
    earlier, later = (literal(_name(each.fields, _NUMBER)) for each in (before, line))
    return isinstance(earlier, int) and isinstance(later, int) and later <= earlier


class _Reading:
    """Makes the episode of one block. Each field is taken from its line as it is used, and the rest is kept."""

    def __init__(self, block: _Block, records: list[Document]) -> None:
        self._block, self._records, self._rewards = block, records, Rewards()

    def result(self) -> ReadResult:
        block = self._block
        self._need_sound_lines()
        start = dict(block.start.fields) if block.start else {}
        end = dict(block.end.fields) if block.end else {}
        first = block.steps[0].fields if block.steps else {}
        task, env, model = (_shared_name(keys, start, end, first) for keys in (_TASK, _ENV, _MODEL))
        if block.is_one_of_several:
            task = _name(first, _TASK) or task
        task = _COUNTER.sub("", task)
        steps = [self._step(line, at) for at, line in enumerate(block.steps)]
        episode = chat_episode(
            [Message(role="assistant", content=step.action["content"]) for step in steps],
            env=env or "openenv",
            policy=model,
            task=task or None,
            instance=task,
            unread=[NO_OBSERVATIONS.model_copy()],
        )
        episode.steps = steps
        if block.end:
            with inside(self._place(block.end)):
                self._finish(episode, end)
        else:
            episode.total_reward = self._rewards.total(step.reward for step in steps)
            if not (block.shares_end and steps[-1].done):
                episode.status, episode.error = "error", _NO_END
        episode.meta = _kept(start)
        for key, value in _kept(end).items():
            is_taken = episode.meta.get(key, value) != value
            episode.meta[f"end_{key}" if is_taken else key] = value
        # The prefixes hold the times, which tell two equal runs apart.
        content = [[line.prefix, line.tag, line.body] for line in block.lines]
        return ReadResult(content, [episode], bad_rewards=self._rewards.bad)

    def _place(self, line: Tagged) -> str:
        return self._records[line.at].place

    def _need_sound_lines(self) -> None:
        for line in self._block.lines:
            if line.fault:
                raise BadRecord(f"{self._place(line)}: {line.fault}")
        steps = self._block.steps if self._block.overlaps else []
        for before, line in pairwise(steps):
            if _goes_back(before, line):
                raise BadRecord(
                    f"{self._place(line)}: the steps of several episodes are mixed, and do not name their task"
                )

    def _step(self, line: Tagged, at: int) -> Step:
        fields = dict(line.fields)
        if _name(fields, _NUMBER) in (str(at), str(at + 1)):
            _take(fields, _NUMBER)
        with inside(self._place(line)):
            action = _take(fields, _ACTION)
            reward, done = self._number(fields, ("reward",)), _flag(fields, "done")
        content = "" if action is None else as_string(action)
        return Step(
            action={"content": content}, reward=reward, done=bool(done), message=at, info=_kept(fields)
        )

    def _finish(self, episode: Episode, end: Json) -> None:
        episode.success = _flag(end, "success")
        grade, total = self._number(end, _SCORE), self._sum(episode, end)
        episode.total_reward = total if grade is None else grade
        if grade is not None:
            episode.scores[GRADE] = Score(value=grade, scorer="the log")
            if total is not None:
                episode.scores[REWARDS] = Score(value=total, scorer=SUMMED)
        stated = literal(_name(end, ("steps",)))
        if stated == len(episode.steps):
            del end["steps"]
        elif isinstance(stated, int) and stated > len(episode.steps):
            episode.unread.append(Unread(what="steps that [END] counts and no [STEP] line shows"))
        # After a step, an error here may only repeat that step's, and the script's verdict stands.
        if not episode.steps and _name(end, ("error",)):
            vars(episode).update(ending(end.pop("error")))

    def _sum(self, episode: Episode, end: Json) -> float | None:
        """Returns the sum of the rewards. Those that [END] lists fill in for what the steps lack."""
        steps, given = episode.steps, end.get("rewards")
        items = given if isinstance(given, list) else _LISTED.findall(_name(end, ("rewards",)))
        own = [step.reward for step in steps]
        if items and (len(items) > len(steps) or None in own):
            listed = [self._reward(item, "rewards") for item in items]
            if len(listed) != len(steps):
                return self._rewards.total(listed)
            for step, reward in zip(steps, listed, strict=True):
                if step.reward is None:
                    step.reward = reward
        own = [step.reward for step in steps]
        if [literal(item) if isinstance(item, str) else item for item in items] == own:
            end.pop("rewards", None)
        if any(reward is not None for reward in own):
            return self._rewards.total(own)
        return self._number(end, ("total_reward", "reward"))

    def _number(self, fields: Json, keys: tuple[str, ...]) -> float | None:
        """A number may have a remark after it, or be an object with its parts. Either is then kept too."""
        key = next((key for key in keys if key in fields), None)
        if key is None:
            return None
        value = fields[key]
        if isinstance(value, str) and value.startswith("{"):
            value = literal(value)
        if isinstance(value, dict):
            value = next((value[name] for name in ("value", "total", "score") if name in value), value)
        elif isinstance(value, str) and len(value.split()) > 1 and f" {key}=" not in value:
            value = value.split()[0]
        else:
            del fields[key]
        return self._reward(value, key)

    def _reward(self, value: Any, name: str) -> float | None:
        return None if _is_nothing(value) else self._rewards.read(value, name)


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in _NOTHING)


def _name(fields: Json, keys: tuple[str, ...]) -> str:
    return next((as_string(fields[key]) for key in keys if not _is_nothing(fields.get(key))), "")


def _take(fields: Json, keys: tuple[str, ...]) -> Any:
    return next((fields.pop(key) for key in keys if key in fields), None)


def _shared_name(keys: tuple[str, ...], start: Json, end: Json, step: Json) -> str:
    """Returns a name that any of an episode's lines may give, and takes it out of the first and the last."""
    name = _name(start, keys) or _name(end, keys) or _name(step, keys)
    for fields in (start, end):
        for key in keys:
            if _name(fields, (key,)) == name:
                fields.pop(key, None)
    return name


def _flag(fields: Json, key: str) -> bool | None:
    words = _name(fields, (key,)).lower().split()
    if words and words[0] not in FLAGS:
        raise BadRecord(f"'{key}' must be true or false, not {shown(fields[key])}")
    if len(words) < 2:
        fields.pop(key, None)
    return FLAGS[words[0]] if words else None


def _kept(fields: Json) -> Json:
    """Returns the fields that hold something, with numbers as numbers so that a filter can compare them."""
    kept = {key: value for key, value in fields.items() if not _is_nothing(value)}
    for key, value in kept.items():
        if isinstance(value, str) and key not in ("error", TEXT):
            kept[key] = literal(value)
    return kept
