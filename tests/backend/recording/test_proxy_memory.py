"""The recorder holds no request once its call is over, however that call ended."""

import gc
import json
import threading
import tracemalloc
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, IncompleteRead

import pytest
from starlette.responses import JSONResponse

from support.chats import turns
from support.model_bodies import chat_body
from support.servers import dead_url
from support.streaming import PATHS, chunk, events_of, recording, stream
from support.tools import wait_until

SIZE = 2**19
CALLS = 6
HELLO = chat_body({"content": "Hello there."})
ANSWERS = {
    "whole": lambda: HELLO,
    "streamed": lambda: stream(*events_of("chat", HELLO)),
    "refused": lambda: JSONResponse({"error": {"message": "Slow down"}}, 429),
    "broken": lambda: stream(chunk({"content": "Hell"}), 0.01, OSError()),
    "hung up": lambda: stream(chunk({"content": "Hell"}), threading.Event()),
}


@contextmanager
def no_collector():
    gc.disable()
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()
        gc.enable()


def large_blocks():
    """Counts what is left of the requests, but for the copies that the stand-in provider read."""
    traces = tracemalloc.take_snapshot().traces
    stand_in = ("starlette/requests.py", "json/decoder.py")
    return sum(each.size >= SIZE and not each.traceback[0].filename.endswith(stand_in) for each in traces)


def call(url, number, hangs_up):
    """It does not use httpx, whose own cycles would hold the request."""
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection, suppress(IncompleteRead):
        body = {"model": "tiny", "messages": turns(f"{number} " + "word " * (SIZE // 5 + 1))}
        connection.request("POST", PATHS["chat"], json.dumps(body))
        with connection.getresponse() as reply:
            reply.read(1 if hangs_up else None)


def assert_requests_are_freed(job, hangs_up=False):
    with no_collector():
        for number in range(CALLS):
            call(job.url, number, hangs_up)
        wait_until(lambda: job.counts.calls + job.counts.failed == CALLS)
        # SQLite's statements and an idle connection may each still hold the latest.
        wait_until(lambda: large_blocks() < CALLS // 2, 10)


@pytest.mark.parametrize("ending", ANSWERS)
def test_a_finished_call_is_freed_without_the_cycle_collector(rig, ending):
    rig.upstream.answer = lambda _: ANSWERS[ending]()
    assert_requests_are_freed(rig.job, hangs_up=ending == "hung up")


def test_a_call_to_a_dead_upstream_is_freed_without_the_cycle_collector(db):
    with dead_url() as url, recording(db, url) as job:
        assert_requests_are_freed(job)
