"""Named members of one kind, from Rollbook or from another package's entry points."""

import importlib
import os
import sys
from functools import cached_property
from importlib.metadata import entry_points
from operator import attrgetter
from typing import Any

from rollbook.db.errors import RollbookError, describe, suggest


def load_object(path: str) -> Any:
    """Import `module:name`. The module may also lie in the current folder."""
    module, _, name = path.partition(":")
    if not module or not name:
        raise RollbookError(f"'{path}' is not of the form module:name.")
    if not module.startswith("rollbook.") and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if module.endswith(".py") and os.path.isfile(module):
        module = os.path.normpath(module).removesuffix(".py").replace(os.sep, ".")
    try:
        return attrgetter(name)(importlib.import_module(module))
    except RollbookError:
        raise
    except Exception as error:
        raise RollbookError(
            f"Cannot load '{path}' ({describe(error)}). Check the name, and run from the module's folder."
        ) from error


class Registry:
    """Members are imported when first asked for, so a long list costs nothing at start-up."""

    def __init__(self, kind: str, group: str, built_in: dict[str, str]) -> None:
        self.kind = kind
        self.group = group
        self.built_in = built_in

    @cached_property
    def _paths(self) -> dict[str, str]:
        plugged = {point.name: point.value for point in entry_points(group=self.group)}
        return self.built_in | {name: path for name, path in plugged.items() if name not in self.built_in}

    def names(self) -> list[str]:
        return list(self._paths)

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self._paths

    def load(self, name: str) -> Any:
        if name not in self:
            raise RollbookError(f"There is no {self.kind} '{name}'. {suggest(name, self.names())}")
        return load_object(self.built_in.get(name) or self._paths[name])
