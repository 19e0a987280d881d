import pytest

from rollbook import RollbookError
from support.tools import read_jsonl

ROW = {"question": "2+2?", "responses": ["Four.", "Five."]}


def outcomes(episodes):
    return [(each.messages[-1].content, each.total_reward, each.success) for each in episodes]


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ({}, (None, None), (None, None)),
        ({"score": [True, False]}, (1, None), (0, None)),
        ({"rewards": [0.5, None]}, (0.5, None), (None, None)),
        ({"all_rm_scores": [2, 3], "correctness": [True, False]}, (2, True), (3, False)),
        ({"style_scores": [2, 3], "rm_scores": [4, 5]}, (None, None), (None, None)),
        ({"correct": [1, 1], "correctness_math_verify": [1, 0]}, (None, True), (None, None)),
        ({"score": 0.5, "is_correct": True}, (None, None), (None, None)),
        ({"responses": "['Four.', 'Five.']", "scores": "[1, 0]"}, (1, None), (0, None)),
    ],
)
def test_each_response_is_a_try_with_only_its_own_outcome(import_logs, columns, first, second):
    _, episodes = import_logs({"a.jsonl": [ROW | columns]})
    assert outcomes(episodes) == [("Four.", *first), ("Five.", *second)]
    assert episodes[0].task_key == episodes[1].task_key


def test_other_lists_give_each_try_its_ending_policy_and_label(import_logs):
    columns = {"finish_reasons": ["stop", "length"], "models": ["a", "b"], "labels": [1, 0], "answer": "4"}
    summary, episodes = import_logs({"a.jsonl": [ROW | columns | {"tags": ["easy", "sums"]}]})
    assert [(each.status, each.policy) for each in episodes] == [("finished", "a"), ("truncated", "b")]
    assert (episodes[1].reference, episodes[1].meta["tags"]) == ("4", ["easy", "sums"])
    assert summary.labels == {"good": 1, "bad": 1}


def test_a_response_may_be_an_object_or_messages(import_logs):
    listed = [
        {"model": "a", "text": "Four.", "overall_score": 8},
        [{"role": "assistant", "content": "Five."}],
    ]
    _, episodes = import_logs({"a.jsonl": [{"prompt": "2+2?", "completion": listed}]})
    assert (outcomes(episodes), episodes[0].policy) == ([("Four.", 8, None), ("Five.", None, None)], "a")


@pytest.mark.parametrize(("extracted", "written"), [("pred", "code"), ("predictions", "outputs")])
def test_the_responses_are_read_and_not_the_answers_taken_from_them(import_logs, extracted, written):
    row = {"question": "2+2?", "answer": "4", extracted: ["4", "5"], written: ["It is 4.", "It is 5."]}
    _, [_, second] = import_logs({"a.jsonl": [row]})
    assert (second.messages[-1].content, second.meta[extracted], second.reference) == ("It is 5.", "5", "4")


def test_equal_responses_are_all_kept_and_a_second_import_adds_none(import_logs):
    files = {"a.jsonl": [ROW | {"responses": ["Four."] * 3}]}
    assert len(import_logs(files)[1]) == len(import_logs(files)[1]) == 3


def test_the_user_can_name_the_list_and_its_scores(import_logs):
    row = {"q": "2+2?", "out": {"code": ["Four.", "Five."]}, "a_scores": [1, 2], "b_scores": [3, 4]}
    fields = {"prompt": "q", "response": "out.code", "reward": "b_scores"}
    assert outcomes(import_logs({"a.jsonl": [row]}, fields=fields)[1]) == [
        ("Four.", 3, None),
        ("Five.", 4, None),
    ]


def test_a_named_column_of_lists_as_text_stays_one_answer(import_logs):
    row = {"question": "Two pets?", "pets": '["cat", "dog"]'}
    assert len(import_logs({"a.jsonl": [row]}, fields={"response": "pets"})[1]) == 1


def test_an_answer_that_spells_a_list_stays_one_answer(import_logs):
    _, [episode] = import_logs(
        {"a.jsonl": [{"question": "Two pets?", "response": '["cat", "dog"]', "score": 1}]}
    )
    assert episode.messages[-1].content == '["cat", "dog"]'


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Who?", "answers": ["Ada", "Lovelace"]},
        {"prompt": "2+2?", "completions": ["Add them.", "Four."], "labels": [True, True]},
    ],
)
def test_references_and_steps_are_not_taken_for_tries(import_logs, row):
    with pytest.raises(RollbookError):
        import_logs({"a.jsonl": [row]})


def test_scores_of_another_length_are_refused_by_name(import_logs):
    with pytest.raises(RollbookError, match="line 1: 'scores' must have a value for each of the 2"):
        import_logs({"a.jsonl": [ROW | {"scores": [1]}]})


def test_the_sample_gives_a_try_for_each_response(import_logs, samples):
    _, episodes = import_logs({"a.jsonl": read_jsonl(samples / "reports/response-list.jsonl")})
    assert [each.total_reward for each in episodes] == [1, 0]
