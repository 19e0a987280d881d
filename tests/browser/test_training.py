"""Training, testing and taking over, from the pages."""

import re

import pytest
from playwright.sync_api import expect

from rollbook.backend.models.saved import all_models
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs import latest_jobs
from rollbook.db.jobs.runs import recent_runs
from support.hands import box, choose, go_to, press, type_in
from support.own_programs import SERVER
from support.review_page import open_review
from support.tools import read_jsonl, rollbook, wait_until
from support.training import freeze_sums, left_in, small_model, sums, train


@pytest.fixture
def folder(db):
    return db.path.parent


def test_a_dataset_is_trained_with_a_live_curve_stopped_and_trained_to_its_end(page, db, folder):
    pytest.importorskip("trl")
    freeze_sums(folder)
    rollbook(folder, "models", "small", "--model", small_model(folder / "base"), "--serve", "transformers")
    page.goto("/datasets")
    go_to(page, "Train a model on it")
    type_in(page, "Save as", "student")
    type_in(page, "Base", str(folder / "base"))
    page.get_by_role("button", name=re.compile("Train$")).click()
    expect(page.get_by_text("A folder can be used from the command line.")).to_be_visible()

    type_in(page, "Base", "small")
    type_in(page, "Epochs", "900")
    page.get_by_role("button", name=re.compile("Train$")).dblclick()
    expect(page.locator(".js-plotly-plot")).to_contain_text("Loss", timeout=120_000)
    assert len(latest_jobs(db, "train")) == 1
    page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
    expect(page.get_by_text("The training of student saved no model. It was stopped.")).to_be_visible()
    wait_until(lambda: not left_in(folder))

    type_in(page, "Epochs", "2\n")
    expect(page.get_by_role("heading", name="student@1")).to_be_visible(timeout=120_000)
    expect(page.get_by_text(re.compile("on 10 rows.*LoRA, epochs 2"))).to_be_visible()
    page.goto("/datasets")
    go_to(page, "Train a model on it")
    expect(box(page, "Save as")).to_have_value("student")
    expect(box(page, "Base")).to_have_value("small@1")


def test_each_seed_and_the_base_play_from_the_page_and_a_figure_opens_its_episodes(page, db, folder):
    freeze_sums(folder)
    rollbook(folder, "holdout", sums(folder, 10))
    rollbook(folder, "run", "tasks.csv")
    train(folder, "--seeds", 3, serve=f"env SERVER_DIARY={folder / 'diary.jsonl'} {SERVER}")
    for link, runs in (("Play the held-out tasks", 4), ("Let its base play them", 5)):
        page.goto("/models")
        go_to(page, link)
        press(page, "Start run")
        wait_until(lambda runs=runs: [run.status for run in recent_runs(db)] == ["finished"] * runs)
    # No server answers again once the next has started.
    order = [entry["pid"] for entry in read_jsonl(folder / "diary.jsonl")]
    assert order == sorted(order, key=order.index) and len(set(order)) == 4

    page.goto("/models")
    rounds = page.get_by_role("table", name="Rounds")
    expect(rounds).to_contain_text(re.compile(r"student-base@1.*0%.*student@1.*70.*seeds: 90.*50.*70"))
    rounds.get_by_role("link", name=re.compile("^70")).click()
    expect(page.get_by_text("21 episodes")).to_be_visible()


def test_a_teacher_takes_over_a_models_failures_and_they_join_its_dataset(page, db, folder):
    freeze_sums(folder)
    train(folder, serve=f"env SERVER_DIARY={folder / 'diary.jsonl'} REPLY=7 {SERVER}")
    rollbook(folder, "run", "shop", "--policy", "llm:student", "--episodes", 3)
    page.goto("/models")
    press(page, "Let a teacher take them over")
    choose(page, "Teacher", "scripted-careful")
    expect(page.get_by_role("dialog")).to_contain_text(
        "will take over 3 lost episodes. That takes at most 12 branches"
    )
    page.get_by_role("button", name="Take over", exact=True).dblclick()
    expect(page.get_by_text("Episodes: 3 repaired.")).to_be_visible()
    go_to(page, "Add them to its dataset")
    expect(page.get_by_text("The first rows")).to_be_visible()
    press(page, "Freeze")
    expect(page.get_by_text("as best@2")).to_be_visible()
    assert count_episodes(db, "dataset:best@2") == 13 and len(all_models(db)) == 2


def test_a_takeover_shows_its_context_hides_its_probes_and_is_offered_a_format(page, db, folder):
    rollbook(folder, "run", "shop", "--policy", "python:support.faults:planter", "--episodes", 1)
    rollbook(folder, "repair", "--policy", "python:support.faults:planter", "--takeover")
    open_review(page, q="success:false")
    expect(page.get_by_text("1 left to label")).to_be_visible()
    page.keyboard.press("p")
    page.get_by_label("Take over").check()
    expect(page.get_by_role("dialog")).to_contain_text("That takes at most 4 branches")
    page.get_by_role("button", name="Repair", exact=True).click()
    expect(page.locator(".rb-diagnosis")).to_contain_text("scripted-careful took over at step")
    rollbook(folder, "repair", "--policy", "python:support.faults:flawless", "--takeover")
    [takeover] = find_episodes(db, "branch:takeover")

    open_review(page, q="branch:takeover")
    expect(page.get_by_role("link", name="Takeover of #1")).to_be_visible()
    expect(page.locator(".rb-step").get_by_text("context only")).to_have_count(takeover.fork_step)
    page.goto("/export?where=success:true&format=messages")
    press(page, "Use prompt-completion")
    expect(page.get_by_text("the steps before a takeover masked")).to_be_visible()
