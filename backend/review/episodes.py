"""How `Book`, pages and commands reach stored episodes."""

from itertools import chain
from typing import NamedTuple

from rollbook.backend.core.returns import remake_return
from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.episodes import deletion, queries
from rollbook.db.episodes.deletion import delete_episodes as delete_episodes
from rollbook.db.episodes.deletion import delete_run as delete_run
from rollbook.db.episodes.deletion import doomed_by as doomed_by
from rollbook.db.episodes.queries import SUMMARY_FIELDS as SUMMARY_FIELDS
from rollbook.db.episodes.queries import count_episodes as count_episodes
from rollbook.db.episodes.queries import count_labels as count_labels
from rollbook.db.episodes.queries import count_tries as count_tries
from rollbook.db.episodes.queries import existing_ids as existing_ids
from rollbook.db.episodes.queries import find_episodes as find_episodes
from rollbook.db.episodes.queries import get_episode as get_episode
from rollbook.db.episodes.queries import last_change as last_change
from rollbook.db.episodes.queries import standing as standing
from rollbook.db.episodes.queries import summaries as summaries
from rollbook.db.episodes.repairs import has_probes
from rollbook.db.episodes.returns import rewrite_returns
from rollbook.db.episodes.selecting import has_trees as has_trees
from rollbook.db.episodes.success import apply_success_rule as apply_success_rule
from rollbook.db.errors import RollbookError
from rollbook.db.filters import compile_filter
from rollbook.db.filters.syntax import Term, parse
from rollbook.db.records import Json
from rollbook.db.statistics import facets
from rollbook.db.statistics.grouping import agent_envs as agent_envs
from rollbook.db.statistics.grouping import is_agent_run as is_agent_run

_TAKE_NO_RULE = "a grader or a match gave their return, they had a bad reward, or they are still running."


def breakdown(db: Database, where: str) -> Json:
    """The commonest values of the main filter keys, and a histogram of the returns."""
    return {"facets": facets.facets(db, where), "returns": facets.return_histogram(db, where)}


def as_listed(db: Database, where: str) -> str:
    """Returns the filter of a list or a queue, which has a repair's probes only where they are asked for."""
    compile_filter(where)  # By itself first, since a first OR would take the added term for its own.
    if not has_probes(db) or any(map(_may_mean_probes, chain.from_iterable(parse(where)))):
        return where
    # It comes first, so that a sample is drawn from the others.
    return f"-branch:probe {where}".strip()


def _may_mean_probes(term: Term) -> bool:
    """Asks whether a term names probes, or names episodes one by one or by what somebody has done with them."""
    key, values = (term.key or "").lower(), {value.lower() for value in term.values}
    if key == "branch":
        return "probe" in values
    is_named = key in ("id", "parent", "label", "tag", "dataset") and term.operator == "="
    return is_named and not term.negated and values != {"none"}


def without_later_episodes(db: Database, where: str) -> str:
    """The filter, less whatever a live run adds from now on."""
    compile_filter(where)  # By itself first, since a last OR would take the added term for its own.
    return f"{where} id<={queries.newest_id(db)}"


def deletion_notice(db: Database) -> str:
    """Empty unless episodes that were deleted are still there."""
    if not (left := deletion.count_unfinished(db)):
        return ""
    return (
        f"A deletion has {plural(left, 'episode')} left. If it was killed, `rollbook compact` deletes them."
    )


def search_notice(db: Database, where: str) -> str:
    """Empty unless the filter searches for words, which running episodes are not indexed by."""
    if not compile_filter(where).searches or not (running := count_episodes(db, "status:running")):
        return ""
    return f"Episodes that have not ended are not searched: {running:,}. See: rollbook ls status:running"


def judge_by_rule(db: Database, rule: str | None, where: str) -> str:
    """Applies a success rule, or with None takes it off, and says what came of that."""
    succeeded, changed, waiting = apply_success_rule(db, rule, where)
    if rule is None:
        return f"Put back the first verdict of {plural(changed, 'episode')}."
    said = f"Judged {plural(changed - waiting, 'episode')}: {succeeded:,} succeeded."
    return f"{said} Left unjudged, for lack of the rule's score: {waiting:,}." if waiting else said


class Remade(NamedTuple):
    rule: str
    changed: int
    kept: int

    def __str__(self) -> str:
        made = f"Made the return of {plural(self.changed, 'episode')} by '{self.rule}'."
        return f"{made} {self.kept:,} kept theirs: {_TAKE_NO_RULE}" if self.kept else made


def apply_return_rule(db: Database, rule: str, where: str) -> Remade:
    """Makes the returns of the matching episodes by this rule. After an error, none has changed."""
    rule, matching = rule.strip(), count_episodes(db, where)
    if not rule:
        raise RollbookError("The return rule is empty. Give sum, last, max or a field of the last reply.")
    if not matching:
        raise RollbookError(f"No episode matches '{where}'. Change the filter.")
    changed = rewrite_returns(db, where, lambda episode: remake_return(episode, rule))
    if not changed:
        raise RollbookError(f"These episodes take no return rule: {_TAKE_NO_RULE}")
    return Remade(rule, changed, max(matching - changed, 0))
