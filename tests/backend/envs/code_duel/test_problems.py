import pytest

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.backend.envs.code_duel.duel import Duel
from rollbook.backend.envs.code_duel.inputs import BadInput, tidy
from rollbook.backend.envs.code_duel.problem import DIFFICULTIES, run_shipped

every_task = pytest.mark.parametrize("task", PROBLEMS)


def passes(problem, source, case):
    return problem.accepts(case.input, case.expected, run_shipped(source, case.input))


@every_task
@pytest.mark.parametrize("difficulty", DIFFICULTIES)
def test_the_reference_passes_100_generated_instances(task, difficulty):
    problem = PROBLEMS[task]
    for seed in range(100):
        cases = Duel(task, difficulty, seed).cases
        for case in cases:
            problem.validate(case.input, difficulty)
            assert case.expected.strip()
            assert problem.accepts(case.input, case.expected, case.expected)
        # The expected answers are the reference's own, so a second algorithm vouches for those it can reach.
        for case in cases if difficulty == 1 else cases[: 3 if difficulty == 2 else 2]:
            assert passes(problem, problem.brute_force, case), case


@every_task
def test_sharp_tests_are_valid_and_catch_only_the_wrong_program(task):
    problem = PROBLEMS[task]
    cases = [problem.case("setter", text) for text in problem.sharp_tests]
    for case in cases:
        problem.validate(case.input, 1)
        assert passes(problem, problem.brute_force, case)
    assert not all(passes(problem, problem.wrong, case) for case in cases)


@every_task
def test_generated_tests_mostly_miss_the_wrong_program(task):
    problem = PROBLEMS[task]
    missed = [all(passes(problem, problem.wrong, c) for c in Duel(task, 1, seed).cases) for seed in range(50)]
    assert sum(missed) >= 35


@every_task
def test_no_constant_answer_passes_the_generated_tests(task):
    varied = [len({case.expected for case in Duel(task, 1, seed).cases}) > 1 for seed in range(20)]
    assert all(varied)


@every_task
def test_a_damaged_input_is_rejected_or_both_right_programs_agree_on_it(task):
    problem, chance = PROBLEMS[task], Chance(task)
    scraps = ["", "0", "1", "2", "-", " ", "\n", "#", "a", "_", "\u0663", "9" * 30]
    accepted = 0
    for _ in range(400):
        text = problem.generate(chance, 5)
        at = chance.between(0, len(text) - 1)
        text = tidy(
            text[:at] + scraps[chance.between(0, len(scraps) - 1)] + text[at + chance.between(0, 2) :]
        )
        try:
            problem.validate(text, 1)
        except BadInput:
            continue
        accepted += 1
        assert passes(problem, problem.brute_force, problem.case("setter", text)), text
    assert 0 < accepted < 400


@pytest.mark.parametrize(
    ("task", "text", "reason"),
    [
        ("array/0", "21\n" + "1 " * 21, "line 1: n must be from 1 to 20, not 21"),
        ("array/0", "2\n1_0 3", "line 2: expected 2 plain integers"),
        ("array/0", "1\n1\n1", "line 2: the input should end"),
        ("array/1", "2 10\n5 1", "no two elements add up"),
        ("graph/0", "2 1\n1 2 0", "line 2: w must be from 1"),
        ("graph/1", "2 1\n2 2", "u and v must differ"),
        ("graph/2", "3 2\n1 2", "line 3: the line is missing"),
        ("dp/0", "2 5\n3 3", "must differ"),
        ("dp/1", "", "expected 1 to 12 characters"),
        ("dp/2", "ab\nAB", "line 2: expected only characters"),
    ],
)
def test_the_validator_says_what_is_wrong(task, text, reason):
    with pytest.raises(BadInput, match=reason):
        PROBLEMS[task].validate(tidy(text), 1)


def test_two_sum_accepts_every_right_pair_and_nothing_else():
    answers = [
        "1 2",
        "2 1",
        "3\n4\n",
        "5 5",
        "1 3",
        "0 1",
        "-5 2",
        "1 6",
        "1 2 3",
        "",
        "x y",
        "9" * 5000 + " 1",
    ]
    accepted = [a for a in answers if PROBLEMS["array/1"].accepts("5 10\n1 9 4 6 5\n", "1 2\n", a)]
    assert accepted == answers[:3]
