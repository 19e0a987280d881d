"""Finding the step that lost an episode, and what exports make of it."""

import json
import random

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.analysis.decisive import Search, most_branches
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.envs.shop.policies import Skill, reply
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.compare import pick
from rollbook.backend.review.replay import replay
from rollbook.backend.tasks.built_in import SHOP_TOOLS
from rollbook.db import judgements
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.episodes.repairs import StoredBranch
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement, Message, ToolCall
from rollbook.db.statistics import tallies
from support.agents import agent
from support.faults import planted_step
from support.models import completion, scripted_model
from support.templates import needs
from support.tools import play, rollbook

PLANTER, FLAWLESS, ERRING = (f"python:support.faults:{name}" for name in ("planter", "flawless", "erring"))


@pytest.fixture
def book(db):
    with Book(db.path) as opened:
        yield opened


def lose(db, episodes=1):
    rollbook(db.path.parent, "run", "shop", "--policy", PLANTER, "--episodes", episodes)
    return list(find_episodes(db))


def weights(db, where, **options):
    rows = Export(db, where, "openai", **options).rows()
    return [
        [said.get("weight", 1) for said in row["messages"] if said["role"] == "assistant"] for row in rows
    ]


@pytest.mark.parametrize(("policy", "least"), [(FLAWLESS, 0.95), (ERRING, 0.8)])
def test_planted_faults_are_found_with_few_branches(db, book, policy, least):
    lost = lose(db, 30)
    found = book.repair("", policy)
    exact = [replay(db, each.id)["decisive_step"] == planted_step(each) for each in lost]
    assert len({planted_step(each) for each in lost}) > 4
    assert sum(exact) >= least * 30
    assert found.branches == count_episodes(db, "has:parent") <= 4 * sum(len(each.steps) for each in lost) / 2


@pytest.mark.parametrize("turns", [1, 2, 7, 100, 1000])
def test_the_search_keeps_its_budget_and_finds_any_step_of_a_long_episode(turns):
    for decisive in {None, 0, turns - 1, random.Random(turns).randrange(turns)}:
        played = []
        while (step := (search := Search(range(turns), played, 4)).next_step()) is not None:
            won = decisive is not None and step <= decisive
            played.append(StoredBranch(len(played) + 1, "p", 1, step, step, won, False, 4))
        assert (search.step, bool(search.repair)) == (decisive, decisive is not None)
        assert len(played) <= most_branches(turns, 4)


def test_a_repair_gives_a_won_episode_a_pair_and_a_mask_and_a_reviewers_mark_wins(db, book):
    lost = next(each for each in lose(db, 8) if 1 < planted_step(each) < len(each.steps) - 1)
    where, step = f"id:{lost.id}", planted_step(lost)
    won = get_episode(db, book.repair(where, FLAWLESS).diagnosed[lost.id].repair)
    assert (won.success, won.parent, won.fork_step, won.family) == (True, lost.id, step, lost.family)
    assert weights(db, "success:true") == weights(db, "success:true", steps="sound") == [[1] * len(won.steps)]

    [pair] = Export(db, "has:fork,parent", "dpo").rows()
    assert (
        [pair] == list(Export(db, where, "dpo", steps="sound").rows()) == list(Export(db, "", "dpo").rows())
    )
    [whole] = Export(db, where).rows()
    assert pair["prompt"] + pair["rejected"] == whole["messages"][: lost.steps[step].message + 1]
    assert pair["chosen"] != pair["rejected"]

    assert weights(db, where) == [[1] * len(lost.steps)]
    assert weights(db, where, steps="sound") == [[1] * step]
    for value, at in (("keep", step), ("skip", 0)):
        judgements.append(db, Judgement(kind="mark", value=value, step=at, reviewer="r"), ids=[lost.id])
    assert weights(db, where, steps="sound") == [[0] + [1] * step]
    assert weights(db, "success:true")[0][:2] == [0, 1]
    with pytest.raises(RollbookError, match="No matching episode gives a row"):
        Export(db, "has:fork,parent", "dpo").check()


def test_branches_enter_no_mean_rating_or_pass_rate(db, book):
    for policy in ("scripted-hasty", "scripted-careful"):
        rollbook(db.path.parent, "run", "shop", "--policy", policy, "--episodes", 12)

    def figures():
        means = {key: (tally.scored, tally.mean) for key, tally in tallies.by_policy(db).items()}
        return means, book.stats(by="policy"), rollbook(db.path.parent, "ratings").stdout

    before = figures()
    assert book.repair("", "scripted-careful").branches > 5
    won = next(find_episodes(db, "branch:repair"))
    pick(db, won.id, won.parent, 1, "r", "batch")
    assert figures() == before


@pytest.mark.parametrize("name", sorted(set(WRITERS.names()) - {"rollbook", "kto"}))
def test_lucky_wins_at_blackjack_enter_no_export_unless_asked_for(db, book, name):
    play(db, policy="optimal", episodes=40)
    found = book.repair("", "random")
    lucky = [each for each in found.diagnosed.values() if each.repair]
    assert lucky and all("may be hindsight" in each.said for each in lucky)
    job = Export(db, "has:fork,parent", name, **needs(name))
    if name in ("dpo", "ragen"):
        with pytest.raises(RollbookError, match="hindsight"):
            job.check()
    else:
        assert set(job.check().sources) == {("blackjack", "optimal")}
    asked = Export(db, "has:fork,parent", name, hindsight=True, **needs(name)).check()
    assert asked.sources["blackjack", "random"] == len(lucky)


def test_lucky_wins_mask_no_step(db, book):
    play(db, policy="optimal", episodes=60)
    play(db, policy="random", episodes=300)
    before = weights(db, "run:1", steps="sound")
    book.repair("run:1", "random")
    assert count_episodes(db, "has:repair") > 0
    assert (
        weights(db, "run:1", steps="sound") == before != weights(db, "run:1", steps="sound", hindsight=True)
    )
    assert {replay(db, each.id)["decisive_step"] for each in find_episodes(db, "run:1")} == {None}


def test_a_policy_that_cannot_win_says_so(db):
    lose(db)
    said = rollbook(db.path.parent, "repair", "--policy", PLANTER).stdout
    assert "Episode 1: planter cannot win from the start either: it won 0 of 4 from there." in said
    assert json.loads(rollbook(db.path.parent, "show", 1, "--json").stdout)["decisive_step"] is None


def test_a_job_shows_its_budget_stops_there_and_resumes_to_the_same_end(db, tmp_path):
    lose(db, 3)
    command = (tmp_path, "repair", "--policy", FLAWLESS)
    assert "3 lost episodes. That takes at most" in rollbook(*command, "--check").stderr
    assert "The budget of 2 branches is spent." in rollbook(*command, "--max-branches", 2, code=1).stderr
    assert (count_episodes(db, "has:parent"), replay(db, 1)["repair"]["verdict"]) == (2, "unfinished")
    assert "3 repaired" in rollbook(*command).stdout
    assert "Played 0 branches. Episodes: 3 repaired." in rollbook(*command).stdout

    (other := tmp_path / "other").mkdir()
    rollbook(other, "run", "shop", "--policy", PLANTER, "--episodes", 3)
    played = count_episodes(db, "has:parent")
    assert f"Played {played} branches." in rollbook(other, *command[1:]).stdout


def test_a_model_plays_on_from_the_very_conversation_and_its_faults_are_no_losses(db, book):
    [lost] = lose(db)

    def answer(request):
        said = [
            Message(
                role=each["role"],
                content=each["content"] or "",
                tool_call_id=each.get("tool_call_id", ""),
                tool_calls=[
                    ToolCall(
                        id=c["id"],
                        name=c["function"]["name"],
                        arguments=json.loads(c["function"]["arguments"]),
                    )
                    for c in each.get("tool_calls", [])
                ],
            )
            for each in request["messages"]
        ]
        made = reply(Skill(), 0, said)
        return completion(made.content, calls=[(call.name, call.arguments) for call in made.tool_calls])

    with scripted_model((400, {"error": {"message": "No."}})) as model:
        broken = book.repair("id:1", "llm:broken", base_url=model.url)
    assert ("HTTP 400" in broken.troubles[1], broken.diagnosed, count_episodes(db)) == (True, {}, 1)
    with scripted_model(answer) as model:
        won = get_episode(db, book.repair("id:1", "llm:good", base_url=model.url).diagnosed[1].repair)
    shared = won.steps[won.fork_step].message
    assert (won.policy, won.messages[:shared]) == ("llm:good", lost.messages[:shared])
    assert replay(db, 1)["repair"]["policy"] == "llm:good"


def test_nothing_is_stored_where_there_is_no_environment_or_it_does_not_reproduce(db, book, monkeypatch):
    play(db, policy="optimal", episodes=6)
    add_episodes(db, [agent(success=False)])
    reset = Blackjack.reset
    monkeypatch.setattr(Blackjack, "reset", lambda self, seed=None, **_: reset(self, seed + 99))
    found = book.repair("success:false", "random")
    assert (found.diagnosed, count_episodes(db, "has:parent")) == ({}, 0)
    assert found.skipped.keys() == {
        "its environment does not reproduce it",
        "it is a chat with no environment",
    }


def test_a_users_own_tools_are_called_only_once_they_agree(db, book, tmp_path, monkeypatch):
    sent = tmp_path / "sent.txt"
    (tmp_path / "mail_tools.py").write_text(
        f'def send(to: str) -> str:\n    """Send a mail."""\n    with open({str(sent)!r}, "a") as file:\n'
        '        print(to, file=file)\n    return "Sent"\n'
    )
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"prompt": "Mail, then say 7.", "answer": "7"}))
    monkeypatch.syspath_prepend(tmp_path)
    with scripted_model(completion(calls=[("send", {"to": "a"})]), "8", "7") as model:
        player = ("--policy", "llm:m", "--base-url", model.url)
        rollbook(tmp_path, "run", "tasks.jsonl", "--tools", "mail_tools", "--grader", "number", *player)
        with pytest.raises(RollbookError, match="calls the tools of mail_tools again"):
            book.repair("", "llm:m", base_url=model.url)
        assert "--yes" in rollbook(tmp_path, "repair", *player, code=1, env={}).stderr
        assert (sent.read_text(), len(model.requests)) == ("a\n", 2)
        assert "Step 2 lost it" in rollbook(tmp_path, "repair", *player, "--yes").stdout
    assert sent.read_text().count("a") > 1


def test_a_branch_wins_by_its_parents_success_rule(db, book):
    lose(db)
    book.apply_success_rule("return>5")
    assert book.repair("", FLAWLESS).diagnosed[1].verdict == "unwinnable"


def test_a_repair_survives_the_rollbook_format_and_goes_with_its_branches(db, book, tmp_path):
    [lost] = lose(db)
    book.repair("", FLAWLESS)
    book.export(tmp_path / "all.jsonl", "", format="rollbook")
    with Book(tmp_path / "copy.db") as copy:
        copy.import_file(tmp_path / "all.jsonl")
    shown = json.loads(rollbook(tmp_path, "show", 1, "--json", "--db", "copy.db").stdout)
    assert (shown["decisive_step"], shown["repair"]) == (planted_step(lost), replay(db, 1)["repair"])
    rollbook(tmp_path, "delete", "--where", "parent:1", "--yes")
    assert replay(db, 1)["decisive_step"] is None


@pytest.mark.parametrize("wrong", [["1", "3"], ["1"]], ids=["a wrong second call", "no second call"])
def test_the_calls_of_one_turn_are_repaired_and_paired_together(db, book, tmp_path, wrong):
    def player(sums):
        def speak(request):
            results = [each["content"] for each in request["messages"] if each["role"] == "tool"]
            return (
                results[-1] if results else completion(calls=[("calculate", {"expression": s}) for s in sums])
            )

        return scripted_model(speak)

    (tmp_path / "tasks.jsonl").write_text(json.dumps({"prompt": "Which?", "answer": "2"}))
    with player(wrong) as model:
        tasks = ("tasks.jsonl", "--tools", SHOP_TOOLS, "--grader", "number")
        rollbook(tmp_path, "run", *tasks, "--policy", "llm:weak", "--base-url", model.url)
    with player(["1", "2"]) as model:
        assert book.repair("", "llm:good", base_url=model.url).diagnosed[1].step == 0
    [pair] = Export(db, "", "dpo").rows()
    assert [len(pair[side][0]["tool_calls"]) for side in ("chosen", "rejected")] == [2, len(wrong)]
    assert pair["prompt"][-1]["content"] == "Which?"
