"""Every page, for somebody with poor sight or no mouse."""

import pytest
from playwright.sync_api import expect

from rollbook.db.jobs.runs import recent_runs
from support.full_database import PAGES
from support.hands import drawn, tab_to
from support.review_page import all_saved, open_review
from support.tools import ROOT, lacking, read_jsonl, wait_until

AXE = ROOT / ".venv" / "node_modules" / "axe-core" / "axe.min.js"
FINDINGS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html.slice(0, 160)} ${node.any[0]?.message ?? ""}`))"""
NOTE_CONTROLS = """() => {
    const controls = document.querySelectorAll("a[href], button, input, textarea, select, summary");
    const isOffered = (node) => node.checkVisibility({ visibilityProperty: true }) && !node.disabled && node.tabIndex >= 0;
    const isOtherRadio = (node) => node.type === "radio" && !node.checked;
    window.unreached = new Set([...controls].filter((node) => isOffered(node) && !isOtherRadio(node)));
    unreached.delete(document.activeElement);
    addEventListener("focusin", ({ target }) => unreached.delete(target), true);
    return unreached.size;
}"""
UNREACHED = (
    "[...unreached].filter((node) => node.checkVisibility()).map((node) => node.outerHTML.slice(0, 160))"
)
FIRST_VIEWS = list({path.partition("?")[0]: path for path in reversed(PAGES)}.values())


@pytest.fixture
def findings(page):
    if not AXE.exists():
        lacking("axe-core is not installed. ./test installs it with npm.")
    page.add_init_script(path=AXE)
    return lambda: [f"{page.url} {finding}" for finding in page.evaluate(FINDINGS)]


def open_folds(page):
    for fold in page.locator("[data-testid=stExpander] details:not([open]) > summary").element_handles():
        fold.evaluate("node => node.click()")
    page.wait_for_timeout(600)


def test_empty_pages_pass_axe(page, findings):
    found = []
    for path in FIRST_VIEWS:
        page.goto(path.partition("?")[0])
        drawn(page)
        found += findings()
    assert found == []


class TestWithData:
    @pytest.fixture
    def db(self, full_db):
        return full_db

    @pytest.mark.parametrize("theme", ["light", "dark"])
    def test_pages_pass_axe(self, page, findings, theme):
        page.emulate_media(color_scheme=theme)
        found = []
        for path in [*FIRST_VIEWS, "/run?run=13", "/play?env=blackjack", "/run?env=shop&attempts=x"]:
            page.goto(path)
            drawn(page)
            open_folds(page)
            found += findings()
        open_review(page, q="env:shop success:false parent:none", rubric="support")
        for key in "rn?acp":
            page.keyboard.press(key)
            page.wait_for_timeout(700)
            found += findings()
            page.keyboard.press("Escape")
        page.keyboard.press("/")
        page.keyboard.type(" ta")
        expect(page.get_by_role("option", name="tag:")).to_be_visible()
        assert found + findings() == []

    def test_tab_reaches_every_control(self, page):
        for path in FIRST_VIEWS:
            page.goto(path)
            drawn(page)
            open_folds(page)
            for _ in range(2 * page.evaluate(NOTE_CONTROLS) + 30):
                page.keyboard.press("Tab")
            assert page.evaluate(UNREACHED) == [], path

    def test_a_charts_points_open_by_keys(self, page):
        page.goto("/models")
        tab_to(page, page.get_by_text("The chart's points, as links"))
        page.keyboard.press("Enter")
        tab_to(page, page.get_by_role("link", name="Round student@2"))
        page.keyboard.press("Enter")
        expect(page.locator(".rb-heading")).to_contain_text("llm:student@2")


def test_keys_alone_lead_from_an_empty_database_to_a_file(page, db):
    def use(role, name):
        tab_to(page, page.get_by_role(role, name=name).first)
        page.keyboard.press("Enter")

    page.goto("/run")
    tab_to(page, page.get_by_role("radio", name="A task file"))
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("radio", name="An example")).to_be_focused()
    expect(page.get_by_text("Beat the dealer")).to_be_visible()
    use("button", "Start run")
    wait_until(lambda: [run.status for run in recent_runs(db)] == ["finished"])
    use("link", "Overview")
    use("link", "Label 100 episodes")
    expect(page.locator(".rb-position")).not_to_be_empty()
    page.keyboard.type("ggb")
    all_saved(page)
    page.goto("/export")
    with page.expect_download() as saved:
        use("button", "Download JSONL")
    assert len(read_jsonl(saved.value.path())) == 2
