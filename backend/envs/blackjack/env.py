"""Blackjack by the rules of Gymnasium's Blackjack-v1."""

import random
from typing import Any

from rollbook.backend.core.environment import Refused, StepResult, refuse_options
from rollbook.db.records import EnvSpec, Json

DECK = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
ACTIONS = ("Stick", "Hit")
_CARDS = {"type": "array", "items": {"type": "integer"}}
_RESULTS = {1: "You win.", 0: "It is a draw.", -1: "You lose."}


def hand_value(hand: list[int]) -> tuple[int, bool]:
    """The total, and whether it counts an ace as 11."""
    total = sum(hand)
    return (total + 10, True) if total <= 11 and 1 in hand else (total, False)


def describe_hand(hand: list[int], dealer_card: int) -> str:
    total, usable_ace = hand_value(hand)
    note = "Note: You possess a usable Ace.\n" if usable_ace else ""
    return (
        f"=== Blackjack Game State ===\nYour Hand: {hand} (Total: {total}).\n"
        f"{note}Dealer's Visible Card: {dealer_card}."
    )


def _score(hand: list[int]) -> int:
    total = hand_value(hand)[0]
    return total if total <= 21 else 0


def _is_natural(hand: list[int]) -> bool:
    return len(hand) == 2 and hand_value(hand)[0] == 21


class Blackjack:
    instant = True
    spec = EnvSpec(
        name="blackjack",
        version="1",
        description="Beat the dealer without going over 21. An infinite deck; a win pays 1.",
        instructions=(
            "You are playing Blackjack. Get closer to 21 than the dealer without going over. "
            "An ace counts as 1 or 11. The dealer draws to 16 and stands on 17."
        ),
        action_schema={
            "type": "object",
            "properties": {"action": {"type": "string", "enum": list(ACTIONS)}},
            "required": ["action"],
        },
        observation_schema={
            "type": "object",
            "properties": {
                "player_hand": _CARDS,
                "player_total": {"type": "integer"},
                "usable_ace": {"type": "boolean"},
                "dealer_card": {"type": "integer"},
                "dealer_hand": _CARDS,
                "text": {"type": "string"},
            },
            "required": ["player_hand", "player_total", "usable_ace", "dealer_card", "text"],
        },
        text_field="text",
        situation=["player_total", "usable_ace", "dealer_card"],
        hidden_chance=True,
        judges=True,
        forfeit_return=-1,
    )

    def __init__(self) -> None:
        self._random = random.Random()
        self._player: list[int] = []
        self._dealer: list[int] = []
        self._playing = False

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Json]:
        if task_id is not None:
            raise Refused(f"blackjack has no tasks, so it cannot play '{task_id}'. Leave the task out.")
        refuse_options("blackjack", options)
        if seed is None:
            seed = random.getrandbits(48)
        self._random.seed(seed)
        self._player = [self._draw(), self._draw()]
        # The dealer's whole hand is drawn now, so every policy meets the same dealer on a seed.
        self._dealer = [self._draw(), self._draw()]
        while hand_value(self._dealer)[0] < 17:
            self._dealer.append(self._draw())
        self._playing = True
        deal = f"{self._player[0]}+{self._player[1]}v{self._dealer[0]}"
        return StepResult(self._observe(), instance=f"{deal}#{seed}", family=deal)

    def step(self, action: Json) -> StepResult[Json]:
        if not self._playing:
            raise Refused("No hand is in play. Reset first.")
        move = action.get("action")
        if move not in ACTIONS:
            raise Refused(f'The action must be {{"action": "Hit"}} or {{"action": "Stick"}}, not {action}.')
        if move == "Hit":
            self._player.append(self._draw())
            if _score(self._player):
                return StepResult(self._observe(), 0.0)
            return self._finish(-1, self._dealer[:2])
        if _is_natural(self._player) and not _is_natural(self._dealer):
            return self._finish(1, self._dealer[:2])
        player, dealer = _score(self._player), _score(self._dealer)
        return self._finish((player > dealer) - (player < dealer), self._dealer)

    def _draw(self) -> int:
        # Python promises the same `random()` sequence in every version, but not the same `choice()`.
        return DECK[int(self._random.random() * 13)]

    def _observe(self) -> Json:
        total, usable_ace = hand_value(self._player)
        return {
            "player_hand": self._player.copy(),
            "player_total": total,
            "usable_ace": usable_ace,
            "dealer_card": self._dealer[0],
            "text": describe_hand(self._player, self._dealer[0]),
        }

    def _finish(self, reward: int, dealer_hand: list[int]) -> StepResult[Json]:
        self._playing = False
        observation = self._observe()
        observation["dealer_hand"] = dealer_hand
        observation["text"] += (
            f"\nDealer's Hand: {dealer_hand} (Total: {hand_value(dealer_hand)[0]}).\n{_RESULTS[reward]}"
        )
        return StepResult(observation, float(reward), done=True, success=reward == 1)
