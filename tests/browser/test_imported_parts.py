import base64
import json
import re
import zipfile

from playwright.sync_api import expect

from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.episodes.storing import add_episodes
from support.hands import press
from support.records.step_logs import TRIAGE

DOT = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
ANSWER = {"role": "assistant", "content": "A dot."}


def write(path, *rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def asking(*parts):
    return {"role": "user", "content": [{"type": "text", "text": "What is this?"}, *parts]}


def rollouts(step):
    return [{"input": f"Q{n}", "output": f"At {step}", "score": step + n / 2, "step": step} for n in range(2)]


def test_images_beside_a_file_need_a_zip_and_are_then_shown(page, tmp_path):
    remote = {"type": "image_url", "image_url": {"url": "https://example.com/far.png"}}
    row = {"messages": [asking({"type": "image", "image": "dot.png"}, remote), ANSWER]}
    files = [write(tmp_path / "rows.jsonl", row), tmp_path / "dot.png"]
    files[1].write_bytes(DOT)
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(files)
    expect(page.get_by_text("zip the folder that holds both")).to_be_visible()
    expect(page.locator(".rb-needed")).to_contain_text("an image that is missing")

    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for file in files:
            archive.write(file, file.name)
    page.reload()
    page.locator("input[type=file]").set_input_files(tmp_path / "both.zip")
    expect(page.locator(".rb-preview img")).to_have_js_property("naturalWidth", 1)
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="Review them").click()
    expect(page.locator(".rb-stage img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".rb-stage")).to_contain_text("An image at https://example.com/far.png")


def test_unread_parts_and_failures_are_shown_and_an_incomplete_episode_can_be_exported(page, db, tmp_path):
    messages = [
        asking({"type": "hologram", "beam": "north"}),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Dark", "is_error": True}],
        },
        ANSWER,
    ]
    import_records(db, Scan(write(tmp_path / "rows.jsonl", {"messages": messages, "odd_mask": [7]})))
    page.goto("/review")
    column = page.locator(".rb-stage > .rb-unread")
    column.get_by_text("odd_mask").click()
    expect(column).to_contain_text("7")
    expect(page.locator(".rb-failed")).to_contain_text(re.compile("failed.*Dark"))
    part = page.locator(".rb-message .rb-needed")
    part.get_by_text("Incomplete without a part of type 'hologram'").click()
    expect(part).to_contain_text("north")

    page.goto("/export?where=run:1")
    expect(page.get_by_text("'Keep incomplete episodes' keeps it").first).to_be_visible()
    press(page, "Download JSONL")
    expect(page.locator(".rb").filter(has_text="'Keep incomplete episodes'")).to_be_visible()
    page.get_by_text("More options", exact=True).click()
    # A click can miss the switch while its fold is still opening.
    page.get_by_role("switch", name="Keep incomplete episodes").press("Space")
    expect(page.get_by_text("Warning for 1 episode: incomplete without a part")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download JSONL")
    assert "A dot." in download.value.path().read_text()


def test_a_branch_and_its_parent_link_to_each_other(page, db, tmp_path):
    row = {"messages": [asking(), ANSWER]}
    import_records(db, Scan(write(tmp_path / "rows.jsonl", row)))
    [parent] = find_episodes(db)
    add_episodes(db, [parent.model_copy(update={"id": None, "run": None, "parent": 1, "branch": "subagent"})])
    page.goto("/review?episode=1")
    page.get_by_role("link", name="Sub-agent #2").click()
    expect(page.get_by_role("link", name="Sub-agent of #1")).to_be_visible()
    expect(page.get_by_text("Forked from")).to_have_count(0)
    page.get_by_role("link", name="Sub-agent of #1").click()
    expect(page.get_by_role("link", name="Sub-agent #2")).to_be_visible()


def test_an_edit_of_the_text_keeps_a_long_integer_and_a_whole_float(page, db, tmp_path):
    call = {
        "id": "t",
        "function": {"name": "open", "arguments": '{"post": 1790123456789012345, "zoom": 1.0}'},
    }
    messages = [asking(), {"role": "assistant", "content": "Opening.", "tool_calls": [call]}]
    import_records(db, Scan(write(tmp_path / "rows.jsonl", {"messages": messages})))
    page.goto("/review")
    expect(page.locator(".rb-stage")).to_contain_text("open(post=1790123456789012345, zoom=1.0)")
    page.keyboard.press("f")
    page.get_by_label("content").click()
    page.keyboard.type(" Now.")
    press(page, "Save the copy")
    expect(page.get_by_role("link", name="Review both")).to_be_visible()
    [edited] = find_episodes(db, "id:2")
    assert "Now." in edited.messages[-1].content
    assert json.dumps(edited.messages[-1].tool_calls[0].arguments) == call["function"]["arguments"]


def test_an_imported_run_has_a_learning_curve_whose_points_lead_to_their_episodes(page, new_page, tmp_path):
    file = write(tmp_path / "rollouts.jsonl", *rollouts(2), *rollouts(0), *rollouts(1))
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(file)
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="Learning curve").click()
    points = page.locator(".scatterlayer .point")
    expect(points).to_have_count(3)
    points.first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("Step 0")
    points.first.click(force=True)
    expect(page.locator(".rb-stage")).to_contain_text("At 0")
    page.go_back()
    expect(points).to_have_count(3)
    other = new_page()
    other.goto("/import")
    expect(other.get_by_role("link", name="Learning curve")).to_be_visible()


def test_a_file_for_each_step_gives_one_curve(page, tmp_path):
    files = [write(tmp_path / f"{step}.jsonl", *rollouts(step)) for step in (10, 2, 1)]
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(files)
    press(page, "Import all")
    points = page.locator(".scatterlayer .point")
    expect(points).to_have_count(3)
    points.last.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("Step 10")
    points.last.click(force=True)
    expect(page.locator(".rb-stage")).to_contain_text("At 10")
    page.go_back()
    expect(points).to_have_count(3)


def test_a_printed_log_is_imported_and_shown_as_lacking_its_observations(page, tmp_path):
    (tmp_path / "run.log").write_text(f"Loading the model\n{TRIAGE}", encoding="utf-16")
    page.goto("/import")
    page.locator("input[type=file]").set_input_files(tmp_path / "run.log")
    expect(page.get_by_text("Left out of training exports, for the observations")).to_be_visible()
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="Review them").click()
    expect(page.locator(".rb-stage .rb-needed")).to_contain_text("Incomplete without the observations")
    expect(page.locator(".rb-stage")).to_contain_text("open('T-1')")
