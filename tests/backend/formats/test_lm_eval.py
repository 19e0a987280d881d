import json

import pytest

from rollbook import RollbookError
from support.records.more_logs import CHOICES, FEW_SHOT, sample
from support.tools import read_jsonl

DATE = "2026-05-01T10-00-00.123456"


def scores(episode):
    return {name: score.value for name, score in episode.scores.items()}


def test_the_filters_of_a_document_are_one_episode_named_after_its_task_and_model(import_logs):
    other = {"doc_id": 1, "resps": [[" 5"]]}
    lines = [sample(filter=name, exact_match=0.0, **more) for name in ("strict",) for more in ({}, other)]
    lines += [sample(filter="loose"), sample(filter="loose", **other)]
    results = {"results": {}, "n-shot": {}, "model_name": "org/tiny"}
    summary, [first, _] = import_logs(
        {f"samples_my_sums_{DATE}.jsonl": lines, f"results_{DATE}.json": [results]}
    )
    assert (first.env, first.policy, first.task, first.reference) == ("my_sums", "org/tiny", "0", "4")
    assert scores(first) == {"exact_match": 0, "exact_match/strict": 0, "exact_match/loose": 1}
    assert (first.total_reward, first.success, summary.remarks()) == (0, None, [])


def test_documents_of_unnamed_tasks_are_not_joined_by_their_numbers(import_logs):
    _, [first, second] = import_logs({"a.jsonl": [sample()], "b.jsonl": [sample("Q: 1+3\nA:")]})
    assert first.task_key != second.task_key


def test_repeats_are_tries_and_none_gets_the_score_of_their_vote(import_logs):
    _, episodes = import_logs({"a.jsonl": [sample(said=[" 4", " 5", " 4"])]})
    assert [(each.messages[-1].content, each.total_reward, each.scores) for each in episodes] == [
        (text, None, {}) for text in (" 4", " 5", " 4")
    ]
    assert len({each.task_key for each in episodes}) == 1


def rendered(start, end, opening=""):
    turns = [*FEW_SHOT, {"role": "assistant", "content": ""}]
    return opening + end.join(start.format(turn["role"]) + turn["content"] for turn in turns)


@pytest.mark.parametrize(
    "prompt",
    [
        [json.dumps(FEW_SHOT)],
        json.dumps(FEW_SHOT),
        FEW_SHOT,
        rendered("<|im_start|>{}\n", "<|im_end|>\n"),
        rendered("<|start_header_id|>{}<|end_header_id|>\n\n", "<|eot_id|>", "<|begin_of_text|>"),
    ],
)
def test_a_chat_is_read_as_its_turns_and_its_examples_are_masked(import_logs, prompt):
    summary, [episode] = import_logs({"a.jsonl": [sample(prompt, ["4"])]})
    assert [{"role": each.role, "content": each.content} for each in episode.messages[:-1]] == FEW_SHOT
    assert [each.content for each in episode.messages if each.masked] == ["2"]
    assert (episode.messages[-1].content, summary.incomplete) == ("4", {})


def test_a_reply_is_joined_to_the_start_that_it_was_given(import_logs):
    prompt = "<bos><start_of_turn>user\n2+2<end_of_turn>\n<start_of_turn>model\nIt is"
    _, [episode] = import_logs({"a.jsonl": [sample(prompt)]})
    assert [each.content for each in episode.messages] == ["2+2", "It is 4"]


def test_an_unknown_template_or_a_missing_image_makes_the_episode_incomplete(import_logs):
    with_image = sample(arguments=[["What is <image>?", {}, {"visual": ["<PIL.Image>"]}]])
    summary, _ = import_logs({"a.jsonl": [sample("<s>[INST] 2+2 [/INST]"), with_image]})
    assert list(summary.incomplete.values()) == [1, 1]


def test_likelihood_tasks_are_for_statistics_only(import_logs):
    single = {"doc_id": 2, "arguments": [["Sky:", " blue"]], "resps": [[[-2, True]]], "perplexity": -2}
    rolling = {"doc_id": 3, "arguments": [["Some text"]], "resps": [["-7"]], "bits_per_byte": [-7, 9]}
    summary, [chosen, *others] = import_logs({"a.jsonl": [CHOICES, single, rolling]})
    assert [each.content for each in chosen.messages] == ["Sky:", " blue"]
    assert (chosen.total_reward, scores(chosen)) == (1, {"acc": 1, "acc_norm": 0})
    assert [(each.steps, each.total_reward) for each in others] == [([], None)] * 2
    assert list(summary.incomplete.values()) == [3]


def test_keys_in_another_order_and_a_metric_as_text_are_read(import_logs):
    line = sample(arguments={"gen_args_0": {"arg_1": {}, "arg_0": "2+2"}}, exact_match="1.0")
    _, [episode] = import_logs({"a.jsonl": [line]})
    assert (episode.messages[0].content, episode.total_reward) == ("2+2", 1)


def test_a_bad_line_is_named_and_can_be_skipped(import_logs):
    files = {"a.jsonl": [sample(), sample(doc_id=1, resps=[])]}
    with pytest.raises(RollbookError, match="line 2: 'resps' must hold a list of replies"):
        import_logs(files)
    assert len(import_logs(files, skip_bad=True)[1]) == 1


def test_the_sample_is_one_episode_with_its_exact_match(import_logs, samples):
    _, [episode] = import_logs({"a.jsonl": read_jsonl(samples / "reports/lm-eval-samples.jsonl")})
    assert (scores(episode), episode.total_reward) == ({"exact_match": 1}, 1)
