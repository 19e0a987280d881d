import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.llm.trial import try_call
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.records import Message
from support.models import scripted_model
from support.providers import DOORS, PROVIDERS, error, google_error, serve_provider
from support.tools import play, rollbook

CORRIDOR = "support.providers:Corridor"
KEY = "sk-test-0123456789abcdef"


def run_command(folder, url, *more, code=0):
    arguments = ["run", CORRIDOR, "--policy", "llm:tiny", "--base-url", url, "--episodes", 1]
    return rollbook(folder, *arguments, *more, code=code)


def play_corridor(db, url, episodes=1, concurrency=1, **settings):
    model = {"base_url": url, **settings}
    return play(db, CORRIDOR, policy="llm:tiny", episodes=episodes, concurrency=concurrency, model=model)


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_tool_episode_finishes_from_the_command_and_teaches_no_bad_reply(tmp_path, name):
    provider = PROVIDERS[name]
    sampling = [f"--sampling={key}={value}" for key, value in provider.sampling.items()]
    with serve_provider(name) as endpoint:
        done = run_command(tmp_path, endpoint.url, "--api", provider.api, *sampling)
    with Database(tmp_path / "rollbook.db") as db:
        episode = get_episode(db, 1)
        taught = [row["completion"] for row in Export(db, "", format="prompt-completion").rows()]
    assert episode.status == "finished"
    assert [step.action["arguments"]["door"] for step in episode.steps] == DOORS
    assert episode.meta.get("failed_tries", 0) == provider.failed_tries
    assert taught and "trap" not in json.dumps(taught)
    told = [line for line in done.stderr.splitlines() if line.startswith("tiny ")]
    assert len(told) == len(provider.notices)
    assert all(notice in " ".join(told) for notice in provider.notices)


def test_what_one_thread_learned_is_shared_and_told_once_and_the_replies_name_it(db):
    with serve_provider("mistral_seed") as endpoint:
        run = play_corridor(db, endpoint.url, episodes=12, concurrency=3)
    assert run.job.notices == ["tiny does not take seed, so it is left out."]
    assert sum("seed" in request for request in endpoint.requests) <= 3
    assert count_episodes(db, "status:finished") == 12
    assert get_episode(db, 1).messages[2].meta["left_out"] == ["seed"]


def test_a_judge_tells_what_it_learned_too(db, tmp_path):
    def answer(request):
        if "max_tokens" in request:
            return error(400, "Unsupported parameter: 'max_tokens'")
        return '{"label": "good", "reason": "Fine."}'

    play(db, episodes=2)
    with scripted_model(answer) as model:
        options = ["--base-url", model.url, "--sampling", "max_tokens=99"]
        done = rollbook(tmp_path, "judge", "--model", "llm:tiny", "--rubric", "Any.", *options)
    assert done.stderr.count("sent as max_completion_tokens") == 1
    assert model.requests[-1]["max_completion_tokens"] == 99


def test_reasoning_that_is_counted_only_in_the_total_spends_the_budget(db):
    with serve_provider("xai_usage") as endpoint:
        run = play_corridor(db, endpoint.url, episodes=10, token_budget=3000)
    assert "budget of 3,000 tokens" in run.message
    assert len(endpoint.requests) == 2
    assert get_episode(db, 1).messages[2].meta["completion_tokens"] == 2010


def test_a_flagged_input_ends_only_its_episode(db):
    with serve_provider("openrouter_flagged") as endpoint:
        run = play_corridor(db, endpoint.url, episodes=3)
    assert (run.status, run.tally.episodes, run.tally.errors) == ("finished", 3, 1)
    assert "flagged this input" in next(iter(find_episodes(db, "status:error"))).error


@pytest.mark.parametrize("name", ["openai_reasoning", "openai_responses", "anthropic_messages"])
def test_a_trial_call_sends_what_a_run_sends_first(db, name):
    settings = {"api": PROVIDERS[name].api, "sampling": PROVIDERS[name].sampling}
    with serve_provider(name) as played, serve_provider(name) as tried:
        play_corridor(db, played.url, **settings)
        episode = get_episode(db, 1)
        seed = played.requests[0].get("seed", 0)
        try_call(
            ModelSettings(base_url=tried.url, **settings),
            "tiny",
            episode.messages[:2],
            episode.tools,
            seed=seed,
        )
    assert tried.requests == played.requests[: len(tried.requests)] != []


def test_a_flagged_trial_call_does_not_forbid_the_run():
    with serve_provider("openrouter_flagged") as endpoint:
        reply = try_call(
            ModelSettings(base_url=endpoint.url), "tiny", [Message(role="user", content="hall: 1")]
        )
    assert "filter" in reply.meta["unusable"]


def test_thinking_parts_and_a_refusal_are_kept(db):
    for name in ("mistral_thinking", "openai_refusal"):
        with serve_provider(name) as endpoint:
            play_corridor(db, endpoint.url)
    thought, refusal = get_episode(db, 1).messages[2], get_episode(db, 2).messages[4]
    assert (thought.reasoning, thought.content) == ("Which door?", "This one.")
    assert (refusal.content, refusal.masked) == ("I will not open that trap.", True)
    assert refusal.meta["unusable"] == "the model refused"


@pytest.mark.parametrize("name", ["gemini_signatures", "openai_responses", "anthropic_messages"])
def test_signatures_survive_a_resume(tmp_path, name):
    provider = PROVIDERS[name]
    two_steps = 100 * (2 + provider.failed_tries)
    with serve_provider(name) as endpoint:
        run_command(tmp_path, endpoint.url, "--api", provider.api, "--token-budget", two_steps, code=1)
        rollbook(tmp_path, "run", "--resume", 1)
    assert json.loads(rollbook(tmp_path, "ls", "--json").stdout)["status"] == "finished"


def test_a_failed_call_is_an_error_to_anthropic(db):
    with serve_provider("anthropic_messages") as endpoint:
        play_corridor(db, endpoint.url, api="messages")
    [result] = endpoint.requests[-1]["messages"][-1]["content"]
    assert (result["tool_use_id"], result["is_error"]) == ("green", True)
    assert get_episode(db, 1).policy_spec.settings["api"] == "messages"


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (google_error(400, "Please pass a valid API key", status="INVALID_ARGUMENT"), "refused access"),
        (google_error(400, "API key not valid. Please pass a valid API key."), "refused access"),
        (error(400, "Your credit balance is too low to access the Anthropic API."), "refused access"),
        (error(403, "Key limit exceeded", code=403), "refused access"),
        ((200, {"error": {"code": 402, "message": "Out of credits"}}), "refused access"),
        (error(400, "maker/tiny is not a valid model ID", code=400), "Check the model's name"),
    ],
)
def test_a_fault_of_the_account_or_the_model_stops_the_run_whatever_its_status(db, refusal, advice):
    with scripted_model(refusal) as model:
        run = play_corridor(db, model.url, episodes=50)
    assert (run.status, count_episodes(db), len(model.requests)) == ("failed", 0, 1)
    assert advice in run.message


@pytest.mark.parametrize(
    ("name", "headers"),
    [
        ("openai_responses", {"Authorization": f"Bearer {KEY}", "x-api-key": None, "api-key": None}),
        ("anthropic_messages", {"x-api-key": KEY, "anthropic-version": "2023-06-01"}),
        ("azure_classic", {"api-key": KEY}),
    ],
)
def test_each_api_gets_the_key_in_its_own_header(tmp_path, monkeypatch, name, headers):
    with serve_provider(name) as endpoint:
        monkeypatch.setenv("MY_API_KEY", KEY)
        monkeypatch.setenv("MY_BASE_URL", endpoint.url.partition("?")[0])
        run_command(tmp_path, endpoint.url, "--api", PROVIDERS[name].api)
    assert {header: endpoint.headers[header] for header in headers} == headers


@pytest.mark.parametrize("name", ["openai_reasoning", "openai_responses", "anthropic_messages"])
def test_the_doctor_gets_an_answer_from_a_reasoning_model(tmp_path, name):
    with serve_provider(name) as endpoint:
        options = ["--base-url", endpoint.url, "--model", "tiny", "--api", PROVIDERS[name].api]
        said = rollbook(tmp_path, "doctor", *options).stdout
    assert "tiny answered one call" in said
    assert ("sent as max_completion_tokens" in said) == (name == "openai_reasoning")


@contextmanager
def socks_proxy(port):
    """Leads every name to this port of the loopback address."""
    names = []

    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            names.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
                threading.Thread(target=relay, args=(upstream, self.connection), daemon=True).start()
                relay(self.connection, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"socks5://127.0.0.1:{server.server_address[1]}", names
        finally:
            server.shutdown()


@pytest.fixture
def set_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return lambda url: monkeypatch.setenv("ALL_PROXY", url)


def test_an_episode_finishes_through_a_socks_proxy(tmp_path, set_proxy):
    with serve_provider("xai_usage") as endpoint, socks_proxy(urlsplit(endpoint.url).port) as (proxy, names):
        set_proxy(proxy)
        run_command(tmp_path, "http://model.invalid/v1")
    assert (names, len(endpoint.requests)) == (["model.invalid"], 3)


def test_a_proxy_of_an_unknown_kind_gets_a_clear_error(tmp_path, set_proxy):
    with socks_proxy(0) as (proxy, names):
        set_proxy(proxy.replace("socks5://", "socks4://me:secret@"))
        said = run_command(tmp_path, "http://model.invalid/v1", code=1).stderr
    assert "socks5://HOST:PORT" in said and "secret" not in said and not names
