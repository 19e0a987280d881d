import json

import pytest

from rollbook import Book
from rollbook.backend.analysis.comparison import compare
from rollbook.backend.models import evaluations
from rollbook.backend.models.saved import get_model
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.errors import RollbookError
from support.models import scripted_model
from support.rounds import KINDS, task_rows, write_tasks
from support.tools import rollbook

ROWS = list(task_rows(30))


def knowing(rows):
    answers = {row["question"]: row["answer"] for row in rows}
    return lambda request: str(answers.get(request["messages"][-1]["content"], -1))


@pytest.fixture
def trained(db, tmp_path):
    """The student has learnt its 18 tasks by heart, and solves 2 of the 8 held-out ones. The base solves 6 of those."""
    write_tasks(tmp_path / "all.csv", ROWS)
    rollbook(tmp_path, "holdout", write_tasks(tmp_path / "test.csv", ROWS[22:]))
    with (
        scripted_model(knowing(ROWS[:18] + ROWS[24:])) as base,
        scripted_model(knowing(ROWS[:18] + ROWS[22:24])) as student,
    ):
        rollbook(tmp_path, "models", "base", "--base-url", base.url)
        rollbook(tmp_path, "run", "all.csv", "--policy", "llm:base")
        rollbook(tmp_path, "export", "--where", "success:true", "--freeze", "best")
        rollbook(tmp_path, "models", "student", "--base-url", student.url, "--trained-on", "best")
        yield rollbook(tmp_path, "run", "all.csv", "--policy", "llm:student")


def test_the_held_out_figure_leads_wherever_it_is_scored(trained, tmp_path):
    fair = "llm:student@1 solves 25.0% (", ") of 8 held-out tasks. It was trained on 18 of the 30 tasks"
    for said in (
        trained,
        *(rollbook(tmp_path, *command) for command in (["stats", "--by", "policy"], ["ratings"])),
    ):
        assert all(part in said.stderr for part in fair)
    table = rollbook(tmp_path, "stats", "--by", "policy").stdout
    assert table.index("25.0% of 8 held-out") < table.index("66.7%")
    base, student = json.loads(rollbook(tmp_path, "stats", "--by", "policy", "--json").stdout)
    assert (base["seen_in_training"], base["unseen"]["success_rate"], student["seen_in_training"]) == (
        0,
        0.75,
        18,
    )
    assert (student["unseen"]["kind"], student["unseen"]["success_rate"]) == ("held-out", 0.25)
    assert "is no test of it" in rollbook(tmp_path, "stats", "run:2 seen:true").stderr
    assert "trained on" not in rollbook(tmp_path, "stats", "run:2 split:held-out").stderr


def test_a_comparison_names_its_tasks_groups_them_and_knows_what_was_seen(db, trained, tmp_path):
    found = json.loads(
        rollbook(tmp_path, "compare", "policy:base", "policy:student", "--by", "kind", "--json").stdout
    )
    assert (sorted(found["better_tasks"]), sorted(found["worse_tasks"])) == (
        ["t22", "t23"],
        [f"t{n}" for n in range(24, 30)],
    )
    assert (
        found["tasks"],
        found["seen_in_training"],
        found["unseen"]["tasks"],
        found["unseen"]["difference"],
    ) == (30, 18, 8, -0.5)
    for group in found["groups"]:
        kind = f"meta.task.kind:{group.pop('group')}"
        alone = json.loads(rollbook(tmp_path, "compare", f"run:1 {kind}", f"run:2 {kind}", "--json").stdout)
        assert group.items() <= alone.items()
    assert len(found["groups"]) == len(KINDS)
    assert rollbook(tmp_path, "compare", "run:1", "run:2").stdout.startswith("On 8 held-out tasks: ")
    assert "were trained on" in rollbook(tmp_path, "compare", "run:1", "run:2 seen:true").stdout
    assert (
        "Did you mean 'kind'?"
        in rollbook(tmp_path, "compare", "run:1", "run:2", "--by", "knid", code=1).stderr
    )
    with Book(db.path) as book:
        assert book.compare("run:1", "run:2", "kind")["worse_tasks"] == found["worse_tasks"]


def test_each_side_of_an_evaluation_opens_what_it_counts_and_a_job_finds_the_same(db, trained):
    model = get_model(db, "student")
    found = evaluations.evaluations(db, model)
    assert {side: stats["tasks"] for side, stats in found["sides"].items()} == {
        "held-out": 8,
        "other": 4,
        "trained-on": 18,
    }
    for stats in [*found["sides"].values(), *found["runs"][0]["sides"].values()]:
        assert count_episodes(db, stats["filter"]) == stats["episodes"]
    assert evaluations.Counting(db, "student", [model]).run().result["evaluations"] == {"student@1": found}


def test_a_trained_task_in_other_words_is_seen_and_a_run_under_another_name_counts(db, trained, tmp_path):
    wrapped = [row | {"question": f"Solve step by step. {row['question']}"} for row in ROWS[10:22]]
    run = [
        "run",
        write_tasks(tmp_path / "wrapped.csv", wrapped),
        "--policy",
        "llm:student",
        "--policy-name",
        "mine",
    ]
    assert "It was trained on 8 of the 12 tasks" in rollbook(tmp_path, *run).stderr
    latest = evaluations.evaluations(db, get_model(db, "student"))["runs"][0]
    assert (latest["run"], latest["sides"]["trained-on"]["tasks"]) == (3, 8)


def test_an_export_says_when_a_name_passes_over_earlier_versions(trained, tmp_path):
    rollbook(tmp_path, "models", "base", "--price", "1,1")
    said = rollbook(tmp_path, "export", "--where", "policy:base", "--check", code=1).stderr
    assert (
        "policy:base means llm:base@2. Its other versions have 30 episodes, which policy:llm:base@* includes"
        in said
    )
    assert (
        "The saved model is llm:base"
        in rollbook(tmp_path, "run", "all.csv", "--policy", "base", code=1).stderr
    )


def test_a_comparison_says_when_a_name_passes_over_earlier_versions(db, trained, tmp_path):
    rollbook(tmp_path, "models", "base", "--price", "1,1")
    with pytest.raises(RollbookError, match="policy:base means llm:base@2"):
        compare(db, "policy:base", "policy:student")


def test_what_was_seen_stays_known_after_a_later_hold_out_or_a_deletion(db, trained, tmp_path):
    rollbook(tmp_path, "holdout", write_tasks(tmp_path / "late.csv", ROWS[:5]))
    assert evaluations.evaluations(db, get_model(db, "student"))["sides"]["held-out"]["tasks"] == 8
    rollbook(tmp_path, "datasets", "best", "--delete", "--yes")
    rollbook(tmp_path, "models", "student", "--price", "1,1")
    assert get_model(db, "student").trained_on == "best@1"
    rollbook(tmp_path, "models", "student", "--delete")
    assert count_episodes(db, "seen:true") == 18
