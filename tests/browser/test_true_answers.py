"""What a page says after a click, or of a count, is true and is in sight."""

import json
import shutil
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from rollbook.backend.review.answers import record_answer
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.backend.scoring.samples import draw_sample
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs.runs import recent_runs
from support.chats import turns
from support.graded import Triage
from support.hands import drawn, press, type_in
from support.models import scripted_model
from support.questions import write
from support.review_page import notice, open_review
from support.servers import dead_url, serve_ours
from support.tools import ROLLBOOK, play, rollbook


def start_with(page, model):
    page.goto("/run?env=blackjack&policy=A language model&episodes=1")
    type_in(page, "Endpoint", f"{model.url}\n")
    expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
    press(page, "Start run")


def test_a_refusal_at_start_is_in_the_window_and_names_no_command(page):
    with scripted_model((401, {"error": {"message": "Bad key."}})) as model:
        page.goto("/run?env=blackjack&policy=A language model&max-steps=9&temperature=1")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        press(page, "Start run")
        refusal = page.get_by_role("alert").filter(has_text="refused access")
        expect(refusal).to_be_in_viewport(ratio=1)
    assert "command" not in refusal.inner_text() and "--" not in refusal.inner_text()


def test_a_refusal_below_a_button_at_the_windows_edge_comes_into_view(page):
    page.goto("/models")
    drawn(page)
    button = page.get_by_role("button", name="Save the model")
    page.set_viewport_size({"width": 1280, "height": round(button.bounding_box()["y"]) + 45})
    button.click()
    expect(page.get_by_role("alert").filter(has_text="Give the model's Name")).to_be_in_viewport(ratio=0.95)


@pytest.mark.parametrize("trouble", ["hangs", "is rate-limited"])
def test_a_busy_endpoint_is_waited_for_by_a_run_that_can_be_stopped(page, db, trouble):
    released = threading.Event()

    def reply(request):
        if trouble == "hangs":
            released.wait(120)
        return 429, {"error": {"message": "Slow down."}}, {"Retry-After": 60}

    with scripted_model(reply) as model:
        try:
            start_with(page, model)
            expect(page.get_by_text("and the run waits for it")).to_be_visible(timeout=30_000)
            expect(page.get_by_text("Waiting for the model")).to_be_in_viewport(timeout=30_000)
            page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        finally:
            released.set()
        expect(page.get_by_text("stopped", exact=True)).to_be_visible()
    assert len(recent_runs(db)) == 1


def test_an_upstream_from_a_link_is_not_said_to_be_missing(page, db):
    with dead_url() as url:
        page.goto(f"/record?upstream={url}&port=0")
        press(page, "Start recording")
        expect(page.get_by_text("Press 'Use this upstream' first")).to_be_visible()
    assert recent_runs(db) == []


def test_a_sample_is_unanswered_until_every_question_is(page, db):
    play(db, episodes=3)
    questions = [Question(name=name, text="Is it?") for name in ("fair", "wise")]
    rubric = save_rubric(db, Rubric(name="play", questions=questions))
    draw_sample(db, rubric, "", 3)
    for episode, question in ((1, "fair"), (2, "fair"), (3, "fair"), (1, "wise")):
        record_answer(db, episode, rubric.title, question, "yes", reviewer="tester")
    page.goto("/rubrics")
    expect(page.get_by_text("Not yet answered")).to_contain_text(": 2.")
    page.get_by_role("link", name="Answer the sample").click()
    expect(page.locator(".rb-progress")).to_have_text("2 of 2 left for you")
    save_rubric(db, Rubric(name="play", questions=[*questions, Question(name="kind", text="Is it?")]))
    page.goto("/rubrics")
    expect(page.get_by_text("Not yet answered")).to_contain_text(": 3.")


def test_a_judges_result_shows_only_under_its_own_rubric(page, db):
    play(db, episodes=2)
    for name in ("one", "other"):
        save_rubric(db, Rubric(name=name, questions=[Question(name="fair", text="Is it?")]))
    with scripted_model(
        json.dumps({"fair": {"step": 1, "quote": "", "reason": "So.", "answer": "yes"}})
    ) as model:
        rollbook(db.path.parent, "judge", "--model", "llm:tiny", "--base-url", model.url, "--rubric", "one")
    for path, count in (("/rubrics?rubric=one@1", 1), ("/rubrics?rubric=other@1", 0), ("/labels", 0)):
        page.goto(path)
        drawn(page)
        expect(page.get_by_text("answered 2 of 2")).to_have_count(count)


def test_a_mean_of_the_shared_tasks_opens_only_those(page, db):
    play(db, policy="optimal", episodes=10)
    play(db, policy="random", episodes=4)
    page.goto("/compare?a=run:1&b=run:2")
    page.get_by_role("table", name="Difference").get_by_role("link").first.click()
    expect(page.locator(".rb-matches")).to_have_text("4 episodes")


def test_imported_votes_invite_no_click(page, db, tmp_path):
    votes = [
        {"model_a": "x", "model_b": "y", "winner": winner} for winner in ("model_a", "model_b", "model_a")
    ]
    rollbook(tmp_path, "import", write(tmp_path / "votes.jsonl", votes))
    page.goto("/ratings")
    expect(page.get_by_text("3 matches")).not_to_contain_text("Click")
    expect(page.get_by_role("table", name="Head to head")).to_contain_text("67%")
    expect(page.get_by_role("table").get_by_role("link")).to_have_count(0)


def test_two_equal_files_are_counted_as_they_are_imported(page, db, tmp_path):
    first = write(tmp_path / "a.jsonl", [{"messages": turns(f"Q{n}?", "A.")} for n in range(3)])
    page.goto("/import")
    page.locator("input[type=file]").set_input_files([first, shutil.copy(first, tmp_path / "b.jsonl")])
    expect(page.get_by_text("Ready: 3 episodes in 2 of 2 files")).to_be_visible()
    press(page, "Import all")
    expect(page.get_by_text("Imported 3 episodes from 2 of 2 files")).to_be_visible()
    assert count_episodes(db) == 3


def test_an_episode_that_is_deleted_elsewhere_leaves_the_screen_and_takes_no_label(page, db):
    play(db, episodes=3)
    open_review(page)
    page.wait_for_timeout(2000)
    delete_episodes(db, "id:3", 1)
    expect(page.locator(".rb-stage")).to_have_text("Episode 3 does not exist, or was deleted.")
    expect(page.locator(".rb-matches")).to_have_text("2 episodes")
    page.keyboard.press("g")
    expect(notice(page)).to_contain_text("There is no episode 3")
    assert count_episodes(db, "label:good") == 0


def test_an_export_with_no_labels_offers_the_wins(page, db):
    play(db, policy="optimal", episodes=20)
    page.goto("/export")
    press(page, f"Export the {count_episodes(db, 'success:true')} solved episodes instead")
    expect(page.get_by_text("The first rows")).to_be_visible()


def test_a_run_with_no_readable_answer_asks_for_no_pass_mark(page, db):
    with serve_ours(Triage) as url, scripted_model("Hm.") as model:
        flags = "--policy", "llm:tiny", "--base-url", model.url, "--episodes", "2"
        subprocess.run([*ROLLBOOK, "run", url, *flags], cwd=db.path.parent, capture_output=True)
    page.goto("/run?run=1")
    expect(page.get_by_text("The model never answered in the form")).to_be_visible()
    expect(page.get_by_text("Set the pass mark")).to_have_count(0)
