"""Preference pairs among the episodes of one task."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollbook.backend.analysis.decisive import turn_at
from rollbook.backend.analysis.poor_calls import poor_steps
from rollbook.backend.core.observations import first_difference, same_observation
from rollbook.backend.formats.base import Chat, Pair
from rollbook.db.records import Episode
from rollbook.db.records.merit import is_preferred

CANDIDATES = 50
_RIVALS = 3
"""So many of a task's best and worst episodes are compared with one, to say why it is in no pair."""


def find_pairs(chats: Sequence[Chat], picked: Sequence[tuple[int, int]]) -> Iterator[Pair]:
    """`chats` come best first. `picked` holds the ids of (better, worse) episodes, as somebody chose them.

    Chosen pairs and corrections come first. The other episodes are used once each, best against worst.
    """
    by_id = {chat.episode.id: chat for chat in chats}
    corrections = [
        (fork.id, fork.parent)
        for fork in (chat.episode for chat in chats)
        if fork.parent in by_id and _corrects(fork, by_id[fork.parent].episode)
    ]
    decided = {frozenset(ids): ids for ids in [*corrections, *picked] if set(ids) <= by_id.keys()}
    used: set[int | None] = set()
    for better, worse in decided.values():
        if pair := at_divergence(by_id[better], by_id[worse]):
            used |= {better, worse}
            yield pair
    free = [chat for chat in chats if chat.episode.id not in used]
    while len(free) > 1:
        chosen = free.pop(0)
        for place in reversed(range(len(free))[-CANDIDATES:]):
            if _outranks(chosen.episode, free[place].episode) and (
                pair := at_divergence(chosen, free[place])
            ):
                del free[place]
                yield pair
                break


def _corrects(fork: Episode, parent: Episode) -> bool:
    """A fork or a repair is preferred to its parent, unless labels say otherwise or it lost its parent's win."""
    if fork.branch not in (None, "repair"):
        return False
    if fork.label == "good":
        return True
    lost_the_win = parent.success and fork.success is False
    return fork.label != "bad" and parent.label != "good" and not lost_the_win


def _outranks(one: Episode, other: Episode) -> bool:
    # A correction may have lost by bad luck, so only a label puts its parent above it.
    if other.parent == one.id and one.label != "good" and other.label != "bad":
        return False
    return is_preferred(one, other)


def at_divergence(chosen: Chat, rejected: Chat) -> Pair | None:
    """None where only luck set the two apart, the better answer is masked or poor, or a reviewer keeps the other."""
    found = _divergence(chosen, rejected)
    if found is None or not found.saw_the_same:
        return None
    is_kept = chosen.episode.branch == "repair" and rejected.episode.marks.get(found.step) == "keep"
    return None if found.pair.better.masked or is_kept or _is_poor(chosen.episode, found.step) else found.pair


def _is_poor(episode: Episode, step: int) -> bool:
    """A failed or repeated call is no better answer, however its episode went on. A reviewer's `keep` wins."""
    kept = {at for at, mark in episode.marks.items() if mark == "keep"}
    return not (poor_steps(episode) - kept).isdisjoint(turn_at(episode, step))


def why_unpaired(chat: Chat, others: Sequence[Chat]) -> str:
    """`others` are the episodes of its task, best first."""
    if chat.episode.env_spec.honours_seeds is False:
        return "its server ignores seeds, so no other episode had the same problem"
    for other in {id(each): each for each in (*others[:_RIVALS], *others[-_RIVALS:])}.values():
        is_rival = _outranks(chat.episode, other.episode) or _outranks(other.episode, chat.episode)
        found = _divergence(chat, other) if is_rival else None
        if found and found.saw_the_same:
            better = chat if _outranks(chat.episode, other.episode) else other
            if _is_poor(better.episode, found.step):
                return "the better side of its pair would be a failed or repeated call"
        if found and found.saw_the_same and not (found.pair.better.masked or found.pair.worse.masked):
            return "the better or worse episodes of its task that act differently are in other pairs"
        if found and not found.saw_the_same and found.acts_differently:
            return (
                "the better or worse episodes of its task were shown something else before they acted differently, "
                "such as another result of a tool"
            )
    return "no better or worse episode of its task acts differently"


class _Divergence(NamedTuple):
    step: int
    pair: Pair
    saw_the_same: bool

    @property
    def acts_differently(self) -> bool:
        pair = self.pair
        return (pair.better.content, pair.better.tool_calls) != (pair.worse.content, pair.worse.tool_calls)


def _divergence(chosen: Chat, rejected: Chat) -> _Divergence | None:
    if (
        chosen.messages[:1] != rejected.messages[:1]
        and chosen.episode.env_spec.profile != rejected.episode.env_spec.profile
    ):
        return None  # They were asked for different things.
    number = first_difference(chosen.episode, rejected.episode)
    # The calls of one turn are one answer.
    while number and any(
        chat.answers[number] == chat.answers[number - 1] is not None for chat in (chosen, rejected)
    ):
        number -= 1
    if number is None:
        return None
    seen, other_seen = (chat.episode.steps[number].observation for chat in (chosen, rejected))
    (chosen, at), (rejected, its) = _answer_to(chosen, number), _answer_to(rejected, number)
    if at is None or its is None:
        return None
    if seen is None or other_seen is None:
        same = [m.content for m in chosen.messages[:at]] == [m.content for m in rejected.messages[:its]]
    else:
        same = same_observation(seen, other_seen, chosen.episode.env_spec)
    pair = Pair(chosen, rejected, chosen.prompt(at), chosen.messages[at], rejected.messages[its])
    return _Divergence(number, pair, same)


def _answer_to(chat: Chat, step: int) -> tuple[Chat, int | None]:
    """Returns the conversation in which a step was answered, and the index of that answer in it."""
    at = chat.answers[step]
    if chat.views is None or at is None:
        return chat, at
    for view in chat.views():
        for place, said in enumerate(view.messages):
            if said is chat.messages[at]:
                return view, place
    return chat, None
