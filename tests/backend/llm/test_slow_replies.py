"""A reply that outlasts the timeout has been paid for, although it never came."""

import threading

import pytest

from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.episodes.queries import get_episode
from rollbook.db.jobs.runs import get_run
from support.models import scripted_model
from support.tools import play, rollbook

STICK = "<answer>Stick</answer>"
RUN = ["run", "blackjack", "--episodes", 1, "--policy", "llm:tiny"]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(Waiter, "sleep", lambda *_: None)


def is_probe(request):
    return request["messages"][-1]["content"] == "Say hello."


def paid(model):
    return [request for request in model.requests if not is_probe(request)]


@pytest.fixture
def slow():
    """It answers a probe at once, and any other request only once it is `released`."""
    released = threading.Event()
    with scripted_model(lambda request: "Hi" if is_probe(request) else released.wait(60) and STICK) as model:
        model.released = released
        yield model
        released.set()


def test_the_default_wait_is_that_of_the_providers_own_clients(db, tmp_path):
    with scripted_model(STICK) as model:
        rollbook(tmp_path, *RUN, "--base-url", model.url)
    assert get_run(db, 1).plan["model"]["timeout"] == ModelSettings(base_url=model.url).timeout == 600


def test_a_slow_reply_is_asked_for_twice_and_the_error_names_the_setting(db, tmp_path, slow):
    done = rollbook(tmp_path, *RUN, "--base-url", slow.url, "--timeout", 0.5, code=1)
    assert len(paid(slow)) == 2
    assert "no answer within 0.5 s" in done.stderr and "--timeout" in done.stderr
    assert "Raise the timeout" in get_episode(db, 1).error
    slow.released.set()
    rollbook(tmp_path, "run", "--resume", 1, "--retry-errors", "--timeout", 900)
    assert (get_run(db, 1).tally.scored, get_run(db, 1).plan["model"]["timeout"]) == (1, 900)


def test_a_reply_that_never_came_counts_against_the_budget(db, slow):
    settings = {"base_url": slow.url, "timeout": 0.5, "token_budget": 1000, "sampling": {"max_tokens": 1000}}
    run = play(db, policy="llm:tiny", episodes=5, model=settings)
    assert len(paid(slow)) == 1
    assert "budget of 1,000 tokens is spent" in run.message and "Raise the timeout" in run.message


def test_while_a_server_hangs_only_probes_are_sent(db):
    released = threading.Event()

    def answer(_):
        return STICK if len(model.requests) > 3 else released.wait(60) and STICK

    with scripted_model(answer) as model:
        play(db, policy="llm:tiny", episodes=1, model={"base_url": model.url, "timeout": 0.5})
        released.set()
    assert (get_episode(db, 1).status, len(paid(model))) == ("finished", 2)


def test_a_gateway_that_gives_up_on_a_slow_reply_is_asked_twice(db, monkeypatch):
    monkeypatch.setattr("rollbook.backend.llm.endpoint.WORKED_SECONDS", 0, raising=False)
    with scripted_model(lambda request: "Hi" if is_probe(request) else (504, "Gateway Timeout")) as model:
        play(db, policy="llm:tiny", episodes=1, model={"base_url": model.url})
    assert (get_episode(db, 1).status, len(paid(model))) == ("error", 2)


@pytest.mark.parametrize(
    "command",
    [
        ["judge", "--model", "llm:tiny", "--rubric", "Wins are good."],
        ["grade", "--grader", "llm:tiny"],
        ["repair", "--policy", "llm:tiny", "--tries", 1],
        ["duel", "--episodes", 1, "--setter", "llm:tiny"],
    ],
    ids=lambda command: command[0],
)
def test_other_commands_take_the_setting_that_the_error_names(db, tmp_path, slow, command):
    play(db, policy="random", episodes=2)
    done = rollbook(tmp_path, *command, "--base-url", slow.url, "--timeout", 0.5, code=1)
    assert "Raise --timeout" in done.stdout + done.stderr
