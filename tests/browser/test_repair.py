import time

from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.episodes.storing import add_episodes
from support.agents import agent
from support.models import scripted_model
from support.review_page import notice, open_review
from support.tools import read_jsonl, rollbook


def lost_task(db):
    """Its one fault is a wrong sum, in the step before its answer."""
    rollbook(db.path.parent, "run", "shop", "--policy", "scripted-hasty", "--episodes", 4)
    return next(find_episodes(db, "success:false"))


def test_a_lost_episode_is_repaired_shown_beside_its_repair_and_downloaded_as_a_pair(page, db):
    lost = lost_task(db)
    decisive = len(lost.steps) - 1
    open_review(page, q=f"id:{lost.id}")
    page.keyboard.press("d")
    expect(notice(page)).to_contain_text("has no repair")
    page.keyboard.press("p")
    expect(page.get_by_role("dialog")).to_contain_text("That takes at most 16 branches")
    page.keyboard.press("Enter")
    expect(page.locator(".rb-diagnosis")).to_contain_text(f"Step {decisive} lost it")
    expect(page.locator(".rb-step[aria-current=true]")).to_contain_text("decisive")
    expect(page.locator(".rb-chart")).to_contain_text("Chance to win")

    page.keyboard.press("d")
    expect(page.get_by_role("dialog")).to_contain_text(f"The first difference is at step {decisive}.")
    expect(page.locator(".rb-rival").last).to_contain_text("scripted-careful · return +1")
    with page.expect_download() as beside:
        page.keyboard.press("y")
    expect(page.get_by_role("dialog")).to_contain_text("Downloaded 1 row.")
    page.keyboard.press("Escape")
    with page.expect_download() as started:
        page.keyboard.press("y")
    [pair] = read_jsonl(started.value.path())
    assert read_jsonl(beside.value.path()) == [pair]
    wrong = lost.steps[decisive - 1].action["arguments"]
    assert pair["rejected"][0]["tool_calls"][0]["function"]["arguments"] == wrong
    assert pair["chosen"][0]["tool_calls"][0]["function"]["arguments"] != wrong
    assert pair["prompt"][-1]["role"] == "tool"
    page.keyboard.press("l")
    expect(page.locator(".rb-diagnosis")).to_have_count(0)


def test_a_models_repair_is_found_again_after_a_reload_and_stopped(page, db):
    lost = lost_task(db)
    open_review(page, q=f"id:{lost.id}")
    with scripted_model(lambda request: time.sleep(2) or "It is 0.") as model:
        page.keyboard.press("p")
        page.get_by_label("Policy").select_option("A language model")
        page.get_by_label("Endpoint").click()
        page.keyboard.type(model.url)
        page.keyboard.press("Tab")
        page.keyboard.type("slow\n")
        expect(page.get_by_role("dialog")).to_contain_text("Branches played: 1")
        open_review(page, q=f"id:{lost.id}")
        page.keyboard.press("p")
        page.get_by_role("dialog").get_by_role("button", name="Stop").click()
        expect(page.get_by_role("dialog")).to_contain_text("It was stopped")
    expect(page.locator(".rb-diagnosis")).to_contain_text("The repair by llm:slow was stopped")
    assert count_episodes(db, "branch:probe") > 0


def test_a_chat_with_no_environment_says_why_it_cannot_be_repaired(page, db):
    add_episodes(db, [agent(success=False)])
    open_review(page)
    page.keyboard.press("p")
    expect(notice(page)).to_contain_text("it is a chat with no environment")
