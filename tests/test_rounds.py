import json
import shlex

from rollbook import Book
from support.models import scripted_model
from support.rounds import questions_in, student, teacher, write_tasks
from support.tools import rollbook

TRAINED_ELSEWHERE = """
models teacher --base-url {teacher} --model large --price 3,15
holdout tasks.csv --share 0.2
run tasks.csv --split train --policy llm:teacher --attempts 3 --budget 20
export --where "policy:teacher success:true" --top 500 --freeze best
datasets best -o round-1
models student --base-url {student} --model round-1 --trained-on best
run tasks.csv --policy llm:student
run --where "policy:student success:false split:train" --policy llm:teacher --attempts 4
export --where "policy:teacher success:true" --top 1000 --freeze best
datasets best --diff best@1
datasets best -o round-2
models student --model round-2 --trained-on best
run tasks.csv --split held-out --policy llm:student
compare policy:student@1 policy:student@2 --by kind
models student
"""


def test_two_rounds_with_a_model_that_is_trained_elsewhere_take_no_script(tmp_path):
    write_tasks(tmp_path / "tasks.csv", 120)
    said = []
    with scripted_model(teacher) as large, scripted_model(student(tmp_path)) as small:
        for line in TRAINED_ELSEWHERE.format(teacher=large.url, student=small.url).strip().splitlines():
            done = rollbook(tmp_path, *shlex.split(line))
            said.append(done.stderr + done.stdout)
    _, held, collected, frozen, _, _, tested, _, again, diff, _, saved, _, compared, rounds = said

    with Book(tmp_path / "rollbook.db") as book:
        held_out = {episode.messages[0].content for episode in book.find("split:held-out")}
        first, second = (each["sides"]["held-out"] for each in book.models("student")["rounds"])
        added = book.count("dataset:best@2 -dataset:best@1")
        failed = {each.task for each in book.find("policy:student@1 success:false split:train")}
        assert {each.task for each in book.find("run:3")} == failed
    assert f"Held out {len(held_out)} of 120 tasks." in held and 12 < len(held_out) < 36
    for folder in ("round-1", "round-2"):
        assert not held_out & set(questions_in(tmp_path / folder / "train.jsonl"))
    assert not held_out & {request["messages"][0]["content"] for request in large.requests}
    assert {request["model"] for request in large.requests} == {"large"}

    assert "Estimated cost: about $" in collected and "for each of" in collected
    assert "as best@1" in frozen and "as best@2" in again and "Saved student@2" in saved
    assert tested.index(f"solves {first['success_rate']:.1%}") < tested.index("Run 2:")
    assert f"added episodes    {added}" in diff and "top: from 500 to 1000" in diff
    assert first["tasks"] == second["tasks"] == len(held_out)
    assert second["success_rate"] > first["success_rate"]
    assert "Better: t" in compared and "\ntimes " in compared
    assert f"best@2      {second['success_rate']:.1%} ({second['low']:.1%} to" in rounds
    better = json.loads(rollbook(tmp_path, "compare", "run:2", "run:4", "--json").stdout)["better_tasks"]
    assert len(better) == round((second["success_rate"] - first["success_rate"]) * len(held_out))
