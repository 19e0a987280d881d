import functools
from collections import Counter

import pytest

import rollbook
from rollbook.backend.recording import trl
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run
from rollbook.db.statistics.training import learning_curve
from support.tiny_model import tiny_model

BATCH = {"prompts": ["1 + 1", "1 + 1"], "completions": ["2", "3"], "answer": ["2", "2"]}


def correct(completions, answer, **_):
    return [float(right in str(said)) for said, right in zip(completions, answer, strict=True)]


async def short(completion_ids, most, **_):
    return [1.0 if len(ids) <= most else None for ids in completion_ids]


def test_a_few_steps_of_grpo_record_as_many_rollouts_as_it_generates(db, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    generated = []

    class Counting(GRPOTrainer):
        def _calculate_rewards(self, inputs, prompts, completions, ids):
            rewards = super()._calculate_rewards(inputs, prompts, completions, ids)
            totals = (rewards * self.reward_weights).nansum(dim=1).tolist()
            generated.extend(zip([said[0]["content"] for said in completions], totals, strict=True))
            return rewards

    rows = [{"prompt": [{"role": "user", "content": f"{n} + 1"}], "answer": str(n + 1)} for n in range(6)]
    sizes = {"per_device_train_batch_size": 8, "per_device_eval_batch_size": 4, "num_generations": 4}
    plain = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    config = GRPOConfig(
        tmp_path, max_steps=3, max_completion_length=6, reward_weights=[1, 0.5], **sizes, **plain
    )
    rewards = rollbook.record_rewards([correct, functools.partial(short, most=4)], db=db.path)
    data = Dataset.from_list(rows)
    trainer = Counting(tiny_model(tmp_path / "model", "0123456+"), rewards, config, data, data.select([0]))
    trainer.train()
    trainer.evaluate()

    episodes = list(find_episodes(db))
    assert [(each.messages[-1].content, each.total_reward) for each in episodes] == generated
    assert Counter(each.train_step for each in episodes) == {0: 8, 1: 8, 2: 8, 3: 4}
    assert list(Counter(each.meta["group"] for each in episodes).values()) == [4] * 7
    assert trainer.reward_func_names == ["correct", "short"]
    assert {tuple(each.scores) for each in episodes} == {("correct",), ("correct", "short")}
    assert {each.status for each in episodes} == {"finished", "truncated"}
    assert all(each.reference == str(int(each.messages[0].content[0]) + 1) for each in episodes)
    assert (len(learning_curve(db, 1)), count_episodes(db, "env:grpo-eval")) == (3, 4)


def test_a_reward_model_is_passed_on_and_cannot_be_the_only_reward(db):
    assert rollbook.record_rewards([correct, "some/reward-model"], db=db.path)[1] == "some/reward-model"
    with pytest.raises(rollbook.RollbookError, match="needs a reward function"):
        rollbook.record_rewards("some/reward-model", db=db.path)


def test_a_fault_in_storing_is_a_warning_and_is_counted(db, monkeypatch):
    [rewards] = rollbook.record_rewards(correct, db=db.path)
    with monkeypatch.context() as patched, pytest.warns(UserWarning, match="Training goes on"):
        patched.setattr(trl, "pack", None)
        assert rewards(**BATCH) == [1, 0]
    rewards(**BATCH)
    assert get_run(db, 1).message.startswith("Rollouts that could not be stored: 2.")
    assert [each.total_reward for each in find_episodes(db)] == [1, 0]


def test_a_data_sets_ids_decide_which_rollouts_are_one_task(db):
    [rewards] = rollbook.record_rewards(correct, db=db.path)
    for prompts in (["Guess.", "Guess."], ["Guess again.", "Guess again."]):
        rewards(prompts=prompts, completions=["2", "3"], answer=["2", "2"], task_id=["a", "b"])
    a, b, a_again, b_again = (episode.task_key for episode in find_episodes(db))
    assert a == a_again != b == b_again
