import re

import gymnasium
from playwright.sync_api import expect

from rollbook import RecordEpisodes


def test_the_curve_grows_live_and_a_point_leads_to_its_episodes(db, page):
    env = RecordEpisodes(gymnasium.make("Blackjack-v1"), db.path)

    def stick(hands):
        for _ in range(hands):
            env.reset()
            env.step(0)

    try:
        page.goto("/run")
        expect(page.get_by_text("The learning curve starts")).to_be_visible()
        stick(1000)
        expect(page.get_by_text("Episodes recorded from training: 1,000")).to_be_visible()
        points = page.locator(".scatterlayer .point")
        expect(points).to_have_count(50)
        expect(page.get_by_role("button", name=re.compile("Stop|Resume"))).to_have_count(0)
        expect(page.get_by_role("progressbar")).to_have_count(0)
        points.nth(10).hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text("Steps 201 to 220")
        points.nth(10).click(force=True)
        expect(page).to_have_url(re.compile(r"/review.*201\.\.220"))
        expect(page.get_by_role("img", name="Hidden card").first).to_be_visible()
    finally:
        env.close()
