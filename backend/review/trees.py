"""A try in Review: its tree, and what reviewers have said of it from any of its parts."""

from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.episodes.queries import standing
from rollbook.db.episodes.trees import labels_in_try, root_of, trees_of
from rollbook.db.records import LINE_BRANCHES, Json, Judgement

OF_THE_TRY = ("label", "answer")
"""The kinds of judgement that go to a try. Marks, notes and tags stay with their part."""
_PROMPT_SHOWN = 80


def in_their_tries(db: Database, found: list[Json], *, with_tree: bool) -> list[Json]:
    """Gives each replay the judgements of its try, and its `tree`, which a page needs only once for a try."""
    trees = trees_of(db, [each["id"] for each in found]) if with_tree else {}
    for each in found:
        if each.get("branch") in LINE_BRANCHES:
            _mark_handed_history(each["messages"], each["step_messages"])
        if each["id"] in trees:
            each["tree"] = _in_brief(trees[each["id"]])
        if each["id"] in trees or each["root"] or not with_tree:
            each["judgements"] = standing_in_try(db, each["id"])["judgements"]
    return found


def tree_of(db: Database, episode_id: int) -> list[Json]:
    return _in_brief(trees_of(db, [episode_id]).get(episode_id, []))


def standing_in_try(db: Database, episode_id: int) -> Json:
    """Returns an episode's label, marks and judgements.

    Where its try has parts, the root's labels and answers are among those, marked `of_try`. `labels` then has
    the effective label of each part, since one judgement changes them all.
    """
    root = root_of(db, episode_id)
    labels, history = labels_in_try(db, root), judgements.history(db, [episode_id, root])
    said = [each.model_dump() for each in history[episode_id]]
    if len(labels) < 2:
        return standing(db, episode_id) | {"judgements": said}
    shared = [each.model_dump() | {"of_try": True} for each in history[root] if each.kind in OF_THE_TRY]
    own = [each for each in said if episode_id != root or each["kind"] not in OF_THE_TRY]
    together = sorted(own + shared, key=lambda each: each["created_at"])
    return standing(db, episode_id) | {"judgements": together, "labels": labels}


def judged_episodes(db: Database, episode_id: int, judgement: Judgement) -> list[int]:
    """Returns the episodes that a judgement goes to, when it is given with this one on the screen."""
    root = root_of(db, episode_id)
    if root == episode_id or judgement.kind != "label":
        return [episode_id]
    # The reviewer's earlier label on this very part would otherwise go on winning.
    earlier = [
        each.value
        for each in judgements.history(db, [episode_id])[episode_id]
        if (each.kind, each.reviewer, each.source, each.undone_at)
        == ("label", judgement.reviewer, "person", None)
    ]
    has_own = bool(earlier) and earlier[-1] != "none"
    return [root, episode_id] if has_own else [root]


def _in_brief(tree: list[Json]) -> list[Json]:
    return [line | {"prompt": line["prompt"] and line["prompt"][:_PROMPT_SHOWN]} for line in tree]


def _mark_handed_history(messages: list[Json], replies: list[int | None]) -> None:
    """A part that carries on opens with earlier turns. They end with the last earlier reply and its results."""
    first_reply = next((at for at in replies if at is not None), len(messages))
    earlier = [at for at in range(first_reply) if messages[at]["role"] in ("assistant", "tool")]
    for message in messages[: max(earlier, default=-1) + 1]:
        if message["role"] != "system":
            message["handed"] = True
