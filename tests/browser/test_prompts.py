import threading

import pytest
from playwright.sync_api import expect

from rollbook import SpecialistRegistry
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs import latest_jobs
from rollbook.db.library import specialists
from support.hands import box, choose, go_to, press, reload, settled, start_from, type_in
from support.models import scripted_model
from support.specialists import player_and_proposer
from support.tools import play, wait_until


@pytest.fixture
def registry(db):
    registry = SpecialistRegistry(db.path)
    registry.add("cards", "reckless")
    registry.add("other", "idle")
    return registry


def let_it_play(db, model, episodes=12):
    play(db, policy="specialist:cards", episodes=episodes, model={"base_url": model.url, "model": "tiny"})


def improve(page, model=None):
    if model:
        page.goto("/prompts")
        page.get_by_text("Improve with a model").click()
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
    page.get_by_role("button", name="Improve", exact=True).click()


def test_a_specialist_is_created_and_saved_with_a_word_of_each(page, db):
    page.goto("/prompts")
    type_in(page, "Name", "cards")
    type_in(page, "Prompt", "reckless")
    press(page, "Create")
    expect(page.get_by_text("Created cards.")).to_be_visible()
    expect(page.get_by_role("button", name="Save")).to_be_visible()
    type_in(page, "Prompt", "careful")
    press(page, "Save")
    expect(page.get_by_text("Saved cards. v2 is the new active prompt.")).to_be_visible()
    expect(page.get_by_text("+careful")).to_be_visible()
    press(page, "Roll back to this")
    expect(box(page, "Prompt")).to_have_value("reckless")
    assert specialists.get_specialist(db, "cards").prompt == "reckless"


def test_a_run_is_started_with_the_specialist_that_led_to_it(registry, page, db):
    page.goto("/prompts?specialist=other")
    go_to(page, "Start a run with it")
    start_from(page, "An example")
    expect(page.get_by_role("combobox", name="Policy")).to_have_value("specialist:other")
    with scripted_model("<answer>Stick</answer>") as model:
        type_in(page, "Endpoint", f"{model.url}\n")
        type_in(page, "Episodes", "3")
        press(page, "Start run")
        expect(page.get_by_text("3 of 3 episodes")).to_be_visible()
    assert count_episodes(db, "policy:specialist:other") == 3


def test_an_unsaved_prompt_survives_another_specialist_another_page_and_a_reload(registry, page):
    page.goto("/prompts")
    type_in(page, "Prompt", "half a prompt")
    go_to(page, "Export")
    expect(box(page, "Filter")).to_be_visible()
    go_to(page, "Models")
    expect(page.get_by_text("Save a model")).to_be_visible()
    go_to(page, "Prompts")
    choose(page, "Specialist", "other")
    expect(box(page, "Prompt")).to_have_value("idle")
    choose(page, "Specialist", "cards")
    expect(box(page, "Prompt")).to_have_value("half a prompt")
    reload(page)
    expect(box(page, "Prompt")).to_have_value("half a prompt")
    press(page, "Discard the changes")
    press(page, "Discard them")
    expect(box(page, "Prompt")).to_have_value("reckless")


def test_a_specialist_whose_episodes_are_all_void_has_played(registry, page, db):
    with scripted_model((400, {"error": {"message": "The shard is gone."}})) as model:
        let_it_play(db, model, episodes=2)
    page.goto("/prompts")
    expect(page.get_by_text("2 of its 2 episodes ended in error")).to_be_visible()
    expect(page.get_by_text("has not played yet")).to_have_count(0)


def test_a_promotion_is_reported_only_for_its_specialist_and_while_it_holds(registry, page, db):
    with scripted_model(player_and_proposer("careful")) as model:
        let_it_play(db, model)
        improve(page, model)
        expect(promoted := page.get_by_text("cards: promoted")).to_be_visible()
    expect(page.get_by_text("In its trial it scored")).to_be_visible()
    settled(page)
    choose(page, "Specialist", "other")
    expect(box(page, "Prompt")).to_have_value("idle")
    expect(promoted).to_have_count(0)
    choose(page, "Specialist", "cards")
    expect(promoted).to_be_visible()
    press(page, "Roll back to this")
    expect(box(page, "Prompt")).to_have_value("reckless")
    expect(page.get_by_text("promoted")).to_have_count(0)


def test_a_promotion_takes_nothing_from_a_prompt_that_is_being_typed(registry, page, db):
    release, answer = threading.Event(), player_and_proposer("careful")
    release.set()
    with scripted_model(lambda request: release.wait(60) and answer(request)) as model:
        let_it_play(db, model)
        release.clear()
        improve(page, model)
        expect(page.get_by_text("Improving cards")).to_be_visible()
        type_in(page, "Prompt", "My own")
        release.set()
        expect(page.get_by_text("cards: promoted")).to_be_visible()
    settled(page)
    page.keyboard.type(" words")
    expect(box(page, "Prompt")).to_have_value("My own words")
    press(page, "Save")
    expect(page.get_by_text("Saved cards. v3")).to_be_visible()
    assert specialists.get_specialist(db, "cards").prompt == "My own words"


def test_stop_does_not_show_the_pass_before(registry, page, db):
    asked, release = threading.Event(), threading.Event()

    def hold(request):
        asked.set()
        release.wait(60)
        return "<prompt>careful</prompt>"

    def is_stopped():
        return any(job.status in ("stopping", "stopped") for job in latest_jobs(db, "improve"))

    with (
        scripted_model("<answer>Hit</answer>") as player,
        scripted_model("<prompt></prompt>", hold) as proposer,
    ):
        let_it_play(db, player)
        improve(page, proposer)
        expect(failed := page.get_by_text("cards: failed")).to_be_visible()
        improve(page)
        assert asked.wait(60)
        page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        wait_until(is_stopped)
        release.set()
        settled(page)
    expect(failed).to_have_count(0)
    expect(page.get_by_text("cards: stopped")).to_be_visible()


def test_a_version_that_was_never_active_is_not_offered_as_a_rollback(registry, page, db):
    cards = specialists.get_specialist(db, "cards")
    specialists.decide(db, cards, specialists.add_proposal(db, cards, "worse"), "rejected", {})
    registry.edit("cards", "better")
    page.goto("/prompts")
    expect(page.get_by_role("button", name="Use this")).to_have_count(1)
    expect(page.get_by_role("button", name="Roll back to this")).to_have_count(1)
