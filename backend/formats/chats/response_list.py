"""`response-list`: a prompt with a list of responses, and beside it lists of what is known about each."""

import re
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.chats.chat_row import column_name, flag_of, is_messages
from rollbook.backend.formats.chats.table import PROMPTS, RESPONSES, Table
from rollbook.backend.formats.conversation import set_return
from rollbook.backend.formats.fields import inside
from rollbook.backend.formats.paths import key_of, value_at, without_path
from rollbook.backend.formats.reader import BadRecord, ReadResult, Rewards, shown
from rollbook.backend.formats.shapes.values import is_blank, literal
from rollbook.db.records import Json

# A list of `answers` or `targets` holds the accepted spellings of one reference, and no attempts.
_LISTS = re.compile(
    r"(?:model_|all_)?(?:response|completion|output|generation|prediction)s?"
    r"|replies|generated_(?:solution|response|text)s"
)
_SINGLE = ("response", "completion", "output", "generation", "model_response", "model_output")
_VERDICT = re.compile(r"(?:is_|answers?_)?correct(?:ness)?(?:_math_verify)?|success(?:es)?|resolved")
_SCORE = re.compile(r"(?:\w+_)?(?:score|reward|rating|correct(?:ness)?)s?(?:_\w+)?")
_PLURALS = {f"{name}s": name for name in ("finish_reason", "stop_reason", "label", "model")}
_DETAIL = re.compile(r"truncated|pred(?:iction)?s?|extracted_answers?|\w*(?:tokens|token_ids|probs|lengths?)")
_RETURN = ("reward", "rewards", "score", "scores")


class ResponseList(Table):
    """It reads a row with one response as a table does, so that it also serves when the user names the fields."""

    description = "Prompts with lists of responses and scores"

    def fits(self, document: Json) -> bool:
        if self._fields:
            return True
        names = {column_name(key) for key in document}
        # TRL's rows for process rewards list the steps of one answer.
        is_other = "messages" in names or {"completions", "labels"} <= names
        return bool(names.intersection(PROMPTS) and self._list_in(document)) and not is_other

    def read(self, document: Json, source: object) -> list[ReadResult]:
        path = self._list_in(document)
        if not path:
            return super().read(document, source)
        responses = literal(value_at(document, path))
        if not responses:
            return [ReadResult(document, passed_over="having an empty list of responses")]
        rest = without_path(document, path)
        shared, parallel = _split_columns(rest, len(responses), path)
        table = Table({**self._fields, "response": "response"})
        results = []
        for at, response in enumerate(responses):
            row = shared | {key: values[at] for key, values in parallel.items()} | _columns_of(response)
            with inside(f"item {at + 1} of '{path}'"):
                [result] = table.read(row, source)
            _add_outcome(result, {key: row[key] for key in row.keys() - shared.keys()})
            result.roles = {path if role == "response" else key: role for key, role in result.roles.items()}
            results.append(result)
        return results

    def _list_in(self, document: Json) -> str:
        """Returns the path of the list of responses, or ""."""
        if "response" in self._fields:
            paths = [self._fields["response"]]
        elif any(_is_one_response(key, document) for key in document) or "messages" in self._fields:
            return ""
        else:
            paths = [key for key in document if _LISTS.fullmatch(column_name(key))]
            # Predictions beside responses are the answers that were taken from those.
            paths.sort(key=lambda key: "prediction" in key.lower())
            if {"code", "pred"} <= document.keys():  # Qwen's math evaluation and its many forks.
                paths.append("code")
        return next((path for path in paths if _holds_responses(path, document)), "")


def _is_one_response(key: str, document: Json) -> bool:
    is_text = isinstance(document[key], str) and column_name(key) in _SINGLE
    return is_text and not _holds_responses(key, document)


def _holds_responses(path: str, document: Json) -> bool:
    given = value_at(document, path)
    listed = literal(given)
    if not isinstance(listed, list) or is_messages(listed):
        return False
    is_plural = bool(_LISTS.fullmatch(column_name(path))) and column_name(path).endswith("s")
    if isinstance(given, str) and not is_plural:
        # A model may have answered with a list. Only a list of scores as long shows that a cell holds several.
        others = [literal(value) for key, value in document.items() if _is_outcome(key)]
        if not any(isinstance(other, list) and len(other) == len(listed) for other in others):
            return False
    if not listed:
        return is_plural
    said = [item for item in listed if item is not None]
    return bool(said) and all(isinstance(item, str) or is_messages(item) or _text_key(item) for item in said)


def _text_key(item: Any) -> str:
    """Returns the key of the response in an object that also has its model or score. A part of a message has none."""
    fields = as_object(item)
    keys = (key_of(fields, name) for name in (*RESPONSES, "text", "content") if "type" not in fields)
    return next((key for key in keys if key and isinstance(fields[key], str)), "")


def _columns_of(response: Any) -> Json:
    if key := _text_key(response):
        return {name: value for name, value in response.items() if name != key} | {"response": response[key]}
    return {"response": "" if response is None else response}


def _is_outcome(key: str) -> bool:
    return bool(_SCORE.fullmatch(column_name(key)) or _VERDICT.fullmatch(column_name(key)))


def _split_columns(document: Json, count: int, path: str) -> tuple[Json, dict[str, list[Any]]]:
    """Returns the columns that all the responses share, and those that have a value for each."""
    shared: Json = {}
    parallel: dict[str, list[Any]] = {}
    for key, value in document.items():
        name, listed = column_name(key), literal(value)
        is_detail = _PLURALS.get(name, name) in _PLURALS.values() or _DETAIL.fullmatch(name)
        if isinstance(listed, list) and len(listed) == count and (is_detail or _is_outcome(key)):
            parallel[_PLURALS.get(name, key)] = listed
        elif isinstance(listed, list) and listed and (name in _RETURN or _VERDICT.fullmatch(name)):
            raise BadRecord(
                f"'{key}' must have a value for each of the {count} in '{path}', not {shown(value)}"
            )
        elif name == "response" or (count > 1 and _judges_the_row(name) and not is_blank(value)):
            shared[f"row_{name}"] = value
        else:
            shared[key] = value
    return shared, parallel


def _judges_the_row(name: str) -> bool:
    """One such value beside several responses may be their mean or their best, so it is no response's own."""
    return name in (*_RETURN, "label", "kto_tag") or bool(_VERDICT.fullmatch(name))


def _add_outcome(result: ReadResult, own: Json) -> None:
    """Reads the columns of one response that a table does not know by their names."""
    [episode], rewards = result.episodes, Rewards()
    unknown = {key: own[key] for key in sorted(own) if _is_outcome(key) and key not in result.roles}
    verdicts = {key: flag_of(value) for key, value in unknown.items() if _VERDICT.fullmatch(column_name(key))}
    if episode.success is None and len(set(verdicts.values())) == 1:
        [episode.success] = set(verdicts.values())
    scores = rewards.scores({key: value for key, value in unknown.items() if key not in verdicts})
    episode.scores |= scores
    returns = [key for key in scores if column_name(key) in _RETURN] or list(scores)
    result.roles |= dict.fromkeys(verdicts, "success") | dict.fromkeys(scores, "a named score")
    if "reward" not in result.roles.values() and len(returns) == 1:
        set_return(episode, scores[returns[0]].value)
        result.roles[returns[0]] = "reward"
    episode.unread = [part for part in episode.unread if not any(repr(key) in part.what for key in verdicts)]
    result.bad_rewards += rewards.bad
