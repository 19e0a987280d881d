import json

import pytest

from rollbook import Book, RollbookError
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run
from support.models import scripted_model
from support.rounds import teacher, write_tasks
from support.specialists import player_and_proposer
from support.tools import play, rollbook

HIT = "<answer>Stick</answer>"
KEY = "a-key-of-the-teacher-0123456789"


def save(folder, name, model, *options):
    return rollbook(folder, "models", name, "--base-url", model.url, *options).stdout


def test_a_name_holds_all_that_a_run_needs_and_an_episode_keeps_it(db, tmp_path, monkeypatch):
    monkeypatch.setenv("TEACHER_KEY", KEY)
    with scripted_model(HIT) as model:
        options = [
            "--model",
            "big",
            "--api-key-env",
            "TEACHER_KEY",
            "--sampling",
            "temperature=0.3",
            "--price",
            "1,2",
        ]
        assert "Saved gpt-4.1@1" in save(tmp_path, "gpt-4.1", model, *options)
        rollbook(
            tmp_path,
            "run",
            "blackjack",
            "--policy",
            "llm:gpt-4.1",
            "--episodes",
            1,
            "--sampling",
            "top_p=0.5",
        )
        rollbook(tmp_path, "models", "gpt-4.1", "--sampling", "none")
    [request], [episode] = model.requests, find_episodes(db)
    assert (request["model"], request["temperature"], request["top_p"], model.keys) == (
        "big",
        0.3,
        0.5,
        [f"Bearer {KEY}"],
    )
    assert episode.policy == "llm:gpt-4.1@1"
    kept = {"model": "big", "temperature": 0.3, "top_p": 0.5, "price": "1,2", "base_url": model.url}
    assert episode.policy_spec.settings.items() >= kept.items()
    assert KEY.encode() not in b"".join(path.read_bytes() for path in tmp_path.glob("rollbook.db*"))


def test_versions_are_never_pooled_and_a_name_alone_is_the_latest(db, tmp_path):
    with scripted_model(HIT) as model:
        for number, episodes in ((1, 2), (2, 3)):
            assert f"student@{number}" in save(tmp_path, "student", model, "--model", f"round-{number}")
            rollbook(tmp_path, "run", "blackjack", "--policy", "llm:student", "--episodes", episodes)
        assert "student@2 has these settings already" in save(tmp_path, "student", model)
        rollbook(tmp_path, "run", "blackjack", "--policy", "llm:student@1", "--episodes", 4)
    assert model.requests[-1]["model"] == "round-1"
    names = ["student", "llm:student", "student@1", "llm:student@1", "llm:student@*"]
    assert [count_episodes(db, f"policy:{name}") for name in names] == [3, 3, 6, 6, 9]


def test_a_roles_own_url_means_the_model_of_that_name_there(db, tmp_path):
    with scripted_model(HIT) as saved, scripted_model(HIT) as other:
        save(tmp_path, "tiny", saved, "--model", "big")
        rollbook(
            tmp_path, "run", "blackjack", "--policy", "llm:tiny", "--base-url", other.url, "--episodes", 1
        )
    assert (saved.requests, other.requests[0]["model"], count_episodes(db, "policy:llm:tiny")) == (
        [],
        "tiny",
        1,
    )


def test_each_role_of_a_run_goes_to_its_own_model_with_only_its_own_key(db, tmp_path, monkeypatch):
    monkeypatch.setenv("TEACHER_KEY", KEY)
    write_tasks(tmp_path / "t.csv", [{"scenario": "You want to know the time.", "answer": "noon"}])
    verdict = json.dumps({"reason": "So.", "score": 1})
    with (
        scripted_model("It is noon.") as player,
        scripted_model("What time is it?", "###STOP###") as customer,
        scripted_model(verdict) as judge,
        scripted_model(verdict) as strict,
    ):
        for name, model in (("customer", customer), ("judge", judge), ("strict", strict)):
            save(tmp_path, name, model, "--model", f"{name}-id", "--sampling", f"user={name}")
        own = [
            "--policy",
            "llm:any",
            "--base-url",
            player.url,
            "--api-key-env",
            "TEACHER_KEY",
            "--sampling",
            "top_p=1",
        ]
        roles = ["--user", "llm:customer", "--grader", "llm:judge", "--grader", "second=llm:strict"]
        rollbook(tmp_path, "run", "t.csv", *own, *roles, "--skip-check")
    for name, model in (("customer", customer), ("judge", judge), ("strict", strict)):
        assert {(each["model"], each["user"], "top_p" in each) for each in model.requests} == {
            (f"{name}-id", name, False)
        }
        assert set(model.keys) == {None}
    tasks = get_run(db, 1).plan["tasks"]
    assert (tasks["user"], tasks["graders"]) == ("llm:customer@1", ["llm:judge@1", "second=llm:strict@1"])
    assert count_episodes(db, "success:true score.second:1") == 1


def test_a_grader_that_is_not_saved_is_at_the_saved_players_endpoint(tmp_path):
    def reply(request):
        return json.dumps({"reason": "So.", "score": 1}) if request["model"] == "cheap" else teacher(request)

    with scripted_model(reply) as model:
        save(tmp_path, "teacher", model, "--sampling", "temperature=1")
        rollbook(
            tmp_path,
            "run",
            write_tasks(tmp_path / "t.csv", 1),
            "--policy",
            "llm:teacher",
            "--grader",
            "llm:cheap",
        )
    assert {(each["model"], each.get("temperature")) for each in model.requests} == {
        ("teacher", 1),
        ("cheap", None),
    }


def test_two_saved_models_meet_in_a_duel(db, tmp_path):
    with scripted_model("no") as setter, scripted_model("no") as solver:
        save(tmp_path, "setter", setter)
        save(tmp_path, "solver", solver)
        rollbook(
            tmp_path, "duel", "--setter", "llm:setter", "--solver", "llm:solver", "--episodes", 1, code=1
        )
    assert {each["model"] for each in setter.requests} == {"setter"}
    assert {episode.policy for episode in find_episodes(db)} == {"llm:setter@1", "llm:solver@1"}


@pytest.mark.parametrize(
    "command",
    [
        "grade --grader llm:saved",
        "judge --model llm:saved --rubric good",
        "repair return<0 --policy llm:saved",
        "rubric --draft --judge llm:saved",
        "doctor --model saved",
        "run blackjack --policy specialist:cards --model saved --episodes 1",
        "improve --model saved",
    ],
)
def test_every_command_takes_it(db, tmp_path, command):
    with scripted_model(player_and_proposer("careful")) as first, scripted_model(HIT) as model:
        rollbook(tmp_path, "specialist", "cards", "--prompt", "reckless")
        play(db, policy="specialist:cards", episodes=10, model={"base_url": first.url, "model": "tiny"})
        rollbook(tmp_path, "success", "--rule", "return>0")
        save(tmp_path, "saved", model, "--model", "its-id")
        # What comes of this model's replies does not matter here.
        with pytest.raises(AssertionError):
            rollbook(tmp_path, *command.split(), code=2)
    assert {request["model"] for request in model.requests} == {"its-id"}


def test_python_takes_it_too(db):
    play(db, episodes=2)
    with scripted_model(json.dumps({"reason": "So.", "score": 1})) as model, Book(db.path) as book:
        assert book.save_model("judge", base_url=model.url, model="its-id", price=(3, 15)) == "judge@1"
        assert book.grade("llm:judge").passed == 2
        assert book.models()[0]["price"] == {"input": 3, "output": 15, "cached": None, "cache_write": None}
        with pytest.raises(RollbookError, match="Did you mean 'judge'"):
            book.models("jugde")
    assert model.requests[0]["model"] == "its-id"


def test_a_named_key_does_not_follow_a_model_to_another_endpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("TEACHER_KEY", KEY)
    with scripted_model(HIT) as first, scripted_model(HIT) as second:
        save(tmp_path, "teacher", first, "--api-key-env", "TEACHER_KEY")
        save(tmp_path, "teacher", second)
        rollbook(tmp_path, "run", "blackjack", "--policy", "llm:teacher", "--episodes", 1)
    assert second.keys == [None]


def test_a_deleted_model_is_never_looked_for_at_a_provider(db, tmp_path, monkeypatch):
    with scripted_model(HIT) as model, scripted_model(HIT) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        save(tmp_path, "student", model)
        rollbook(tmp_path, "run", "blackjack", "--policy", "llm:student", "--episodes", 1)
        rollbook(tmp_path, "models", "student", "--delete")
        for command in (
            "run blackjack --policy llm:student",
            "judge --model llm:student@1 --rubric x",
            "models student",
        ):
            assert (
                "was deleted. Its episodes are still there"
                in rollbook(tmp_path, *command.split(), code=1).stderr
            )
        assert "Saved student@2" in save(tmp_path, "student", model, "--model", "other")
    assert (provider.requests, count_episodes(db, "policy:student@1")) == ([], 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("models new --price 1,2", "needs its endpoint's base URL"),
        ("models teacher --price 3", "'3' is no price"),
        ("models teacher --price -1,2", "is no price"),
        ("models teacher --price nan,2", "is no price"),
        ("models teacher@1 --price 1,2", "A version never changes"),
        ("models a/b --base-url http://127.0.0.1:9", "cannot name a model"),
        ("models teacher --api-key-env sk-pasted-by-mistake", "variable for the model's key is not set"),
        ("models teacher --sampling authorization_token=abcdefgh12345678abcdefgh", "holds a credential"),
        ("run blackjack --policy llm:teacher@4", "The latest of its name is teacher@1"),
        ("run blackjack --policy llm:taecher", "Did you mean 'teacher'?"),
        ("run blackjack --policy llm:teacher --budget 5", "teacher has no price"),
    ],
)
def test_mistakes_are_named(tmp_path, command, message):
    rollbook(tmp_path, "models", "teacher", "--base-url", "http://127.0.0.1:9")
    said = rollbook(tmp_path, *command.split(), code=1).stderr
    assert message in said and "pasted" not in said
    assert len(json.loads(rollbook(tmp_path, "models", "--json").stdout)) == 1
