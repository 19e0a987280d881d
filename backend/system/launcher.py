"""Starts the dashboard as `streamlit run app.py` would, in this process."""

import os
import runpy
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rollbook.backend.system.ports import is_listening, listen
from rollbook.backend.system.token import token_for_serving
from rollbook.db.errors import RollbookError

APP = Path(__file__).resolve().parents[2] / "app.py"
DEFAULT_PORTS = range(8501, 8551)


def run_dashboard(
    db: Path, host: str, port: int | None, open_browser: bool, on_ready: Callable[[str], None]
) -> None:
    token_for_serving(host)
    port = _free_port(host, [port] if port else list(DEFAULT_PORTS))
    os.environ["ROLLBOOK_DB"] = str(db)
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)

    def announce() -> None:
        while not is_listening(reachable, port):
            time.sleep(0.05)
        url = f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"
        on_ready(url)
        if open_browser and _has_screen():
            webbrowser.open(url)

    threading.Thread(target=announce, daemon=True).start()
    settings = {"address": host, "port": port, "headless": "true"}
    flags = [f"--server.{name}={value}" for name, value in settings.items()]
    sys.argv = ["streamlit", "run", str(APP), *flags, "--logger.hideWelcomeMessage=true"]
    # The server raises the signal again once it has shut down, which would print "Aborted!".
    signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
    runpy.run_module("streamlit", run_name="__main__")


def _free_port(host: str, ports: list[int]) -> int:
    for port in ports[:-1]:
        with suppress(RollbookError), listen(host, port):
            return port
    listen(host, ports[-1]).close()
    return ports[-1]


def _has_screen() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
