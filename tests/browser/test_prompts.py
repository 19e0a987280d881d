from playwright.sync_api import expect

from rollbook.db.specialists import get_specialist
from support.models import scripted_model
from support.specialists import player_and_proposer


def test_a_specialist_is_created_played_improved_and_rolled_back(page, db):
    def name_the_endpoint():
        page.get_by_role("textbox", name="Endpoint").fill(model.url)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Sampling and budget")).to_be_visible()

    page.goto("/prompts")
    page.get_by_role("textbox", name="Name").fill("cards")
    page.get_by_role("textbox", name="Prompt").fill("reckless")
    page.get_by_role("button", name="Create").click()
    page.get_by_role("link", name="Start a run with it").click()
    with scripted_model(player_and_proposer("careful")) as model:
        page.get_by_role("combobox", name="Policy").click()
        page.get_by_role("option", name="specialist:cards").click()
        name_the_endpoint()
        page.get_by_role("button", name="Start run").click()
        expect(page.get_by_text("100 of 100 episodes")).to_be_visible()
        page.goto("/prompts")
        page.get_by_text("Improve with a model").click()
        name_the_endpoint()
        page.get_by_role("button", name="Improve", exact=True).click()
        expect(page.get_by_text("In its trial it scored")).to_be_visible()
    expect(page.get_by_text("+careful")).to_be_visible()
    page.get_by_role("button", name="Roll back to this").or_(
        page.get_by_role("button", name="Use this")
    ).click()
    expect(page.get_by_role("button", name="Use this")).to_be_visible()
    assert get_specialist(db, "cards").prompt == "reckless"
