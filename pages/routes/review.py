"""What the Review page asks of the server."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from rollbook.backend.review import compare, labels, states, trees
from rollbook.backend.review.answers import record_answer
from rollbook.backend.review.episodes import (
    as_listed,
    breakdown,
    count_episodes,
    count_tries,
    delete_episodes,
    doomed_by,
    get_episode,
    has_trees,
    summaries,
    without_later_episodes,
)
from rollbook.backend.review.replay import replays, with_deleted_parents
from rollbook.backend.review.undo import describe_undone, undo_last
from rollbook.backend.scoring import rubrics
from rollbook.db.filters import pointers
from rollbook.db.filters.saved import save_filter, saved_filters
from rollbook.db.jobs import any_run_active
from rollbook.db.records import MAX_INTEGER, Json, Judgement
from rollbook.pages.components.context import db
from rollbook.pages.routes.endpoints import EpisodeId, InBody, Key, router
from rollbook.pages.routes.markdown import with_markdown

PageSize = Annotated[int, Field(ge=1, le=1000)]
FilterName = Annotated[str, Field(min_length=1, max_length=80)]
Ids = Annotated[list[EpisodeId], Field(max_length=200)]


class Act(BaseModel):
    """It is about the episode `id`, or else about all that match `where`."""

    id: EpisodeId | None = None
    where: str | None = None
    batch: Key
    reviewer: str = ""


class Judging(Act):
    kind: Literal["label", "mark", "tag", "note"] = "label"
    value: str = ""
    step: int | None = Field(default=None, ge=0, le=MAX_INTEGER)
    note: str = ""


class Picking(Act):
    id: EpisodeId
    other: EpisodeId
    better: Literal["this", "other", "neither"]


class Answering(Act):
    id: EpisodeId
    rubric: str
    question: str
    value: str


class Unlabelling(Act):
    model: str | None = None


def _after(act: Act) -> Json:
    """Where the episode stands now, for the page to show in place of its guess."""
    return {} if act.id is None else _standing(act.id)


@router.get("/standing")
def _standing(id: EpisodeId) -> Json:
    return trees.standing_in_try(db(), id)


@router.post("/judge")
def _judge(asked: Judging) -> Json:
    said = asked.model_dump(include={"kind", "value", "step", "note"})
    judgement = Judgement(**said, reviewer=labels.reviewer_name(asked.reviewer))
    ids = None if asked.id is None else trees.judged_episodes(db(), asked.id, judgement)
    receipt = labels.record(db(), judgement, ids=ids, where=asked.where, batch=asked.batch)
    return _after(asked) | {"episodes": receipt.episodes}


@router.post("/answer")
def _answer(asked: Answering) -> Json:
    record_answer(
        db(), asked.id, asked.rubric, asked.question, asked.value, reviewer=asked.reviewer, batch=asked.batch
    )
    return _after(asked)


@router.get("/rubric")
def _rubric(title: str) -> Json:
    rubric = rubrics.find_rubric(db(), title)
    questions = [
        each.model_dump() | {"options": each.options, "takes": each.takes} for each in rubric.questions
    ]
    return {"title": rubric.title, "instructions": rubric.instructions, "questions": questions}


@router.get("/live")
def _is_live() -> bool:
    return any_run_active(db())


@router.get("/pointers")
def _pointers(where: str = "") -> Json:
    return pointers(where)


@router.post("/pick")
def _pick(asked: Picking) -> Json:
    score = {"this": 1.0, "neither": 0.5, "other": 0.0}[asked.better]
    compare.pick(db(), asked.id, asked.other, score, labels.reviewer_name(asked.reviewer), asked.batch)
    return _after(asked)


@router.post("/undo")
def _undo(asked: Act) -> Json:
    undone = undo_last(db(), asked.reviewer, asked.batch)
    if undone is None:
        return _after(asked) | {"said": f"{labels.reviewer_name(asked.reviewer)} has nothing to undo."}
    return _after(asked) | {"said": describe_undone(undone), "undone": undone._asdict()}


@router.post("/remove-model-labels")
def _remove_model_labels(asked: Unlabelling) -> Json:
    where = (asked.where or "") if asked.id is None else f"id:{asked.id}"
    receipt = labels.remove_model_labels(
        db(), where, model=asked.model, reviewer=asked.reviewer, batch=asked.batch
    )
    return _after(asked) | {"episodes": receipt.episodes}


@router.get("/selection")
def _as_it_stands(where: str = "") -> Json:
    where = without_later_episodes(db(), as_listed(db(), where))
    selection = {"where": where, "total": count_episodes(db(), where)}
    if has_trees(db()):
        selection |= {"tries": count_tries(db(), where), "below": len(doomed_by(db(), where).below)}
    return selection


@router.get("/tries")
def _tries(where: str = "") -> Json | None:
    """Returns None where every episode is a try."""
    if not has_trees(db()):
        return None
    where = as_listed(db(), where)
    return {"episodes": count_episodes(db(), where), "tries": count_tries(db(), where)}


@router.get("/tree")
def _tree(id: EpisodeId) -> list[Json]:
    return trees.tree_of(db(), id)


@router.get("/episodes")
def _page(
    where: str = "", after: EpisodeId | None = None, limit: PageSize = 200, folded: bool = False
) -> list[Json]:
    return list(summaries(db(), as_listed(db(), where), after=after, limit=limit, folded=folded))


@router.get("/facets")
def _overview(where: str = "") -> Json:
    return breakdown(db(), as_listed(db(), where)) | {"saved": saved_filters(db())}


@router.get("/count")
def _count(where: str = "") -> int:
    return count_episodes(db(), as_listed(db(), where), as_listed=True)


@router.get("/rivals")
def _rivals(id: EpisodeId, beside: EpisodeId | None = None) -> list[Json]:
    return compare.rivals(db(), id, beside)


@router.post("/replays")
def _replays(ids: InBody[Ids], tree: InBody[bool] = True, joined: InBody[bool] = False) -> list[Json]:
    found = with_deleted_parents(db(), replays(db(), ids, whole_state=False, joined=joined))
    return list(map(with_markdown, trees.in_their_tries(db(), found, with_tree=tree)))


@router.get("/state")
def _state(id: EpisodeId) -> Json:
    episode = get_episode(db(), id)
    return {"state": episode.state, "expected": states.expected_state(episode)}


@router.post("/filters")
def _save_filter(
    name: InBody[FilterName], where: InBody[str | None] = None, replace: InBody[bool] = False
) -> None:
    save_filter(db(), name, where, replace=replace)


@router.post("/delete")
def _delete(where: InBody[str], expected: InBody[int]) -> int:
    return delete_episodes(db(), where, expected)
