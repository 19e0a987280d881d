"""A try is a tree: its working parts share one outcome, and it counts once."""

import random
from contextlib import suppress

import pytest

from rollbook import Book
from rollbook.backend.analysis.tools import finding_stats
from rollbook.backend.review.episodes import apply_return_rule
from rollbook.backend.review.labels import label_episodes, remove_model_labels
from rollbook.backend.review.replay import replay
from rollbook.backend.scoring.agreement import measure_agreement
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.episodes import queries
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import find_episodes, get_episode
from rollbook.db.episodes.scores import store_scores
from rollbook.db.episodes.success import apply_success_rule
from rollbook.db.errors import FilterError, RollbookError
from rollbook.db.records import WORKING_BRANCHES, Judgement, Message, Score
from rollbook.db.records.calls import calls_of
from rollbook.db.records.findings import findings_of
from rollbook.db.statistics.facets import facets
from rollbook.db.upkeep.integrity import out_of_step
from support.agents import agent, calls
from support.tools import rollbook
from support.trees import add, add_tree, ids

WON, LOST = [1, 2, 3], [5, 6, 7]


@pytest.fixture
def two_tries(db):
    add_tree(db, success=True, scores={"tone": Score(value=1)})
    add_tree(db, success=False)
    label_episodes(db, "good", ids=[1], reviewer="ann")
    yield
    assert out_of_step(db) == []


def label_as_model(db, episode_id, value):
    said = Judgement(kind="label", value=value, reviewer="llm:judge", source="model")
    judgements.append(db, said, ids=[episode_id])


def test_a_filter_on_the_outcome_selects_the_working_parts_and_no_side_request(db, two_tries):
    of_the_win = (
        "success:true -success:false outcome:solved return>=1 -return:0 score.tone:1 -score.tone:none rank:1 "
        "advantage>0 label:good -label:none labelled-by:ann"
    )
    of_the_loss = "-success:true outcome:unsolved return<1 score.tone:none rank:2 label:none -labelled-by:ann"
    expected = dict.fromkeys(of_the_win.split(), WON) | dict.fromkeys(of_the_loss.split(), LOST)
    expected |= dict.fromkeys(["solved:sometimes", "-label:bad", "sample:2", "sample:9"], WON + LOST)
    expected |= {where: [] for where in ("success:unknown", "outcome:unjudged", "rank:none", "return:none")}
    expected |= {
        "parent:none solved:sometimes": [1, 5],
        "branch:subagent sample:9": [3, 7],
        "branch:side sample:9": [4, 8],
        "try:3": [1, 2, 3, 4],
        "-try:4": [5, 6, 7, 8],
        "root:5": [6, 7],
        "try.tool:refund success:true": WON,
        "try.steps:5": WON + LOST,
    }
    assert {where: ids(db, where) for where in expected} == expected
    counts = {where: queries.count_episodes(db, where) for where in expected}
    assert counts == {where: len(found) for where, found in expected.items()}
    assert {tuple(ids(db, f"sample:1 sample-seed:{n}")) for n in range(12)} == {tuple(WON), tuple(LOST)}
    assert dict(facets(db, "")["label"]) == {"good": 3, "none": 3}
    with pytest.raises(FilterError, match="try:12"):
        ids(db, "try:first")


def test_a_part_is_read_with_its_roots_outcome(db, two_tries):
    part, side = get_episode(db, 3), get_episode(db, 4)
    assert (part.root, part.success, part.total_reward, part.label) == (1, True, 1, "good")
    assert (part.scores["tone"].value, replay(db, 3)["quality"]["rank"]) == (1, 1)
    assert (side.root, side.success, side.total_reward, side.label, side.scores) == (
        None,
        None,
        None,
        None,
        {},
    )
    [own] = find_episodes(db, "id:3", shared=False)
    assert (own.success, own.total_reward, own.scores) == (None, None, {})


def test_void_is_the_roots(db):
    void = add_tree(db, status="error", error="Down", fault="policy")
    root = add(db, success=True)
    broken = add(db, parent=root, branch="subagent", status="error", error="Down", fault="policy")
    assert ids(db, "outcome:void") == void[:3]
    assert ids(db, "outcome:solved") == [root, broken]


def test_a_parts_own_values_win_and_a_persons_label_beats_a_models(db):
    root = add(db, success=True)
    part = add(db, parent=root, branch="subagent", success=False)
    store_scores(db, [(root, "tone", Score(value=1)), (part, "tone", Score(value=0))])
    assert ids(db, "success:false return:0 score.tone:0") == [part]
    label_as_model(db, root, "unsure")
    label_as_model(db, part, "bad")
    assert get_episode(db, part).label == "bad"
    label_episodes(db, "good", ids=[root])
    assert get_episode(db, part).label == "good"
    label_episodes(db, "bad", ids=[part])
    assert [each.label for each in find_episodes(db)] == ["good", "bad"]
    assert label_episodes(db, "none", where="label:bad").episodes == 1
    assert [each.label for each in find_episodes(db)] == ["good", "good"]
    assert remove_model_labels(db, f"id:{part}").episodes == 2


def test_a_rule_judges_a_try_once_on_the_calls_of_all_its_parts(db, two_tries):
    lone = add(db, success=True)
    assert apply_success_rule(db, "tool:refund", "") == (2, 3, 0)
    assert (ids(db, "success:true"), ids(db, "success:false")) == (WON + LOST, [lone])
    delete_episodes(db, "id:6")
    assert ids(db, "success:false") == [5, 7, lone]
    assert apply_success_rule(db, None, "id:3,7").changed == 2
    assert ids(db, "success:true") == WON


def test_a_return_rule_leaves_a_part_its_roots_return(db, two_tries):
    assert apply_return_rule(db, "max", "").changed == 2
    store_scores(db, [(1, "tone", Score(value=0))], [(1, 0.25)])
    assert ids(db, "return:0.25") == WON


def test_a_try_counts_once_with_the_findings_of_its_parts(db, two_tries):
    assert label_episodes(db, "bad", where="tool:refund,look_up OR branch:side", reviewer="bob").episodes == 2
    assert queries.count_labels(db) == {"unsure": 1, "bad": 1}
    assert measure_agreement(db, "branch:handoff").patterns == {("bad", "good"): 1, ("bad",): 1}
    [failed] = finding_stats(db)
    assert (failed.kind, failed.found[True], failed.found[False]) == ("failed-call", 1, 1)
    assert ids(db, f"parent:none {failed.filter_of_tries}") == [1, 5]
    with Book(db.path) as book:
        [stats] = book.stats()
    assert (stats["episodes"], stats["success_rate"]) == (2, 0.5)


def test_a_conversation_that_goes_on_elsewhere_lacks_no_answer(db):
    root = add(db, last=" ")
    add(db, parent=root, branch="compaction")
    assert (ids(db, "finding:no-answer"), ids(db, "try.finding:no-answer")) == ([root], [])
    assert finding_stats(db) == []


def test_the_best_try_comes_first_with_its_parts_directly_after_it(db):
    long, short, lost = (add(db, success=success) for success in (True, True, False))
    parts = [add(db, parent=root, branch="subagent", task=f"other {root}") for root in (lost, short, long)]
    late = add(db, calls("refund"), parent=long, branch="handoff")
    label_episodes(db, "good", ids=[parts[0]])
    found = list(find_episodes(db, best_first=True))
    assert [each.id for each in found] == [short, parts[1], long, parts[2], late, lost, parts[0]]
    assert len({each.task_key for each in found}) == 1


def test_a_root_is_deleted_with_its_tree_and_the_command_says_so(db, tmp_path, two_tries):
    fork = add(db, parent=1, fork_step=0)
    done = rollbook(tmp_path, "delete", "--where", "id:1", "--yes")
    assert "3 more episodes" in done.stderr
    assert done.stdout == "Deleted 4 episodes.\n"
    assert ids(db, "") == [5, 6, 7, 8, fork]
    with pytest.raises(RollbookError, match="Nothing was deleted"):
        delete_episodes(db, "id:5", expected=1)


def test_a_part_is_deleted_alone_and_what_hung_from_it_stays_in_the_try(db, two_tries):
    later = add(db, parent=3, branch="compaction")
    assert delete_episodes(db, "id:2,3") == 2
    kept = get_episode(db, later)
    assert (kept.parent, kept.branch, kept.success) == (1, "subagent", True)


def test_a_resent_message_is_no_result_no_finding_and_no_search_hit(db):
    episode = agent(calls("refund", "Sent"))
    reply, result = episode.messages[1:3]
    copies = [
        reply.model_copy(update={"resent": True, "masked": True, "meta": {"finish_reason": "length"}}),
        result,
        Message(role="tool", tool_call_id=result.tool_call_id, content="zebra", failed=True, resent=True),
    ]
    episode.messages[2:3] = copies
    episode.steps[-1].message += 2
    assert [(call.tool, call.result) for call in calls_of(episode)] == [("refund", "Sent")]
    assert findings_of(episode, calls_of(episode)) == []
    add(db, messages=episode.messages, steps=episode.steps)
    assert (ids(db, "sent"), ids(db, "zebra")) == ([1], [])


def root_by_walking(links, episode_id):
    seen, at = set(), episode_id
    while links[at][1] in WORKING_BRANCHES and links[at][0] in links:
        if at in seen:
            return None
        seen.add(at)
        at = links[at][0]
    return None if at == episode_id else at


@pytest.mark.parametrize("seed", range(4))
def test_roots_and_what_they_share_stay_in_step_through_random_changes(db, seed):
    chance = random.Random(seed)

    def some():
        return chance.randint(1, 14)

    def link():
        return chance.choice([some(), some(), None]), chance.choice([*WORKING_BRANCHES, "side", None])

    def add_one():
        parent, branch = link()
        own = chance.choice([{}, {}, {"status": "running"}, {"success": chance.random() < 0.5}])
        add(db, calls("refund"), parent=parent, branch=branch, task=chance.choice("ab"), **own)

    writes = [
        *[add_one] * 3,
        *[lambda: db.change("UPDATE episode SET parent = ?, branch = ? WHERE id = ?", *link(), some())] * 3,
        lambda: label_episodes(db, chance.choice(["good", "bad", "none"]), ids=[some()]),
        lambda: label_as_model(db, some(), "unsure"),
        lambda: apply_success_rule(db, chance.choice([None, "steps>2", "return>0"]), f"id:{some()}"),
        lambda: delete_episodes(db, f"id:{some()}"),
    ]
    for _ in range(60):
        with suppress(RollbookError):  # The episode may be missing or running.
            chance.choice(writes)()
        rows = db.rows("SELECT id, parent, branch, root FROM episode")
        links = {row.id: (row.parent, row.branch) for row in rows}
        assert {row.id: row.root for row in rows} == {each: root_by_walking(links, each) for each in links}
        assert out_of_step(db) == []


def test_an_export_and_import_leave_shared_values_shared(db, tmp_path, two_tries):
    with Book(db.path) as book, Book(tmp_path / "other.db") as other:
        book.export(tmp_path / "all.jsonl", format="rollbook", where="")
        other.import_file(tmp_path / "all.jsonl")
    with Database(tmp_path / "other.db") as copy:
        for shared in (True, False):
            before, after = (
                [
                    (e.root, e.success, e.total_reward, e.label, e.scores)
                    for e in find_episodes(each, shared=shared)
                ]
                for each in (db, copy)
            )
            assert after == before
