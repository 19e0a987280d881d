import pytest
from playwright.sync_api import expect

from rollbook.backend.review.replay import replay
from rollbook.db.queries import count_episodes
from rollbook.db.runs import get_run
from support.models import scripted_model
from support.review_page import all_saved, download, on_screen
from support.servers import serve_ours
from support.tools import free_port, play, read_jsonl, wait_until
from support.toys import Walk


@pytest.fixture
def keys_in_the_shell(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")


def test_from_an_empty_database_to_a_file_of_the_chosen_episodes(page, db):
    page.goto("/")
    page.get_by_role("button", name="Play a first batch").click()
    expect(page.get_by_text("finished")).to_have_count(4, timeout=60_000)
    expect(page.locator(".js-plotly-plot").first).to_contain_text("n = 250")
    page.get_by_role("button", name="Review episodes").click()

    expect(page.get_by_role("img", name="Hidden card")).to_be_visible()
    page.keyboard.press("Space")
    expect(page.locator(".rb-position")).to_have_text("End")
    expect(page.locator(".rb-result")).to_be_visible()
    expect(page.locator(".rb-chart")).to_contain_text("Cumulative reward")

    good = []
    for key in "gbgg":
        good += [on_screen(page)] * (key == "g")
        page.keyboard.press(key)
    all_saved(page)
    page.get_by_role("link", name="Export").click()
    expect(page.locator(".rb-preview")).to_have_count(3)
    assert read_jsonl(download(page)) == [{"messages": replay(db, n)["messages"]} for n in sorted(good)]
    expect(page.get_by_text("Downloaded 3 rows.")).to_be_visible()
    assert count_episodes(db, "label:bad") == 1


def test_empty_pages_say_what_to_do(page):
    for path, advice in (("review", "Play a first batch"), ("export", "Label some episodes")):
        page.goto(f"/{path}")
        expect(page.get_by_role("link", name=advice)).to_be_visible()


@pytest.mark.slow
def test_a_run_outlives_its_tab_and_can_be_stopped_and_resumed(new_page, db):
    page = new_page()
    page.goto("/run")
    expect(page.get_by_text("healthy")).to_be_visible()
    page.get_by_role("spinbutton", name="Episodes").fill("1000000")
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_text("a second")).to_be_visible()
    url = page.url
    page.close()
    so_far = count_episodes(db)
    wait_until(lambda: count_episodes(db) > so_far)

    page = new_page()
    page.goto(url)
    page.get_by_role("button", name="Stop").last.click()
    expect(page.get_by_text("stopped")).to_be_visible()
    so_far = count_episodes(db)
    page.get_by_role("button", name="Resume").click()
    wait_until(lambda: count_episodes(db) > so_far)
    assert get_run(db, 1).total == 1_000_000


def test_a_pasted_url_is_checked_and_played(page, db):
    page.goto("/run?env=A server's URL")
    box = page.get_by_role("textbox", name="URL")
    box.fill(f"http://127.0.0.1:{free_port()}")
    box.press("Enter")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("127.0.0.1")
    with serve_ours(Walk) as url:
        box.fill(url)
        box.press("Enter")
        page.get_by_role("button", name="Start run").click()
        expect(page.get_by_text("100 of 100 episodes")).to_be_visible()
    assert count_episodes(db, "env:walk status:finished") == 100


def test_a_model_is_listed_tried_and_played_and_gets_no_key_of_another_endpoint(keys_in_the_shell, page, db):
    with scripted_model("<answer>Stick</answer>") as model:
        page.goto("/run")
        page.get_by_role("combobox", name="Policy").click()
        page.get_by_role("option", name="A language model").click()
        page.get_by_role("textbox", name="Endpoint").fill(model.url)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Sampling and budget (no key)")).to_be_visible()
        page.get_by_role("button", name="Start run").click()
        expect(page.get_by_text("100 of 100 episodes")).to_be_visible()
    assert (len(model.requests), set(model.keys)) == (101, {None})
    assert count_episodes(db, "policy:llm:tiny") == 100


def test_the_run_page_leads_to_older_runs_and_names_repeated_seeds_and_cut_episodes(db, page):
    cut = play(db, episodes=30, max_steps=1)
    play(db, policy="optimal")
    page.goto("/run")
    expect(page.get_by_text("Run 1 had this policy and seed")).to_be_visible()
    page.get_by_placeholder("Show another run").click()
    page.get_by_role("option", name="Run 1").click()
    truncated = count_episodes(db, f"run:{cut.id} status:truncated")
    expect(page.get_by_text(f"Cut off at the step limit: {truncated}.")).to_be_visible()
