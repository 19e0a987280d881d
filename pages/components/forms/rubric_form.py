"""Writing a rubric, or its next version."""

import streamlit as st
from pydantic import ValidationError

from rollbook.backend.scoring.rubrics import MAX_QUESTIONS, Question, Rubric, save_rubric
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest
from rollbook.db.records import Json
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.text import show_error

_KINDS = {"yes-no": "Yes or no", "category": "Category", "number": "Number"}


def show(start: Rubric | None) -> None:
    """Each rubric's draft, and that of a new one, has its own options, so that going to another loses none."""
    visit = visits.current()
    draft = f"{digest(start.title, size=3)}." if start else "new."
    known = start.questions if start else []
    left, right = st.columns([1, 3])
    with left:
        name = inputs.text("Name", f"{draft}name", start.name if start else "", placeholder="support").strip()
    with right:
        about = "What people and the judge should know for every question"
        instructions = inputs.text(
            "Instructions",
            f"{draft}instructions",
            start.instructions if start else "",
            area=True,
            placeholder=about,
            height=68,
        )
    asked = visit.values.get(f"{draft}questions", "")
    count = min(int(asked) if asked.isdecimal() and len(asked) < 4 else len(known), MAX_QUESTIONS) or 1
    rows = [
        _question(draft, number, known[number - 1] if number <= len(known) else None)
        for number in range(1, count + 1)
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        clicked = st.button("Save the rubric", type="primary")
        more = f"{draft}questions", str(count + 1)
        st.button("Add a question", on_click=visit.change, args=more, disabled=count == MAX_QUESTIONS)
        with st.container(width="content"):
            if visit.starting_with(draft):
                clicks.discard_button(start.title if start else "the new rubric", lambda: visit.forget(draft))
        st.caption("To remove a question, empty its name and text. Unchanged questions keep their answers.")
    if not clicked:
        return

    def show_saved(saved: Rubric) -> str:
        visit.forget(draft)
        visit.change("rubric", saved.title)
        visit.change("edit", None)
        return f"Saved {saved.title}."

    try:
        inputs.check()
        if not name:
            raise RollbookError("Give the rubric a name.")
        questions = [Question(**row) for row in rows if row["name"] or row["text"].strip()]
        rubric = Rubric(name=name, instructions=instructions, questions=questions)
        is_new = start is None or name != start.name
        clicks.once(
            ("save rubric", rubric, is_new), lambda: save_rubric(context.db(), rubric, new=is_new), show_saved
        )
    except (RollbookError, ValidationError) as error:
        show_error(error)


def _question(draft: str, number: int, start: Question | None) -> Json:
    own = f"{draft}q{number}"
    first, second, third, fourth = st.columns([2, 5, 2, 3])
    with first:
        about = "What filters call it, as in answer.polite:no."
        name = inputs.text(
            f"Name of question {number}",
            f"{own}-name",
            start.name if start else "",
            placeholder="polite",
            help=about,
        )
    with second:
        example = "Is the agent polite to the user?"
        text = inputs.text(
            f"Question {number}",
            f"{own}-text",
            start.text if start else "",
            area=True,
            placeholder=example,
            height=68,
        )
    with third:
        kind = inputs.choice(
            f"Answer {number}",
            f"{own}-kind",
            list(_KINDS),
            start.kind if start else None,
            format_func=_KINDS.get,
        )
    row: Json = {"name": name.strip().lower(), "text": text, "kind": kind}
    with fourth:
        if kind == "category":
            stored = "\n".join(start.choices) if start else ""
            typed = inputs.text(
                f"Choices {number}, one a line", f"{own}-choices", stored, area=True, height=68
            )
            row["choices"] = [line for line in typed.splitlines() if line.strip()]
        elif kind == "number":
            for column, bound, label in zip(
                st.columns(2), ("low", "high"), ("Lowest", "Highest"), strict=True
            ):
                with column:
                    value = getattr(start, bound, None)
                    stored = "" if value is None else f"{value:.15g}"
                    row[bound] = inputs.text(f"{label} {number}", f"{own}-{bound}", stored).strip() or None
    return row
