"""The graders `state` and `calls`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.expectation import expectation_of
from rollbook.backend.scoring.graders.registry import make_grader
from rollbook.db.records.calls import Call
from rollbook.db.records.states import changes_between, patch_between

START = {"orders": {"A": {"status": "open", "total": 0.3}, "B": {"status": "open"}}, "log": [], "on": True}


def by_state(expected, end, start=START, answer="", **columns):
    task = {"expected_state": expected, **columns}
    return make_grader("state").grade(
        Attempt(answer, None, task, state=end, changes=list(changes_between(start, end)))
    )


def with_orders(**orders):
    kept = {name: order for name, order in (START["orders"] | orders).items() if order}
    return START | {"orders": kept}


PAID = {"status": "paid", "total": 0.3}
PAY_A = {"orders": {"A": {"status": "paid"}}}


@pytest.mark.parametrize(
    ("expected", "end", "why_not"),
    [
        (PAY_A, with_orders(A=PAID), ""),
        (PAY_A, with_orders(A=PAID | {"total": 0.1 + 0.2}), ""),
        (with_orders(A=PAID), with_orders(A=PAID), ""),
        (PAY_A, START, 'orders.A.status is "open", and should be "paid"'),
        (PAY_A, with_orders(A=PAID, B=PAID), 'orders.B.status is "paid", and should have stayed "open"'),
        (PAY_A, with_orders(A=PAID, C=PAID), "should have stayed absent"),
        ({"orders": {"B": None}}, with_orders(B=None), ""),
        ({"orders": {"B": None}}, START, "should be absent"),
        ({"orders": {}}, START, "should be {}"),
        ({}, START, ""),
        ({}, START | {"log": [1]}, "log is [1]"),
        ({"on": 1}, START, "on is true"),
    ],
)
def test_what_is_named_must_be_so_and_all_else_must_stay(expected, end, why_not):
    grade = by_state(expected, end)
    assert grade.value == (not why_not) and why_not in grade.explanation and not grade.doubt


def test_a_file_may_be_named_as_the_model_knows_it():
    assert by_state({"/attempt_dir/n.txt": "1"}, {"n.txt": "1"}, {}).value == 1


def test_a_list_in_another_order_fails_as_doubtful():
    grade = by_state({"log": ["a", "b"]}, START | {"log": ["b", "a"]})
    assert grade.value == 0 and grade.doubt


STATES = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(
        st.integers(2, 4) | st.lists(st.integers(2, 3), max_size=2),
        lambda inner: st.dictionaries(st.sampled_from("abc"), inner),
        max_leaves=5,
    ),
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(STATES, STATES, STATES)
def test_the_patch_to_a_state_passes_that_state_and_no_other(start, wanted, end):
    patch = patch_between(start, wanted)
    assert by_state(patch, wanted, start).value == 1
    assert by_state(patch, end, start).value == (end == wanted)


@pytest.mark.parametrize(
    ("answer", "value"),
    [("You may take 4 bags.", 1), ("It is $4.00.", 1), ("Flight 1400.", 0), ("It is 4.5 kg.", 0), ("", 0)],
)
def test_what_must_be_told_is_needed_besides(answer, value):
    criteria = {"actions": [], "communicate_info": ["4"], "reward_basis": ["DB", "COMMUNICATE"]}
    assert by_state({}, START, answer=answer, evaluation_criteria=criteria).value == value


def test_an_assertion_in_words_makes_a_pass_doubtful_only_where_it_counts():
    criteria = {"nl_assertions": ["The agent is polite."], "reward_basis": ["DB", "NL_ASSERTION"]}
    assert "polite" in by_state({}, START, evaluation_criteria=criteria).doubt
    assert not by_state({}, START, evaluation_criteria=criteria | {"reward_basis": ["DB"]}).doubt


def test_what_cannot_be_graded_is_an_error_and_no_zero():
    with pytest.raises(GraderError, match="tell no state"):
        by_state({}, None)
    with pytest.raises(GraderError, match="expects no state"):
        by_state(None, START)
    with pytest.raises(GraderError, match="user's own tools"):
        by_state({}, START, evaluation_criteria={"actions": [{"name": "reboot", "requestor": "user"}]})
    with pytest.raises(GraderError, match="expects no calls"):
        make_grader("calls").grade(Attempt(""))


def call(tool, failed=False, **arguments):
    return Call(0, tool, arguments, "", failed)


REFUND = [{"name": "refund", "arguments": {"order": "17"}}]


@pytest.mark.parametrize(
    ("expected", "calls", "value", "is_doubtful"),
    [
        (REFUND, [call("getOrder", order="9"), call("refund", order=17, note="x")], 1, False),
        (REFUND, [call("refund", True, order="71"), call("refund", order="17")], 1, False),
        (REFUND, [call("refund", True, order="17")], 0, True),
        (REFUND, [call("refund", True, order="71")], 0, False),
        (["find_user"], [call("find_user", True)], 1, False),
        (REFUND, [call("refund", order="17"), call("refund", order="17")], 0, False),
        (REFUND, [call("refund", order="17"), call("refund", order="18")], 0, False),
        (REFUND, [call("refund", order="17"), call("delete_account")], 1, True),
        (["refund", *REFUND], [call("refund", order="17"), call("refund", order="18")], 1, False),
        ([REFUND[0] | {"compare_args": []}], [call("refund", order="18")], 1, False),
        ([], [call("list_orders")], 1, False),
        ([], [call("update_status")], 0, False),
    ],
)
def test_expected_calls_must_be_made_and_no_more_of_their_kind(expected, calls, value, is_doubtful):
    grade = make_grader("calls").grade(Attempt("", None, {"expected_calls": expected}, calls=calls))
    assert (grade.value, bool(grade.doubt)) == (value, is_doubtful)


@pytest.mark.parametrize(
    "written",
    [
        {"tool": "refund", "args": {"order": "17", "unit": None}},
        {"name": "refund", "kwargs": {"order": "17"}},
        {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": "17"}'}},
        {"type": "tool_use", "name": "refund", "input": {"order": "17"}},
    ],
)
def test_a_call_is_read_in_its_usual_shapes_and_from_the_reference_that_is_shown(written):
    expected = expectation_of({"expected tool-calls": [written]})
    assert expected.actions == REFUND
    assert expectation_of({}, [written]) == expectation_of({}, expected.as_reference()) == expected


def test_arguments_beside_the_name_are_refused_and_not_passed_over():
    with pytest.raises(GraderError, match="no expected call"):
        expectation_of({"expected_calls": [{"name": "refund", "order": "17"}]})
