"""Judges and graders score a try once, on the own turns of its line."""

import pytest

from rollbook import Book
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring.causes import sample_losses
from rollbook.backend.scoring.judge import Judge, Labelling
from rollbook.db.episodes.branches import get_try
from rollbook.db.episodes.queries import get_episode
from rollbook.db.records.calls import calls_of
from support.agents import calls
from support.models import scripted_model
from support.trees import add, add_handoff, add_tree, ids

GOOD = '<answer>{"reason": "It is sound.", "label": "good"}</answer>'


@pytest.fixture
def handed_over(db):
    return add_handoff(db, success=False, reference="Refunded 30.")


def test_the_whole_try_has_each_turn_once_and_ends_with_the_last_parts_answer(db, handed_over):
    whole = get_try(db, 1).whole()
    assert [(said.role, said.content) for said in whole.messages] == [
        ("system", "You sort requests."),
        ("user", "Refund order 7."),
        ("assistant", ""),
        ("tool", "Now with billing"),
        ("system", "You handle billing."),
        ("assistant", ""),
        ("tool", "Sent"),
        ("assistant", "Refunded 30."),
    ]
    assert [(call.tool, call.result) for call in calls_of(whole)] == [
        ("transfer_to_billing", "Now with billing"),
        ("refund", "Sent"),
    ]
    assert [(step.message, step.reward) for step in whole.steps] == [(2, None), (5, None), (7, 0)]


def test_a_line_follows_its_parents_and_leaves_out_what_goes_on_from_a_subagent(db):
    last = add(db, prompt="Summary 2", last="Third", parent=3, branch="compaction")
    root = add(db, last="First")
    middle = add(db, prompt="Summary 1", last="Second", parent=root, branch="compaction")
    aide = add(db, last="Aside", parent=middle, branch="subagent")
    later = add(db, last="Aside again", parent=aide, branch="compaction")
    tried = get_try(db, root)
    said = [message.content for message in tried.whole().messages]
    assert said == ["Refund order 7.", "First", "Summary 1", "Second", "Summary 2", "Third"]
    assert (last, [part.id for part in tried.delegated()]) == (1, [aide, later])


@pytest.mark.parametrize("where", ["", "branch:handoff", "success:false"])
def test_a_judge_is_asked_once_and_its_label_holds_for_the_try(db, handed_over, where):
    with scripted_model(GOOD) as model:
        judge = Judge(model="llm:tiny", settings=ModelSettings(base_url=model.url))
        for _ in range(2):
            Labelling(db, judge, "Be strict.", where).run()
    [request] = model.requests
    shown = request["messages"][-1]["content"]
    assert [shown.count(text) for text in ("Refund order 7.", "[call] refund", "Shortened")] == [1, 1, 0]
    assert ids(db, "label:good") == [1, 2]


def test_a_grader_reads_the_last_parts_answer(db, handed_over):
    with Book(db.path) as book:
        book.grade("exact", "", score="right")
    assert ids(db, "score.right:1") == [1, 2]
    assert db.values("SELECT episode FROM score") == [1]


def test_a_call_of_a_subagent_counts_for_its_try(db):
    root = add(db, reference={"actions": [{"name": "refund", "arguments": {}}]})
    add(db, calls("refund"), parent=root, branch="subagent")
    with Book(db.path) as book:
        book.grade("calls", "")
    assert get_episode(db, root).scores["calls"].value == 1


def test_the_causes_of_losses_are_read_from_whole_tries(db):
    add_tree(db, success=False)
    losses = sample_losses(db, "")
    assert (losses.total, list(losses.sample)) == (1, [1])
    assert "Refunded 30." in losses.sample[1].material
