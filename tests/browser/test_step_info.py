from playwright.sync_api import expect

from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Score
from support.chats import MOVE, answer, chat, result, user
from support.graded import EXPLANATION, Triage
from support.hands import press
from support.review_page import open_review
from support.servers import serve_ours
from support.tools import make_episode, play


def infos(page):
    return page.locator(".rb-step-info")


def test_reviewers_see_it_with_its_step_in_each_view_unless_they_are_blind(page, db):
    play(db, "support.graded:Triage", episodes=1, attempts=2)
    open_review(page)
    expect(infos(page)).to_have_text(
        f"Step 1 · reward 0 · not shown to the modelrewardvalue0why{EXPLANATION}"
    )
    page.keyboard.press("e")
    expect(infos(page)).to_contain_text("Step 2 · reward +0.2 · not shown to the modelfinal_score0.2")
    page.keyboard.press("c")
    expect(page.locator(".rb-rival .rb-step-info")).to_have_count(2)
    page.keyboard.press("Escape")
    page.keyboard.press("v")
    expect(page.locator(".rb-replay .rb-assistant + .rb-step-info")).to_contain_text(["Step 1", "Step 2"])
    page.keyboard.press("l")
    expect(page.locator(".rb-replay .rb-step-info")).to_have_count(0)
    expect(page.locator(".rb-steps")).not_to_contain_text("info")


def test_a_transcript_has_that_of_each_call_of_a_message(page, db):
    calls = answer("", ("move", {"x": 1}), ("move", {"x": 2}))
    episode = chat(user("Go."), calls, result("a"), result("b", 1), tools=[MOVE])
    episode.steps = [
        episode.steps[0].model_copy(update={"action": {"tool_name": "move"}, "info": {"why": why}})
        for why in ("too short", "far enough")
    ]
    add_episodes(db, [episode])
    open_review(page)
    expect(page.locator(".rb-transcript > .rb-step-info")).to_contain_text(["too short", "far enough"])


def test_a_servers_scores_are_shown_without_a_verdict(page, db):
    scores = {"grade": Score(value=0.9), "rewards": Score(value=3.25, scorer="the sum of the rewards")}
    add_episodes(db, [make_episode({}, scores=scores)])
    open_review(page)
    expect(page.locator(".rb-grade")).to_have_text(["grade 0.9", "rewards 3.25 · the sum of the rewards"])


def test_a_player_is_sent_it_only_once_the_game_is_over(page, db):
    with serve_ours(Triage) as url:
        play(db, url, episodes=1)
        page.goto("/play?episode=1&step=1")
        press(page, "Replay and fork")
        with page.expect_response(lambda response: "/play/act" in response.url) as moved:
            page.get_by_role("button", name="billing").click()
        assert moved.value.ok and "Close, but" not in moved.value.text()
        expect(page.locator(".rb-play-steps li")).to_have_count(1)
        page.locator(".rb-choices button").first.press("Enter")
        expect(infos(page)).to_contain_text([EXPLANATION, "final_score0.2"])
