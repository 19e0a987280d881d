import json
import random
import re
import threading

import pytest
from playwright.sync_api import expect

from rollbook.backend.review.replay import replay
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.jobs.runs import get_run
from support.hands import choose, go_to, press, type_in
from support.review_page import all_saved, download, on_screen
from support.servers import serve_official_counter
from support.tools import read_jsonl, wait_until

ORDER = 1790123456789012345


def test_from_an_empty_database_to_a_file_of_the_chosen_episodes(page, db):
    page.goto("/")
    press(page, "Play the Blackjack example")
    expect(page.get_by_text("finished")).to_have_count(4, timeout=60_000)
    expect(page.locator(".js-plotly-plot").first).to_contain_text("n = 250")
    go_to(page, "Label 1,000 episodes")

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
    go_to(page, "Export")
    expect(page.locator(".rb-preview")).to_have_count(3)
    assert read_jsonl(download(page)) == [{"messages": replay(db, n)["messages"]} for n in sorted(good)]
    expect(page.get_by_text("Downloaded 3 rows.")).to_be_visible()
    assert count_episodes(db, "label:bad") == 1


@pytest.fixture
def live_run(db):
    run_id = submit(db, Game(Plan(env="support.toys:Walk", episodes=100_000, reset={"pause": 0.05})))
    stop = threading.Event()
    worker = threading.Thread(target=play_run, args=(db, run_id), kwargs={"stop": stop})
    worker.start()
    wait_until(lambda: count_episodes(db))
    yield
    stop.set()
    worker.join()


def test_the_readmes_path_works_twenty_times_while_a_run_is_writing(live_run, page, db):
    page.goto("/")
    chance, labelled = random.Random(0), set()
    for _ in range(20):
        written = count_episodes(db)
        go_to(page, "Overview")
        expect(page.get_by_text("Recent runs")).to_be_visible()
        page.wait_for_timeout(chance.randrange(1000))  # Anywhere between two redraws of the live page.
        page.get_by_text(re.compile(r"Label [\d,]+ episodes")).click()
        expect(page.locator(".rb-position")).not_to_be_empty()
        labelled.add(on_screen(page))
        page.keyboard.press("g")
        go_to(page, "Export")
        assert len(read_jsonl(download(page))) == len(labelled)
        assert count_episodes(db) > written
    assert (len(labelled), get_run(db, 1).status) == (20, "running")


def tool_calling_log(path):
    def call(number, name, arguments):
        made = {"id": f"call{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        return {"role": "assistant", "content": None, "tool_calls": [made]}

    messages = [
        {"role": "system", "content": "You are a shop's agent."},
        {"role": "user", "content": "Refund my order."},
        call(1, "find_order", f'{{"order": {ORDER}, "share": 1.0}}'),
        {"role": "tool", "tool_call_id": "call1", "content": "Found."},
        call(2, "delete_account", "{}"),
        {"role": "tool", "tool_call_id": "call2", "content": "Refused."},
        {"role": "assistant", "content": "It is refunded."},
    ]
    path.write_text(json.dumps({"messages": messages}))
    return path


@pytest.fixture
def official_server():
    with serve_official_counter(max_sessions=4) as url:
        yield url


def test_a_real_server_and_a_log_give_the_file_that_the_page_shows(official_server, page, db, tmp_path):
    page.goto("/")
    go_to(page, "A server")
    type_in(page, "URL", f"{official_server}\n")
    choose(page, "Policy", "random")
    type_in(page, "Episodes", "2")
    press(page, "Start run")
    expect(page.get_by_text("2 of 2 episodes")).to_be_visible()

    go_to(page, "Import")
    page.locator("input[type=file]").set_input_files(tool_calling_log(tmp_path / "agent.jsonl"))
    press(page, re.compile("^Import$"))
    expect(page.get_by_text("Imported 1 episode.")).to_be_visible()

    go_to(page, "Review")
    page.locator(".rb-assistant", has_text="delete_account").click()
    page.keyboard.type("mggb")
    all_saved(page)
    assert get_episode(db, 3).marks == {1: "skip"}

    go_to(page, "Export")
    choose(page, "Format", "openai")
    page.get_by_text("More options").click()
    page.get_by_text("Replace the system prompt").click()
    type_in(page, "System prompt", "Be brief.\nBe kind.")
    file = download(page)

    expect(page.get_by_text("Downloaded 2 rows.")).to_be_visible()
    expect(page.locator(".rb-preview", has_text="Be kind.")).to_have_count(2)
    for fold in page.get_by_text(re.compile(r"Row \d as JSON")).all():
        fold.click()
    expect(shown := page.locator(".rb-preview > details .rb-mono")).to_have_count(2)
    played, imported = rows = read_jsonl(file)
    assert [json.loads(text) for text in shown.all_text_contents()] == rows
    assert (
        played["messages"][0]
        == imported["messages"][0]
        == {"role": "system", "content": "Be brief.\nBe kind."}
    )
    assert played["messages"][1]["content"] == "total: 0"
    answers = [message for message in imported["messages"] if message["role"] == "assistant"]
    assert [answer["weight"] for answer in answers] == [1, 0, 1]
    assert answers[0]["tool_calls"][0]["function"]["arguments"] == f'{{"order": {ORDER}, "share": 1.0}}'


def test_empty_pages_say_what_to_do(page):
    for path, advice in (("review", "Collect episodes"), ("export", "Label some episodes")):
        page.goto(f"/{path}")
        expect(page.get_by_role("link", name=advice)).to_be_visible()
