"""Play the code-review server with the typed client: python review_code.py URL"""

import sys

from rollbook import CodeReviewAction, CodeReviewClient, CodeReviewObservation, collect_episode


def policy(observation: CodeReviewObservation) -> CodeReviewAction:
    has_paid_for_a_hint = observation.metrics.cumulative_reward < 0
    return CodeReviewAction(operation="finalize" if has_paid_for_a_hint else "request_hint")


with CodeReviewClient(sys.argv[1]) as env:
    episode = collect_episode(env, "easy", policy, seed=1)
print(episode.snippet_id, [step.action["operation"] for step in episode.steps], episode.final_score)
