import re

from playwright.sync_api import expect

from support.hands import box, choose, drawn, go_to, paste, type_in
from support.tools import play

HEADINGS = {
    "": "Recent runs",
    "collect": "What do you have?",
    "run": "New run",
    "play": "Choose the tasks",
    "record": "New recording",
    "import": "Drop a file",
    "review": "left to label",
    "tasks": "the hardest first",
    "compare": "Shared tasks",
    "tools": "number of failed calls",
    "rubrics": "New rubric",
    "ratings": "Head to head",
    "labels": "Model judge",
    "prompts": "Create a specialist",
    "export": "More options",
    "datasets": "Held-out tasks",
    "models": "Save a model",
}


def test_six_entries_lead_to_every_page_and_every_released_url_opens(page, db):
    for policy in ("optimal", "random"):
        play(db, policy=policy)
    for path, heading in HEADINGS.items():
        page.goto(f"/{path}")
        expect(page.get_by_text(heading).first).to_be_visible()
    entries = page.locator(".st-key-navigation a p")
    expect(entries).to_have_text(
        ["Overview", "Collect", "Review", "Analyse", "Export", "Models", "Models", "Prompts"]
    )
    for entry, path in (
        ("Collect", "collect"),
        ("Run", "run"),
        ("Import", "import"),
        ("Analyse", "tasks"),
        ("Ratings", "ratings"),
        ("Labels", "labels"),
    ):
        go_to(page, entry)
        expect(page.get_by_text(HEADINGS[path])).to_be_visible()
        expect(page).to_have_url(re.compile(f"/{path}$"))


def test_the_longest_bar_fits_a_narrow_window(page):
    page.set_viewport_size({"width": 820, "height": 720})
    page.goto("/tasks")
    expect(page.get_by_role("link", name="Labels")).to_be_in_viewport(ratio=1)


def test_typed_options_survive_a_reload_and_are_not_carried_to_another_page(page, db):
    play(db)
    page.goto("/labels")
    type_in(page, "Filter", "env:blackjack")
    type_in(page, "Rubric", "Good if\nit wins")
    expect(page).to_have_url(re.compile("blackjack"))
    expect(page).to_have_url(re.compile("wins"))
    page.reload()
    expect(box(page, "Filter")).to_have_value("env:blackjack")
    expect(box(page, "Rubric")).to_have_value("Good if\nit wins")
    go_to(page, "Export")
    expect(page.get_by_text("More options")).to_be_visible()
    expect(box(page, "Filter")).to_have_value("label:good")
    expect(page).to_have_url(re.compile("/export$"))
    go_to(page, "Analyse")
    go_to(page, "Labels")
    expect(box(page, "Rubric")).to_have_value("Good if\nit wins")


def test_what_is_typed_before_the_pages_scripts_arrive_reaches_the_url(page, db):
    play(db)
    held = []
    page.route("**/page_url.js", lambda route: held.append(route))
    page.goto("/labels")
    type_in(page, "Rubric", "Good if")
    [request] = held
    request.continue_()
    expect(page).to_have_url(re.compile(r"=Good\+if"))


def test_a_text_too_long_for_a_url_opens_in_another_browser(new_page):
    page, rubric = new_page(), "Gründlich prüfen. " * 2500
    page.goto("/labels")
    type_in(page, "Rubric", "")
    with page.expect_response("**/api/link-text*"):
        paste(page, rubric)
    assert len(page.url) < 200
    (other := new_page()).goto(page.url)
    expect(box(other, "Rubric")).to_have_value(rubric)
    other.goto("/labels?rubric.key=unknown")
    expect(other.get_by_text("a long text that this database does not hold")).to_be_visible()


def test_a_charts_choice_is_in_the_url(page, db):
    for policy in ("optimal", "random"):
        play(db, policy=policy)
    page.goto("/")
    choose(page, "Strategy chart", "random")
    expect(page).to_have_url(re.compile("=random"))
    page.reload()
    expect(page.get_by_text("As played:")).to_be_visible()


def test_a_page_has_its_styles_from_its_first_element_on_so_that_it_does_not_jump(page):
    margin = "getComputedStyle(document.querySelector('[data-testid=stMainBlockContainer]')).paddingTop"
    page.add_init_script(
        f"""new MutationObserver(() => {{
            if (document.querySelector('.st-key-navigation')) window.firstMargin ??= {margin};
        }}).observe(document, {{childList: true, subtree: true}})"""
    )
    # The second visit asks whether the browser's copy is still good.
    for path in ("/", "/", "/export"):
        page.goto(path)
        drawn(page)
        assert page.evaluate("firstMargin") == page.evaluate(margin) == "68px"


def test_a_link_that_the_server_misses_is_followed_all_the_same_and_back_is_not_undone(page):
    page.add_init_script(
        """const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (data) {
            if (window.losesNext) window.losesNext = false;
            else send.call(this, data);
        }"""
    )
    page.goto("/collect")
    drawn(page)
    page.evaluate("window.losesNext = true")
    go_to(page, "Models")
    expect(page.get_by_text(HEADINGS["models"]).first).to_be_visible()
    assert page.evaluate("window.losesNext") is False

    go_to(page, "Export")
    expect(page.get_by_text(HEADINGS["export"]).first).to_be_visible()
    page.go_back()
    page.wait_for_timeout(3000)
    assert page.url.endswith("/models")
