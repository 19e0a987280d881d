"""What the Review page asks of the server."""

from typing import Annotated

from pydantic import BaseModel, Field

from rollbook.backend.review.labels import label_episodes
from rollbook.backend.review.replay import replays
from rollbook.db import judgements
from rollbook.db.queries import count_episodes, summaries
from rollbook.db.records import MAX_INTEGER, Json
from rollbook.pages.components.context import db
from rollbook.pages.components.endpoints import endpoint

EpisodeId = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
Batch = Annotated[str, Field(min_length=1, max_length=64)]


class Listing(BaseModel):
    where: str = ""
    after: EpisodeId | None = None
    limit: int = Field(default=200, ge=1, le=1000)


class Wanted(BaseModel):
    ids: list[EpisodeId] = Field(max_length=200)


class Act(BaseModel):
    id: EpisodeId
    batch: Batch


class Labelling(Act):
    label: str
    reviewer: str = ""


def _standing(episode_id: int) -> Json:
    """The episode's label and history after an act, for the page to show in place of its guess."""
    summary = next(iter(summaries(db(), f"id:{episode_id}")), {})
    return {"label": summary.get("label"), "judgements": judgements.history(db(), [episode_id])[episode_id]}


def _label(asked: Labelling) -> Json:
    label_episodes(db(), asked.label, ids=[asked.id], reviewer=asked.reviewer, batch=asked.batch)
    return _standing(asked.id)


def _undo(asked: Act) -> Json:
    judgements.undo(db(), asked.batch)
    return _standing(asked.id)


ROUTES = [
    endpoint(
        "GET", "episodes", Listing, lambda a: list(summaries(db(), a.where, after=a.after, limit=a.limit))
    ),
    endpoint("GET", "count", Listing, lambda asked: count_episodes(db(), asked.where)),
    endpoint("POST", "replays", Wanted, lambda asked: replays(db(), asked.ids)),
    endpoint("POST", "label", Labelling, _label),
    endpoint("POST", "undo", Act, _undo),
]
