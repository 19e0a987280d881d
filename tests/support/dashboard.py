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
    "--logger.hideWelcomeMessage=true",  # For it, Streamlit would ask an outside service for this machine's address.
    "--server.port",
]
SHARED = [sys.executable, "-P", ROOT / "tests" / "support" / "shared_dashboard.py"]
TOKEN = "a-token-for-the-tests"


@dataclass
class Dashboard:
    url: str
    process: subprocess.Popen

    def switch_to(self, db_path):
        """For one that was started with `SHARED`."""
        print(db_path, file=self.process.stdin, flush=True)
        assert "switched\n" in iter(self.process.stdout.readline, "")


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
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True} if command is SHARED else {}
    with subprocess.Popen([*command, str(port)], cwd=db_path.parent, env=variables, **pipes) as process:
        try:
            wait_until(answers)
            yield Dashboard(url, process)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()
