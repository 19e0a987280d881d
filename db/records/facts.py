"""Rollbook's own facts about an episode. They are fields, so a user's `meta` cannot change them."""

import re
from typing import get_args

from rollbook.db.records import MAX_INTEGER, Episode, Fault, Json

FACTS = ("fault", "arena", "winner", "trial")
_OVERFLOW = re.compile(
    r"tokens, but the model takes at most|"
    r"context[ _-]?(length|window|size|limit)[ _]?(is )?(exceeded|overflow)|maximum context (length|size)"
    r"|(exceed|overflow|greater than|longer than)\w*[ _][^.]{0,60}(context[ _](length|window|size|limit)|model length)"
    r"|(prompt|input) is too long|input token count[^.]{0,20} exceeds|`inputs` tokens \+ `max_new_tokens`",
    re.IGNORECASE,
)


def is_overflow(error: str) -> bool:
    """Says whether an endpoint refused a conversation because the model's context cannot hold it."""
    return bool(_OVERFLOW.search(error[:2000]))


def fail(episode: Episode, fault: Fault, error: str) -> None:
    episode.status, episode.error, episode.fault = "error", error, fault
    if fault == "policy" and is_overflow(error):
        episode.fault = "context"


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


def rule_in_meta(episode: Episode) -> Json:
    """Returns the fields that take the place of the two keys in which 0.2.0 kept a rule and what it overruled."""
    meta = dict(episode.meta)
    rule, verdict = meta.pop("success_rule", None), meta.pop("env_success", "missing")
    if not isinstance(rule, str) or not isinstance(verdict, bool | None):
        return {}
    return {"meta": meta, "success_rule": rule, "env_success": verdict}
