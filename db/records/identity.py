"""Says which episodes are tries at one task. docs/tasks.md gives the rules.

A task's key has two parts. The first stands for its question, and a split keeps equal ones together. The second
stands for all else that makes the task. Keys are stored, so a change to any hash here needs a migration.
"""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any

from rollbook.db.jsontext import canonical, decode_own, digest, encode, scrub
from rollbook.db.records import Episode, Json, Message

QUESTION_LENGTH = 16
BY_ID = "-id"
"""Ends the key of a task of which only an id is known."""
KEY = re.compile(rf"[0-9a-f]{{16}}([0-9a-f]{{16}}|{BY_ID})")

_SETUP_COLUMNS = frozenset(
    ("scenario", "user_scenario", "persona", "setup", "initial_state", "secret", "secret_word")
)
_REFERENCE_COLUMNS = ("answer", "target", "expected")
_AGENT_FORMATS = frozenset(
    ("atif", "claude-code", "codex", "gemini-cli", "mini-swe-agent", "openhands", "swe-agent")
)
_PLAIN_FORMATS = frozenset(
    ("chat", "grpo", "inspect", "lm-eval", "openenv", "tau-bench", "tau2-bench", "verifiers", "verl")
)
"""These names stand in for an environment's, and say nothing about where the tasks come from."""
_HASH = re.compile(r"[0-9a-f]{16}")
_HASHED_START = re.compile(r"[0-9a-f]{16}(#|$)")
_SERIAL = re.compile(r"[A-Za-z]*[-_./# ]?[0-9]+")
_WHOLE = re.compile(r"-?[0-9]+\.0")


def question_of(task_key: str) -> str:
    """Returns what the tasks that a split keeps together have in common."""
    return task_key[:QUESTION_LENGTH]


def draw_of(task_key: str) -> float:
    """Returns a question's fixed number from 0 to 1. A split holds back those below its share."""
    return int(task_key[:8], 16) / 2**32


def held_out_draw_of(task_key: str) -> float:
    """Returns another such number. With one for both, a hold-out would take every question of a validation file."""
    return int(task_key[8:QUESTION_LENGTH], 16) / 2**32


def task_key_of(episode: Episode) -> str:
    """Returns the key that the episode was given, or else the one that its own fields make. It is never empty."""
    if episode.task_key:
        return episode.task_key
    if key := _key_of_content(episode):
        return key
    if episode.instance:
        return game_key(episode.env, episode.task, episode.instance, episode.family)
    # Nothing says what it was asked, so it is a task of its own, which only the other seat of its match shares.
    if episode.match:
        return game_key(episode.env, None, episode.match, episode.family)
    family = episode.family or _hash(encode([episode.steps, episode.messages]).decode())
    return game_key(episode.env, None, secrets.token_hex(12), family)


def game_key(env: str, task: str | None, instance: str, family: str) -> str:
    """Returns the key of an environment's instance."""
    # An instance that the environment names is exact. A hash of the first observation may not show the task.
    task = task if _HASHED_START.match(instance) else None
    # As 0.2.0 hashed a family for its splits, so a game stays on its side.
    question = hashlib.blake2b(scrub(f"{env}\n{family or instance}").encode(), digest_size=16).hexdigest()
    return question_of(question) + _hash(env, task or "", instance)


def prompt_key(prompt: str | Sequence[Message], reference: Any = None, columns: Json | None = None) -> str:
    """Returns the key of an opening with its hidden inputs, wherever it comes from."""
    columns = columns or {}
    turns = _turns(prompt)
    if "choices" in columns or "options" in columns:
        turns[-1] = (
            turns[-1][0],
            _with_options(turns[-1][1], columns.get("choices", columns.get("options"))),
        )
    setup = [f"{name}={_plain(columns[name])}" for name in sorted(_SETUP_COLUMNS.intersection(columns))]
    return _hash(*_question(turns)) + _hash(*map(":".join, turns), _plain(reference), *setup)


def scenario_key(before: Sequence[Message], reference: Any, columns: Json, task_id: str) -> str:
    """Returns the key of a task with no prompt. What its simulated user is told stands for the opening."""
    if columns.get("user_scenario") and "evaluation_criteria" in columns:
        # A task of tau2-bench meets its episodes in that benchmark's own logs.
        return prompt_key(_plain([columns["user_scenario"], columns.get("initial_state")]), task_id)
    told = Message(role="user", content=_plain(columns.get("scenario") or columns.get("user_scenario")))
    return prompt_key([*before, told], reference, columns)


def told_apart(task_key: str, difference: str) -> str:
    """Returns the key of one of several tasks of a source that look alike."""
    return question_of(task_key) + _hash(task_key, difference)


def place_in_source(episode: Episode, file: str, name: str | None = None) -> None:
    """Gives a key to an episode that comes from outside, and a source if it states an id.

    `file` stands for where it was read, and `name` is the user's name for that. `db.episodes.instances`
    then lets the ids decide within each source.
    """
    if episode.task_key:
        return
    if not _is_conversation(episode) or not _states_id(episode):
        episode.task_key = task_key_of(episode)
        return
    episode.task_source = _hash(name or _benchmark(episode) or f"file {file}")
    # A sub-agent or an edited copy belongs to its id's task, whatever it was asked.
    is_branch = episode.branch or episode.fork_step is not None
    key = None if is_branch else _key_of_conversation(episode)
    episode.task_key = key or _hash(episode.task_source, episode.instance) + BY_ID


def opening_digest(opening: Iterable[Message]) -> str:
    """Returns the instance of a conversation that states no id. Text alone gives the same as it did in 0.1.0."""
    return digest([(said.role, said.content, *(image.url for image in said.images)) for said in opening])


def opening_messages(episode: Episode) -> list[Message]:
    """Returns what was asked before the first answer. Masked answers are part of it, and a greeting is not."""
    opening: list[Message] = []
    for message in episode.messages:
        if message.role != "assistant" or message.masked:
            opening.append(message)
        elif any(earlier.role == "user" for earlier in opening):
            break
    while opening and opening[-1].role == "assistant":
        opening.pop()
    return opening


def shown_task(episode: Episode) -> str | list[Message] | None:
    """Returns the prompt of an episode that played a task file."""
    seen = episode.steps[0].observation if episode.steps else episode.final_observation
    shown = (seen or {}).get("task") if episode.env_spec.task_set else None
    return [Message.model_validate(each) for each in shown] if isinstance(shown, list) else shown


def reference_of(episode: Episode) -> Any:
    """Returns the right answer. Some formats leave it among an episode's other columns."""
    if episode.reference is not None:
        return episode.reference
    return next((episode.meta[name] for name in _REFERENCE_COLUMNS if name in episode.meta), None)


def _key_of_content(episode: Episode) -> str | None:
    if prompt := shown_task(episode):
        return prompt_key(prompt, episode.reference, _object(episode.meta, "task"))
    if _is_conversation(episode) and not _states_id(episode):
        return _key_of_conversation(episode)
    return None


def _is_conversation(episode: Episode) -> bool:
    if episode.reset or episode.seat or episode.final_observation is not None:
        return False
    return episode.steps[0].observation is None if episode.steps else True


def _states_id(episode: Episode) -> bool:
    if not _HASH.fullmatch(episode.instance):
        return bool(episode.instance)
    if episode.task != episode.instance:
        return False
    # Trainers' rollouts have the hash of their prompt for a task.
    answers = [at for at, message in enumerate(episode.messages) if message.role == "assistant"]
    return all(episode.instance != opening_digest(episode.messages[:end]) for end in [*answers, None])


def _key_of_conversation(episode: Episode) -> str | None:
    meta = episode.meta
    if scenario := _scenario(episode):
        return prompt_key(_plain(scenario[0]), scenario[1])
    opening = opening_messages(episode)
    # The system prompt of a recorded agent, of an agent's log or of an Inspect solver is the policy's.
    if "api" in meta or "eval" in meta or episode.env in _AGENT_FORMATS:
        opening = [message for message in opening if message.role != "system"]
    if not any(message.role == "user" and (message.content or message.images) for message in opening):
        return None
    if len(opening) == 1 and opening[0].content == episode.instance and _SERIAL.fullmatch(episode.instance):
        return None  # A table of bare scores has the id in the prompt's place.
    if "episode_id" in meta and "task" in meta:  # OpenEnv's collector keeps what it reset with.
        meta = meta | {"setup": meta["task"]}
    return prompt_key(opening, reference_of(episode), meta)


def _scenario(episode: Episode) -> tuple[Any, Any] | None:
    """Returns what a simulated user was told, and the rest of its task. Its opening words vary, so they are left out."""
    if "info" in episode.meta:
        task = _object(_object(episode.meta, "info"), "task")
        if "instruction" in task and episode.meta.keys() >= {"task_id", "reward"}:  # tau-bench
            return task["instruction"], [task.get("actions"), task.get("outputs")]
    if "termination_reason" in episode.meta:
        task = _object(episode.meta, "task")
        if task.get("user_scenario"):  # tau2-bench
            return [task["user_scenario"], task.get("initial_state")], task.get("id")
    return None


def _benchmark(episode: Episode) -> str | None:
    """Returns the name of the benchmark whose id the episode states, if its format gives one."""
    env = episode.env
    if env in _AGENT_FORMATS:
        # An id such as django__django-11099 is a name, which every agent's log spells alike.
        return None if _SERIAL.fullmatch(episode.instance) else "agents' tasks"
    if env == "tau-bench" and episode.messages and not _scenario(episode):
        first = episode.messages[0]  # The domain's policy begins with its title.
        return first.content.strip().partition("\n")[0] if first.role == "system" else None
    if env in _PLAIN_FORMATS:
        return None
    # One Inspect task numbers each of its data sets from 1.
    run = _object(episode.meta, "eval")
    if run.get("task") == env:
        return _plain([env, run.get("task_args") or None, _object(run, "dataset").get("name")])
    return env


def _turns(prompt: str | Sequence[Message]) -> list[tuple[str, str]]:
    if isinstance(prompt, str):
        return [("user", " ".join(prompt.split()))]
    return [(message.role, _said(message)) for message in prompt]


def _question(turns: list[tuple[str, str]]) -> list[str]:
    """Returns the user's last turns, without the system prompt and the examples before them."""
    asked: list[str] = []
    for role, text in reversed(turns):
        if role == "user":
            asked.insert(0, text)
        elif asked and role == "assistant":
            break
    return asked or [text for _, text in turns]


def _said(message: Message) -> str:
    text = " ".join(message.content.split())
    if message.images or message.tool_calls:
        calls = [[call.name, call.arguments] for call in message.tool_calls]
        text += _plain([[image.url for image in message.images], calls])
    return text


def _with_options(question: str, options: Any) -> str:
    """Adds the options as a task file shows them, unless the question has them already."""
    texts = [_plain(option) for option in options] if isinstance(options, list) else []
    if all(text in question for text in texts):
        return question
    return " ".join([question, *map("{}) {}".format, ascii_uppercase, texts)])


def _plain(value: Any) -> str:
    """Spells a value alike however its file did: 18, 18.0, "18" and ["18"] are one."""
    if value is None:
        return ""
    if isinstance(value, list) and len(value) == 1:
        return _plain(value[0])
    text = (
        " ".join(value.split()) if isinstance(value, str) else canonical(decode_own(encode(value))).decode()
    )
    return text[:-2] if text.endswith(".0") and _WHOLE.fullmatch(text) else text


def _object(holder: Json, name: str) -> Json:
    value = holder.get(name)
    return value if isinstance(value, dict) else {}


def _hash(*parts: str) -> str:
    # Some systems save an accented letter as two characters.
    text = unicodedata.normalize("NFC", scrub("\0".join(parts)))
    return hashlib.blake2b(text.encode(), digest_size=QUESTION_LENGTH // 2).hexdigest()
