"""Small hand-written servers, one for each dialect, around one game of sorting a message.

A right label earns 1 and ends the game. Each of up to four wrong ones earns 0.4, so the sum favours slow play. The
grade is 1 for a right first try, a quarter less for each further one, and 0.1 for a game that was never solved.
"""

import json
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

from fastapi import FastAPI, Header, HTTPException, Request
from pydantic import BaseModel, ConfigDict

from rollbook.backend.system.ports import LOOPBACK
from support.servers import serve_app

LABELS = ["spam", "work", "urgent"]
MESSAGES = {
    "easy": "Win a free cruise",
    "medium": "Minutes of the meeting",
    "hard": "The server room is on fire",
}
RIGHT = dict(zip(MESSAGES, LABELS, strict=True))
GOALS = {task: f"Give the {task} message the one label that fits it." for task in MESSAGES}
TASKS = {"tasks": [{"id": task, "description": goal} for task, goal in GOALS.items()]}
TRIES = 4


@dataclass
class Game:
    task: str = "easy"
    labels: list = field(default_factory=list)

    @property
    def solved(self):
        return RIGHT[self.task] in self.labels

    @property
    def done(self):
        return self.solved or len(self.labels) >= TRIES

    @property
    def grade(self):
        return 1.25 - len(self.labels) / 4 if self.solved else 0.1

    @property
    def seen(self):
        return {"text": MESSAGES[self.task], "attempts_left": TRIES - len(self.labels)}

    def play(self, label):
        self.labels.append(label)
        return 1.0 if label == RIGHT[self.task] else 0.4

    def step(self, label, key="observation", grade="final_score"):
        reward = self.play(label)
        info = {"wanted": RIGHT[self.task]} | ({grade: self.grade} if grade and self.done else {})
        return {key: self.seen, "reward": reward, "done": self.done, "info": info}


class Table:
    """What a server holds, and the requests that it got."""

    def __init__(self):
        self.games, self.requests = {None: Game()}, []

    def reset(self, task=None, session=None, *, strict=True):
        if task is not None and task not in MESSAGES and strict:
            raise HTTPException(400, f"Unknown task {task}")
        self.games[session] = game = Game(task if task in MESSAGES else "easy")
        return game

    def __getitem__(self, session):
        if session not in self.games:
            raise HTTPException(404, "No such game")
        return self.games[session]

    def count(self, path):
        return sum(asked.endswith(path) for asked in self.requests)


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid")
    label: Literal["spam", "work", "urgent"]


class Wrapped(BaseModel):
    action: Label


class ByTaskId(BaseModel):
    task_id: str = "easy"


def flat(app, table):
    """A flat action, wrapped observations, and the grade in `info`."""
    app.get("/health")(lambda: {"status": "ok"})
    app.get("/tasks")(lambda: TASKS)

    @app.post("/reset")
    def reset(body: ByTaskId):
        return {"observation": table.reset(body.task_id).seen}

    @app.post("/step")
    def step(action: Label):
        return table[None].step(action.label)


def wrapped(app, table):
    """A wrapped action, a flat reset that falls back, a reward that explains itself, and a grading route."""
    app.get("/tasks")(lambda: [{"task_id": task, "objective": goal} for task, goal in GOALS.items()])
    app.get("/grader")(lambda: {"score": table[None].grade, "feedback": "Counted the tries."})

    @app.post("/reset")
    def reset(task: str = "easy"):
        return table.reset(task, strict=False).seen

    @app.post("/step")
    def step(body: Wrapped):
        reply = table[None].step(body.action.label, grade=None)
        return reply | {"reward": {"value": reply["reward"], "why": f"wanted {reply['info']['wanted']}"}}


def one_word(app, table):
    """An action that is one text, observations under `state`, an undeclared task, and a POST for the grade."""

    class Word(BaseModel):
        action: str

    app.get("/tasks")(lambda: {task: {"description": goal} for task, goal in GOALS.items()})

    @app.post("/reset")
    async def reset(request: Request):
        return {"state": table.reset((await request.json()).get("scenario"), strict=False).seen}

    @app.post("/step")
    def step(body: Word):
        if body.action not in LABELS:
            return {"error": f"Choose one of {LABELS}", "reward": 0.5, "done": False}
        return table[None].step(body.action, "state", grade=None)

    @app.post("/grader")
    def grader(body: ByTaskId):
        game = table[None]
        return {"score": game.grade if game.done and game.task == body.task_id else 0.0}


def acknowledged(app, table):
    """A reset that only says so, under a prefix, with flat steps and a seed."""

    class Start(BaseModel):
        task_name: Literal["easy", "medium", "hard"] = "easy"
        seed: int = 0

    app.get("/api/state")(lambda: table[None].seen | {"ground_truth": RIGHT[table[None].task]})
    app.get("/api/tasks")(lambda: {"tasks": [{"name": task, "goal": goal} for task, goal in GOALS.items()]})

    @app.post("/api/reset")
    def reset(body: Start):
        table.reset(body.task_name)
        return {"status": "ok", "message": "Environment reset"}

    @app.post("/api/step")
    def step(action: Label):
        reply = table[None].step(action.label, grade="grader_score")
        return reply.pop("observation") | reply


def own_session(app, table):
    """An optional `session_id`. Without one, all clients share a game."""

    class Start(ByTaskId):
        session_id: str | None = None

    class Step(Label):
        session_id: str | None = None

    app.get("/tasks")(lambda: TASKS)

    @app.post("/reset")
    def reset(body: Start):
        return {"observation": table.reset(body.task_id, body.session_id).seen}

    @app.post("/step")
    def step(body: Step):
        return table[body.session_id].step(body.label, grade="score")


def session_header(app, table):
    app.get("/tasks")(lambda: TASKS)

    @app.post("/reset")
    def reset(body: ByTaskId, x_session_id: str = Header()):
        return {"observation": table.reset(body.task_id, x_session_id).seen}

    @app.post("/step")
    def step(action: Label, x_session_id: str = Header()):
        return table[x_session_id].step(action.label)


def issued_id(app, table):
    """Each reset issues an `env_id`, which the step and the grading route must repeat."""

    class Step(Wrapped):
        env_id: str

    app.get("/tasks")(lambda: TASKS)

    @app.post("/reset")
    def reset(body: ByTaskId):
        issued = uuid.uuid4().hex
        return {"env_id": issued, "observation": table.reset(body.task_id, issued).seen}

    @app.post("/step")
    def step(body: Step):
        return table[body.env_id].step(body.action.label, grade=None)

    @app.get("/score/{env_id}")
    def score(env_id: str):
        return table[env_id].grade


def stateless(app, table):
    """Each step brings the task and all earlier actions."""

    class Step(Wrapped):
        task_id: str
        history: list[Label] = []

    app.get("/tasks")(lambda: TASKS)

    @app.post("/reset")
    def reset(body: ByTaskId):
        return {"observation": table.reset(body.task_id).seen, "task_id": body.task_id}

    @app.post("/step")
    def step(body: Step):
        return Game(body.task_id, [each.label for each in body.history]).step(body.action.label)


def untyped(app, table):
    """It scores a wrongly wrapped action as a wrong label."""
    app.get("/tasks")(lambda: TASKS)

    @app.post("/reset")
    def reset(body: dict):
        return {"observation": table.reset(body.get("task_id")).seen}

    @app.post("/step")
    def step(body: dict):
        return table[None].step(body.get("move", {}).get("label"))


def ungraded(app, table):
    """It gives no grade at all."""
    app.post("/reset")(lambda: {"observation": table.reset().seen})

    @app.post("/step")
    def step(action: Label):
        return table[None].step(action.label, grade=None)


@contextmanager
def serve(routes, title="Sorting"):
    """Yields the URL and the table of a FastAPI app with these routes."""
    app, table = FastAPI(title=title), Table()

    @app.middleware("http")
    async def note(request, call_next):
        table.requests.append(request.url.path)
        return await call_next(request)

    routes(app, table)
    with serve_app(app) as url:
        yield url, table


@contextmanager
def serve_raw(answer):
    """A server of the standard library. `answer(path, body)` gives a status and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = answer(self.path, body) if "?" not in self.path else (404, "Not Found")
            if reply is None:
                return
            text = (reply[1] if isinstance(reply[1], str) else json.dumps(reply[1])).encode()
            self.send_response(reply[0])
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def no_schema():
    """It has routes and result fields of its own naming."""
    table = Table()

    def answer(path, body):
        table.requests.append(path)
        if path == "/new":
            return 200, {"view": table.reset(body.get("case"), strict=False).seen}
        game = table[None]
        earned = game.play(body["label"])
        return 200, {"view": game.seen, "points": {"now": earned}, "over": game.done, "verdict": game.grade}

    with serve_raw(answer) as url:
        yield url, table


PROFILES = {
    "untyped": {"dialect": {"wrap": "move", "fields": {"label": LABELS}}},
    "no_schema": {
        "goals": GOALS,
        "return": "info.verdict",
        "dialect": {
            "reset": "/new",
            "step": "/act",
            "task_key": "case",
            "wrap": False,
            "fields": {"label": LABELS},
            "observation": "view",
            "reward": "points.now",
            "done": "over",
        },
    },
}
_APPS = (flat, wrapped, one_word, acknowledged, own_session, session_header, issued_id, stateless, untyped)
DIALECTS = [*(routes.__name__ for routes in _APPS), "no_schema"]
WITH_SESSIONS = ("own_session", "session_header", "issued_id")


def serve_dialect(name):
    return no_schema() if name == "no_schema" else serve(globals()[name])


def right_label(observation):
    return next(RIGHT[task] for task, text in MESSAGES.items() if text in str(observation))


def label_in(style, observation, step):
    """`quick` is right at once, `slow` at the third try, and `wrong` never."""
    right = right_label(observation)
    is_right = style == "quick" or (style == "slow" and step == 2)
    return right if is_right else next(label for label in LABELS if label != right)
