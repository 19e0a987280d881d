"""Fifty attempts that each start the reference filesystem server and write a file, as whole commands.

It needs npm. Inspect AI is the one beside this Python, as `benchmarks/requirements.txt` installs it.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measure import compare
from support.mcp_servers import install_reference_servers, write_config
from support.models import completion, scripted_model
from support.tools import ROLLBOOK

ATTEMPTS = 50
CONCURRENCY = 16
WRITTEN = "Successfully wrote"
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.tool import mcp_connection, mcp_server_stdio

server = mcp_server_stdio(command={command!r}, args=[{folder!r}])

@solver
def with_files():
    async def solve(state, generate):
        async with mcp_connection(server):
            state.tools = await server.tools()
            return await generate(state)
    return solve

@task
def notes():
    return Task(json_dataset("tasks.jsonl"), solver=with_files(), scorer=includes())
"""


def _write_and_report(request: dict[str, Any]) -> dict[str, Any]:
    last = request["messages"][-1]
    if last["role"] == "tool":
        reply = completion(json.dumps(last["content"]))
    else:
        reply = completion(None, "tool_calls", [("write_file", {"path": "note.txt", "content": "A note."})])
    reply["choices"][0]["index"] = 0
    reply["usage"]["total_tokens"] = 100
    return reply | {"model": "instant"}


def speed(rounds: int = 5) -> dict[str, float]:
    """Returns Inspect's time over Rollbook's."""
    with tempfile.TemporaryDirectory() as scratch, scripted_model(_write_and_report) as model:
        folder = Path(scratch)
        server = str(install_reference_servers(folder) / "mcp-server-filesystem")
        config = write_config(folder, files={"command": server, "args": ["${ATTEMPT_DIR}"]})
        (folder / "files").mkdir()
        (folder / "task.py").write_text(INSPECT_TASK.format(command=server, folder=str(folder / "files")))
        rows = ({"input": f"Write note {n}.", "target": WRITTEN} for n in range(ATTEMPTS))
        (folder / "tasks.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        ours = [*ROLLBOOK, "run", "tasks.jsonl", "--tools", config, "--grader", "contains"]
        ours += ["--policy", "llm:instant", "--base-url", model.url, "--db", "a.db"]
        theirs = [str(Path(sys.executable).with_name("inspect")), "eval", "task.py", "--display", "none"]
        theirs += ["--model", "openai-api/local/instant", "--model-base-url", model.url, "-M", "api_key=none"]

        def case(*command: object) -> Callable[[], None]:
            def run() -> None:
                model.requests.clear()
                for file in folder.glob("a.db*"):
                    file.unlink()
                done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
                results = [request["messages"][-1] for request in model.requests]
                if done.returncode or sum(WRITTEN in str(result) for result in results) != ATTEMPTS:
                    raise SystemExit(f"{done.stdout}{done.stderr}\nThe run went wrong.")

            return run

        pairs = {
            f"{CONCURRENCY} at once": (["--concurrency", CONCURRENCY], ["--max-connections", CONCURRENCY]),
            "defaults": ([], []),
        }
        ratios = {}
        for name, (our_options, their_options) in pairs.items():
            print(name)
            cases = {"Rollbook": case(*ours, *our_options), "Inspect AI": case(*theirs, *their_options)}
            ratios[name] = compare(cases, rounds=rounds)["Inspect AI"]
        return ratios


if __name__ == "__main__":
    speed()
