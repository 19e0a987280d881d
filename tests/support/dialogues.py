"""Stand-ins for an agent and its simulated user, with a tool that keeps state."""

import json
import textwrap

from rollbook import Book
from support.models import completion
from support.tools import rollbook

REFUNDS = '''
_refunds = []


def refund(order: str) -> str:
    """Refund an order."""
    _refunds.append(order)
    return "Refunded."


def state():
    return {"refunds": _refunds}
'''
SCENARIO = "You want your money back for order A17. Your secret is a purple walrus."
TASK = {"id": "t1", "scenario": SCENARIO, "expected_state": {"refunds": ["A17"]}}
OPENING = "I want a refund."


def write(folder, rows=(TASK,), tools=REFUNDS):
    (folder / "tasks.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (folder / "tools.py").write_text(textwrap.dedent(tools))


def agent(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return "It is refunded."
    if last["content"].startswith("Yes"):
        return completion("One moment.", calls=[("refund", {"order": "A17"})], reasoning_content="Hmm.")
    if "A17" in last["content"]:
        return "Shall I refund A17?"
    return "You are welcome." if "Thanks" in last["content"] else "What is your order number?"


def saying(*turns, answer=agent):
    """Returns a script for one endpoint, on which the model `user` says these in turn, and then the last again."""

    def script(request):
        if request["model"] != "user":
            return answer(request)
        spoken = sum(message["role"] == "assistant" for message in request["messages"])
        turn = turns[min(spoken, len(turns) - 1)]
        return turn(request) if callable(turn) else turn

    return script


def sent_to(server, model):
    return [request for request in server.requests if request["model"] == model]


def run(folder, server, *more, code=0, tools=("--tools", "tools.py")):
    models = ("--policy", "llm:agent", "--user", "llm:user", "--base-url", server.url)
    return rollbook(folder, "run", "tasks.jsonl", *tools, *models, *more, code=code)


def stored(folder, where=""):
    with Book(folder / "rollbook.db") as book:
        return list(book.find(where))


def spoken(episode):
    return [(message.role, message.content) for message in episode.messages]
