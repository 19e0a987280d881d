"""`episodes`: the record that `write_jsonl` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from rollbook.backend.core.rewards import BAD_REWARD, fail_if_void, void_return
from rollbook.backend.formats.base import Chat, Row, SkipEpisode, Writer
from rollbook.backend.formats.conversation import named_env, named_policy, turn_action
from rollbook.backend.formats.fields import need, read_each
from rollbook.backend.formats.reader import Reader, ReadResult, Rewards, rest_of, shown, truth_of
from rollbook.backend.formats.trajectory import as_trajectory
from rollbook.backend.llm.unread import other_keys
from rollbook.db.records import Episode, Json, Message, Step

_NO_SYSTEM_PROMPT = "This format holds observations as they were seen, and has no system prompt to change."


class EpisodesWriter(Writer):
    description = "Observations, actions and rewards, as `write_jsonl` writes them"
    writes_images = True
    cannot_honour: Mapping[str, str] = {
        "system_prompt": _NO_SYSTEM_PROMPT,
        "merge_system": _NO_SYSTEM_PROMPT,
        "reasoning": "This format holds actions, and never the reasoning behind them.",
    }

    def rows(self, chat: Chat) -> list[Row]:
        kept, record = chat.steps_until_masked(), as_trajectory(chat.episode)
        steps = [vars(step) for step in record.steps[: len(kept)]]
        if any(step.observation is None for step in kept):
            if any(message.images for message in chat.messages):
                raise SkipEpisode("it has images, which this format cannot hold")
            steps = _with_messages_seen(chat, steps)
        return [Row({field.name: getattr(record, field.name) for field in fields(record)} | {"steps": steps})]


def _with_messages_seen(chat: Chat, steps: list[Json]) -> list[Json]:
    """An imported chat has no observations. A step of one saw the messages since the last answer."""
    messages, start = chat.episode.messages, 0
    filled: list[Json] = []
    for written, step in zip(steps, chat.episode.steps, strict=False):
        if step.message is not None and messages[step.message].masked:
            if not filled:
                raise SkipEpisode("the first step is masked")
            chat.notes.add("cut before a masked turn")
            break
        if step.observation is None:
            if step.message is None:
                raise SkipEpisode("what a step saw was not recorded")
            calls = [call.id for call in messages[start - 1].tool_calls] if start else []
            seen: Json = {"messages": [_seen(message, calls) for message in messages[start : step.message]]}
            if not seen["messages"]:
                chat.notes.add("no message comes before one of the answers, so that step saw none")
            if chat.tools and not filled:
                seen["tools"] = [tool.model_dump() for tool in chat.tools]
            written = written | {"observation": seen}
        if step.message is not None:
            start = step.message + 1
        filled.append(written)
    return filled


def _seen(message: Message, calls: Sequence[str]) -> Json:
    """An action's calls have no ids, so a result names its call by position."""
    seen: Json = {"role": message.role, "content": message.content}
    if message.name:
        seen["name"] = message.name
    if message.tool_calls:
        seen["calls"] = turn_action(message)["calls"]
    if message.role == "tool" and message.tool_call_id in calls:
        seen["call"] = calls.index(message.tool_call_id)
    return seen


class EpisodesReader(Reader):
    description = "Episodes written by write_jsonl"

    def fits(self, document: Json) -> bool:
        return "steps" in document and bool(
            {"snippet_id", "final_score", "cumulative_reward"} & document.keys()
        )

    def read(self, document: Json, source: object) -> list[ReadResult]:
        rewards = Rewards()
        given = need(document, "steps", list, "a list")
        steps = read_each(given, "step {}", lambda step: [_read_step(step, rewards)])
        total = rewards.read(document.get("cumulative_reward"), "cumulative_reward")
        score = rewards.read(document.get("final_score"), "final_score")
        task, snippet = (str(document.get(key) or "") for key in ("task_id", "snippet_id"))
        episode = Episode(
            env_spec=named_env("episodes"),
            policy_spec=named_policy("imported"),
            task=task or None,
            instance=snippet,
            family=snippet,
            steps=steps,
            final_observation={"metrics": {"current_score": score, "cumulative_reward": total}},
            status="finished" if steps and steps[-1].done else "truncated",
            total_reward=rewards.total(step.reward for step in steps) if total is None else total,
            meta=rest_of(document, "steps", "task_id", "snippet_id", "cumulative_reward"),
        )
        for step in given:
            episode.unread += other_keys(step, "a step", ("observation", "action", "reward", "done"))
        if isinstance(why := document.get(BAD_REWARD), str):
            # `write_jsonl` has put 0.0 in the reward's place.
            void_return(episode, why)
            fail_if_void(episode)
            rewards.bad.append(f"'{BAD_REWARD}' is {shown(why)}")
        return [ReadResult(document, [episode], bad_rewards=rewards.bad)]


def _read_step(given: Any, rewards: Rewards) -> Step:
    return Step(
        observation=need(given, "observation", dict, "an object"),
        action=need(given, "action", dict, "an object"),
        reward=rewards.read(given.get("reward")),
        done=bool(truth_of(given.get("done"))),
    )
