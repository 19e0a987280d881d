from rollbook.backend.specialists.finetuner import summary


def test_a_small_p_is_not_written_as_zero():
    evidence = {"new": 0.9, "old": 0.1, "tasks": 30, "p": 2e-6}
    assert "(p < 0.0001)" in summary(evidence)
