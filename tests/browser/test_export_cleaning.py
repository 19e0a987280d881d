"""The Export page's model, cleaners and recipes."""

import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from rollbook.backend.exporting.recipes import RECIPES, save_recipe
from rollbook.backend.formats.options import ExportOptions
from rollbook.db import datasets
from rollbook.db.datasets.draft import Draft
from rollbook.db.episodes.storing import add_episodes
from support.agents import agent, calls
from support.dashboard import running_dashboard
from support.hands import box, choose, settled, type_in
from support.review_page import download
from support.templates import model_folder
from support.tools import read_jsonl

PASSWORD = "Zq9xW2mTr7Kd"


@pytest.fixture
def dashboard(db, tmp_path):
    """With two models, as they lie in the Hub's cache after a download."""
    for name in ("qwen2_5", "smollm2"):
        model_folder((own := tmp_path / "hub" / f"models--own--{name}") / "snapshots" / ("a" * 40), name)
        (own / "refs").mkdir()
        (own / "refs" / "main").write_text("a" * 40)
    with running_dashboard(
        db.path, env={"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    ) as running:
        yield running


@pytest.fixture
def stored(db):
    turns = calls("find", "No such order", failed=True, order=1), calls("find", "a@x.test", order=7)
    add_episodes(db, [agent(*turns), agent(prompt="What is held out for the evaluation?")])


def test_a_named_model_shows_the_tokens_that_are_trained_on_and_what_its_template_drops(page, stored):
    page.goto("/export?where=id:1&format=tokens&mask-failed-calls=true")
    expect(page.get_by_text("Name it in the box Model")).to_be_visible()
    type_in(page, "Model", "own/qwen2_5\n")
    call = '<tool_call>\n{"name": "find", "arguments": {"order": 7}}\n</tool_call><|im_end|>'
    expect(page.locator(".rb-tokens .rb-trained")).to_have_text([call, "Done.<|im_end|>"])
    [row] = read_jsonl(download(page))
    trained = sum(label != -100 for label in row["labels"])
    expect(
        page.get_by_text(f"{len(row['labels'])} tokens, of which {trained} are trained on")
    ).to_be_visible()
    type_in(page, "Model", "own/smollm2\n")
    expect(page.get_by_text("Left out 1 episode: the model's template drops tool calls")).to_be_visible()
    choose(page, "Format", "prompt-completion")
    expect(page.get_by_text("Warning for 1 episode: the model's template drops tool calls")).to_be_visible()
    expect(page.locator(".rb-tokens .rb-trained").first).to_have_text("<|im_end|>")
    type_in(page, "Model", "own/none\n")
    expect(page.get_by_text("Cannot load the tokenizer")).to_be_visible()


def test_cleaners_are_counted_and_saved_as_a_recipe_that_loads_again(page, stored, tmp_path):
    (held := tmp_path / "eval.jsonl").write_text(
        json.dumps({"question": "What is held out for the evaluation?"})
    )
    page.goto("/export?where=env:desk")
    page.get_by_text("Cleaning", exact=True).click()
    page.get_by_text("Redact personal data").click()
    expect(page.get_by_text("Cleaned 1 episode: e-mail addresses redacted")).to_be_visible()
    settled(page)
    page.locator("input[type=file]").first.set_input_files(held)
    expect(page.get_by_text("Left out 1 episode: its task overlaps")).to_be_visible()
    (tools := tmp_path / "tools.json").write_text(json.dumps([{"name": "find", "parameters": {}}]))
    page.locator("input[type=file]").last.set_input_files(tools)
    expect(page).to_have_url(re.compile("tools=stored"))
    first = download(page).read_text()
    assert "person1@example.com" in first
    page.get_by_text("Save as a recipe").click()
    type_in(page, "Recipe's name", "clean\n")
    expect(page.get_by_text("Saved the recipe clean@1.")).to_be_visible()

    page.goto("/export")
    choose(page, "Load a recipe", "clean@1")
    expect(box(page, "Filter")).to_have_value("env:desk")
    expect(page.get_by_text("Left out 1 episode: its task overlaps")).to_be_visible()
    assert download(page).read_text() == first


def test_a_failed_call_is_masked_in_one_click_and_a_credential_is_kept_only_by_a_switch(page, db):
    add_episodes(db, [agent(calls("pay", "Declined", failed=True), prompt=f"Use DB_PASS={PASSWORD}")])
    page.goto("/export?where=env:desk&format=openai")
    expect(page.get_by_text("Warning for 1 episode: it trains on a failed call")).to_be_visible()
    page.get_by_role("button", name="Mask failed calls").dblclick()
    expect(page.get_by_text("Cleaned 1 episode: failed calls masked")).to_be_visible()
    [row] = read_jsonl(download(page))
    assert (row["messages"][0]["content"], row["messages"][1]["weight"]) == ("Use DB_PASS=[KEY_1]", 0)
    expect(page.get_by_text("Cleaned 1: credentials replaced.")).to_be_visible()
    page.get_by_text("Cleaning", exact=True).click()
    page.get_by_text("Keep credentials", exact=True).click()
    expect(page.get_by_text("Warning for 1 episode: it holds a credential")).to_be_visible()
    assert PASSWORD in download(page).read_text()


def test_a_dataset_from_before_credentials_were_replaced_is_searched_before_its_download(page, db):
    with Draft(db, "early") as draft:
        draft.add_file("README.md", [b"# early"])
        draft.add_file("train.jsonl", [json.dumps({"text": f"DB_PASS={PASSWORD}"}).encode()])
        draft.publish("messages", "", {"train": 1}, {"recipe": {}})
    page.goto("/datasets")
    assert page.request.get("/api/dataset?name=early").status == 400
    page.get_by_role("button", name="Zip").click()
    expect(page.get_by_text("early@1 holds a credential, in row 1 of train.jsonl")).to_be_visible()
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download it with the credential").click()
    assert PASSWORD.encode() in zipfile.ZipFile(saved.value.path()).read("train.jsonl")


def test_a_second_click_on_freeze_gives_one_dataset_and_no_error(page, stored, db):
    page.goto("/export?where=env:desk&dataset=first")
    expect(page.get_by_role("button", name="Mask failed calls")).to_be_visible()
    settled(page)
    page.get_by_role("button", name="Freeze", exact=False).last.dblclick(delay=150)
    expect(page.get_by_text("Frozen datasets: 1")).to_be_visible()
    settled(page)
    assert [dataset.title for dataset in datasets.all_datasets(db)] == ["first@1"]


def test_a_recipe_takes_neither_anothers_name_nor_a_typed_prompt_without_a_word(page, stored, db):
    save_recipe(db, "wins", ExportOptions(where="env:desk", dedupe=True))
    page.goto("/export?where=env:desk&replace-system=true")
    type_in(page, "System prompt", "Be brief.")
    choose(page, "Load a recipe", "wins@1")
    page.get_by_role("button", name="Keep it").click()
    expect(box(page, "System prompt")).to_have_value("Be brief.")
    page.get_by_text("Save as a recipe").click()
    type_in(page, "Recipe's name", "wins\n")
    expect(page.get_by_text("There is already a recipe named 'wins'")).to_be_visible()
    choose(page, "Load a recipe", "wins@1")
    page.get_by_role("button", name="Replace it").click()
    expect(page).to_have_url(re.compile("dedupe=true"))
    assert RECIPES.titles(db) == ["wins@1"]
