"""`rollbook serve`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import HostOption, NoSandboxOption, say
from rollbook.db.errors import RollbookError


def serve(
    env: Annotated[str, typer.Argument(help="A name, or module:Class.")],
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Serve one environment over the OpenEnv protocol."""
    from rollbook.backend.envs.registry import local_env_factory
    from rollbook.backend.openenv import hosting
    from rollbook.backend.tasks.built_in import BUILT_IN

    if env in BUILT_IN:
        raise RollbookError(
            f"{env} is a set of tasks, which the run that plays them grades, so it has no server. "
            f"Use `rollbook run {env}`, or play it by hand on the Play page."
        )
    hosting.serve(local_env_factory(env), host, port, lambda url: say(f"Serving {env} at {url}"))
