"""`rl-run`: the Blackjack trajectories of an RL run folder."""

import re
from contextlib import suppress

from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.formats.conversation import named_policy
from rollbook.backend.formats.log_fields import sidecar
from rollbook.backend.formats.ragen.records import Skipped, parse_record
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, rest_of
from rollbook.backend.system.reading.sources import Source
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode, digest
from rollbook.db.records import Episode, Json, Step

_STATE = re.compile(r"Your Hand: (\[\d+(?:, \d+)*\]) \(Total: (\d+)\).*Visible Card: (\d+)", re.S)
_USED = ("text_states", "actions", "rewards", "dones", "episode_return", "episode_success")


class RlRun(Reader):
    description = "Trajectories of an RL run folder"

    def fits(self, document: Json) -> bool:
        return "text_states" in document or {"actions", "rewards"} <= document.keys()

    def read(self, document: Json, source: Source) -> list[ReadResult]:
        try:
            record = parse_record(document)
        except RollbookError as error:
            raise BadRecord(str(error).rstrip(".")) from None
        if isinstance(record, Skipped):
            return [ReadResult(document, passed_over=record.reason)]
        train_step = _global_step(source)
        seen, moves = [_observation(state) for state in record.states], len(record.actions)
        # The converter prints a whole number of any size, but an episode holds floats.
        rewards = Rewards()
        steps = [
            Step(observation=state, action={"action": action}, reward=rewards.read(reward, "rewards"))
            for state, action, reward in zip(seen, record.actions, record.rewards, strict=False)
        ]
        steps[-1].done = True
        episode = Episode(
            env_spec=Blackjack.spec,
            policy_spec=named_policy("rl-run", "" if train_step is None else str(train_step)),
            train_step=train_step,
            family=digest(seen[0]),  # With no seed, the dealer's hidden cards make each its own instance.
            steps=steps,
            final_observation=seen[moves] if len(seen) > moves else None,
            success=record.success,
            total_reward=rewards.read(record.episode_return, "episode_return"),
            meta=rest_of(document, *_USED),
        )
        if episode.total_reward is None:
            episode.total_reward = rewards.total(step.reward for step in episode.steps)
        return [ReadResult([episode.train_step, document], [episode], bad_rewards=rewards.bad)]


def _observation(text: str) -> Json:
    if not (found := _STATE.search(text)):
        return {"text": text}
    cards = {
        "player_hand": decode(found[1]),
        "player_total": int(found[2]),
        "usable_ace": "usable Ace" in text,
    }
    return cards | {"dealer_card": int(found[3]), "text": text}


def _global_step(source: Source) -> int | None:
    """From metrics.json, or else from the folder's name."""
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        return int(sidecar(source, "metrics.json")["global_step"])
    numbered = re.fullmatch(r"step_(\d{1,15})", source.parent_name or "")
    return int(numbered[1]) if numbered else None
