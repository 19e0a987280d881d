import shutil
import subprocess
import sys

import httpx

from support.dashboard import running_dashboard
from support.tools import ROOT, read_jsonl


def test_the_wheel_does_the_whole_job_outside_the_checkout(tmp_path):
    source, home, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    ignored = shutil.ignore_patterns(".venv", ".git", ".typing", ".*_cache", "build", "*.egg-info", "*.db*")
    shutil.copytree(ROOT, source, ignore=ignored)
    work.mkdir()

    def call(*command):
        subprocess.run(command, cwd=work, check=True, timeout=900)

    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
    call(sys.executable, "-m", "venv", home)
    call(home / "bin/pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))
    [site] = home.glob("lib/*/site-packages")
    sources = [path for folder in ("backend", "db", "pages") for path in (source / folder).rglob("*.*")]
    missing = [
        path
        for path in sources
        if path.suffix != ".pyc" and not (site / "rollbook" / path.relative_to(source)).exists()
    ]
    assert missing == []
    shutil.rmtree(source)

    command = home / "bin/rollbook"
    call(command, "run", "blackjack", "--episodes", "5")
    call(command, "label", "good", "2", "3")
    call(command, "export", "-o", "train.jsonl")
    assert len(read_jsonl(work / "train.jsonl")) == 2
    with running_dashboard(work / "rollbook.db", [command, "ui", "--no-browser", "--port"]) as dashboard:
        assert (
            httpx.get(f"{dashboard.url}/api/export", trust_env=False).content
            == (work / "train.jsonl").read_bytes()
        )
