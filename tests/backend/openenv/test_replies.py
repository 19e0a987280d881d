"""Whatever a hand-written server publishes or answers is read, or refused in plain words."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from rollbook.backend.core.action_fields import fields_of_description, schema_of_fields, with_descriptions
from rollbook.backend.core.environment import EnvError
from rollbook.backend.openenv.openapi import OpenApi
from rollbook.backend.openenv.replies import as_fields, read_reply
from rollbook.backend.openenv.task_lists import by_id, tasks_in
from rollbook.db.records.profile import Dialect

quickly = settings(max_examples=300, derandomize=True, deadline=None, database=None)
WORDS = [
    *(
        "observation",
        "state",
        "reward",
        "done",
        "info",
        "value",
        "error",
        "tasks",
        "id",
        "description",
        "name",
    ),
    *(
        "properties",
        "fields",
        "type",
        "object",
        "array",
        "enum",
        "required",
        "anyOf",
        "allOf",
        "$ref",
        "action",
    ),
    *("task_id", "session_id", "in", "query", "schema", "history", "#/components/schemas/A", "default"),
]
words = st.sampled_from(WORDS)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=15,
)
SEEN = {"text": "hi"}


@pytest.mark.parametrize(
    "body",
    [
        {"observation": SEEN, "reward": 0.4, "done": True},
        {"state": SEEN, "reward": {"total": 0.4, "parts": {"a": 1}}, "done": True, "info": {"answer": 3}},
        {"text": "hi", "reward": {"score": 0.4, "why": "close"}, "done": True, "reward_breakdown": {"a": 1}},
        {"observation": SEEN | {"reward": 0.4, "done": True, "info": {"answer": 3}}},
        {"observation": SEEN, "reward": {"value": 0.4, "done": True}, "session_id": "s", "success": True},
        {"obs": SEEN, "reward": 0.4, "done": True, "truncated": True},
        [SEEN, 0.4, True, {"answer": 3}],
    ],
)
def test_every_shape_of_a_step_reads_alike(body):
    result = read_reply(as_fields(body), Dialect())
    assert (result.observation, result.reward, result.done) == (SEEN, 0.4, True)
    assert (result.success, result.truncated) == (None, False)


def test_a_state_among_other_fields_is_one_of_them():
    body = {"state": {"open": True}, "ticket": "Help"}
    assert read_reply(body, Dialect()).observation == body


@quickly
@given(anything)
def test_any_reply_is_read_and_keeps_its_info_and_reward_from_the_player(body):
    with suppress(EnvError):
        assert not read_reply(as_fields(body), Dialect()).observation.keys() & {"info", "reward", "done"}


@quickly
@given(anything)
def test_any_list_of_tasks_and_any_account_of_an_action_is_read(given):
    assert all(isinstance(task.goal, str) for task in by_id(tasks_in(given) or []).values())
    fields = fields_of_description(given)
    Draft202012Validator.check_schema(schema_of_fields(fields))
    assert "action" in with_descriptions({"properties": {"action": {"type": "string"}}}, fields)["properties"]


@quickly
@given(anything, anything, anything)
def test_any_schema_gives_a_dialect(body, parameters, component):
    operation = {"requestBody": {"content": {"application/json": {"schema": body}}}, "parameters": parameters}
    paths = {path: {"post": operation} for path in ("/reset", "/step", "/grader")}
    api = OpenApi({"paths": paths, "components": {"schemas": {"A": component}}}, Dialect())
    assert api.dialect().wrap in (None, False, "action")
    assert isinstance(api.action_schema(), dict)


@pytest.mark.parametrize("path", ["step", "/../admin", "/step?x=1", "@other.example/step", "/a b/"])
def test_a_route_cannot_leave_its_server(path):
    with pytest.raises(ValueError, match=r"path|method"):
        Dialect(step=path)
