"""People's answers to the questions of a rubric."""

from rollbook.backend.review.labels import reviewer_name
from rollbook.backend.scoring.rubrics import WITHDRAWN, find_rubric, keep_if_shipped
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.episodes.trees import root_of
from rollbook.db.judgements import Receipt
from rollbook.db.records import Judgement


def record_answer(
    db: Database,
    episode_id: int,
    rubric_title: str,
    question: str,
    value: str | float,
    *,
    reviewer: str | None,
    batch: str | None = None,
) -> Receipt:
    """A person's answer about the episode's try, which replaces their earlier one. `none` withdraws it."""
    rubric = find_rubric(db, rubric_title)
    asked = rubric.question(question)
    answer = Judgement(
        kind="answer",
        rubric=rubric.title,
        question=asked.name,
        value=WITHDRAWN
        if isinstance(value, str) and value.strip().lower() == WITHDRAWN
        else asked.checked(value),
        reviewer=reviewer_name(reviewer),
    )
    keep_if_shipped(db, rubric.name)
    return judgements.append(db, answer, ids=[root_of(db, episode_id)], batch=batch)
