"""Tries with parts, as the recorder and the imports store them."""

from rollbook.db.episodes.queries import summaries
from rollbook.db.episodes.storing import add_episodes
from support.agents import agent, calls


def add(db, *turns, **fields):
    [episode_id] = add_episodes(db, [agent(*turns, **fields)])
    return episode_id


def add_tree(db, **outcome):
    """Stores a root, its handoff, that one's sub-agent and a title. Returns their ids in that order."""
    place = {name: outcome[name] for name in ("task", "policy") if name in outcome}
    root = add(db, last="Over to billing.", **outcome)
    handoff = add(db, calls("refund"), last="Refunded 30.", parent=root, branch="handoff", **place)
    looks = calls("look_up", "No such order", failed=True)
    subagent = add(db, looks, prompt="Find order 7.", parent=handoff, branch="subagent", **place)
    side = add(db, prompt="Write a title.", last="A refund", parent=root, branch="side", **place)
    return [root, handoff, subagent, side]


def ids(db, where):
    return sorted(line["id"] for line in summaries(db, where))
