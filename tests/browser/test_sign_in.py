import pytest
from playwright.sync_api import expect

from support.dashboard import TOKEN, running_dashboard
from support.hands import box, press, type_in
from support.review_page import all_saved, download, open_review
from support.tools import read_jsonl


@pytest.fixture
def dashboard(db):
    with running_dashboard(db.path, env={"ROLLBOOK_TOKEN": TOKEN}) as running:
        yield running


def test_the_token_opens_the_whole_job_and_a_lapsed_session_loses_no_label(page):
    def sign_in(token):
        type_in(page, "Token", f"{token}\n")

    page.goto("/")
    sign_in("a guess")
    expect(page.get_by_text("That is not the token")).to_be_visible()
    sign_in(TOKEN)
    page.get_by_role("button", name="Play the Blackjack example").click()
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


def test_the_sign_in_page_fits_a_phone(browser, dashboard):
    with browser.new_context(viewport={"width": 360, "height": 640}, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(dashboard.url)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_signing_out_closes_the_pages_and_the_routes(page):
    page.goto("/export")
    type_in(page, "Token", f"{TOKEN}\n")
    expect(page.get_by_text("More options")).to_be_visible()
    assert page.request.get("/api/count").ok
    press(page, "Sign out")
    expect(box(page, "Token")).to_be_visible()
    assert [page.request.get(path).status for path in ("/api/count", "/export")] == [401, 401]
