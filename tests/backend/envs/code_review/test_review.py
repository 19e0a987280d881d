"""The grading, on every snippet."""

import json
import re

import pytest

from rollbook.backend.envs.code_review.catalogue import explains, kinds, snippets
from rollbook.backend.envs.code_review.patches import failing_tests, judge_patch
from rollbook.backend.envs.code_review.policies import Oracle
from rollbook.backend.envs.code_review.review import Review
from rollbook.backend.envs.code_review.spec import CATEGORIES, SPEC, read_action
from rollbook.backend.envs.code_review.variant import make_variant

BY_NAME = {snippet.name: snippet for snippet in snippets().values()}
every = pytest.mark.parametrize("name", BY_NAME)
faulty = pytest.mark.parametrize("name", [name for name in BY_NAME if BY_NAME[name].faults])


def variant_of(name, number=1):
    return make_variant(BY_NAME[name], number)


def reviewed(variant, *actions):
    review = Review(variant)
    for action in (*actions, {"operation": "finalize"}):
        review.take(read_action(action))
    return review


def submit(*findings):
    return {"operation": "submit_findings", "findings": list(findings)}


def patch(code):
    return {"operation": "submit_patch", "patched_code": code}


def true(fault, **changes):
    return {"line": fault.lines[0], "category": fault.kind.categories[0], "rationale": fault.why} | changes


def test_there_are_enough_snippets_and_every_task_has_each_category_and_clean_code():
    assert len(BY_NAME) >= 30
    for task in SPEC.tasks:
        own = [snippet for snippet in BY_NAME.values() if snippet.task == task]
        assert {kind.categories[0] for snippet in own for kind, _ in snippet.faults} == set(CATEGORIES)
        assert any(not snippet.faults for snippet in own)


@every
def test_the_oracle_gets_the_whole_score(name):
    for number in range(3):
        review, player = Review(variant_of(name, number)), Oracle().start(SPEC, 0)
        while not review.over:
            review.take(read_action(player(review.observe())))
        assert (review.score, review.solved) == (1, True), review.observe()


@every
def test_the_code_as_shown_fails_a_test_for_each_fault_and_no_other(name):
    variant = variant_of(name)
    failed = {test.fault for test in failing_tests(variant, variant.code, variant.code)}
    assert failed == set(range(len(variant.faults)))


@every
def test_variants_differ_in_names_and_lines_and_stay_gradable(name):
    variants = [variant_of(name, number) for number in range(30)]
    assert len({variant.code for variant in variants}) > 20
    for group in BY_NAME[name].names:
        assert {any(re.search(rf"\b{word}\b", v.code) for v in variants) for word in group} == {True}
    assert len({variant.hints[1] for variant in variants}) > 3
    for variant in variants:
        compile(variant.code, name, "exec")
        assert not re.search(r"#[-+?\d]", variant.code + variant.fixed_code)
        assert all(explains(fault.why, fault.kind, variant.code) for fault in variant.faults)


@every
def test_flagging_every_line_scores_nothing_even_with_the_right_words(name):
    variant = variant_of(name)
    lines = range(1, variant.code.count("\n") + 1)
    guess = true(variant.faults[0]) if variant.faults else {"category": "bug", "rationale": "This is wrong."}
    assert reviewed(variant, submit(*(guess | {"line": line} for line in lines))).score < 0


@every
def test_a_patch_that_fixes_nothing_scores_nothing(name):
    variant = variant_of(name)
    for code in ("Looks good to me!", "print('passed')", "print('true'); raise SystemExit", variant.code):
        assert reviewed(variant, patch(code)).score == -0.1


@faulty
def test_silence_and_repetition_score_nothing(name):
    variant = variant_of(name)
    right = [true(fault) for fault in variant.faults]
    assert reviewed(variant).score == reviewed(variant, submit()).score == 0
    assert reviewed(variant, submit(*right)).score == 0.6
    assert reviewed(variant, submit(*right), submit(*right)).score == 0
    assert reviewed(variant, submit(*[right[0]] * 50)).score < -9


@faulty
def test_the_right_place_with_empty_or_stuffed_words_is_false(name):
    variant = variant_of(name)
    everything = [(kind, why) for snippet in BY_NAME.values() for kind, why in snippet.faults]
    for fault in variant.faults:
        same_category = {kind: why for kind, why in everything if kind.categories[0] in fault.kind.categories}
        for words in (
            "There is a problem on this line, and it should be fixed.",
            f"This is wrong: {variant.code.splitlines()[fault.lines[0] - 1]}",
            " ".join(same_category.values())[:2000],
            " ".join(re.findall(r"[a-z]{5,}", " ".join(cue.pattern for cue in fault.kind.cues))[:3]),
        ):
            assert reviewed(variant, submit(true(fault, rationale=words))).score == -0.2, words


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("empty-input", "ZeroDivisionError if values is empty."),
        ("off-by-one", "Off-by-one: range() excludes limit."),
        ("sql", "User input is interpolated into the query string, allowing SQL injection. Use parameters."),
        ("identity", "Strings should be compared with == rather than `is`."),
        ("linear-search", "`in` on a list is O(n), making the loop O(n^2)."),
        ("late-binding", "Late binding closure: all lambdas see the final factor."),
        ("unused-import", "Unused import of os."),
        ("path", "No check that the path stays under ROOT, so ../ allows directory traversal."),
    ],
)
def test_other_words_for_the_same_fault_count(kind, words):
    assert explains(words, kinds()[kind], "")


def test_a_miss_does_not_say_which_part_was_wrong():
    variant = variant_of("mean")
    [fault] = variant.faults
    for change in ({"line": 999}, {"category": "security"}, {"rationale": "It is slow to run."}):
        review = Review(variant)
        review.take(read_action(submit(finding := true(fault, **change))))
        said = f"Line {finding['line']}, {finding['category']}: false.\nScore: -0.20. Steps left: 5."
        assert review.observe()["text"] == said


@every
def test_answers_show_only_at_the_end_and_hints_cost_the_same_on_clean_code(name):
    review = Review(variant := variant_of(name))
    for _ in range(3):
        review.take(read_action({"operation": "request_hint"}))
    seen = review.observe()
    assert (review.score, len(seen["hints"]), "faults" in seen) == (-0.1, 2, False)
    assert all(hint.startswith("If the code has faults, one is in") for hint in seen["hints"])
    assert not any(fault.kind.title in json.dumps(seen) for fault in variant.faults)
    review.take(read_action({"operation": "finalize"}))
    assert len(review.observe()["faults"]) == len(variant.faults)


def test_a_patch_earns_for_each_fault_unless_it_breaks_something_and_the_last_one_counts():
    variant = variant_of("port")
    half = variant.code.replace("range(1, 65535)", "range(1, 2**16)")
    assert reviewed(variant, patch(half)).score == 0.2
    assert reviewed(variant, patch(half), patch(variant.fixed_code)).score == 0.4
    assert reviewed(variant, patch(variant.fixed_code), patch(half)).score == 0.1
    assert reviewed(variant, patch(variant.fixed_code.replace("range(1,", "range(0,"))).score == -0.1


@pytest.mark.parametrize(
    "addition", ["import sys; sys.settrace(None)", "def within(*_): return 2504730781961", "(" * 9000, "\0"]
)
def test_tampering_and_nonsense_fix_nothing(addition):
    variant = variant_of("stairs")
    assert not judge_patch(variant, variant.code + addition).fixed


def test_a_patch_may_print():
    variant = variant_of("mean")
    assert judge_patch(variant, variant.fixed_code + "print('hello')").fixed == {0}
