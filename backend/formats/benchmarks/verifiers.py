"""Results of the verifiers library: flat rollouts, and the later traces whose messages form a tree."""

from collections.abc import Iterator

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import (
    count_at,
    inside,
    name_at,
    need,
    object_at,
    objects_at,
    optional,
    read_each,
)
from rollbook.backend.formats.log_fields import as_context, ending, label_in, problem, sidecar, usage_of
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, rest_of, shown
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message, read_messages
from rollbook.backend.formats.shapes.unread import note_cut_off, texts_of, without_repeats
from rollbook.backend.formats.shapes.values import first_value, literal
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
            # A record that failed before any agent ran has no traces, and still counts.
            traces = objects_at(document, "traces") or [{}]
            episodes = read_each(traces, "trace {}", lambda trace: _leaves(trace, document, rewards))
        elif "nodes" in document:
            episodes = _leaves(document, {}, rewards)
        else:
            episodes = [_rollout(document, sidecar(source, "metadata.json"), rewards)]
        yield ReadResult(document, episodes, bad_rewards=rewards.bad)


def _rollout(row: Json, run: Json, rewards: Rewards) -> Episode:
    if not row.get("error"):
        need(row, "prompt", (str, list), "text or a list of messages")
    prompt = as_context(_turns(row, "prompt", "user"))
    info = as_object(literal(row.get("info")))  # Datasets often hold it as a JSON string.
    env, example = label_in(run, "env_id"), name_at(row, "example_id", "id")
    if example and not env:
        # Every environment counts its examples from zero, and the rows do not say which this is.
        example += f"-{digest([message.content for message in prompt])}"
    meta = rest_of(row, "prompt", "completion", "reward", "tool_defs", "oai_tools", "trajectory")
    if "oai_tools" in info:
        meta["info"] = rest_of(info, "oai_tools")
    messages = prompt + _turns(row, "completion", "assistant")
    answers = [said for said in messages[len(prompt) :] if said.role == "assistant"]
    if answers and row.get("is_truncated"):
        note_cut_off(answers[-1], {"finish_reason": "length"})
    if row.get("trajectory") and (new := without_repeats(row["trajectory"], texts_of(messages))):
        meta["trajectory"] = new
    was_stopped = row.get("is_completed") is False or row.get("stop_condition") == "max_turns_reached"
    return chat_episode(
        messages,
        env=env or "verifiers",
        policy=name_at(row, "model") or label_in(run, "model"),
        tools=read_tools(row.get("tool_defs") or row.get("oai_tools") or info.get("oai_tools")),
        total_reward=rewards.read(row.get("reward")),
        scores=rewards.metrics(_metrics(row)),
        reference=first_value(row, "answer"),
        usage=usage_of([row.get("token_usage")]),
        meta=meta,
        **(problem(example) or {"task": label_in(row, "task") or None}),
        **ending(row.get("error"), cut_short=bool(row.get("is_truncated")) or was_stopped),
    )


def _metrics(row: Json) -> Json:
    """Earlier versions have no `metrics`, and give each a column of its own."""
    if isinstance(row.get("metrics"), dict):
        return object_at(row, "metrics")
    columns = rest_of(row, *_NO_METRICS).items()
    return {name: value for name, value in columns if type(value) is not bool and not name.endswith("_ms")}


def _turns(row: Json, key: str, role: str) -> list[Message]:
    given = optional(row, key, (str, list), "text or a list of messages")
    if not given:
        return []
    said = [{"role": role, "content": given}] if isinstance(given, str) else given
    return read_messages(said, key, _OF_A_MESSAGE)


def _leaves(trace: Json, record: Json, rewards: Rewards) -> list[Episode]:
    nodes, agent = objects_at(trace, "nodes"), object_at(trace, "agent")
    calls = objects_at(trace, "calls")
    answered = [call for call in calls if not call.get("error")]
    models = (name_at(each, "model") for each in (object_at(agent, "config"), *calls))
    total, scores = _weighted_rewards(trace, rewards)
    task = as_object(record.get("task") or trace.get("task"))
    given = record.get("env")
    env = name_at(given, "name", "id") if isinstance(given, dict) else name_at(record, "env")
    fields = {
        "env": env or "verifiers",
        "policy": next(filter(None, models), ""),
        "total_reward": total,
        "scores": rewards.metrics(trace.get("metrics")) | scores,
        "reference": first_value(as_object(task.get("data")) or task, "answer"),
        **_task(record if record.get("task") is not None else trace),
        **_trace_ending(trace, record, answered),
    }
    if "step" in (work := object_at(record, "run", "work")):
        fields["train_step"] = count_at(work, "step")
    meta = rest_of(record, "traces") | {"trace": rest_of(trace, "nodes", "tools")}
    # Each call that was answered made one sampled node. They are paired from the end.
    sampled = [at for at, node in enumerate(nodes) if node.get("sampled")]
    call_of = dict(zip(reversed(sampled), reversed(answered), strict=False))
    episodes = []
    for path in _paths(nodes):
        messages = [message for at in path for message in _node_messages(nodes[at], at, call_of.get(at, {}))]
        offered = read_tools(trace.get("tools"))
        offered += [tool for at in path for tool in read_tools(nodes[at].get("tools"))]
        if agent.get("trainable") is False:
            as_context(messages)
        tools = list({tool.name: tool for tool in offered}.values())
        leaf = {"leaf": path[-1]} if path else {}
        episodes.append(chat_episode(messages, tools=tools, meta=meta | leaf, **fields))
    # The calls are those of the whole tree, so they are counted once.
    episodes[0].usage = usage_of([call.get("usage") for call in calls], "cached_input_tokens")
    return episodes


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


def _trace_ending(trace: Json, record: Json, answered: list[Json]) -> Json:
    # Errors that a retry overcame stay listed, so `ok` decides.
    failed = [each for each in (record, trace) if not each.get("ok", not each.get("errors"))]
    errors = [error for each in failed for error in objects_at(each, "errors")]
    too_long = bool(answered) and cut_off_reason(answered[-1]) is not None
    error = errors[-1] if errors else "the rollout failed, and gave no cause" if failed else None
    return ending(error, cut_short=too_long or trace.get("stop_condition") in _LIMITS)
