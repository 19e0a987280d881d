"""Labels, marks, notes and undo on the Review page: where they land, and what is said of them."""

from playwright.sync_api import expect

from rollbook.backend.exporting.export import Export
from rollbook.backend.review.labels import label_episodes, record
from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.judgements import history
from rollbook.db.records import Judgement
from support.chats import answer, chat, user
from support.hands import box, press, type_in
from support.review_page import all_saved, notice, on_screen, open_review
from support.tools import make_episode, play


def long_chat(turns=10):
    said = [
        each for n in range(1, turns + 1) for each in (user("More.\n" * 6), answer(f"Answer number {n}."))
    ]
    episode = chat(*said)
    for step in episode.steps:
        step.observation = None
    return episode.model_copy(update={"final_observation": None})


def judged_by_a_model(db, where):
    record(db, Judgement(kind="label", value="good", reviewer="llm:tiny", source="model"), where=where)


def test_enter_leaves_the_reviewer_box(page, db):
    play(db)
    open_review(page)
    type_in(page, "Reviewer", "first\ng")
    expect(box(page, "Reviewer")).to_have_value("first")
    all_saved(page)
    assert count_episodes(db, "reviewer:first label:good") == 1


def test_each_tab_labels_under_its_own_name(page, db):
    play(db)
    tabs = {"first": page, "second": page.context.new_page()}
    for name, tab in tabs.items():
        open_review(tab)
        type_in(tab, "Reviewer", name)
        tab.keyboard.press("Escape")
    page.reload()
    expect(page.locator(".rb-position")).not_to_be_empty()
    for tab, key in zip(tabs.values(), "gb", strict=True):
        tab.keyboard.press(key)
        all_saved(tab)
    assert [(said.reviewer, said.value) for said in history(db, [10])[10]] == [
        ("first", "good"),
        ("second", "bad"),
    ]


def test_a_mark_goes_on_the_message_that_was_clicked_and_shows_there(page, db):
    add_episodes(db, [long_chat()])
    open_review(page)
    seventh = page.locator(".rb-assistant", has_text="Answer number 7.")
    seventh.click()
    place = seventh.bounding_box()
    page.keyboard.press("m")
    all_saved(page)
    assert get_episode(db, 1).marks == {6: "skip"}
    expect(seventh).to_contain_text("skipped")
    expect(page.locator(".rb-message", has_text="skipped")).to_have_count(1)
    assert seventh.bounding_box()["y"] == place["y"]


def test_marking_twice_leaves_no_mark_and_a_kept_step_shows(page, db):
    add_episodes(db, [long_chat(2)])
    open_review(page)
    page.keyboard.type("mm")
    all_saved(page)
    assert count_episodes(db, "has:mark") == 0
    page.keyboard.press("s")
    expect(notice(page)).to_have_text("Step 1 of #1 is kept for training, whatever the estimate.")
    expect(page.locator(".rb-steps")).to_contain_text("kept")
    assert get_episode(db, 1).marks == {0: "keep"}


def test_a_mark_that_is_on_its_way_is_not_called_saved(page, db):
    add_episodes(db, [long_chat(2)])
    open_review(page)
    all_saved(page)
    with db.write():
        page.keyboard.press("m")
        assert page.locator(".rb-saving").inner_text() == "Saving…"
    all_saved(page)
    assert count_episodes(db, "has:mark") == 1


def test_a_label_is_reported_as_it_came_out(page, db):
    play(db, episodes=2)
    label_episodes(db, "bad", ids=[2], reviewer="other")
    open_review(page)
    page.keyboard.press("g")
    expect(notice(page)).to_have_text("You said good, but #2 is unsure: other says bad.")


def test_a_models_label_is_reported_as_staying_and_can_be_removed(page, db):
    play(db, episodes=3)
    judged_by_a_model(db, "")
    open_review(page)
    page.keyboard.press("x")
    expect(notice(page)).to_contain_text("is still good: llm:tiny says good")
    press(page, "Remove the label of llm:tiny")
    expect(notice(page)).to_have_text("Removed the label of llm:tiny. #3 is unlabelled.")
    page.keyboard.press("a")
    press(page, "Remove models' labels")
    expect(notice(page)).to_contain_text("Removed models' labels from 2 episodes.")
    assert count_episodes(db, "label:none") == 3
    page.keyboard.press("z")
    expect(notice(page)).to_have_text("Undid the removal of models' labels on 2 episodes.")
    assert count_episodes(db, "label:good") == 2


def test_a_refused_bulk_tag_is_reported_as_refused(page, db):
    play(db)
    open_review(page)
    page.keyboard.press("a")
    type_in(page, "Tag for all", "needs review\n")
    expect(page.get_by_role("dialog")).to_contain_text("A tag is one word")
    expect(box(page, "Tag for all")).to_have_value("needs review")
    expect(page.get_by_text("Gave")).to_have_count(0)


def test_a_bulk_tag_is_stored_without_its_hash(page, db):
    play(db)
    open_review(page)
    page.keyboard.press("a")
    type_in(page, "Tag for all", "#gold\n")
    expect(page.locator(".rb-remarks bdi.rb-chip")).to_have_text("#gold")
    assert {said.value for said in history(db, [1])[1]} == {"gold"}


def test_a_bulk_label_gives_the_servers_count_and_spares_what_came_later(page, db):
    play(db)
    open_review(page, q="label:none")
    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_contain_text("All 10 episodes")
    label_episodes(db, "bad", where="id<=5", reviewer="other")
    play(db, episodes=3)
    press(page, "Label all good")
    expect(notice(page)).to_contain_text("Gave 5 episodes")
    assert count_episodes(db, "label:good") == 5


def test_undo_works_after_a_reload_and_in_another_tab(new_page, db):
    play(db, episodes=60)
    open_review(page := new_page(), q="seed<25")
    page.keyboard.type("ga")
    expect(page.get_by_role("dialog")).to_contain_text("All 25 episodes")
    press(page, "Label all bad")
    expect(notice(page)).to_contain_text("Press z to undo")
    assert count_episodes(db, "label:bad") == 25
    open_review(page, q="seed<25")
    page.keyboard.press("z")
    expect(notice(page)).to_have_text("Undid the label bad on 25 episodes.")
    expect(page.get_by_text("24 left to label")).to_be_visible()

    open_review(other := new_page())
    other.keyboard.press("z")
    expect(notice(other)).to_have_text("Undid the label good on episode 25.")
    assert (on_screen(other), count_episodes(db, "label:none")) == (25, 60)
    other.keyboard.press("z")
    expect(notice(other)).to_have_text("tester has nothing to undo.")


def test_compare_shows_the_pick_and_an_undo_brings_the_earlier_one_back(page, db):
    def chosen():
        all_saved(page)
        return next(Export(db, "", "dpo").rows())["chosen"][0]["content"]

    def compare():
        open_review(page)
        page.keyboard.press("c")
        expect(page.locator(".rb-differs")).to_have_text(["≠ 2. no", "≠ 2. yes"])

    both = [chat(user("1"), answer("same"), user("2"), answer(text), instance="x") for text in ("yes", "no")]
    add_episodes(db, both)
    for key, better in (("2", "yes"), ("1", "no")):
        compare()
        page.keyboard.press(key)
        assert chosen() == better
    page.keyboard.press("z")
    assert chosen() == "yes"
    compare()
    expect(page.get_by_role("dialog")).to_contain_text("Your pick: right is better")


def test_a_note_survives_escape_a_reload_and_a_refusal(page, db):
    add_episodes(db, [make_episode({})])
    open_review(page)
    page.keyboard.type("nhalf a thought")
    page.keyboard.press("Escape")
    open_review(page)
    page.keyboard.press("n")
    expect(box(page, "Note")).to_have_value("half a thought")
    type_in(page, "Tags", "x" * 61 + "\n")
    all_saved(page)
    expect(notice(page)).to_contain_text("A tag is one word")
    expect(page.locator(".rb-remarks")).to_have_text("unsaved draft")
    page.keyboard.press("t")
    expect(box(page, "Tags")).to_have_value("x" * 61)
    type_in(page, "Tags", "x\n")
    all_saved(page)
    assert count_episodes(db, 'note:"half a thought" tag:x') == 1
    page.keyboard.press("n")
    expect(box(page, "Note")).to_have_value("")


def test_keys_scroll_a_transcript_that_was_never_clicked(page, db):
    add_episodes(db, [long_chat()])
    open_review(page)
    tops = []
    for key in ("ArrowDown", "PageDown", "Home"):
        page.keyboard.press(key)
        tops.append(page.locator(".rb-stage").evaluate("stage => stage.scrollTop"))
    assert 0 < tops[0] < tops[1] - 200
    assert tops[2] == 0
