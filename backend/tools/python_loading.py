"""Imports a module of tools, so that every later import of its file gives the same object."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from rollbook.backend.system.keeper import ATTEMPT_DIR
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import digest


def load_module(module: str) -> ModuleType:
    """`module` is a module's name or the path of a .py file."""
    try:
        if module.endswith(".py"):
            return _load_file(Path(module).expanduser())
        if not module.startswith("rollbook.") and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        way_out = "Give a .py file or the name of a module, and check that Python can import it."
        if isinstance(error, KeyError) and error.args == (ATTEMPT_DIR,):
            way_out = "Each attempt has its own folder, so read that variable in setup(task) or in a tool."
        raise RollbookError(f"Cannot load the tools in '{module}' ({describe(error)}). {way_out}") from error


def _load_file(given: Path) -> ModuleType:
    path = given.resolve()
    if not path.is_file():
        raise RollbookError("there is no such file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = path.stem if _is_found_by_stem(path) else f"rollbook_tools_{digest(str(path))}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    sys.meta_path.insert(0, _SameFile(path, module, {given.stem, path.stem}))
    return module


def _is_found_by_stem(path: Path) -> bool:
    """A file such as calendar.py must not hide the module of that name."""
    if not path.stem.isidentifier() or path.stem == "__main__":
        return False
    return _is_of_file(importlib.util.find_spec(path.stem), path)


def _is_of_file(spec: ModuleSpec | None, path: Path) -> bool:
    return spec is not None and spec.origin is not None and Path(spec.origin).resolve() == path


class _SameFile:
    """Gives the loaded module to an import that reaches its file by another name, such as `lib.tools` or a link's."""

    def __init__(self, path: Path, module: ModuleType, stems: set[str]) -> None:
        self._path, self._module, self._stems = path, module, stems

    def find_spec(
        self, name: str, folders: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.rpartition(".")[2] not in self._stems or name in sys.stdlib_module_names:
            return None
        if not _is_of_file(PathFinder.find_spec(name, folders), self._path):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        sys.modules[placeholder.__name__] = self._module
