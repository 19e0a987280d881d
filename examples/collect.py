"""Collect episodes from a server, store them and write them out: python collect.py URL"""

import sys

import rollbook


def policy(observation):
    return {"action": "Hit" if observation.player_total < 17 else "Stick"}


with rollbook.EnvClient(sys.argv[1]) as env, rollbook.Book() as book:
    episodes = [rollbook.collect_episode(env, None, policy, seed=seed) for seed in range(20)]
    book.add(episodes)
print(rollbook.write_jsonl(episodes, "episodes.jsonl"))
