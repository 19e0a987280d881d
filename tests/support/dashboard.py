import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from support.tools import ROLLBOOK, ROOT, free_port, wait_until

STREAMLIT = [
    sys.executable,
    "-m",
    "streamlit",
    "run",
    ROOT / "app.py",
    "--server.headless=true",
    "--server.port",
]
TOKEN = "a-token-for-the-tests"


@dataclass
class Dashboard:
    url: str
    process: subprocess.Popen


@contextmanager
def running_dashboard(db_path, command=(*ROLLBOOK, "ui", "--no-browser", "--port"), env=None):
    """`command` lacks only the port."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, "the dashboard ended"
        try:
            return httpx.get(f"{url}/_stcore/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    variables = os.environ | {"ROLLBOOK_DB": str(db_path), "ROLLBOOK_REVIEWER": "tester"} | (env or {})
    with subprocess.Popen([*command, str(port)], cwd=db_path.parent, env=variables) as process:
        try:
            wait_until(answers)
            yield Dashboard(url, process)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()
