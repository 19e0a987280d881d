"""`atif`: one of Harbor's trajectory documents a line."""

import posixpath
from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.agents import harbor
from rollbook.backend.formats.agents.atif_links import Links, continuations, outside_id
from rollbook.backend.formats.base import Chat, Row, SkipEpisode, Writer, need_object_arguments
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import inside, name_at, need, object_at, objects_at
from rollbook.backend.formats.log_fields import as_context, label_in, problem, summed, usage_of
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, rest_of, shown, truth_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.formats.shapes.unread import note_cut_off
from rollbook.backend.formats.shapes.values import first_object_in
from rollbook.backend.formats.training.call_ids import CallNumbers
from rollbook.backend.llm.chat_api import wire_tool
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import json_line
from rollbook.db.records import Episode, Json, Message, PolicySpec, Usage

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_OF_A_STEP = ("model_name", "reasoning_effort", "is_copied_context", "llm_call_count", "extra")
_OF_A_RESULT = ("subagent_trajectory_ref", "extra")
_COUNTS = ("prompt_tokens", "completion_tokens")
_PER_TOKEN = ("prompt_token_ids", "completion_token_ids", "logprobs")


class AtifWriter(Writer):
    description = "Harbor's agent trajectories, ATIF v1.8"

    def rows(self, chat: Chat) -> list[Row]:
        episode, kept = chat.episode, len(chat.until_masked())
        while kept < len(chat.messages) and chat.messages[kept].role == "tool":
            kept += 1
        messages = chat.messages[:kept]
        need_object_arguments(messages)
        rewards: dict[int | None, float] = {}
        for at, step in zip(chat.answers, episode.steps, strict=True):
            if step.reward is not None:
                rewards[at] = rewards.get(at, 0.0) + step.reward
        steps: list[Json] = []
        for at, message in enumerate(messages):
            if message.role == "tool":
                _add_result(steps, message)
            else:
                extra = {"extra": {"reward": rewards[at]}} if at in rewards else {}
                steps.append({"step_id": len(steps) + 1, **_step(message), **extra})
        agent: Json = {"name": episode.policy, "version": episode.policy_spec.version or "unversioned"}
        if chat.tools:
            agent["tool_definitions"] = [wire_tool(tool) for tool in chat.tools]
        data = {
            "schema_version": "ATIF-v1.8",
            "session_id": f"episode-{episode.id}",
            "agent": agent,
            "steps": steps,
            "extra": {"env": episode.env, "return": episode.total_reward, "success": episode.success},
        }
        return [Row(data, messages)]

    def content(self, chat: Chat, row: Row, line: bytes) -> bytes:
        numbers = CallNumbers()
        steps = [_with_numbered_calls(step, numbers) for step in row.data["steps"]]
        return json_line(row.data | {"session_id": None, "steps": steps})


def _with_numbered_calls(step: Json, numbers: CallNumbers) -> Json:
    if "tool_calls" not in step:
        return step
    calls = [call | {"tool_call_id": numbers.of_call(call["tool_call_id"])} for call in step["tool_calls"]]
    results = [
        (numbers.of_result(result.get("source_call_id", "")), result["content"])
        for result in step.get("observation", {}).get("results", [])
    ]
    return step | {"tool_calls": calls, "observation": results}


def _step(message: Message) -> Json:
    if message.role != "assistant":
        return {"source": message.role, "message": message.content}
    step: Json = {"source": "agent", "message": message.content}
    if message.reasoning:
        step["reasoning_content"] = message.reasoning
    if message.tool_calls:
        step["tool_calls"] = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ]
    if counts := {name: message.meta[name] for name in _COUNTS if name in message.meta}:
        step["metrics"] = counts
    return step


def _add_result(steps: list[Json], message: Message) -> None:
    """A result sits on the step that caused it."""
    if not steps or steps[-1]["source"] != "agent":
        raise SkipEpisode("a tool result answers no call")
    result = {"content": message.content}
    if any(call["tool_call_id"] == message.tool_call_id for call in steps[-1].get("tool_calls", [])):
        result["source_call_id"] = message.tool_call_id
    steps[-1].setdefault("observation", {"results": []})["results"].append(result)


class AtifReader(Reader):
    description = "Harbor's agent trajectories, ATIF v1, and its jobs"

    def __init__(self) -> None:
        self._jobs, self._links = harbor.Jobs(), Links()

    def fits(self, document: Json) -> bool:
        if harbor.is_trial_result(document):
            return True
        if "schema_version" in document:
            return str(document["schema_version"]).upper().startswith("ATIF")
        return "agent" in document and {"step_id", "source"} <= first_object_in(document.get("steps")).keys()

    def read(self, document: Json, source: Source) -> Iterator[ReadResult]:
        if harbor.is_trial_result(document):
            yield from self._jobs.count(source)
            return
        rewards, trial = Rewards(), self._jobs.trial_of(source)
        found = ReadResult(document, bad_rewards=rewards.bad)
        result = trial.result if trial else {}
        main = _add_episodes(found, document, label_in(result, "source") or "atif", rewards)
        link = self._links.parent_of(source)
        for part in () if link else continuations(document, source):
            _take_outcome(main, part, rewards)
        if link:
            main.branch, found.parents[0] = link
        elif trial and (posixpath.basename(source.name) == harbor.MAIN or not source.sibling(harbor.MAIN)):
            harbor.add_outcome(main, trial, rewards)
        if task := label_in(result, "task_name") or main.task:
            for episode in found.episodes:
                episode.task = episode.instance = episode.family = task
        yield found

    def only_repeats(self, source: Source) -> bool:
        """Whether this is one of a Harbor job's logs and settings."""
        return self._jobs.is_jobs_own(source) or self._jobs.trial_of(source) is not None

    def supersedes(self, source: Source) -> str:
        """Harbor makes a trial's trajectory from the agent's own log, and keeps both."""
        trial = self._jobs.trial_of(source)
        if trial and trial.has_trajectory:
            return "being a file of a Harbor trial whose ATIF trajectory was read"
        return ""


def _add_episodes(found: ReadResult, trajectory: Json, env: str, rewards: Rewards) -> Episode:
    """Adds a trajectory's own episode, which it returns, and those of the sub-agents that it holds."""
    version = name_at(trajectory, "schema_version")
    if version and not version.upper().startswith("ATIF-V1."):
        raise BadRecord(f"'schema_version' must be ATIF-v1.x, not {shown(version)}")
    main = _episode(trajectory, env, rewards)
    at = len(found.episodes)
    found.add(main)
    for number, embedded in enumerate(objects_at(trajectory, "subagent_trajectories"), 1):
        with inside(f"subagent trajectory {number}"):
            found.parents[len(found.episodes)] = at
            below = _add_episodes(found, embedded, main.env, rewards)
        below.branch = "subagent"
        below.meta["subagent_of"] = name_at(trajectory, "trajectory_id", "session_id")
    return main


def _episode(trajectory: Json, env: str, rewards: Rewards) -> Episode:
    agent, extra = need(trajectory, "agent", dict, "an object"), object_at(trajectory, "extra")
    need(trajectory, "steps", list, "a list")
    steps = objects_at(trajectory, "steps")
    messages: list[Message] = []
    earned: dict[int | None, float] = {}
    for number, step in enumerate(steps, 1):
        with inside(f"step {number}"):
            said = _said(step)
            reward = rewards.read(object_at(step, "extra").get("reward"))
            if reward is not None:
                earned[len(messages) + len(said) - 1] = reward
            messages += said + _observed(step, said[-1])
    total = _stated_return(trajectory, rewards)
    episode = chat_episode(
        messages,
        env=label_in(extra, "env") or env,
        policy=_policy(agent, steps),
        tools=read_tools(agent.get("tool_definitions")),
        total_reward=rewards.total(earned.values()) if total is None else total,
        success=truth_of(extra.get("success")),
        usage=_usage(trajectory, steps),
        meta=rest_of(trajectory, "steps", "subagent_trajectories")
        | {"agent": rest_of(agent, "tool_definitions")},
        **problem(label_in(extra, "task_id", "task_name", "instance_id")),
    )
    if earned or "return" in extra:
        for turn in episode.steps:
            turn.reward = earned.get(turn.message)
    return episode


def _take_outcome(root: Episode, part: Json, rewards: Rewards) -> None:
    """A try's outcome belongs on its first episode, and a tool may state it only in the last file."""
    total, success = _stated_return(part, rewards), truth_of(object_at(part, "extra").get("success"))
    root.total_reward = root.total_reward if total is None else total
    root.success = root.success if success is None else success


def _usage(trajectory: Json, steps: list[Json]) -> Usage | None:
    """The steps' counts come first, since the totals also hold sub-agents and earlier files."""
    counts = [object_at(step, "metrics") for step in steps if not step.get("is_copied_context")]
    totals = object_at(trajectory, "final_metrics")
    tokens = {key: summed(counts, key) or totals.get(f"total_{key}") for key in _COUNTS}
    times = [step["timestamp"] for step in steps if step.get("timestamp")] or [None]
    return usage_of([tokens], started=times[0], ended=times[-1], outside_id=outside_id(trajectory))


def _stated_return(trajectory: Json, rewards: Rewards) -> float | None:
    """ATIF has no field for it, so tools use `extra`."""
    for extra in (object_at(trajectory, "extra"), object_at(trajectory, "final_metrics", "extra")):
        for key in ("return", "reward"):
            if extra.get(key) is not None:
                return rewards.read(extra[key], key)
    return None


def _policy(agent: Json, steps: list[Json]) -> PolicySpec | str:
    if model := next(filter(None, (name_at(each, "model_name") for each in (agent, *steps))), ""):
        return model
    version = name_at(agent, "version")
    name = name_at(agent, "name")[:200] or "imported"
    return PolicySpec(name=name, version="" if version == "unversioned" else version)


def _said(step: Json) -> list[Message]:
    role = _ROLES.get(need(step, "source", str, "text").lower())
    if role is None:
        raise BadRecord(f"'source' must be system, user or agent, not {shown(step['source'])}")
    content = need(step, "message", (str, list), "text or a list of parts")
    calls = objects_at(step, "tool_calls")
    common = {"role": role, "content": _content(content), "tool_calls": [rest_of(c, "extra") for c in calls]}
    others = rest_of(step, "step_id", "source", "message", "observation", "metrics")
    said = read_message(others | common, _OF_A_STEP)
    note_cut_off(said[-1], as_object(step.get("extra")))
    metrics = object_at(step, "metrics")
    said[-1].meta |= {key: metrics[key] for key in _COUNTS if isinstance(metrics.get(key), int)}
    beside = {
        "metrics": rest_of(metrics, *_COUNTS, *_PER_TOKEN),
        "observation": rest_of(object_at(step, "observation"), "results"),
        "call_extras": [call["extra"] for call in calls if call.get("extra")],
    }
    said[-1].meta |= {key: value for key, value in beside.items() if value}
    # A step that made no model call was written by the agent's own code.
    return as_context(said) if step.get("is_copied_context") or step.get("llm_call_count") == 0 else said


def _content(given: Any) -> Any:
    """An image has its path and its type in `source`."""
    if not isinstance(given, list):
        return given
    return [
        part["source"] | rest_of(part, "source") if as_object(as_object(part).get("source")) else part
        for part in given
    ]


def _observed(step: Json, cause: Message) -> list[Message]:
    """Without a call to answer, a result reached the model as a user's turn."""
    messages = []
    for result in objects_at(object_at(step, "observation"), "results"):
        answers_a_call = cause.tool_calls and result.get("source_call_id")
        if result.get("content") is None and "subagent_trajectory_ref" in result and not answers_a_call:
            cause.meta.setdefault("subagents", [])
            need(cause.meta, "subagents", list, "a list").append(result)
            continue
        said = rest_of(result, "source_call_id")
        said |= {"role": "user", "content": _content(result.get("content"))}
        if cause.tool_calls:
            said |= {"role": "tool", "tool_call_id": name_at(result, "source_call_id")}
            extra = as_object(result.get("extra"))
            said.setdefault("is_error", extra.get("is_error", extra.get("tool_result_is_error")))
        messages += read_message(said, _OF_A_RESULT)
    return messages
