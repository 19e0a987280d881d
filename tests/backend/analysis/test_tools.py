import json
import math
import random
from collections import Counter

import pytest

from rollbook import Book
from rollbook.backend.analysis.association import p_values
from rollbook.backend.analysis.tools import FALSE_ALARMS, NONE_EXPLAINS, finding_stats
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.policies.registry import policy_names
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.statistics import agents
from rollbook.db.statistics.agents import Count
from rollbook.db.statistics.reversals import reversals
from support.chats import answer, result, user
from support.models import completion, scripted_model
from support.tools import play, rollbook

DRAWS = 300


def chance_of(odds):
    return 1 / (1 + math.exp(-odds))


def simulated(chance, tasks, tries, skills, losing=0.0, rarity=0.0, effect=0.0):
    """Eight tools fail more for weak policies, and on some tasks. Only `effect` ties the first to losing."""
    tallies = Counter()
    for task in range(tasks):
        difficulty, habits = chance.gauss(0, 2), [chance.gauss(0, 2) for _ in range(8)]
        for skill in skills:
            for _ in range(tries):
                failed = [
                    n for n, habit in enumerate(habits) if chance.random() < chance_of(habit - skill - rarity)
                ]
                lost = chance.random() < chance_of(losing + difficulty - skill + effect * (0 in failed))
                for trouble in ["", *(f"failed-tool:{n}" for n in failed)]:
                    tallies[trouble, str(skill), str(task), lost] += 1
    counts = []
    for key in dict.fromkeys(key[:3] for key in tallies):
        lost, won = tallies[*key, True], tallies[*key, False]
        counts.append(Count(*key, lost, won, lost + won))
    tested = p_values(counts)
    return [trouble[-1] for trouble in sorted(tested, key=tested.get) if tested[trouble] < FALSE_ALARMS]


@pytest.mark.parametrize(
    "design",
    [
        {"tasks": 1, "tries": 100, "skills": [-1, 1]},
        {"tasks": 10, "tries": 8, "skills": [-2, 0, 2]},
        {"tasks": 40, "tries": 8, "skills": [-2, 2]},
        {"tasks": 200, "tries": 1, "skills": [0]},
        {"tasks": 300, "tries": 4, "skills": [0], "losing": 3, "rarity": 2},
        {"tasks": 60, "tries": 4, "skills": [0], "losing": -3, "rarity": 4},
    ],
)
def test_chance_is_taken_for_a_cause_at_most_5_times_in_100(design):
    chance = random.Random(1)
    assert sum(bool(simulated(chance, **design)) for _ in range(DRAWS)) <= 0.05 * DRAWS


@pytest.mark.parametrize(("tasks", "tries"), [(10, 20), (50, 4), (200, 1)])
def test_a_strong_cause_is_mostly_found(tasks, tries):
    chance = random.Random(1)
    found = [simulated(chance, tasks, tries, [-1, 1], effect=2.5) for _ in range(50)]
    assert sum(leading[:1] == ["0"] for leading in found) >= 40


def agent(task, won, *failing, policy="a"):
    failure = result("No").model_copy(update={"failed": True})
    said = [message for tool in failing for message in (answer("", (tool, {})), failure)]
    return chat_episode(
        [user(f"Task {task}"), *said, answer("Done")], policy=policy, instance=str(task), success=won
    )


@pytest.mark.parametrize("sampled", [4000, 45])
def test_the_tool_that_goes_with_losing_leads_and_not_the_one_that_fails_most(db, monkeypatch, sampled):
    monkeypatch.setattr(agents, "SAMPLED", sampled)
    add_episodes(db, [agent(n, n >= 30, "search", *(["pay"] * 2 if n < 20 else [])) for n in range(60)])
    first, second = finding_stats(db)
    assert (first.title, first.explains, second.kind, second.explains) == (
        "A call of pay failed",
        True,
        "failed-call",
        False,
    )
    assert (
        (first.found[False], first.found[True])
        == (count_episodes(db, f"{first.filter} outcome:unsolved"), 0)
        == (20, 0)
    )
    with Book(db.path) as book:
        assert [(row["group"], row["commoner_in_losses"]) for row in book.stats(by="finding")] == [
            ("failed-tool:pay", True),
            ("failed-call", False),
        ]


def test_a_weak_policys_habit_explains_nothing(db):
    add_episodes(db, [agent(n, n % 10 == 0, "search", policy="weak") for n in range(100)])
    add_episodes(db, [agent(n, n % 10 != 0, policy="strong") for n in range(100)])
    [stats] = finding_stats(db)
    assert (stats.found[False], stats.found[True], stats.explains) == (90, 10, False)


def test_a_failed_call_does_not_explain_the_shops_losses(db, tmp_path):
    for policy in policy_names("shop"):
        if policy.startswith("scripted-"):
            rollbook(tmp_path, "run", "shop", "--policy", policy, "--episodes", 40, "--attempts", 4)
    found = [(stats.kind, stats.explains) for stats in finding_stats(db)]
    assert found == [("loop", True), ("no-answer", True), ("failed-call", False)]
    careful = rollbook(tmp_path, "stats", "policy:scripted-careful", "--by", "finding")
    assert "yes" not in careful.stdout and careful.stderr.strip() == NONE_EXPLAINS


def test_a_model_that_is_cut_off_before_its_first_step_is_told_so(db, tmp_path):
    rows = [{"prompt": f"{'Long' if n < 14 else 'Short'} sum {n}", "answer": "7"} for n in range(20)]
    (tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with scripted_model(lambda asked: completion("So", "length") if "Long" in str(asked) else "7") as model:
        rollbook(tmp_path, "run", "sums.jsonl", "--policy", "llm:tiny", "--base-url", model.url)
    first = finding_stats(db)[0]
    assert (first.kind, first.found[False], first.explains) == ("cut-off", 14, True)


def test_the_airline_samples_wins_miss_no_action_so_that_is_no_explanation(db, samples, tmp_path):
    rollbook(tmp_path, "import", samples / "agents/tau-bench-gpt-4o-airline.json.gz")
    missed = next(stats for stats in finding_stats(db) if stats.kind == "missed-action")
    assert (missed.found[True], missed.verdict) == (0, "not tested: no win is flagged") and missed.found[
        False
    ] == 97


@pytest.mark.parametrize("env", ["blackjack", "code-review"])
def test_no_loss_out_earns_a_win_in_a_built_in_environment(db, env):
    for policy in policy_names(env):
        play(db, env, policy=policy, episodes=30, attempts=2)
    assert count_episodes(db, "success:true") and count_episodes(db, "success:false")
    assert reversals(db, "") == []


def test_a_loss_on_one_task_may_out_earn_a_win_on_another(db):
    tries = [("easy", True, 9), ("easy", False, 5), ("hard", True, 2), ("hard", False, 2)]
    add_episodes(
        db, [agent(task, won).model_copy(update={"total_reward": paid}) for task, won, paid in tries]
    )
    assert reversals(db, "") == []
    add_episodes(db, [agent("hard", False).model_copy(update={"total_reward": 3})])
    assert reversals(db, "") == [("chat", 1, (5, 3), (3, 2))]
    assert reversals(db, "-id:5") == []
