import json
import logging
import random

import pytest

from rollbook import RollbookError, SpecialistFinetuner, SpecialistMemory, SpecialistRegistry
from rollbook.backend.review.labels import label_episodes
from rollbook.backend.specialists.finetuner import summary
from rollbook.backend.specialists.trial import weigh
from rollbook.db.episodes.queries import count_episodes, find_episodes
from support.models import scripted_model
from support.specialists import player_and_proposer
from support.tools import play, rollbook


def played_by(db, url, prompt):
    registry = SpecialistRegistry(db.path, model="tiny", base_url=url)
    registry.add("cards", prompt, role="Plays cards")
    play(db, policy="specialist:cards", episodes=20, model={"base_url": url, "model": "tiny"})
    return registry, SpecialistMemory(registry)


@pytest.mark.parametrize(
    ("old", "new", "status"), [("reckless", "careful", "promoted"), ("careful", "reckless", "rejected")]
)
def test_a_better_prompt_is_promoted_and_a_worse_one_is_kept_as_rejected(db, old, new, status):
    with scripted_model(player_and_proposer(new)) as model:
        registry, memory = played_by(db, model.url, old)
        label_episodes(db, "bad", where="", note="Hits too often")
        assert SpecialistFinetuner(seed=0).improve_all(registry, memory) == (status == "promoted")
    proposal = registry.versions("cards")[-1]
    assert (proposal.text, proposal.status, len(proposal.evidence["rewards"])) == (new, status, 30)
    assert registry.get("cards").prompt == "careful"
    assert len(memory.entries("cards")) == (0 if status == "promoted" else 20)

    [shown] = [
        json.loads(r["messages"][1]["content"])
        for r in model.requests
        if "<prompt>" in r["messages"][0]["content"]
    ]
    assert [episode["notes"] for episode in shown["episodes"]] == [["Hits too often"]] * 8
    before, after = (list(find_episodes(db, f"trial:2 version:{version}")) for version in ("v1", "v2"))
    assert [episode.instance for episode in before] == [episode.instance for episode in after]
    seen = {episode["conversation"][0] for episode in shown["episodes"]}
    assert not seen & {f"user: {episode.messages[1].content}" for episode in after}


def test_a_trial_of_errors_gives_their_cause(db):
    with scripted_model(player_and_proposer("careful")) as proposer:
        broken = []
        with scripted_model(lambda _: (400, "too long") if broken else "<answer>Hit</answer>") as player:
            registry, memory = played_by(db, player.url, "reckless")
            broken.append(True)
            finetuner = SpecialistFinetuner(model="tiny", base_url=proposer.url, tasks=5)
            finetuner.improve_all(registry, memory)
    assert "10 of them with: The endpoint refused the request (HTTP 400: too long)" in str(
        finetuner.outcomes[0]
    )


def remembering(db, url, rewards):
    registry = SpecialistRegistry(db.path, model="tiny", base_url=url)
    registry.add("writer", "Write.")
    memory = SpecialistMemory(registry)
    for number, reward in enumerate(rewards):
        memory.record("writer", f"task {number}", "output", reward)
    return registry, memory


def test_an_equally_good_prompt_is_promoted_in_about_5_percent_of_trials(db):
    noise = random.Random(0)
    with scripted_model("<prompt>Write well.</prompt>") as model:
        registry, memory = remembering(db, model.url, [0.5] * 10)
        promoted = 0
        for seed in range(200):
            finetuner = SpecialistFinetuner(
                trial=lambda name, prompt, task: task % 7 + noise.random(), seed=seed
            )
            promoted += finetuner.improve_all(registry, memory)
            registry.activate("writer", 1)
    assert len(registry.versions("writer")) == 201
    assert 2 <= promoted <= 14


def test_the_remembered_mean_of_uniform_rewards_stays_near_a_half(db):
    chance = random.Random(0)
    _, memory = remembering(db, None, [chance.random() for _ in range(1000)])
    assert memory.mean_reward("writer") == pytest.approx(0.5, abs=0.05)


def test_failures_count_against_a_specialist(db):
    assert remembering(db, None, [1, None, 1, None])[1].mean_reward("writer") == 0.5


@pytest.mark.parametrize(
    ("rewards", "options", "said"),
    [
        ([0] * 9, {}, "skipped, it has 9 of the 10"),
        ([0.8] * 10, {}, "skipped, its mean reward of 0.80"),
        ([0] * 10, {}, "pass a `trial`"),
        ([0] * 10, {"max_calls": 60, "trial": max}, "more than the budget"),
        ([0] * 10, {"trial": lambda *_: 1 / 0}, "undecided: ZeroDivisionError"),
    ],
)
def test_a_pass_that_changes_nothing_says_why(db, caplog, rewards, options, said):
    caplog.set_level(logging.INFO, "rollbook")
    with scripted_model("<prompt>A new prompt</prompt>") as model:
        assert SpecialistFinetuner(**options).improve_all(*remembering(db, model.url, rewards)) == 0
    assert said in caplog.text


def test_the_budget_ends_a_trial_with_no_promotion(db):
    with scripted_model(player_and_proposer("careful")) as model:
        registry, memory = played_by(db, model.url, "reckless")
        before = len(model.requests)
        assert SpecialistFinetuner(max_calls=62, seed=0).improve_all(registry, memory) == 0
    assert (len(model.requests) - before, registry.versions("cards")[-1].status) == (62, "undecided")


def test_with_no_model_it_says_so(db, tmp_path):
    with pytest.raises(RollbookError, match="No model is configured"):
        SpecialistFinetuner().improve_all(*remembering(db, None, []))
    assert "No model is configured" in rollbook(tmp_path, "improve", code=1).stderr


def test_the_commands_create_play_improve_and_roll_back(db, tmp_path):
    with scripted_model(player_and_proposer("careful")) as model:
        endpoint = ["--model", "tiny", "--base-url", model.url]
        rollbook(tmp_path, "specialist", "cards", "--prompt", "reckless")
        rollbook(tmp_path, "run", "blackjack", "--policy", "specialist:cards", *endpoint)
        assert "cards: promoted" in rollbook(tmp_path, "improve", "--tasks", 60, *endpoint).stdout
    assert count_episodes(db, "run:1 version:v1") == 10
    assert "reckless" in rollbook(tmp_path, "specialist", "cards", "--activate", 1).stdout


@pytest.fixture
def two_models():
    """The specialist's own endpoint, and the proposer's."""
    with (
        scripted_model(player_and_proposer("wrong")) as own,
        scripted_model(player_and_proposer("careful")) as other,
    ):
        yield own, other


def played_at(db, own, **settings):
    registry = SpecialistRegistry(db.path)
    registry.add("cards", "reckless")
    play(db, policy="specialist:cards", model={"base_url": own.url, "model": "tiny", **settings})
    own.requests.clear()
    own.keys.clear()
    return registry, SpecialistMemory(registry)


def proposing(other, **options):
    return SpecialistFinetuner(model="vast", base_url=other.url, tasks=5, seed=0, **options)


def test_the_specialists_own_model_plays_the_trial_and_the_evidence_names_both(db, two_models, monkeypatch):
    own, other = two_models
    monkeypatch.setenv("OWN_KEY", "own-secret")
    monkeypatch.setenv("OPENAI_API_KEY", "other-secret")
    registry, memory = played_at(db, own, key_variable="OWN_KEY", sampling={"temperature": 0.3}, retries=1)
    proposing(other, api_key_env="OPENAI_API_KEY").improve_all(registry, memory)
    assert ([request["model"] for request in other.requests], other.keys) == (
        ["vast"],
        ["Bearer other-secret"],
    )
    assert {(request["model"], request["temperature"]) for request in own.requests} == {("tiny", 0.3)}
    assert set(own.keys) == {"Bearer own-secret"}
    first, *_, last = find_episodes(db)
    assert (last.trial, last.policy_spec.settings) == (2, first.policy_spec.settings)
    evidence = registry.versions("cards")[-1].evidence
    assert evidence["player"] == {"model": "tiny", "base_url": own.url, "sampling": {"temperature": 0.3}}
    assert summary(evidence).endswith("proposed by vast and played by tiny")


def test_the_largest_rewards_are_weighed_like_any_others():
    evidence = weigh([(-1.7e308, 1.7e308)] * 10)
    assert evidence["p"] == weigh([(-1, 1)] * 10)["p"] < 0.01
    assert summary(evidence).startswith("scored 1.70e+308 against -1.70e+308")


def test_evidence_that_names_no_model_is_still_summarised():
    evidence = {"tasks": 30, "old": 0.1, "new": 0.5, "p": 0.01}
    assert summary(evidence) == "scored 0.50 against 0.10 on 30 fresh tasks (p = 0.01)"


def test_one_budget_covers_the_proposer_and_the_player(db, two_models):
    own, other = two_models
    registry, memory = played_at(db, own)
    proposing(other, max_calls=11).improve_all(registry, memory)
    proposal = registry.versions("cards")[-1]
    assert (len(other.requests), len(own.requests), proposal.status) == (1, 10, "undecided")
    assert proposal.evidence["player"]["model"] == "tiny"


@pytest.mark.parametrize("played_with", [None, "OPENAI_API_KEY"])
def test_the_proposers_key_is_not_sent_to_the_player(db, two_models, monkeypatch, played_with):
    own, other = two_models
    monkeypatch.setenv("OPENAI_API_KEY", "other-secret")
    registry, memory = played_at(db, own, key_variable=played_with)
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    proposing(other).improve_all(registry, memory)
    assert (set(own.keys), other.keys) == ({None}, ["Bearer other-secret"])


@pytest.mark.parametrize("said", ["OWN_KEY, which is not set", "only the servers that its operator listed"])
def test_a_player_without_its_key_or_off_the_allow_list_fails_before_any_call(
    db, two_models, monkeypatch, said
):
    own, other = two_models
    monkeypatch.setenv("OWN_KEY", "own-secret")
    registry, memory = played_at(db, own, key_variable="OWN_KEY")
    if "OWN_KEY" in said:
        monkeypatch.delenv("OWN_KEY")
    else:
        monkeypatch.setenv("ROLLBOOK_ALLOWED_URLS", other.url)
        monkeypatch.setenv("_ROLLBOOK_SHARED", "1")
    finetuner = proposing(other)
    finetuner.improve_all(registry, memory)
    assert said in finetuner.outcomes[0].reason
    assert (own.requests, other.requests, len(registry.versions("cards"))) == ([], [], 1)


@pytest.mark.parametrize(
    "reply",
    ["I cannot help with that", "I will put nothing between <prompt> and </prompt>.", "<prompt>Half of"],
)
def test_a_reply_with_no_prompt_makes_no_version_and_gets_no_trial(db, reply):
    tried = []
    with scripted_model(reply) as model:
        registry, memory = remembering(db, model.url, [0] * 10)
        finetuner = SpecialistFinetuner(trial=lambda *asked: tried.append(asked) or 0)
        finetuner.improve_all(registry, memory)
    assert (len(registry.versions("writer")), tried, finetuner.outcomes[0].status) == (1, [], "failed")
    assert reply in finetuner.outcomes[0].reason
