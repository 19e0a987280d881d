"""The front door: each way in reaches a file in a few clicks, which the browser counts."""

import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs.runs import recent_runs
from support.chats import turns
from support.exchanges import chat_body
from support.graded import Triage
from support.hands import box, choose, drawn, go_to, press, settled, start_from, type_in
from support.models import scripted_model
from support.questions import write
from support.review_page import all_saved, download, open_review
from support.servers import serve_ours
from support.streaming import provider
from support.sums import teacher, write_sums
from support.tools import read_jsonl, rollbook, wait_until

MOST = 8
COUNT = """
    addEventListener("pointerdown", (event) => event.isTrusted && counted("click"), true);
    addEventListener("keydown", (event) => event.isTrusted && event.key.length > 1 && counted(event.key), true);
"""


@pytest.fixture
def acts(page):
    """Every click, and every key but the characters of a typed value."""
    seen = []
    page.expose_function("counted", lambda act: seen.append(act))
    page.add_init_script(COUNT)
    page.goto("/")
    return seen


def upload(page, *paths):
    with page.expect_file_chooser() as chooser:
        page.get_by_test_id("stFileUploaderDropzone").locator("button").click()
    chooser.value.set_files(paths)


def enter(page, label, value):
    box(page, label).click()
    page.keyboard.type(value)


def logs(path, count=3):
    return write(path, [{"messages": turns(f"Question {n}?", f"Answer {n}.")} for n in range(count)])


def test_from_a_task_file(page, acts, tmp_path):
    upload(page, write_sums(tmp_path / "sums.csv", 5))
    expect(page.locator(".rb-prompt")).to_contain_text("What is 0 + 1?")
    with scripted_model(teacher) as model:
        enter(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        press(page, "Start run")
        rows = read_jsonl(download(page, "Download the wins"))
    assert 0 < len(rows) < 5 and all("gives" in row["messages"][1]["content"] for row in rows)
    assert len(acts) == 5 <= MOST


def test_from_a_server_that_needs_a_pass_mark(page, acts, db):
    with serve_ours(Triage) as url, scripted_model("<answer>billing</answer>") as model:
        enter(page, "Server's URL", f"{url}\n")
        enter(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        press(page, "Start run")
        enter(page, "Pass mark", "0.8")
        press(page, "Set the pass mark")
        rows = read_jsonl(download(page, "Download the wins"))
    assert len(rows) == count_episodes(db, "success:true") > 0
    assert len(acts) == MOST


def test_from_ones_own_agent(page, acts):
    with provider(lambda body: chat_body({"content": "Hello."})) as upstream:
        go_to(page, "My own agent")
        enter(page, "Upstream", upstream.url)
        box(page, "Port").dblclick()  # The usual port may be in use here.
        page.keyboard.type("0")
        press(page, "Start recording")
        url = re.search(r"=(\S+)/v1", page.get_by_text("OPENAI_BASE_URL=").first.inner_text())[1]
        httpx.post(f"{url}/v1/chat/completions", json={"messages": turns("Hi")}, trust_env=False)
        expect(page.get_by_test_id("stMetricValue").first).to_have_text("1")
        page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        expect(page.get_by_text("finished")).to_be_visible()
    assert read_jsonl(download(page, "Download the conversations")) == [{"messages": turns("Hi", "Hello.")}]
    assert len(acts) == 7 <= MOST


def test_from_logs(page, acts, tmp_path):
    upload(page, logs(tmp_path / "chats.jsonl"))
    expect(page.get_by_text("3 episodes to import")).to_be_visible()
    press(page, "Import")
    go_to(page, "Review them")
    expect(page.locator(".rb-matches")).to_have_text("3 episodes")
    page.keyboard.press("b")
    assert len(read_jsonl(download(page))) == 2
    expect(page.get_by_text("Left out 1: labelled bad.")).to_be_visible()
    assert len(acts) + len("b") == 5 <= MOST


def test_a_file_that_could_be_either_is_asked_about_and_tools_are_not_run(page, tmp_path):
    (table := tmp_path / "odd.csv").write_text("first,second\nWho wrote it?,Nobody\nWhere?,Here\n")
    (tools := tmp_path / "tools.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    page.goto("/collect")
    upload(page, tools)
    expect(page.get_by_text("rollbook ui --tools FILE")).to_be_visible()
    page.goto("/collect")
    upload(page, table)
    press(page, "Import as logs")
    expect(page.get_by_text("Choose the fields that hold the prompt")).to_be_visible()
    press(page, "Play it as a task file")
    choose(page, "Prompt column", "first")
    expect(page.get_by_text("odd.csv").first).to_be_visible()
    press(page, "Remove")
    expect(page.get_by_text("Choose the tasks first.")).to_be_visible()
    assert not (tmp_path / "ran").exists()


def test_a_file_may_be_dropped_anywhere_on_the_page(page):
    page.goto("/")
    expect(page.get_by_text("Nothing at hand?")).to_be_visible()
    settled(page)
    row = json.dumps({"messages": turns("Hi", "Hello.")})
    made = (
        "row => { const data = new DataTransfer(); data.items.add(new File([row], 'a.jsonl')); return data; }"
    )
    page.get_by_text("Nothing at hand?").dispatch_event(
        "drop", {"dataTransfer": page.evaluate_handle(made, row)}
    )
    expect(page.get_by_text("1 episode to import")).to_be_visible()


def test_both_examples_stay_on_offer_and_go_in_one_click(page, db, tmp_path):
    def play(name, runs):
        press(page, f"Play the {name} example")
        wait_until(lambda: [run.status for run in recent_runs(db)] == ["finished"] * runs, 120)

    page.goto("/collect")
    play("Blackjack", 4)
    expect(page.get_by_text("What to do next")).to_be_visible()
    play("agent", 7)
    expect(page.get_by_role("link", name="Review the agent example")).to_be_visible()
    press(page, "Remove the examples")
    expect(page.get_by_text("What do you have?")).to_be_visible()
    assert count_episodes(db) == 0

    play("Blackjack", 4)
    open_review(page)
    page.keyboard.press("g")
    all_saved(page)
    page.goto("/")
    press(page, "Remove the examples")
    press(page, "Keep them")
    assert count_episodes(db) == 1000


def test_run_and_play_open_on_a_task_file_and_offer_a_server_by_name(page):
    for path in ("/run", "/play"):
        page.goto(path)
        expect(page.get_by_role("radio", name="A task file")).to_be_checked()
        expect(page.get_by_text("blackjack")).to_have_count(0)
    page.goto("/run")
    start_from(page, "A server")
    with serve_ours(Triage) as url:
        type_in(page, "URL", f"{url}\n")
        page.get_by_text("What the server counts").click()
        expect(page.get_by_role("table", name="Metrics")).not_to_contain_text("_")
        expect(page.locator(".rb-prompt")).to_be_visible()
    titles = ("What to play", "Who plays", "How it is judged", "The first prompt, and the cost")
    tops = [page.get_by_text(re.compile(rf"^\d\. {title}")).bounding_box()["y"] for title in titles]
    assert tops == sorted(tops)


def test_a_windows_csv_is_played_once_its_encoding_is_chosen(page, tmp_path):
    (path := tmp_path / "quiz.csv").write_bytes(
        "question,answer\r\nUn café coûte 2. Et deux?,4\r\n".encode("cp1252")
    )
    page.goto("/run?env=A+task+file")
    page.locator("input[type=file]").set_input_files(path)
    expect(page.get_by_role("alert").filter(has_text="not valid UTF-8")).not_to_contain_text("--encoding")
    choose(page, "Encoding", "cp1252")
    expect(page.locator(".rb-prompt")).to_contain_text("Un café coûte 2.")


def test_the_shop_is_played_by_hand_and_serve_says_why_it_has_no_server(page, tmp_path):
    page.goto("/play?env=shop")
    expect(page.get_by_role("combobox", name="Tool")).to_contain_text("get_order")
    assert "Use `rollbook run shop`" in rollbook(tmp_path, "serve", "shop", "--port", "0", code=1).stderr


def test_a_click_on_an_example_that_is_stored_meanwhile_plays_nothing_more(page, new_page, db):
    other = new_page()
    for tab in (page, other):
        tab.goto("/collect")
        drawn(tab)
    press(other, "Play the Blackjack example")
    wait_until(lambda: [run.status for run in recent_runs(db)] == ["finished"] * 4, 120)
    press(page, "Play the Blackjack example")
    expect(page.get_by_role("link", name="Review the Blackjack example")).to_be_visible()
    settled(page)
    assert len(recent_runs(db)) == 4
