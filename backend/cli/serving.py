"""`ui` and `serve`."""

import os
from typing import Annotated

import typer

from rollbook.backend.cli.common import DbOption, HostOption, NoSandboxOption, open_db, say


def ui(
    host: HostOption = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: 8501, or the next free one]")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An env server or model endpoint that a shared dashboard may call."),
    ] = None,
    no_sandbox: NoSandboxOption = False,
    db: DbOption = None,
) -> None:
    """Open the dashboard, with the built-in environment server."""
    from rollbook.backend.launcher import run_dashboard
    from rollbook.backend.sharing.outbound import ALLOWED

    os.environ[ALLOWED] = " ".join([os.environ.get(ALLOWED, ""), *(allow or [])])
    with open_db(db) as database:
        path = database.path
    run_dashboard(path, host, port, not no_browser, on_ready=lambda url: say(f"Rollbook is at {url}"))


def serve(
    env: Annotated[str, typer.Argument(help="A name, or module:Class.")],
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    no_sandbox: NoSandboxOption = False,
    db: DbOption = None,
) -> None:
    """Serve one environment over the OpenEnv protocol."""
    from rollbook.backend.envs.registry import local_env_factory
    from rollbook.backend.openenv import hosting

    hosting.serve(local_env_factory(env), host, port, lambda url: say(f"Serving {env} at {url}"))
