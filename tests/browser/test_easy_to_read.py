"""What was hard to find or to read."""

import pytest
from playwright.sync_api import expect

from rollbook.backend.core.options import option_of
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.labels import record
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement
from support.chats import turns
from support.full_database import PLAYERS
from support.hands import box, choose, drawn, type_in
from support.questions import write
from support.review_page import all_saved, notice, open_review
from support.tools import make_episode, play, rollbook


def skip_step(db, episode, step):
    record(db, Judgement(kind="mark", value="skip", step=step, reviewer="tester"), ids=[episode])


class TestWithData:
    @pytest.fixture
    def db(self, full_db):
        return full_db

    @pytest.mark.parametrize("width", [1280, 820])
    def test_twelve_players_are_all_named_and_told_apart(self, page, width):
        page.set_viewport_size({"width": width, "height": 720})
        page.goto("/ratings?arena=blackjack")
        expect(lines := page.locator(".st-key-elo .js-line")).to_have_count(2 * len(PLAYERS))
        assert len(set(lines.evaluate_all("lines => lines.map((line) => line.style.stroke)"))) == len(PLAYERS)
        for name in ("Leaderboard", "Head to head"):
            table = page.get_by_role("table", name=name)
            expect(table.locator("tbody tr")).to_have_count(len(PLAYERS))
            assert table.evaluate("table => table.offsetHeight <= table.parentElement.clientHeight")

    def test_a_rubric_leaves_room_for_the_transcript_in_a_small_window(self, page):
        page.set_viewport_size({"width": 1024, "height": 640})
        open_review(page, q="env:shop parent:none", rubric="support")
        assert page.locator(".rb-stage").bounding_box()["height"] >= 250

    def test_the_overview_says_what_to_do_and_its_links_do_it(self, page, db):
        page.goto("/")
        steps = page.locator(".st-key-next-steps a p")
        expect(steps).to_have_count(4)
        assert [text.split()[0] for text in steps.all_inner_texts()] == ["Check", "Hand", "Freeze", "Label"]
        steps.nth(1).click()
        expect(page.get_by_role("button", name="Let a teacher take them over")).to_be_visible()


def test_a_note_and_two_tags_take_one_undo(page, db):
    play(db, episodes=1)
    open_review(page)
    page.keyboard.type("nA note")
    type_in(page, "Tags", "one two\n")
    all_saved(page)
    assert count_episodes(db, "has:note tag:one tag:two") == 1
    page.keyboard.press("z")
    expect(notice(page)).to_contain_text("Undid")
    assert count_episodes(db, "has:note OR tag:one,two") == 0


def test_a_parent_links_to_its_fork(page, db):
    add_episodes(db, [make_episode({}, {}, {})])
    add_episodes(db, [make_episode({}, {}, parent=1, fork_step=1)])
    open_review(page, q="id:1")
    expect(page.get_by_role("link", name="Fork #2")).to_be_visible()


def test_has_mark_opens_at_the_mark(page, db):
    add_episodes(db, [make_episode({}, {}, {})])
    skip_step(db, 1, 2)
    open_review(page, q="has:mark")
    expect(page.locator(".rb-position")).to_have_text("Step 3 of 3")


def test_export_has_a_control_for_each_option_and_none_that_its_format_ignores(page):
    page.goto("/export?redact=true&replace-system=true")
    drawn(page)
    shown = page.get_by_test_id("stMain").inner_text()
    assert [
        name for name in ExportOptions.model_fields if option_of(ExportOptions, name).label not in shown
    ] == ["ragen"]
    choose(page, "Format", "rollbook")
    expect(box(page, option_of(ExportOptions, "tools").label)).to_be_disabled()


def test_previews_and_side_by_side_draw_reviews_transcript_with_what_is_trained(page, db, tmp_path):
    def check(place, trained, masked):
        expect(place.locator(".rb-transcript .rb-markdown strong").first).to_have_text("Bold")
        expect(place.locator(".rb-is-trained")).to_have_count(trained)
        expect(place.locator(".rb-masked")).to_have_count(masked)

    rows = [{"messages": turns("Hi", "**Bold** start.", "More?", end)} for end in ("Yes.", "No.")]
    path = write(tmp_path / "chats.jsonl", rows)
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(path)
    check(page.locator(".rb-preview").first, 2, 0)
    rollbook(tmp_path, "import", path)
    skip_step(db, 1, 0)
    page.goto("/export?where=id:1&format=openai")
    check(page.locator(".rb-preview"), 1, 1)
    open_review(page, episode=1, beside=2)
    check(page.locator(".rb-rival").first, 1, 1)


def test_a_repairs_probes_are_not_left_to_label(page, db, tmp_path):
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-confused", "--episodes", "4")
    lost = count_episodes(db, "success:false")
    rollbook(tmp_path, "repair", "--policy", "scripted-confused")
    assert count_episodes(db, "success:false branch:probe") > 0
    open_review(page, q="success:false")
    expect(page.locator(".rb-progress")).to_have_text(f"{lost} left to label")
