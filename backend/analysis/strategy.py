"""How a policy has played each situation of Blackjack."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rollbook.backend.envs.blackjack.odds import expected_return
from rollbook.db.records import Episode

Situation = tuple[int, bool, int]
"""The total, whether an ace is usable, and the dealer's card."""


def decisions(episodes: Iterable[Episode]) -> dict[Situation, Counter[str]]:
    counted: dict[Situation, Counter[str]] = defaultdict(Counter)
    for step in (step for episode in episodes for step in episode.steps):
        if (seen := step.observation or {}).keys() >= {"player_total", "usable_ace", "dealer_card"}:
            counted[seen["player_total"], bool(seen["usable_ace"]), seen["dealer_card"]][
                str(step.action.get("action"))
            ] += 1
    return dict(counted)


def imitation_return(counted: dict[Situation, Counter[str]]) -> float:
    """The exact return of hitting as often as the counts do, and at random where there are none."""

    def hits(total: int, usable_ace: bool, dealer_card: int) -> float:
        actions = counted.get((total, usable_ace, dealer_card))
        return actions["Hit"] / actions.total() if actions else 0.5

    return expected_return(hits)
