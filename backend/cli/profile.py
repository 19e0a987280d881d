"""`rollbook profile`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import NoSandboxOption, ProfileOption, db_flag, open_db, say, warn
from rollbook.backend.cli.model_options import EndpointFlags
from rollbook.db.jsontext import as_text

if TYPE_CHECKING:
    from rollbook.backend.envs.profiles.manifest import Manifest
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
    openenv_yaml: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The project's openenv.yaml, to draft from.")
    ] = None,
    draft_with: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Have this model write the instructions.")
    ] = None,
    *,
    endpoint: EndpointFlags,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Print the first prompt that a model would get, and write or save a profile.

    With --output or --save and no --profile, it starts from a shipped profile or from a draft.
    For a draft, it may play one trial game, which is not stored.
    """
    from rollbook.backend.envs.profiles.files import starting_file
    from rollbook.backend.envs.profiles.library import (
        find_profile,
        names_a_file,
        save_profile,
        shipped_profile,
    )
    from rollbook.backend.openenv.missing_lines import ask_for_lines
    from rollbook.backend.runs.offers import offer
    from rollbook.backend.runs.plan import Plan, parse_pairs
    from rollbook.backend.runs.preview import first_request
    from rollbook.backend.runs.tasks import whole_rounds
    from rollbook.backend.system.files import replacing
    from rollbook.db.database import locate

    if profile and openenv_yaml:
        raise typer.BadParameter("--openenv-yaml is for a new draft, so leave --profile out.")
    if draft_with and not (output or save):
        raise typer.BadParameter("--draft-with costs a call. Keep what it writes, with --output or --save.")
    plan = Plan(env=env, task=task, seed=seed, reset=parse_pairs(reset or []))
    plan.episodes = whole_rounds(plan)
    drafts = not profile and bool(output or save or openenv_yaml)
    # A draft learns from the episodes that are stored, but makes no database for that.
    reads_db = (profile and not names_a_file(profile)) or (drafts and locate(db_flag.get()).exists())
    lines_to_write: list[str] = []
    with open_db() if save or reads_db else nullcontext() as database:
        if profile:
            plan.profile = find_profile(database, profile)
        elif drafts:
            offered = offer(plan, db=database, manifest=_manifest(openenv_yaml), tries_a_game=True)
            plan.profile = shipped_profile(offered.shipped) if offered.shipped else offered.draft
            lines_to_write = [] if offered.shipped else offered.lines_to_write
        if draft_with and plan.profile:
            plan.profile = plan.profile.model_copy(
                update={"instructions": _written_by(draft_with, endpoint, plan)}
            )
        if plan.profile and plan.profile.seats:
            plan.seat = next(iter(plan.profile.seats.values()))
        _print_request(request := first_request(plan))
        advise_on(request, plan)
        if request.missing_lines:
            warn(f"Warning: {ask_for_lines(request.missing_lines)}")
        if plan.profile and output:
            with replacing(output) as file:
                file.write(starting_file(plan.profile, lines_to_write).encode())
            warn(f"Wrote {output}. Edit it, and use it with --profile {output}.")
        if plan.profile and save and database:
            warn(f"Saved as {save_profile(database, save, plan.profile).title}.")


def _manifest(path: Path | None) -> "Manifest | None":
    from rollbook.backend.envs.profiles.manifest import MAX_BYTES, read_manifest
    from rollbook.backend.system.reading.text import whole_text

    return read_manifest(whole_text(path, limit=MAX_BYTES), path) if path else None


def _written_by(model: str, endpoint: EndpointFlags, plan: "Plan") -> str:
    from rollbook.backend.runs.instructions import draft_instructions

    settings = endpoint.cast(model=model).settings
    if settings is None:
        raise typer.BadParameter("--draft-with needs the model's endpoint. Add --base-url URL.")
    instructions = draft_instructions(plan, settings)
    warn(f"{settings.model} wrote the instructions. Read them before you use the profile.")
    return instructions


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
