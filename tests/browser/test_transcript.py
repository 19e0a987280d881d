import re

from playwright.sync_api import expect

from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Score, Usage
from support.agents import agent, calls
from support.review_page import all_saved, notice, on_screen, open_review

HIGHLIGHTED = "[...CSS.highlights.get('rb-hit')].map(String)"
HIT_IN_VIEW = """() => [...CSS.highlights.get("rb-hit")].some((hit) => {
  const [own, stage] = [hit, document.querySelector(".rb-stage")].map((each) => each.getBoundingClientRect());
  return own.height > 0 && own.top >= stage.top && own.bottom <= stage.bottom;
})"""


def test_a_row_and_the_heading_say_what_the_episode_was(page, db):
    usage = Usage(prompt_tokens=1200, completion_tokens=80, started_at=10, ended_at=22.5)
    add_episodes(db, [agent(calls("find"), success=False, usage=usage, scores={"tone": Score(value=0.5)})])
    label_episodes(db, "bad", ids=[1])
    open_review(page)
    expect(page.locator(".rb-item")).to_have_text("#1refund2 stepslostRefund order 7.✕ bad")
    expect(page.locator(".rb-heading")).to_contain_text(
        "refund · desk · first · no success · 2 steps · 1,200 tokens in, 80 tokens out · 12.5 s · tone 0.5"
    )


def test_each_kind_of_text_is_drawn_as_what_it_is_and_fetches_nothing(page, db, dashboard):
    planted = f"![x]({dashboard.url}/planted) <img src={dashboard.url}/planted> [a]({dashboard.url}/planted)"
    turns = [
        calls("bash", '{"id": 1790123456789012345}', command="echo 'hi' # greet"),
        calls("edit", "No such file", failed=True, old_string="a\nb", new_string="a\nc"),
    ]
    last = f"**Done**\n\n| a |\n|---|\n| b |\n\n```python\nreturn 1\n```\n{planted}"
    add_episodes(db, [agent(*turns, last=last, system="Rules. " * 100 + "The last rule.")])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    open_review(page)
    stage, first, second = page.locator(".rb-stage"), *page.locator(".rb-call").all()
    expect(stage).not_to_contain_text("The last rule.")
    expect(first.locator(".rb-py-comment")).to_have_text("# greet")
    expect(first.locator(".rb-output .rb-py-number")).to_have_text("1790123456789012345")
    page.keyboard.press("w")
    expect(second.locator(".rb-py-deleted, .rb-py-inserted")).to_have_text(["-b", "+c"])
    expect(second.locator(".rb-failed")).to_have_text("✕ failedNo such file")
    page.keyboard.press("End")
    expect(stage.locator("strong, td, .rb-py-keyword").last).to_have_text("return")
    expect(stage.locator(".rb-markdown :is(strong, td)")).to_have_text(["Done", "b"])
    assert stage.locator("a, img").count() == 0 and [url for url in asked if "planted" in url] == []
    page.keyboard.press("v")
    expect(stage).to_contain_text("**Done**")


def test_keys_go_to_failed_calls_findings_and_hits_also_inside_folds_and_far_down(page, db):
    turns = [calls("look", f"page {n}", n=n) for n in range(70)]
    turns[2] = turns[60] = calls("pay", "Declined", failed=True)
    turns[50] = calls("look", "filler\n" * 4000 + "The Gift-Card is empty")
    turns[65] = calls("look", text="I will try the **gift** card.")
    reference = {"actions": [{"name": "look", "arguments": {"n": 5}}, {"name": "refund", "arguments": {}}]}
    add_episodes(db, [agent(*turns, reference=reference)])
    open_review(page, q='"gift card"')
    position = page.locator(".rb-position")
    for step in (51, 66, 51):
        expect(position).to_have_text(f"Step {step} of 71")
        page.wait_for_function(HIT_IN_VIEW)
        page.keyboard.press("h")
    assert {"gift card", "Gift-Card"} >= set(page.evaluate(HIGHLIGHTED)) >= {"gift card"}
    for key, step in (("w", 3), ("w", 61), ("i", 71)):
        page.keyboard.press(key)
        expect(position).to_have_text(f"Step {step} of 71")
        expect(page.locator(".rb-here")).to_be_in_viewport()
    expect(notice(page)).to_have_text("Step 71: ∅ skipped refund.")
    expect(page.locator(".rb-expected")).to_have_text(["✕ refund never made", "✓ lookstep 6"])
    page.get_by_role("button", name="step 6", exact=True).click()
    expect(position).to_have_text("Step 6 of 71")
    page.keyboard.press("l")
    expect(page.locator(".rb-expected")).to_have_text(["look", "refund"])
    expect(page.locator(".rb-stage")).not_to_contain_text("skipped")
    open_review(page, q="failed-tool:pay")
    expect(position).to_have_text("Step 3 of 71")


def test_a_blind_reviewer_sees_no_policy_outcome_or_other_label_and_has_their_own_queue(page, db):
    scores = {"secret-score": Score(value=1)}
    add_episodes(
        db, [agent(calls("find"), success=True, policy="secret-policy", scores=scores) for _ in range(4)]
    )
    label_episodes(db, "good", where="", reviewer="secret-name", note="secret note")
    label_episodes(db, "bad", ids=[4], reviewer="tester")
    open_review(page)
    expect(page.locator(".rb-progress")).to_have_text("0 left to label")
    page.keyboard.type("lo")
    expect(page.locator(".rb-progress")).to_have_text("3 of 4 left for you")
    expect(page).to_have_url(re.compile("labelled-by.*blind=true"))
    page.reload()
    expect(page.locator(".rb-position")).not_to_be_empty()
    assert on_screen(page) == 3
    page.keyboard.press("b")
    all_saved(page)
    expect(page.locator(".rb-progress")).to_have_text("2 of 4 left for you")
    expect(notice(page)).to_have_text("You said bad for #3.")
    expect(page.locator(".rb-item .rb-badge")).to_have_text(["✕ bad"])
    for key in ("v", "v", "c"):
        page.keyboard.press(key)
        page.wait_for_timeout(300)
        assert not re.search(
            "secret|won|success|return", page.locator(".rb").last.inner_text().partition("Help")[2]
        )
    assert count_episodes(db, "labelled-by:tester") == 2
