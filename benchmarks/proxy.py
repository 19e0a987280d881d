"""The recorder's peak memory, and the latency that it adds to a call beside that of LiteLLM's proxy.

LiteLLM pins other versions of Rollbook's libraries, so install `litellm[proxy]` in an environment of its own:
python -m benchmarks.proxy [PATH/bin/litellm]
"""

import argparse
import base64
import io
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from PIL import Image

from benchmarks.measure import ROLLBOOK, peak_megabytes
from rollbook import Book
from support.chats import turns
from support.model_bodies import chat_body
from support.streaming import events_of, provider, stream
from support.tools import free_port, wait_until

CONVERSATIONS = 30
TURNS = 10
THINKING_SECONDS = 0.05
"""Between a stream's first token and its others."""
OPENINGS = {"short": 200, "100 KB": 100_000}
SCREENSHOT_SIDE = 252
"""A square of noise with this side is a PNG of 190 KB."""
KEY = "sk-benchmark-0123456789"
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_TELEMETRY": "False",
    "LITELLM_LOG": "ERROR",
    "NO_PROXY": "127.0.0.1",
}


def _upstream() -> None:
    """In a process of its own, until its stdin closes."""

    def answer(body: dict[str, object]) -> object:
        endpoint.requests.clear()
        reply = chat_body({"content": "Done, as far as I can tell."})
        role, first, *rest = events_of("chat", reply)
        return stream(role + first, THINKING_SECONDS, b"".join(rest)) if body.get("stream") else reply

    with provider(answer) as endpoint:
        print(endpoint.url, flush=True)
        sys.stdin.read()


@contextmanager
def _running(
    *command: object, env: dict[str, str] | None = None, quiet: bool = False
) -> Iterator[subprocess.Popen[str]]:
    output = subprocess.DEVNULL if quiet else subprocess.PIPE
    pipes = {"stdin": subprocess.PIPE, "stdout": output, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        list(map(str, command)), env=os.environ | (env or {}), text=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _litellm(program: str, upstream: str, folder: Path) -> Iterator[str]:
    model = {
        "model_name": "tiny",
        "litellm_params": {"model": "openai/tiny", "api_base": f"{upstream}/v1", "api_key": KEY},
    }
    settings = {
        "model_list": [model],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": KEY},
    }
    (config := folder / "litellm.yaml").write_text(json.dumps(settings))
    url = f"http://127.0.0.1:{(port := free_port())}"

    def answers() -> bool:
        assert process.poll() is None, "LiteLLM ended"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health/liveliness", trust_env=False).is_success
        return False

    with _running(
        program, "--config", config, "--host", "127.0.0.1", "--port", port, env=_OFFLINE, quiet=True
    ) as process:
        wait_until(answers, 180)
        yield url


def _seconds(client: httpx.Client, texts: list[str], streams: bool) -> float:
    """Until the whole reply, or the first token of a stream."""
    request = client.build_request(
        "POST", "/v1/chat/completions", json={"model": "tiny", "messages": turns(*texts), "stream": streams}
    )
    start, first = time.perf_counter(), None
    reply = client.send(request, stream=True).raise_for_status()
    for piece in reply.iter_bytes():
        if first is None and b"Done" in piece:
            first = time.perf_counter()
    assert first is not None
    return (first if streams else time.perf_counter()) - start


def _measure(urls: dict[str, str], opening: int, streams: bool) -> dict[str, list[float]]:
    seconds = defaultdict(list)
    with ExitStack() as stack:
        options = {"headers": {"authorization": f"Bearer {KEY}"}, "trust_env": False, "timeout": 60}
        clients = {
            name: stack.enter_context(httpx.Client(base_url=url, **options)) for name, url in urls.items()
        }
        for number in range(CONVERSATIONS // 3 if streams else CONVERSATIONS):
            texts = [f"Task {number} {streams}. " + "Some words. " * (opening // 12)]
            for turn in range(TURNS):
                for name, client in clients.items():
                    time.sleep(0.02)  # For what the last proxy still does after its reply.
                    taken = _seconds(client, texts, streams)
                    if number:
                        seconds[name].append(taken)
                texts += ["Done, as far as I can tell.", f"Go on with step {turn}."]
    return seconds


@contextmanager
def _recorder(upstream: str, db: Path) -> Iterator[tuple[str, int]]:
    """Gives the URL and the process id of `rollbook record`."""
    with _running(*ROLLBOOK, "record", "--upstream", upstream, "--port", 0, "--db", db) as process:
        yield process.stdout.readline().split()[-1], process.pid


def _screenshot(seed: str) -> list[dict[str, object]]:
    size = (SCREENSHOT_SIDE, SCREENSHOT_SIDE)
    png = io.BytesIO()
    Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * SCREENSHOT_SIDE**2)).save(png, "PNG")
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return [{"type": "text", "text": f"Screen {seed}."}, {"type": "image_url", "image_url": {"url": url}}]


def _tool_output(seed: str) -> str:
    return f"Output {seed}: " + random.Random(seed).randbytes(1050).hex()


def _peak(upstream: str, conversations: int, calls: int, observe: Callable[[str], object]) -> float:
    """Returns the peak megabytes of a new recorder, through which the conversations pass in turn."""
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "a.db"
        with _recorder(upstream, db) as (url, pid), httpx.Client(trust_env=False, timeout=60) as client:
            for number in range(conversations):
                messages = []
                for call in range(calls):
                    messages.append({"role": "user", "content": observe(f"{number}.{call}")})
                    reply = client.post(
                        f"{url}/v1/chat/completions", json={"model": "tiny", "messages": messages}
                    )
                    messages.append(reply.raise_for_status().json()["choices"][0]["message"])
            peak = peak_megabytes(pid)
        with Book(db) as book:
            assert book.count(f"steps:{calls}") == book.count() == conversations, "a conversation was split"
    return peak


def memory(upstream: str) -> None:
    one, eight = (_peak(upstream, conversations, 40, _screenshot) for conversations in (1, 8))
    print(
        f"40 calls with a screenshot each: a peak of {one:.0f} MB for one conversation, and {eight:.0f} MB for "
        f"eight: {eight / one:.2f}x (target: at most 1.5x)."
    )
    short, long = (_peak(upstream, 1, calls, _tool_output) for calls in (1, 500))
    print(f"Text: a peak of {short:.0f} MB for one call, and {long:.0f} MB for a conversation of 500.")


def latency(upstream: str, program: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "a.db"
        with _recorder(upstream, db) as (url, _), _litellm(program, upstream, Path(folder)) as peer:
            urls = {"direct": upstream, "Rollbook": url, "LiteLLM": peer}
            for name, opening in OPENINGS.items():
                for streams in (False, True):
                    direct, ours, theirs = (
                        1000 * statistics.median(each) for each in _measure(urls, opening, streams).values()
                    )
                    print(
                        f"{name}, {'first token' if streams else 'whole reply'}: {direct:.1f} ms directly. Rollbook adds "
                        f"{ours - direct:.1f} ms and LiteLLM {theirs - direct:.1f} ms: "
                        f"{(ours - direct) / (theirs - direct):.2f}x."
                    )
        with Book(db) as book:
            print(f"Stored: {book.count(f'steps:{TURNS}')} whole conversations, of {book.count()} episodes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm", nargs="?", help="LiteLLM's command, without which latency is left out")
    program = parser.parse_args().litellm
    with _running(sys.executable, "-c", "from benchmarks.proxy import _upstream; _upstream()") as process:
        upstream = process.stdout.readline().strip()
        assert upstream, "the stand-in endpoint did not start"
        memory(upstream)
        if program:
            latency(upstream, program)
        else:
            print("The latency is left out, since LiteLLM's command was not given.")


if __name__ == "__main__":
    main()
