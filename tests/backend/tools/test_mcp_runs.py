"""Whole commands on the protocol's reference servers, which are written in JavaScript."""

import json
import os
import subprocess
import threading
import uuid

import psutil
import pytest

from rollbook.db.database import Database
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records.calls import calls_of
from support.mcp_servers import KEY, install_reference_servers, write_config
from support.models import completion, scripted_model
from support.tools import ROLLBOOK, is_dead, rollbook, wait_until


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    return install_reference_servers(tmp_path_factory.mktemp("npm"))


def agent(request):
    """Leaves a file and an entity with a name of its own, and then looks at all that there is."""
    name = uuid.uuid4().hex[:8]
    plan = [
        ("list_allowed_directories", {}),
        ("write_file", {"path": f"/attempt_dir/{name}.txt", "content": "Mine."}),
        ("create_entities", {"entities": [{"name": name, "entityType": "person", "observations": []}]}),
        ("read_text_file", {"path": "given.txt"}),
        ("read_text_file", {"path": "../outside.txt"}),
        ("search_files", {"path": ".", "pattern": "*.txt"}),
        ("read_graph", {}),
    ]
    done = sum(message["role"] == "tool" for message in request["messages"])
    return completion(calls=[plan[done]]) if done < len(plan) else "Done."


def run_command(folder, commands, model):
    memory = {"MEMORY_FILE_PATH": "${ATTEMPT_DIR}/memory.jsonl", "SHOP_KEY": KEY}
    write_config(
        folder,
        files={"command": str(commands / "mcp-server-filesystem"), "args": ["${ATTEMPT_DIR}"]},
        memory={
            "command": "npx",
            "args": ["--offline", "--no", "--", "mcp-server-memory"],
            "cwd": str(commands.parents[1]),
            "env": memory,
        },
    )
    task = {"prompt": "Leave a note.", "answer": "Done.", "initial_state": {"given.txt": "Given."}}
    (folder / "tasks.jsonl").write_text(json.dumps(task))
    options = ["--tools", "mcp.json", "--attempts", "3", "--grader", "exact"]
    return ["run", "tasks.jsonl", *options, "--policy", "llm:agent", "--base-url", model.url]


def test_attempts_are_apart_and_survive_a_kill_and_replay_exactly(tmp_path, commands):
    waiting, killed = threading.Semaphore(0), threading.Event()

    def pausing(request):
        if len(request["messages"]) > 7 and not killed.is_set():
            waiting.release()
            killed.wait()
        return agent(request)

    with scripted_model(pausing) as model:
        command = [*ROLLBOOK, *run_command(tmp_path, commands, model)]
        with subprocess.Popen(command, cwd=tmp_path) as run:
            try:
                for _ in range(3):
                    wait_until(lambda: waiting.acquire(blocking=False) or run.poll() is not None, 180)
                processes = psutil.Process(run.pid).children(recursive=True)
                lines = [process.cmdline() for process in processes]
            finally:
                run.kill()
                killed.set()
        folders = [line[-1] for line in lines if "mcp-server-filesystem" in "".join(line)]
        assert len(set(folders)) == 3 and len(processes) >= 9
        wait_until(lambda: all(map(is_dead, processes)) and not any(map(os.path.exists, folders)))
        rollbook(tmp_path, "run", "--resume", 1)

    with Database(tmp_path / "rollbook.db") as db:
        episodes = list(find_episodes(db, "success:true"))
    assert len(episodes) == 3
    for episode in episodes:
        allowed, write, create, given, outside, found, graph = calls_of(episode)
        assert allowed.result == "Allowed directories:\n/attempt_dir"
        assert (given.result, outside.failed) == ("Given.", True)
        assert set(found.result.split()) == {"/attempt_dir/given.txt", write.arguments["path"]}
        assert graph.result["entities"] == create.arguments["entities"]
        assert KEY not in episode.model_dump_json() and "rollbook-attempts" not in episode.model_dump_json()
    assert rollbook(tmp_path, "verify").stdout == "3 reproduced, 0 changed, 0 not replayed.\n"
    assert not [file for file in tmp_path.glob("rollbook.db*") if KEY.encode() in file.read_bytes()]
