import json

from playwright.sync_api import expect

from rollbook.db.queries import count_episodes


def test_a_file_is_previewed_imported_and_replayed_as_a_chat(page, db, tmp_path):
    call = {"function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    good = json.dumps(
        {"messages": [{"role": "user", "content": "Rain?"}, {"role": "assistant", "tool_calls": [call]}]}
    )
    (tmp_path / "log.txt").write_text(f"{good}\n{good}\n{good[:30]}")
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(tmp_path / "log.txt")
    expect(page.get_by_text("The file seems cut off")).to_be_visible()
    page.get_by_text("Skip bad records", exact=True).click()
    expect(page.get_by_text("OpenAI chat messages: 2 episodes to import")).to_be_visible()
    expect(page.locator(".rb-preview").first).to_contain_text("Rain?")
    assert count_episodes(db) == 0
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Review them").click()
    expect(page.locator(".rb-stage")).to_contain_text("weather(city=Oslo)")
    assert count_episodes(db) == 2
