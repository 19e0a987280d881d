import json

from rollbook import Book
from rollbook.db.episodes.queries import count_episodes, find_episodes
from support.models import completion, scripted_model
from support.sums import teacher, write_sums
from support.tools import rollbook


def import_chats(folder, *rows):
    lines = []
    for number, (said, columns) in enumerate(rows):
        chat = [{"role": "user", "content": f"Question {number}"}, {"role": "assistant", "content": said}]
        lines.append(json.dumps({"messages": chat, **columns}))
    (folder / "chats.jsonl").write_text("\n".join(lines))
    rollbook(folder, "import", "chats.jsonl")


def test_a_score_is_added_and_no_player_is_called(db, tmp_path):
    with scripted_model(teacher) as model:
        rollbook(
            tmp_path,
            "run",
            write_sums(tmp_path / "sums.csv", 6),
            "--policy",
            "llm:t",
            "--base-url",
            model.url,
        )
        before = [(e.total_reward, e.success) for e in find_episodes(db)]
        done = rollbook(tmp_path, "grade", "run:1", "--grader", "exact", "--score", "strict")
    assert (done.stdout, len(model.requests)) == ("score.strict: 6 episodes, 0 passed, mean 0.000\n", 6)
    assert [(e.total_reward, e.success) for e in find_episodes(db, "score.strict:0")] == before


def test_imported_chats_are_graded_and_a_missing_reference_is_no_zero(db, tmp_path):
    import_chats(
        tmp_path, ("It is 4.", {"answer": 4}), ("It is 14.", {"answer": 4}), ("It is 4.", {"gold": 4})
    )
    done = rollbook(tmp_path, "grade", "--grader", "number", code=1)
    assert "The grader failed, and gave no score: 1. Episode 3" in done.stderr
    assert [e.scores["number"].value for e in find_episodes(db)] == [1, 0, None]
    with Book(db.path) as book:
        grades = book.grade("number", reference="gold")
    assert (grades.scored, grades.failed) == (1, 2)
    assert [e.scores["number"].value for e in find_episodes(db)] == [1, 0, 1]


def test_a_model_is_not_paid_twice_for_one_rubric(db, tmp_path):
    import_chats(tmp_path, ("Yes.", {}), ("No.", {}))
    with scripted_model(json.dumps({"reason": "Polite.", "score": 0.5})) as judge:
        for rubric, calls in (("Is it polite?", 2), ("Is it polite?", 2), ("Is it short?", 4)):
            rollbook(tmp_path, "grade", "--grader", "llm:judge", "--base-url", judge.url, "--rubric", rubric)
            assert len(judge.requests) == calls
    assert count_episodes(db, "score.llm:0.5") == 2


def test_a_models_own_failure_scores_0_at_no_cost_and_a_void_episode_has_no_score(db, tmp_path):
    tasks = write_sums(tmp_path / "sums.csv", 3)
    with scripted_model("1", completion("3", "length"), (400, {"error": "Unwell."})) as model:
        playing = ["--policy", "llm:t", "--base-url", model.url, "--concurrency", 1, "--retries", 0]
        rollbook(tmp_path, "run", tasks, *playing)
    with scripted_model(json.dumps({"reason": "Right.", "score": 1})) as judge:
        done = rollbook(tmp_path, "grade", "--grader", "llm:judge", "--base-url", judge.url)
    assert (done.stdout, len(judge.requests)) == ("score.llm: 2 episodes, 1 passed, mean 0.500\n", 1)
    assert "Not graded (ended in error): 1 (id:3)" in done.stderr


def test_grading_again_agrees_with_the_run_where_the_step_limit_was_reached(db, tmp_path):
    (tmp_path / "tools.py").write_text('def add(a: int, b: int):\n    """Adds."""\n    return a + b\n')
    with scripted_model(completion("It may be 1.", calls=[("add", {"a": 0, "b": 1})])) as model:
        playing = ["--policy", "llm:t", "--base-url", model.url, "--tools", "tools.py", "--max-steps", 1]
        rollbook(tmp_path, "run", write_sums(tmp_path / "sums.csv", 1), *playing)
    rollbook(tmp_path, "grade", "--grader", "again=number")
    [episode] = find_episodes(db)
    assert episode.scores["again"] == episode.scores["number"] and episode.scores["again"].value == 0
