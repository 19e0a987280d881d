import re
import sys

import pytest

from support.models import completion, scripted_model
from support.tools import ROOT


def add_up(request):
    """Calls the tool, where there is one, with the question's two numbers, and then says the sum."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"The sum is {last['content']}."
    first, second = map(int, re.findall(r"\d+", last["content"]) or (0, 0))
    if not request.get("tools"):
        return f"The sum is {first + second}."
    return completion(calls=[("add", {"a": first, "b": second})], finish_reason="tool_calls")


@pytest.fixture
def model():
    """A test may put another function in its `answer`."""
    with scripted_model(lambda request: seen.answer(request)) as seen:
        seen.answer = add_up
        yield seen


@pytest.fixture
def agent(tmp_path):
    """Writes a program that can use `ask` and `post`, and returns the end of a command line that runs it."""

    def write(program="print(ask(sys.stdin.read()))"):
        source = (ROOT / "tests/support/script_agent.py").read_text().partition("if __name__")[0]
        (tmp_path / "adder.py").write_text(f"{source}import subprocess, time\n{program}\n")
        return ["--", sys.executable, "-S", "adder.py"]

    return write
