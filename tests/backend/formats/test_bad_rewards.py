import io
import json

import pytest

from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes

NAN, INF = float("nan"), float("inf")
CHAT = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
OVERFLOW = "the rewards add up to more than a float holds"


def steps(*rewards):
    taken = [{"observation": {}, "action": {}, "reward": reward, "done": True} for reward in rewards]
    return {"snippet_id": "s", "steps": taken}


def atif(*rewards):
    turns = [{"step_id": 1, "source": "agent", "message": "a", "extra": {"reward": each}} for each in rewards]
    return {"schema_version": "ATIF-v1.0", "agent": {"name": "a"}, "steps": turns}


def inspect_log(score):
    sample = {"id": 1, "epoch": 1, "input": "q", "messages": CHAT, "scores": {"s": {"value": score}}}
    return {"eval": {"task": "t", "model": "m"}, "samples": [sample]}


@pytest.mark.parametrize(
    ("format", "record", "named"),
    [
        ("messages", {"messages": CHAT, "reward": NAN}, "'reward' is nan"),
        ("messages", {"messages": CHAT, "reward": "high"}, "'reward' is 'high'"),
        ("messages", {"messages": CHAT, "meta": {"episode_return": INF}}, "'meta.episode_return' is inf"),
        ("prompt-completion", {"prompt": "q", "completion": "a", "reward": -INF}, "'reward' is -inf"),
        ("preference", {"prompt": "q", "chosen": "a", "rejected": "b", "reward": NAN}, "'reward' is nan"),
        (
            "sharegpt",
            {"conversations": [{"from": "gpt", "value": "a"}], "reward": "NaN"},
            "'reward' is 'NaN'",
        ),
        ("episodes", steps(NAN), "'reward' is nan"),
        ("episodes", steps(1e308, 1e308), OVERFLOW),
        ("atif", atif(INF), "'reward' is inf"),
        ("atif", atif(1e308, 1e308), OVERFLOW),
        ("rl-run", {"text_states": ["a", "b"], "actions": [1, 0], "rewards": [1e308, 1e308]}, OVERFLOW),
        ("memory", {"s": [{"task": "q", "output": "a", "reward": NAN}]}, "'reward' is nan"),
        ("openenv", {"episode_id": "e", "messages": CHAT, "reward": NAN, "done": True}, "'reward' is nan"),
        ("tau-bench", {"task_id": 1, "traj": CHAT, "reward": INF}, "'reward' is inf"),
        ("verifiers", {"prompt": "q", "completion": "a", "reward": NAN}, "'reward' is nan"),
        ("verifiers", {"task": "t", "nodes": [], "rewards": {"r": NAN}}, "'rewards.r.score' is nan"),
        ("inspect", inspect_log("very good"), "'score' is 'very good'"),
    ],
)
def test_a_reward_that_is_no_finite_number_is_counted_and_named(db, format, record, named):
    summary = import_records(db, Scan(io.BytesIO(json.dumps(record).encode()), "log", format=format))
    assert summary.remarks() == ["Rewards left out, for being no finite number: 1.", f"log, line 1: {named}."]
    assert {(episode.status, episode.total_reward) for episode in find_episodes(db)} == {("finished", None)}


def test_a_missing_reward_needs_no_remark_and_a_long_list_is_cut_short(db):
    rows = [{"messages": CHAT, "reward": reward} for reward in [None, "", 1, *[NAN] * 150]]
    summary = import_records(db, Scan(io.BytesIO("\n".join(map(json.dumps, rows)).encode()), "log"))
    counted, first, *others = summary.remarks()
    assert (counted.endswith(": 150."), first, len(others)) == (True, "log, line 4: 'reward' is nan.", 99)
