"""What a person does with a keyboard and a mouse. `fill()` sends no key, and so hides a box that takes none."""

from urllib.parse import urljoin, urlsplit

from playwright.sync_api import expect


def box(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true").and_(page.locator("input, textarea"))


def type_in(page, label, text):
    """Replaces what the box holds, and stays in it."""
    box(page, label).click()
    page.keyboard.press("Control+a")
    if text:
        page.keyboard.type(text)
    else:
        page.keyboard.press("Delete")


def type_with_tabs(page, *texts):
    for text in texts[:-1]:
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type(texts[-1])


def paste(page, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("Control+v")


def tab_to(page, target, key="Tab"):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"{key} never reaches {target}")


def choose(page, label, option):
    select = page.get_by_role("combobox", name=label)
    select.hover()  # Any scrolling comes first, since it would close the list.
    select.click()
    page.get_by_role("option", name=option, exact=True).click()


def press(page, name):
    button = page.get_by_role("button", name=name)
    # While a rerun moves a button, Streamlit shows its old copy too.
    button.first.wait_for()
    expect(button).to_have_count(1)
    button.click()


def go_to(page, entry):
    """Waits for the address, which changes when the server answers. Before Back, wait for the page itself too."""
    # Until a rerun reaches a link, Streamlit shows the one from before, which may lead elsewhere.
    link = page.get_by_role("link", name=entry).and_(page.locator(":not([data-stale=true] *)")).first
    path = urlsplit(urljoin("/", link.get_attribute("href"))).path  # That of Overview is empty.
    link.click()
    page.wait_for_url(lambda url: urlsplit(url).path == path, wait_until="commit")


def reload(page):
    """The URL follows a choice a few milliseconds after it is drawn, which only a script can beat."""
    settled(page)
    page.reload()


def settled(page):
    """Only before asserting that something did not happen, or before a slow click."""
    page.wait_for_timeout(500)
    page.locator("[data-test-script-state=notRunning]").wait_for()
    # Streamlit fetches each kind of widget when it is first used, and its arrival moves what is below it.
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)


def start_from(page, kind):
    page.get_by_role("radiogroup", name="Start from").get_by_text(kind, exact=True).click()


def drawn(page):
    """Waits for a page that was just opened, with the parts that the browser draws."""
    page.locator(".st-key-shell .rb").wait_for(state="attached")
    settled(page)
    expect(page.locator(".stBidiComponent:not(:has(.rb))")).to_have_count(0)
    expect(page.get_by_test_id("stException")).to_have_count(0)
