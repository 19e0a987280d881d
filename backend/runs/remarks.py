"""What a run on somebody else's server has shown about its endings and its returns."""

from collections.abc import Iterator
from itertools import islice

from rollbook.backend.core.grades import REWARDS, pays_each_try
from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.records import EnvSpec, Episode
from rollbook.db.records.rules import GRADE, default_return_rule, return_rule_of

EPISODES_READ = 100
_UNGRADED = "those return 0, or their last reward if they ended and their task is never graded."


def remarks_on(db: Database, run_id: int, spec: EnvSpec) -> Iterator[str]:
    if spec.dialect is None or default_return_rule(spec) != GRADE:
        return
    where = f"run:{run_id}"
    sample = list(islice(find_episodes(db, f"{where} -outcome:void"), EPISODES_READ))
    if sample and all(episode.status == "truncated" and not _was_told_done(episode) for episode in sample):
        yield (
            f"No game ended: each was cut off at the step limit, after {plural(len(sample[0].steps), 'step')}. "
            "If the games are longer, raise the limit. If the server says so under another name than done, "
            'give that in a profile: under [dialect], done = "NAME".'
        )
    rule = return_rule_of(sample[0]) if sample else ""
    graded = next((episode for episode in sample if GRADE in episode.scores), None)
    if graded and rule == GRADE:
        place = graded.scores[GRADE].scorer.partition(": ")[2]
        lacking = count_episodes(db, f"{where} -outcome:void score.{GRADE}:none")
        without = f" It gave no grade in {plural(lacking, 'episode')}: {_UNGRADED}" if lacking else ""
        yield f"The return is the server's grade ({place}). The sum of the rewards is the score 'rewards'.{without}"
    elif graded:
        yield f"The server gives a grade, but the profile makes the return by '{rule}'. {_change(where, GRADE)}"
    elif rule in (GRADE, "sum") and (paid := next(filter(_is_overpaid, sample), None)):
        yield (
            f"The server paid one answer again and again in episode {paid.id}, and gives no grade, so the sum of "
            f"the rewards favours slow play. {_change(where, 'last')}"
        )
    elif rule == GRADE and any(_is_summed(episode) and len(episode.steps) > 1 for episode in sample):
        yield (
            "The server gives no grade, so the return is the sum of the rewards. If it pays for wasted steps, "
            f"that favours slow play. {_change(where, 'last')}"
        )


def _is_summed(episode: Episode) -> bool:
    """Only a game that ended shows that its server gives no grade."""
    total = episode.scores.get(REWARDS)
    return episode.status == "finished" and total is not None and episode.total_reward == total.value


def _is_overpaid(episode: Episode) -> bool:
    return _is_summed(episode) and pays_each_try(episode)


def _was_told_done(episode: Episode) -> bool:
    return any(step.done for step in episode.steps)


def _change(where: str, rule: str) -> str:
    return f"To change that, give {where} the return '{rule}', on its card or with `rollbook success`."
