"""The grader `llm:MODEL`."""

from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring.graders.base import Attempt, Grade
from rollbook.backend.scoring.graders.reading import is_missing, marked_or_whole
from rollbook.backend.scoring.rubrics import GRADE
from rollbook.backend.scoring.scorer import Prompt, Scorer
from rollbook.backend.scoring.transcript import of_attempt
from rollbook.db.errors import RollbookError

DEFAULT_RUBRIC = (
    "Score 1 if the final answer agrees with the reference, and 0 if it does not, hedges or is missing. "
    "Wording and format do not matter. If the reference is a list of answers, any one of them is right."
)
RUBRIC_WITHOUT_REFERENCE = (
    "Score 1 if the final answer is a correct and complete answer to the task, or else 0."
)


class ModelGrader:
    """A model reads the conversation and the reference, and scores the attempt by a rubric."""

    def __init__(self, model: str, settings: ModelSettings | None, rubric: str = "") -> None:
        if settings is None:
            raise RollbookError(
                "A model that grades needs an endpoint. Give its base URL, or set OPENAI_BASE_URL."
            )
        if not model:
            raise RollbookError("Name the model that grades, as in llm:MODEL.")
        self._scorer, self._rubric = Scorer(model, settings), rubric.strip()

    @property
    def tokens_used(self) -> int:
        return self._scorer.endpoint.tokens_used

    def grade(self, attempt: Attempt) -> Grade:
        replies = [message for message in attempt.messages if message.role == "assistant"]
        if not attempt.answer.strip() and not any(reply.tool_calls or reply.images for reply in replies):
            return Grade(0, None, "The reply is empty.")
        default = RUBRIC_WITHOUT_REFERENCE if is_missing(attempt.reference) else DEFAULT_RUBRIC
        (answer,) = self._scorer.ask(Prompt(self._rubric or default, [GRADE]), of_attempt(attempt))
        return Grade(float(answer.value), marked_or_whole(attempt.answer) or None, answer.note)
