import re

import httpx
from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from support.chats import turns
from support.hands import go_to, press, reload, type_in
from support.model_bodies import chat_body
from support.review_page import all_saved
from support.streaming import provider


def test_an_agent_is_recorded_watched_live_scored_and_labelled(new_page, db):
    page = new_page()
    with provider(lambda body: chat_body({"content": f"Reply {len(body['messages'])}"})) as upstream:
        page.goto("/record")
        press(page, "Start recording")
        expect(page.get_by_text("Give the upstream")).to_be_visible()
        type_in(page, "Upstream", upstream.url)
        type_in(page, "Port", upstream.url.rpartition(":")[2])
        press(page, "Start recording")
        expect(page.get_by_text("is in use")).to_be_visible()
        type_in(page, "Port", "0")
        press(page, "Start recording")
        url = re.search(r"=(\S+)/v1", page.get_by_text("OPENAI_BASE_URL=").first.inner_text())[1]

        def ask(*texts, session="a"):
            httpx.post(
                f"{url}/s/{session}/v1/chat/completions", json={"messages": turns(*texts)}, trust_env=False
            )

        ask("Hi")
        expect(page.get_by_test_id("stMetricValue")).to_have_text(["1", "1", "0", "0"])
        (review := new_page()).goto("/review")
        expect(review.locator(".rb-stage")).to_contain_text("Reply 1")
        ask("Hi", "Reply 1", "And?")
        expect(review.locator(".rb-stage")).to_contain_text("Reply 3")
        httpx.post(f"{url}/rollbook/score", json={"session": "a", "success": True}, trust_env=False)
        expect(review.locator(".rb-item")).to_contain_text("won")
        review.keyboard.press("g")
        all_saved(review)
        ask("Other", session="b")
        press(review, "New episodes")
        expect(review.locator(".rb-stage")).to_contain_text("Other")

        reload(page)
        page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        expect(page.get_by_text("finished")).to_be_visible()
        expect(page.get_by_test_id("stMetricValue")).to_have_text(["3", "0", "2", "0"])
    assert count_episodes(db, "label:good") == 1
    go_to(page, "Overview")
    expect(page.get_by_text("Run 1 · recorded")).to_be_visible()
