"""The manual's two rounds, with the real SmolLM2, TRL and `transformers serve`, and a scripted teacher."""

import shlex

import pytest
from test_docs import blocks

from rollbook import Book
from rollbook.backend.envs.shop.world import GOODS
from support.models import scripted_model
from support.rounds import write_tasks
from support.tools import ROOT, rollbook

SHORT = "--seeds 1 --epochs 1 --batch-size 1 --learning-rate 1e-3 --sampling max_tokens=16"


def tasks():
    """A label has a form that the base cannot know. Sums stay hard, so that the student has losses."""
    for n, good in enumerate(GOODS):
        for size in ("box", "crate"):
            question = f"Write the label for a {size} of {good}."
            yield {
                "id": f"{size}-{good}",
                "question": question,
                "answer": f"shelf {good} {size}",
                "kind": "label",
            }
        if n % 3 == 0:
            question = f"What is {317 + 41 * n} times {23 + n}?"
            yield {"id": f"sum-{n}", "question": question, "answer": (317 + 41 * n) * (23 + n), "kind": "sum"}


def test_the_docs_two_rounds_raise_held_out_success_with_no_script(tmp_path):
    pytest.importorskip("trl")
    write_tasks(tmp_path / "tasks.csv", tasks())
    answers = {task["question"]: str(task["answer"]) for task in tasks()}
    with scripted_model(lambda request: answers[request["messages"][0]["content"]]) as teacher:
        commands = "".join(blocks(ROOT / "docs" / "rounds.md", "sh")).replace(
            "https://teacher.example/v1", teacher.url
        )
        for line in commands.replace("--seeds 3", SHORT).replace("--attempts 3", "").splitlines():
            program, *words = shlex.split(line)
            assert program == "rollbook"
            grading = ["--grader", "exact", "--retries", "0"] if words[0] == "run" else []
            said = rollbook(tmp_path, *words, *grading).stdout

    with Book(tmp_path / "rollbook.db") as book:
        rounds = {each["model"]: each["sides"]["held-out"] for each in book.models("student")["rounds"]}
        assert list(rounds) == ["student-base@1", "student@1", "student@2"]
        base, first, second = rounds.values()
        assert base["high"] < min(first["success_rate"], second["success_rate"])
        assert base["tasks"] == second["tasks"] == book.count(second["filter"]) > 5
        assert book.count("dataset:best@2 -dataset:best@1") == book.count("branch:takeover") > 0
        assert not book.count("dataset:best@1,best@2 split:held-out")
    assert f"best@2      {second['success_rate']:.1%}" in said
