import time

from playwright.sync_api import expect

from support.graded import Triage
from support.hands import box, press, reload, settled, type_in
from support.models import scripted_model
from support.servers import serve_ours


def slow_draft(request):
    time.sleep(2)
    return "<instructions>Pick the *queue*.</instructions>"


def test_a_draft_is_paid_for_once_and_changes_the_instructions_only_when_accepted(page):
    script = "No.", slow_draft, "<instructions>Another.</instructions>"
    with serve_ours(Triage) as url, scripted_model(*script) as model:
        page.goto("/run?env=A server's URL&profile=A new profile")
        type_in(page, "URL", f"{url}\n")
        press(page, "Draft with a model")
        expect(page.get_by_text("and give its Endpoint and Model")).to_be_visible()
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_role("button", name="Start run")).to_be_enabled()
        type_in(page, "Instructions", "Mine.")
        press(page, "Draft with a model")
        expect(page.get_by_text('The model wrote no instructions. It said: "No."')).to_be_visible()
        assert '"Mine."' in model.requests[0]["messages"][-1]["content"]

        press(page, "Draft with a model")
        expect(page.get_by_text("Waiting for the model's draft")).to_be_visible()
        press(page, "Draft with a model")
        expect(box(page, "The model's proposal")).to_have_value("Pick the *queue*.")
        reload(page)
        expect(box(page, "The model's proposal")).to_have_value("Pick the *queue*.")
        expect(box(page, "Instructions")).to_have_value("Mine.")
        assert len(model.requests) == 2

        type_in(page, "The model's proposal", "Pick the right queue.")
        press(page, "Use as the Instructions")
        expect(box(page, "Instructions")).to_have_value("Pick the right queue.")
        expect(page.locator(".rb-prompt")).to_contain_text("Pick the right queue.")
        settled(page)
        page.get_by_role("button", name="Draft with a model").press("Enter")
        expect(box(page, "The model's proposal")).to_have_value("Another.")
        press(page, "Discard the proposal")
        expect(box(page, "The model's proposal")).to_have_count(0)
        expect(box(page, "Instructions")).to_have_value("Pick the right queue.")
