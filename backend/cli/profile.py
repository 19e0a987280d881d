"""`rollbook profile`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import NoSandboxOption, ProfileOption, open_db, say, warn
from rollbook.db.jsontext import as_text

if TYPE_CHECKING:
    from rollbook.backend.runs.plan import Plan
    from rollbook.backend.runs.preview import FirstRequest


def profile(
    env: Annotated[str, typer.Argument(help="A name, a server's URL or module:Class.")],
    profile: ProfileOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a profile to start from.")
    ] = None,
    save: Annotated[str | None, typer.Option(metavar="NAME", help="Keep it in the database too.")] = None,
    task: Annotated[str | None, "As for `run`."] = None,
    seed: Annotated[int, typer.Option(min=0, help="As for `run`.")] = 0,
    reset: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A reset argument.")] = None,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Print the first prompt that a model would get, and write or save a profile.

    With --output or --save and no --profile, it starts from a shipped profile or from a draft.
    """
    from rollbook.backend.envs.profiles.files import starting_file
    from rollbook.backend.envs.profiles.library import (
        find_profile,
        names_a_file,
        save_profile,
        shipped_profile,
    )
    from rollbook.backend.runs.plan import Plan, parse_pairs
    from rollbook.backend.runs.preview import first_request, offer
    from rollbook.backend.system.files import replacing

    plan = Plan(env=env, task=task, seed=seed, reset=parse_pairs(reset or []))
    with open_db() if save or (profile and not names_a_file(profile)) else nullcontext() as database:
        if profile:
            plan.profile = find_profile(database, profile)
        elif output or save:
            offered = offer(plan)
            plan.profile = shipped_profile(offered.shipped) if offered.shipped else offered.draft
        if plan.profile and plan.profile.seats:
            plan.seat = next(iter(plan.profile.seats.values()))
        _print_request(request := first_request(plan))
        advise_on(request, plan)
        if plan.profile and output:
            with replacing(output) as file:
                file.write(starting_file(plan.profile).encode())
            warn(f"Wrote {output}. Edit it, and use it with --profile {output}.")
        if plan.profile and save and database:
            warn(f"Saved as {save_profile(database, save, plan.profile).title}.")


def _print_request(request: "FirstRequest") -> None:
    parts = []
    for said in request.messages:
        parts.append("\n".join([f"[{said.role}]", *("[an image]" for _ in said.images), said.content]))
    if request.tools:
        parts.insert(1, "\n".join(["[tools]", *(as_text(tool.model_dump()) for tool in request.tools)]))
    say("\n\n".join(parts))


def advise_on(request: "FirstRequest", plan: "Plan", *, warns: bool = True) -> None:
    if request.dialect:
        warn(request.dialect)
    if request.shipped and not plan.profile:
        warn(f"Rollbook has a profile for this server. To use it, add --profile {request.shipped}.")
    for warning in request.warnings if warns else ():
        warn(f"Warning: {warning}")
