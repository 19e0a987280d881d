"""Which episodes are one task, however they came in."""

import gzip
import json
import random

import pytest

from rollbook import Book
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records.identity import question_of
from support.chats import turns
from support.models import scripted_model
from support.questions import keys, reply, run_file, sums, tasks, write
from support.tools import play, read_jsonl, rollbook

PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@pytest.fixture
def book(db):
    with Book(db.path) as opened:
        yield opened


@pytest.fixture
def imported(book, tmp_path):
    def import_rows(file, rows, **options):
        return book.import_file(write(tmp_path / file, rows), **options)

    return import_rows


def numbered(subject, **columns):
    return [reply(f"{subject} {n}?", task_id=n, **columns) for n in range(8)]


def test_two_files_that_number_their_tasks_alike_share_none(db, tmp_path, book, imported):
    imported("maths.jsonl", numbered("Sum", model="a", reward=1, success=True))
    imported("geography.jsonl", numbered("Capital", model="b", reward=0, success=False))
    assert len(tasks(db)) == 16
    assert book.export(tmp_path / "best.jsonl", "", per_instance=1).rows == 16
    assert [episode.instance for episode in find_episodes(db)] == list("01234567" * 2)
    assert book.stats()[0]["tasks"] == 16
    with db.read() as connection:
        assert not connection.exec_driver_sql("SELECT 1 FROM match").first()
    with pytest.raises(RollbookError, match="task"):
        book.compare("policy:a", "policy:b")


def test_each_file_of_a_folder_is_a_source(db, tmp_path, book):
    write(tmp_path / "all/maths.jsonl", numbered("Sum"))
    write(tmp_path / "all/geography.jsonl", numbered("Capital"))
    book.import_file(tmp_path / "all")
    assert len(tasks(db)) == 16


def test_a_run_an_import_and_an_added_row_meet(db, tmp_path, book, imported):
    questions = sums(4)
    run_file(tmp_path, write(tmp_path / "sums.jsonl", questions))
    run_file(
        tmp_path, write(tmp_path / "renamed.jsonl", [row | {"id": f"s{row['answer']}"} for row in questions])
    )
    spaced = [row | {"question": f" {row['question'].replace(' ', '  ')}\n"} for row in questions]
    imported(
        "answers.jsonl",
        [row | {"response": "4", "question_id": 9 - n} for n, row in enumerate(spaced)],
        name="x",
    )
    book.add(reply(row["question"], reference=f"{row['answer']}.0") for row in questions)
    assert tasks(db) == [[n, n + 4, n + 8, n + 12] for n in range(4)]
    assert book.compare("run:1", "run:2")["tasks"] == 4


def test_options_count_whether_they_are_a_column_or_in_the_prompt(db, tmp_path, imported):
    row = {"question": "Which is red?", "choices": ["Blood", "Grass"], "answer": "A"}
    rollbook(tmp_path, "run", write(tmp_path / "quiz.jsonl", [row, row | {"choices": ["Mars", "Sky"]}]))
    imported("a.jsonl", [row | {"response": "A"}])
    imported("b.jsonl", [reply("Which is red?\nA) Mars\nB) Sky", reference="A")])
    assert tasks(db) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("other", "same_question"),
    [
        (reply("Why?", reference="b"), True),
        (reply("Why?", reference="a", scenario="It rains."), True),
        (reply("Why?", reference="a", system="Be brief."), True),
        ({"prompt": turns("How?", "So.", "Why?"), "completion": "Yes.", "reference": "a"}, True),
        (reply("Why?", reference="a", images=[PIXEL]), False),
        (reply("Why not?", reference="a"), False),
    ],
)
def test_any_other_opening_or_hidden_input_is_another_task(db, imported, other, same_question):
    imported("a.jsonl", [reply("Why?", reference="a"), reply("Why?", "No.", reference="a", latency=3)])
    imported("b.jsonl", [other])
    assert tasks(db) == [[0, 1], [2]]
    assert (len(set(map(question_of, keys(db)))) == 1) == same_question


def test_an_accent_is_the_same_however_it_is_encoded(db, imported):
    imported("a.jsonl", [reply("O\u00f9 ?"), reply("Ou\u0300 ?"), reply("Ou ?")])
    assert tasks(db) == [[0, 1], [2]]


def test_a_greeting_is_no_part_of_the_opening(db, imported):
    greeted = [
        [{"role": "assistant", "content": hello}, *turns(asked, "Yes.")]
        for hello, asked in ("1a", "2a", "1b")
    ]
    imported("a.jsonl", [{"messages": each} for each in greeted])
    assert tasks(db) == [[0, 1], [2]]


def test_a_policys_system_prompt_does_not_count(db, tmp_path):
    write(tmp_path / "sums.jsonl", sums(2))
    with scripted_model(lambda request: "0") as model:
        rollbook(tmp_path, "run", "sums.jsonl", "--policy", "llm:m", "--base-url", model.url)
        (tmp_path / "stern.toml").write_text('instructions = "Be stern."')
        rollbook(
            tmp_path,
            "run",
            "sums.jsonl",
            "--policy",
            "llm:m",
            "--base-url",
            model.url,
            "--profile",
            "stern.toml",
        )
    assert [said["role"] for said in model.requests[-1]["messages"]] == ["system", "user"]
    assert sorted(keys(db, "run:1")) == sorted(keys(db, "run:2"))


def test_ids_decide_within_a_file_and_when_it_grows(db, imported):
    rows = [reply("Hi, a refund", task_id=0), reply("Hello, a refund", task_id=0), reply("A seat", task_id=1)]
    imported("a.jsonl", rows)
    imported("a.jsonl", [*rows, reply("A refund, please", task_id=0)])
    imported("b.jsonl", [reply("Good day, a refund", task_id=0)])
    assert tasks(db) == [[0, 1, 3], [2], [4]]


def test_a_name_makes_one_source_of_several_files(db, imported):
    imported("a.jsonl", [reply("Hi, a refund", task_id=0)], name="support")
    imported("b.jsonl", [reply("A refund, please", task_id=0)], name="support")
    imported("c.jsonl", [reply("Good day, a refund", task_id=0)], name="sales")
    assert tasks(db) == [[0, 1], [2]]


def test_a_deleted_import_leaves_its_name_free(db, tmp_path, imported):
    imported("a.jsonl", numbered("Sum"), name="quiz")
    before = keys(db)
    rollbook(tmp_path, "delete", "--run", 1, "--yes")
    imported("b.jsonl", numbered("Capital"), name="quiz")
    assert len(set(keys(db)) - set(before)) == 8


@pytest.mark.parametrize(("name", "count"), [(None, 6), ("quiz", 3)])
def test_bare_scores_pair_only_under_one_name(db, imported, name, count):
    fields = {"prompt": "item", "response": "model", "task": "item"}
    for model in "ab":
        imported(
            f"{model}.jsonl",
            [{"item": n, "model": model, "score": 1} for n in range(3)],
            fields=fields,
            name=name,
        )
    assert len(tasks(db)) == count


@pytest.mark.parametrize("seed", range(5))
def test_two_models_files_pair_in_any_order(db, imported, seed):
    """Tasks 0 to 2 have one opening, and tasks 3 to 5 have three each."""
    for model in "ab":
        rows = [
            reply(
                "Guess the word." if task < 3 else f"Wording {n} of {task}", str(n), task_id=task, model=model
            )
            for task in range(6)
            for n in range(3)
        ]
        imported(f"{model}.jsonl", random.Random(f"{seed}{model}").sample(rows, len(rows)))
    pairs = {(episode.task, episode.task_key) for episode in find_episodes(db)}
    assert len(pairs) == len({key for _, key in pairs}) == 6


@pytest.mark.parametrize("column", ["answer", "secret", "word", "id"])
def test_five_games_with_one_opening_are_five_tasks(db, tmp_path, column):
    rows = [
        {"prompt": "Guess the word.", column: word} for word in ("story", "thing", "water", "voice", "sleep")
    ]
    for name, order in (("a.jsonl", rows), ("b.jsonl", rows[::-1])):
        rollbook(tmp_path, "run", write(tmp_path / name, order), "--grader", "none")
    assert tasks(db) == [[n, 9 - n] for n in range(5)]


def test_a_repeated_row_is_one_task(db, tmp_path):
    done = run_file(tmp_path, write(tmp_path / "sums.jsonl", sums(2) * 2))
    assert tasks(db) == [[0, 2], [1, 3]]
    assert "of 2 tasks" in done.stderr


def trial(task, instruction, opening, model):
    info = {"task": {"instruction": instruction, "actions": [], "outputs": []}}
    return {"task_id": task, "reward": 1, "info": info, "traj": turns(opening, "Done."), "model": model}


def test_tau_bench_goes_by_what_the_user_was_told(db, imported):
    crashed = {"task_id": 0, "reward": 0, "info": {"error": "Timeout"}, "traj": []}
    imported("airline-a.jsonl", [crashed, trial(0, "Book a flight.", "Hi!", "a")])
    imported("airline-b.jsonl", [trial(0, "Book a flight.", "Hello.", "b")])
    imported("retail-a.jsonl", [trial(0, "Return a lamp.", "Hi!", "a")])
    assert tasks(db) == [[0, 1, 2], [3]]


def test_the_airline_sample_in_two_files_has_fifty_tasks(db, imported, samples):
    trials = json.loads(gzip.decompress((samples / "agents/tau-bench-gpt-4o-airline.json.gz").read_bytes()))
    for half in (0, 1):
        imported(f"{half}.jsonl", [each for each in trials if each["trial"] % 2 == half])
    assert [len(tries) for tries in tasks(db)] == [4] * 50


def test_the_wordle_sample_has_five_tasks(db, book, samples):
    book.import_file(samples / "verifiers/wordle.jsonl")
    assert [len(tries) for tries in tasks(db)] == [3] * 5


def test_both_seats_of_a_duel_have_one_task(db):
    play(db, "code-duel", episodes=2)
    assert tasks(db) == [[0, 1], [2, 3]]


@pytest.fixture
def mixed(db, tmp_path, book, imported):
    """An export of every kind of task."""
    play(db, episodes=3, attempts=2)
    run_file(tmp_path, write(tmp_path / "sums.jsonl", sums(2)), "--attempts", 2)
    imported("maths.jsonl", numbered("Sum"))
    imported("geography.jsonl", numbered("Capital"))
    imported("support.jsonl", [reply("Hi, a refund", task_id=0), reply("Hello, a refund", task_id=0)])
    imported("pairs.jsonl", [{"prompt": "Why?", "chosen": "So.", "rejected": "No."}])
    book.export(tmp_path / "all.jsonl", "", format="rollbook")
    return read_jsonl(tmp_path / "all.jsonl")


@pytest.mark.parametrize("has_keys", [True, False], ids=["this release", "0.2.0"])
def test_an_export_keeps_its_tasks_in_another_database(db, tmp_path, mixed, has_keys):
    rows = [{name: row[name] for name in row if has_keys or name != "task_key"} for row in mixed]
    with Book(tmp_path / "other.db") as other:
        other.import_file(write(tmp_path / "again.jsonl", rows))
        assert [episode.task_key for episode in other.find()] == keys(db)


def test_an_edited_key_is_refused(mixed, imported):
    with pytest.raises(RollbookError, match="'task_key' must be as Rollbook wrote it"):
        imported("edited.jsonl", [mixed[0] | {"task_key": "mine"}])


def test_a_changed_copy_of_an_episode_is_another_task(db, book):
    [first] = book.add([reply("Why?", reference="a")])
    book.add([book.get(first), book.get(first).model_copy(update={"reference": "b"})])
    assert tasks(db) == [[0, 1], [2]]
