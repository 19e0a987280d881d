"""The `code-review` environment."""

import random
from typing import Any

from rollbook.backend.core.environment import Refused, StepResult, refuse_options
from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_review.catalogue import snippets
from rollbook.backend.envs.code_review.review import Review
from rollbook.backend.envs.code_review.spec import SPEC, TASKS, read_action
from rollbook.backend.envs.code_review.variant import VARIANTS, make_variant
from rollbook.db.errors import suggest
from rollbook.db.records import Json


class CodeReview:
    spec = SPEC

    def __init__(self) -> None:
        self._review: Review | None = None

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Json]:
        refuse_options("code-review", options)
        if task_id not in (None, *TASKS):
            raise Refused(f"code-review has no task '{task_id}'. {suggest(str(task_id), TASKS)}")
        chance = Chance(f"review#{random.getrandbits(48) if seed is None else seed}")
        choices = [snippet for snippet in snippets().values() if task_id in (None, snippet.task)]
        snippet = chance.pick(choices)
        number = chance.between(0, VARIANTS - 1)
        self._review = Review(make_variant(snippet, number))
        return StepResult(self._review.observe(), instance=f"{snippet.id}/{number}", family=snippet.id)

    def step(self, action: Json) -> StepResult[Json]:
        review = self._review
        if review is None or review.over:
            raise Refused("No review is in play. Reset first.")
        before = review.score
        review.take(read_action(action))
        seen, reward = review.observe(), round(review.score - before, 6)
        if not review.over:
            return StepResult(seen, reward)
        return StepResult(seen, reward, done=True, success=review.solved, truncated=not review.finalized)
