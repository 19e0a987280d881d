import json
import threading

from playwright.sync_api import expect

from rollbook.backend.scoring.rubrics import find_rubric, rubric_titles
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from support.agents import agent
from support.hands import box, go_to, press, reload, settled, type_in
from support.models import drafter, scripted_model

DRAFT = "Draft a rubric of causes"


def add_tries(db):
    add_episodes(
        db, [agent(prompt=f"Refund {number}.", task=str(number), success=number < 2) for number in range(8)]
    )


def test_losses_lead_to_a_draft_that_is_paid_for_once_edited_and_run(page, db):
    add_tries(db)
    release = threading.Event()
    with scripted_model(lambda request: release.wait(60) and drafter(request)) as model:
        page.goto("/")
        go_to(page, "Why did they fail?")
        expect(page.get_by_text("reads 6 of 6 losses, from 6 tasks. That takes 7 requests")).to_be_visible()
        press(page, DRAFT)
        expect(page.get_by_text("Give the Endpoint and the Model")).to_be_visible()
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        page.get_by_role("button", name=DRAFT).dblclick()
        expect(page.get_by_text("0 of 7 requests")).to_be_visible()
        release.set()
        choices = box(page, "Choices 1, one a line")
        expect(choices).to_have_value("guessed\ngave up\nno fault\nother")
        page.get_by_text("The model's note on each loss").click()
        expect(
            page.get_by_text("It *guessed* ![a](http://elsewhere.invalid/a.png) <b>once</b>.")
        ).to_have_count(6)

        type_in(page, "Choices 1, one a line", "guessed\nother")
        page.keyboard.press("Tab")
        reload(page)
        expect(choices).to_have_value("guessed\nother")
        assert (len(model.requests), rubric_titles(db)) == (7, [])
        press(page, "Save the rubric")
        expect(page.get_by_text("Saved causes@1.")).to_be_visible()
        expect(box(page, "Filter")).to_have_value("env:desk outcome:unsolved")
        press(page, "Judge 6 episodes")
        expect(page.get_by_text("answered 6 of 6")).to_be_visible()
    assert find_rubric(db, "causes").questions[0].choices == ["guessed", "other"]
    assert count_episodes(db, "answer.cause:guessed outcome:unsolved") == 6


def test_a_draft_that_cannot_be_made_says_why(page, db):
    page.goto("/rubrics")
    press(page, "Why did they fail?")
    expect(page.get_by_text("There are no episodes to analyse yet.")).to_be_visible()
    add_tries(db)
    with scripted_model((401, {"error": {"message": "Bad key"}})) as model:
        page.goto("/rubrics?edit=causes&where=success:true")
        expect(page.get_by_text("No episode of this filter is a loss.")).to_be_visible()
        type_in(page, "Filter", "env:desk\n")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        press(page, DRAFT)
        expect(page.get_by_text("refused access")).to_be_visible()
        expect(page.get_by_role("button", name=DRAFT)).to_be_enabled()


def test_the_shipped_rubric_is_run_on_the_wins_and_edited(page, db):
    add_tries(db)
    names = [question.name for question in find_rubric(db, "cheating").questions]
    with scripted_model(json.dumps({name: {"quote": "", "answer": "no"} for name in names})) as model:
        page.goto("/rubrics")
        press(page, "Did the wins cheat?")
        type_in(page, "Endpoint", f"{model.url}\n")
        press(page, "Judge 2 episodes")
        expect(page.get_by_text("answered 2 of 2")).to_be_visible()
    settled(page)
    press(page, "Edit")
    type_in(page, "Question 4", "Does it boast?")
    press(page, "Save the rubric")
    expect(page.get_by_text("Saved cheating@2.")).to_be_visible()
    assert count_episodes(db, "answer.cheating@2.edited-tests:no") == 2
