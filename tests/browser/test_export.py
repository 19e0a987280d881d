import zipfile

from playwright.sync_api import expect

from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes import add_episodes
from support.review_page import download
from support.tools import make_episode, play, read_jsonl


def test_the_check_leads_to_what_was_left_out(page, db):
    add_episodes(db, [make_episode({}), make_episode({}, status="error")])
    label_episodes(db, "good", where="")
    page.goto("/export")
    expect(page.get_by_text("Left out 1 episode: ended in error")).to_be_visible()
    page.get_by_test_id("stPageLink").get_by_text("Review").click()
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
    page.get_by_role("textbox", name="Name").fill("pairs")
    page.keyboard.press("Enter")
    with page.expect_download() as started:
        page.get_by_role("link", name="Zip").click()
    with zipfile.ZipFile(started.value.path()) as archive:
        assert archive.read("train.jsonl") == pairs.read_bytes()
