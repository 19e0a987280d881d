import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.envs.blackjack import Blackjack
from rollbook.backend.models.answers import Unreadable, read_actions
from rollbook.backend.template import Template
from rollbook.db.records import EnvSpec, Message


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
