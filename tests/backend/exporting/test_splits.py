"""Splits, exclusions and a validation file that is played again all go by the task."""

import shutil

import pytest

from rollbook.db.episodes.queries import find_episodes
from support.questions import asked_in, keys, reply, run_file, sums, write
from support.tools import read_jsonl, rollbook


def freeze(folder, name, share, *options):
    return rollbook(folder, "export", "--where", "", "--freeze", name, "--validation", share, *options)


@pytest.fixture
def held_back(tmp_path):
    run_file(tmp_path, write(tmp_path / "all.jsonl", sums(40)))
    freeze(tmp_path, "v1", 0.25)
    return asked_in(tmp_path, "v1", "validation")


def test_renaming_a_task_file_moves_no_question(tmp_path, held_back):
    run_file(tmp_path, write(tmp_path / "retry.jsonl", sums(40)[::-1]), "--seed", 7)
    freeze(tmp_path, "v2", 0.25)
    assert asked_in(tmp_path, "v2", "validation") == held_back
    assert asked_in(tmp_path, "v2", "train") == asked_in(tmp_path, "v1", "train")


def test_an_excluded_dataset_is_left_out_under_any_name(tmp_path, held_back):
    run_file(tmp_path, write(tmp_path / "retry.jsonl", sums(45)))
    done = rollbook(tmp_path, "export", "--where", "run:2", "--exclude", "v1", "-o", "new.jsonl")
    assert len(read_jsonl(tmp_path / "new.jsonl")) == 5
    assert "40 episodes: its question is in the dataset v1" in done.stderr


def test_validation_stays_under_a_smaller_share_and_grows_under_a_larger(tmp_path, held_back):
    freeze(tmp_path, "less", 0.01)
    freeze(tmp_path, "more", 0.6)
    assert asked_in(tmp_path, "less", "validation") == held_back
    assert asked_in(tmp_path, "more", "validation") > held_back


def test_tasks_that_ask_the_same_question_are_on_one_side(tmp_path, held_back):
    rows = [reply(row["question"], "Many.", system="Be brief.", reference="many") for row in sums(40)]
    rollbook(tmp_path, "import", write(tmp_path / "answers.jsonl", rows))
    freeze(tmp_path, "v2", 0.25)
    assert asked_in(tmp_path, "v2", "validation") == held_back
    assert not asked_in(tmp_path, "v2", "train") & held_back


@pytest.mark.parametrize("format", ["messages", "prompt-completion", "sharegpt"])
def test_a_validation_file_plays_its_own_tasks_with_their_columns(db, tmp_path, format):
    run_file(tmp_path, write(tmp_path / "all.jsonl", sums(20)), "--attempts", 2)
    freeze(tmp_path, "v1", 0.4, "--format", format)
    rollbook(tmp_path, "datasets", "v1", "-o", "v1")
    origins = read_jsonl(tmp_path / "v1/provenance.jsonl")
    expected = {origin["task_key"] for origin in origins if origin["file"] == "validation.jsonl"}
    first = {each.task_key: (each.task, each.reference, each.meta["task"]) for each in find_episodes(db)}
    rollbook(tmp_path, "delete", "--run", 1, "--yes")
    done = run_file(tmp_path, shutil.copy(tmp_path / "v1/validation.jsonl", tmp_path / "exam.jsonl"))
    assert "the validation file of the dataset v1" in done.stderr
    assert sorted(keys(db)) == sorted(expected)
    assert all(
        first[each.task_key] == (each.task, each.reference, each.meta["task"]) for each in find_episodes(db)
    )


def test_a_redacted_validation_file_plays_the_redacted_words_as_the_same_tasks(db, tmp_path):
    rows = [reply(f"Write to anna{n}@acme.org about order {n}.", task_id=n) for n in range(20)]
    rollbook(tmp_path, "import", write(tmp_path / "mail.jsonl", rows))
    freeze(tmp_path, "v1", 0.4, "--redact")
    held_back = asked_in(tmp_path, "v1", "validation")
    rollbook(tmp_path, "run", "v1/validation.jsonl")
    asked = {each.steps[0].observation["task"][0]["content"] for each in find_episodes(db, "run:2")}
    assert asked == held_back and "acme" not in str(asked)
    assert set(keys(db, "run:2")) < set(keys(db, "run:1"))


def test_best_of_and_balance_count_a_task_once_under_all_its_names(tmp_path):
    run_file(tmp_path, write(tmp_path / "all.jsonl", sums(4)))
    run_file(tmp_path, write(tmp_path / "easy.jsonl", sums(1)), "--attempts", 9)
    for option in (("--per-instance", 1), ("--balance",)):
        rollbook(tmp_path, "export", "--where", "", *option, "-o", "out.jsonl")
        assert len(read_jsonl(tmp_path / "out.jsonl")) == 4
