"""No training file holds a credential, unless it was asked to."""

import io
import json
import zipfile

import pytest

from rollbook import Book, write_jsonl
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.card import stored_card
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db import datasets
from rollbook.db.datasets.draft import Draft
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from support.chats import answer, chat, user
from support.exports import store_with_rivals, written
from support.tools import read_jsonl, rollbook

KEY = "sk-proj-" + "a1B2" * 10
PASSWORD = "Zq9xW2mTr7Kd"
CARD = "4242 " * 3 + "4242"
TRAINING_FORMATS = sorted(set(WRITERS.names()) - {"rollbook"})
CREDENTIALS, PERSONAL = [KEY, PASSWORD], ["someone", "who@corp.test", CARD]


def store(db):
    asked = f"Use {KEY} and postgres://app:{PASSWORD}@db/shop in /home/someone/app"
    store_with_rivals(db, ("a", asked, f"Mailed who@corp.test, paid with {CARD}"))


def left_in(text):
    return [value for value in CREDENTIALS + PERSONAL if value in text]


@pytest.mark.parametrize("name", TRAINING_FORMATS)
def test_credentials_are_replaced_unless_kept_and_redact_adds_personal_data(db, name):
    store(db)
    before = list(find_episodes(db))
    text, report = written(db, name)
    assert left_in(text) == PERSONAL
    assert 1 in report.cleaned.ids["credentials replaced"]
    text, report = written(db, name, redact=True)
    assert left_in(text) == []
    assert 1 in report.cleaned.ids["card numbers redacted"]
    text, report = written(db, name, keep_secrets=True)
    assert left_in(text) == CREDENTIALS + PERSONAL
    assert 1 in report.noted.ids["it holds a credential"]
    assert left_in(written(db, name, keep_secrets=True, redact=True)[0]) == CREDENTIALS
    assert list(find_episodes(db)) == before


def test_the_lossless_format_is_a_true_copy_that_says_when_it_holds_one(db):
    store(db)
    add_episodes(db, [chat(user("Hi"), answer("Hello.")), chat(user("Bye"), answer("Bye."))])
    label_episodes(db, "bad", ids=[4], note=f"It should have used {KEY}")
    text, report = written(db, "rollbook")
    assert left_in(text) == CREDENTIALS + PERSONAL
    assert list(report.noted.ids.items()) == [
        ("it holds a credential, since this format is a true copy", [1, 2, 4])
    ]
    assert left_in(written(db, "rollbook", redact=True)[0]) == []


@pytest.mark.parametrize(
    ("form", "options"), [("Write to {}@corp.test.", {"redact": True}), ("Use DB_PASS=Zq9xW2mT{}", {})]
)
def test_the_two_sides_of_a_pair_are_numbered_together(db, form, options):
    sides = [
        chat(user("Who?"), answer(form.format(name)), instance="a", total_reward=reward)
        for name, reward in (("sales", 1), ("legal", 0))
    ]
    add_episodes(db, sides)
    [row] = Export(db, "", "dpo", **options).rows()
    assert ("1" in row["chosen"][0]["content"], "2" in row["rejected"][0]["content"]) == (True, True)


@pytest.mark.parametrize(
    "options",
    [
        {"system_prompt": f"Use {KEY}"},
        {"system_prompt": f"Use {KEY}", "format": "ragen"},
        {"ragen": {"env_instruction": f"Use {KEY}"}, "format": "ragen"},
    ],
)
def test_a_key_in_the_options_is_in_no_file_of_a_dataset(db, options):
    add_episodes(db, [chat(user("Hi"), answer("Hello."))])
    report = frozen.freeze(db, "a", ExportOptions(where="", **options))
    files = {name: b"".join(chunks).decode() for name, chunks in datasets.files(db, "a").items()}
    assert [name for name, text in files.items() if "Use [KEY_1]" in text] == ["README.md", "train.jsonl"]
    assert KEY not in str(files)
    assert report.cleaned.counts == {"credentials replaced": 1}


def test_a_password_that_the_filter_searches_for_is_not_on_the_card(db):
    add_episodes(db, [chat(user(f"DB_PASS={PASSWORD}"), answer("Hello."))])
    frozen.freeze(db, "a", ExportOptions(where=f'"{PASSWORD}"'))
    assert '- Filter: `"[KEY_1]"`' in stored_card(db, "a")
    assert PASSWORD not in stored_card(db, "a")


@pytest.mark.parametrize("format", ["messages", "parquet"])
def test_a_dataset_from_before_credentials_were_replaced_gives_one_up_only_when_asked(db, tmp_path, format):
    add_episodes(db, [chat(user(asked), answer("Hello.")) for asked in ("Hi", f"DB_PASS={PASSWORD}")])
    for name, where in (("clean", "id:1"), ("leaky", "")):
        frozen.freeze(db, f"new-{name}", ExportOptions(where=where, format=format, keep_secrets=True))
        with Draft(db, name) as earlier:
            for file, chunks in datasets.files(db, f"new-{name}").items():
                earlier.add_file(file, [b"".join(chunks).replace(b"- Credentials: kept\n", b"")])
            earlier.publish(format, where, {"train": 1}, {})
    for name in ("clean", "new-leaky"):
        assert "README.md" in zipfile.ZipFile(io.BytesIO(b"".join(frozen.download(db, name)))).namelist()
    with pytest.raises(RollbookError, match=r"a credential, in row 2 of train\..*--keep-secrets"):
        frozen.save(db, "leaky", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    rollbook(tmp_path, "datasets", "leaky", "-o", tmp_path / "out", "--keep-secrets")
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_write_jsonl_replaces_credentials_unless_it_keeps_them(tmp_path):
    episodes = [chat(user("Hi"), answer("Hello."), seen={"text": text}) for text in ("Hi", f"Use {KEY}")]
    with pytest.warns(UserWarning, match="replaced in 1 episode"):
        path = write_jsonl(episodes, tmp_path / "a.jsonl")
    assert [row["steps"][0]["observation"]["text"] for row in read_jsonl(path)] == ["Hi", "Use [KEY_1]"]
    assert KEY in write_jsonl(episodes, path, keep_secrets=True).read_text()


def test_convert_replaces_credentials_unless_it_keeps_them(tmp_path):
    record = {"text_states": [f"Use {KEY}"], "actions": [0], "rewards": [1], "episode_success": True}
    (folder := tmp_path / "trajectories/step_1").mkdir(parents=True)
    (folder / "trajectories.jsonl").write_text(json.dumps(record))
    assert "Replaced credentials in 1 row" in rollbook(tmp_path, "convert", tmp_path).stdout
    assert "Use [KEY_1]" in (tmp_path / "sft/step_1_sft.jsonl").read_text()
    rollbook(tmp_path, "convert", tmp_path, "--keep-secrets")
    assert KEY in (tmp_path / "sft/step_1_sft.jsonl").read_text()


def test_the_reported_code_is_left_alone_and_the_reported_passwords_are_replaced(db, samples):
    code, passwords = samples / "reports/redact-code.jsonl", samples / "reports/redact-miss.jsonl"
    with Book(db.path) as book:
        for path in (code, passwords):
            book.import_file(path)
    assert list(Export(db, "run:1", redact=True).rows()) == read_jsonl(code)
    text, report = written(db, where="run:2")
    assert ("Vq7m" in text, text.count("[KEY_1]"), report.rows) == (False, 4, 4)


def test_the_airline_sample_keeps_valid_calls_after_redaction(db, samples):
    with Book(db.path) as book:
        book.import_file(samples / "agents/tau-bench-gpt-4o-airline.json.gz")

    def made(**options):
        rows = list(Export(db, "", "openai", **options).rows())
        each = [
            call["function"]
            for row in rows
            for said in row["messages"]
            for call in said.get("tool_calls", [])
        ]
        return json.dumps(rows), [(call["name"], json.loads(call["arguments"])) for call in each]

    (plain, before), (redacted, after) = made(), made(redact=True)
    assert after == before != []
    assert "person1@example.com" in redacted and "person1@example.com" not in plain
