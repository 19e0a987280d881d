"""What became of one attempt of a command: a grade, a loss, or a fault that makes it void."""

from collections.abc import Sequence
from typing import NamedTuple

from rollbook.backend.agents.calls import Failure
from rollbook.backend.agents.command import NO_CALL, describe_exit
from rollbook.backend.agents.unattended import Exit
from rollbook.backend.play.bookkeeping import add_scores
from rollbook.backend.recording.proxy.kinship import has_acted
from rollbook.backend.stitching.likeness import words_of
from rollbook.db.records import LINE_BRANCHES, WORKING_BRANCHES, Episode, Fault, Json, PolicySpec, Score
from rollbook.db.records.facts import fail
from rollbook.db.records.tries import Try

OWN_SCORE = "own"
"""The score that a command gave itself, where a grader gives the return."""
OTHER_ANSWER = "the command printed an answer that is not in its model's last reply"
PRINTED_KEPT = 2**14
STDERR_LINES = 3
STDERR_SHOWN = 300
_OF_THE_TASK = (
    *("env_spec", "reset", "task", "seed", "instance", "family", "task_key", "reference"),
    *("run_index", "attempt", "extra_try"),
)
_KILLED_AS_A_SHELL_SAYS = (128 + 9, 128 + 15)


class Ending(NamedTuple):
    ended_by: str
    fault: Fault | None = None
    error: str = ""

    @property
    def has_answer(self) -> bool:
        return self.ended_by == "exit" and self.fault is None


def ending_of(ended: Exit, failure: Failure | None, has_reply: bool) -> Ending:
    """`failure` is that of the command's last call. `has_reply` says whether any reply was recorded."""
    ended_by = "time-limit" if ended.code is None else "exit"
    how = "The command ran out of time." if ended.code is None else describe_exit(ended.code)
    stderr = f" Its stderr ends: {_last_lines(ended.stderr)}" if ended.stderr else ""
    if failure and failure.is_overflow:
        return Ending(ended_by, "context", "Its last call overflowed the model's context.")
    # A command that has its answer, or no time left, may well drop a call that is under way.
    if failure and not (failure.is_hang_up and has_reply and not ended.code):
        return Ending(ended_by, "policy", f"Its last call failed. {failure.why}.{stderr}")
    if not has_reply:
        return Ending(ended_by, "environment", f"{NO_CALL} {how}{stderr}")
    if not ended.code:
        return Ending(ended_by)
    # A signal comes from the machine, as when memory runs out. Frameworks raise errors for a model's own failures.
    is_killed = ended.code < 0 or ended.code in _KILLED_AS_A_SHELL_SAYS
    return Ending(ended_by, "environment" if is_killed else "answer", f"{how}{stderr}")


def _last_lines(stderr: str) -> str:
    """Returns them as one line. The heading of a stack trace would read as if Rollbook had crashed."""
    lines = [
        line.strip() for line in stderr.splitlines() if line.strip() and not line.startswith("Traceback")
    ]
    return " | ".join(lines[-STDERR_LINES:])[-STDERR_SHOWN:]


def last_said(episodes: Sequence[Episode]) -> list[str]:
    """Returns the texts of a try's last reply: its words, and its calls' arguments, as of `final_answer`."""
    working = [each for each in episodes if each.parent is None or each.branch in WORKING_BRANCHES]
    latest = sorted(working, key=lambda each: (each.usage and each.usage.ended_at) or 0)[-1:]
    texts = []
    for episode in latest:
        for reply in [message for message in episode.messages if message.role == "assistant"][-1:]:
            arguments = [call.arguments for call in reply.tool_calls if isinstance(call.arguments, dict)]
            texts += [reply.content, *(value for each in arguments for value in each.values())]
    return [text for text in texts if isinstance(text, str)]


def doubting_other_answers(scores: dict[str, Score], whole: Episode) -> dict[str, Score]:
    """A command may print the right answer after its model gave a wrong one, which a win would then teach."""
    last = whole.messages[-1] if whole.messages else None
    if last is None or has_acted(last):
        return scores
    said = set(words_of(last.content))
    doubted = dict(scores)
    for name, score in scores.items():
        if score.value and score.extracted and not score.doubt and not said >= set(words_of(score.extracted)):
            doubted[name] = score.model_copy(update={"doubt": OTHER_ANSWER})
    return doubted


def output_of(ended: Exit, answer: str) -> Json:
    """Returns what is kept of a command's run. It is in no message, so no model is trained on it."""
    printed = ended.stdout[-PRINTED_KEPT:]
    dropped = ended.dropped + len(ended.stdout[:-PRINTED_KEPT].encode())
    extras = {"bytes_left_out": dropped, "stderr": ended.stderr}
    kept = {"answer": answer, "printed": printed, "exit_code": ended.code}
    return kept | {name: value for name, value in extras.items() if value}


def place_under_task(root: Episode, others: Sequence[Episode], start: Episode) -> None:
    """Gives a recorded try the identity of `start`, the episode with which a built-in policy would begin."""
    model = root.policy_spec
    player = PolicySpec(name=start.policy, version=model.name, settings=model.settings)
    for name in _OF_THE_TASK:
        setattr(root, name, getattr(start, name))
    root.policy_spec, root.meta = player, root.meta | start.meta
    for other in others:
        own = other.policy_spec
        other.policy_spec = PolicySpec(name=start.policy, version=own.name, settings=own.settings)
        other.task, other.attempt = start.task, start.attempt


def conclude(root: Episode, ending: Ending, scores: dict[str, Score]) -> None:
    """Writes the outcome on a try's root. With no grader, the score that the command gave itself stands."""
    root.meta["ended_by"] = ending.ended_by
    root.status, root.error, root.fault = "finished" if ending.has_answer else "truncated", None, None
    own = root.total_reward if root.total_reward is not None else root.success
    is_graded = bool(root.env_spec.task_set and root.env_spec.task_set.graders)
    if own is not None and (is_graded or ending.fault):
        root.scores[OWN_SCORE] = Score(value=float(own), scorer="the command")
    if is_graded or ending.fault:
        root.total_reward = root.success = root.env_success = None
        for step in root.steps[-1:]:
            step.reward = None
    for step in root.steps[-1:]:
        step.done = ending.has_answer
    if ending.fault:
        fail(root, ending.fault, ending.error)
    if scores:
        add_scores(root, scores)


def end_line_alike(root: Episode, others: Sequence[Episode]) -> None:
    """A try is read as ending like the last of its line, and only the command shows whether that was in time."""
    delegated = {part.id for part in Try(root, others).delegated()}
    line = [part for part in others if part.branch in LINE_BRANCHES and part.id not in delegated]
    if line and not root.fault:
        line[-1].status, line[-1].error, line[-1].fault = root.status, None, None
