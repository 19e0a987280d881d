"""From a hand-written server's URL to a file of wins."""

import json

from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes, find_episodes
from support import by_hand
from support.hands import box, press, start_from, type_in
from support.models import scripted_model
from support.review_page import download
from support.tools import read_jsonl, wait_until


def open_run_page(page, url):
    page.goto("/run?env=blackjack")
    start_from(page, "A server")
    type_in(page, "URL", f"{url}\n")


def right_but_for_hard(request):
    asked = request["messages"][1]["content"]
    style = "wrong" if by_hand.MESSAGES["hard"] in asked else "quick"
    return f"<answer>{by_hand.label_in(style, asked, 0)}</answer>"


def test_all_tasks_are_run_with_a_model_and_the_wins_are_downloaded(page, db):
    with by_hand.serve(by_hand.wrapped) as (url, table), scripted_model(right_but_for_hard) as model:
        open_run_page(page, url)
        expect(page.get_by_text("Sorting is played over plain HTTP")).to_be_visible()
        expect(page.locator(".rb-prompt")).to_contain_text(by_hand.GOALS["easy"])
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_role("button", name="Start run")).to_be_enabled()
        assert table.count("/step") == 0
        page.get_by_role("button", name="Start run").dblclick()
        expect(page.get_by_text("15 of 15 episodes")).to_be_visible()
        type_in(page, "Pass mark", "0.7")
        press(page, "Set the pass mark")
        page.get_by_role("link", name="Export 10 wins").click()
        rows = read_jsonl(download(page))
    assert count_episodes(db, "") == 15
    assert {row["messages"][-1]["content"] for row in rows} == {
        "<answer>spam</answer>",
        "<answer>work</answer>",
    }
    assert "wanted" not in json.dumps(rows)


def test_a_dialect_is_stated_on_the_page_saved_and_played_by_hand(page, db):
    manifest = b"name: sorting\ndescription: Sort each message by what it is about.\n"
    with by_hand.serve(by_hand.untyped) as (url, table):
        open_run_page(page, url)
        expect(page.get_by_text("until the server's dialect is stated")).to_be_visible()
        type_in(page, "Dialect, as TOML", '[dialect]\nwrap = "move"\nfields = { label = ["spam", "work"] }')
        page.keyboard.press("Tab")
        expect(page.locator(".rb-prompt")).to_contain_text("<answer>spam</answer> or <answer>work</answer>")
        expect(page.get_by_text("until the server's dialect is stated")).to_have_count(0)
        press(page, "Draft from openenv.yaml")
        page.locator("input[type=file]").set_input_files(
            {"name": "openenv.yaml", "mimeType": "text/yaml", "buffer": manifest}
        )
        expect(page.locator(".rb-prompt")).to_contain_text("Sort each message by what it is about.")
        page.keyboard.press("Escape")
        type_in(page, "Save as", "sorting")
        press(page, "Save profile")
        expect(page.get_by_text("Saved as sorting@1.")).to_be_visible()
        assert table.count("/step") == 0

        page.goto("/play?env=A server's URL&profile=sorting@1")
        type_in(page, "URL", f"{url}\n")
        expect(box(page, "Seed")).to_be_visible()
        press(page, "Start game")
        page.get_by_role("button", name="spam").click()
        wait_until(lambda: count_episodes(db, "status:finished"))
    assert [episode.total_reward for episode in find_episodes(db)] == [1]
