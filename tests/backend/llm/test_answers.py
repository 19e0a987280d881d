import contextlib
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from rollbook.backend.core.template import Template
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.llm.answers import Unreadable, read_actions
from rollbook.db.errors import ProfileError
from rollbook.db.records import EnvSpec, Message, Tool, ToolCall
from rollbook.db.records.profile import Profile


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


def loose(required, answer=None, closed=True, **fields):
    properties = {name: {"type": kind} for name, kind in fields.items()} | {"metadata": {"type": "object"}}
    schema = {"properties": properties, "required": required, "additionalProperties": not closed}
    return Template(EnvSpec(name="toy", action_schema=schema, profile=Profile(answer=answer)))


TEXT = loose(["action"], action="string")


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize(
    "reply", ["%s", "I will do this: %s.", "So:\n```json\n%s\n```\nDone.", "Well. <answer>%s</answer>"]
)
@pytest.mark.parametrize(
    "written",
    [
        '{"action": "restart", "target":"db"}',
        '{"verb": "restart",\n "n": 1.50}',
        '{"action": {"verb": "go"}}',
    ],
)
def test_json_that_is_not_the_action_is_the_text_of_its_one_field(written, reply, closed):
    form = loose(["action"], closed=closed, action="string")
    action = read(form, reply % written)
    assert action == {"action": written}
    assert read(form, form.answer(action, 0).content) == action


def test_json_that_is_the_action_stays_the_action():
    assert read(TEXT, '<answer>{"action": "wait"}</answer>') == {"action": "wait"}
    assert read(TEXT, '{"action": 42}') == {"action": "42"}
    noted = loose(["action"], "tags", action="string", note="string")
    assert read(noted, '{"action": "wait", "note": "n"}') == {"action": "wait", "note": "n"}


@pytest.mark.parametrize("text", ['The log has {"cpu": 99} in it.', "It is the set {}", '{"action": null}'])
def test_json_that_is_only_mentioned_is_no_text_to_send(text):
    with pytest.raises(Unreadable):
        read(TEXT, text)


def test_legal_moves_may_name_only_the_verb_of_a_json_text():
    written = '{"action": "restart", "target": "db"}'
    assert read(TEXT, written, legal_actions=["wait", "restart"]) == {"action": written}
    with pytest.raises(Unreadable, match="not one of the legal"):
        read(TEXT, written, legal_actions=["wait"])


@pytest.mark.parametrize("answer", [None, "tags", "json"])
def test_legal_values_of_the_main_field_leave_the_optional_fields_free(answer):
    form = loose(["verb"], answer, verb="string", target="string")
    action = read(form, '{"verb": "Restart", "target": "db"}', legal_actions=["wait", "restart"])
    assert action == {"verb": "restart", "target": "db"}
    with pytest.raises(Unreadable, match="not one of the legal"):
        read(form, '{"verb": "drop", "target": "wait"}', legal_actions=["wait", "restart"])


def test_code_may_be_asked_for_where_every_field_is_optional():
    fields = {"code": "string", "is_final": "boolean", "final_answer": "string"}
    form = loose([], "code", **fields)
    assert read(form, "```python\nprint(1)\n```") == {"code": "print(1)"}
    assert loose([], **fields).form == "json"
    with pytest.raises(ProfileError, match="needs an action"):
        loose(["code", "is_final"], "code", **fields)
