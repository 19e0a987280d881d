"""What went wrong in an agent's episode, as far as can be told with no model. They are stored when it ends."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from rollbook.db.records import OWN_FAULTS, Episode, Json, Message
from rollbook.db.records.calls import Call

KINDS = {
    "failed-call": "A call failed",
    "loop": "It repeated itself",
    "cut-off": "A reply was cut off",
    "no-answer": "No final answer",
    "skipped-action": "An expected call was never made",
    "missed-action": "An expected call was not made as expected",
}
OF_ACTIONS = ("skipped-action", "missed-action")
REPEATS = 3
"""A loop is this many rounds in a row, with the same actions and the same results."""
LONGEST_ROUND = 3
TOKEN_LIMITS = frozenset(
    ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
)
BREAKS = frozenset(("error", "network_error", "insufficient_system_resource", "abort", "aborted"))
FILTERS = frozenset(
    (
        *("content_filter", "content_filtered", "guardrail_intervened", "refusal", "sensitive"),
        *("safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii"),
    )
)
CUT_OFF_REASONS = TOKEN_LIMITS | BREAKS | FILTERS | {"repetition", "pause_turn"}
"""Why a reply may end before the model has ended it, as any provider says that."""
_REASON_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")
_CHECKS_OF_ACTIONS = ("ACTION", "DB", "ENV_ASSERTION")
"""The scores in which tau2-bench judges the calls, or the state that they left."""
_CHECKS_OF_WORDS = ("COMMUNICATE", "NL_ASSERTION")
# With these an agent says that it is done.
_LAST_WORDS = (
    "submit",
    "finish",
    "final",
    "done",
    "complete",
    "terminate",
    "transfer",
    "stop",
    "answer",
    "exit",
)


class Finding(NamedTuple):
    kind: str
    step: int
    """Steps count from 0. What was left undone is at the last step."""
    detail: str
    """The tool that it is about, if any."""


class Expected(NamedTuple):
    """A call that the reference asks for."""

    tool: str
    arguments: Json
    step: int | None
    """The step of the call that matches it, or else of the nearest try with that tool."""
    matched: bool
    needed: bool
    """False where the benchmark accepted another way than its example solution."""


def findings_of(episode: Episode, calls: list[Call]) -> list[Finding]:
    if not (calls or episode.messages or (episode.steps and episode.env_spec.task_set)):
        return []
    found = [Finding("failed-call", call.step, call.tool) for call in calls if call.failed]
    tools = {call.step: call.tool for call in calls}
    found += [Finding("loop", steps[0], tools.get(steps[0], "")) for steps in loops(episode, calls)]
    found += [Finding("cut-off", step, "") for step in cut_off_steps(episode)]
    last = max(len(episode.steps) - 1, 0)
    if episode.fault in OWN_FAULTS:
        found.append(Finding("no-answer", last, ""))
    # After an error, what it had yet to do says nothing more.
    if episode.steps and episode.status != "error":
        if _lacks_answer(episode, [call for call in calls if call.step == last]):
            found.append(Finding("no-answer", last, ""))
        for wanted in expected_calls(episode, calls):
            if wanted.matched or not wanted.needed:
                continue
            found.append(Finding("missed-action", last if wanted.step is None else wanted.step, wanted.tool))
            if wanted.step is None:
                found.append(Finding("skipped-action", last, wanted.tool))
    return sorted(dict.fromkeys(found), key=lambda finding: finding.step)


def loops(episode: Episode, calls: list[Call]) -> list[range]:
    """Returns the steps of each loop that repeat an earlier round."""
    if len(episode.steps) < REPEATS:
        return []
    moves, found, start = _moves(episode, calls), [], 0
    while start < len(moves):
        for size in range(1, LONGEST_ROUND + 1):
            end = start + size
            while end < len(moves) and moves[end] == moves[end - size]:
                end += 1
            if end - start >= REPEATS * size:
                found.append(range(start + size, end))
                start = end - 1
                break
        start += 1
    return found


def _moves(episode: Episode, calls: list[Call]) -> list[Any]:
    """Returns what each step did, and what came of it."""
    made = defaultdict(list)
    for call in calls:
        made[call.step].append((call.tool, call.arguments, call.result))
    moves: list[Any] = []
    for number, step in enumerate(episode.steps):
        if number in made:
            moves.append(made[number])
        elif step.observation is None and step.message is not None:
            later = (episode.messages[at] for at in range(step.message + 1, len(episode.messages)))
            moves.append((step.action, next((said.content for said in later if not said.resent), None)))
        elif number + 1 < len(episode.steps):
            moves.append((step.action, episode.steps[number + 1].observation))
        else:
            moves.append((step.action, episode.final_observation))
    return moves


def cut_off_steps(episode: Episode) -> list[int]:
    """A cut reply that gave no step belongs to the step that was tried again."""
    cut = [
        at for at, said in enumerate(episode.messages) if said.meta and not said.resent and was_cut_off(said)
    ]
    if not cut:
        return []
    steps, number = [], 0
    for at in cut:
        while number + 1 < len(episode.steps) and (episode.steps[number].message or 0) < at:
            number += 1
        steps.append(number)
    return steps


def was_cut_off(message: Message) -> bool:
    return cut_off_reason(message.meta) is not None


def cut_off_reason(fields: Json) -> str | None:
    """Returns the reason, if a message, a choice or a whole reply says that it was cut off."""
    given = [fields.get(key) for key in _REASON_KEYS]
    if isinstance(fields.get("incomplete_details"), dict):
        given.append(fields["incomplete_details"].get("reason"))
    for reason in filter(None, given):
        # SDKs also write it as FinishReason.MAX_TOKENS or content-filter.
        plain = str(reason).rpartition(".")[2].lower().replace("-", "_")
        if plain in CUT_OFF_REASONS:
            return plain
    return None


def _lacks_answer(episode: Episode, last_calls: list[Call]) -> bool:
    last = episode.steps[-1]
    if last.observation is not None:
        return episode.status == "truncated" and bool(last_calls or episode.env_spec.task_set)
    if not last_calls:
        return not str(last.action.get("content", "?")).strip()
    if any(word in call.tool.lower() for call in last_calls for word in _LAST_WORDS):
        return False
    # A row of a data set may well end with its call.
    return episode.status == "truncated" or any(call.result is not None for call in last_calls)


def expected_calls(episode: Episode, calls: list[Call]) -> list[Expected]:
    """Reads them from a reference of the form `{"actions": [{"name": …, "arguments": {…}}]}`."""
    actions = episode.reference.get("actions") if isinstance(episode.reference, dict) else None
    if not isinstance(actions, list):
        return []
    wanted = [
        (action["name"], action["arguments"] if isinstance(action.get("arguments"), dict) else {})
        for action in actions
        if isinstance(action, dict) and isinstance(action.get("name"), str)
    ]
    matches = match_calls(wanted, calls)
    matched = set(map(id, matches))
    expected, needed = [], not _actions_were_accepted(episode)
    for (tool, arguments), match in zip(wanted, matches, strict=True):
        tries = [call for call in reversed(calls) if call.tool == tool and id(call) not in matched]
        nearest = match or max(tries, key=lambda call: _likeness(call, arguments), default=None)
        step = nearest.step if nearest else None
        expected.append(Expected(tool, arguments, step, match is not None, needed))
    return expected


def match_calls(wanted: Sequence[tuple[str, Json]], calls: Sequence[Call]) -> list[Call | None]:
    """Returns the match of each wanted call: one that did not fail, has those arguments, and matches no other."""
    free = [call for call in calls if not call.failed]
    matches: list[Call | None] = [None] * len(wanted)
    # One that names fewer arguments could take the only match of one that names more.
    for at in sorted(range(len(wanted)), key=lambda at: -len(wanted[at][1])):
        tool, arguments = wanted[at]
        for place, call in enumerate(free):
            if call.tool == tool and _holds(call.arguments, arguments):
                matches[at] = free.pop(place)
                break
    return matches


def _actions_were_accepted(episode: Episode) -> bool:
    """Says whether a log's own benchmark found nothing wrong with the calls.

    The actions of tau-bench and tau2-bench are one way to the right state, and any other wins too. Where a
    task's `reward_basis` does require them, a miss fails the check `ACTION`.
    """
    is_game = bool(episode.steps) and episode.steps[-1].observation is not None
    if not episode.steps or (is_game and not episode.env_spec.task_set):
        return False
    if episode.steps[-1].reward == 1:
        return True
    checks = {name: score.value for name, score in episode.scores.items()}
    lost_on_words = any(checks.get(name) == 0 for name in _CHECKS_OF_WORDS)
    return lost_on_words and all(checks.get(name, 1) == 1 for name in _CHECKS_OF_ACTIONS)


def unexpected_arguments(wanted: Expected, calls: list[Call]) -> Json:
    """Returns what the nearest try gave for each argument that is not as expected."""
    tries = [call for call in calls if (call.step, call.tool) == (wanted.step, wanted.tool)]
    if wanted.matched or not tries:
        return {}
    given = max(tries, key=lambda call: _likeness(call, wanted.arguments)).arguments
    given = given if isinstance(given, dict) else {}
    return {
        key: given.get(key) for key, value in wanted.arguments.items() if not _holds(given.get(key), value)
    }


def _holds(given: Any, wanted: Any) -> bool:
    """Objects may have more keys than are asked for."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_holds(given.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_holds, given, wanted))
    # Models often send an id such as "17" as a number, and tools take it.
    is_id = {type(given), type(wanted)} == {int, str}
    return str(given) == str(wanted) if is_id else bool(given == wanted)


def _likeness(call: Call, arguments: Json) -> int:
    return sum(_holds(call.arguments, {key: value}) for key, value in arguments.items())
