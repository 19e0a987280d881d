import json

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.card import stored_card
from rollbook.backend.exporting.recipes import find_recipe, recipe_text, save_recipe
from rollbook.backend.formats.options import ExportOptions
from rollbook.db.episodes.storing import add_episodes
from support.chats import answer, chat, user
from support.tools import rollbook


@pytest.fixture
def stored(db):
    add_episodes(db, [chat(user(text), answer("Mail a@x.test")) for text in ("What is held out?", "Other")])
    return db


def test_a_saved_recipe_gives_the_same_file_after_the_files_that_it_named_are_gone(stored, tmp_path):
    (held := tmp_path / "eval.jsonl").write_text(json.dumps({"question": "What is held out?"}))
    first, second, third = (tmp_path / name for name in "abc")
    own = ["--where", "", "--format", "openai", "--redact", "--unlike", held]
    rollbook(tmp_path, "export", *own, "--save-recipe", "clean", "-o", first)
    held.unlink()
    rollbook(tmp_path, "export", "--recipe", "clean", "-o", second)
    with Book(stored.path) as book:
        book.export(third, recipe="clean")
        assert book.export(tmp_path / "d", recipe="clean", unlike=[]).rows == 2
    assert first.read_text() == second.read_text() == third.read_text()
    assert json.loads(first.read_text())["messages"][1]["content"] == "Mail person1@example.com"
    assert rollbook(tmp_path, "recipes").stdout == "clean@1\n"


def test_a_changed_recipe_is_a_new_version(stored):
    titles = [save_recipe(stored, "r", ExportOptions(redact=redact)) for redact in (True, True, False)]
    assert titles == ["r@1", "r@1", "r@2"]
    assert [find_recipe(stored, title).redact for title in ("r@1", "r")] == [True, False]


def test_a_card_holds_its_recipe_which_reads_back(stored, tmp_path):
    options = ExportOptions(where="", system_prompt='Say "hi"\n\\', mask=["loops"], per_instance=2)
    frozen.freeze(stored, "a", options)
    # The card names the format that `auto` became, so that its recipe gives the same kind of file again.
    assert recipe_text(options.model_copy(update={"format": "messages"})) in stored_card(stored, "a")
    (tmp_path / "r.toml").write_text(recipe_text(options))
    assert find_recipe(stored, str(tmp_path / "r.toml")) == options


@pytest.mark.parametrize(
    ("text", "message"), [("", "holds no options"), ("redcat = true", "redcat"), ("mask = ['x']", "mask")]
)
def test_a_bad_recipe_is_refused_by_its_file_and_field(stored, tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(RollbookError, match=f"r.toml.*{message}"):
        find_recipe(stored, str(tmp_path / "r.toml"))


def test_a_recipe_file_names_other_files_from_its_own_folder(stored, tmp_path):
    (tmp_path / "tools.json").write_text("[]")
    (tmp_path / "r.toml").write_text('tools = "tools.json"\ntokenizer = "own/model"')
    options = find_recipe(stored, str(tmp_path / "r.toml"))
    assert (options.tools, options.tokenizer) == (str(tmp_path / "tools.json"), "own/model")
