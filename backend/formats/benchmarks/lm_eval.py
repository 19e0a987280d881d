"""`lm-eval`: what lm-evaluation-harness writes with `--log_samples`, a line for each document and filter."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.chats.chat_row import is_messages, split_by_role
from rollbook.backend.formats.conversation import chat_episode, set_return
from rollbook.backend.formats.fields import inside, name_at, need
from rollbook.backend.formats.log_fields import as_context, first_object, label_in, problem, sidecar
from rollbook.backend.formats.reader import BadRecord, LogReader, ReadResult, Rewards, rest_of, shown
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.unread import note_change, texts_of, without_repeats
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.llm.codec import as_string
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Json, Message, Score, Unread

_FILE = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+?)\.jsonl?(?:\.gz)?")
_NO_METRICS = ("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics")
_ACCURACIES = ("exact_match", "acc", "acc_norm", "prompt_level_strict_acc", "math_verify")
# The chat templates of ChatML, Llama 3 and Gemma. Each has the start of a turn, with its role, and the end.
_TEMPLATES = (
    (re.compile(r"<\|im_start\|>(system|user|assistant)\n"), "<|im_end|>"),
    (re.compile(r"<\|start_header_id\|>(system|user|assistant)<\|end_header_id\|>\n\n"), "<|eot_id|>"),
    (re.compile(r"<start_of_turn>(user|model)\n"), "<end_of_turn>"),
)
_OPENING_TOKENS = ("", "<s>", "<bos>", "<|begin_of_text|>")
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c]\w+[|\uff5c]>|\[/INST\]")
_NOT_WRITTEN = Unread(what="a task that only measured how likely given texts are", needed=True)


class _Run(NamedTuple):
    task: str
    model: str
    has_template: bool


class LmEval(LogReader):
    description = "lm-evaluation-harness's logged samples"

    def fits(self, document: Json) -> bool:
        return {"doc_id", "arguments", "resps"} <= document.keys()

    def read_log(self, records: list[Document], source: Source) -> Iterator[ReadResult | BadRecord]:
        named = _FILE.fullmatch(posixpath.basename(source.name))
        results = sidecar(source, f"results_{named[2]}.json") if named else {}
        run = _Run(
            named[1] if named else "", label_in(results, "model_name"), bool(results.get("chat_template"))
        )
        for lines in _by_document(records):
            try:
                with inside(lines[0].place):
                    result = _read_document([line.value for line in lines], run)
            except BadRecord as fault:
                yield fault
            else:
                yield result

    def only_repeats(self, source: Source) -> bool:
        name = posixpath.basename(source.name)
        return name.startswith("results_") and {"results", "n-shot"} <= first_object(source, name).keys()


def _by_document(records: list[Document]) -> list[list[Document]]:
    """Each filter of a task logs the same replies again, with its own metrics."""
    groups: dict[str, list[Document]] = {}
    seen: dict[str, int] = {}
    for record in records:
        replies = digest([record.value.get(key) for key in ("doc_id", "arguments", "resps")])
        line = digest([replies, record.value.get("filter")])
        # A named filter that comes again belongs to another run. Old logs name none.
        seen[line] = seen.get(line, 0) + ("filter" in record.value)
        groups.setdefault(f"{replies} {seen[line]}", []).append(record)
    return list(groups.values())


def _read_document(lines: list[Json], run: _Run) -> ReadResult:
    sample, rewards = lines[0], Rewards()
    requests, replies = _requests(sample), need(sample, "resps", list, "a list")
    if len(replies) != len(requests) or not all(as_list(each) for each in replies):
        raise BadRecord(f"'resps' must hold a list of replies for each of the {len(requests)} 'arguments'")
    if len(requests[0]) > 1 and not isinstance(requests[0][1], str):
        pairs = zip(requests, replies, strict=True)
        episodes = [_generated(request, text, sample, run) for request, texts in pairs for text in texts]
    else:
        episodes = [_likeliest(requests, replies, sample, run)]
    result = ReadResult([lines, run.task, run.model], bad_rewards=rewards.bad)
    for episode in episodes:
        episode.meta |= rest_of(sample, "arguments", "resps")
        if lines[1:]:
            episode.meta["other_filters"] = [_new_in(line, sample) for line in lines[1:]]
        if len(episodes) == 1:
            _score(episode, lines, rewards, result.roles)
        else:
            note_change(episode, "it has no score, since the metrics are of all of its document's replies")
        result.add(episode)
    return result


def _new_in(line: Json, first: Json) -> Json:
    return {key: value for key, value in line.items() if value != first.get(key)}


def _requests(sample: Json) -> list[list[Any]]:
    """Newer logs have objects of `gen_args_0` and `arg_0` where older ones have lists."""
    given = need(sample, "arguments", (dict, list), "an object or a list")
    requests = [_values(request) for request in _values(given)]
    if not requests or not all(requests):
        raise BadRecord(f"'arguments' must hold the prompt of each request, not {shown(given)}")
    return requests


def _values(given: Any) -> list[Any]:
    """The keys are numbered, and a tool may have written them in another order."""
    if not isinstance(given, dict):
        return as_list(given)
    return [given[key] for key in sorted(given, key=lambda key: (len(key), key))]


def _generated(request: list[Any], text: Any, sample: Json, run: _Run) -> Episode:
    if not isinstance(text, str):
        raise BadRecord(f"a reply in 'resps' must be text, not {shown(text)}")
    episode = _episode(request[0], text, sample, run)
    episode.reference = sample.get("target")
    episode.meta |= rest_of({"generation": next(iter(request[1:]), None) or None})
    if any(request[2:]):
        episode.unread.append(
            Unread(what="the images or audio of the prompt", value=request[2:], needed=True)
        )
    return episode


def _likeliest(requests: list[list[Any]], replies: list[Any], sample: Json, run: _Run) -> Episode:
    """The model's answer to a multiple-choice task is its likeliest choice. To a single text it gives none."""
    # `acc_mutual_info` asks about each choice again with no prompt.
    choices = [
        (_likelihood(reply[0]), request)
        for request, reply in zip(requests, replies, strict=True)
        if request[0] and len(request) > 1
    ]
    if len(choices) > 1:
        _, best = max(choices, key=lambda choice: choice[0])
        episode = _episode(best[0], as_string(best[1]), sample, run)
    else:
        episode = _episode(requests[0][0], None, sample, run)
    episode.meta |= {"arguments": without_repeats(requests, texts_of(episode.messages)), "resps": replies}
    episode.unread.append(_NOT_WRITTEN)
    return episode


def _likelihood(reply: Any) -> float:
    try:
        return float(as_list(reply)[0])
    except (IndexError, TypeError, ValueError, OverflowError):
        raise BadRecord(f"a reply in 'resps' must start with a log-likelihood, not {shown(reply)}") from None


def _episode(prompt: Any, reply: str | None, sample: Json, run: _Run) -> Episode:
    chat = _chat_in(prompt)
    said = chat or [{"role": "user", "content": prompt}]
    start = ""
    if reply is not None and as_object(said[-1]).get("role") in ("assistant", "model"):
        start, said = as_string(said[-1].get("content")), said[:-1]
    messages: list[Message] = as_context(read_messages(said, "the prompt"))
    if reply is not None:
        messages += read_messages([{"role": "assistant", "content": start + reply}], "resps")
    # A document's number means something only within its task.
    task = problem(name_at(sample, "doc_id") if run.task else "")
    episode = chat_episode(messages, env=run.task or "lm-eval", policy=run.model, **task)
    if start:
        note_change(episode, "a reply was joined to the start that its prompt gave it")
    if not chat and (run.has_template or _SPECIAL_TOKEN.search(as_string(prompt))):
        what = "the turns of a prompt that an unknown chat template made into one text"
        episode.unread.append(Unread(what=what, needed=True))
    return episode


def _chat_in(prompt: Any) -> list[Any]:
    """Returns the messages of a prompt that has any. An API's are logged as JSON, and a local model's rendered."""
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str):
        prompt = prompt[0]
    listed = literal(prompt)
    if is_messages(listed):
        return as_list(listed)
    if not isinstance(prompt, str):
        raise BadRecord(f"a prompt in 'arguments' must be text or messages, not {shown(prompt)}")
    for start, end in _TEMPLATES:
        if start.search(prompt) and start.split(prompt)[0] in _OPENING_TOKENS:
            *ended, last = split_by_role(start, prompt)
            turns = [
                turn | {"content": turn["content"].removesuffix("\n").removesuffix(end)} for turn in ended
            ]
            return [*turns, last]
    return []


def _score(episode: Episode, lines: list[Json], rewards: Rewards, roles: dict[str, str]) -> None:
    """The return is the first filter's accuracy, or its only metric. Others may be better when they are lower."""
    by_filter: list[dict[str, Score]] = []
    for number, line in enumerate(lines, 1):
        listed = [as_string(name) for name in as_list(line.get("metrics"))] or rest_of(line, *_NO_METRICS)
        # A list is a part of a metric of the whole task, such as F1. Old logs do not say which keys are metrics.
        kinds = (int, float, str) if line.get("metrics") else (int, float)
        by_filter.append(
            rewards.scores({name: line[name] for name in listed if isinstance(line.get(name), kinds)})
        )
        if lines[1:]:
            suffix = as_string(line.get("filter")) or str(number)
            episode.scores |= {f"{name}/{suffix}": score for name, score in by_filter[-1].items()}
    first = by_filter[0]
    episode.scores |= first
    main = [name for name in _ACCURACIES if name in first] or list(first.keys() - {"perplexity"})
    if main and (main[0] in _ACCURACIES or len(first) == 1):
        set_return(episode, first[main[0]].value)
        roles[main[0]] = "reward"
