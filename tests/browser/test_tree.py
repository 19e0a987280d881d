"""Review takes a try once, shows its tree, and moves through that by key."""

import re

import pytest
from playwright.sync_api import expect

from rollbook.backend.review.labels import label_episodes
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.db import judgements
from rollbook.db.episodes.queries import get_episode
from rollbook.db.records import EnvSpec, Judgement, TaskSpec
from support.review_page import all_saved, notice, open_review
from support.trees import add, add_handoff, add_tree, ids


@pytest.fixture
def two_tries(db):
    assert [*add_tree(db, success=False), *add_handoff(db, success=True)] == [1, 2, 3, 4, 5, 6, 7]


def shows(page, episode_id):
    expect(page.locator(".rb-heading")).to_have_attribute("data-id", str(episode_id))
    expect(page.locator(".rb-part[aria-current]")).to_have_attribute("data-id", str(episode_id))
    expect(page.locator(".rb-position")).not_to_be_empty()


def keys(page, pressed):
    for key in pressed:
        page.keyboard.press(key)


def test_keys_go_through_a_tree_and_the_queue_takes_each_try_once(page, two_tries):
    open_review(page)
    shows(page, 5)
    expect(page.locator(".rb-matches")).to_have_text("7 episodes in 2 tries")
    expect(page.locator(".rb-item")).to_have_text([re.compile(r"#5.*\+1 part"), re.compile(r"#1.*\+2 parts")])
    keys(page, "j")
    shows(page, 1)
    expect(page.locator(".rb-kind")).to_have_text(
        ["Root #1", "↳ Side request #4", "Handoff #2", "↳ Sub-agent #3"]
    )
    keys(page, "]]]]")
    shows(page, 3)
    expect(notice(page)).to_contain_text("last part")
    expect(page.locator(".rb-stage")).to_contain_text("Find order 7.")
    expect(page).to_have_url(re.compile("episode=3"))
    page.reload()
    shows(page, 3)
    expect(page.locator(".rb-item")).to_have_count(2)
    keys(page, "[")
    shows(page, 2)
    keys(page, "k")
    shows(page, 5)
    page.get_by_role("link", name="Handoff #6").click()
    shows(page, 6)
    keys(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("Next part of this try")


def test_a_label_from_a_part_goes_to_the_try_and_a_mark_stays_with_the_part(page, db, two_tries):
    open_review(page, episode=6)
    shows(page, 6)
    keys(page, "mg")
    shows(page, 1)
    expect(notice(page)).to_have_text("#5 is good. That holds for the whole try, with its 1 part.")
    expect(page.locator(".rb-progress")).to_have_text("1 left to label")
    assert ids(db, "label:good") == [5, 6]
    assert [get_episode(db, n).marks for n in (5, 6)] == [{}, {0: "skip"}]
    keys(page, "z")
    shows(page, 6)
    expect(notice(page)).to_contain_text("Undid the label good")
    expect(page.locator(".rb-progress")).to_have_text("2 left to label")
    assert ids(db, "label:good") == []

    keys(page, "j]]bb")
    expect(page.locator(".rb-heading .rb-badge")).to_contain_text("bad")
    all_saved(page)
    assert ids(db, "label:bad") == [1, 2, 3]
    assert len(judgements.history(db, [1])[1]) == 1
    keys(page, "]")
    shows(page, 3)
    expect(page.locator(".rb-remarks .rb-chip.rb-bad")).to_have_count(1)


def test_a_list_of_parts_says_whose_they_are_and_follows_their_trys_label(page, db, two_tries):
    label_episodes(db, "unsure", ids=[3], reviewer="somebody")
    open_review(page, q="root:1")
    shows(page, 3)
    expect(page.locator(".rb-remarks")).to_contain_text("unsure (this part)")
    keys(page, "g")
    expect(notice(page)).to_contain_text("but for 1 part labelled apart")
    expect(page.locator(".rb-item")).to_have_text(
        [re.compile("subagent of #2.*unsure"), re.compile("handoff of #1.*good")]
    )


def test_answers_are_about_the_try_and_a_judges_step_opens_its_part(page, db, two_tries):
    questions = [Question(name=name, text=f"Is it {name}?") for name in ("polite", "right")]
    save_rubric(db, Rubric(name="tone", questions=questions))
    said = {"kind": "answer", "rubric": "tone@1", "question": "right", "value": "no", "step": 2}
    judgements.append_together(db, 5, [Judgement(**said, reviewer="llm:judge", source="model")])
    open_review(page, rubric="tone@1")
    shows(page, 5)
    keys(page, "1")
    page.get_by_role("button", name="step 3").click()
    shows(page, 6)
    expect(page.locator(".rb-position")).to_have_text("Step 2 of 2")
    expect(page.get_by_role("button", name="polite: yes")).to_be_visible()
    keys(page, "2")
    shows(page, 1)
    all_saved(page)
    assert ids(db, "answers-of:people answer.polite:yes answer.right:no") == [5, 6]


def test_a_transcript_tells_context_and_resent_copies_from_the_parts_own_turns(page, two_tries):
    open_review(page, episode=6)
    stage = page.locator(".rb-stage")
    expect(stage.locator(".rb-handed")).to_contain_text(["Refund order 7.", "transfer_to_billing"])
    expect(stage.locator(".rb-divider")).to_be_in_viewport()
    expect(stage.locator('[data-message="4"]')).to_contain_text(re.compile("Was offered only refund.*Sent"))
    stage.get_by_text("The client sent a reply back as: Shortened").click()
    expect(stage.locator(".rb-resent .rb-call")).to_be_visible()
    stage.get_by_text("Was sent 6 of the 7 messages above").click()
    expect(stage.locator('[data-message="7"]')).to_contain_text(re.compile("Not sent.*refund.*JSON schema"))


def test_two_tries_are_compared_with_the_turns_of_their_lines(page, two_tries):
    open_review(page)
    keys(page, "c")
    expect(page.locator(".rb-rival")).to_contain_text(["Refunded 30.", "Refunded 30."])
    expect(page.get_by_role("dialog")).to_contain_text("Rival 1 of 1.")


def test_acting_on_every_match_labels_each_try_once_and_deletes_it_whole(page, db, two_tries):
    kept = add(db, task="other")
    open_review(page, q="success:true")
    keys(page, "a")
    page.get_by_role("button", name="Label all good").click()
    expect(notice(page)).to_have_text("Gave 1 whole try your label good. Press z to undo.")
    keys(page, "a")
    page.get_by_role("button", name="Delete…").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 episode that the filter does not match")
    page.get_by_role("button", name="Delete 3 episodes").click()
    expect(notice(page)).to_have_text("Deleted 3 episodes.")
    assert ids(db, "") == [1, 2, 3, 4, kept]


def test_the_tree_of_a_running_try_grows_on_the_screen(page, db):
    add(db)
    root = add(db, status="running")
    open_review(page)
    expect(page.locator(".rb-tree")).to_be_hidden()
    part = add(db, parent=root, branch="handoff", status="running")
    expect(page.locator(".rb-part")).to_have_count(2)
    keys(page, "]")
    shows(page, part)


def test_what_a_command_printed_follows_its_conversation(page, db):
    output = {"answer": "<b>42</b>", "printed": "Thinking\n<b>42</b>", "exit_code": 3}
    add(db, env_spec=EnvSpec(name="quiz", task_set=TaskSpec(key="k")), meta={"command": output})
    open_review(page)
    expect(page.locator(".rb-aftermath")).to_contain_text("The command's answer · exit code 3<b>42</b>")
