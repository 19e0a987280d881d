import pytest
from playwright.sync_api import expect

from support.dashboard import TOKEN, running_dashboard
from support.review_page import all_saved, download, open_review
from support.tools import read_jsonl


@pytest.fixture
def dashboard(db):
    with running_dashboard(db.path, env={"ROLLBOOK_TOKEN": TOKEN}) as running:
        yield running


def test_the_token_opens_the_whole_job_and_a_lapsed_session_loses_no_label(page):
    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    page.goto("/")
    sign_in("a guess")
    expect(page.get_by_text("That is not the token")).to_be_visible()
    sign_in(TOKEN)
    page.get_by_role("button", name="Play a first batch").click()
    expect(page.get_by_text("finished", exact=True)).to_have_count(4, timeout=90_000)

    open_review(page, q="run:1")
    page.locator(".js-plotly-plot").wait_for()  # Its script needs the session too.
    page.context.clear_cookies()
    page.keyboard.press("g")
    expect(page.locator(".rb-saving")).to_contain_text("sign in")
    page.on("dialog", lambda leaving: leaving.accept())
    page.reload()
    sign_in(TOKEN)
    expect(page.get_by_label("Filter")).to_have_value("run:1")
    all_saved(page)
    open_review(page, q="label:good")
    assert len(read_jsonl(download(page))) == 1
