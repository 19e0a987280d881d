import json
import re

import pytest
from anthropic.types import ToolResultBlockParam
from pydantic import TypeAdapter

from rollbook.backend.core.wording import dollars
from rollbook.backend.llm import caching
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run
from rollbook.db.records import Message
from support.cache_rules import TOOLS, CachingModel, reading
from support.models import completion, scripted_model
from support.rounds import teacher, write_tasks
from support.tools import rollbook

HELLO = [Message(role="user", content="Hello.")]


def read_report(folder, entry, *options, prompt="Read the report. How many regions has it?"):
    (folder / "report.py").write_text(TOOLS)
    write_tasks(folder / "t.csv", [{"question": prompt, "answer": 7}])
    with scripted_model(entry) as model:
        player = ["--policy", "llm:any", "--base-url", model.url, "--api", "messages", "--price", "3,0"]
        return rollbook(folder, "run", "t.csv", *player, *options), model.requests


@pytest.mark.parametrize(("steps", "calls_a_turn"), [(20, 1), (97, 6), (241, 15)])
def test_a_long_episodes_input_costs_less_than_a_third_and_as_much_as_is_billed(
    db, tmp_path, steps, calls_a_turn
):
    marked, unmarked = (CachingModel(reading(steps, calls_a_turn)) for _ in range(2))
    options = ["--tools", "report.py", "--max-steps", 300]
    read_report(tmp_path, marked, *options)
    _, requests = read_report(tmp_path, unmarked, *options, "--sampling", "cache_control=null")
    assert "cache_control" not in json.dumps(requests) and marked.billed <= 0.3 * unmarked.billed
    episodes = list(find_episodes(db, "success:true"))
    assert [len(episode.steps) for episode in episodes] == [steps, steps]
    assert [episode.usage.cost for episode in episodes] == pytest.approx(
        [3e-6 * each.billed for each in (marked, unmarked)]
    )
    assert "cache_control" not in episodes[0].model_dump_json()


def test_marked_requests_are_of_the_official_clients_types(tmp_path):
    _, requests = read_report(tmp_path, CachingModel(reading(4)), "--tools", "report.py")
    blocks = [
        block
        for said in requests[-1]["messages"][1:]
        for block in said["content"]
        if "cache_control" in block
    ]
    assert len(blocks) == 2
    for block in blocks:
        assert TypeAdapter(ToolResultBlockParam).validate_python(block) == block


def test_a_task_of_one_turn_pays_for_no_cache_that_nobody_reads(tmp_path):
    _, [request] = read_report(tmp_path, CachingModel(reading(1)), prompt="Count these. " + "one two " * 2000)
    assert "cache_control" not in json.dumps(request)


def test_a_server_that_refuses_the_marks_is_sent_none(db, tmp_path):
    served = CachingModel(reading(5))

    def reply(request):
        refusal = {"error": {"message": "messages.2.content.0.cache_control: Extra inputs are not permitted"}}
        return (400, refusal) if "cache_control" in json.dumps(request) else served(request)

    done, requests = read_report(tmp_path, reply, "--tools", "report.py")
    assert (
        "does not take cache_control" in done.stderr
        and len(requests) == 6
        and count_episodes(db, "success:true")
    )


def test_openrouter_is_asked_to_cache_only_where_its_provider_must_be():
    settings = ModelSettings(base_url="https://openrouter.ai/api/v1")
    for model, goes_on, is_marked in (
        ("anthropic/a", True, True),
        ("anthropic/a", False, False),
        ("openai/b", True, False),
    ):
        assert ("cache_control" in caching.marked({"model": model}, settings, goes_on=goes_on)) == is_marked


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (
            "chat",
            {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}},
        ),
        ("chat", {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_cache_hit_tokens": 800}),
        (
            "responses",
            {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 800}},
        ),
        ("messages", {"input_tokens": 200, "output_tokens": 10, "cache_read_input_tokens": 800}),
    ],
)
def test_cached_tokens_count_at_their_own_price(api, body):
    reply = completion("Hi.") | {"output": [], "content": "Hi.", "usage": body}
    with scripted_model(reply) as model:
        settings = ModelSettings(base_url=model.url, api=api, price={"input": 2, "output": 10, "cached": 0.5})
        meta = ChatEndpoint(settings).complete("any", HELLO).meta
    assert (meta["cached_tokens"], meta["cost"]) == (
        800,
        pytest.approx((200 * 2 + 800 * 0.5 + 10 * 10) / 1e6),
    )


def test_the_cost_is_estimated_before_and_counted_after(db, tmp_path):
    write_tasks(tmp_path / "t.csv", 20)
    with scripted_model(teacher) as model:
        rollbook(tmp_path, "models", "teacher", "--base-url", model.url, "--price", "100,1000")
        first, second = (
            rollbook(tmp_path, "run", "t.csv", "--policy", "llm:teacher").stderr for _ in range(2)
        )
    assert re.search(
        r"Estimated cost: about \$6\.0\d for 20 episodes, from the first prompt, if an episode has 1 turn of 300 tokens",
        first,
    )
    assert "Estimated cost: about $0.38 for 20 episodes, from 20 earlier episodes" in second
    solved = count_episodes(db, "run:1 success:true")
    assert f"Cost: $0.38, which is {dollars(0.38 / solved)} for each of {solved} solved tasks." in first
    [stats] = json.loads(rollbook(tmp_path, "stats", "run:1", "--json").stdout)
    assert (stats["cost"], stats["cost_per_solved_task"]) == pytest.approx((0.38, 0.38 / solved))
    assert [count_episodes(db, where) for where in ("cost>0.018", "cost>0.02", "cost:none")] == [40, 0, 0]


def test_a_budget_covers_the_player_and_the_grader_together_and_a_resume_adds_up(db, tmp_path):
    write_tasks(tmp_path / "t.csv", 8)
    with (
        scripted_model(teacher) as player,
        scripted_model(json.dumps({"reason": "So.", "score": 1})) as judge,
    ):
        for name, model, price in (
            ("teacher", player, "0,10000"),
            ("judge", judge, "0,30000"),
            ("free", judge, "none"),
        ):
            rollbook(tmp_path, "models", name, "--base-url", model.url, "--price", price)
        run = [
            "run",
            "t.csv",
            "--policy",
            "llm:teacher",
            "--budget",
            1.95,
            "--concurrency",
            1,
            "--skip-check",
        ]
        assert "free has no price" in rollbook(tmp_path, *run, "--grader", "llm:free", code=1).stderr
        assert (
            "The budget of $1.95 is spent" in rollbook(tmp_path, *run, "--grader", "llm:judge", code=1).stderr
        )
        assert (len(player.requests), len(judge.requests), get_run(db, 1).job.cost) == (
            5,
            5,
            pytest.approx(2),
        )
        assert "Cost: $3.20" in rollbook(tmp_path, "run", "--resume", 1).stderr
    assert count_episodes(db, "success:true") == 8


@pytest.mark.parametrize(
    ("amount", "text"), [(0, "$0.00"), (0.000234, "$0.00023"), (0.05, "$0.050"), (1234.5, "$1,234.50")]
)
def test_a_small_cost_is_not_shown_as_nothing(amount, text):
    assert dollars(amount) == text
