import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from rollbook.db.database import Database
from support.dashboard import SHARED, running_dashboard
from support.full_database import fill
from support.tools import find_chromium, lacking

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=find_chromium())
        except Error as error:
            lacking(f"Chromium does not start: {error.message.splitlines()[0]}")
        yield chromium


@pytest.fixture(scope="session")
def shared_dashboard(tmp_path_factory):
    """It has OpenAI's key in its shell, which no scripted endpoint may ever be sent."""
    idle = tmp_path_factory.mktemp("dashboard") / "rollbook.db"
    with running_dashboard(idle, SHARED, {"OPENAI_API_KEY": "sk-test-0123456789abcdef"}) as running:
        yield running, idle


@pytest.fixture(scope="session")
def _filled(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("full"))


@pytest.fixture
def full_db(_filled, tmp_path):
    """A test that wants it on the dashboard gives it as its `db`."""
    with Database(shutil.copy(_filled, tmp_path)) as database:
        yield database


@pytest.fixture
def dashboard(shared_dashboard, db):
    running, idle = shared_dashboard
    running.switch_to(db.path)
    yield running
    running.switch_to(idle)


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
