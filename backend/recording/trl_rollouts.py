"""The episodes in one batch that TRL gives its reward functions."""

import base64
import io
import json
import math
from typing import Any

from rollbook.backend.formats.chats.chat_row import REFERENCE, TASK, id_of, turns
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.images import load_images
from rollbook.backend.formats.shapes.tags import read_tags
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Json, PolicySpec, Score, Tool, Usage
from rollbook.db.records.identity import opening_digest

_NO_COLUMNS = ("prompts", "completions", "completion_ids", "environments", "image", "images")


class Batch:
    def __init__(self, arguments: dict[str, Any], names: dict[int, str]) -> None:
        self._arguments, self._names = arguments, names
        self.completions = arguments["completions"]
        self.rewards: dict[int, list[Any]] = {}
        """By the place of their function."""
        # The only way to the weights and the model. Without it, each weight is 1.
        self._trainer: Any = getattr(arguments.get("log_extra"), "__self__", None)
        model = getattr(self._trainer, "model", None)
        self.is_evaluation = not getattr(model, "training", True)
        self.policy = str(getattr(model, "name_or_path", "") or "grpo")[-200:]

    def episodes(self, env: str) -> list[Episode]:
        step = int(getattr(self._arguments.get("trainer_state"), "global_step", 0))
        policy, tools = PolicySpec(name=self.policy, version=str(step)), self._tools()
        found: list[Episode] = []
        for at, completion in enumerate(self.completions):
            prompt = as_context(turns(_plain(self._arguments["prompts"][at]), "user", "prompt"))
            messages = prompt + turns(_plain(completion), "assistant", "completion")
            messages, tagged_tools = read_tags(messages) or (messages, [])
            load_images(messages, None)
            columns, instance = self._columns(at), opening_digest(prompt)
            task = next(filter(None, (id_of(columns.get(name)) for name in TASK)), instance)
            references = (columns[name] for name in (*REFERENCE, "answer", "solution") if name in columns)
            episode = chat_episode(
                messages,
                env=env,
                policy=policy,
                tools=tools or tagged_tools,
                task=task,
                instance=task,
                train_step=step,
                reference=next(references, None),
                meta=columns | {"group": digest([step, task])},
                **self._outcome(at),
            )
            episode.steps = [each for each in episode.steps if (each.message or 0) >= len(prompt)]
            episode.attempt = found[-1].attempt + 1 if found and found[-1].instance == task else 0
            self._note_ending(episode, at)
            found.append(episode)
        return found

    def _columns(self, at: int) -> Json:
        return {
            name: _plain(values[at])
            for name, values in self._arguments.items()
            if name not in _NO_COLUMNS and isinstance(values, list) and len(values) == len(self.completions)
        }

    def _outcome(self, at: int) -> Json:
        """The return is TRL's weighted sum. It is unknown if a part of that was not seen."""
        weights = [float(weight) for weight in getattr(self._trainer, "reward_weights", [])]
        scores, parts = {}, []
        for place, name in self._names.items():
            given = self.rewards[place][at]
            # A function passes on a rollout with None or NaN.
            if given is not None and not math.isnan(value := float(given)):
                scores[name] = Score(value=value if math.isfinite(value) else None, scorer=name)
                parts.append(value * (float(f"{weights[place]:.7g}") if weights else 1))
        is_whole = parts and len(weights) <= len(self._names) and math.isfinite(sum(parts))
        return {"scores": scores, "total_reward": sum(parts) if is_whole else None}

    def _note_ending(self, episode: Episode, at: int) -> None:
        if not (ids := self._arguments.get("completion_ids")):
            return
        episode.usage = Usage(completion_tokens=len(ids[at]))
        ends = getattr(self._trainer, "eos_token_ids", None)
        if ends and ids[at] and ids[at][-1] not in ends and episode.messages[-1].role == "assistant":
            episode.status, episode.messages[-1].meta["finish_reason"] = "truncated", "length"

    def _tools(self) -> list[Tool]:
        if not (functions := getattr(self._trainer, "tools", None)):
            return []
        from transformers.utils import get_json_schema

        return read_tools([each if isinstance(each, dict) else get_json_schema(each) for each in functions])


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_as_json))


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "getbands"):  # A Pillow image.
        value.convert("RGB").save(file := io.BytesIO(), "PNG")
        return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return str(value)
