import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from support.dashboard import running_dashboard
from support.tools import lacking

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(
                executable_path=shutil.which("chromium") or shutil.which("google-chrome")
            )
        except Error as error:
            lacking(f"Chromium does not start: {error.message.splitlines()[0]}")
        yield chromium


@pytest.fixture
def dashboard(db):
    with running_dashboard(db.path) as running:
        yield running


@pytest.fixture
def new_page(browser, dashboard):
    """Opens a browser of its own. A script error, or a request to another host, fails the test."""
    contexts, faults = [], []

    def open_page():
        contexts.append(browser.new_context(base_url=dashboard.url, viewport={"width": 1280, "height": 720}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on(
            "request", lambda r: r.url.startswith((dashboard.url, "blob:", "data:")) or faults.append(r.url)
        )
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()
