import zipfile

from playwright.sync_api import expect

from rollbook.backend.exporting import frozen
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.labels import label_episodes
from rollbook.db.datasets import all_datasets
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.storing import add_episodes
from support.hands import box, choose, go_to, press, settled, type_in
from support.review_page import download
from support.tools import make_episode, play, read_jsonl


def test_the_check_leads_to_what_was_left_out(page, db):
    add_episodes(db, [make_episode({}), make_episode({}, status="error")])
    label_episodes(db, "good", where="")
    page.goto("/export")
    expect(page.get_by_text("Left out 1 episode: ended in error")).to_be_visible()
    page.get_by_role("link", name="Review").last.click()
    expect(page.get_by_role("searchbox")).to_have_value("id:2")


def test_a_format_is_chosen_downloaded_and_frozen(page, db):
    play(db, episodes=30, attempts=4)
    label_episodes(db, "good", where="return>0")
    label_episodes(db, "bad", where="return<0")
    page.goto("/export")
    page.get_by_role("combobox", name="Format").click()
    page.get_by_role("option", name="dpo").click()
    expect(page.get_by_text("Rejected").first).to_be_visible()
    pairs = download(page)
    assert read_jsonl(pairs)[0].keys() == {"prompt", "chosen", "rejected"}

    page.get_by_text("Freeze as a dataset").click()
    type_in(page, "Name", "pairs\n")
    go_to(page, "Open pairs@1")
    with page.expect_download() as started:
        page.get_by_role("link", name="Zip").click()
    with zipfile.ZipFile(started.value.path()) as archive:
        assert archive.read("train.jsonl") == pairs.read_bytes()


def test_download_takes_each_option_that_is_typed_but_not_entered(page, db):
    play(db, episodes=20, attempts=3)
    page.goto("/export?where=run:1")
    type_in(page, "Filter", "seed<10")
    assert len(read_jsonl(download(page))) == 30
    page.get_by_text("More options").click()
    type_in(page, "Best tries of each task", "2")
    assert len(read_jsonl(download(page))) == 20
    type_in(page, "Longest row, in tokens", "110")
    rows = read_jsonl(download(page))
    assert {len(row["messages"]) for row in rows} == {3}
    expect(page.get_by_text(f"Downloaded {len(rows)} rows.")).to_be_visible()
    page.get_by_text("Replace the system prompt").click()
    type_in(page, "System prompt", "Play well.")
    assert {row["messages"][0]["content"] for row in read_jsonl(download(page))} == {"Play well."}


def test_an_option_that_cannot_be_read_starts_no_download_then_or_later(page, db):
    play(db)
    downloads = []
    page.on("download", lambda started: downloads.append(started))
    page.goto("/export?where=run:1")
    page.get_by_text("More options").click()
    type_in(page, "Best tries of each task", "0")
    press(page, "Download JSONL")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("takes a whole number from 1 up")
    type_in(page, "Best tries of each task", "1\n")
    expect(page.get_by_text("The first rows")).to_be_visible()
    settled(page)
    assert downloads == []


def test_an_option_that_the_format_cannot_honour_is_disabled_with_its_reason(page, db):
    play(db)
    page.goto("/export?where=run:1")
    page.get_by_text("More options").click()
    page.get_by_text("Replace the system prompt").click()
    type_in(page, "System prompt", "Play well.")
    choose(page, "Format", "rollbook")
    expect(box(page, "System prompt")).to_have_count(0)
    expect(page.get_by_role("switch", name="Replace the system prompt")).to_be_disabled()
    expect(page.get_by_text("exactly as it is stored").first).to_be_visible()
    choose(page, "Format", "messages")
    expect(box(page, "System prompt")).to_have_value("Play well.")


def test_every_option_is_back_after_a_link_and_back(page, db):
    add_episodes(db, [make_episode({}), make_episode({}, status="error")])
    page.goto("/export?where=env:toy")
    choose(page, "Format", "openai")
    page.get_by_text("More options").click()
    page.get_by_text("Strip reasoning").click()
    type_in(page, "Longest row, in tokens", "900")
    page.get_by_role("link", name="Review").last.click()
    expect(page.get_by_role("searchbox")).to_have_value("id:2")
    page.go_back()
    expect(box(page, "Longest row, in tokens")).to_have_value("900")
    expect(page.get_by_label("Strip reasoning", exact=True)).to_be_checked()
    expect(page.get_by_role("combobox", name="Format")).to_have_value("openai")
    expect(box(page, "Filter")).to_have_value("env:toy")


def test_frozen_datasets_stay_in_view_behind_a_typo_and_can_be_deleted(page, db):
    play(db)
    frozen.freeze(db, "cards", ExportOptions(where=""))
    page.goto("/export?where=lable:good")
    expect(page.get_by_text("Did you mean 'label'?")).to_be_visible()
    go_to(page, "Frozen datasets: 1")
    expect(page.get_by_role("link", name="Zip")).to_be_visible()
    press(page, "Delete")
    press(page, "Delete cards@1")
    expect(page.get_by_text("Deleted the dataset cards@1.")).to_be_visible()
    assert all_datasets(db) == []


def test_freeze_takes_a_typed_filter_and_its_answer_is_not_left_beside_a_later_refusal(page, db):
    play(db)
    page.goto("/export?where=run:1")
    page.get_by_text("Freeze as a dataset").click()
    type_in(page, "Name", "cards")
    type_in(page, "Filter", "seed<4")
    press(page, "Freeze")
    expect(answer := page.get_by_text("Froze 4 rows")).to_be_visible()
    type_in(page, "Name", "no name")
    press(page, "Freeze")
    expect(page.get_by_text("A dataset's name has up to 80")).to_be_visible()
    expect(answer).to_have_count(0)


def test_a_freezes_answer_is_not_left_beside_a_refused_download(page, db):
    play(db)
    page.goto("/export?where=run:1")
    page.get_by_text("Freeze as a dataset").click()
    type_in(page, "Name", "cards\n")
    expect(page.get_by_text("Froze 10 rows")).to_be_visible()
    settled(page)
    delete_episodes(db, "run:1")
    press(page, "Download JSONL")
    expect(page.get_by_text("nothing to export").first).to_be_visible()
    expect(page.get_by_text("Froze 10 rows")).to_have_count(0)
