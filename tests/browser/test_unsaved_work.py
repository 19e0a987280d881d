"""No click, key or change of a field loses work without asking."""

import re

import pytest
from playwright.sync_api import expect

from rollbook.backend.envs.profiles.library import PROFILES, save_profile
from rollbook.backend.scoring.rubrics import Question, Rubric, rubric_titles, save_rubric
from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.filters.saved import save_filter, saved_filters
from rollbook.db.records.profile import Profile
from support import foreign
from support.games import Line
from support.hands import box, choose, go_to, press, reload, settled, start_from, type_in
from support.models import completion, scripted_model
from support.review_page import all_saved, download, notice, open_review
from support.servers import dead_url, serve_ours
from support.tools import play, read_jsonl
from support.toys import Walk


def save_desk(db):
    questions = [Question(name="done", text="Is it done?"), Question(name="kind", text="Is it kind?")]
    save_rubric(db, Rubric(name="desk", questions=questions))


def edit_a_profile(page, url):
    page.goto("/run?env=A server's URL&episodes=1")
    type_in(page, "URL", f"{url}\n")
    expect(page.locator(".rb-prompt")).to_be_visible()
    choose(page, "Profile", "A new profile")
    type_in(page, "Instructions", "Reach the end.")


def test_a_digit_after_the_last_answer_replaces_none(page, db):
    play(db, episodes=1)
    save_desk(db)
    open_review(page, rubric="desk")
    page.keyboard.type("112")
    all_saved(page)
    assert count_episodes(db, "answer.done:yes answer.kind:yes") == 1
    expect(page.locator(".rb-questions")).to_contain_text(
        "That was the last question about the last episode."
    )
    page.keyboard.type("q2")
    all_saved(page)
    assert count_episodes(db, "answer.done:no answer.kind:yes") == 1
    page.keyboard.type("1z2")
    all_saved(page)
    assert count_episodes(db, "answer.done:no answer.kind:no") == 1


def test_a_key_after_the_last_label_replaces_none(page, db):
    play(db, episodes=2)
    open_review(page)
    page.keyboard.type("gg")
    all_saved(page)
    page.keyboard.type("b")
    all_saved(page)
    assert count_episodes(db, "label:good") == 2
    expect(notice(page)).to_contain_text("is the last episode, and keeps your label")
    page.keyboard.type("xb")
    all_saved(page)
    assert count_episodes(db, "id:1 label:bad") == 1


def test_a_new_rubric_does_not_take_a_name_in_use(page, db):
    save_desk(db)
    page.goto("/rubrics?edit=new")
    for label, text in (("Name", "desk"), ("Name of question 1", "fast"), ("Question 1", "Is it fast?")):
        type_in(page, label, text)
    press(page, "Save the rubric")
    expect(page.get_by_text("There is already a rubric named 'desk'")).to_be_visible()
    type_in(page, "Name", "speed")
    press(page, "Save the rubric")
    expect(page.get_by_text("Saved speed@1.")).to_be_visible()
    press(page, "Edit")
    type_in(page, "Question 1", "Is it quick?")
    press(page, "Save the rubric")
    expect(page.get_by_text("Saved speed@2.")).to_be_visible()
    assert rubric_titles(db) == ["desk@1", "speed@2", "speed@1"]


def test_each_rubrics_draft_is_kept_until_it_is_discarded(page, db):
    save_desk(db)
    page.goto("/rubrics")
    press(page, "Edit")
    type_in(page, "Question 1", "Is it half")
    press(page, "New rubric")
    expect(box(page, "Question 1").first).to_have_value("")
    expect(box(page, "Question 1")).to_have_count(1)
    press(page, "Add a question")
    type_in(page, "Question 2", "Another half")
    page.reload()
    expect(box(page, "Question 2")).to_have_value("Another half")
    go_to(page, "Export")
    expect(box(page, "Filter")).to_be_visible()
    go_to(page, "Analyse")
    go_to(page, "Rubrics")
    press(page, "New rubric")
    expect(box(page, "Question 2").first).to_have_value("Another half")
    press(page, "Close")
    press(page, "Edit")
    expect(box(page, "Question 1").first).to_have_value("Is it half")
    press(page, "Discard the changes")
    press(page, "Discard them")
    expect(box(page, "Question 1")).to_have_value("Is it done?")
    reload(page)
    expect(box(page, "Question 1")).to_have_value("Is it done?")


def test_a_new_profile_does_not_take_a_name_in_use(page, db):
    save_profile(db, "mine", Profile(instructions="Another game."))
    with serve_ours(Walk) as url:
        edit_a_profile(page, url)
        for name, refusal in (("mine", "already a profile named 'mine'"), ("maze", "comes with Rollbook")):
            type_in(page, "Save as", name)
            press(page, "Save profile")
            expect(page.get_by_text(refusal)).to_be_visible()
        choose(page, "Profile", "mine@1")
        expect(box(page, "Instructions")).to_have_value("Another game.")
        type_in(page, "Instructions", "Walk.")
        press(page, "Save profile")
        expect(page.get_by_text("Saved as mine@2.")).to_be_visible()
    assert PROFILES.titles(db) == ["mine@2", "mine@1"]


def test_a_saved_filter_is_replaced_or_forgotten_only_after_asking(page, db):
    play(db)
    save_filter(db, "Won", "success:true")
    open_review(page, q="steps>1", refine="true")
    type_in(page, "Name this filter", "Won\n")
    press(page, "Keep it")
    press(page, "Forget Won")
    press(page, "Keep it")
    assert saved_filters(db) == [("Won", "success:true")]
    type_in(page, "Name this filter", "Won\n")
    press(page, "Replace it")
    expect(notice(page)).to_have_text("Saved the filter Won.")
    assert saved_filters(db) == [("Won", "steps>1")]


def test_a_hidden_field_stays_hidden_when_the_url_changes(page, db):
    with serve_ours(Line) as url, dead_url() as mistyped:
        edit_a_profile(page, url)
        expect(preview := page.locator(".rb-prompt")).to_contain_text("result: at 0")
        choose(page, "Hide", "result")
        page.keyboard.press("Escape")
        expect(preview).to_contain_text("Your turn.")
        type_in(page, "URL", f"{mistyped}\n")
        expect(preview).to_have_count(0)
        type_in(page, "URL", f"{url}/\n")
        expect(preview).to_contain_text("Your turn.")
        choose(page, "Policy", "random")
        press(page, "Start run")
        expect(page.get_by_text("1 of 1 episodes")).to_be_visible()
    profile = get_episode(db, 1).env_spec.profile
    assert (profile.hide, profile.instructions) == (["result"], "Reach the end.")


def test_edits_to_a_shipped_profile_outlast_another_server(page):
    with foreign.serve(foreign.MazeEnvironment) as url, serve_ours(Walk) as other:
        page.goto("/run?env=A server's URL&episodes=1")
        type_in(page, "URL", f"{url}\n")
        type_in(page, "Template", "Only this.")
        page.keyboard.press("Tab")
        expect(preview := page.locator(".rb-prompt")).to_contain_text("Only this.")
        for changed in (f"{url}/", other, url):
            type_in(page, "URL", f"{changed}\n")
            settled(page)
            expect(box(page, "Template")).to_have_value("Only this.")
            expect(page.get_by_text("Check that it fits.")).to_have_count(int(changed == other))
        expect(preview).to_contain_text("Only this.")
        expect(preview).not_to_contain_text("You can go")


def test_profile_text_outlasts_a_reload_another_profile_and_another_environment(page):
    with serve_ours(Walk) as url:
        edit_a_profile(page, url)
        page.reload()
        expect(instructions := box(page, "Instructions")).to_have_value("Reach the end.")
        start_from(page, "An example")
        expect(instructions).to_have_count(0)
        start_from(page, "A server")
        expect(instructions).to_have_value("Reach the end.")
        choose(page, "Profile", "None")
        expect(instructions).to_have_count(0)
        reload(page)
        choose(page, "Profile", "A new profile")
        expect(instructions).to_have_value("Reach the end.")


@pytest.mark.parametrize(("path", "label"), [("labels", "Rubric"), ("prompts", "Prompt")])
def test_long_text_that_is_being_typed_outlasts_a_reload_and_back(page, db, path, label):
    play(db)
    page.goto("/export")
    expect(box(page, "Filter")).to_be_visible()
    page.goto(f"/{path}")
    type_in(page, label, "Good if")
    expect(page).to_have_url(re.compile(r"Good\+if"))
    page.reload()
    expect(box(page, label)).to_have_value("Good if")
    type_in(page, label, "Bad if")
    expect(page).to_have_url(re.compile(r"Bad\+if"))
    page.go_back()
    page.go_forward()
    expect(box(page, label)).to_have_value("Bad if")


def test_a_game_with_moves_is_discarded_only_after_asking(new_page, db):
    with serve_ours(Walk) as url:
        (page := new_page()).goto("/play?env=A+server's+URL")
        type_in(page, "URL", f"{url}\n")
        press(page, "Start game")
        press(page, "left")
        expect(page.get_by_text("Step 2", exact=True)).to_be_visible()
        page.get_by_role("button", name="Discard").dblclick()
        expect(page.get_by_role("dialog")).to_contain_text("stored as episode 1, which will be deleted")
        press(page, "Keep it")
        expect(page.get_by_text("Step 2", exact=True)).to_be_visible()
        start_from(page, "An example")
        press(page, "Discard it")
        page.keyboard.press("Escape")
        assert count_episodes(db) == 1
        press(page, "Discard it")
        press(page, "Discard the game")
        expect(page.get_by_role("img", name="Hidden card")).to_be_visible()
    assert count_episodes(db) == 0


def test_a_corrected_call_is_exported_with_the_assistants_text(page, db):
    reply = completion("I will move by eleven.", calls=[("move", {"x": 11})])
    with serve_ours(Line) as url, scripted_model(reply) as model:
        play(db, url, episodes=1, policy="llm:tiny", model={"base_url": model.url})
        page.goto("/play?episode=1&step=1")
        press(page, "Replay and fork")
        expect(box(page, "text")).to_have_value("I will move by eleven.")
        type_in(page, "text", "I will move by ten.")
        page.reload()
        type_in(page, "x", "10")
        page.keyboard.press("Control+Enter")
        go_to(page, "Export the DPO pair")
        expect(page.get_by_text("Rejected").first).to_be_visible()
    [row] = read_jsonl(download(page))
    assert [row[side][0]["content"] for side in ("chosen", "rejected")] == [
        "I will move by ten.",
        "I will move by eleven.",
    ]
