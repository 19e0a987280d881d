import json

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.exporting import frozen, versions
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.episodes import count_episodes, delete_episodes, find_episodes
from rollbook.db import datasets, judgements
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement
from support import trees
from support.chats import answer, chat, user
from support.exports import store_with_rivals
from support.models import scripted_model
from support.rounds import teacher, write_tasks
from support.templates import needs
from support.tools import read_jsonl, rollbook


@pytest.fixture
def played(db, tmp_path):
    with scripted_model(teacher) as model:
        player = ["--policy", "llm:any", "--base-url", model.url, "--attempts", 2]
        rollbook(tmp_path, "run", write_tasks(tmp_path / "sums.csv", 30), *player)


def printed(folder, *arguments):
    return json.loads(rollbook(folder, "datasets", *arguments, "--json").stdout)


def tasks_in(db, where):
    return len({episode.task_key for episode in find_episodes(db, where)})


def test_a_name_in_use_gets_a_version_and_each_count_of_a_diff_has_its_filter(db, tmp_path, played):
    rollbook(tmp_path, "export", "--where", "success:true -meta.task.kind:minus", "--freeze", "best")
    said = rollbook(
        tmp_path, "export", "--where", "-meta.task.kind:plus", "--top", 25, "--freeze", "best"
    ).stdout
    assert "as best@2" in said
    diff = printed(tmp_path, "best", "--diff", "best@1")
    assert diff == printed(tmp_path, "best")["diff"] and diff["rows"] == 25
    assert diff["recipe"]["top"] == {"from": None, "to": 25} and set(diff["recipe"]) == {"top", "where"}
    found = versions.difference(db, datasets.find(db, "best"), datasets.find(db, "best@1"))
    for what in ("added_tasks", "removed_tasks", "added_episodes", "removed_episodes"):
        assert 0 < diff[what] == (tasks_in if "tasks" in what else count_episodes)(db, found.filter(what))
    backwards = printed(tmp_path, "best@1", "--diff", "best")
    assert (backwards["added_tasks"], backwards["removed_episodes"]) == (
        diff["removed_tasks"],
        diff["added_episodes"],
    )
    with Book(db.path) as book:
        assert (book.datasets("best", diff="best@1"), book.datasets()) == (diff, printed(tmp_path))


def test_what_it_holds_is_what_its_filters_and_its_provenance_find(db, tmp_path, played):
    rollbook(tmp_path, "export", "--where", "", "--freeze", "all", "--validation", 0.3)
    rollbook(tmp_path, "export", "--where", "", "--freeze", "later", "--validation", 0.6)
    rollbook(tmp_path, "datasets", "all", "-o", "all")
    about, origins = printed(tmp_path, "all"), read_jsonl(tmp_path / "all" / "provenance.jsonl")
    for split, size in about["splits"].items():
        found = {(str(each.id), each.task) for each in find_episodes(db, f"dataset:all split:{split}")}
        assert found == {
            (each["episodes"][0], each["task"]) for each in origins if each["file"].startswith(split)
        }
        assert (size["episodes"], size["tasks"]) == (len(found), len({task for _, task in found}))
    assert about["mix"] == {
        "kind": [{"value": kind, "tasks": 10, "episodes": 20} for kind in ("minus", "plus", "times")]
    }
    assert about["sources"] == [{"env": "sums", "policy": "llm:any", "tasks": 30, "episodes": 60}]
    for each in about["lengths"]:
        assert each["episodes"] == count_episodes(db, f"dataset:all tokens:{each['least']}..{each['most']}")
    delete_episodes(db, "attempt:1")
    assert printed(tmp_path, "all") == about | {"deleted_episodes": 30}


def test_a_deleted_version_keeps_its_number(db, tmp_path):
    store_with_rivals(db, ("a", "Name a colour", "blue"))
    for _ in range(2):
        rollbook(tmp_path, "export", "--freeze", "best")
    assert (
        "has 2 versions. Name one"
        in rollbook(tmp_path, "datasets", "best", "--delete", "--yes", code=1).stderr
    )
    rollbook(tmp_path, "datasets", "best@2", "--delete", "--yes")
    assert printed(tmp_path, "best")["version"] == 1
    assert "as best@3" in rollbook(tmp_path, "export", "--freeze", "best").stdout
    assert "'best@2': it was deleted" in rollbook(tmp_path, "ls", "dataset:best@2", code=1).stderr
    assert "Its name has: best@3, best@1" in rollbook(tmp_path, "datasets", "best@7", code=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "datasets bets",
        "datasets best --diff bets",
        "ls dataset:bets",
        "stats -task-in:bets",
        "export --where dataset:bets --check",
        "run --dataset bets --split validation",
        "models student --base-url http://127.0.0.1:9/v1 --trained-on bets",
    ],
)
def test_a_missing_dataset_is_named_wherever_it_is_asked_for(db, tmp_path, command):
    store_with_rivals(db, ("a", "Name a colour", "blue"))
    rollbook(tmp_path, "export", "--freeze", "best")
    assert (
        "There is no frozen dataset 'bets'. Did you mean 'best'?"
        in rollbook(tmp_path, *command.split(), code=1).stderr
    )


def test_exclude_covers_every_version_of_a_name(db, tmp_path):
    store_with_rivals(db, *((task, f"Name a {task}", "This.") for task in ("colour", "fruit", "tree")))
    for task in ("colour", "fruit"):
        rollbook(tmp_path, "export", "--where", f"instance:{task}", "--freeze", "test")
    assert "Would write 1 row" in rollbook(tmp_path, "export", "--exclude", "test", "--check").stdout
    assert "Would write 2 rows" in rollbook(tmp_path, "export", "--exclude", "test@1", "--check").stdout


@pytest.mark.parametrize("name", ["openai", "axolotl", "prompt-completion", "tokens", "sharegpt", "episodes"])
def test_another_format_later_equals_that_format_at_the_time(db, tmp_path, name):
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-confused", "--episodes", 20)
    trees.add_handoff(db, success=True)
    key = "sk-proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6kL9n"
    [marked] = add_episodes(
        db,
        [chat(user(f"Use {key}"), answer("One"), user("And?"), answer("Two"), user("So?"), answer("Three"))],
    )
    judgements.append(db, Judgement(kind="mark", value="skip", step=1, reviewer="me"), ids=[marked])
    options = {"where": "", "mask": ["failed-calls"], "system_prompt": "Be brief."}
    frozen.freeze(db, "kept", ExportOptions(format="openai", **options), 0.3)
    frozen.freeze(db, "direct", ExportOptions(format=name, **needs(name), **options), 0.3)
    assert key.encode() not in b"".join(datasets.pieces(db, datasets.find(db, "kept"), "kept/conversations"))
    delete_episodes(db, "")
    frozen.save(db, "kept", tmp_path / "later", format=name, **needs(name))
    frozen.save(db, "direct", tmp_path / "then")
    assert sorted(path.name for path in (tmp_path / "later").iterdir()) == sorted(
        path.name for path in (tmp_path / "then").iterdir()
    )
    for file in ("train.jsonl", "validation.jsonl", "provenance.jsonl"):
        assert (tmp_path / "later" / file).read_bytes() == (tmp_path / "then" / file).read_bytes()


@pytest.mark.parametrize("name", ["dpo", "kto"])
def test_bad_examples_are_not_written_as_good_ones(db, tmp_path, name):
    store_with_rivals(db, ("a", "Name a colour", "blue"))
    frozen.freeze(db, "both", ExportOptions(format=name))
    report = frozen.save(db, "both", tmp_path / "sft", format="messages")
    assert [row["messages"][-1]["content"] for row in read_jsonl(tmp_path / "sft" / "train.jsonl")] == [
        "blue"
    ]
    assert list(report.left_out.values()) == [1]


def test_pairs_are_not_made_later(db, tmp_path):
    store_with_rivals(db, ("a", "Name a colour", "blue"))
    frozen.freeze(db, "wins", ExportOptions())
    with pytest.raises(RollbookError, match="Export those of dataset:wins@1"):
        frozen.save(db, "wins", tmp_path / "pairs", format="dpo")
