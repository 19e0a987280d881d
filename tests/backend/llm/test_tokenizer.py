"""Each failure to load a model is put down to its real cause."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
import tokenizers

from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.db.errors import RollbookError
from support.tools import rollbook

WORDS = {"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(WORDS))
    return tmp_path


def failure(name):
    with pytest.raises(RollbookError, match="Cannot load the tokenizer") as raised:
        ModelTokenizer(str(name))
    return str(raised.value)


@pytest.mark.parametrize("lacking", ["no_truncation", "encode"])
def test_a_library_with_another_interface_is_blamed_itself(folder, monkeypatch, lacking):
    class Changed:
        def __getattr__(self, name):
            if name == lacking:
                raise AttributeError(name)
            return getattr(real, name)

    real = tokenizers.Tokenizer.from_str(json.dumps(WORDS))
    monkeypatch.setattr(tokenizers, "Tokenizer", type("Tokenizer", (), {"from_file": lambda _: Changed()}))
    said = failure(folder)
    assert "the library tokenizers failed" in said and f"{sys.executable} -m pip install" in said
    assert "OWNER/NAME" not in said


def test_a_fault_of_the_hubs_client_is_blamed_on_it(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda: None)
    said = failure("own/model")
    assert "huggingface-hub" in said and "OWNER/NAME" not in said


def test_a_missing_library_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert f"{sys.executable} -m pip install" in failure(folder)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tokenizer.json", "{", "tokenizer.json cannot be read"),
        ("tokenizer_config.json", "{", "settings cannot be read"),
        ("tokenizer_config.json", '{"chat_template": [1]}', "settings cannot be read"),
    ],
)
def test_a_damaged_file_is_named(folder, file, text, cause):
    (folder / file).write_text(text)
    said = failure(folder)
    assert cause in said and "OWNER/NAME" not in said


def test_a_folder_without_a_tokenizer_says_what_it_lacks(tmp_path):
    assert "has no tokenizer.json" in failure(tmp_path)


def test_what_is_neither_a_path_nor_a_name_is_shown_the_form_of_one():
    assert "OWNER/NAME" in failure("no/such/folder")


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [(404, "RepoNotFound", "OWNER/NAME"), (403, "GatedRepo", "licence"), (500, "", "Check the connection")],
)
def test_the_hubs_refusals_are_told_apart(tmp_path, status, code, advice):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "HF_TOKEN": ""}
        said = rollbook(tmp_path, "export", "--tokenizer", "own/model", "--check", code=1, env=env).stderr
        hub.shutdown()
    assert advice in said and ("OWNER/NAME" in said) == (status == 404)
