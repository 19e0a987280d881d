"""What a model judge is asked, for a label or for a rubric's answers, and how its reply is read."""

from typing import NamedTuple

from rollbook.backend.core.limits import MAX_NOTE_LENGTH
from rollbook.backend.core.template import Template
from rollbook.backend.llm.answers import Unreadable, read_actions
from rollbook.backend.scoring.agreement import VERDICTS
from rollbook.backend.scoring.rubrics import Question
from rollbook.backend.scoring.transcript import RULES, JudgeTranscript
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text, scrub
from rollbook.db.records import EnvSpec, Episode, Json, Message

MAX_QUOTE_LENGTH = 1000
_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string", "pattern": r"\S"}, "label": {"enum": list(VERDICTS)}},
    "required": ["reason", "label"],
}
# A verdict is asked for, read and complained about as an action is.
VERDICT = Template(EnvSpec(name="judge", action_schema=_VERDICT_SCHEMA))
_LABELLING = (
    f"You judge one recorded episode of an agent, by the rubric below. {RULES} Give a short reason, and then the "
    "label. Choose unsure when the rubric does not decide."
)
_ANSWERING = (
    f"You answer questions about one recorded episode of an agent. {RULES} For each question, give the number of "
    "the step that decides it, a short quote copied word for word from that step, a short reason, and then the "
    "answer. Where the answer rests on something that is missing, leave the quote empty."
)


class LabelPrompt:
    template = VERDICT

    def __init__(self, rubric: str, episode: Episode, max_characters: int) -> None:
        self.transcript = JudgeTranscript(episode, max_characters, with_outcome=True)
        system = f"{_LABELLING}\n{VERDICT.answer_rule()}\n\nRubric:\n{rubric}"
        request = self.transcript.message("Judge this episode by the rubric.")
        self.messages = [Message(role="system", content=system), request]

    def read(self, reply: Message, is_last_try: bool) -> tuple[str, str]:
        """The label and the note to store. Raises `Unreadable`."""
        (verdict,) = read_actions(VERDICT, reply, {})
        return verdict["label"], _as_note(self.transcript.caveat + verdict["reason"].strip())


class ModelAnswer(NamedTuple):
    question: str
    value: str
    step: int | None
    quote: str | None
    note: str
    misquoted: bool


class RubricPrompt:
    """It has no rewards and no success, so that the judge knows what a blind reviewer knows."""

    def __init__(
        self, instructions: str, questions: list[Question], episode: Episode, max_characters: int
    ) -> None:
        self.questions, self._steps = questions, len(episode.steps)
        self.transcript = JudgeTranscript(episode, max_characters, with_outcome=False)
        schema = {
            "type": "object",
            "properties": {question.name: _answer_schema(question) for question in questions},
            "required": [question.name for question in questions],
        }
        self.template = Template(EnvSpec(name="judge", action_schema=schema))
        asked = "\n".join(f"{question.name}: {question.text} ({question.takes})" for question in questions)
        parts = [f"{_ANSWERING}\n{self.template.answer_rule()}", instructions, f"Questions:\n{asked}"]
        self.messages = [
            Message(role="system", content="\n\n".join(filter(None, parts))),
            self.transcript.message("Answer the questions about this episode."),
        ]

    def read(self, reply: Message, is_last_try: bool) -> list[ModelAnswer]:
        """Raises `Unreadable`. On the last try an answer is kept without its false quote, and says so."""
        (given,) = read_actions(self.template, reply, {})
        answers = [self._checked(question, given[question.name]) for question in self.questions]
        if not is_last_try and (false := [answer.question for answer in answers if answer.misquoted]):
            raise Unreadable(
                f"The quote for {', '.join(false)} is not in the episode. Copy a few words of one message exactly."
            )
        return answers

    def _checked(self, question: Question, given: Json) -> ModelAnswer:
        answer = given["answer"]
        if isinstance(answer, bool):
            answer = "yes" if answer else "no"
        try:
            value = question.checked(answer if isinstance(answer, str) else as_text(answer))
        except RollbookError as error:
            raise Unreadable(str(error)) from None
        named = given.get("step")
        step = int(named) - 1 if named is not None and 1 <= named <= self._steps else None
        quote = scrub(given.get("quote") or "").strip()
        places = self.transcript.steps_holding(quote)
        if places and step not in places:
            step = places[0]
        misquoted = any(map(str.isalnum, quote)) and not places
        caveat = self.transcript.caveat + ("[Its quote is not in the episode.] " if misquoted else "")
        note = _as_note(caveat + given.get("reason", "").strip())
        return ModelAnswer(
            question.name, value, step, quote[:MAX_QUOTE_LENGTH] if places else None, note, misquoted
        )


def _answer_schema(question: Question) -> Json:
    answers = {
        "yes-no": {"enum": ["yes", "no", True, False]},
        "category": {"enum": question.choices},
        "number": {"type": ["number", "string"]},
    }
    fields = {
        "step": {"type": ["integer", "null"]},
        "quote": {"type": ["string", "null"]},
        "reason": {"type": "string"},
        "answer": answers[question.kind],
    }
    return {"type": "object", "properties": fields, "required": ["quote", "answer"]}


def _as_note(text: str) -> str:
    text = scrub(text)
    return text if len(text) <= MAX_NOTE_LENGTH else text[: MAX_NOTE_LENGTH - 1] + "…"
