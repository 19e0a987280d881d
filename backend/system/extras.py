"""The libraries that Rollbook needs, and the command that installs them into the running Python."""

import importlib
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from types import ModuleType

from packaging.requirements import Requirement

from rollbook.db.errors import RollbookError


def require(module: str, extra: str) -> ModuleType:
    """Imports a module that only an extra installs. The error for a missing one gives the command."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name or module, extra) from error


def need_installed(extra: str, *modules: str) -> None:
    """Does the same for modules that a child process will import, and spares this one the time."""
    for module in modules:
        if not find_spec(module):
            raise _missing(module, extra)


def _missing(module: str, extra: str) -> RollbookError:
    command = install_command(*libraries_of(extra))
    return RollbookError(
        f"This needs {module}, of the extra '{extra}', which is not installed. Run: {command}"
    )


def libraries_of(*extras: str) -> list[Requirement]:
    """Returns what these extras add to a plain install."""
    optional = [needed for needed in _declared() if not _applies(needed, "")]
    found = {needed.name: needed for needed in optional if any(_applies(needed, extra) for extra in extras)}
    return list(found.values())


def untested_libraries() -> list[Requirement]:
    """Returns the requirements that an installed library does not meet."""
    found = {}
    for needed in _declared():
        with suppress(metadata.PackageNotFoundError):
            if not needed.specifier.contains(metadata.version(needed.name), prereleases=True):
                found[needed.name] = needed
    return list(found.values())


def reinstall_command(library: str) -> str:
    """Returns the command that installs a fresh copy of one library, in a version that Rollbook takes."""
    needed = next(needed for needed in _declared() if needed.name == library)
    return install_command(needed, options="--force-reinstall --no-deps ")


def install_command(*libraries: Requirement, options: str = "") -> str:
    """Returns a shell command. It names the libraries and never Rollbook, which is in no package index."""
    python = subprocess.list2cmdline([sys.executable]) if os.name == "nt" else shlex.quote(sys.executable)
    wanted = options + " ".join(f'"{needed.name}{needed.specifier}"' for needed in libraries)
    if find_spec("pip"):
        return f"{python} -m pip install {wanted}"
    if shutil.which("uv"):
        return f"uv pip install --python {python} {wanted}"
    return f"{python} -m ensurepip && {python} -m pip install {wanted}"


def _declared() -> list[Requirement]:
    return [Requirement(text) for text in metadata.requires("rollbook") or []]


def _applies(needed: Requirement, extra: str) -> bool:
    return needed.marker is None or needed.marker.evaluate({"extra": extra})
