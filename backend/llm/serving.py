"""Starts a model's server when it is first asked, and ends it when the jobs that asked have ended."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.limits import DEFAULT_MAX_WAIT
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.jobs.waiting import Waiter, Waiting, current_waiter
from rollbook.backend.llm import transformers_server
from rollbook.backend.llm.served import TRANSFORMERS, Served
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.system import commands, keeper
from rollbook.backend.system.ports import LOOPBACK, is_listening, listen
from rollbook.db.errors import RollbookError

IDLE_SECONDS = 60.0
"""Outside a job, as on the Play page, a server is ended once it has not been asked for this long."""
_POLL_SECONDS = 0.1
_DYING_SECONDS = 0.5
_servers: dict[object, "Server"] = {}
_lock = threading.Lock()


class Server:
    """One process, which every thread and job that plays the same weights shares."""

    def __init__(self, title: str, served: Served, base_url: str, is_batched: bool) -> None:
        self._title, self._served, self._own_url, self._is_batched = title, served, base_url, is_batched
        self.url = ""
        self.takes_prompts = False
        """Whether it continues a text, besides answering a chat."""
        self.users: set[object] = set()
        self._stack, self._starting = ExitStack(), threading.Lock()
        self._failure = ""

    def need_running(self, waiter: Waiter) -> None:
        if not self.url:
            key = object()
            waiter.outages[key] = Waiting(f"Waiting for the server of {self._title} to start")
            try:
                with self._starting:
                    self._start_once(waiter)
            finally:
                del waiter.outages[key]
        self._need_alive()

    def blame(self) -> None:
        """After a request has failed: raises if the server has ended, since no later try could do better."""
        time.sleep(_DYING_SECONDS)
        self._need_alive()

    def close(self) -> None:
        self._failure = self._failure or f"The server of {self._title} was ended."
        with self._starting:
            self._stack.close()

    def _start_once(self, waiter: Waiter) -> None:
        if self.url:
            return
        try:
            self._need_no_failure()
            url = self._own_url or _free_url()
            self._spawn(url)
            self._wait_until_ready(url, waiter)
        except BaseException as error:
            self._stack.close()
            if not isinstance(error, RollbookError):
                raise
            self._failure = str(error)
            raise CannotPlay(self._failure) from None
        self.takes_prompts = self._served.has_template and _continues_text(url, self._served.weights)
        self.url = url

    def _spawn(self, url: str) -> None:
        weights, port = self._served.weights, urlsplit(url).port or 80
        if self._own_url and _is_taken(url):
            raise RollbookError(
                f"Another server answers at {url} already, and would be taken for {self._title}. End it first."
            )
        values = {"model": weights, "port": port}
        variables = commands.variables_of(values)
        if self._served.command == TRANSFORMERS:
            arguments = transformers_server.arguments(weights, port, is_batched=self._is_batched)
            variables |= transformers_server.VARIABLES
        else:
            arguments = commands.arguments_of(self._served.command, values)
        folder = keeper.new_folder()
        self._stack.callback(keeper.remove_folder, folder)
        self._log = folder / "server.log"
        self._process = self._stack.enter_context(commands.logged(arguments, variables, self._log))

    def _wait_until_ready(self, url: str, waiter: Waiter) -> None:
        seconds = max(waiter.max_wait, DEFAULT_MAX_WAIT)
        deadline = time.monotonic() + seconds
        while not _answers(url):
            self._need_alive()
            if time.monotonic() > deadline:
                raise RollbookError(
                    f"The server of {self._title} did not answer at {url} within {seconds:g} s. Check that its "
                    f"command listens there, or allow a longer wait. It printed:\n{commands.last_words(self._log)}"
                )
            waiter.sleep(_POLL_SECONDS)

    def _need_no_failure(self) -> None:
        if self._failure:
            raise CannotPlay(self._failure)

    def _need_alive(self) -> None:
        self._need_no_failure()
        status = self._process.poll()
        if status is None:
            return
        said = commands.last_words(self._log)
        cause = f"ended with status {status}"
        if commands.ran_out_of_memory(status, said):
            cause = "was killed or ran out of memory. Free some, or play fewer episodes at once"
        self._failure = f"The server of {self._title} {cause}." + (f" It printed:\n{said}" if said else "")
        raise CannotPlay(self._failure)


@contextmanager
def serving(settings: ModelSettings, *, is_batched: bool) -> Iterator[Server]:
    """Gives a model's running server, which then stays for the rest of this thread's job."""
    assert settings.served is not None
    waiter, served = current_waiter(), settings.served
    key = served.command, served.weights, settings.base_url, is_batched
    job = waiter.at_end
    user = waiter if job is not None else object()
    with _lock:
        server = _servers.setdefault(key, Server(settings.name, served, settings.base_url, is_batched))
        if job is not None and user not in server.users:
            job.callback(_leave, key, user)
        server.users.add(user)
    idle = 0.0
    try:
        server.need_running(waiter)
        yield server
        idle = IDLE_SECONDS
    finally:
        if job is None:
            timer = threading.Timer(idle, partial(_leave, key, user))
            timer.daemon = True
            timer.start()


def _leave(key: object, user: object) -> None:
    with _lock:
        server = _servers[key]
        server.users.remove(user)
        if server.users:
            return
        del _servers[key]
    server.close()


def _free_url() -> str:
    with listen(LOOPBACK, 0) as listener:
        return f"http://{LOOPBACK}:{listener.getsockname()[1]}/v1"


def _is_taken(url: str) -> bool:
    parts = urlsplit(url)
    return is_listening(parts.hostname or "", parts.port or 80)


def _answers(url: str) -> bool:
    """A server that is still loading its model answers 503."""
    try:
        return httpx.get(f"{url}/models", timeout=5, trust_env=False).status_code != 503
    except httpx.HTTPError:
        return False


def _continues_text(url: str, model: str) -> bool:
    body = {"model": model, "prompt": "Hello", "max_tokens": 1}
    try:
        answer: Any = httpx.post(
            f"{url}/completions", json=body, timeout=DEFAULT_MAX_WAIT, trust_env=False
        ).json()
    except (httpx.HTTPError, ValueError):
        return False
    return any("text" in as_object(choice) for choice in as_list(as_object(answer).get("choices")))
