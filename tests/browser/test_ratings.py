import re

from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from support.hands import type_in
from support.tools import make_episode, play


def click_point(page, chart):
    point = page.locator(f".st-key-{chart} .point").last
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(f".st-key-{chart} .hovertext")).to_be_visible()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_a_point_and_a_cell_lead_to_their_episodes(page, db):
    for policy in ("optimal", "random"):
        play(db, policy=policy, episodes=30)
    page.goto("/ratings")
    click_point(page, "elo")
    expect(page.locator(".rb-matches")).to_have_text("2 episodes")
    page.go_back()
    page.get_by_role("table", name="Head to head").get_by_role("link").last.click()
    expect(page.locator(".rb-matches")).to_have_text("30 episodes")


def test_a_duel_is_started_replayed_and_charted(page, db):
    page.goto("/run?env=code-duel")
    type_in(page, "Episodes", "6")
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_text("6 of 6 episodes")).to_be_visible()
    assert (
        count_episodes(db, "policy:sharp seat:setter") == count_episodes(db, "policy:mixed seat:solver") == 6
    )
    page.goto("/review?q=seat:solver success:false")
    expect(page.locator(".rb-stage")).to_contain_text(re.compile("expected", re.I))
    page.goto("/ratings")
    expect(page.get_by_text("Share of outcomes")).to_be_visible()


def test_an_arena_with_too_many_players_shows_their_elo(page, db):
    add_episodes(db, [make_episode({}, policy=f"p{n}", instance="x", reward=n) for n in range(501)])
    page.goto("/ratings")
    expect(page.get_by_text("rated up to 500 players")).to_be_visible()
    expect(page.get_by_role("cell", name="p500")).to_be_visible()
