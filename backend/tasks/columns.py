"""Which column of a task file holds the prompt, the reference and the rest."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from rollbook.backend.tasks import names
from rollbook.backend.tasks.called_names import has_tests
from rollbook.backend.tasks.cells import folded, holds, is_empty, is_prose, is_text, plain
from rollbook.backend.tasks.choice_columns import choice_candidates, marks_the_right_one
from rollbook.backend.tasks.fields import (
    ALL_OTHERS,
    IGNORE,
    JOIN,
    ColumnError,
    Roles,
    at_place,
    choice_of,
    choices_of,
    is_none,
    joined,
    listed,
    places_in,
)
from rollbook.backend.tasks.images import image_columns
from rollbook.backend.tasks.survey import Survey

_DEFINITION = re.compile(r"^(?:def|class) \w", re.MULTILINE)
_WITHHELD = ("-1", "?", "hidden")
"""What a test split has in place of every answer."""

Candidates = list[list[str]]


def settle(
    name: str, survey: Survey, fields: Mapping[str, str], for_server: bool = False, for_user: bool = False
) -> Roles:
    """Returns the columns of each role, and under `ignore` those that the user set aside.

    Tasks `for_server` need no prompt, and none is added to, since the server may be sent the other columns.
    Tasks with a scenario need none either.
    """
    chooser = _Chooser(survey, fields)
    chooser.find_roles()
    roles, faults = chooser.roles, chooser.faults
    if for_user or not ("prompt" in roles or for_server):
        chooser.find_scenario()
    is_asked = "prompt" in roles or "scenario" in roles
    if not is_asked and not for_server and not any(choice_of("prompt") in fault for fault in faults):
        role = "scenario" if for_user else "prompt"
        faults.insert(0, f"no column is named like a {role}. Name one with {choice_of(role)}.")
    if faults:
        text = " ".join([faults[0], *(fault[0].upper() + fault[1:] for fault in faults[1:])])
        found = listed(survey.columns) or "none"
        raise ColumnError(f"{name}: {text} The columns found are: {found}.", survey.columns, joined(roles))
    if "prompt" not in roles:
        # There is nothing to add them to, so they are columns like any other.
        idle = ("choices", "image") if is_asked else ("system", "choices", "image")
        return {role: found for role, found in roles.items() if role not in idle}
    if "prompt" not in fields and not for_server and fields.get(IGNORE) != ALL_OTHERS:
        chooser.complete_the_prompt()
    return roles


def has_answers(survey: Survey, column: str, has_choices: bool) -> bool:
    """Returns whether a column is filled, and not with a mark for an answer that is kept back."""
    only = survey.only_value(column)
    # One task's answer may well be -1.
    is_withheld = only in _WITHHELD and (has_choices or only != "-1" or survey.size > 9)
    return survey.is_filled(column) and not is_withheld


def _is_program(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_DEFINITION.search(cell)) and not has_tests(cell)


class _Chooser:
    def __init__(self, survey: Survey, fields: Mapping[str, str]) -> None:
        self._survey, self._fields = survey, fields
        self._known: dict[str, list[str]] = {}
        for column in survey.columns + survey.nested:
            self._known.setdefault(plain(column), []).append(column)
        self.roles: Roles = {}
        self.faults: list[str] = []

    def find_roles(self) -> None:
        for role, given in self._fields.items():
            if not is_none(given) and (role, given) != (IGNORE, ALL_OTHERS):
                self._take_given(role, given)
        self._choose("prompt", self._prompts())
        self._find_choices()
        if "prompt" not in self.roles and "choices" in self.roles and not self.faults:
            self._choose("prompt", self._among(names.STEMS)[:1])
        self._choose("reference", self._references("choices" in self.roles))
        for role in ("id", "system"):
            self._choose(role, self._among(names.USUAL_NAMES[role]))
        images = image_columns(self._survey, self._free())
        self._choose("image", [images] if images else [])

    def find_scenario(self) -> None:
        self._choose("scenario", self._among(names.SCENARIOS))

    def complete_the_prompt(self) -> None:
        """Joins to the prompt the columns that are surely part of the question."""
        survey, prompt = self._survey, self.roles["prompt"]
        if not all(survey.always(column, lambda value: isinstance(value, str)) for column in prompt):
            return
        is_question = any(names.is_among(column, ("question", "query", "stem")) for column in prompt)
        is_answered = "reference" in self.roles or "choices" in self.roles
        before = (
            names.INSTRUCTIONS + names.BACKGROUND + (names.WRITINGS if is_question or is_answered else ())
        )
        holders = {"", *(column.rpartition(".")[0] for column in prompt)}
        free = [column for column in self._free() if column.rpartition(".")[0] in holders]
        place = 0
        for name in before + names.ENDINGS:
            for column in free:
                if not names.is_among(column, (name,)) or not survey.always(column, is_text):
                    continue
                if name == "hypothesis" and "premise" not in prompt:  # It may then be what is asked for.
                    continue
                if not any(self._is_within(column, other) for other in prompt):
                    prompt.insert(len(prompt) if name in names.ENDINGS else place, column)
                    place += 1

    def _take_given(self, role: str, given: str) -> None:
        is_one = role in ("id", "system") or plain(given) in self._known
        found = [column for part in ([given] if is_one else given.split("+")) for column in self._named(part)]
        if all(found):
            self.roles[role] = list(dict.fromkeys(found))
        else:
            counting = " Places count from 1." if places_in(given) and self._survey.from_table else ""
            self.faults.append(
                f"there is no column '{given}'.{counting} Name another with {choice_of(role)}."
            )

    def _named(self, given: str) -> list[str]:
        """Returns the column of that name, or those at these places. An empty name stands for a missing one."""
        given = given.strip().lower()
        # Without its hyphen, the range 1-2 would be the name 12.
        if places_in(given) and self._survey.from_table and given not in self._survey.columns:
            return [at_place(place, self._survey.columns) for place in places_in(given)]
        found = self._known.get(plain(given), [""])
        return [given] if given in found else found[:1]

    def _free(self) -> list[str]:
        taken = {plain(column) for found in self.roles.values() for column in found}
        free = [column for key, found in self._known.items() if key not in taken for column in found]
        return [column for column in free if not names.is_expectation(column)]

    def _among(self, wanted: Sequence[str]) -> Candidates:
        """Returns the free columns of these names that hold anything, in the order of the names."""
        free = set(self._free())
        found = [column for name in wanted for column in self._known.get(plain(name), [])]
        return [[column] for column in found if column in free and self._survey.is_filled(column)]

    def _choose(self, role: str, candidates: Candidates) -> None:
        if role in self._fields or not candidates:
            return
        candidates = self._without_twins(candidates)
        if len(candidates) == 1:
            self.roles[role] = candidates[0]
            return
        rivals = " or ".join(f"'{JOIN.join(found)}'" for found in candidates)
        both = choices_of({role: [column for found in candidates for column in found]})
        joining = f", or join them with {both}" if role == "prompt" else ""
        self.faults.append(f"the {role} could be in {rivals}. Choose with {choice_of(role)}{joining}.")

    def _without_twins(self, candidates: Candidates) -> Candidates:
        kept: Candidates = []
        for found in candidates:
            if not any(self._survey.are_equal(found[0], earlier[0]) for earlier in kept):
                kept.append(found)
        return kept

    def _is_within(self, part: str, whole: str) -> bool:
        """Returns whether, in every row, one column's text is a part of the other's."""
        if self._survey.are_equal(part, whole):
            return True
        # The sample seldom leaves a need to read the file again.
        rows = chain(self._survey.sample, self._survey.rows)
        cells = ((row.get(whole), row.get(part)) for row in rows if not is_empty(row.get(part)))
        return all(holds(folded(outer), folded(inner)) for outer, inner in cells)

    def _prompts(self) -> Candidates:
        found = self._without_twins(self._among(names.USUAL_NAMES["prompt"]))
        found = found or self._among(names.WEAK_NAMES["prompt"]) or self._among(names.RARE_PROMPTS)
        columns = [self._question_in(column) for [column] in found]
        if len(columns) > 1:
            # One may be the other with its instructions around it.
            for column in columns:
                others = [other for other in columns if other != column]
                if all(self._is_within(other, column) for other in others) and column != "instruction":
                    return [[column]]
        if len(columns) == 2 and "instruction" in columns:  # Two halves of a prompt, as in Alpaca.
            halves = sorted(columns, key=lambda column: column != "instruction")
            if not names.is_among(halves[1], ("prompt", "messages", "conversations")):
                return [halves]
        if not columns:  # Its rows are then refused by their lines.
            empty = [self._known[name][0] for name in names.USUAL_NAMES["prompt"] if name in self._known]
            columns = [column for column in empty if column in self._free()][:1]
        return [[column] for column in columns]

    def _question_in(self, column: str) -> str:
        inner = self._among([f"{column}.{key}" for key in names.INNER_PROMPTS])
        # A text that spells an object is still the question.
        is_object = all(
            row.from_table or isinstance(row.get(column), dict) for row, _ in self._survey.cells(column)
        )
        return inner[0][0] if inner and is_object else column

    def _find_choices(self) -> None:
        references = [self.roles["reference"]] if "reference" in self.roles else self._references(True)
        is_known = len(self._without_twins(references)) == 1 and not is_none(
            self._fields.get("reference", "?")
        )
        reference = references[0][0] if is_known else ""
        prompt = self.roles.get("prompt", [])
        self._choose("choices", choice_candidates(self._survey, self._free(), prompt, reference))
        columns = self.roles.get("choices", [])
        if "reference" in self._fields or not columns:
            return
        if reference in columns:
            self.roles["reference"] = [reference]
        elif len(columns) == 1 and marks_the_right_one(self._survey, columns[0]):
            self.roles["reference"] = columns
        else:
            # A column that the user named among the choices is no longer free.
            right = [column for column in columns if names.is_among(column, names.USUAL_NAMES["reference"])]
            if right and not reference:
                self.roles["reference"] = right[:1]

    def _references(self, has_choices: bool) -> Candidates:
        def among(wanted: Sequence[str]) -> Candidates:
            return [
                found for found in self._among(wanted) if has_answers(self._survey, found[0], has_choices)
            ]

        if "reference" in self.roles:
            return []
        found = self._without_twins(among(names.USUAL_NAMES["reference"]))
        if len(found) == 2:
            found = self._bare_answer(found[0][0], found[1][0]) or found
        # A `target` that is an object may be what the `label` is about.
        if found == [["target"]] and self._survey.always("target", lambda value: isinstance(value, dict)):
            found += among(["label"])
        if not has_choices and all(self._survey.mostly(column, _is_program) for [column] in found):
            found += self._tests()
        if not found and has_choices:
            # A column `correct` of true and false is a verdict on some reply.
            found = [each for each in among(names.POINTERS) if not self._is_verdict(each[0])][:1]
        found = found or among(names.RARE_REFERENCES)[:1] or among(names.WEAK_NAMES["reference"])
        if len(found) == 1 and not has_choices:
            return [found[0] + [column for [column] in among(names.FURTHER_ANSWERS) if [column] != found[0]]]
        return found

    def _tests(self) -> Candidates:
        """Returns the first column that holds tests, under any such name and at any depth."""
        named = [column for column in self._free() if re.search("test|assert", column.rpartition(".")[2])]
        found = [column for column in named if self._survey.mostly(column, has_tests)]
        return [[column] for column in found[:1]]

    def _bare_answer(self, one: str, other: str) -> Candidates:
        """Returns the column that holds only the answer which the other works out, if they are such a pair."""
        for bare, worked in ((one, other), (other, one)):
            is_worked = self._survey.always(worked, lambda value: isinstance(value, str) and is_prose(value))
            if is_worked and not names.is_among(worked, names.TEST_NAMES) and self._is_within(bare, worked):
                return [[bare]]
        return []

    def _is_verdict(self, column: str) -> bool:
        return column == "correct" and self._survey.always(
            column, lambda value: folded(value) in ("true", "false")
        )
