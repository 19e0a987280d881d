"""How ATIF files belong together. Only a parent names the files of its continuation and its sub-agents."""

import posixpath
from collections.abc import Iterator

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.harbor import MAIN
from rollbook.backend.formats.log_fields import first_object, label_in
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import digest
from rollbook.db.records import Branch, Json

Link = tuple[Branch, str]
"""How a file comes from its parent, and the parent's `outside_id`."""


def outside_id(trajectory: Json) -> str:
    """All the files of a run may share a session's id, so a parent's has its digest too."""
    name = label_in(trajectory, "trajectory_id", "session_id")
    return f"{name}#{digest(trajectory)}" if any(_references(trajectory)) else name


class Links:
    def __init__(self) -> None:
        self._by_root: dict[str, dict[str, Link]] = {}

    def parent_of(self, source: Source) -> Link | None:
        """The first file of a run is `trajectory.json`, or `NAME.json` for `NAME.cont-1.json` and the like."""
        stem = posixpath.basename(source.name).removesuffix(".json").rpartition(".")[0]
        for path in dict.fromkeys((f"{stem}.json", MAIN, f"../{MAIN}")):
            root = source.sibling(path)
            if root is None or _path(root) == _path(source):
                continue
            if root.name not in self._by_root:
                self._by_root[root.name] = _links_below(root)
            if link := self._by_root[root.name].get(_path(source)):
                return link
        return None


def continuations(trajectory: Json, root: Source) -> Iterator[Json]:
    """Yields each trajectory that carries this one on, in order."""
    file, seen = root, {_path(root)}
    while following := _referred_to(label_in(trajectory, "continued_trajectory_ref"), file, root):
        if _path(following) in seen:
            return
        file, trajectory = following, first_object(following, posixpath.basename(following.name))
        seen.add(_path(file))
        yield trajectory


def _referred_to(path: str, file: Source, root: Source) -> Source | None:
    """A path may be the one that the file had where the agent ran, or before the run was given a name."""
    prefix = posixpath.basename(root.name).removesuffix(MAIN) if root.name.endswith(MAIN) else ""
    return (file.sibling(path) or file.sibling(prefix + posixpath.basename(path))) if path else None


def _path(source: Source) -> str:
    """One spelling, however the user wrote the folder."""
    return posixpath.normpath(source.name)


def _links_below(root: Source) -> dict[str, Link]:
    links: dict[str, Link] = {}
    waiting = [root]
    while waiting:
        file = waiting.pop()
        trajectory = first_object(file, posixpath.basename(file.name))
        parent = outside_id(trajectory)
        for branch, path in _references(trajectory):
            child = _referred_to(path, file, root)
            if child and _path(child) != _path(root) and _path(child) not in links:
                links[_path(child)] = branch, parent
                waiting.append(child)
    return links


def _references(trajectory: Json) -> Iterator[tuple[Branch, str]]:
    if path := label_in(trajectory, "continued_trajectory_ref"):
        yield "continuation", path
    for step in as_list(trajectory.get("steps")):
        for result in as_list(as_object(as_object(step).get("observation")).get("results")):
            for reference in as_list(as_object(result).get("subagent_trajectory_ref")):
                if path := label_in(as_object(reference), "trajectory_path"):
                    yield "subagent", path
