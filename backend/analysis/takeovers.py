"""Where a teacher takes over a lost episode, and which of a repair's steps are only context."""

from collections.abc import Sequence

from rollbook.backend.analysis.decisive import turn_at, turn_starts
from rollbook.backend.analysis.poor_calls import poor_steps
from rollbook.db.episodes.repairs import SEARCH, TAKEOVER, StoredBranch
from rollbook.db.records import OWN_FAULTS, REPAIR_BRANCHES, Episode
from rollbook.db.records.calls import calls_of
from rollbook.db.records.findings import findings_of


def is_takeover(episode: Episode) -> bool:
    search = episode.meta.get(SEARCH)
    return episode.branch in REPAIR_BRANCHES and isinstance(search, dict) and search.get(TAKEOVER) is True


def context_steps(episode: Episode) -> range:
    """Returns the steps of a repair that are never trained on.

    Those are the student's in a takeover, and in any repair the failed or repeated calls that its policy began with.
    """
    if episode.branch not in REPAIR_BRANCHES or episode.fork_step is None:
        return range(0)
    poor, end = poor_steps(episode), min(episode.fork_step, len(episode.steps))
    while end < len(episode.steps) and not poor.isdisjoint(turn := turn_at(episode, end)):
        end = turn.stop
    return range(0 if is_takeover(episode) else episode.fork_step, end)


def takeover_starts(episode: Episode, tries: int) -> list[int]:
    """Returns the step of each try. A later start costs less, and the last try has the whole episode to win in."""
    starts = turn_starts(episode) or [0]
    first = _first_trouble(episode)
    if first is None:
        first = starts[len(starts) // 2]
    earlier = [start for start in starts if start < first]
    halfway = earlier[len(earlier) // 2] if earlier else 0
    wanted = list(dict.fromkeys([first, halfway]))[: max(1, tries - 1)]
    return wanted + [0] * (tries - len(wanted))


def next_takeover(episode: Episode, branches: Sequence[StoredBranch], tries: int) -> int | None:
    """Only a loss moves the start earlier. Returns None after a sound win, or the last try."""
    if len(branches) >= tries or any(branch.won and not branch.is_flawed for branch in branches):
        return None
    losses = sum(branch.won is not None and not branch.won for branch in branches)
    is_last = 0 < len(branches) == tries - 1 and not any(branch.won for branch in branches)
    return 0 if is_last else takeover_starts(episode, tries)[losses]


def _first_trouble(episode: Episode) -> int | None:
    gave_no_answer = episode.fault in OWN_FAULTS
    # The poor steps stand for failed calls. Running out of steps shows at the end, but does not begin there.
    passed_over = {"failed-call", "no-answer", *(["cut-off"] if gave_no_answer else [])}
    found = [each.step for each in findings_of(episode, calls_of(episode)) if each.kind not in passed_over]
    steps = [step for step in (*found, *poor_steps(episode)) if step < len(episode.steps)]
    if steps:
        return turn_at(episode, min(steps)).start
    return len(episode.steps) if gave_no_answer else None
