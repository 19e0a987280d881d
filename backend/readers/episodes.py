"""`episodes`: the records that `write_jsonl` writes."""

from typing import Any

from rollbook.backend.readers.base import BadRecord, Found, need, rest_of, reward_of, truth_of
from rollbook.backend.readers.conversation import named_env, named_policy
from rollbook.db.records import Episode, Json, Step


class Episodes:
    description = "Episodes written by write_jsonl"

    def fits(self, document: Json) -> bool:
        return "steps" in document and bool(
            {"snippet_id", "final_score", "cumulative_reward"} & document.keys()
        )

    def read(self, document: Json, source: object) -> list[Found]:
        steps = [
            _step(step, number) for number, step in enumerate(need(document, "steps", list, "a list"), 1)
        ]
        rewards = [step.reward for step in steps if step.reward is not None]
        total = reward_of(document.get("cumulative_reward"), "cumulative_reward")
        score = reward_of(document.get("final_score"), "final_score")
        task, snippet = (str(document.get(key) or "") for key in ("task_id", "snippet_id"))
        episode = Episode(
            env_spec=named_env("episodes"),
            policy_spec=named_policy("imported"),
            task=task or None,
            instance=snippet,
            family=snippet,
            steps=steps,
            final_observation={"metrics": {"current_score": score, "cumulative_reward": total}},
            status="finished" if steps and steps[-1].done else "truncated",
            total_reward=sum(rewards) if total is None and rewards else total,
            meta=rest_of(document, "steps", "task_id", "snippet_id", "cumulative_reward"),
        )
        return [Found(document, [episode])]


def _step(given: Any, number: int) -> Step:
    try:
        return Step(
            observation=need(given, "observation", dict, "an object"),
            action=need(given, "action", dict, "an object"),
            reward=reward_of(given.get("reward")),
            done=bool(truth_of(given.get("done"))),
        )
    except BadRecord as fault:
        raise BadRecord(f"step {number}: {fault}") from None
