from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from support.graded import Triage
from support.hands import box, press, reload, type_in
from support.review_page import download
from support.servers import serve_ours
from support.tools import play, read_jsonl


def test_a_pass_mark_is_drawn_set_changed_and_taken_off_and_its_wins_download(page, db):
    with serve_ours(Triage) as url:
        play(db, url, episodes=4)
    page.goto("/run?run=1")
    expect(box(page, "Pass mark")).to_have_value("")
    press(page, "Set the pass mark")
    expect(page.get_by_text("'Pass mark' takes a number")).to_be_visible()
    type_in(page, "Pass mark", "0.5\n")
    expect(page.get_by_text("At 0.5, 3 of 4 episodes would pass.")).to_be_visible()
    expect(page.locator(".legend").get_by_text("Pass mark 0.5")).to_be_visible()
    assert count_episodes(db, "success:unknown") == 4

    type_in(page, "Pass mark", "0.8")
    page.get_by_role("button", name="Set the pass mark").dblclick()
    expect(page.get_by_text("2 of 4 episodes passed at the pass mark 0.8.")).to_be_visible()
    reload(page)
    expect(box(page, "Pass mark")).to_have_value("0.8")
    page.get_by_role("link", name="Export 2 wins").click()
    expect(box(page, "Filter")).to_have_value("run:1 success:true")
    assert len(read_jsonl(download(page))) == 2

    page.go_back()
    type_in(page, "Pass mark", "1")
    press(page, "Set the pass mark")
    expect(page.get_by_role("link", name="Export 1 win")).to_be_visible()
    press(page, "Take it off")
    expect(box(page, "Pass mark")).to_have_value("")
    assert count_episodes(db, "success:unknown") == 4
    type_in(page, "Pass mark", "1")
    press(page, "Set the pass mark")
    expect(page.get_by_text("1 of 4 episodes passed")).to_be_visible()
