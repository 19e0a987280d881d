import json

from rollbook.db.episodes.queries import find_episodes
from rollbook.db.library import specialists
from support.models import scripted_model
from support.rounds import task_rows, write_tasks
from support.tools import rollbook

ROWS = list(task_rows(40))


def player_and_proposer(*proposals):
    answers, waiting = {row["question"]: row["answer"] for row in ROWS}, list(proposals)

    def reply(request):
        system, asked = request["messages"][0]["content"], request["messages"][-1]["content"]
        if "<prompt>" in system:
            return f"<prompt>{waiting.pop(0)}</prompt>"
        return str(answers[asked] if system.startswith("careful") else -1)

    return reply


def prepare(folder, model, rows):
    rollbook(folder, "models", "tiny", "--base-url", model.url, "--model", "its-id", "--price", "1,1")
    rollbook(folder, "specialist", "sums", "--prompt", "hasty")
    rollbook(
        folder, "run", write_tasks(folder / "t.csv", rows), "--policy", "specialist:sums", "--model", "tiny"
    )


def read_by_proposers(model):
    briefs = [
        each["messages"][1]["content"]
        for each in model.requests
        if "<prompt>" in each["messages"][0]["content"]
    ]
    return [
        {episode["conversation"][0].removeprefix("user: ") for episode in json.loads(brief)["episodes"]}
        for brief in briefs
    ]


def test_its_trial_is_on_tasks_that_no_proposer_read_and_none_is_held_out(db, tmp_path):
    held = {row["question"] for row in ROWS[:4]}
    rollbook(tmp_path, "holdout", write_tasks(tmp_path / "test.csv", ROWS[:4]))
    with scripted_model(player_and_proposer("sloppy", "careful")) as model:
        prepare(tmp_path, model, ROWS)
        assert "rejected" in rollbook(tmp_path, "improve", "--model", "tiny").stdout
        rollbook(tmp_path, "run", "t.csv", "--policy", "specialist:sums", "--model", "tiny", "--episodes", 20)
        assert (
            "promoted, version 3 scored 1.00 against 0.00"
            in rollbook(tmp_path, "improve", "--model", "tiny").stdout
        )
    first, second = read_by_proposers(model)
    assert first != second and not held & (first | second)
    for version, read in ((2, first), (3, first | second)):
        tried = [
            episode.messages[1].content
            for episode in find_episodes(db, f"trial:{version} version:v{version}")
        ]
        assert sorted(tried) == sorted({row["question"] for row in ROWS} - held - read)
    assert {request["model"] for request in model.requests} == {"its-id"}
    assert not any("price" in request or "saved_model" in request for request in model.requests)


def test_too_few_fresh_tasks_are_refused_before_a_proposal_is_paid_for(db, tmp_path):
    with scripted_model(player_and_proposer("careful")) as model:
        prepare(tmp_path, model, ROWS[:11])
        assert "t has only 3 tasks" in rollbook(tmp_path, "improve", "--model", "tiny", code=1).stderr
    assert (read_by_proposers(model), len(specialists.versions(db, "sums"))) == ([], 1)


def test_one_that_played_the_shop_is_tried_on_the_shop(tmp_path):
    def reply(request):
        return "<prompt>Count.</prompt>" if "<prompt>" in request["messages"][0]["content"] else "It is -1."

    with scripted_model(reply) as model:
        endpoint = "--model", "tiny", "--base-url", model.url
        rollbook(tmp_path, "specialist", "clerk", "--prompt", "Guess.")
        rollbook(tmp_path, "run", "shop", "--policy", "specialist:clerk", "--episodes", "10", *endpoint)
        assert "on 5 fresh tasks" in rollbook(tmp_path, "improve", "--tasks", "5", *endpoint).stdout
