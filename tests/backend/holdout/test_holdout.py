import json
import random
import re

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.holdout import marking
from rollbook.backend.holdout.guard import HELD, NEAR_COPY
from rollbook.db.episodes.queries import count_episodes, find_episodes
from support import trees
from support.exports import store_with_rivals, written
from support.models import scripted_model
from support.rounds import questions_in, task_rows, teacher, write_tasks
from support.tools import play, read_jsonl, rollbook


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def chat_row(question, said="It is 1.", before=()):
    return {
        "messages": [*before, {"role": "user", "content": question}, {"role": "assistant", "content": said}]
    }


def exported(folder, *options, code=0):
    done = rollbook(folder, "export", "--where", "", "-o", "out.jsonl", *options, code=code)
    return ((folder / "out.jsonl").read_text() if code == 0 else ""), done.stderr


def _as_file(chance, rows, path):
    """The same tasks under other column names, ids and file formats."""
    names = chance.choice([("question", "answer"), ("prompt", "target"), ("problem", "solution")])
    with_ids = chance.choice(["own", "renumbered", None])
    shown = [
        {names[0]: row["question"], names[1]: row["answer"]}
        | ({"id": row["id"] if with_ids == "own" else str(at)} if with_ids else {})
        for at, row in enumerate(rows)
    ]
    if chance.random() < 0.5:
        return write_tasks(path.with_suffix(".csv"), shown)
    return write_lines(path.with_suffix(".jsonl"), shown)


def _as_chats(chance, rows, path):
    """The same tasks as another tool would have logged them."""
    wording = chance.choice(["{}", "Solve it.\n{}\nBe brief.", "  {} ", "Please: {}"])
    before = chance.choice([[], [{"role": "system", "content": "You do sums."}]])
    case, with_ids = chance.choice([str, str.lower]), chance.random() < 0.5
    chats = [
        chat_row(case(wording.format(row["question"])), f"It is {row['answer']}.", before)
        | ({"task_id": f"n{at}"} if with_ids else {})
        for at, row in enumerate(rows)
    ]
    return write_lines(path.with_suffix(".jsonl"), chats)


@pytest.mark.parametrize("seed", range(8))
def test_no_held_out_task_ever_reaches_a_training_file(tmp_path, seed):
    chance, rows = random.Random(seed), list(task_rows(24))
    held, trained, book = set(), set(), Book(tmp_path / "rollbook.db")

    def numbers_in(path):
        return {int(each) for each in re.findall(r"(?i)what is (\d+) ", path.read_text())}

    def need_clean(path):
        assert not numbers_in(path) & held
        trained.update(numbers_in(path))

    def act(step, action):
        some, path = chance.sample(rows, chance.randint(4, len(rows))), tmp_path / f"file-{step}"
        if action == "run":
            player = ["--policy", "llm:any", "--base-url", model.url]
            rollbook(tmp_path, "run", _as_file(chance, some, path), *player)
        elif action == "hold out":
            rollbook(tmp_path, "holdout", _as_file(chance, some[:3], path))
            held.update(int(row["question"].split()[2]) for row in some[:3])
        elif action == "import":
            book.import_file(_as_chats(chance, some, path), name=chance.choice([None, "logs"]))
        elif action == "import an export":
            book.export(path, "", format=chance.choice(["rollbook", "openai"]), include_held_out=True)
            book.import_file(path)
        elif action == "export":
            book.export(path, "", top=chance.choice([None, 10]))
            need_clean(path)
        else:
            book.freeze("best", "", format=chance.choice(["messages", "sharegpt", "prompt-completion"]))
        for number, dataset in enumerate(book.datasets()):
            title, folder = f"best@{dataset['version']}", tmp_path / f"saved-{step}-{number}"
            book.save_dataset(title, folder / "again", format="openai")
            need_clean(folder / "again" / "train.jsonl")
            try:
                book.save_dataset(title, folder)
                need_clean(folder / "train.jsonl")
            except RollbookError as refusal:
                assert "held out since" in str(refusal)

    actions = ["run", "hold out", "import", "import an export", "export", "freeze"]
    with book, scripted_model(teacher) as model:
        book.import_file(_as_chats(chance, rows, tmp_path / "all"))
        for step, action in enumerate([*chance.sample(actions * 2, 12), "freeze"]):
            act(step, action)
    # The other tasks of the same template all stay.
    assert held and trained >= {int(row["question"].split()[2]) for row in rows} - held


@pytest.mark.parametrize("name", [name for name in WRITERS.names() if name != "rollbook"])
def test_every_format_leaves_it_out_unless_asked_by_name(db, name):
    store_with_rivals(db, ("a", "Name the secret colour of the sky", "blue"), ("b", "Name a fruit", "fig"))
    marking.hold_out(db, marking.tasks_of(db, "instance:a"))
    text, report = written(db, name)
    assert "secret colour" not in text and "fig" in text and report.left_out[HELD] == 2
    assert "blue" in written(db, name, include_held_out=True)[0]


def test_the_lossless_format_keeps_it_and_says_so(db):
    store_with_rivals(db, ("a", "Name a colour", "blue"))
    marking.hold_out(db, marking.tasks_of(db, ""))
    text, report = written(db, "rollbook")
    assert "blue" in text and any(HELD in warning for warning in report.warnings)


def test_the_parts_and_side_requests_of_a_try_go_with_it(db, tmp_path):
    tree = trees.add_tree(db, prompt="Refund the 3 lamps of order 7.", task="t1", success=True)
    trees.add(db, prompt="Where is order 9?", task="t2", success=True)
    [task] = marking.tasks_in_file(
        db, write_tasks(tmp_path / "t.csv", [{"question": "refund the 3 lamps of order 7"}])
    )
    marking.hold_out(db, [task])
    report = Export(db, "", "openai").check()
    assert (sorted(report.excluded.ids[NEAR_COPY]), report.written) == (tree, 1)


def test_repairs_and_their_probes_stay_out(db, tmp_path):
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-confused", "--episodes", 12)
    rollbook(tmp_path, "repair", "success:false", "--policy", "scripted-careful")
    repaired = [episode.task for episode in find_episodes(db, "branch:repair")]
    rollbook(tmp_path, "holdout", "--where", f"task:{repaired[0]} parent:none")
    report = Export(db, "branch:repair", "openai").check()
    assert (report.left_out, report.written) == ({HELD: 1}, len(repaired) - 1)


def test_games_are_held_out_by_a_filter(db, tmp_path):
    play(db, policy="optimal", episodes=30)
    rollbook(tmp_path, "holdout", "--where", "", "--share", 0.5)
    play(db, policy="noisy", episodes=30)
    held = count_episodes(db, "split:held-out policy:noisy")
    assert 5 < held == count_episodes(db, "split:held-out policy:optimal") < 25
    assert Export(db, "policy:noisy").check().left_out == {HELD: held}
    assert f"Left out {2 * held} episodes: {HELD}" in rollbook(tmp_path, "run-folder", "out").stderr


def test_a_question_in_an_example_or_a_later_turn_is_left_out(tmp_path):
    question = "How many legs do 4 spiders and 3 beetles have together?"
    rollbook(tmp_path, "holdout", write_tasks(tmp_path / "test.csv", [{"question": question, "answer": 50}]))
    earlier = chat_row("Say hello to me.", "Hello.")["messages"]
    system = [{"role": "system", "content": f"For example: {question} The answer is 50."}]
    chats = [
        chat_row(question, before=earlier),
        chat_row("Count sheep.", before=system),
        chat_row("Count goats."),
    ]
    rollbook(tmp_path, "import", write_lines(tmp_path / "chats.jsonl", chats))
    text, said = exported(tmp_path)
    assert "spiders" not in text and "goats" in text and f"Left out 2 episodes: {NEAR_COPY}" in said


@pytest.mark.parametrize(
    "reworded",
    [
        {"question": "Which team should read this? Think first.\n{}"},
        {"system": "Sort this message into billing or delivery.", "question": "{}"},
    ],
)
def test_another_instruction_does_not_free_a_held_out_item(tmp_path, reworded):
    said = [
        f"My {thing} {what}"
        for thing in ("lamp", "desk", "sofa")
        for what in ("came late", "cost double", "broke")
    ]
    first = {"question": "Sort this message into billing or delivery. Give one word.\nMessage: {}\nCategory:"}
    for name, wording in (("old.csv", first), ("new.csv", reworded)):
        rows = [
            {column: text.format(each) for column, text in wording.items()} | {"answer": "billing"}
            for each in said
        ]
        write_tasks(tmp_path / name, rows)
    held = int(rollbook(tmp_path, "holdout", "old.csv", "--share", 0.4).stdout.split()[2])
    rollbook(tmp_path, "run", "new.csv")
    text, report = exported(tmp_path)
    assert len(text.splitlines()) == 9 - held and f"{NEAR_COPY}. See" in report


def test_a_chat_with_another_name_that_reaches_the_same_answer_is_left_out(tmp_path):
    asked = "{} has {} apples and gives 3 away. How many are left?"
    rollbook(
        tmp_path,
        "holdout",
        write_tasks(tmp_path / "test.csv", [{"question": asked.format("Ola", 84), "answer": 81}]),
    )
    chats = [chat_row(asked.format("Ben", count), f"That leaves {count - 3}.") for count in (84, 85)]
    rollbook(tmp_path, "import", write_lines(tmp_path / "chats.jsonl", chats))
    text, _ = exported(tmp_path)
    assert "85" in text and "84" not in text


def test_a_share_takes_the_same_tasks_of_any_file_and_leaves_some_for_validation(db, tmp_path):
    rows = list(task_rows(200))
    said = rollbook(tmp_path, "holdout", write_tasks(tmp_path / "a.csv", rows), "--share", 0.2).stdout
    count = int(said.split()[2])
    again = rollbook(tmp_path, "holdout", write_tasks(tmp_path / "b.csv", rows[::-1]), "--share", 0.2).stdout
    assert 25 < count < 55 and again == f"Held out {count} of 200 tasks. {count} of them were already.\n"
    rollbook(
        tmp_path, "import", write_lines(tmp_path / "c.jsonl", [chat_row(row["question"]) for row in rows])
    )
    rollbook(tmp_path, "export", "--where", "", "--freeze", "all", "--validation", 0.1)
    sides = [count_episodes(db, f"split:{side}") for side in ("train", "validation", "held-out")]
    assert sum(sides) == 200 and sides[2] == count and sides[1] > 5


def test_each_side_is_played_and_near_copies_are_on_neither(db, tmp_path):
    rows = list(task_rows(6))
    path = write_tasks(
        tmp_path / "all.csv", [*rows, rows[0] | {"id": "copy", "question": "what is 100 plus 2"}]
    )
    assert (
        "No task of all is held out" in rollbook(tmp_path, "run", path, "--split", "held-out", code=1).stderr
    )
    rollbook(tmp_path, "holdout", write_tasks(tmp_path / "test.csv", rows[:2]))
    assert "on neither side: 1" in rollbook(tmp_path, "run", path, "--split", "train", "--episodes", 3).stderr
    rollbook(tmp_path, "run", path, "--split", "held-out")
    assert [[each.task for each in find_episodes(db, f"run:{run}")] for run in (1, 2)] == [
        ["t2", "t3", "t4"],
        ["t0", "t1"],
    ]
    assert (
        "'t0' is not on the side"
        in rollbook(tmp_path, "run", path, "--split", "train", "--task", "t0", code=1).stderr
    )
    assert "Every task of test" in rollbook(tmp_path, "run", "test.csv", "--split", "train", code=1).stderr
    assert "needs a task file" in rollbook(tmp_path, "run", "blackjack", "--split", "train", code=2).stderr


@pytest.mark.parametrize("wording", ["{}", "Think first. {}"])
def test_holding_out_what_a_dataset_trained_on_says_so_and_guards_its_files(tmp_path, wording):
    rows = list(task_rows(5))
    chats = [chat_row(wording.format(row["question"])) for row in rows]
    rollbook(tmp_path, "import", write_lines(tmp_path / "chats.jsonl", chats))
    rollbook(tmp_path, "export", "--where", "", "--freeze", "best")
    done = rollbook(tmp_path, "holdout", write_tasks(tmp_path / "test.csv", rows[:2]))
    assert "The dataset best@1 already trains on 2 of the held-out tasks" in done.stderr
    assert (
        "trains on 2 tasks that you have held out"
        in rollbook(tmp_path, "datasets", "best", "-o", "a", code=1).stderr
    )
    assert not (tmp_path / "a").exists()
    rollbook(tmp_path, "datasets", "best", "-o", "a", "--include-held-out")
    rollbook(tmp_path, "datasets", "best", "-o", "b", "--format", "messages")
    assert [len(questions_in(tmp_path / each / "train.jsonl")) for each in "ab"] == [5, 3]
    assert "No longer held out: 2 tasks" in rollbook(tmp_path, "holdout", "test.csv", "--clear").stdout
    rollbook(tmp_path, "datasets", "best", "-o", "c")
    assert len(read_jsonl(tmp_path / "c" / "train.jsonl")) == 5


def test_a_task_that_is_held_out_during_an_export_stops_it(db, tmp_path):
    store_with_rivals(db, ("a", "Name a colour", "blue"), ("b", "Name a fruit", "fig"))
    rows = Export(db, "").rows()
    next(rows)
    marking.hold_out(db, marking.tasks_of(db, "instance:b"))
    with pytest.raises(RollbookError, match="changed during the export"):
        list(rows)


def test_a_dataset_that_was_asked_to_hold_them_is_saved(db, tmp_path):
    store_with_rivals(db, ("a", "Name a colour", "blue"))
    marking.hold_out(db, marking.tasks_of(db, ""))
    rollbook(tmp_path, "export", "--freeze", "all", "--include-held-out")
    frozen.save(db, "all", tmp_path / "all")
    assert "blue" in (tmp_path / "all" / "train.jsonl").read_text()


@pytest.mark.parametrize(
    ("arguments", "message", "code"),
    [
        (
            ["t.csv", "--share", 0.001],
            "A share of 0.1% takes none of 5 tasks, so nothing was changed. Raise",
            1,
        ),
        (["t.csv", "--share", 0.9999], "takes all of 5 tasks", 1),
        (["t.csv", "--share", 0], "more than 0 and at most 1", 1),
        (["t.csv", "--share", 20], "as in 0.2", 1),
        (["--share", 0.2], "Name their file", 2),
        (["t.csv", "--where", ""], "either a task file or --where", 2),
        (["--where", "run:9"], "No episode matches 'run:9'", 1),
        (["missing.csv"], "missing.csv", 1),
    ],
)
def test_what_would_hold_out_nothing_is_refused(tmp_path, arguments, message, code):
    write_tasks(tmp_path / "t.csv", 5)
    assert message in rollbook(tmp_path, "holdout", *arguments, code=code).stderr
    assert "No task is held out" in rollbook(tmp_path, "holdout").stderr
