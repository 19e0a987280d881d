"""Every format, read back by the libraries that trainers read it with."""

import json

import pandas as pd
import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from support.chats import MOVE, SAY, answer, chat, result, user
from support.templates import needs
from support.tools import play, read_jsonl

# Lists of numbers have one type, wherever they stand.
JSONL = [name for name in WRITERS.names() if WRITERS.load(name).suffix == ".jsonl" and name != "tokens"]
FILLER = "word " * 40_000


def load(path):
    from datasets import load_dataset

    return load_dataset(
        "json", data_files=str(path), split="train", cache_dir=path.parent / "cache"
    ).to_list()


def to_ten_digits(rows):
    """The loader's own parser reads 0.6 as 0.6000000000000001, whatever is written."""
    return json.loads(json.dumps(rows), parse_float=lambda text: round(float(text), 10))


def assert_unchanged(path):
    written = read_jsonl(path)
    # A column that a row lacks comes back as None, which the openai format cannot prevent.
    loaded = [{key: back[key] for key in row} for row, back in zip(written, load(path), strict=True)]
    assert to_ten_digits(loaded) == to_ten_digits(written)
    return written


def with_rivals(db, episodes):
    """Store each as good, beside a bad one that answers differently, so that preference formats have rows."""
    for number, episode in enumerate(episodes):
        episode.instance = f"{number:04}"
        worse = chat(
            *episode.messages[:1],
            answer("worse"),
            seen=episode.steps[0].observation,
            instance=episode.instance,
        )
        good, bad = add_episodes(db, [episode, worse])
        label_episodes(db, "good", ids=[good])
        label_episodes(db, "bad", ids=[bad])


@pytest.fixture(scope="module")
def odd_rows_late(tmp_path_factory):
    plain = [chat(user(f"{FILLER}{n}"), answer("7"), seen={"text": FILLER, "extra": None}) for n in range(64)]
    odd = [
        chat(user("go"), answer("", ("move", {"x": 1})), result("3"), answer("done"), tools=[MOVE]),
        chat(
            user("go"), answer("", ("say", {"text": "s"})), result('"error"'), answer("ok"), tools=[MOVE, SAY]
        ),
        chat(user("go"), answer("", ("move", {"x": "7"})), tools=[MOVE]),
        chat(
            user("a\u2028b \ud83d"),
            answer("4", reasoning="hmm"),
            total_reward=0.5,
            success=True,
            train_step=9,
        ),
        chat(user("2024-01-01"), answer("2024-01-02"), seed=2**63 - 1, meta={"k": [1, "7"]}),
        chat(
            user("x"), answer("y"), seen={"text": "t", "extra": [1.5], "nan": float("nan")}, total_reward=None
        ),
    ]
    with Database(tmp_path_factory.mktemp("odd") / "a.db") as db:
        with_rivals(db, plain + odd)
        yield db


@pytest.mark.parametrize("name", JSONL)
def test_odd_rows_after_the_first_10_mb_come_back_unchanged(odd_rows_late, tmp_path, name):
    report = Export(odd_rows_late, format=name).write(tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").stat().st_size > 12_000_000
    assert (report.left_out, report.file_warnings) == ({}, [])
    assert len(assert_unchanged(tmp_path / "a.jsonl")) == report.rows
    assert "\u2028" not in (tmp_path / "a.jsonl").read_text()


@pytest.mark.parametrize("name", JSONL)
def test_text_that_all_looks_like_dates_stays_text_or_is_warned_of(db, tmp_path, name):
    with_rivals(db, [chat(user(f"2024-01-0{n}"), answer(f"2025-01-0{n}")) for n in (1, 2)])
    report = Export(db, format=name).write(tmp_path / "a.jsonl")
    if name == "episodes":
        assert "steps.action.said" in report.file_warnings[0]
    else:
        assert_unchanged(tmp_path / "a.jsonl")


@pytest.mark.parametrize("name", WRITERS.names())
def test_every_format_takes_every_built_in_environment(db, tmp_path, name):
    for env, good, bad in (
        ("blackjack", "optimal", "random"),
        ("code-review", "oracle", "linter"),
        ("code-duel", "reference", "wrong"),
    ):
        for policy, label in ((good, "good"), (bad, "bad")):
            run = play(db, env, policy=policy, episodes=8 if env == "blackjack" else 1)
            label_episodes(db, label, where=f"run:{run.id}")
    report = Export(db, format=name, **needs(name)).write(tmp_path / "out")
    assert {env for env, _ in report.sources} == {"blackjack", "code-review", "code-duel"}
    rows = pd.read_parquet(tmp_path / "out") if name == "parquet" else assert_unchanged(tmp_path / "out")
    assert len(rows) == report.rows


def test_parquet_holds_arguments_as_objects_only_when_that_is_faithful(db, tmp_path):
    def arguments():
        report = Export(db, "", "parquet").write(tmp_path / "a.parquet")
        rows = pd.read_parquet(tmp_path / "a.parquet")["messages"]
        return [row[1]["tool_calls"][0]["function"]["arguments"] for row in rows], report.file_warnings

    add_episodes(db, [chat(user("go"), answer("", ("move", {"x": x})), tools=[MOVE]) for x in (1, 2)])
    assert arguments() == ([{"x": 1}, {"x": 2}], [])
    add_episodes(db, [chat(user("go"), answer("", ("say", {"text": "hi"})), tools=[MOVE])])
    found, [warning] = arguments()
    assert list(map(json.loads, found)) == [{"x": 1}, {"x": 2}, {"text": "hi"}]
    assert "arguments are JSON strings" in warning
