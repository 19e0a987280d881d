"""A card's snippet trains on whole rows. `test_cards.py` has the rest."""

import json
import re
import socket

import pytest
import yaml

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.card import stored_card
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Image, Message
from support.chats import MOVE, SAY, answer, chat, result, user
from support.tiny_model import tiny_model


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """A snippet that reaches for a service fails, and sends nothing."""
    library = pytest.importorskip("datasets")
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it called out"))


@pytest.fixture
def model(tmp_path):
    pytest.importorskip("trl")
    return tiny_model(tmp_path / "model", ["first", "yes", "no", "word", *(f"q{n}" for n in range(10))])


@pytest.fixture
def snippet(db, tmp_path, monkeypatch):
    """Goes into a new dataset's folder, and gives the last block of code that its card says to train with."""

    def snippet(episodes, validation=0.0, **options):
        add_episodes(db, episodes)
        label_episodes(db, "good", where="success:true")
        label_episodes(db, "bad", where="success:false")
        frozen.freeze(db, "d", ExportOptions(**options), validation)
        frozen.save(db, "d", tmp_path / "d")
        monkeypatch.chdir(tmp_path / "d")
        training = stored_card(db, "d").split("## Training")[1].split("## Publishing")[0]
        return re.findall(r"```\w+\n(.*?)```", training, re.DOTALL)[-1]

    return snippet


def batch_of(code):
    """Runs a TRL snippet. Gives its trainer, and all of its rows as the model gets them."""
    names = {}
    exec(code, names)
    trainer = names["trainer"]
    assert trainer.state.global_step
    return trainer, trainer.data_collator(list(trainer.train_dataset))


def test_openais_rows_are_trained_on_here_and_only_where_their_weight_is_one(model, snippet):
    def corrected(n):
        tries = answer("first"), user("again"), answer("no", masked=True), user("again"), answer("yes")
        return chat(user(f"q{n}"), *tries, family=f"f{n}", success=True)

    trainer, batch = batch_of(snippet(map(corrected, range(20)), 0.3, format="openai", tokenizer=model))
    rows = zip(batch["input_ids"], batch["labels"] != -100, strict=True)
    assert {trainer.processing_class.decode(ids[mask]) for ids, mask in rows} == {"first <end>", "yes <end>"}
    assert len(trainer.train_dataset) + len(trainer.eval_dataset) == 40


@pytest.mark.parametrize("images", [[], [Image(url="data:image/png;base64,AAAA", at=2)]])
def test_openais_rows_become_what_rollbook_writes_for_trl(db, snippet, images):
    pytest.importorskip("trl")
    calls = answer("", ("move", {"x": 1}), ("say", {"text": "hi"}))
    asked = Message(role="user", content="Go on.", images=images)
    used = chat(asked, calls, result("1"), result("2", 1), answer("yes"), tools=[MOVE, SAY], success=True)
    names = {}
    code = snippet([used, chat(user("7"), answer("2024-01-01"), success=True)], format="openai")
    exec(code.split("config = ")[0], names)

    def essence(rows):
        def turn(message):
            parts = message["content"]
            if isinstance(parts, list) and all(part["type"] == "text" for part in parts):
                parts = "".join(part["text"] for part in parts)
            return message["role"], parts, [call["function"] for call in message.get("tool_calls") or []]

        turns = ([list(map(turn, row[side])) for side in ("prompt", "completion")] for row in rows)
        return sorted(
            json.dumps([said, row.get("tools") or [], row.get("images") or []])
            for said, row in zip(turns, rows, strict=True)
        )

    written = list(Export(db, "", "prompt-completion").rows())
    assert essence(list(names["load"]("train.jsonl"))) == essence(written)


@pytest.mark.parametrize("name", ["openai", "tokens", "prompt-completion", "dpo", "kto"])
def test_trl_cuts_no_long_row(model, snippet, name):
    episodes = [
        chat(user("word " * 1100), answer(said), instance="x", success=said == "yes")
        for said in ("yes", "no")
    ]
    _, batch = batch_of(snippet(episodes, format=name, tokenizer=model))
    ids = batch["input_ids" if "input_ids" in batch else "completion_input_ids"]
    assert ids.shape[1] == len(["<user>", *["word"] * 1100, "<end>", "<assistant>", "yes", "<end>"])


@pytest.mark.parametrize(("name", "setting"), [("sharegpt", "cutoff_len"), ("axolotl", "sequence_len")])
def test_a_length_that_is_estimated_leaves_room_for_a_token_a_byte(snippet, name, setting):
    digits = "1234567890" * 1000  # Qwen and Llama 2 make a token of each digit.
    config = yaml.safe_load(snippet([chat(user(digits), answer("yes"), success=True)], format=name))
    assert config[setting] > len(digits)


@pytest.mark.parametrize("tools", [[], [MOVE]])
def test_so_does_verls(snippet, tools):
    command = snippet(
        [chat(user("1234567890" * 1000), answer("yes"), tools=tools, success=True)], format="parquet"
    )
    assert int(re.search(r"data\.max_length=(\d+)", command)[1]) > 10_000


def test_llama_factory_has_room_for_a_call_that_the_models_own_template_drops(model, snippet):
    used = chat(user("go"), answer("", ("say", {"text": "word " * 3000})), tools=[SAY], success=True)
    assert yaml.safe_load(snippet([used], format="sharegpt", tokenizer=model))["cutoff_len"] > 3000
