import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.judgements import history
from rollbook.db.records import Episode, Judgement
from support import strategies
from support.chats import answer, chat, user
from support.templates import needs
from support.tools import play


def store(db, episodes):
    ids = add_episodes(db, episodes)
    label_episodes(db, "good", ids=ids[::2], note="why\u2028")
    label_episodes(db, "bad", ids=ids[1::3])
    return f"id:{ids[0]}..{ids[-1]}"


@given(st.lists(strategies.episodes, min_size=1, max_size=3))
def test_the_rollbook_format_loses_nothing(db, episodes):
    where = store(db, episodes)
    rows = [json.loads(line) for line in b"".join(Export(db, where, "rollbook").download()).splitlines()]
    stored = list(find_episodes(db, where))
    assert [Episode(**json.loads(row["episode"]), task_key=row["task_key"]) for row in rows] == stored
    said = history(db, [episode.id for episode in stored])
    assert [[Judgement(**j) for j in json.loads(row["judgements"])] for row in rows] == [
        said[e.id] for e in stored
    ]


@given(st.lists(strategies.episodes, min_size=1, max_size=6), st.booleans(), st.sampled_from([None, 1]))
def test_written_and_excluded_always_account_for_the_selection(db, episodes, dedupe, per_instance):
    where = store(db, episodes + episodes[:1])
    for name in WRITERS.names():
        job = Export(db, where, name, dedupe=dedupe, per_instance=per_instance, **needs(name))
        try:
            data = b"".join(job.download())
        except RollbookError:
            assert job.report.rows == 0
        else:
            assert name in ("parquet", "sharegpt") or data.count(b"\n") == job.report.rows > 0
        assert (
            job.report.written + sum(job.report.left_out.values()) == job.report.matched == len(episodes) + 1
        )


def answers(db, name="messages", **options):
    job = Export(db, "", name, **options)
    return [row["messages"][-1]["content"] for row in job.rows()], job.report


def test_duplicates_are_counted_and_stay_unless_dropped(db):
    add_episodes(db, [chat(user("q"), answer(text)) for text in "aaba"])
    kept, report = answers(db)
    assert (kept, report.duplicates) == (list("aaba"), 2)
    kept, report = answers(db, dedupe=True)
    assert (kept, report.excluded.filter("a duplicate")) == (list("ab"), "id:2,4")


def test_the_best_k_of_an_instance_go_by_label_and_then_return(db):
    tries = [("x", 1), ("x", 3), ("x", 2), ("x", 0), ("y", -1)]
    add_episodes(db, [chat(user("q"), answer(f"{i}{r}"), instance=i, total_reward=r) for i, r in tries])
    label_episodes(db, "good", ids=[4])
    assert answers(db, per_instance=2)[0] in (["x0", "x3", "y-1"], ["y-1", "x0", "x3"])


def test_the_system_prompt_is_replaced_or_removed(db):
    play(db, episodes=1)
    assert next(Export(db, "", system_prompt="Win.").rows())["messages"][0] == {
        "role": "system",
        "content": "Win.",
    }
    assert next(Export(db, "", system_prompt="").rows())["messages"][0]["role"] == "user"


def test_a_long_prompt_is_warned_of_and_a_key_is_replaced(db):
    add_episodes(
        db, [chat(user("word " * 2000), answer("yes")), chat(user("risk-" + "a" * 30), answer("no"))]
    )
    add_episodes(db, [chat(user("key:\nsk-" + "a1" * 20), answer("hm"))])
    report = answers(db)[1]
    assert report.noted.ids == {"the trainer's default length of 1,024 tokens cuts off the answer": [1]}
    assert report.cleaned.ids == {"credentials replaced": [3]}
    assert answers(db, max_tokens=1024)[1].left_out == {"longer than 1,024 tokens": 1}


def test_a_named_tokenizer_does_the_counting(db, tmp_path):
    words = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({"model": words, "pre_tokenizer": {"type": "WhitespaceSplit"}})
    )
    add_episodes(db, [chat(user("extraordinarily " * 100), answer("yes"))])
    assert answers(db, tokenizer=str(tmp_path))[1].lengths == {111: 1}
    with pytest.raises(RollbookError, match="Cannot load the tokenizer"):
        answers(db, tokenizer=str(db.path))


def test_a_pair_is_the_first_step_at_which_the_better_episode_acts_differently(db):
    def attempt(second, reward, **fields):
        return chat(
            user("1"), answer("same"), user("2"), answer(second), instance="x", total_reward=reward, **fields
        )

    add_episodes(db, [attempt("lucky", 5), attempt("right", 1), attempt("lone", 9, env="other")])
    job = Export(db, "", "dpo")
    [row] = job.rows()
    assert (len(row["prompt"]), row["chosen"][0]["content"], row["rejected"][0]["content"]) == (
        3,
        "lucky",
        "right",
    )
    assert sum(job.report.left_out.values()) == 1
    label_episodes(db, "bad", ids=[1])
    label_episodes(db, "good", ids=[2])
    assert next(Export(db, format="dpo").rows())["chosen"][0]["content"] == "right"
    assert [row["label"] for row in Export(db, format="kto").rows()] == [False, False, True, True]


def test_memory_does_not_grow_with_the_file(db, tmp_path):
    add_episodes(db, [chat(user(f"{n} " * 10_000), answer("a")) for n in range(1000)])
    tracemalloc.start()
    Export(db, "").write(tmp_path / "a.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.jsonl").stat().st_size / 3
