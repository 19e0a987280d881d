"""An outage costs nothing: it is waited out, and no paid step is lost or paid for again."""

import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.jobs import waiting
from rollbook.backend.play.rollout import LOSSES_A_CALL
from rollbook.backend.review.labels import label_episodes
from rollbook.backend.runs import threads
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.jobs import request_stop
from rollbook.db.jobs.runs import get_run
from rollbook.db.upkeep.backup import back_up
from rollbook.db.upkeep.integrity import damage
from support.models import scripted_model
from support.servers import serve_ours
from support.tools import play, rollbook, wait_until
from support.toys import Walk

LEFT = "<answer>left</answer>"
WHOLE = ["system", *["user", "assistant"] * 3]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "walk", "support.toys:Walk")
    monkeypatch.setattr(waiting, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(waiting, "LONGEST_PAUSE_SECONDS", 0.1)


class Relay(socketserver.ThreadingTCPServer):
    """Stands before a server, and can cut every connection to it."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        self._target, self._open, self.is_up = urlsplit(url), [], True
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self._target.path}"

    def finish_request(self, client, _):
        if self.is_up:
            with socket.create_connection((self._target.hostname, self._target.port)) as server:
                self._open += [client, server]
                threading.Thread(target=self._copy, args=(server, client), daemon=True).start()
                self._copy(client, server)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self, stay_down=True):
        self.is_up = not stay_down
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)


@contextmanager
def relayed(url):
    with Relay(url) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


def planned(db, env, url, episodes=1, **more):
    return submit(
        db, Game(Plan(env=env, policy="llm:tiny", episodes=episodes, model={"base_url": url}, **more))
    )


def back_up_once_waited_for(relay):
    def on_progress(run):
        relay.is_up |= "trying again" in run.job.describe_waiting()

    return on_progress


def assert_whole(episode):
    assert (episode.status, episode.total_reward, episode.error) == ("finished", 1.5, None)
    assert [message.role for message in episode.messages] == WHOLE
    assert [step.message for step in episode.steps] == [2, 4, 6]
    assert episode.meta == {}
    assert (episode.usage.prompt_tokens, episode.usage.completion_tokens) == (270, 30)


def test_a_running_episode_appends_its_steps_and_resumes_from_them(db, monkeypatch):
    monkeypatch.setattr(threads, "PAID_CHECKPOINT_SECONDS", 0)
    seen = []

    def look_once_stored(_):
        wait_until(lambda: count_episodes(db, "steps:20"))
        with db.read() as connection:
            seen.append(connection.exec_driver_sql("SELECT length(body) FROM episode_tail").scalars().all())
        back_up(db.path, db.path.with_name("killed.db"))
        return LEFT

    with scripted_model(*[LEFT] * 20, look_once_stored, LEFT) as model:
        play_run(db, planned(db, "walk", model.url, reset={"length": 22}))
        assert len(seen[0]) == 19 and max(seen[0]) < 1.2 * min(seen[0])
        with Database(db.path.with_name("killed.db")) as killed:
            with killed.write() as connection:
                connection.exec_driver_sql("UPDATE job SET heartbeat = 0")
            assert get_episode(killed, 1).messages == get_episode(db, 1).messages[:41]
            assert play_run(killed, 1).status == "finished"
            assert get_episode(killed, 1).steps == get_episode(db, 1).steps
            with killed.read() as connection:
                assert connection.exec_driver_sql("SELECT count(*) FROM episode_tail").scalar() == 0
    assert len(model.requests) == 22 + 2


def test_a_model_that_is_down_in_mid_run_costs_only_the_calls_in_flight(db):
    def go_down(_):
        relay.cut()
        return LEFT

    with scripted_model(*[LEFT] * 4, go_down, LEFT) as model, relayed(model.url) as relay:
        run_id = planned(db, "walk", relay.url, episodes=3)
        run = play_run(db, run_id, on_progress=back_up_once_waited_for(relay))
    assert (run.status, run.tally.episodes, len(model.requests)) == ("finished", 3, 9 + 1)
    for episode in find_episodes(db):
        assert_whole(episode)


def test_a_longer_outage_stops_the_run_and_it_resumes_with_its_steps(db):
    is_down = True
    with scripted_model(LEFT, lambda _: (503, "asleep") if is_down else LEFT) as model:
        run = play_run(db, planned(db, "walk", model.url, max_wait=0.1))
        assert (run.status, run.tally.errors) == ("failed", 0)
        assert "after 0.1 s (HTTP 503: asleep)" in run.message
        is_down, asked = False, len(model.requests)
        assert play_run(db, run.id).status == "finished"
    assert len(model.requests) == asked + 2
    assert_whole(get_episode(db, 1))


def test_a_pause_longer_than_the_wait_stops_the_run_at_once(db):
    with scripted_model((429, {}, {"Retry-After": 3600})) as model:
        run = play_run(db, planned(db, "walk", model.url))
    assert (run.status, len(model.requests), "pause of 3600 s" in run.message) == ("failed", 1, True)


@pytest.mark.parametrize("trouble", ["HTTP 429, trying again in", "no answer for"])
def test_a_run_says_what_it_waits_for_and_stop_ends_it_with_its_steps(db, monkeypatch, trouble):
    monkeypatch.setattr(waiting, "SLOW_SECONDS", 1)
    monkeypatch.setattr(threads, "STOP_GRACE_SECONDS", 0.1)
    release = threading.Event()
    second = (429, {}, {"Retry-After": 500}) if "429" in trouble else lambda _: release.wait(600) and LEFT
    with scripted_model(LEFT, second) as model, ThreadPoolExecutor() as pool:
        playing = pool.submit(play_run, db, run_id := planned(db, "walk", model.url))
        try:
            wait_until(lambda: trouble in get_run(db, run_id).job.describe_waiting())
            request_stop(db, get_run(db, run_id).job.id)
            assert playing.result(60).status == "stopped"
        finally:
            release.set()
    assert (len(model.requests), len(get_episode(db, 1).steps)) == (2, 1)


def test_the_command_says_what_it_waits_for_and_takes_a_longest_wait(tmp_path):
    stick = "<answer>Stick</answer>"
    with scripted_model((429, {}, {"Retry-After": 1}), stick, (429, {}, {"Retry-After": 60})) as model:
        arguments = ["--policy", "llm:tiny", "--base-url", model.url, "--max-wait", 30]
        said = rollbook(tmp_path, "run", "blackjack", *arguments, code=1).stderr
    assert all(words in said for words in ("HTTP 429, trying again", "pause of 60 s", "--resume 1"))


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize("max_wait", [600, 0])
def test_the_action_that_a_dropped_server_missed_is_taken_without_asking_again(db, at, max_wait):
    def drop_the_server(_):
        relay.cut()
        return LEFT

    script = [*[LEFT] * at, drop_the_server, LEFT]
    with serve_ours(Walk) as url, relayed(url) as relay, scripted_model(*script) as model:
        run_id = planned(db, relay.url, model.url, max_wait=max_wait)
        run = play_run(db, run_id, on_progress=back_up_once_waited_for(relay))
        if not max_wait:
            assert (run.status, run.tally.errors) == ("failed", 0)
            relay.is_up = True
            run = play_run(db, run_id)
    assert (run.status, len(model.requests)) == ("finished", 3)
    assert_whole(get_episode(db, 1))


def test_an_action_that_always_ends_its_session_is_an_error_and_no_endless_loop(db):
    cuts = []

    class Crashing(Walk):
        def step(self, action):
            if self.seed == 0 and self.seen["path"]:
                cuts.append(relay.cut(stay_down=False))
            return super().step(action)

    with serve_ours(Crashing) as url, relayed(url) as relay:
        run = play(db, relay.url, episodes=2)
    assert (run.status, run.tally.errors, len(cuts)) == ("finished", 1, LOSSES_A_CALL)
    assert "connection to the server was lost" in run.message


@pytest.mark.parametrize("labelled", [False, True])
def test_retrying_goes_on_from_the_paid_steps_when_the_environment_broke(db, monkeypatch, labelled):
    monkeypatch.setattr(Walk, "broken_seeds", {0})
    with scripted_model(LEFT) as model:
        run = play_run(db, planned(db, "walk", model.url))
        assert run.tally.errors == 1
        if labelled:
            label_episodes(db, "bad", ids=[1])
        monkeypatch.setattr(Walk, "broken_seeds", set())
        assert play_run(db, run.id, retry_errors=True).tally.errors == 0
    [episode] = find_episodes(db, f"run:{run.id}")
    assert_whole(episode)
    assert (len(model.requests), episode.id, episode.label, damage(db)) == (3, 1 + labelled, None, [])


def test_a_checkpoint_that_no_longer_replays_is_kept_outside_the_run(db, monkeypatch):
    with scripted_model(LEFT, (401, {}), LEFT) as model:
        run = play_run(db, planned(db, "walk", model.url))
        step = Walk.step
        monkeypatch.setattr(Walk, "step", lambda self, _: step(self, {"move": "right"}))
        run = play_run(db, run.id)
    kept, again = find_episodes(db)
    assert (kept.id, kept.run, kept.fault, len(kept.steps)) == (1, None, "replay", 1)
    assert (run.status, run.tally.errors, damage(db)) == ("finished", 0, [])
    assert f"meta.left_run:{run.id}" in run.message
    assert_whole(again)
