"""A hand-written server's one game is never mixed with another, and its faults are named."""

import itertools
import subprocess
import threading
import time

import pytest
from fastapi import Response
from fastapi.responses import JSONResponse

from rollbook import EnvClient, collect_episode
from rollbook.backend.core.environment import EnvError, Refused, ServerFull
from rollbook.backend.envs.profiles.library import shipped_profile
from rollbook.backend.runs.offers import offer
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.preview import first_request
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.records.profile import Profile
from support import by_hand
from support.by_hand import Label, serve, serve_raw
from support.models import completion, scripted_model
from support.servers import serve_official_counter
from support.tools import ROLLBOOK, play, rollbook, wait_until

FLAT = {"wrap": False, "fields": {"label": by_hand.LABELS}}
STATED = Profile(dialect=FLAT, honours_seeds=True)


def slowly(observation):
    time.sleep(0.02)
    return {"label": by_hand.label_in("slow", observation, by_hand.TRIES - observation["attempts_left"])}


SLOWLY = f"python:{__name__}:slowly"


def stepping_by(step):
    """A server with no schema, whose resets work and whose steps are answered by `step(number)`."""
    steps = itertools.count(1)
    return serve_raw(lambda path, body: (200, {"n": 0}) if path == "/reset" else step(next(steps)))


def test_one_game_is_played_one_episode_at_a_time_whatever_is_asked(db):
    with serve(by_hand.flat) as (url, _):
        run = play(db, url, task="all", episodes=6, concurrency=6, policy=SLOWLY)
    assert count_episodes(db, "steps:3 return:0.5") == 6
    assert any("one at a time" in notice for notice in run.job.notices)


@pytest.mark.parametrize("name", by_hand.WITH_SESSIONS)
def test_a_server_with_sessions_holds_several_games_at_once(name):
    with by_hand.serve_dialect(name) as (url, _), EnvClient(url) as one, EnvClient(url) as other:
        one.reset(task_id="easy")
        other.reset(task_id="hard")
        assert (one.step({"label": "spam"}).reward, other.step({"label": "urgent"}).reward) == (1, 1)


def test_no_preview_draft_check_or_second_run_resets_a_game_in_progress(db, tmp_path):
    with serve(by_hand.flat) as (url, table), EnvClient(url.replace("127.0.0.1", "localhost")) as player:
        player.reset(task_id="hard")
        resets = table.count("/reset")
        with pytest.raises(ServerFull, match="one game for all"):
            first_request(Plan(env=url))
        assert not offer(Plan(env=url), tries_a_game=True).has_looked
        assert "one game for all" in rollbook(tmp_path, "doctor", "--server", url, code=1, env={}).stdout
        command = [*ROLLBOOK, "run", url, "--episodes", "1", "--db", str(db.path)]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        ) as second:
            assert any("no free slot" in line for line in second.stderr)
            assert table.count("/reset") == resets
            assert player.step({"label": "urgent"}).reward == 1
            player.close()
            second.stderr.read()
    assert (second.returncode, count_episodes(db, "status:finished")) == (0, 1)


def test_a_server_of_the_package_is_played_over_its_socket_even_with_a_stated_step():
    with serve_official_counter() as url, EnvClient(url, dialect={"wrap": "action"}) as client:
        client.reset()
        assert [client.step({"n": 2}).observation["total"] for _ in range(2)] == [2, 4]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (None, "It may have arrived, so it is not sent again"),
        ((500, "Internal Server Error"), "HTTP 500: Internal Server Error"),
        ((504, "<html>Gateway Timeout</html>"), "HTTP 504"),
        ((401, "Unauthorized"), "HTTP 401"),
        ((404, {"detail": "Session abc not found"}), "no longer has the game"),
        ((200, "Done!"), "no JSON object: 'Done!'"),
        ((400, {"detail": "Call /reset first"}), "no longer has the game"),
        ((200, {"reward": {"style": 1, "facts": 0}}), 'reward = "reward.style"'),
    ],
)
def test_a_step_that_may_have_arrived_is_never_sent_again(db, reply, said):
    got = []
    with stepping_by(lambda number: got.append(number) or reply) as url:
        play(db, url, episodes=1, profile=STATED)
    assert got == [1]
    assert said in get_episode(db, 1).error
    assert count_episodes(db, "outcome:void") == 1


@pytest.mark.parametrize(
    "reply",
    [
        (404, {"detail": "Ticket 7 not found"}),
        (400, {"error": "No active threats. Use one of: scan, reset_password"}),
        (409, {"detail": "That slot is taken"}),
    ],
)
def test_a_refusal_of_the_move_is_the_players_loss_and_not_void(db, reply):
    with stepping_by(lambda _: reply) as url:
        play(db, url, episodes=1, profile=STATED)
    assert get_episode(db, 1).fault == "answer"


def test_a_grading_route_that_fails_makes_the_game_void_and_repeats_no_step(db):
    def routes(app, table):
        by_hand.ungraded(app, table)
        app.get("/grader")(lambda: 1 / 0)

    with serve(routes) as (url, table):
        play(db, url, episodes=1, policy=SLOWLY)
    assert (table.count("/step"), count_episodes(db, "outcome:void")) == (3, 1)


def test_a_late_step_does_not_land_in_the_next_game(db):
    def routes(app, table):
        app.post("/reset")(lambda: table.reset().seen)

        @app.post("/step")
        def step(action: Label):
            if table.count("/step") == 1:
                time.sleep(1.5)
            return table[None].step(action.label)

    with serve(routes) as (url, table):
        play(db, url, episodes=2, timeout=0.5, policy=SLOWLY)
        assert table.count("/step") == 4
    late, after = find_episodes(db)
    assert "not sent again" in late.error
    assert (len(after.steps), after.total_reward) == (3, 0.5)


def test_an_interrupt_ends_the_wait_but_keeps_the_game_locked_until_the_step_ends():
    arrived, release = threading.Event(), threading.Event()

    def step(_):
        arrived.set()
        release.wait(30)
        return 200, {"n": 1}

    def is_free():
        try:
            return other.reset()
        except ServerFull:
            return None

    with (
        stepping_by(step) as url,
        EnvClient(url, dialect=FLAT) as client,
        EnvClient(url, dialect=FLAT) as other,
    ):
        client.reset()
        threading.Thread(target=lambda: arrived.wait(30) and client.interrupt()).start()
        with pytest.raises(EnvError, match="interrupted"):
            client.step({"label": "spam"})
        assert not is_free()
        release.set()
        wait_until(is_free)


def test_a_rate_limit_is_waited_out_without_a_reset(db):
    def routes(app, table):
        by_hand.flat(app, table)
        steps = itertools.count(1)

        @app.middleware("http")
        async def limit(request, call_next):
            if request.url.path == "/step" and next(steps) == 2:
                return JSONResponse({"error": "100 per 1 minute"}, 429, {"Retry-After": "1"})
            return await call_next(request)

    with serve(routes) as (url, table):
        play(db, url, episodes=1, policy=SLOWLY)
        assert table.requests[-3:] == ["/step"] * 3
    assert get_episode(db, 1).total_reward == 0.5


def test_a_rate_limit_that_lasts_stops_the_run_and_says_so(db):
    with stepping_by(lambda _: (429, {})) as url:
        run = play(db, url, episodes=1, profile=STATED, max_wait=0.2)
    assert (run.status, run.tally.errors) == ("failed", 0)
    assert "rate limit" in run.message


def test_an_error_in_a_200_is_a_refusal_that_earns_nothing(db):
    with (
        serve(by_hand.one_word) as (url, _),
        scripted_model("<answer>junk</answer>", "<answer>spam</answer>") as model,
    ):
        play(db, url, episodes=1, policy="llm:m", model={"base_url": model.url})
    assert "Choose one of" in model.requests[1]["messages"][-1]["content"]
    assert [step.reward for step in get_episode(db, 1).steps] == [1]


def test_an_error_field_of_a_flat_observation_is_feedback():
    replies = {
        "/reset": {"query": "", "error": None},
        "/step": {"query": "x", "error": "No such table", "reward": 0},
    }
    with serve_raw(lambda path, _: (200, replies[path])) as url, EnvClient(url, dialect=FLAT) as client:
        client.reset()
        assert client.step({"label": "spam"}).observation["error"] == "No such table"


def test_a_game_that_never_ends_is_cut_off_and_explained(db):
    with stepping_by(lambda number: (200, {"n": number, "reward": 1, "finished": True})) as url:
        run = play(db, url, episodes=2, profile=STATED, max_steps=5)
    assert count_episodes(db, "status:truncated steps:5") == 2
    assert any("No game ended" in notice and 'done = "NAME"' in notice for notice in run.job.notices)


def test_an_end_that_only_the_state_tells_is_named_and_can_be_stated(db):
    def routes(app, table):
        app.post("/reset")(lambda: table.reset().seen)
        app.get("/state")(lambda: {"done": table[None].done})

        @app.post("/step")
        def step(action: Label):
            if table[None].done:
                return JSONResponse({"detail": "Call reset() before step()."}, 400)
            return table[None].step(action.label) | {"done": False}

    with serve(routes) as (url, _):
        play(db, url, episodes=1, policy=SLOWLY)
        play(db, url, episodes=1, policy=SLOWLY, profile=Profile(dialect={"done": "state.done"}))
    unstated, stated = find_episodes(db)
    assert 'done = "state.done"' in unstated.error
    assert (stated.status, stated.total_reward) == ("finished", 0.5)


@pytest.mark.parametrize(
    "server", [lambda: serve(by_hand.untyped), lambda: serve_raw(lambda *_: (200, {"n": 1}))]
)
def test_an_unknown_step_is_never_guessed_and_the_message_gives_the_lines(tmp_path, server):
    with server() as served:
        url, table = served if isinstance(served, tuple) else (served, by_hand.Table())
        said = rollbook(tmp_path, "run", url, code=1).stderr
        assert table.count("/step") == 0
        (tmp_path / "mine.toml").write_text(said[said.index("[dialect]") :])
        rollbook(tmp_path, "run", url, "--profile", "mine.toml", "--episodes", 1, "--max-steps", 1)


def test_a_run_says_in_a_line_what_it_found(tmp_path):
    with serve(by_hand.wrapped) as (url, _):
        said = rollbook(tmp_path, "run", url, "--episodes", 1).stderr
    assert (
        "Sorting is played over plain HTTP: actions under 'action'; one game at a time; the task as 'task' in the "
        "query; 3 tasks (easy, medium, hard); a grade at GET /grader.\n"
    ) in said
    assert "--task all" in said


def test_a_reset_argument_that_the_server_would_ignore_is_refused():
    with (
        serve(by_hand.flat) as (url, _),
        EnvClient(url) as client,
        pytest.raises(Refused, match="It takes: task_id"),
    ):
        client.reset(size=3)


def test_a_step_is_sent_the_task_in_its_query_where_each_task_has_a_game():
    def routes(app, table):
        app.post("/reset")(lambda task_id="easy": table.reset(task_id, task_id).seen)

        @app.post("/step")
        def step(action: Label, task_id: str):
            return table[task_id].step(action.label)

    with serve(routes) as (url, _):
        assert collect_episode(url, "hard", lambda _: {"label": "urgent"}).final_score == 1
        lost = collect_episode(url, "hard", lambda _: {"label": "spam"})
    assert (lost.final_score, lost.cumulative_reward) == (0.1, 1.6)


def test_an_untyped_step_repeats_the_id_that_its_reset_issued():
    got = []
    server = serve_raw(lambda path, body: got.append(body) or (200, {"session_id": "s1", "n": 1}))
    with server as url, EnvClient(url, dialect=FLAT) as client:
        assert client.reset().observation == {"n": 1}
        client.step({"label": "spam"})
    assert got[-1] == {"label": "spam", "session_id": "s1"}


def test_a_step_that_is_answered_for_another_task_is_a_fault():
    replies = {"/reset": {"task_id": "hard"}, "/step": {"task_id": "easy", "reward": 1}}
    dialect = FLAT | {"check_tasks": False}
    with (
        serve_raw(lambda path, _: (200, replies[path] | {"n": 1})) as url,
        EnvClient(url, dialect=dialect) as client,
    ):
        client.reset(task_id="hard")
        with pytest.raises(EnvError, match=r'step = \{ body = \["task_id"\] \}'):
            client.step({"label": "spam"})


def test_tools_are_listed_and_called_with_the_token_in_the_stated_header(db, monkeypatch):
    def routes(app, table):
        app.post("/reset")(lambda: {"observation": {"tool_result": None}})
        app.post("/mcp")(lambda: {"result": {"tools": [{"name": "list_events"}]}})

        @app.post("/step")
        def step(body: dict, request: by_hand.Request):
            table.requests.append(str([body, request.headers["x-access-token"]]))
            return {"observation": {"success": True, "tool_result": {"text": "No events."}}, "reward": 1}

    with serve(routes, "Calendar API Clone") as (url, table):
        monkeypatch.setenv("ROLLBOOK_ENV_URL", url)
        monkeypatch.setenv("ROLLBOOK_ENV_TOKEN", "of-alice")
        request = first_request(Plan(env=url))
        assert (request.shipped, [tool.name for tool in request.tools]) == ("calendar", ["list_events"])
        assert any("no goal" in warning for warning in request.warnings)
        with scripted_model(completion(calls=[("list_events", {})]), "None.") as model:
            plan = {
                "policy": "llm:m",
                "model": {"base_url": model.url},
                "profile": shipped_profile("calendar"),
            }
            play(db, url, episodes=1, task="What is on today?", **plan)
    call = {"action_type": "ToolCallAction", "tool_name": "list_events", "arguments": {}}
    assert str([{"action": call}, "of-alice"]) in table.requests
    assert [said["content"] for said in model.requests[1]["messages"][1::2]] == [
        "What is on today?",
        "No events.",
    ]
    assert (get_episode(db, 1).status, get_episode(db, 1).success) == ("finished", None)


def test_a_site_that_is_no_server_is_not_taken_for_one(tmp_path):
    def routes(app, table):
        app.get("/{path:path}")(lambda path: Response("<html></html>"))

    with serve(routes) as (url, _table):
        assert "not an OpenEnv server" in rollbook(tmp_path, "run", url, code=1).stderr
