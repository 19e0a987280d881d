"""The interpreter that programs run on, and the few files of the host that it needs."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from rollbook.backend.sandbox.outcome import SandboxError

INTERPRETER = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
FLAGS = ("-S", "-P", "-B", "-X", "utf8")  # Not -I, which would ignore the hash seed.
# A second malloc arena would reserve a quarter of the address space.
VARIABLES = {"PYTHONHASHSEED": "0", "MALLOC_ARENA_MAX": "1", "TZ": "UTC"}
INSIDE = Path(__file__).resolve().with_name("inside")
PREFIX = "/python"

# Imported once a submission instead of once a test. Importing them has no effect that a program can see.
_COMMON = re.compile(
    r"\b(array|bisect|collections|dataclasses|decimal|fractions|functools|hashlib|heapq|itertools|json"
    r"|math|operator|random|re|string|threading|typing)\b"
)
_IMPORT = re.compile(r"\b(?:import|from) [\w, ]{1,200}")


def common_imports(source: str) -> list[str]:
    return sorted({name for line in _IMPORT.findall(source) for name in _COMMON.findall(line)})


def entry_code(folder: str, module: str) -> str:
    """Code for `-c` that calls `main` in a module of `inside`, and leaves its folder off the path."""
    return f"import sys; sys.path.append({folder!r}); import inside.{module} as m; sys.path.pop(); m.main()"


@cache
def mounts() -> tuple[str, ...]:
    """Arguments for bubblewrap. Libraries go in one by one, since their folders may hold anything."""
    stdlib = Path(os.__file__).parent
    stdlib_inside = f"{PREFIX}/{sys.platlibdir}/{stdlib.name}"
    binds = {f"{PREFIX}/bin/python": INTERPRETER, stdlib_inside: str(stdlib), f"{PREFIX}/inside": str(INSIDE)}
    for library in _shared_libraries():
        name = os.path.basename(library)
        is_loader = name.startswith(("ld-", "ld.so"))  # The interpreter names it by its full path.
        binds[library if is_loader else f"{PREFIX}/lib/{name}"] = library
    arguments = [word for target, source in binds.items() for word in ("--ro-bind", source, target)]
    for name in ("site-packages", "dist-packages"):
        if (stdlib / name).is_dir():
            arguments += ["--tmpfs", f"{stdlib_inside}/{name}", "--remount-ro", f"{stdlib_inside}/{name}"]
    return tuple(arguments)


def _shared_libraries() -> list[str]:
    command = [INTERPRETER, "-I", "-S", str(INSIDE / "libraries.py")]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise SandboxError(f"The interpreter's libraries could not be listed: {error}") from error
    return [path for path in os.fsdecode(done.stdout).splitlines() if path != INTERPRETER]
