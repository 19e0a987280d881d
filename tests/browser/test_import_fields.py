import json
import zipfile

import pytest
from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes, find_episodes
from support.hands import box, choose, settled, type_in


def tickets(count):
    rows = (
        {
            "ticket": f"T-{n}",
            "ask": {"text": f"Where is parcel {n}?"},
            "said": [f"In depot {n}.", "Sorry."],
            "stars": n,
        }
        for n in range(count)
    )
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def drop(page, tmp_path):
    def drop_file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        page.goto("/import")
        page.locator("input[type=file]").set_input_files(tmp_path / name)

    return drop_file


def type_choice(page, label, text):
    """Its list stays open, which hides the rest of the page from screen readers."""
    page.get_by_role("combobox", name=label, include_hidden=True).click()
    page.keyboard.type(text)


def import_it(page):
    page.get_by_role("button", name="Import", exact=True, include_hidden=True).click()


def test_an_unknown_file_shows_its_fields_and_the_preview_follows_each_choice(page, db, drop):
    drop("tickets.jsonl", tickets(4))
    expect(page.get_by_role("region", name="The first record's fields")).to_contain_text(
        "ask.textWhere is parcel 0?"
    )
    expect(page.get_by_text("--field")).to_have_count(0)
    first = page.locator(".rb-preview").first
    choose(page, "Prompt", "ask.text")
    expect(first).to_contain_text("Where is parcel 0?")
    expect(page.get_by_text("Now choose the response.")).to_be_visible()
    choose(page, "Response", "said.0")
    expect(first).to_contain_text("In depot 0.")
    choose(page, "Task", "ticket")
    expect(first).to_contain_text("task T-0")
    choose(page, "Reward", "stars")
    expect(page.get_by_text("stars as reward")).to_be_visible()
    assert count_episodes(db) == 0
    type_in(page, "Policy's name", "desk")
    import_it(page)
    expect(page.get_by_text("Imported 4 episodes.")).to_be_visible()
    stored = [(e.task, e.total_reward, e.policy) for e in find_episodes(db)]
    assert stored == [(f"T-{n}", n, "desk") for n in range(4)]


def test_a_path_that_is_typed_and_not_entered_is_imported(page, db, drop):
    drop("tickets.jsonl", tickets(2))
    type_choice(page, "Prompt", "ask.text")
    type_choice(page, "Response", "said.1")
    import_it(page)
    expect(page.get_by_text("Imported 2 episodes.")).to_be_visible()
    assert [said.content for said in next(iter(find_episodes(db))).messages] == [
        "Where is parcel 0?",
        "Sorry.",
    ]


def test_a_large_file_is_previewed_from_its_start_and_imported_whole(page, db, drop):
    drop("tickets.jsonl", tickets(3000))
    choose(page, "Prompt", "ask.text")
    choose(page, "Response", "said.0")
    expect(page.get_by_text("200 episodes in the first 200 records")).to_be_visible()
    import_it(page)
    expect(page.get_by_text("Imported 3,000 episodes.")).to_be_visible()


def test_a_detected_reward_is_switched_off_and_stays_off_behind_the_fold(page, db, drop):
    drop("table.csv", "question,response,reward\nWhy?,Because.,3\n")
    expect(page.locator(".rb-preview")).to_contain_text("return 3")
    page.get_by_text("Fields", exact=True).click()
    choose(page, "Reward", "none")
    expect(page.locator(".rb-preview")).not_to_contain_text("return 3")
    page.get_by_text("Fields", exact=True).click()
    settled(page)
    page.get_by_text("Fields", exact=True).click()
    expect(page.get_by_role("combobox", name="Reward")).to_have_value("none")
    page.get_by_text("Fields", exact=True).click()
    settled(page)
    import_it(page)
    expect(page.get_by_text("Imported 1 episode.")).to_be_visible()
    assert [episode.total_reward for episode in find_episodes(db)] == [None]


def test_choices_that_contradict_each_other_import_nothing(page, db, drop):
    drop("table.csv", "question,response,who\nWhy?,Because.,me\n")
    page.get_by_text("Fields", exact=True).click()
    choose(page, "Policy", "who")
    type_in(page, "Policy's name", "you")
    import_it(page)
    expect(page.get_by_text("and not both")).to_be_visible()
    expect(box(page, "Policy's name")).to_be_enabled()
    assert count_episodes(db) == 0


def test_an_encoding_is_offered_for_a_file_that_is_not_utf8(page, db, drop):
    drop("old.csv", "prompt,response\nCafé?,Très bien.\n".encode("cp1252"))
    expect(page.get_by_text("or choose its Encoding")).to_be_visible()
    choose(page, "Encoding", "cp1252")
    expect(page.locator(".rb-preview")).to_contain_text("Très bien.")
    import_it(page)
    expect(page.get_by_text("Imported 1 episode.")).to_be_visible()
    assert next(iter(find_episodes(db))).messages[0].content == "Café?"


def test_the_fields_of_an_unknown_file_in_a_zip_can_be_chosen(page, drop, tmp_path):
    with zipfile.ZipFile(tmp_path / "made.zip", "w") as archive:
        archive.writestr("tickets.jsonl", tickets(2))
    drop("folder.zip", (tmp_path / "made.zip").read_bytes())
    choose(page, "Prompt", "ask.text")
    choose(page, "Response", "said.0")
    expect(page.get_by_text("2 episodes to import")).to_be_visible()
