"""Holds one game on a server that is played over plain HTTP: a hand-written one, or one of OpenEnv 0.1."""

import re
import threading
import uuid
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from rollbook.backend.core.environment import EnvError, Refused, SessionLost, StepResult
from rollbook.backend.core.fields import field_at, key_text
from rollbook.backend.core.goals import TASK_KEYS, task_fields
from rollbook.backend.core.grades import GRADER, number_in_result, states_grade
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.observations import same_observation
from rollbook.backend.core.returns import as_reply
from rollbook.backend.jobs.waiting import notify
from rollbook.backend.openenv import frames, replies
from rollbook.backend.openenv.endpoint import Endpoint, NoAnswer, Reply, Request, within_rate_limit
from rollbook.backend.openenv.missing_lines import WRAP_LINE, ask_for_lines
from rollbook.backend.openenv.server_lock import take_server
from rollbook.db.errors import ProfileError
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect, Route

LATE_SECONDS = 300
"""A request may change the game after its timeout. No other game begins for ten timeouts more, or at most this."""
UNEARNED_GRADE = 0.2
"""A route that gives more than this before any step is not grading the game."""
_NO_GAME = re.compile(
    r"\b(call|post|run|use|must)\b.{0,20}reset|reset.{0,20}\b(first|before)\b|not (been )?(initiali[sz]ed|started)"
    r"|no active|(unknown|invalid|expired) (session|episode|env_id)|(session|episode).{0,60}(not found|expired)",
    re.IGNORECASE,
)


class HttpConnection:
    """It never sends a step a second time, unless the server is known not to have taken it."""

    refuses_unknown_tasks = False

    def __init__(self, endpoint: Endpoint, dialect: Dialect) -> None:
        # An endpoint of its own, since a late request must outlive the client.
        self._endpoint, self._dialect = endpoint.twin(dialect.token_header), dialect
        self._lock = None if dialect.shared is False else take_server(endpoint)
        self._own_session = uuid.uuid4().hex if dialect.shared is False else None
        self._session: Any = None
        self._task: Any = None
        self._actions: list[Any] = []
        self._arguments: Json = {}
        self._first: Json = {}
        self._named: dict[str, str] = {}
        """The fields in which the reset's reply named a task, if one was asked for."""
        self._looks_at_state = False
        self._unearned: dict[str, list[Any]] = {}
        """By task, what the grading route said before any step."""
        self._pending: Future[Reply] | None = None
        self._woken = threading.Event()
        self.is_open = True

    def reset(self, arguments: Json) -> StepResult[Json]:
        self._actions = []
        body = self._reset(arguments)
        if self._dialect.protocol == "openenv-0.1":
            return frames.read_result(body)
        result = replies.read_reply(body, self._dialect)
        self._first = result.observation
        self._looks_at_state = replies.is_acknowledgement(body) and bool(self._dialect.state.path)
        if self._looks_at_state:
            result.info, result.observation = (result.info or {}) | result.observation, self._seen_in_state()
        return StepResult(result.observation, info=result.info)

    def step(self, action: Json) -> StepResult[Json]:
        dialect = self._dialect
        if dialect.wrap is None:
            raise ProfileError(ask_for_lines([WRAP_LINE]))
        self._look_at_grader()
        if action.get("type") == "call_tool":  # That key is the package's own.
            action = {name: value for name, value in action.items() if name != "type"}
        action = dialect.step.fixed | action
        given = {dialect.wrap: action} if dialect.wrap else action
        reply = self._send(self._request(dialect.step, given | self._context(dialect.step)), "step")
        body = self._accepted(reply, "step")
        if dialect.protocol == "openenv-0.1":
            return frames.read_result(body)
        if dialect.done.startswith("state.") and "state" not in body:
            body = body | {"done": field_at({"state": self.state()}, dialect.done)}
            dialect = dialect.model_copy(update={"done": "done"})
        result = replies.read_reply(body, dialect)
        self._need_same_task(body)
        # A game that has ended cannot be tried again, so there the error is its end.
        if self._holds_error(body) and not result.done:
            raise self._refusal(body, "step")
        if self._holds_error(body) and result.reward:
            result.reward = min(result.reward, 0.0)
        self._actions.append(given.get("action", action))
        if self._looks_at_state and not result.observation and not result.done:
            result.observation = self._seen_in_state()
        if result.done and not states_grade(as_reply({}, result.info)):
            self._add_grade(result)
        return result

    def state(self) -> Json:
        route = self._dialect.state
        if not route.path:
            raise EnvError("The server has no route for its state.")
        return self._accepted(self._send(self._request(route, self._context(route)), "state"), "state")

    def interrupt(self) -> None:
        """Ends the connection without waiting. Any thread may call it."""
        self.is_open = False
        self._woken.set()

    def close(self) -> None:
        self.is_open = False
        if self._pending is None:
            self._let_go()
        else:
            self._pending.add_done_callback(lambda _: self._let_go())

    def _let_go(self) -> None:
        self._endpoint.close()
        if self._lock:
            self._lock.release(force=True)

    def _reset(self, arguments: Json) -> Json:
        dialect, route = self._dialect, self._dialect.reset
        given = {name: value for name, value in arguments.items() if name != "seed" or name in route.names}
        unknown = given.keys() - {*route.names, dialect.task_key}
        if unknown and route.body is not None:
            raise Refused(
                f"The server's reset has no argument '{min(unknown)}', and would ignore it. "
                f"It takes: {', '.join(route.names) or 'nothing'}."
            )
        self._task = next((given[key] for key in (dialect.task_key, *TASK_KEYS) if key in given), None)
        key = dialect.session_key
        self._session = self._own_session if key in route.names or route.body is None else None
        reply = self._send(self._request(route, route.fixed | given | self._sessions(route)), "reset")
        if reply.status == 404 and self._session:
            # This server takes only the ids that it has issued.
            self._session = None
            reply = self._send(self._request(route, route.fixed | given), "reset")
        body = self._accepted(reply, "reset")
        if body.get("error") and not replies.wrapper_of(body, dialect):
            raise self._refusal(body, "reset")
        if body.get("done") is True and as_object(body.get("info")).get("error"):
            raise self._refusal(body["info"], "reset")
        holders = (body, body.get("info"), body.get(replies.wrapper_of(body, dialect)))
        names = (key, "session_id") if key in dialect.step.headers else (key,)
        issued = [as_object(holder).get(name) for holder in holders for name in names]
        self._session = next(filter(None, issued), self._session)
        self._named = task_fields(body) if self._task is not None else {}
        if self._task is None:
            named = (field_at(body, path) for path in task_fields(body) if path.endswith(TASK_KEYS[:3]))
            self._task = next(named, None)
        self._arguments = arguments
        return body

    def _seen_in_state(self) -> Json:
        return replies.read_reply(self.state(), self._dialect).observation

    def _need_same_task(self, body: Json) -> None:
        """Some servers keep a game for each task, and give a step that names none to their first."""
        for path, task in task_fields(body).items():
            began = self._named.get(path)
            if path.endswith(TASK_KEYS[:3]) and began == key_text(self._task) != task:
                raise EnvError(
                    f"The game began as the task '{began}', and a step was answered for '{task[:60]}'. Another "
                    "program may use the server. If each step must repeat the task, say so in a profile: under "
                    f'[dialect], step = {{ body = ["{path.rpartition(".")[2]}"] }}.'
                )

    def _holds_error(self, body: Json) -> bool:
        """In a flat observation that had the field from the start, it is the game's own feedback."""
        is_own_field = "error" in self._first and not replies.wrapper_of(body, self._dialect)
        return bool(body.get("error")) and not is_own_field

    def _look_at_grader(self) -> None:
        """Some routes that take a task play it with an agent of their own. They show it by grading a fresh game."""
        route, task = self._dialect.grader, key_text(self._task)
        if not route or self._dialect.trusts_grader or self._actions or task in self._unearned:
            return
        if self._task is not None and set(route.names) & set(TASK_KEYS):
            answers = [self._ask_grader(route)]
            if (number_in_result(answers[0]) or 0) > UNEARNED_GRADE:
                self._unearned[task] = [*answers, self._ask_grader(route)]
                first = self._first
                if not same_observation(first, self.reset(self._arguments).observation):
                    raise EnvError(
                        f"{route.path} may have played this game itself, and it does not start alike again."
                    )
        self._unearned.setdefault(task, [])

    def _add_grade(self, result: StepResult[Json]) -> None:
        route = self._dialect.grader
        if not route or not route.path:
            return
        answer = self._ask_grader(route)
        unearned = list(map(number_in_result, self._unearned.get(key_text(self._task), [])))
        if unearned and (unearned[0] != unearned[1] or number_in_result(answer) == unearned[0]):
            notify(
                f"{route.path} gave the grade {unearned[0]:g} before any step, so it does not seem to grade the "
                f"game, and is not used. If it does, say so in a profile: under [dialect], "
                f'grader = "{route.method} {route.path}".'
            )
        elif answer is None:
            notify(f"{route.path} refused to grade a game that had ended. See the server's log.")
        else:
            result.info = (result.info or {}) | {GRADER: answer}

    def _ask_grader(self, route: Route) -> Any:
        """Returns None if it has no grade for this game. A route that fails must not pass for that."""
        reply = self._send(self._request(route, route.fixed | self._context(route)), "grade")
        if reply.status >= 500 and self._actions:
            self._accepted(reply, "grade")
        return reply.body if reply.ok and not as_object(reply.body).get("error") else None

    def _sessions(self, route: Route) -> Json:
        key = self._dialect.session_key
        is_taken = key in route.names or route.body is None or route is self._dialect.step
        return {key: self._session} if key and is_taken and self._session is not None else {}

    def _context(self, route: Route) -> Json:
        """Returns what a request repeats about the game: its session, its task and the actions so far."""
        dialect, context = self._dialect, self._sessions(route)
        if self._task is not None:
            context |= {name: self._task for name in route.names if name in (dialect.task_key, *TASK_KEYS)}
        if dialect.history_key and route is dialect.step:
            context[dialect.history_key] = self._actions
        return context

    def _request(self, route: Route, given: Json) -> Request:
        """Puts each argument where the route declares it, and the others into the body."""
        rest, path = dict(given), route.path
        for name in re.findall(r"\{([\w-]+)\}", path):
            if rest.get(name) is None:
                raise Refused(
                    f"The server's {route.path} needs '{name}'. Choose a task, or give that to its reset."
                )
            # An escaped dot cannot climb out of the path.
            path = path.replace(f"{{{name}}}", quote(key_text(rest.pop(name)), safe="").replace(".", "%2E"))
        headers = {name: quote(key_text(rest.pop(name))) for name in route.headers if name in rest}
        in_query = list(rest) if route.method == "GET" else [name for name in route.query if name in rest]
        query = {name: key_text(rest[name]) for name in in_query}
        if route is self._dialect.reset and route.body is None:
            # Nothing says where it reads the task, and the other place is ignored.
            query |= {
                name: key_text(rest[name]) for name in (self._dialect.task_key, *TASK_KEYS) if name in rest
            }
        body = {
            name: value for name, value in rest.items() if name not in in_query or name in (route.body or ())
        }
        target = f"{path}?{urlencode(query)}" if query else path
        return Request(route.method, target, None if route.method == "GET" else body, headers)

    def _send(self, request: Request, kind: str) -> Reply:
        try:
            return within_rate_limit(lambda: self._await(request, kind))
        except NoAnswer as fault:
            self.close()
            if kind == "reset" and not fault.may_have_arrived:
                raise
            if kind == "reset" or not fault.may_have_arrived:
                raise SessionLost(str(fault)) from None
            raise EnvError(f"The connection was lost during a {kind} ({fault.cause}). {_NOT_AGAIN}") from None
        except BaseException:
            self.close()
            raise

    def _await(self, request: Request, kind: str) -> Reply:
        """The request goes on after the timeout, and the server stays locked until it has ended."""
        endpoint, woken = self._endpoint, self._woken
        pending: Future[Reply] = Future()
        late = min(10 * endpoint.timeout, LATE_SECONDS)

        def send() -> None:
            try:
                pending.set_result(endpoint.send(request, endpoint.timeout + late))
            except Exception as error:
                pending.set_exception(error)
            woken.set()

        woken.clear()
        if self.is_open:
            self._pending = pending
            threading.Thread(target=send, daemon=True).start()
            woken.wait(endpoint.timeout)
        if not self.is_open:
            raise EnvError(f"The {kind} was interrupted. Reset to go on.")
        if not pending.done():
            said = f"The server did not answer a {kind} within {endpoint.timeout:g} s."
            advice = "If the environment is that slow, raise the timeout."
            raise (
                SessionLost(f"{said} {advice}")
                if kind == "reset"
                else EnvError(f"{said} {_NOT_AGAIN} {advice}")
            )
        return pending.result()

    def _accepted(self, reply: Reply, kind: str) -> Json:
        self._endpoint.need_access(reply)
        body = replies.as_fields(reply.body)
        if reply.status in (400, 422) or (reply.status == 404 and kind == "reset" and "detail" in body):
            raise self._refusal(body or {"detail": reply.text}, kind)
        if reply.status in (502, 503, 504) and kind == "reset":
            raise self._endpoint.unreachable(f"HTTP {reply.status}: it may be starting, asleep or overloaded")
        if not reply.ok:
            said = " ".join(_reason(body or {"detail": reply.text}).split())[:300]
            advice = "See the server's log."
            if kind == "step":
                advice = "Some servers answer a malformed action in this way, so check the action and the server's log."
            raise self._endpoint.redact(
                EnvError(f"The server failed on a {kind} (HTTP {reply.status}: {said}). {advice}")
            )
        if kind != "reset" and not body:
            shown = " ".join(reply.text.split())[:100]
            raise self._endpoint.redact(EnvError(f"The reply to a {kind} is no JSON object: '{shown}'."))
        return body

    def _invalid(self, faults: list[Any], kind: str) -> EnvError:
        """A fault in what Rollbook adds to an action is not the player's."""
        places = [as_list(as_object(fault).get("loc")) for fault in faults]
        named = [place[1] for place in places if len(place) == 2]
        if kind == "reset" and self._task is None and any(name in TASK_KEYS for name in named):
            return Refused("The server starts no game without a task. Name one of its tasks.")
        refusal, route = frames.refusal(faults), self._dialect.step
        added = (*(route.body or ()), *route.headers, *(name for name in route.query if name in TASK_KEYS))
        is_ours = any(name in (*added, self._dialect.session_key) for name in named)
        return EnvError(str(refusal)) if kind == "step" and is_ours else refusal

    def _has_ended_unsaid(self) -> bool:
        with suppress(EnvError):
            return bool(self._actions) and self.state().get("done") is True
        return False

    def _refusal(self, body: Json, kind: str) -> EnvError:
        if isinstance(body.get("detail"), list):
            return self._endpoint.redact(self._invalid(body["detail"], kind))
        reason = _reason(body)[:2000]
        if kind == "step" and _NO_GAME.search(reason):
            lost = (
                f"The server no longer has the game ({reason}). It was restarted, or another program uses it."
            )
            if self._has_ended_unsaid():
                lost = (
                    "The game had ended, but only the server's state says so. Write that in a profile: "
                    'under [dialect], done = "state.done".'
                )
            return self._endpoint.redact(EnvError(lost))
        return self._endpoint.redact(Refused(f"The server refused the {kind}: {reason}"))


_NOT_AGAIN = "It may have arrived, so it is not sent again."


def _reason(body: Json) -> str:
    texts = [body.get(name) for name in ("detail", "error", "message")]
    said = next((text for text in texts if text and text is not True), "no reason given")
    return said if isinstance(said, str) else as_text(said)
