"""Results of the verifiers library: flat rollouts, and the later traces whose messages form a tree."""

from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.log_fields import (
    Sidecar,
    as_context,
    count_at,
    ending,
    inside,
    label_in,
    name_at,
    numeric_scores,
    object_at,
    objects_at,
    optional,
    problem,
    summed,
    usage_of,
)
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, need, rest_of, shown
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message, read_messages
from rollbook.backend.formats.shapes.unread import note_cut_off, texts_of, without_repeats
from rollbook.backend.formats.shapes.values import is_blank, parsed
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Json, Message, Score
from rollbook.db.records.findings import cut_off_reason

MAX_TREE_MESSAGES = 200_000
"""In all the episodes of one tree. Each leaf repeats its ancestors, so a small file could fill the memory."""

_OF_A_ROLLOUT = {"example_id", "is_completed", "is_truncated", "generation_ms", "stop_condition", "timing"}
_NO_METRICS = ("id", "example_id", "reward", "advantage", "step", "seed", "rollout_id", "answer", "task")
_OF_A_MESSAGE = ("annotations", "provider_state", "is_truncated")
_LIMITS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens", "compaction_failed")
_PER_TOKEN = (
    *("token_ids", "mask", "is_content", "logprobs", "advantages", "reference_logprobs"),
    *("trainer_logprobs", "entropies", "loss_weights", "routed_experts", "sampling_mask"),
)


class Verifiers(Reader):
    description = "verifiers results and traces"

    def __init__(self) -> None:
        self._metadata = Sidecar("metadata.json")

    def fits(self, document: Json) -> bool:
        keys = document.keys()
        if "traces" in keys or "nodes" in keys:
            return "task" in keys and bool(keys & {"ok", "rewards", "errors"})
        if "prompt" not in keys or not keys & {"completion", "error"} or not keys & {"reward", "error"}:
            return False
        return bool(keys & _OF_A_ROLLOUT) or {"task", "answer"} <= keys

    def read(self, document: Json, source: Source) -> Iterator[ReadResult]:
        rewards = Rewards()
        if "traces" in document:
            episodes = _of_traces(document, rewards)
        elif "nodes" in document:
            episodes = _leaves(document, {}, rewards)
        else:
            episodes = [_rollout(document, self._metadata.of(source), rewards)]
        yield ReadResult(document, episodes, bad_rewards=rewards.bad)


def _rollout(row: Json, run: Json, rewards: Rewards) -> Episode:
    if not row.get("error"):
        need(row, "prompt", (str, list), "text or a list of messages")
    prompt = as_context(_turns(row, "prompt", "user"))
    info = _info(row)
    env, example = label_in(run, "env_id"), name_at(row, "example_id", "id")
    if example and not env:
        # Every environment counts its examples from zero, and the rows do not say which this is.
        example += f"-{digest([message.content for message in prompt])}"
    meta = rest_of(row, "prompt", "completion", "reward", "tool_defs", "oai_tools", "trajectory")
    if "oai_tools" in info:
        meta["info"] = rest_of(info, "oai_tools")
    messages, tokens = prompt + _turns(row, "completion", "assistant"), as_object(row.get("token_usage"))
    answers = [said for said in messages[len(prompt) :] if said.role == "assistant"]
    if answers and row.get("is_truncated"):
        note_cut_off(answers[-1], {"finish_reason": "length"})
    if row.get("trajectory") and (new := without_repeats(row["trajectory"], texts_of(messages))):
        meta["trajectory"] = new
    return chat_episode(
        messages,
        env=env or "verifiers",
        policy=name_at(row, "model") or label_in(run, "model"),
        tools=read_tools(row.get("tool_defs") or row.get("oai_tools") or info.get("oai_tools")),
        total_reward=rewards.read(row.get("reward")),
        scores=numeric_scores(_metrics(row), rewards),
        reference=_answer(row),
        usage=usage_of(tokens.get("input_tokens"), tokens.get("output_tokens")),
        meta=meta,
        **(problem(example) or {"task": label_in(row, "task") or None}),
        **ending(
            row.get("error"),
            cut_short=bool(row.get("is_truncated"))
            or row.get("is_completed") is False
            or row.get("stop_condition") == "max_turns_reached",
        ),
    )


def _metrics(row: Json) -> Json:
    """Earlier versions have no `metrics`, and give each a column of its own."""
    if isinstance(row.get("metrics"), dict):
        return object_at(row, "metrics")
    columns = rest_of(row, *_NO_METRICS).items()
    return {name: value for name, value in columns if type(value) is not bool and not name.endswith("_ms")}


def _answer(holder: Json) -> Any:
    return None if is_blank(holder.get("answer")) else holder["answer"]


def _info(row: Json) -> Json:
    """Datasets often hold it as a JSON string, and it may be anything."""
    try:
        info = parsed(row.get("info"), "info")
    except BadRecord:
        return {}
    return info if isinstance(info, dict) else {}


def _turns(row: Json, key: str, role: str) -> list[Message]:
    given = optional(row, key, (str, list), "text or a list of messages")
    if not given:
        return []
    said = [{"role": role, "content": given}] if isinstance(given, str) else given
    return read_messages(said, key, _OF_A_MESSAGE)


def _of_traces(record: Json, rewards: Rewards) -> list[Episode]:
    episodes = []
    # A record that failed before any agent ran has no traces, and still counts.
    for number, trace in enumerate(objects_at(record, "traces") or [{}], 1):
        with inside(f"trace {number}"):
            episodes += _leaves(trace, record, rewards)
    return episodes


def _leaves(trace: Json, record: Json, rewards: Rewards) -> list[Episode]:
    nodes, agent = objects_at(trace, "nodes"), object_at(trace, "agent")
    models = (name_at(each, "model") for each in (object_at(agent, "config"), *objects_at(trace, "calls")))
    total, scores = _weighted_rewards(trace, rewards)
    task = as_object(record.get("task") or trace.get("task"))
    fields = {
        "env": _name_of(record, "env", "name", "id") or "verifiers",
        "policy": next(filter(None, models), ""),
        "total_reward": total,
        "scores": numeric_scores(as_object(trace.get("metrics")), rewards) | scores,
        "reference": _answer(as_object(task.get("data")) or task),
        **_task(record if record.get("task") is not None else trace),
        **_trace_ending(trace, record),
    }
    if "step" in (work := object_at(record, "run", "work")):
        fields["train_step"] = count_at(work, "step")
    meta = rest_of(record, "traces") | {"trace": rest_of(trace, "nodes", "tools")}
    episodes, call_of = [], _calls_by_node(nodes, trace)
    for path in _paths(nodes):
        messages = [message for at in path for message in _node_messages(nodes[at], at, call_of.get(at, {}))]
        offered = read_tools(trace.get("tools"))
        offered += [tool for at in path for tool in read_tools(nodes[at].get("tools"))]
        episodes.append(
            chat_episode(
                as_context(messages) if agent.get("trainable") is False else messages,
                tools=list({tool.name: tool for tool in offered}.values()),
                meta=meta | {"leaf": path[-1]} if path else meta,
                **fields,
            )
        )
    # The calls are those of the whole tree, so they are counted once.
    counts = [as_object(call.get("usage")) for call in objects_at(trace, "calls")]
    episodes[0].usage = usage_of(
        summed(counts, "prompt_tokens", "cached_input_tokens"), summed(counts, "completion_tokens")
    )
    return episodes


def _calls_by_node(nodes: list[Json], trace: Json) -> dict[int, Json]:
    """Each call that was answered made one sampled node. They are paired from the end."""
    sampled = [at for at, node in enumerate(nodes) if node.get("sampled")]
    answered = [call for call in objects_at(trace, "calls") if not call.get("error")]
    return dict(zip(reversed(sampled), reversed(answered), strict=False))


def _paths(nodes: list[Json]) -> list[list[int]]:
    """The indexes from a root to each leaf."""
    parents: list[int | None] = []
    depths: list[int] = []
    for at, node in enumerate(nodes):
        parent = node.get("parent")
        if parent is not None and not (isinstance(parent, int) and 0 <= parent < at):
            raise BadRecord(f"node {at}: 'parent' must be the index of an earlier node, not {shown(parent)}")
        parents.append(parent)
        depths.append(1 if parent is None else depths[parent] + 1)
    leaves = sorted(set(range(len(nodes))).difference(parents))
    if sum(depths[leaf] for leaf in leaves) > MAX_TREE_MESSAGES:
        raise BadRecord(f"the branches of 'nodes' hold more than {MAX_TREE_MESSAGES:,} messages in all")
    paths = []
    for leaf in leaves:
        path = [leaf]
        while (parent := parents[path[-1]]) is not None:
            path.append(parent)
        paths.append(path[::-1])
    return paths or [[]]


def _node_messages(node: Json, at: int, call: Json) -> list[Message]:
    with inside(f"node {at}"):
        messages = read_message(need(node, "message", dict, "an object"), _OF_A_MESSAGE)
    messages[-1].meta |= rest_of(node, "parent", "message", "sampled", "tools", *_PER_TOKEN)
    note_cut_off(messages[-1], call)
    return messages if node.get("sampled") else as_context(messages)


def _name_of(record: Json, field: str, *keys: str) -> str:
    """A field that is a name, or an object that holds one."""
    return name_at(record[field], *keys) if isinstance(record.get(field), dict) else name_at(record, field)


def _task(record: Json) -> Json:
    task = record.get("task")
    if not isinstance(task, dict):
        return {"task": name_at(record, "task") or None}
    data = object_at(task, "data") or task
    own = name_at(task, "key") or name_at(data, "id", "idx") or name_at(task, "hash")
    return {"task": name_at(data, "name") or None, **problem(own)}


def _weighted_rewards(trace: Json, rewards: Rewards) -> tuple[float | None, dict[str, Score]]:
    """Their sum, and each by its name without its weight."""
    parts, scores = [], {}
    for name, given in object_at(trace, "rewards").items():
        reward = given if isinstance(given, dict) else {"score": given}
        score = rewards.read(reward.get("score"), f"rewards.{name}.score")
        weight = rewards.read(reward.get("weight"), f"rewards.{name}.weight")
        if score is not None:
            parts.append(score * (1.0 if weight is None else weight))
            scores[name] = Score(value=score, scorer=name)
    return rewards.total(parts), scores


def _trace_ending(trace: Json, record: Json) -> Json:
    # Errors that a retry overcame stay listed, so `ok` decides.
    failed = [each for each in (record, trace) if not each.get("ok", not each.get("errors"))]
    errors = [error for each in failed for error in objects_at(each, "errors")]
    answered = [call for call in objects_at(trace, "calls") if not call.get("error")]
    too_long = bool(answered) and cut_off_reason(answered[-1]) is not None
    error = errors[-1] if errors else "the rollout failed, and gave no cause" if failed else None
    return ending(error, cut_short=too_long or trace.get("stop_condition") in _LIMITS)
