"""Blind labelling shows nothing of who played, how it ended, or what others said."""

from playwright.sync_api import expect

from rollbook.backend.review.labels import label_episodes
from support.review_page import notice, open_review
from support.tools import play


def test_refine_and_repair_tell_nothing(page, db):
    play(db, policy="optimal")
    label_episodes(db, "bad", where="id:1", reviewer="other")
    open_review(page, q="success:true", refine="true")
    refine = page.locator(".rb-refine")
    expect(refine).to_contain_text("optimal")
    page.keyboard.press("l")
    expect(refine.locator(".rb-subhead")).to_have_text(["env"])
    expect(refine.locator(".rb-histogram")).to_have_count(0)
    expect(refine).not_to_contain_text("return")
    for key in "pdy":
        page.keyboard.press(key)
        expect(notice(page)).to_contain_text("hidden while you label blind")


def test_ones_own_labels_are_listed_after_a_reload_and_no_others(page, db):
    play(db, episodes=5)
    label_episodes(db, "good", where="id:4,5", reviewer="tester")
    label_episodes(db, "bad", where="id:3,4", reviewer="other")
    open_review(page, blind="true", episode=1)
    expect(page.locator(".rb-items .rb-badge")).to_have_text(["✓ good", "✓ good"])
