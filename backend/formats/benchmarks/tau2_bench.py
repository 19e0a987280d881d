"""tau2-bench's results: one file of simulations, or `results.json` with a file for each in `simulations/`."""

from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.benchmarks.tau_bench import expected
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import count_at, inside, name_at, need, object_at, objects_at, optional
from rollbook.backend.formats.log_fields import ending, first_object, problem, usage_of
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.formats.shapes.unread import note_change, note_cut_off, texts_of, without_repeats
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Json, Message, Tool, Unread

_LIMITS = ("max_steps", "timeout", "too_many_errors", "context_window_exceeded")
_NOT_THE_AGENTS_FAULT = ("user_error", "infrastructure_error", "unexpected_error")
_OF_A_MESSAGE = (
    *("turn_idx", "requestor", "generation_time_seconds", "is_audio", "is_final_chunk", "contains_speech"),
    *("chunk_id", "source", "utterance_ids", "turn_taking_action", "audio_format", "audio_path"),
    *("audio_script_gold", "speech_effects", "source_effects", "channel_effects"),
)
_GREETING = "Hi! How can I help you today?"
_USERS_CALLS = "user_tool_use"


class Tau2Bench(Reader):
    description = "tau2-bench results"

    def __init__(self) -> None:
        self._run_of_folder = ("", _Run({}))

    def fits(self, document: Json) -> bool:
        keys = document.keys()
        if "agent_info" in as_object(document.get("info")):
            return "tasks" in keys and bool(keys & {"simulations", "simulation_index"})
        return {"task_id", "termination_reason", "reward_info"} <= keys and bool(keys & {"messages", "ticks"})

    def read(self, document: Json, source: Source) -> Iterator[ReadResult | BadRecord]:
        if "simulations" not in document and "simulation_index" not in document:
            yield _simulation(document, self._run_beside(source))
            return
        run, simulations = _Run(document), optional(document, "simulations", list, "a list") or []
        for number, simulation in enumerate(simulations, 1):
            try:
                yield _simulation(simulation, run)
            except BadRecord as fault:
                yield BadRecord(f"simulation {number}: {fault}")
        for entry in [] if simulations else objects_at(document, "simulation_index"):
            if not source.nested:
                yield ReadResult(None, passed_over="being in the folder 'simulations' (import its parent)")
            elif not source.sibling(f"simulations/{name_at(entry, 'id')}.json"):
                yield ReadResult(None, passed_over="being a listed simulation whose file is missing")

    def _run_beside(self, source: Source) -> "_Run":
        """It holds every task, so it is read once for the folder."""
        file = source.sibling("../results.json")
        if file is None:
            return _Run({})
        if self._run_of_folder[0] != file.name:
            results = first_object(source, "../results.json")
            self._run_of_folder = (file.name, _Run(results if self.fits(results) else {}))
        return self._run_of_folder[1]


class _Run:
    """What the simulations of one run share."""

    def __init__(self, results: Json) -> None:
        info = object_at(results, "info")
        agent, environment = object_at(info, "agent_info"), object_at(info, "environment_info")
        self.env = name_at(environment, "domain_name") or "tau2-bench"
        self.policy = name_at(agent, "llm", "implementation")
        self.tools = _tools(environment.get("tool_defs"))
        self.tasks = {name_at(task, "id"): task for task in objects_at(results, "tasks")}
        self.meta = rest_of(
            {
                "run": rest_of(results, "tasks", "simulations", "simulation_index", "info") or None,
                "run_info": info | {"environment_info": rest_of(environment, "policy")} if info else None,
                # The agent's system prompt wraps this in instructions that the file does not hold.
                "domain_policy": environment.get("policy"),
            }
        )


def _tools(given: Any) -> list[Tool]:
    if isinstance(given, dict):
        given = [_definition(name, object_at(given, name)) for name in given]
    return read_tools(given)


def _definition(name: str, signature: Json) -> Json:
    return {"name": name, "description": signature.get("doc") or "", "parameters": signature.get("params")}


def _simulation(simulation: Any, run: _Run) -> ReadResult:
    need(simulation, "task_id", (str, int), "text or a whole number")
    said = objects_at(simulation, "messages")
    if not said and simulation.get("ticks"):
        return ReadResult(simulation, passed_over="being a voice simulation, whose speakers overlap")
    task_id, reason = name_at(simulation, "task_id"), name_at(simulation, "termination_reason")
    task, graded, rewards = run.tasks.get(task_id), object_at(simulation, "reward_info"), Rewards()
    # A run that broke is written with a zero that nobody graded.
    error = reason if reason in _NOT_THE_AGENTS_FAULT else None
    reward = None if error else rewards.read(graded.get("reward"), "reward_info.reward")
    messages, last_calls = _conversation(said)
    _mask_scripted(messages, len(as_list(object_at(task or {}, "initial_state").get("message_history"))))
    counts = [message.meta.get("usage") for message in messages if message.role == "assistant"]
    started, ended = simulation.get("start_time"), simulation.get("end_time")
    own = {"task": task, _USERS_CALLS: last_calls or None}
    episode = chat_episode(
        messages,
        env=run.env,
        policy=run.policy,
        attempt=count_at(simulation, "trial"),
        tools=run.tools,
        total_reward=reward,
        success=reward == 1 if reward in (0, 1) else None,
        scores={} if error else rewards.scores(object_at(graded, "reward_breakdown")),
        reference=_reference(task, graded),
        usage=usage_of(counts, started=started, ended=ended, outside_id=simulation.get("id")),
        meta=run.meta | rest_of(own) | rest_of(simulation, "messages"),
        **problem(task_id),
        **ending(error, cut_short=reason in _LIMITS),
    )
    if last_calls or any(_USERS_CALLS in message.meta for message in messages):
        note_change(episode, "the simulated user's own calls and their results were moved to metadata")
    return ReadResult(simulation, [episode], bad_rewards=rewards.bad)


def _conversation(said: list[Json]) -> tuple[list[Message], list[Json]]:
    """What the agent saw, and the user's calls that no turn of the user's follows."""
    messages: list[Message] = []
    unseen: list[Json] = []
    for number, entry in enumerate(said, 1):
        with inside(f"message {number} of 'messages'"):
            # The results of several calls may come as one message.
            for part in objects_at(entry, "tool_messages") or [{}]:
                given = rest_of(entry, "tool_messages") | part
                role = given.get("role")
                # A turn with calls goes to the environment, so the agent does not see its text either.
                if (role == "user" and given.get("tool_calls")) or given.get("requestor") == "user":
                    unseen.append(given)
                    continue
                messages += _read(given)
                if role == "user" and unseen:
                    messages[-1].meta[_USERS_CALLS], unseen = unseen, []
    return messages, unseen


def _read(given: Json) -> list[Message]:
    common = rest_of(given, "raw_data")
    common["tool_calls"] = [
        rest_of(call, "requestor") if call.get("requestor") == "assistant" else call
        for call in objects_at(given, "tool_calls")
    ]
    if given.get("role") == "tool" and "id" in common:
        common["tool_call_id"] = common.pop("id")
    raw = object_at(given, "raw_data")
    # Earlier versions keep the provider's first choice, and later ones its whole reply.
    choice = next(iter(objects_at(raw, "choices")), raw)
    if given.get("role") == "assistant" and (
        thought := object_at(choice, "message").get("reasoning_content")
    ):
        common.setdefault("reasoning_content", thought)
    messages = read_message(common, _OF_A_MESSAGE)
    note_cut_off(messages[-1], choice)
    if new := without_repeats(raw, texts_of(messages)):
        messages[-1].meta["raw_data"] = new
    if given.get("is_audio") is True:
        messages[-1].unread.append(Unread(what="the sound of a spoken turn", needed=True))
    return messages


def _mask_scripted(messages: list[Message], history: int) -> None:
    """The greeting, and the turns with which a task begins, were not written by the agent."""
    for message in messages:
        turn = message.meta.get("turn_idx")
        if message.role == "assistant" and isinstance(turn, int) and turn < history:
            message.masked = True
    first = next((message for message in messages if message.role != "system"), None)
    if first and first.role == "assistant" and not first.tool_calls:
        made_by_a_model = "usage" in first.meta or "raw_data" in first.meta
        first.masked = first.masked or first.content == _GREETING or not made_by_a_model


def _reference(task: Json | None, graded: Json) -> Json | None:
    """Without its task, a simulation still lists what it was checked for."""
    if criteria := object_at(task or {}, "evaluation_criteria"):
        actions, outputs = objects_at(criteria, "actions"), as_list(criteria.get("communicate_info"))
    else:
        actions = [object_at(check, "action") for check in objects_at(graded, "action_checks")]
        outputs = [check.get("info") for check in objects_at(graded, "communicate_checks")]
        if not actions and not outputs:
            return None
    return expected([_compared(each) for each in actions if each.get("requestor") != "user"], outputs)


def _compared(action: Json) -> Json:
    names = optional(action, "compare_args", list, "a list")
    if names is None:
        return action
    arguments = object_at(action, "arguments")
    return action | {"arguments": {name: value for name, value in arguments.items() if name in names}}
