"""A saved model whose server Rollbook starts and ends."""

import json
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer, processors

from rollbook import Book
from rollbook.backend.llm import serving
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.transformers_server import can_batch
from rollbook.backend.models.saved import get_model
from rollbook.backend.specialists.trial import player_of
from rollbook.db.episodes.queries import get_episode
from rollbook.db.jobs.runs import get_run
from rollbook.db.records import Message
from support.models import scripted_model
from support.own_programs import SERVER
from support.templates import model, model_folder
from support.tools import ROLLBOOK, read_jsonl, rollbook, wait_until
from support.training import freeze_sums, is_gone, requests_in, sums, train

CALL = 'First the order.\n<tool_call>\n{"name": "get_order", "arguments": {"order_id": "ORD-1000"}}\n</tool_call>'


@pytest.fixture
def diary(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVER_DIARY", str(tmp_path / "diary.jsonl"))
    freeze_sums(tmp_path)
    sums(tmp_path, 10)
    return tmp_path / "diary.jsonl"


def servers_in(diary):
    return [entry for entry in read_jsonl(diary) if "started" in entry]


def play(folder, *more, code=0):
    return rollbook(folder, "run", "tasks.csv", "--policy", "llm:student", *more, code=code)


def test_each_seed_is_served_for_its_run_and_then_ended(tmp_path, diary):
    train(tmp_path, "--seeds", 3)
    done = play(tmp_path)
    assert [Path(server["model"]).name for server in servers_in(diary)] == ["seed-0", "seed-1", "seed-2"]
    assert all(is_gone(server["pid"]) for server in servers_in(diary))
    assert "its seeds solve 90.0%, 50.0%, 70.0%. Together: 70.0%" in done.stdout
    rollbook(tmp_path, "export", "--where", "run:1", "--format", "rollbook", "-o", "all.jsonl")
    assert "rollbook-models" not in (tmp_path / "all.jsonl").read_text()


@pytest.mark.parametrize("server", ["", "chat"])
def test_calls_are_read_as_the_template_writes_them(tmp_path, diary, monkeypatch, server):
    monkeypatch.setenv("REPLY", CALL)
    train(tmp_path, serve=f"{SERVER} {server}")
    rollbook(tmp_path, "run", "shop", "--policy", "llm:student", "--episodes", 1, "--max-steps", 3)
    with Book(tmp_path / "rollbook.db") as book:
        [episode] = book.find("run:1")
    assert [step.action["tool_name"] for step in episode.steps] == ["get_order"] * 3
    assert {said.content for said in episode.messages if said.role == "assistant"} == {"First the order."}
    assert all(("messages" in request) == bool(server) for request in requests_in(diary))


@pytest.mark.parametrize("family", ["qwen2_5", "llama3_1"])
def test_a_model_is_asked_with_the_very_tokens_that_it_would_be_trained_on(
    tmp_path, diary, monkeypatch, family
):
    base = model_folder(tmp_path / "base", family)
    tokenizer = Tokenizer.from_file(f"{base}/tokenizer.json")
    if family == "llama3_1":
        first = "<|begin_of_text|>"
        tokenizer.post_processor = processors.TemplateProcessing(
            f"{first} $A", special_tokens=[(first, tokenizer.token_to_id(first))]
        )
        tokenizer.save(f"{base}/tokenizer.json")
    monkeypatch.setenv(
        "REPLY",
        CALL if family == "qwen2_5" else '{"name": "get_order", "parameters": {"order_id": "ORD-1000"}}',
    )
    train(tmp_path, base=base)
    rollbook(tmp_path, "run", "shop", "--policy", "llm:student", "--episodes", 1, "--max-steps", 3)
    rollbook(
        tmp_path,
        "export",
        "--where",
        "run:1",
        "--format",
        "tokens",
        "--tokenizer",
        base,
        "--allow-incomplete",
        "-o",
        "rows.jsonl",
    )
    [row] = read_jsonl(tmp_path / "rows.jsonl")
    starts = [at for at in range(1, len(row["labels"])) if row["labels"][at] >= 0 > row["labels"][at - 1]]
    # A server adds the tokenizer's own first token.
    assert [tokenizer.encode(request["prompt"]).ids for request in requests_in(diary)] == [
        row["input_ids"][:at] for at in starts
    ]
    assert len(starts) == 3


@pytest.mark.parametrize(
    ("fault", "said"), [("broken", "There is no such kernel."), ("dies", "Segmentation fault")]
)
def test_a_server_that_ends_stops_the_run_and_makes_no_loss(tmp_path, diary, fault, said):
    train(tmp_path, serve=f"{SERVER} {fault}")
    done = play(tmp_path, code=1)
    assert "The server of student@1 ended with status" in done.stderr and said in done.stderr
    assert len(servers_in(diary)) == 1
    assert rollbook(tmp_path, "ls", "--count", "run:1 -status:running").stdout.strip() == "0"


def test_a_killed_run_leaves_no_server_and_is_resumed_with_a_new_one(tmp_path, diary):
    train(tmp_path)
    asked = ["run", "tasks.csv", "--policy", "llm:student", "--attempts", "40", "--concurrency", "1"]
    with subprocess.Popen([*ROLLBOOK, *asked], cwd=tmp_path, stderr=subprocess.DEVNULL) as command:
        wait_until(lambda: diary.exists() and '"body"' in diary.read_text())
        command.kill()
    wait_until(lambda: is_gone(servers_in(diary)[0]["pid"]), 10)
    assert "400 episodes" in rollbook(tmp_path, "run", "--resume", 1).stdout


def test_a_model_that_never_answers_has_a_result_and_no_error(tmp_path, diary, monkeypatch):
    monkeypatch.setenv("REPLY", "")
    train(tmp_path, "--seeds", 2)
    assert "Together: 0.0%" in play(tmp_path, "--attempts", 6, "--retries", 0).stdout


def test_any_model_can_be_given_a_server(tmp_path, diary):
    rollbook(tmp_path, "models", "student", "--model", "some/model", "--serve", SERVER)
    play(tmp_path)
    assert {request["model"] for request in requests_in(diary) if "messages" in request} == {"some/model"}
    assert "Leave --ray out" in play(tmp_path, "--ray", "local", code=1).stderr
    assert "has no other model" in play(tmp_path, "--grader", "llm:judge", code=1).stderr
    assert "needs its endpoint" in rollbook(tmp_path, "models", "student", "--serve", "none", code=1).stderr


def test_another_server_at_its_address_is_not_taken_for_it(tmp_path, diary):
    with scripted_model("1000") as other:
        rollbook(tmp_path, "models", "student", "--base-url", other.url, "--serve", SERVER)
        assert "Another server answers" in play(tmp_path, code=1).stderr
        assert not other.requests


def test_a_trained_model_that_moves_to_an_endpoint_keeps_its_dataset_and_loses_its_seeds(tmp_path, diary):
    train(tmp_path, "--seeds", 2)
    with scripted_model("1000") as endpoint:
        moved = rollbook(tmp_path, "models", "student", "--base-url", endpoint.url, "--model", "x", "--json")
        play(tmp_path)
    assert json.loads(moved.stdout)["trained_on"] == "best@1"
    assert len(endpoint.requests) == 10 and not diary.exists()


def test_outside_a_job_a_server_ends_once_it_is_idle(tmp_path, db, diary, monkeypatch):
    monkeypatch.setattr(serving, "IDLE_SECONDS", 2)
    rollbook(tmp_path, "models", "small", "--model", model(), "--serve", SERVER)
    endpoint = ChatEndpoint(get_model(db, "small").settings())
    for _ in range(2):
        assert endpoint.complete("small@1", [Message(role="user", content="1 plus 1")]).content == "3"
    [server] = servers_in(diary)
    wait_until(lambda: is_gone(server["pid"]))


@pytest.mark.parametrize(
    ("sampling", "own", "batches"),
    [
        ({}, {}, True),
        ({"temperature": 0, "max_tokens": 9}, {}, True),
        ({"temperature": 0.7}, {}, False),
        ({"temperature": 0.7}, {"do_sample": True, "temperature": 0.6}, True),
        ({"temperature": 0}, {"do_sample": True, "temperature": 0.6}, False),
        ({"stop": ["x"]}, {}, False),
    ],
)
def test_requests_are_batched_only_where_their_sampling_then_holds(sampling, own, batches):
    assert can_batch(sampling, own) == batches


def test_a_specialist_that_a_served_model_played_can_be_tried_with_it_again(tmp_path, db, diary):
    train(tmp_path)
    rollbook(tmp_path, "specialist", "adder", "--prompt", "Add.")
    rollbook(tmp_path, "run", "tasks.csv", "--policy", "specialist:adder", "--model", "student")
    episode = get_episode(db, 11)
    again = player_of(episode, get_run(db, 1).plan, []).endpoint.settings
    assert again.served == get_model(db, "student").served and not again.sampling
    assert "rollbook-models" not in str(episode.policy_spec)
