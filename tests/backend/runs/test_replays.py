import json

import pytest

from rollbook.db.episodes.queries import find_episodes
from rollbook.db.jobs.runs import get_run, recent_runs
from support.models import scripted_model
from support.rounds import task_rows, teacher, write_tasks
from support.tools import play, rollbook


def keys(db, where):
    return sorted({episode.task_key for episode in find_episodes(db, where)})


@pytest.mark.parametrize(("tasks", "weak"), [("shop", "scripted-confused"), ("shop-desk", "scripted-hasty")])
def test_failures_are_played_once_more_with_their_tools_user_and_graders(db, tmp_path, tasks, weak):
    rollbook(tmp_path, "run", tasks, "--policy", weak, "--episodes", 12, "--attempts", 2)
    rollbook(tmp_path, "run", "--where", "success:false", "--policy", "scripted-careful")
    again = list(find_episodes(db, "run:2"))
    assert sorted(episode.task_key for episode in again) == keys(db, "run:1 success:false") != []
    assert again[0].env_spec == next(find_episodes(db, "run:1")).env_spec and any(
        each.success for each in again
    )


def test_games_start_from_the_same_seeds_and_resume(db, tmp_path):
    play(db, policy="random", episodes=30, seed=100)
    rollbook(tmp_path, "run", "--where", "return<0", "--policy", "optimal", "--attempts", 2)
    lost = [(each.seed, each.steps[0].observation) for each in find_episodes(db, "run:1 return<0")]
    assert [(each.seed, each.steps[0].observation) for each in find_episodes(db, "run:2 attempt:0")] == lost
    rollbook(tmp_path, "delete", "--where", "run:2 attempt:1", "--yes")
    rollbook(tmp_path, "run", "--resume", 2)
    assert [each.seed for each in find_episodes(db, "run:2 attempt:1")] == [seed for seed, _ in lost]


def test_each_setup_makes_a_run_and_a_task_is_played_in_only_one(db, tmp_path):
    rows = list(task_rows(6))
    rollbook(tmp_path, "run", write_tasks(tmp_path / "a.csv", rows[:4]))
    rollbook(tmp_path, "run", write_tasks(tmp_path / "b.csv", rows[2:]), "--grader", "exact")
    with scripted_model(teacher) as model:
        player = ["--policy", "llm:any", "--base-url", model.url]
        assert "they make 2 runs" in rollbook(tmp_path, "run", "--where", "run:1,2", *player).stderr
        setups = [(get_run(db, run).plan["tasks"]["graders"], get_run(db, run).total) for run in (3, 4)]
        assert setups == [(["number"], 2), (["exact"], 4)] and len(model.requests) == 6
        rollbook(tmp_path, "run", "--where", "run:2", "--grader", "number", "--episodes", 3, *player)
        assert (get_run(db, 5).plan["tasks"]["graders"], get_run(db, 5).total) == (["number"], 3)

        paid = ["--price", "10000,0", "--budget", 2.5, "--concurrency", 1]
        stopped = rollbook(tmp_path, "run", "--where", "run:1,2", *player, *paid, code=1)
    assert "is spent" in stopped.stderr and stopped.stderr.count("Estimated cost") == 2
    assert [run.job.cost for run in recent_runs(db, 2)] == pytest.approx([0.9, 1.8])


def test_a_run_and_its_replay_are_one_setup(db, tmp_path):
    rollbook(tmp_path, "run", write_tasks(tmp_path / "a.csv", 4))
    rollbook(tmp_path, "run", "--where", "task:t0", "--timeout", 5)
    rollbook(tmp_path, "run", "--where", "run:1,2")
    assert [run.total for run in recent_runs(db)] == [4, 1, 4]


def test_a_stop_names_the_runs_that_were_not_started(tmp_path):
    for name, rows in (("a.csv", slice(3)), ("b.csv", slice(3, 5))):
        rollbook(tmp_path, "run", write_tasks(tmp_path / name, list(task_rows(5))[rows]))
    with scripted_model(teacher) as model:
        paid = [
            "--policy",
            "llm:any",
            "--base-url",
            model.url,
            "--price",
            "10000,0",
            "--budget",
            1,
            "--concurrency",
            1,
        ]
        assert (
            "other 2 tasks were not started" in rollbook(tmp_path, "run", "--where", "", *paid, code=1).stderr
        )


def test_a_validation_file_in_a_later_format_plays_the_same_tasks(db, tmp_path):
    rollbook(tmp_path, "run", write_tasks(tmp_path / "a.csv", 20), "--attempts", 2)
    rollbook(tmp_path, "export", "--where", "", "--freeze", "best", "--validation", 0.3)
    rollbook(tmp_path, "datasets", "best", "-o", "later", "--format", "sharegpt")
    rollbook(tmp_path, "run", "later/validation.jsonl")
    assert sorted(each.task_key for each in find_episodes(db, "run:2")) == keys(
        db, "dataset:best split:validation"
    )


def test_held_out_tasks_among_them_are_pointed_out(tmp_path):
    rollbook(tmp_path, "run", write_tasks(tmp_path / "a.csv", 4))
    rollbook(tmp_path, "holdout", "--where", "task:t0")
    assert "take their attempts: 1 of the tasks" in rollbook(tmp_path, "run", "--where", "").stderr


def test_imported_chats_become_tasks_that_meet_them(db, tmp_path):
    chats = [
        {
            "messages": [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": "0"}],
            "answer": row["answer"],
        }
        for row in task_rows(3)
    ]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    rollbook(tmp_path, "import", "chats.jsonl")
    with scripted_model(teacher) as model:
        rollbook(tmp_path, "run", "--where", "", "--policy", "llm:any", "--base-url", model.url)
    assert keys(db, "run:2") == keys(db, "run:1") and keys(db, "run:2 success:true")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_datasets_validation_tasks_are_run_as_they_were(db, tmp_path, is_deleted):
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-careful", "--episodes", 20)
    rollbook(tmp_path, "export", "--where", "", "--freeze", "best", "--validation", 0.3)
    wanted = keys(db, "dataset:best split:validation")
    if is_deleted:
        rollbook(tmp_path, "delete", "--run", 1, "--yes")
    rollbook(tmp_path, "run", "--dataset", "best", "--split", "validation", "--policy", "scripted-careful")
    assert keys(db, "run:2") == keys(db, "run:2 success:true") == wanted


@pytest.mark.parametrize(
    ("arguments", "message", "code"),
    [
        (["--where", "run:9"], "No episode matches 'run:9'", 1),
        (["blackjack", "--where", ""], "one of --where FILTER", 2),
        (["--where", "", "--task", "1"], "leave out --tasks, --task", 2),
        (["--where", "", "--grader", "number"], "these episodes are games", 2),
        (["--dataset", "hands"], "hands@1 has no validation split", 1),
        (["shop", "--split", "validation"], "--dataset NAME", 2),
    ],
)
def test_what_cannot_be_played_again_is_refused(db, tmp_path, arguments, message, code):
    play(db, episodes=2)
    rollbook(tmp_path, "export", "--where", "", "--freeze", "hands")
    assert message in rollbook(tmp_path, "run", *arguments, code=code).stderr
    assert len(recent_runs(db)) == 1
