"""Rollbook's own facts about an episode. They are fields, so a user's `meta` cannot change them."""

from typing import get_args

from rollbook.db.records import MAX_INTEGER, Episode, Fault, Json

FACTS = ("fault", "arena", "winner", "trial")


def fail(episode: Episode, fault: Fault, error: str) -> None:
    episode.status, episode.error, episode.fault = "error", error, fault


def facts_in_meta(episode: Episode) -> Json:
    """Reads the facts where 0.1.0 kept them. A key counts only on the kind of episode that was given it."""
    meta = episode.meta
    facts: Json = dict.fromkeys(FACTS)
    if episode.status == "error" and meta.get("fault") in get_args(Fault):
        facts["fault"] = meta["fault"]
    if episode.seat:
        facts |= {name: meta[name] for name in ("arena", "winner") if isinstance(meta.get(name), str)}
    trial = meta.get("trial")
    if episode.policy.startswith("specialist:") and type(trial) is int and abs(trial) <= MAX_INTEGER:
        facts["trial"] = trial
    return facts
