"""Installs the wheel as a user would, with no pins and outside the checkout, and uses each light extra once.

Run it as `PYTHONPATH=tests .venv/bin/python .ci/check_install.py [FOLDER]`. The environment is kept in FOLDER.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path

import httpx

from support.dashboard import running_dashboard
from support.mcp_servers import notes, write_config
from support.models import completion, scripted_model
from support.tools import ROOT, read_jsonl

HEAVY_EXTRAS = ("ray", "sb3", "train")
MODEL = "openai-community/gpt2"
CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def call(*command: object) -> str:
    """Returns what the command prints. If it fails, the check ends with all that it said."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, timeout=1200)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nThis failed in an install with no pins: {' '.join(words)}")
    return done.stdout


def install(home: Path, extras: list[str]) -> Path:
    """Returns the `rollbook` command of a new environment."""
    # A copy is built, since setuptools would put what an earlier build left in the checkout into the wheel.
    ignored = shutil.ignore_patterns(".venv", ".git", ".typing", ".*_cache", "build", "*.egg-info", "*.db*")
    shutil.copytree(ROOT, "source", ignore=ignored)
    call(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", "source")
    shutil.rmtree("source")
    [wheel] = Path("dist").glob("*.whl")
    call(sys.executable, "-m", "venv", home)
    pip = (home / "bin/python", "-m", "pip")
    call(*pip, "install", "--quiet", "--no-compile", f"{wheel}[{','.join(extras)}]")
    pins = "".join(file.read_text() for file in ROOT.glob("requirements*.txt")).lower()
    for line in call(*pip, "freeze").lower().replace("_", "-").splitlines():
        name = line.partition("==")[0]
        if f"\n{name}==" in pins and f"\n{line}" not in pins:
            print(f"Not the pinned version: {line}")
    return home / "bin/rollbook"


def use_gym(rollbook: Path) -> None:
    call(rollbook, "run", "gym:FrozenLake-v1", "--episodes", 3, "--db", "gym.db")
    call(
        rollbook,
        "export",
        "--where",
        "-status:error",
        "--format",
        "episodes",
        "-o",
        "gym.jsonl",
        "--db",
        "gym.db",
    )
    assert len(read_jsonl("gym.jsonl")) == 3


def use_math(rollbook: Path) -> None:
    Path("halves.csv").write_text("question,response,answer\nHalve 1.,\\frac{2}{4},0.5\nHalve 3.,2,1.5\n")
    call(rollbook, "import", "halves.csv", "--db", "math.db")
    call(rollbook, "grade", "status:finished", "--grader", "math", "--db", "math.db")
    call(rollbook, "export", "--where", "score.math:1", "-o", "math.jsonl", "--db", "math.db")
    assert [row["messages"][0]["content"] for row in read_jsonl("math.jsonl")] == ["Halve 1."]


def use_mcp(rollbook: Path) -> None:
    """The tests have version 1 of the client, where openenv holds it. This install has the newest."""
    python = rollbook.with_name("python")
    config = write_config(
        Path.cwd(), notes=notes(NOTES_FILE="${ATTEMPT_DIR}/a.txt") | {"command": str(python)}
    )
    Path("notes.csv").write_text("question,answer\nNote a word.,There are 1 notes.\n")

    def note_and_report(request: dict) -> object:
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else completion(calls=[("add_note", {"text": "a"})])

    with scripted_model(note_and_report) as model:
        policy = ("--policy", "llm:noter", "--base-url", model.url)
        options = ("--tools", config, "--grader", "exact", "--attempts", 2, "--db", "mcp.db")
        call(rollbook, "run", "notes.csv", *options, *policy)
    won = ("--where", "success:true", "--format", "episodes", "--db", "mcp.db")
    call(rollbook, "export", *won, "-o", "mcp.jsonl")
    assert len(read_jsonl("mcp.jsonl")) == 2


def name_a_model(rollbook: Path) -> None:
    call(rollbook, "run", "blackjack", "--episodes", 3)
    call(rollbook, "export", "--where", "", "--tokenizer", MODEL, "-o", "chats.jsonl")
    # This model has no chat template, so the files that were downloaded are given one.
    [downloaded] = Path(os.environ["HF_HOME"]).glob("hub/models--*/snapshots/*")
    shutil.copytree(downloaded, "model")
    Path("model/chat_template.jinja").write_text(CHAT_TEMPLATE)
    call(
        rollbook, "export", "--where", "", "--format", "tokens", "--tokenizer", "model", "-o", "tokens.jsonl"
    )
    for row in read_jsonl("tokens.jsonl"):
        assert 0 < row["labels"].count(-100) < len(row["input_ids"])


def start_the_dashboard(rollbook: Path) -> None:
    call(rollbook, "run", "blackjack", "--episodes", 1)
    call(rollbook, "doctor")
    command = [rollbook, "ui", "--no-browser", "--port"]
    with running_dashboard(Path("rollbook.db").absolute(), command) as dashboard:
        for path in ("/", "/api/export?where=env:blackjack"):
            httpx.get(dashboard.url + path, trust_env=False, timeout=120).raise_for_status()


USES = {"gym": use_gym, "math": use_math, "mcp": use_mcp, "tokenizer": name_a_model}


def main() -> None:
    kept = Path(sys.argv[1]).absolute() if sys.argv[1:] else None
    if kept and kept.exists():
        sys.exit(f"{kept} exists already. Remove it, or name another folder.")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for name in project["optional-dependencies"] if name not in HEAVY_EXTRAS]
    with tempfile.TemporaryDirectory() as work, chdir(work):
        for variable in ("PYTHONPATH", "ROLLBOOK_DB"):
            os.environ.pop(variable, None)
        os.environ["HF_HOME"] = str(Path(work, "hub"))  # So that the model is really downloaded.
        rollbook = install(kept or Path(work, "venv"), extras)
        for extra in extras:
            USES[extra](rollbook)
        start_the_dashboard(rollbook)
    print(f"An install with no pins works, with the extras {', '.join(extras)}.")


if __name__ == "__main__":
    main()
