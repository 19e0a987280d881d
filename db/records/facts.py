"""Rollbook's own facts about an episode. They are fields, so a user's `meta` cannot change them.

Release 0.1.0 kept them in `meta`, where programs and filters may look, so a played episode has a copy there.
"""

from typing import Any, get_args

from rollbook.db.records import MAX_INTEGER, Episode, Fault, Json

FACTS = ("fault", "arena", "winner", "trial")


def set_facts(episode: Episode, **facts: Any) -> None:
    for name, value in facts.items():
        setattr(episode, name, value)
        episode.meta[name] = value


def clear_fact(episode: Episode, name: str) -> None:
    setattr(episode, name, None)
    episode.meta.pop(name, None)


def fail(episode: Episode, fault: Fault, error: str) -> None:
    episode.status, episode.error = "error", error
    set_facts(episode, fault=fault)


def facts_in_meta(episode: Episode) -> Json:
    """As 0.1.0 stored and exported them. A key counts only on the kind of episode that Rollbook gave it to."""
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
