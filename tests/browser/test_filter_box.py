"""Filters without the manual: suggestions, chips, and Back."""

import pytest
from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from support.hands import box, drawn, type_in
from support.review_page import all_saved, on_screen, open_review
from support.tools import play


@pytest.fixture(autouse=True)
def games(db):
    play(db, policy="optimal", episodes=6)
    play(db, policy="random", episodes=4)


@pytest.mark.parametrize(
    ("path", "label", "fold"),
    [
        ("/review", "Filter", None),
        ("/export", "Filter", None),
        ("/tasks", "Filter", None),
        ("/tools", "Filter", None),
        ("/labels", "Filter", None),
        ("/compare", "B", None),
        ("/rubrics?edit=causes", "Filter", None),
        ("/run?env=Tasks of stored episodes", "Filter", None),
        ("/datasets", "Filter", "By a filter"),
        ("/run?run=1", "Success rule", "Change the success rule"),
    ],
)
def test_every_filter_box_completes_and_has_chips(page, path, label, fold):
    page.goto(path)
    drawn(page)
    if fold:
        page.get_by_text(fold).click()
    type_in(page, label, "env:blackjack pol")
    expect(page.get_by_role("option").first).to_have_text("policy:Who played")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    page.get_by_role("option", name="random").click()
    expect(box(page, label)).to_have_value("env:blackjack policy:random")
    drawn(page)
    page.get_by_role("button", name="Remove env:blackjack").last.click()
    expect(box(page, label)).to_have_value("policy:random")


@pytest.mark.parametrize(
    ("path", "counts"), [("/review", ".rb-matches"), ("/export?where=", "[data-testid=stMetricValue]")]
)
def test_a_suggestion_and_a_chip_take_effect_and_back_undoes_each(page, path, counts):
    def shows(count):
        expect(page.locator(counts).first).to_contain_text(str(count))

    page.goto(path)
    shows(10)
    drawn(page)
    type_in(page, "Filter", "policy:o")
    expect(page.get_by_role("option").first).to_have_text("optimal")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    shows(6)
    type_in(page, "Filter", "policy:optimal id<3\n")
    shows(2)
    page.get_by_role("button", name="Remove policy:optimal").click()
    expect(box(page, "Filter")).to_have_value("id<3")
    drawn(page)
    for where, count in (("policy:optimal id<3", 2), ("policy:optimal", 6), ("", 10)):
        page.go_back()
        expect(box(page, "Filter")).to_have_value(where)
        shows(count)
        drawn(page)


def test_a_label_key_right_after_enter_goes_to_the_first_match(page, db):
    open_review(page)
    held = []
    page.route("**/api/episodes*", lambda route: held.append(route))
    type_in(page, "Filter", "policy:optimal\ng")
    page.wait_for_timeout(200)
    page.unroute("**/api/episodes*")
    expect(page.locator(".rb-matches")).to_have_text("6 episodes")
    all_saved(page)
    assert (count_episodes(db, "label:good"), count_episodes(db, "label:good id:6"), on_screen(page)) == (
        1,
        1,
        5,
    )


def test_a_faulty_filter_keeps_the_focus_and_labels_nothing(page, db):
    open_review(page)
    type_in(page, "Filter", "polcy:optimal\n")
    expect(page.get_by_text("Did you mean 'policy'?")).to_be_visible()
    expect(box(page, "Filter")).to_be_focused()
    assert count_episodes(db, "label:none") == 10
