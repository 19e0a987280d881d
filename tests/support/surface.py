"""Lists the public surface, one fact a line. As a program, it prints `tests/public_surface.txt` anew."""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel

import rollbook
from rollbook.backend.cli.main import app
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.registry import READERS, WRITERS
from rollbook.backend.openenv.server import create_app
from rollbook.backend.policies.registry import POLICIES
from rollbook.backend.recording.proxy.routes import SCORE_PATH
from rollbook.backend.scoring.graders.registry import GRADERS
from rollbook.db.filters import KEYS
from rollbook.pages.routes import PUBLIC_ROUTES
from support import tools


def _parameters(name, function):
    yield f"python {name}"
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self":
            position = f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
            default = "" if each.default is each.empty else f" = {each.default!r}"
            yield f"python {name}({each.name}{position}{default})"


def _members(name, kind):
    yield f"python {name}"
    if issubclass(kind, BaseModel):
        yield from (f"python {name}.{field}" for field in kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        yield from (f"python {name}.{field.name}" for field in dataclasses.fields(kind))
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("rollbook.")]
    for member, value in {member: value for base in ours for member, value in vars(base).items()}.items():
        own = inspect.isfunction(value) and value.__module__ != "typing"
        if own and (member == "__init__" or not member.startswith("_")):
            yield from _parameters(f"{name}.{member}", value)
        elif isinstance(value, property) and not member.startswith("_"):
            yield f"python {name}.{member}"


def _python():
    for name in rollbook.__all__:
        value = getattr(rollbook, name)
        yield from (_members if inspect.isclass(value) else _parameters)(name, value)
    yield from (f"python Book.export({option})" for option in ExportOptions.model_fields)


def flags():
    """For each command, its options, or for an argument its name in capitals."""
    return {
        name: [
            spelling if spelling.startswith("-") else spelling.upper()
            for parameter in command.params
            for spelling in (*parameter.opts, *parameter.secondary_opts)
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def json_fields():
    with tempfile.TemporaryDirectory() as folder:

        def printed(*command):
            return json.loads(tools.rollbook(folder, *command, "--json").stdout)

        for policy in ("random", "optimal"):
            tools.rollbook(folder, "run", "blackjack", "--policy", policy, "--episodes", 1)
        shown = printed("show", 1)
        return {
            "ls": list(printed("ls", "id:1")),
            "show": [*shown, *(f"steps.{field}" for field in shown["steps"][0])],
            "ratings": list(printed("ratings")[0]),
        }


def surface():
    names = {"filter": KEYS, "environment": ENVIRONMENTS.built_in, "policy": POLICIES.built_in}
    names |= {"grader": GRADERS.names()}
    names |= {"export format": WRITERS.built_in, "import format": READERS.built_in}
    names |= {"env route": [route.path for route in create_app(Blackjack).routes]}
    names |= {"recorder route": [SCORE_PATH]}
    names |= {"dashboard route": [route.path for route in PUBLIC_ROUTES]}
    names |= {f"command {command}": found for command, found in flags().items()}
    names |= {f"json {command}": fields for command, fields in json_fields().items()}
    return {*_python(), *(f"{kind} {name}" for kind, found in names.items() for name in found)}


PINNED = Path(__file__).parents[1] / "public_surface.txt"

if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
