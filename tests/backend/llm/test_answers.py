import contextlib
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from rollbook.backend.core.template import Template
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.llm.answers import Unreadable, read_actions
from rollbook.db.records import EnvSpec, Message, Tool, ToolCall


def template(**fields):
    schema = {"properties": {name: {"type": kind} for name, kind in fields.items()}, "required": list(fields)}
    return Template(EnvSpec(name="toy", action_schema=schema))


CARDS, COLUMN = Template(Blackjack.spec), template(column="integer")
CODE, POINT = template(code="string"), template(x="integer", note="string")


def read(form, text, **observation):
    return read_actions(form, Message(role="assistant", content=text), observation)[0]


@pytest.mark.parametrize(
    ("form", "text", "action"),
    [
        (CARDS, "I have 12.\n<answer> hit </answer>", {"action": "Hit"}),
        (CARDS, "Stick.", {"action": "Stick"}),
        (CARDS, 'So: {"action": "Hit"}', {"action": "Hit"}),
        (CARDS, '```json\n{"action": "Stick"}\n```', {"action": "Stick"}),
        (COLUMN, "<answer>3</answer>", {"column": 3}),
        (POINT, "\\frac{1}{2} " * 40 + '{"x": 1, "note": "half"}', {"x": 1, "note": "half"}),
        (CODE, "Here:\n```python\nif 1:\n    d = {}\n```\nDone.", {"code": "if 1:\n    d = {}"}),
        (POINT, 'Try {x} first. <answer>{"x": 1, "note": "}", "y": null}</answer>', {"x": 1, "note": "}"}),
    ],
)
def test_an_answer_is_read(form, text, action):
    assert read(form, text) == action


@pytest.mark.parametrize(
    ("form", "text"),
    [
        (CARDS, "I would not Hit here"),
        (CARDS, "<answer>Stick</answer> or <answer>Hit</answer>"),
        (CARDS, "<answer>Fold</answer>"),
        (COLUMN, "<answer>2.5</answer>"),
        (COLUMN, "<answer>6</answer>"),
        (CODE, "print(1)"),
        (POINT, '{"x": 1}'),
        (POINT, '{"a": {"x": 1, "note": ""}, '),
    ],
)
def test_nothing_is_guessed(form, text):
    with pytest.raises(Unreadable):
        read(form, text, legal_actions=[0, 3] if form is COLUMN else [])


@given(st.integers(), st.text(st.characters(codec="utf-8")).filter(lambda text: "answer>" not in text))
def test_what_the_template_teaches_is_read_back(number, text):
    for form, action in (
        (COLUMN, {"column": number}),
        (POINT, {"x": number, "note": text}),
        (CODE, {"code": f"#{text}#"}),
    ):
        assert read(form, form.answer(action, 0).content) == action


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(["<answer>", "</answer>", "```\n", "\n```", '{"x":', "}", "[", "1", "Hit", "\ud83d"])
    )
)
def test_any_reply_is_an_action_or_unreadable(pieces):
    for form in (CARDS, COLUMN, CODE, POINT):
        with contextlib.suppress(Unreadable):
            assert read(form, "".join(pieces))


class Finding(BaseModel):
    severity: Literal["low", "High"] | None
    note: str


class Review(BaseModel):
    kind: Literal["report"]
    findings: list[Finding]
    unit: Literal["mb", "MB"] = "mb"


def test_a_choice_in_another_case_is_read_at_any_depth_and_text_is_left_alone():
    given = {"kind": "Report", "findings": [{"severity": "HIGH", "note": "LOW"}], "unit": "MB"}
    meant = {"kind": "report", "findings": [{"severity": "High", "note": "LOW"}], "unit": "MB"}
    form = Template(EnvSpec(name="toy", action_schema=Review.model_json_schema()))
    assert read(form, form.answer(given, 0).content) == meant
    tools = Template(EnvSpec(name="toy", tools=[Tool(name="file", parameters=Review.model_json_schema())]))
    call = Message(role="assistant", tool_calls=[ToolCall(name="file", arguments=given)])
    assert read_actions(tools, call, {})[0]["arguments"] == meant
    assert read(CARDS, '{"action": "hit"}') == {"action": "Hit"}
    assert read(template(move="string"), '{"move": "E2E4"}', legal_moves=["e2e4", "d2d4"]) == {"move": "e2e4"}


@pytest.mark.parametrize("text", ['{"unit": "Mb"}', "<answer>Mb</answer>"])
def test_a_case_that_fits_two_choices_is_not_guessed(text):
    listed = Template(EnvSpec(name="toy", action_schema={"properties": {"unit": {"enum": ["mb", "MB"]}}}))
    with pytest.raises(Unreadable):
        read(listed, text)
    with pytest.raises(Unreadable):
        read(template(unit="string"), text, legal_actions=["mb", "MB"])
