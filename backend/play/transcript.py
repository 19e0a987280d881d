"""Keeps a conversation whole while people, scripts and models take turns at one episode."""

from rollbook.backend.core.template import Template, unanswered_call
from rollbook.db.records import Episode, Message


def messages_before(parent: Episode, step: int) -> list[Message]:
    """The conversation up to the question that `step` answered, without the failed tries at it."""
    turns = [each.message for each in parent.steps[: step + 1]]
    if not parent.messages or None in turns:
        return []
    start = (turns[-2] or 0) + 1 if step else 0
    said = parent.messages
    if step and turns[-1] == turns[-2]:  # A later call of one turn: the earlier calls' results stay.
        stop = start + turns.count(turns[-1]) - 1
    else:
        stop = turns[-1] or 0
        stop = next((at for at in range(start, stop) if "unreadable" in said[at].meta), stop)
    return [message.model_copy(deep=True) for message in said[:stop]]


def write_out(episode: Episode) -> None:
    """Give an episode the messages that a model would have exchanged, so that one can go on from them."""
    if not episode.messages:
        episode.messages, answers = Template(episode.env_spec).conversation(episode)
        for step, at in zip(episode.steps, answers, strict=True):
            step.message = at


def conversation_so_far(episode: Episode) -> list[Message]:
    """With the question that is now to be answered."""
    template = Template(episode.env_spec)
    messages = template.conversation(episode)[0]
    is_due = episode.status == "running" or (episode.status == "truncated" and unanswered_call(messages))
    if is_due and messages[-1].role == "assistant":
        return [*messages, template.ask(episode.final_observation or {}, messages)]
    return messages


def record_last_step(episode: Episode, *, asked: bool = False) -> None:
    """Add a step that no model took. `asked` says that its question is already there."""
    messages, step, template = episode.messages, episode.steps[-1], Template(episode.env_spec)
    if not messages:
        return
    replaced_call = unanswered_call(messages) if asked else None
    if not asked:
        messages.append(template.ask(step.observation or {}, messages))
    answer = template.answer(step.action, len(messages))
    turn = episode.steps[-2].message if len(episode.steps) > 1 else None
    if replaced_call and turn is not None:
        calls = messages[turn].tool_calls
        calls[len(messages) - turn - 1 :] = answer.tool_calls
        if answer.tool_calls:  # In the same turn, so that the prompt stays the parent's.
            step.message = turn
            return
    step.message = len(messages)
    messages.append(answer)


def drop_untaken_calls(episode: Episode) -> None:
    """For when a model is stopped partway through a turn with several calls."""
    if episode.messages and episode.steps and (turn := episode.steps[-1].message) is not None:
        del episode.messages[turn].tool_calls[sum(step.message == turn for step in episode.steps) :]
