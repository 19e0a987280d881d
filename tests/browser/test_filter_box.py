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
    page.keyboard.press("Tab")
    page.get_by_role("button", name="Remove env:blackjack").last.click()
    expect(box(page, label)).to_have_value("policy:random")


@pytest.mark.parametrize(
    ("path", "counts"), [("/review", ".rb-matches"), ("/export?where=", "[data-testid=stMetricValue]")]
)
def test_a_suggestion_and_a_chip_take_effect(page, path, counts):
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


@pytest.mark.parametrize("path", ["/review", "/tasks"])
def test_back_returns_to_each_earlier_filter(page, path):
    page.goto(path)
    for where in ("policy:optimal", "policy:random"):
        drawn(page)
        type_in(page, "Filter", f"{where}\n")
    for where in ("policy:optimal", ""):
        drawn(page)
        page.go_back()
        expect(box(page, "Filter")).to_have_value(where)


def test_typing_goes_on_after_a_suggestion_and_labels_nothing(page, db):
    open_review(page)
    type_in(page, "Filter", "policy:o")
    expect(page.get_by_role("option").first).to_have_text("optimal")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".rb-matches")).to_have_text("6 episodes")
    page.keyboard.type(" budget")
    expect(box(page, "Filter")).to_have_value("policy:optimal budget")
    assert count_episodes(db, "label:none") == 10


@pytest.mark.parametrize("path", ["/review?q=policy:optimal", "/export?where=policy:optimal"])
def test_the_mouse_alone_adds_a_term(page, path):
    page.goto(path)
    drawn(page)
    expect(page.get_by_role("button", name="Remove policy:optimal")).to_be_visible()
    box(page, "Filter").click()
    page.get_by_role("option", name="success:").click()
    page.get_by_role("option", name="true", exact=True).click()
    expect(box(page, "Filter")).to_have_value("policy:optimal success:true")


def test_chips_that_do_not_fit_in_their_box_are_whole_below_it(page):
    page.goto(
        "/export?where=env:blackjack label:good OR success:true -label:bad,unsure root:none -split:held-out"
    )
    expect(terms := page.locator(".rb-term bdi")).to_have_count(5)
    assert terms.evaluate_all("terms => terms.every((term) => term.scrollWidth <= term.clientWidth)")
    expect(page.get_by_role("button", name="Remove -split:held-out")).to_be_in_viewport(ratio=1)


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
    expect(page.locator(".rb-filter-box")).to_contain_text("Did you mean 'policy'?")
    expect(box(page, "Filter")).to_be_focused()
    assert count_episodes(db, "label:none") == 10


def test_a_text_that_the_page_fills_in_late_gets_its_chips(page):
    page.goto("/labels")
    expect(box(page, "Filter")).to_have_attribute("aria-autocomplete", "list")
    drawn(page)
    # On a busy machine Streamlit does this after the box is drawn, with no event.
    box(page, "Filter").evaluate("box => { box.value = 'run:1'; box.setAttribute('value', 'run:1'); }")
    expect(page.get_by_role("button", name="Remove run:1")).to_be_visible()


def test_a_late_reply_takes_no_suggestion_away(page):
    page.goto("/export?where=policy:optimal")
    expect(page.get_by_role("button", name="Remove policy:optimal")).to_be_visible()
    drawn(page)
    late = []
    page.route("**/api/filter*", lambda route: route.continue_() if late else late.append(route))
    box(page, "Filter").click()
    expect(option := page.get_by_role("option", name="success:")).to_be_visible()
    with page.expect_response("**/api/filter*") as reply:
        late[0].continue_()
    reply.value.finished()
    page.wait_for_timeout(200)
    expect(option).to_be_visible()
