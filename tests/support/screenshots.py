"""Follows the tour in a browser, and saves its pictures in `docs/images`."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from support.dashboard import running_dashboard
from support.review_page import all_saved, open_review
from support.tools import ROOT, find_chromium


def take(page, name):
    page.locator("[data-test-script-state=notRunning]").wait_for()
    page.wait_for_timeout(2000)  # Charts fade in.
    page.screenshot(path=ROOT / "docs" / "images" / f"{name}.png")


def follow_the_tour(page):
    page.goto("/")
    page.get_by_text("Nothing at hand?").wait_for()
    take(page, "start")
    page.get_by_role("button", name="Play the Blackjack example").click()
    expect(page.get_by_text("finished", exact=True)).to_have_count(4, timeout=90_000)
    take(page, "overview")
    open_review(page, q="policy:optimal success:true steps>1")
    for _ in range(5):
        page.keyboard.press("g")
    all_saved(page)
    take(page, "review")
    for name, drawn in (("export", "The first rows"), ("ratings", "Head to head")):
        page.goto(f"/{name}")
        page.get_by_text(drawn).wait_for()
        take(page, name)


def read_an_agent(page):
    page.goto("/")
    page.get_by_role("button", name="Play the agent example").click()
    expect(page.get_by_text("finished", exact=True)).to_have_count(3, timeout=90_000)
    open_review(page, q="finding:failed-call success:true")
    take(page, "transcript")


if __name__ == "__main__":
    for visit in (follow_the_tour, read_an_agent):
        with (
            tempfile.TemporaryDirectory() as folder,
            running_dashboard(Path(folder) / "rollbook.db", env={"ROLLBOOK_REVIEWER": "you"}) as dashboard,
            sync_playwright() as playwright,
        ):
            browser = playwright.chromium.launch(executable_path=find_chromium())
            visit(browser.new_page(base_url=dashboard.url, viewport={"width": 1280, "height": 720}))
