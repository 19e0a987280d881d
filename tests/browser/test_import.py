import json

from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes
from support.hands import press, type_in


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
    expect(page.get_by_text("OpenAI, Anthropic or LangChain: 2 episodes to import")).to_be_visible()
    expect(page.locator(".rb-preview").first).to_contain_text("Rain?")
    assert count_episodes(db) == 0
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="Review them").click()
    expect(page.locator(".rb-stage")).to_contain_text("weather(city=Oslo)")
    assert count_episodes(db) == 2


def test_many_files_make_a_short_page_and_go_in_with_one_click(page, db, tmp_path):
    files = [tmp_path / f"{number}.jsonl" for number in range(17)]
    for file in files[1:]:
        turns = [{"role": role, "content": f"{file.name}\n" * 20} for role in ("user", "assistant") * 3]
        file.write_text(json.dumps({"messages": turns}))
    files[0].write_text('{"unknown": 1}')
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(files)
    expect(page.get_by_text("1 episode to import")).to_have_count(16)
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollHeight") < 3000
    type_in(page, "Environment or arena name", "support")
    press(page, "Import all")
    expect(page.get_by_text("Imported 16 episodes from 16 of 17 files.")).to_be_visible()
    expect(page.get_by_text("Of no known format")).to_be_visible()
    assert count_episodes(db, "env:support") == 16
