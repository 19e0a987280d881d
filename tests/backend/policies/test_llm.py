import threading

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from support.models import completion, scripted_model
from support.servers import dead_url, serve_official_tools, serve_ours
from support.tools import play, rollbook
from support.toys import Walk

STICK = "<answer>Stick</answer>"
KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(Waiter, "sleep", lambda _, seconds: asked.append(seconds))
    return asked


def play_model(db, url, env="blackjack", episodes=1, max_steps=None, **settings):
    model = {"base_url": url, **settings}
    return play(db, env, policy="llm:tiny", episodes=episodes, max_steps=max_steps, model=model)


def test_what_is_exported_is_what_was_sent_and_what_a_scripted_policy_would_teach(db):
    with scripted_model(STICK) as model:
        play_model(db, model.url, sampling={"temperature": 0.3})
    play(db, policy="stick-17", episodes=1)
    by_model, by_script = Export(db, "").rows()
    assert by_model["messages"] == [*model.requests[0]["messages"], {"role": "assistant", "content": STICK}]
    assert by_model["messages"][:2] == by_script["messages"][:2]
    episode = get_episode(db, 1)
    assert episode.policy_spec.settings["temperature"] == model.requests[0]["temperature"] == 0.3
    assert (episode.meta, episode.usage.prompt_tokens, episode.usage.completion_tokens) == ({}, 90, 10)
    assert episode.messages[-1].meta["seconds"] > 0


def test_429_and_500_are_waited_out(db, pauses):
    with scripted_model((429, {}, {"Retry-After": 17}), (500, "oops"), STICK) as model:
        play_model(db, model.url)
    assert get_episode(db, 1).status == "finished"
    assert (len(pauses), pauses[0]) == (2, 17)


def test_a_request_that_hangs_is_sent_again(db):
    released = threading.Event()
    with scripted_model(lambda _: released.wait(30) and STICK, STICK) as model:
        play_model(db, model.url, timeout=0.5)
        released.set()
    assert get_episode(db, 1).status == "finished"


def test_a_request_that_always_fails_while_others_are_answered_ends_only_its_episode(db):
    def reply(request):
        return (500, "too long") if request["messages"] == model.requests[0]["messages"] else STICK

    with scripted_model(reply) as model:
        run = play_model(db, model.url, episodes=2)
    assert (run.status, run.tally.episodes, run.tally.errors) == ("finished", 2, 1)
    assert "HTTP 500: too long" in run.message


def test_a_run_that_lacked_a_key_says_how_to_give_one_and_resumes_with_it(db, monkeypatch):
    with scripted_model(lambda _: STICK if model.keys[-1] else (401, {})) as model:
        run = play_model(db, model.url)
        assert f"MY_API_KEY, with MY_BASE_URL={model.url}" in run.message
        monkeypatch.setenv("MY_API_KEY", KEY)
        monkeypatch.setenv("MY_BASE_URL", model.url)
        assert play_run(db, run.id).status == "finished"


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (completion("<answer>Hit</answer> and so", "length"), "cut off"),
        (completion(None), "empty"),
        (completion("<think>maybe <answer>Hit</answer>"), "empty"),
        (completion(calls=[("act", {"action": "Hit"})] * 2), "several calls"),
    ],
)
def test_an_unreadable_reply_is_shown_retried_and_never_taught(db, bad, complaint):
    with scripted_model(bad, STICK) as model:
        play_model(db, model.url, episodes=2)
    episode = get_episode(db, 1)
    assert [step.action for step in episode.steps] == [{"action": "Stick"}]
    assert complaint in model.requests[1]["messages"][-1]["content"]
    assert [m.masked for m in episode.messages if m.role == "assistant"] == [True, False]
    assert len(list(Export(db, "").rows())) == 1


def test_no_default_move_stands_in_for_a_model_that_never_answers(db):
    with scripted_model("Let me think.") as model:
        play_model(db, model.url, retries=1)
    episode = get_episode(db, 1)
    assert (episode.status, episode.steps, episode.meta["failed_tries"], len(model.requests)) == (
        "error",
        [],
        2,
        2,
    )


@pytest.mark.parametrize(
    "reply", [f"hmm</think>{STICK}", f"<think>hmm</think>\n{STICK}", completion(STICK, reasoning="hmm")]
)
def test_reasoning_is_kept_apart(db, reply):
    with scripted_model(reply) as model:
        play_model(db, model.url)
    said = get_episode(db, 1).messages[-1]
    assert (said.reasoning, said.content) == ("hmm", STICK)


def test_two_calls_in_one_turn_are_two_steps_and_both_are_answered(db):
    twice = completion(calls=[("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})])
    with serve_official_tools() as url, scripted_model(twice) as model:
        play_model(db, model.url, url, max_steps=3)
    assert [step.message for step in get_episode(db, 1).steps] == [2, 2, 5]
    assert model.requests[1]["messages"][-2:] == [
        {"role": "tool", "content": "3", "tool_call_id": "c0"},
        {"role": "tool", "content": "7", "tool_call_id": "c1"},
    ]
    assert next(Export(db, "").rows())["tools"] == model.requests[0]["tools"]


@pytest.mark.parametrize(
    "refusal",
    [
        (401, {}),
        (404, {}),
        (400, {"error": "The model `tiny` does not exist"}),
        (307, {}, {"Location": "/elsewhere"}),
    ],
)
def test_a_wrong_key_or_model_stops_the_run_at_once(db, refusal):
    with scripted_model(refusal) as model:
        run = play_model(db, model.url, episodes=50)
    assert (run.status, count_episodes(db), len(model.requests)) == ("failed", 0, 1)


def test_a_dead_endpoint_stores_no_errors(db):
    with dead_url() as url:
        assert "Cannot reach" in play_model(db, url, episodes=50).message
    assert count_episodes(db) == 0


def test_the_budget_stops_a_run_and_a_resume_pays_for_no_step_twice(db):
    with serve_ours(Walk) as url, scripted_model("<answer>left</answer>") as model:
        run = play_model(db, model.url, url, token_budget=200)
        assert "budget of 200 tokens" in run.message
        assert [(e.status, len(e.steps)) for e in find_episodes(db)] == [("running", 2)]
        assert play_run(db, run.id).status == "finished"
    episode = get_episode(db, 1)
    assert (len(model.requests), episode.total_reward, episode.usage.prompt_tokens) == (3, 1.5, 270)
    assert count_episodes(db, "prompt-tokens:270 completion-tokens:30") == 1
    assert [message.role for message in episode.messages] == ["system", *["user", "assistant"] * 3]


def test_a_key_is_sent_but_never_stored_or_printed_even_when_echoed(tmp_path):
    with scripted_model(f"{KEY} {STICK}", (401, {"error": f"bad key {KEY}"})) as model:
        arguments = ["run", "blackjack", "--policy", "llm:tiny", "--base-url", model.url]
        done = rollbook(
            tmp_path, *arguments, env={"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": model.url}, code=1
        )
    assert model.keys == [f"Bearer {KEY}"] * 2
    assert "Check the key in OPENAI_API_KEY" in done.stderr
    assert KEY not in done.stdout + done.stderr + rollbook(tmp_path, "show", 1, "--json").stdout
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_a_key_that_is_paired_with_another_endpoint_is_not_sent(tmp_path):
    with scripted_model(STICK) as model, dead_url() as other:
        arguments = ["run", "blackjack", "--policy", "llm:tiny", "--base-url", model.url]
        rollbook(tmp_path, *arguments, env={"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": other})
    assert set(model.keys) == {None}


def test_nothing_is_called_until_an_endpoint_is_named(tmp_path):
    done = rollbook(tmp_path, "run", "blackjack", "--policy", "llm:tiny", env={"OPENAI_BASE_URL": ""}, code=1)
    assert "--base-url" in done.stderr


def test_an_action_that_the_environment_refuses_is_a_failed_try(db):
    refused = '{"operation": "finalize", "patched_code": "x = 1"}'
    with scripted_model(refused, '{"operation": "finalize"}') as model:
        play_model(db, model.url, "code-review")
    episode = get_episode(db, 1)
    assert (episode.status, len(episode.steps), episode.messages[2].masked) == ("finished", 1, True)


def test_a_reply_that_the_server_stopped_for_looping_is_a_failed_try(db):
    with scripted_model(completion("<answer>Hit</answer> " * 9, "repetition"), STICK) as model:
        play_model(db, model.url)
    assert [step.action for step in get_episode(db, 1).steps] == [{"action": "Stick"}]
    assert count_episodes(db, "finding:cut-off") == 1
