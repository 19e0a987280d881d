"""A second click does nothing twice, whether it comes at once or while the first is still being acted on."""

import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.recorded import PROXY
from support.hands import box, press, settled, type_in
from support.models import scripted_model
from support.review_page import all_saved, on_screen, open_review
from support.servers import serve_ours
from support.tools import play
from support.toys import Walk


def button(page, name):
    return page.get_by_role("button", name=name)


def click_twice_while_it_waits(page, db, name):
    """The first click cannot store anything until the second has been heard."""
    expect(button(page, name)).to_be_visible()
    settled(page)
    with db.write():
        for _ in range(2):
            press(page, name)
            page.wait_for_timeout(500)


@contextmanager
def model_that_holds_its_answers():
    release = threading.Event()
    with scripted_model(lambda request: release.wait(60) and "<answer>Stick</answer>") as model:
        model.release = release.set
        try:
            yield model
        finally:
            release.set()


def start_a_models_run(page, model):
    page.goto("/run?env=blackjack&policy=A language model&episodes=2")
    type_in(page, "Endpoint", f"{model.url}\n")
    press(page, "Start run")
    expect(page.get_by_text("Trying one call")).to_be_visible()


@pytest.mark.parametrize("reloads", [False, True])
def test_a_second_click_during_the_trial_call_starts_no_second_run(page, db, reloads):
    with model_that_holds_its_answers() as model:
        start_a_models_run(page, model)
        if reloads:
            page.reload()
        press(page, "Start run")
        page.wait_for_timeout(500)
        model.release()
        expect(page.get_by_text("2 of 2 episodes")).to_be_visible()
        settled(page)
    assert (len(recent_runs(db)), len(model.requests)) == (1, 3)


def test_a_run_is_shown_although_a_field_was_changed_during_its_trial_call(page, db):
    with model_that_holds_its_answers() as model:
        start_a_models_run(page, model)
        type_in(page, "Seed", "7\n")
        page.wait_for_timeout(500)
        model.release()
        expect(page.get_by_text("2 of 2 episodes")).to_be_visible()
    expect(box(page, "Seed")).to_have_value("7")


def test_an_equal_run_is_started_only_by_its_own_button_and_both_are_shown(page, db):
    page.goto("/run?env=blackjack&episodes=1000000&connections=1")
    press(page, "Start run")
    expect(page.get_by_text("Started run 1.")).to_be_visible()
    press(page, "Start run")
    expect(page.get_by_text("Run 1 is already playing this")).to_be_visible()
    assert len(recent_runs(db)) == 1
    press(page, "Start another like it")
    expect(button(page, "Under way: run 1")).to_be_visible()
    assert len(recent_runs(db)) == 2


@pytest.mark.parametrize(("name", "runs"), [("Play the Blackjack example", 4), ("Play the agent example", 3)])
def test_a_batch_is_played_once(page, db, name, runs):
    page.goto("/")
    click_twice_while_it_waits(page, db, name)
    expect(page.get_by_text("Recent runs")).to_be_visible()
    settled(page)
    assert len(recent_runs(db)) == runs


def test_one_recording_is_started(page, db):
    with scripted_model("Hello.") as upstream:
        page.goto("/record?port=0")
        type_in(page, "Upstream", f"{upstream.url}\n")
        click_twice_while_it_waits(page, db, "Start recording")
        expect(page.get_by_text("passes calls on to").first).to_be_visible()
        settled(page)
        assert len(recent_runs(db, kind=PROXY)) == 1
        page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        expect(page.get_by_text("finished")).to_be_visible()


def test_a_sample_is_drawn_once(page, db):
    play(db, episodes=30)
    save_rubric(db, Rubric(name="desk", questions=[Question(name="done", text="Is it done?")]))
    page.goto("/rubrics?sample=5")
    click_twice_while_it_waits(page, db, "Draw at random")
    expect(page.get_by_text("The second click did nothing more.")).to_be_visible()
    assert count_episodes(db, "drawn:desk") == 5


def test_a_double_click_labels_one_episode_but_steps_twice(page, db):
    play(db, "support.toys:Walk", episodes=3)
    open_review(page)
    page.locator(".rb-good", has_text="Good").dblclick()
    all_saved(page)
    assert (count_episodes(db, "label:good"), on_screen(page)) == (1, 2)
    expect(page.locator(".rb-position")).to_contain_text("Step 1")
    button(page, "Next step").dblclick()
    expect(page.locator(".rb-position")).to_contain_text("Step 3")


def test_a_double_click_makes_one_move(page):
    with serve_ours(Walk) as url:
        page.goto("/play?env=A+server's+URL")
        type_in(page, "URL", f"{url}\n")
        press(page, "Start game")
        button(page, "left").click()
        expect(page.get_by_text("Step 2", exact=True)).to_be_visible()
        # The second half of a double click, which comes after the server has answered the first.
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        settled(page)
        expect(page.locator(".rb-play-steps li")).to_have_count(1)


def test_a_slow_second_click_presses_no_button_that_has_taken_the_first_ones_place(page):
    page.goto("/play?env=blackjack")
    expect(page.get_by_role("img", name="Hidden card")).to_be_visible()
    settled(page)
    page.evaluate("""() => {
        const make = (label, onclick) => {
            const made = Object.assign(document.createElement("button"), { textContent: label, onclick });
            made.style = "position: fixed; left: 0; top: 300px; width: 200px; height: 50px; z-index: 9999999";
            return made;
        };
        const next = make("End", () => (window.ended = true));
        document.body.append(make("Call", (event) => event.target.replaceWith(next)));
    }""")
    # The page's clock stands still, so that a busy machine cannot part the two clicks.
    page.evaluate("Object.defineProperty(Event.prototype, 'timeStamp', { get: () => 1 })")
    for _ in range(2):
        page.mouse.click(100, 320)
    expect(page.get_by_role("button", name="End", exact=True)).to_be_visible()
    assert page.evaluate("window.ended") is None
    page.mouse.click(120, 320)
    assert page.evaluate("window.ended") is True
