import re

from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs.runs import get_run, recent_runs
from support.hands import box, choose, go_to, press, reload, settled, type_in
from support.models import scripted_model
from support.servers import dead_url, serve_ours
from support.tools import play, wait_until
from support.toys import Walk


def test_a_run_outlives_its_tab_and_can_be_stopped_and_resumed(new_page, db):
    page = new_page()
    page.goto("/run?env=blackjack")
    expect(page.get_by_text("healthy")).to_be_visible()
    type_in(page, "Episodes", "1000000")
    press(page, "Start run")
    expect(page.get_by_text("a second")).to_be_visible()
    url = page.url
    page.close()
    so_far = count_episodes(db)
    wait_until(lambda: count_episodes(db) > so_far)

    page = new_page()
    page.goto(url)
    page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
    expect(page.get_by_text("stopped")).to_be_visible()
    so_far = count_episodes(db)
    press(page, "Resume")
    wait_until(lambda: count_episodes(db) > so_far)
    assert get_run(db, 1).total == 1_000_000


def test_a_typed_url_is_checked_played_and_still_there_after_a_reload(page, db):
    page.goto("/run?env=A server's URL&policy=random")
    with dead_url() as url:
        type_in(page, "URL", f"{url}\n")
        expect(page.get_by_test_id("stAlertContentError")).to_contain_text("127.0.0.1")
    with serve_ours(Walk) as url:
        type_in(page, "URL", f"{url}\n")
        press(page, "Start run")
        expect(page.get_by_text("100 of 100 episodes")).to_be_visible()
        reload(page)
        expect(box(page, "URL")).to_have_value(url)
        expect(page.get_by_role("button", name="Start run")).to_be_visible()
    assert count_episodes(db, "env:walk status:finished") == 100


def test_a_link_calls_no_server_until_the_user_agrees(page):
    with scripted_model("Hello.") as model:
        page.goto(f"/run?env=blackjack&policy=A language model&endpoint={model.url}")
        expect(box(page, "Endpoint")).to_have_value(model.url)
        go_to(page, "Export")
        expect(box(page, "Filter")).to_be_visible()
        go_to(page, "Collect")
        go_to(page, "Run")
        expect(box(page, "Endpoint")).to_have_value(model.url)
        settled(page)
        assert model.keys == []
        press(page, "Use this endpoint")
        expect(page.get_by_role("combobox", name="Model")).to_have_value("tiny")


def test_start_plays_what_is_typed_whether_or_not_it_was_entered(page, db):
    page.goto("/run?env=code-review")
    type_in(page, "Episodes", "0")
    press(page, "Start run")
    expect(page.get_by_text("takes a whole number from 1 up").first).to_be_visible()
    settled(page)
    assert recent_runs(db) == []

    type_in(page, "Episodes", "2")
    type_in(page, "Seed", str(2**53 + 1))
    type_in(page, "Policy", "lint")
    type_in(page, "Task", "hard")
    page.get_by_text("Start run").click()  # An open list hides every role outside it.
    expect(page.get_by_text("2 of 2 episodes")).to_be_visible()
    assert count_episodes(db, f"policy:linter task:hard seed:{2**53 + 1}") == 1


def test_a_model_is_listed_tried_and_played_and_gets_no_key_of_another_endpoint(page, db):
    with scripted_model("<answer>Stick</answer>") as model:
        page.goto("/run?env=blackjack")
        choose(page, "Policy", "A language model")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(box(page, "Key")).to_have_value("No key")
        press(page, "Start run")
        expect(page.get_by_text("100 of 100 episodes")).to_be_visible()
    assert (len(model.requests), set(model.keys)) == (101, {None})
    assert count_episodes(db, "policy:llm:tiny") == 100


def test_the_run_page_leads_to_older_runs_and_names_repeated_seeds_and_cut_episodes(db, page):
    cut = play(db, episodes=30, max_steps=1)
    play(db, policy="optimal")
    page.goto("/run?env=blackjack&max-steps=1")
    expect(page.get_by_text("Run 1 had this policy and seed")).to_be_visible()
    page.get_by_placeholder("Show a stored run").click()
    page.get_by_role("option", name="Run 1").click()
    truncated = count_episodes(db, f"run:{cut.id} status:truncated")
    expect(page.get_by_text(f"Cut off at the step limit: {truncated}.")).to_be_visible()
    expect(page).to_have_url(re.compile("run=1"))


def test_the_same_seed_against_another_opponent_is_no_repeat(db, page):
    play(db, "code-duel", policy="mixed", opponent="sharp", episodes=1, reset={"difficulty": 1})
    page.goto("/run?env=code-duel")
    expect(hint := page.get_by_text("had this policy and seed")).to_be_visible()
    choose(page, "Difficulty", "2")
    expect(hint).to_have_count(0)


def test_a_runs_card_says_what_was_played(db, page):
    play(db, "code-duel", episodes=1, seed=7, reset={"difficulty": 2})
    with serve_ours(Walk) as url:
        play(db, url, episodes=3, seed=40, task="uphill")
    for path, facts in (
        ("/", "seed 7 · as solver against sharp · difficulty 2"),
        ("/run?run=2", f"{url} · task uphill · seeds 40 to 42"),
    ):
        page.goto(path)
        expect(page.get_by_text(facts)).to_be_visible()


def test_a_run_of_only_errors_is_not_green_and_gives_its_cause(db, page):
    play(db, "support.toys:Walk", episodes=3, reset={"refuse": True})
    for path in ("/", "/run?run=1"):
        page.goto(path)
        expect(page.get_by_test_id("stAlertContentError")).to_contain_text("That way is shut")
        expect(page.get_by_text("all ended in error", exact=True)).to_be_visible()
        expect(page.get_by_text("finished", exact=True)).to_have_count(0)
