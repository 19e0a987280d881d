"""The columns that have no role. One that looks like part of the question stops the run, and the rest are named."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.tasks import names
from rollbook.backend.tasks.called_names import has_tests
from rollbook.backend.tasks.cells import Row, folded, holds, is_prose, texts_in
from rollbook.backend.tasks.choice_columns import series_among, ways_to_point
from rollbook.backend.tasks.choices import BY_LETTER, BY_TEXT
from rollbook.backend.tasks.columns import has_answers
from rollbook.backend.tasks.fields import (
    ALL_OTHERS,
    IGNORE,
    Roles,
    Undecided,
    add_a_user,
    choice_of,
    is_none,
    listed,
    places_in,
)
from rollbook.backend.tasks.images import is_embedded, is_image
from rollbook.backend.tasks.survey import Survey

_PROMPT_SHOWN, _PARTS_SOUGHT = 1000, 100
_RECORDING = re.compile(r"\.(?:wav|mp3|flac|ogg|m4a|mp4|webm|mov|avi|mkv)$", re.IGNORECASE)
_MEDIA = ("audio", "audios", "video", "videos", "attachment", "attachments")
_WORKED = re.compile(r"\\boxed\{|^#### |\b(?:the answer is|final answer)\b", re.IGNORECASE | re.MULTILINE)
_COURSE_UNIT = re.compile(r"(?:unit )?[0-9.]+")
_QUOTED_OR_SIGNS = re.compile(r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|[^\w\s.?!]|[0-9]""")
_GIVENS = ("equation", "equations", "formula", "fact", "facts", "code")
"""These mostly give the answer away, but a question that makes no sense without one is about it."""
_FOLLOWS = re.compile(r"option|choice|hint|constraint")


class Doubt(NamedTuple):
    """Columns that look like part of the question."""

    columns: list[str]
    role: str
    """The role that would show them to the model. It is empty if none can."""
    is_prose: bool = False


class Leftovers:
    """`question_of` gives all the text that a model would be sent for a row."""

    def __init__(
        self, survey: Survey, roles: Roles, fields: Mapping[str, str], question_of: Callable[[Row], str]
    ) -> None:
        self._survey, self._roles, self._fields, self._question_of = survey, roles, fields, question_of
        self._questions: dict[int, str] = {}
        self._reference = roles.get("reference", [""])[0]
        used = [column for role, columns in roles.items() if role != IGNORE for column in columns]
        self.columns = list(self._without(survey.columns, used))
        """The unused columns, and the unused parts of those that are partly used."""
        self.doubts: list[Doubt] = []
        if "prompt" in roles and fields.get(IGNORE) != ALL_OTHERS:
            self.doubts = list(self._doubts(list(self._without(self.columns, roles.get(IGNORE, [])))))

    def notes(self) -> list[str]:
        """Returns what to say of the columns that the model is not shown."""
        groups: dict[str, list[str]] = {}
        for column in self.columns:
            if not self._survey.is_filled(column):
                title = "Empty in every task"
            elif self._is_in_the_prompt(column) and self._survey.mostly(column, _has_prose):
                title = "Already in the prompt"
            else:
                title = "Not shown to the model"
            groups.setdefault(title, []).append(column)
        notes = [f"{title}: {listed(columns)}." for title, columns in groups.items()]
        unused = [column for column in self.columns if names.is_among(column, names.SCENARIOS)]
        if unused and "scenario" not in self._roles and not is_none(self._fields.get("scenario", "?")):
            notes.append(f"'{unused[0]}' is for a simulated user, and this run has none. {add_a_user()}")
        if self._asks_nothing():
            notes.append(
                "Warning: the prompts seem to be texts to label, and do not say so. Put the question in a "
                "column `instructions`, or in a profile's instructions."
            )
        return notes

    def _asks_nothing(self) -> bool:
        prompt = self._roles.get("prompt")
        if not prompt or not self._reference or self._roles.keys() & {"system", "choices"}:
            return False
        if not all(
            names.is_among(column, ("text", "sentence", "premise", "hypothesis")) for column in prompt
        ):
            return False
        labels = [folded(value) for value in self._survey.values(self._reference)]
        is_question = self._survey.mostly(prompt[-1], lambda text: "?" in folded(text))
        return 3 * len(set(labels)) <= len(labels) and not is_question

    def why_no_answers(self) -> str:
        """Returns the note for tasks that have no reference."""
        usual = (*names.USUAL_NAMES["reference"], *names.RARE_REFERENCES, *names.POINTERS)
        for column in self.columns:
            if names.is_among(column, usual) and not has_answers(self._survey, column, True):
                return f"The tasks have no answers, as in a test split: '{column}' holds none."
        return f"The tasks have no answers. If a column holds them, name it with {choice_of('reference')}."

    def stop(self, name: str, doubts: Sequence[Doubt], for_user: bool = False) -> Undecided:
        """Returns the refusal that shows a prompt without these columns, and both ways on."""
        columns = [column for doubt in doubts for column in doubt.columns]
        row = self._late_gaps.get(columns[0]) or self._survey.cells(columns[0])[0][0]
        examples = [
            f"'{column}' ({shown(row.get(column) or self._survey.values(column)[0])})" for column in columns
        ]
        looks, them = ("looks", "it") if len(columns) == 1 else ("look", "them")
        which = "The first prompt" if row is self._survey.sample[0] else f"The prompt of {row.place}"
        problem = (
            f"{name}: {listed(examples)} {looks} like part of the question, but the model would not see "
            f"{them}. Nothing was played. {which} would be:"
        )
        prompt = self._question(row)
        if len(prompt) > _PROMPT_SHOWN:
            prompt = f"{prompt[: _PROMPT_SHOWN // 2]} […] {prompt[-_PROMPT_SHOWN // 2 :]}"
        ignored = self._roles.get(IGNORE, [])
        ways = {f"Leave {them} out": {IGNORE: ignored + columns}}
        if any(doubt.role for doubt in doubts):
            ways = {f"Show {them} to the model": self.including(doubts)} | ways
        told = {f"Tell {them} only to a simulated user": {"scenario": columns}}
        if for_user and "scenario" not in self._roles and all(doubt.role == "prompt" for doubt in doubts):
            ways = told | ways
        elif all(names.is_among(column, names.SCENARIOS) for column in columns):
            ways |= told
        return Undecided(problem, ways, self._survey.columns, self._roles, prompt)

    def including(self, doubts: Sequence[Doubt]) -> Roles:
        """Returns the fields that show these columns to the model."""
        fields: Roles = {}
        before: list[str] = []
        for doubt in doubts:
            role = doubt.role or IGNORE
            if role == "choices" and role in fields:
                role = "prompt"
            columns = fields.setdefault(role, list(self._roles.get(role, [])))
            if role == "prompt" and self._comes_first(doubt.columns[0]):
                before += doubt.columns
            else:
                columns += doubt.columns
        if before:
            fields["prompt"][:0] = before
        return fields

    def _comes_first(self, column: str) -> bool:
        """What a question is about comes before it, unless the question says that it follows."""
        if _FOLLOWS.search(column) or names.is_among(column, names.ENDINGS + names.MEASURES):
            return False
        question = self._question(self._survey.cells(column)[0][0])
        return not question.rstrip().endswith(":")

    def _without(self, columns: Sequence[str], taken: Sequence[str]) -> Iterator[str]:
        for column in columns:
            if any(column == other or column.startswith(f"{other}.") for other in taken):
                continue
            if any(other.startswith(f"{column}.") for other in taken):
                yield from self._without(self._survey.parts(column), taken)
            else:
                yield column

    def _question(self, row: Row) -> str:
        if id(row) not in self._questions:
            self._questions[id(row)] = ""
            with suppress(BadRecord):  # Reading the tasks reports it, with its place.
                self._questions[id(row)] = self._question_of(row)
        return self._questions[id(row)]

    def _doubts(self, columns: list[str]) -> Iterator[Doubt]:
        columns = [column for column in columns if self._survey.is_filled(column)]
        columns = [column for column in columns if not self._is_settled(column)]
        for series in series_among(columns):
            if self._may_be_options(series.columns):
                yield Doubt(series.columns, "choices", is_prose=True)
                columns = [column for column in columns if column not in series.columns]
        unnamed = [
            each for each in columns if not names.GIVES_AWAY.search(each) and not names.DESCRIBES.search(each)
        ]
        if len(unnamed) > 1 and self._are_options_of_any_name(unnamed):
            yield Doubt(unnamed, "choices", is_prose=True)
            columns = [column for column in columns if column not in unnamed]
        for column in columns:
            yield from self._doubts_of(column)

    def _are_options_of_any_name(self, columns: list[str]) -> bool:
        """Returns whether the references are letters or places that nothing but these columns would explain."""
        if "choices" in self._roles or "choices" in self._fields or self._lists_options:
            return False
        ways = ways_to_point(self._survey, columns, self._reference)
        return BY_LETTER in ways or (bool(ways) and all(map(places_in, columns)))

    def _is_settled(self, column: str) -> bool:
        """Returns whether the user's own fields have decided against a column, or the prompt has it anyway."""
        return (
            (names.is_among(column, names.HIDDEN) and not self._is_a_story(column))
            or names.is_expectation(column)
            or column in self._set_aside
            or self._is_in_the_prompt(column)
        )

    def _is_a_story(self, column: str) -> bool:
        """Returns whether a column that is named like a hidden input tells what a graded question is about."""
        is_named_so = names.is_among(column, ("scenario", "setup"))
        is_scenario = names.is_among(column, names.SCENARIOS)
        is_graded = self._reference or (is_scenario and any(map(names.is_expectation, self._survey.columns)))
        return is_named_so and bool(is_graded) and self._survey.mostly(column, _has_prose)

    def _is_in_the_prompt(self, column: str) -> bool:
        return self._is_in_sampled_prompts(column) and column not in self._late_gaps

    def _is_in_sampled_prompts(self, column: str) -> bool:
        return all(_has_all_of(self._question(row), value) for row, value in self._survey.cells(column))

    @cached_property
    def _late_gaps(self) -> dict[str, Row]:
        """For each text that the sampled prompts have anyway, the first row whose prompt lacks it."""
        survey = self._survey
        texts = [column for column in self.columns if survey.mostly(column, _has_prose)]
        texts = [column for column in texts if self._is_in_sampled_prompts(column)]
        texts = [column for column in texts if not survey.are_equal(column, self._roles["prompt"][-1])]
        gaps: dict[str, Row] = {}
        for row in survey.rows if texts else ():
            with suppress(BadRecord):
                question = self._question_of(row)
                for column in texts:
                    if column not in gaps and not _has_all_of(question, literal(row.get(column))):
                        gaps[column] = row
        return gaps

    @cached_property
    def _set_aside(self) -> set[str]:
        """The columns that would have had a role, if the user had not given it to another or to none."""
        rivals: tuple[str, ...] = ()
        if "prompt" in self._fields and names.is_among(
            self._roles["prompt"][-1], names.USUAL_NAMES["prompt"]
        ):
            rivals += names.USUAL_NAMES["prompt"]
        for role in ("system", "choices"):
            rivals += names.USUAL_NAMES[role] if role in self._fields else ()
        aside = {column for column in self.columns if names.is_among(column, rivals)}
        if "choices" in self._fields:
            aside.update(column for series in series_among(self.columns) for column in series.columns)
            aside.update(column for column in self.columns if names.is_among(column, names.RARE_CHOICES))
        return aside

    def _may_be_options(self, columns: list[str]) -> bool:
        if "choices" in self._roles or "choices" in self._fields:
            return False
        ways = ways_to_point(self._survey, columns, self._reference)
        if names.GIVES_AWAY.search(columns[0]) or names.DESCRIBES.search(columns[0]):
            return BY_LETTER in ways and not self._lists_options
        has_words = self._survey.mostly(columns[0], lambda value: any(map(str.isalpha, folded(value))))
        return BY_TEXT in ways or (bool(ways) and has_words and not self._lists_options)

    @cached_property
    def _lists_options(self) -> bool:
        """Whether the questions have lettered options in their own text."""
        return all(re.search(r"\bB[).:]", self._question(row)) for row in self._survey.sample)

    def _doubts_of(self, column: str) -> Iterator[Doubt]:
        survey = self._survey
        own = column.rpartition(".")[2]
        gives_away = bool(names.GIVES_AWAY.search(own)) and not names.is_among(own, names.ENDINGS)
        if not gives_away and (survey.mostly(column, is_image) or names.is_among(own, names.IMAGES)):
            yield from self._image_doubts(column)
        elif names.is_among(own, _MEDIA) or (not gives_away and survey.mostly(column, _is_recording)):
            yield Doubt([column], "")
        elif self._may_be_options([column]) and survey.mostly(column, lambda value: isinstance(value, list)):
            yield Doubt([column], "choices", is_prose=True)
        elif self._is_needed(column):
            yield Doubt([column], "prompt", survey.mostly(column, _has_prose))
        elif gives_away or names.OTHER_WORDING.search(own):
            return
        elif names.is_named_like_a_question(own) and not survey.always(column, _is_flag):
            # The way out must not hand over a part that has the answer.
            parts = [part for part in survey.parts(column) if survey.is_filled(part)]
            safe = [part for part in parts if not names.GIVES_AWAY.search(part.rpartition(".")[2])]
            if safe or not parts:
                yield Doubt([column] if safe == parts else safe, "prompt", survey.mostly(column, _has_prose))
        elif survey.always(column, lambda value: isinstance(value, dict)):
            yield from self._doubts_inside(column)
        elif self._reads_like_a_question(column):
            yield Doubt([column], "prompt", is_prose=True)
        elif self._tells_questions_apart(column):
            yield Doubt([column], "prompt")

    def _is_needed(self, column: str) -> bool:
        """Returns whether the questions cannot do without a column, even if it is named like an answer's."""
        if self._is_asked_about(column) or self._measures_the_answer(column) or self._is_a_story(column):
            return True
        return column in _GIVENS and self._tells_questions_apart(column)

    def _image_doubts(self, column: str) -> Iterator[Doubt]:
        survey = self._survey
        if is_none(self._fields.get("image", "?")) or survey.always(column, _is_flag):
            return
        images = self._roles.get("image", [])
        if any(survey.are_equal(column, image) for image in images):
            return
        # Beside an image, its name or its address says nothing new.
        is_its_name = (
            names.is_among(column, names.IMAGES) or names.DESCRIBES.search(column) or "file" in column
        )
        if images and is_its_name and not survey.mostly(column, is_embedded):
            return
        if survey.mostly(column, is_image):
            yield Doubt([column], "image", is_prose=True)
        else:
            yield Doubt([column], "prompt" if survey.mostly(column, _has_prose) else "")

    def _doubts_inside(self, column: str) -> Iterator[Doubt]:
        parts = list(self._without(self._survey.parts(column), self._roles.get(IGNORE, [])))
        for doubt in self._doubts(parts):
            part = doubt.columns[0]
            # Among bookkeeping, both the name and the content must speak for it.
            is_sure = doubt.is_prose and (doubt.role != "prompt" or names.is_named_like_a_question(part))
            if is_sure or not names.DESCRIBES.search(column):
                yield doubt

    def _is_asked_about(self, column: str) -> bool:
        """Returns whether most questions point at the column, as "this code", `{code}` and `code0` do."""
        word = re.escape(column.rpartition(".")[2].replace("_", " "))
        pointing = re.compile(
            rf"\b(?:this|these|following|given|above) (?:\w+ )?{word}\b|\b{word} (?:below|above)\b"
            rf"|\{{ ?{re.escape(column)} ?\}}|\b{re.escape(column.removesuffix('s'))}_?0\b"
        )
        cells = self._survey.cells(column)
        questions = [self._question(row) for row, _ in cells]
        if names.DESCRIBES.search(column) or (
            self._reference and self._survey.mostly(self._reference, has_tests)
        ):
            return False
        # Code beside a mere list of arguments is what they are for.
        if column == "code" and 2 * sum(map(_has_words, questions)) < len(questions):
            return self._survey.mostly(column, _has_prose)
        return 2 * sum(bool(pointing.search(question.lower())) for question in questions) > len(cells)

    def _measures_the_answer(self, column: str) -> bool:
        """Returns whether a column has the unit or the precision of a number, and not the unit of a course."""
        if not names.is_among(column, names.MEASURES) or not self._reference:
            return False
        if column != "precision" and self._survey.mostly(
            column, lambda unit: _COURSE_UNIT.fullmatch(folded(unit))
        ):
            return False
        answers = [folded(row.get(self._reference)) for row, _ in self._survey.cells(column)]
        return 2 * sum(any(map(str.isdigit, answer)) for answer in answers) > len(answers)

    def _reads_like_a_question(self, column: str) -> bool:
        own = column.rpartition(".")[2]
        if names.DESCRIBES.search(own) and not own.endswith(("text", "sentence")):
            return False
        is_worked = self._survey.mostly(column, lambda value: _WORKED.search("\n".join(texts_in(value))))
        return not is_worked and (
            self._survey.mostly(column, _has_prose) or self._survey.mostly(column, _is_grid)
        )

    def _tells_questions_apart(self, column: str) -> bool:
        """Returns whether most rows ask the same as another that has another answer, and differ in this column."""
        is_bookkeeping = names.DESCRIBES.search(column) and not names.is_among(column, ("source", "src"))
        if is_bookkeeping or not self._reference or "image" in self._roles:
            return False
        cells = self._survey.cells(column)
        seen: dict[str, list[tuple[str, str]]] = {}
        for row, value in cells:
            seen.setdefault(self._question(row), []).append((folded(row.get(self._reference)), folded(value)))
        rivals = [
            pairs for pairs in seen.values() if all(len(set(side)) > 1 for side in zip(*pairs, strict=True))
        ]
        return 2 * sum(map(len, rivals)) > len(cells)


def _has_all_of(question: str, value: Any) -> bool:
    words = folded(question)
    return all(holds(words, folded(text)) for text in texts_in(value)[:_PARTS_SOUGHT])


def _has_prose(value: Any) -> bool:
    return any(map(is_prose, texts_in(value)))


def _has_words(question: str) -> bool:
    return is_prose(_QUOTED_OR_SIGNS.sub(" ", question))


def _is_grid(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1 and all(isinstance(item, list) for item in value)


def _is_flag(value: Any) -> bool:
    return folded(value) in ("true", "false", "yes", "no", "0", "1", "none", "n/a")


def _is_recording(value: Any) -> bool:
    return any(map(_RECORDING.search, texts_in(value)))
