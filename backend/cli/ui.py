"""`rollbook ui`."""

import os
from typing import Annotated

import typer

from rollbook.backend.cli.common import HostOption, NoSandboxOption, open_db, say


def ui(
    host: HostOption = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: 8501, or the next free one]")
    ] = None,
    no_browser: Annotated[bool, "Do not open a browser."] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An env server or model endpoint that a shared dashboard may call."),
    ] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A Python file or an MCP config that the pages offer as tools."),
    ] = None,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Open the dashboard, with the built-in environment server."""
    from rollbook.backend.system.launcher import run_dashboard
    from rollbook.backend.system.outbound import ALLOWED

    os.environ[ALLOWED] = " ".join([os.environ.get(ALLOWED, ""), *(allow or [])])
    if tools:
        from rollbook.backend.play.dashboard_tools import offer_tools

        offer_tools(tools)
    with open_db() as database:
        path = database.path
    run_dashboard(path, host, port, not no_browser, on_ready=lambda url: say(f"Rollbook is at {url}"))
