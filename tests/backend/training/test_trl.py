"""The real TRL and the real `transformers serve`, on a model that is small enough to learn its rows by heart."""

import json
import re
import socketserver
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from rollbook import Book
from rollbook.backend.formats.training.trl_script import TrlSettings, script
from support.tools import read_jsonl, rollbook
from support.training import freeze_sums, small_model

pytest.importorskip("trl")


@contextmanager
def refusing_proxy():
    """Notes the first line of each request, and passes none on."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_address[1]}", asked=asked)
        finally:
            server.shutdown()


@pytest.mark.parametrize("full", [False, True])
def test_trl_trains_on_exactly_the_exported_tokens_and_masks(tmp_path, monkeypatch, full):
    base = small_model(tmp_path / "base")
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-hasty", "--episodes", 6)
    rollbook(tmp_path, "repair", "success:false", "--policy", "scripted-careful", "--takeover")
    rollbook(
        tmp_path,
        "export",
        "--where",
        "branch:takeover",
        "--format",
        "tokens",
        "--tokenizer",
        base,
        "-o",
        "train.jsonl",
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    names = {}
    exec(script(base, "train.jsonl", None, 4000, TrlSettings(full=full, epochs=1)), names)
    trainer, rows = names["trainer"], read_jsonl("train.jsonl")
    batches = [trainer.data_collator([row]) for row in trainer.train_dataset]
    assert [{name: batch[name][0].tolist() for name in rows[0]} for batch in batches] == rows
    assert max(len(row["labels"]) for row in rows) > 1024
    assert Path("trained/model.safetensors").exists() and not Path("trained/adapter_config.json").exists()


def test_train_runs_the_cards_program_and_the_model_can_be_played_and_sampled(tmp_path, monkeypatch):
    base = small_model(tmp_path / "base")
    freeze_sums(tmp_path, numbers=range(100, 130), format="tokens", tokenizer=base, validation=0.2)
    rollbook(tmp_path, "datasets", "best", "-o", "best")
    with refusing_proxy() as proxy, monkeypatch.context() as shell:
        shell.setenv("https_proxy", proxy.url)
        shell.delenv("HF_UPDATE_DOWNLOAD_COUNTS")
        shell.delenv("HF_HUB_DISABLE_TELEMETRY")
        trained = json.loads(
            rollbook(tmp_path, "train", "best", "--base", base, "--name", "student", "--json").stdout
        )
    assert proxy.asked == []
    [shown] = re.findall(r"```python\n(.*?)```", (tmp_path / "best" / "README.md").read_text(), re.S)
    ran = Path(trained["model"], "train.py").read_text()
    assert ran.replace("../model/seed-0", "trained") == shown
    [curve] = trained["training"]["curves"]
    assert curve["train"][-1][0] == 3 and [epoch for epoch, _ in curve["validation"]] == [1, 2, 3]
    assert trained["training"]["settings"] == {
        "full": False,
        "epochs": 3,
        "learning_rate": 2e-4,
        "batch_size": 8,
    }

    (tmp_path / "one.jsonl").write_text('{"prompt": "What is 1 plus 1000?"}')
    for temperature in (0, 1):
        sampling = ("--sampling", f"temperature={temperature}", "--sampling", "max_tokens=6")
        rollbook(
            tmp_path,
            "run",
            "one.jsonl",
            "--policy",
            "llm:student",
            "--attempts",
            4,
            "--retries",
            0,
            *sampling,
        )
    with Book(tmp_path / "rollbook.db") as book:
        greedy, sampled = ({each.messages[-1].content for each in book.find(f"run:{run}")} for run in (1, 2))
    assert (len(greedy), len(sampled)) == (1, 4)


def test_a_prompt_past_the_models_context_is_its_own_loss(tmp_path):
    rollbook(
        tmp_path, "models", "small", "--model", small_model(tmp_path / "base"), "--serve", "transformers"
    )
    (tmp_path / "long.jsonl").write_text(json.dumps({"prompt": "xyz " * 3000, "answer": "7"}))
    rollbook(tmp_path, "run", "long.jsonl", "--policy", "llm:small")
    assert rollbook(tmp_path, "ls", "--count", "fault:context success:false").stdout.strip() == "1"
