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
    existing_ids,
    get_episode,
    has_trees,
    summaries,
    without_later_episodes,
)
from rollbook.backend.review.replay import replays, with_relatives
from rollbook.backend.review.undo import describe_undone, undo_last
from rollbook.backend.scoring import rubrics
from rollbook.db.errors import FilterError
from rollbook.db.filters import compile_filter, pointers
from rollbook.db.filters.completion import complete
from rollbook.db.filters.saved import save_filter, saved_filters
from rollbook.db.filters.syntax import clause_texts
from rollbook.db.jobs import any_run_active
from rollbook.db.judgements.queries import peoples_labels
from rollbook.db.records import MAX_INTEGER, Json, Judgement
from rollbook.pages.components.context import db
from rollbook.pages.routes import replies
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


class Remarking(Act):
    id: EpisodeId
    note: str = ""
    tags: list[str] = Field(default_factory=list, max_length=200)
    """One with a minus before it is taken away."""


class Unlabelling(Act):
    model: str | None = None


def _after(act: Act) -> Json:
    """Where the episode stands now, for the page to show in place of its guess."""
    return {} if act.id is None else trees.standing_in_try(db(), act.id)


@router.get("/standing")
def _standing(id: EpisodeId) -> replies.Standing:
    return replies.Standing(**trees.standing_in_try(db(), id))


@router.post("/judge")
def _judge(asked: Judging) -> replies.Judged:
    said = asked.model_dump(include={"kind", "value", "step", "note"})
    judgement = Judgement(**said, reviewer=labels.reviewer_name(asked.reviewer))
    ids = None if asked.id is None else trees.judged_episodes(db(), asked.id, judgement)
    receipt = labels.record(db(), judgement, ids=ids, where=asked.where, batch=asked.batch)
    return replies.Judged(**_after(asked), episodes=receipt.episodes)


@router.post("/remarks")
def _remarks(asked: Remarking) -> replies.Standing:
    labels.record_remarks(db(), asked.id, asked.note, asked.tags, asked.reviewer, asked.batch)
    return replies.Standing(**_after(asked))


@router.post("/answer")
def _answer(asked: Answering) -> replies.Standing:
    record_answer(
        db(), asked.id, asked.rubric, asked.question, asked.value, reviewer=asked.reviewer, batch=asked.batch
    )
    return replies.Standing(**_after(asked))


@router.get("/rubric")
def _rubric(title: str) -> replies.Rubric:
    rubric = rubrics.find_rubric(db(), title)
    questions = [
        replies.Question(**each.model_dump(), options=each.options, takes=each.takes)
        for each in rubric.questions
    ]
    return replies.Rubric(title=rubric.title, instructions=rubric.instructions, questions=questions)


@router.get("/live")
def _is_live() -> replies.Live:
    return replies.Live(is_live=any_run_active(db()), changes=str(db().setting("changes")))


@router.post("/deleted")
def _deleted(ids: InBody[list[EpisodeId]]) -> list[int]:
    return sorted(set(ids) - existing_ids(db(), ids))


@router.post("/filter")
def _read_filter(text: InBody[str], before: InBody[str | None] = None) -> replies.FilterReading:
    """`before` is the text up to the caret, while suggestions are wanted."""
    try:
        compile_filter(text)
        clauses = clause_texts(text)
    except FilterError:
        clauses = []
    if before is None:
        return replies.FilterReading(clauses=clauses, word="", suggestions=[])
    start, found = complete(db(), before)
    suggestions = [replies.Suggestion(text=text, about=about) for text, about in found]
    return replies.FilterReading(clauses=clauses, word=before[start:], suggestions=suggestions)


@router.get("/pointers")
def _pointers(where: str = "") -> replies.Pointers:
    return replies.Pointers(**pointers(where))


@router.post("/pick")
def _pick(asked: Picking) -> replies.Standing:
    score = {"this": 1.0, "neither": 0.5, "other": 0.0}[asked.better]
    compare.pick(db(), asked.id, asked.other, score, labels.reviewer_name(asked.reviewer), asked.batch)
    return replies.Standing(**_after(asked))


@router.post("/undo")
def _undo(asked: Act) -> replies.Undone:
    undone = undo_last(db(), asked.reviewer, asked.batch)
    if undone is None:
        return replies.Undone(
            **_after(asked), said=f"{labels.reviewer_name(asked.reviewer)} has nothing to undo."
        )
    return replies.Undone(**_after(asked), said=describe_undone(undone), undone=undone._asdict())


@router.post("/remove-model-labels")
def _remove_model_labels(asked: Unlabelling) -> replies.Judged:
    where = (asked.where or "") if asked.id is None else f"id:{asked.id}"
    receipt = labels.remove_model_labels(
        db(), where, model=asked.model, reviewer=asked.reviewer, batch=asked.batch
    )
    return replies.Judged(**_after(asked), episodes=receipt.episodes)


@router.get("/selection")
def _as_it_stands(where: str = "") -> replies.Selection:
    where = without_later_episodes(db(), as_listed(db(), where))
    selection = replies.Selection(where=where, total=count_episodes(db(), where))
    if has_trees(db()):
        selection.tries, selection.below = count_tries(db(), where), len(doomed_by(db(), where).below)
    return selection


@router.get("/tries")
def _tries(where: str = "") -> replies.Tries | None:
    """Returns None where every episode is a try."""
    if not has_trees(db()):
        return None
    where = as_listed(db(), where)
    return replies.Tries(episodes=count_episodes(db(), where), tries=count_tries(db(), where))


@router.get("/tree")
def _tree(id: EpisodeId) -> list[replies.Line]:
    return [replies.Line(**line) for line in trees.tree_of(db(), id)]


@router.get("/episodes")
def _page(
    where: str = "", after: EpisodeId | None = None, limit: PageSize = 200, folded: bool = False
) -> list[replies.Line]:
    lines = list(summaries(db(), as_listed(db(), where), after=after, limit=limit, folded=folded))
    votes = peoples_labels(db(), [line["root"] or line["id"] for line in lines if line["label"]])
    return [replies.Line(**line, votes=votes.get(line["root"] or line["id"], [])) for line in lines]


@router.get("/facets")
def _overview(where: str = "") -> replies.Facets:
    return replies.Facets(**breakdown(db(), as_listed(db(), where)), saved=saved_filters(db()))


@router.get("/count")
def _count(where: str = "") -> int:
    return count_episodes(db(), as_listed(db(), where), as_listed=True)


@router.get("/rivals")
def _rivals(id: EpisodeId, beside: EpisodeId | None = None) -> list[replies.Rival]:
    return [replies.Rival(**rival) for rival in compare.rivals(db(), id, beside)]


@router.post("/replays")
def _replays(
    ids: InBody[Ids], tree: InBody[bool] = True, joined: InBody[bool] = False
) -> list[replies.Replay]:
    found = with_relatives(db(), replays(db(), ids, whole_state=False, joined=joined))
    return [
        replies.Replay(**with_markdown(each)) for each in trees.in_their_tries(db(), found, with_tree=tree)
    ]


@router.get("/state")
def _state(id: EpisodeId) -> replies.States:
    episode = get_episode(db(), id)
    return replies.States(state=episode.state, expected=states.expected_state(episode))


@router.post("/filters")
def _save_filter(
    name: InBody[FilterName], where: InBody[str | None] = None, replace: InBody[bool] = False
) -> None:
    save_filter(db(), name, where, replace=replace)


@router.post("/delete")
def _delete(where: InBody[str], expected: InBody[int]) -> int:
    return delete_episodes(db(), where, expected)
