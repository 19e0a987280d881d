"""A key goes only to the URL that it is paired with, or where the user named it."""

import json
import sqlite3
from contextlib import closing

import pytest

from rollbook import Book, RollbookError, SpecialistFinetuner, SpecialistMemory, SpecialistRegistry
from rollbook.backend.llm.settings import paired_key_variable
from rollbook.backend.play.origins import open_first, origins
from rollbook.db.episodes.queries import get_episode
from rollbook.db.jobs.runs import get_run
from support.models import scripted_model
from support.tools import play, rollbook

KEY = "sk-test-0123456789abcdef"
SENT = f"Bearer {KEY}"
STICK = "<answer>Stick</answer>"
VERDICT = '{"reason": "Right.", "score": 1}'
RUN = ["run", "blackjack", "--episodes", 1, "--policy", "llm:tiny"]
COMMANDS = {
    "run": RUN,
    "duel": ["duel", "--episodes", 1, "--setter", "llm:tiny"],
    "grade": ["grade", "--grader", "llm:tiny"],
    "judge": ["judge", "--model", "llm:tiny", "--rubric", "Wins are good."],
    "repair": ["repair", "--policy", "llm:tiny"],
    "improve": ["improve", "--model", "tiny", "--min-entries", 1],
    "doctor": ["doctor", "--model", "tiny"],
}


@pytest.fixture(autouse=True)
def openais_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def locked():
    """It refuses every request, and notes the keys that came."""
    with scripted_model((401, {"error": "Who are you?"})) as model:
        yield model


@pytest.fixture
def private():
    """It plays and grades, for a client that sends a key."""

    def answer(request):
        if not model.keys[-1]:
            return 401, {}
        return VERDICT if "You grade" in json.dumps(request) else STICK

    with scripted_model(answer) as model:
        yield model


@pytest.fixture
def stocked(db):
    """A database in which every command finds work."""
    play(db, policy="random", episodes=6)
    registry = SpecialistRegistry(db.path)
    registry.add("cards", "Be bold.")
    with scripted_model("<answer>Hit</answer>") as model:
        play(db, policy="specialist:cards", episodes=2, model={"base_url": model.url, "model": "tiny"})
    return db


def graded_run(folder):
    (folder / "sums.csv").write_text("question,answer\n1+1?,2\n")
    return ["run", "sums.csv", "--policy", "llm:tiny", "--grader", "llm:tiny"]


def grade_as_a_replay_does(db):
    episode = get_episode(db, 1)
    env = open_first(origins(db, episode))
    env.reset(**episode.reset)
    env.grade(episode, True)


def as_0_2_0_stored_it(db, variable):
    """That release noted the variable, and not whether the user had named it."""
    with closing(sqlite3.connect(db.path)) as connection, connection:
        plan = json.loads(connection.execute("SELECT plan FROM run").fetchone()[0])
        for model in filter(None, (plan["model"], (plan["tasks"] or {}).get("model"))):
            model.pop("key_named", None)
            model["key_variable"] = variable
        connection.execute("UPDATE run SET plan = ?", (json.dumps(plan),))


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_sends_openais_key_elsewhere_and_the_refusal_says_so(stocked, tmp_path, locked, command):
    done = rollbook(tmp_path, *COMMANDS[command], "--base-url", locked.url, code=1)
    assert set(locked.keys) == {None}
    said = done.stdout + done.stderr
    assert "No key was sent" in said and "OPENAI_API_KEY belongs to https://api.openai.com/v1" in said
    assert f"MY_BASE_URL={locked.url}" in said and "--api-key-env" in said


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("how", ["named", "paired"])
def test_every_command_sends_a_named_or_paired_key(stocked, tmp_path, locked, monkeypatch, command, how):
    options = ["--base-url", locked.url, "--api-key-env", "OPENAI_API_KEY"] if how == "named" else []
    if how == "paired":
        monkeypatch.setenv("OPENAI_BASE_URL", locked.url)
        options = ["--base-url", f"{locked.url}/"]
    rollbook(tmp_path, *COMMANDS[command], *options, code=1)
    assert set(locked.keys) == {SENT}


def test_the_message_that_a_page_shows_names_no_flag(db, tmp_path, locked):
    rollbook(tmp_path, *RUN, "--base-url", locked.url, code=1)
    assert "No key was sent" in get_run(db, 1).message
    assert "--" not in get_run(db, 1).message


def ask_from_python(way, db, **access):
    registry = SpecialistRegistry(db.path, **({"model": "tiny"} | access if way == "registry" else {}))
    with Book(db.path) as book:
        if way == "grade":
            book.grade("llm:tiny", **access)
        elif way == "repair":
            book.repair("", "llm:tiny", **access)
        else:
            tuner = SpecialistFinetuner(1, **({"model": "tiny"} | access if way == "finetuner" else {}))
            tuner.improve_all(registry, SpecialistMemory(registry))
            raise RollbookError(tuner.outcomes[0].reason)


@pytest.mark.parametrize("way", ["grade", "repair", "registry", "finetuner"])
def test_python_sends_only_a_key_that_it_names(stocked, locked, way):
    with pytest.raises(RollbookError, match=r"No key was sent.*api_key_env="):
        ask_from_python(way, stocked, base_url=locked.url)
    assert set(locked.keys) == {None}
    with pytest.raises(RollbookError, match="Check the key in OPENAI_API_KEY"):
        ask_from_python(way, stocked, base_url=locked.url, api_key_env="OPENAI_API_KEY")
    assert locked.keys[-1] == SENT


def test_a_grader_elsewhere_gets_only_the_key_that_is_named_for_it(tmp_path, private, monkeypatch):
    monkeypatch.setenv("GRADERS", "the-graders-key")
    with scripted_model("2") as player:
        urls = ["--base-url", player.url, "--api-key-env", "OPENAI_API_KEY", "--grader-url", private.url]
        done = rollbook(tmp_path, *graded_run(tmp_path), *urls, code=1)
        assert set(private.keys) == {None}
        assert "rollbook run --resume 1 --grader-api-key-env VARIABLE" in done.stderr
        rollbook(tmp_path, "run", "--resume", 1, "--grader-api-key-env", "GRADERS")
        rollbook(tmp_path, *graded_run(tmp_path), *urls, "--grader-api-key-env", "GRADERS")
    assert (set(player.keys), private.keys[1:]) == ({SENT}, ["Bearer the-graders-key"] * 2)


def test_a_run_that_0_2_0_gave_openais_key_unasked_resumes_only_once_it_is_named(db, tmp_path, private):
    rollbook(tmp_path, *graded_run(tmp_path), "--base-url", private.url, code=1)
    as_0_2_0_stored_it(db, "OPENAI_API_KEY")
    done = rollbook(tmp_path, "run", "--resume", 1, code=1)
    assert set(private.keys) == {None}
    assert "rollbook run --resume 1 --api-key-env VARIABLE" in done.stderr
    rollbook(tmp_path, "run", "--resume", 1, "--api-key-env", "OPENAI_API_KEY")
    assert private.keys[-2:] == [SENT, SENT]
    private.keys.clear()
    grade_as_a_replay_does(db)
    assert private.keys == [SENT]


def test_a_fork_or_repair_does_not_send_the_key_that_0_2_0_gave_a_grader_unasked(db, tmp_path, private):
    rollbook(tmp_path, *graded_run(tmp_path), "--base-url", private.url, "--api-key-env", "OPENAI_API_KEY")
    as_0_2_0_stored_it(db, "OPENAI_API_KEY")
    private.keys.clear()
    with pytest.raises(RollbookError, match="No key was sent"):
        grade_as_a_replay_does(db)
    assert set(private.keys) == {None}


def test_such_a_run_resumes_where_openais_key_is_no_longer_set(db, tmp_path, monkeypatch):
    with scripted_model((404, {}), STICK) as model:
        rollbook(tmp_path, *RUN, "--base-url", model.url, code=1)
        as_0_2_0_stored_it(db, "OPENAI_API_KEY")
        monkeypatch.delenv("OPENAI_API_KEY")
        rollbook(tmp_path, "run", "--resume", 1)


@pytest.mark.parametrize("variable", ["TEAM_KEY", "TEAM_API_KEY"])
def test_a_variable_that_a_user_of_0_2_0_named_is_still_sent(db, tmp_path, private, monkeypatch, variable):
    monkeypatch.setenv(variable, "the-teams-key")
    with monkeypatch.context() as without:
        without.delenv("OPENAI_API_KEY")
        rollbook(tmp_path, *RUN, "--base-url", private.url, code=1)
    as_0_2_0_stored_it(db, variable)
    rollbook(tmp_path, "run", "--resume", 1)
    assert private.keys[-1] == "Bearer the-teams-key"


def test_a_named_key_is_sent_again_on_a_resume(tmp_path):
    with scripted_model((404, {}), STICK) as model:
        rollbook(tmp_path, *RUN, "--base-url", model.url, "--api-key-env", "OPENAI_API_KEY", code=1)
        rollbook(tmp_path, "run", "--resume", 1)
    assert model.keys == [SENT, SENT]


@pytest.mark.parametrize("name", ["OPENAI", "TEAM"])
def test_a_key_that_is_no_longer_paired_is_not_sent_on_a_resume(tmp_path, locked, monkeypatch, name):
    monkeypatch.setenv(f"{name}_API_KEY", KEY)
    monkeypatch.setenv(f"{name}_BASE_URL", locked.url)
    rollbook(tmp_path, *RUN, "--base-url", locked.url, code=1)
    monkeypatch.delenv(f"{name}_BASE_URL")
    rollbook(tmp_path, "run", "--resume", 1, code=1)
    assert locked.keys == [SENT, None]


def test_a_trial_is_not_played_with_the_key_that_0_2_0_gave_its_run_unasked(db, tmp_path):
    SpecialistRegistry(db.path).add("cards", "Be bold.")
    with scripted_model("<answer>Hit</answer>") as player, scripted_model("<prompt>Stick.</prompt>") as other:
        play(db, policy="specialist:cards", episodes=2, model={"base_url": player.url, "model": "tiny"})
        as_0_2_0_stored_it(db, "OPENAI_API_KEY")
        player.keys.clear()
        proposer = ["--base-url", other.url, "--api-key-env", "OPENAI_API_KEY", "--tasks", 5]
        rollbook(tmp_path, *COMMANDS["improve"], *proposer)
    assert (set(player.keys), other.keys) == ({None}, [SENT])


@pytest.mark.parametrize(
    ("paired", "asked", "is_sent"),
    [
        ("", "https://api.openai.com/v1", True),
        ("", "https://API.openai.com:443", True),
        ("", "http://api.openai.com/v1", False),
        ("", "https://api.openai.com.example.org/v1", False),
        ("", "https://api.anthropic.com", False),
        ("https://example.org/a", "https://example.org/a/v1", True),
        ("https://example.org/a/v1", "https://example.org/ab/v1", False),
        ("https://example.org/v1", "https://example.org:8443/v1", False),
        ("https://example.org/v1", "https://api.openai.com/v1", False),
    ],
)
def test_a_pair_is_of_one_scheme_host_port_and_path(monkeypatch, paired, asked, is_sent):
    monkeypatch.setenv("OPENAI_BASE_URL", paired)
    assert (paired_key_variable(asked) == "OPENAI_API_KEY") == is_sent
