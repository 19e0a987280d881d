"""Puts a marker into each place of a record that can hold text, and looks for it in the exports."""

import copy
import io
import json

from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError

# These say how to read the text beside them, or link it to another, and hold none themselves.
STRUCTURE = {
    "role",
    "type",
    "from",
    "source",
    "detail",
    "status",
    "object",
    "mime_type",
    "mimeType",
    "media_type",
}
STRUCTURE |= {"id", "call_id", "tool_call_id", "tool_use_id", "source_call_id", "tool_call_ids"}
STRUCTURE |= {"traceId", "trace_id"}
STRUCTURE |= {"signature", "thoughtSignature", "thought_signature", "encrypted_content"}
_OWN_FIELDS = {"task", "instance", "env_spec", "policy_spec", "reference", "scores", "usage", "error"}
_OWN_FIELDS |= {"final_observation"}


def places(value, path=()):
    """The path of each text, and of a new key in each object."""
    if isinstance(value, str) and STRUCTURE.isdisjoint(path[-1:]) and path[-2:-1] != ("tool_call_ids",):
        yield path
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from places(item, (*path, at))
    elif isinstance(value, dict):
        yield (*path, "novel")
        for key, item in value.items():
            yield from places(item, (*path, key))


def marked(record, path, marker):
    holder = changed = copy.deepcopy(record)
    for key in path[:-1]:
        holder = holder[key]
    old = holder[path[-1]] if path[-1] != "novel" else ""
    if old.startswith("{") and old.endswith("}") and old != "{}":
        holder[path[-1]] = f'{old[:-1]}, "novel": "{marker}"}}'
    else:
        holder[path[-1]] = f"{old} {marker}".strip()
    return changed


def _scanned(record):
    lines = record if isinstance(record, list) else [record]
    scan = Scan(io.BytesIO("".join(json.dumps(line) + "\n" for line in lines).encode()), "log.jsonl")
    results = [found for records in scan.files() for found in records]
    for found in results:
        scan.summary.count(found.result, found.place)
    return scan.summary, [episode for found in results for episode in found.result.episodes]


def _is_accounted_for(marker, episode, said, report):
    """Whether the import's summary or the export's check says why the marker is in no row."""
    for holder, above in [(episode, ""), *((message, "message.") for message in episode.messages)]:
        if any(marker in repr((key, value)) and above + key in said for key, value in holder.meta.items()):
            return True
        if any(marker in repr(part) and part.what in said for part in holder.unread):
            return True
    if marker in repr(episode.model_dump(include=_OWN_FIELDS)):
        return True
    last = max((at for at, m in enumerate(episode.messages) if m.role == "assistant"), default=-1)
    if marker in repr(episode.messages[last + 1 :]) and "after their last answer" in said:
        return True
    greeted = episode.id in report.noted.ids["a masked greeting before the first question is left out"]
    if greeted and marker in repr(next(message for message in episode.messages if message.masked)):
        return True
    left_out = [*report.excluded.ids.values(), report.noted.ids["cut before a masked turn"]]
    return any(episode.id in ids for ids in left_out) and marker in repr(episode)


def silent_losses(db, records):
    """Each path whose marker went missing with no word. A refusal of the marked record is no silence."""
    tried, refused = [], 0
    for number, record in enumerate(records):
        for at, path in enumerate(places(record)):
            marker = f"marker{number}x{at}x"
            try:
                summary, episodes = _scanned(marked(record, path, marker))
            except RollbookError:
                refused += 1
                continue
            for episode, stored in zip(episodes, add_episodes(db, episodes), strict=True):
                episode.id = stored
            tried.append((marker, (number, *path), summary, episodes))
    assert len(tried) > refused
    losses = []
    for marker, path, summary, episodes in tried:
        if not episodes:
            losses += [] if summary.passed_over else [("gave nothing", path)]
            continue
        where = "id:" + ",".join(str(episode.id) for episode in episodes)
        if marker not in json.dumps(list(Export(db, where, "rollbook").rows())):
            losses.append(("not in the lossless export", path))
            continue
        export, said = Export(db, where), "\n".join(summary.readings() + summary.remarks())
        try:
            rows = json.dumps(list(export.rows()))
        except RollbookError:
            rows = ""
        if marker not in rows and not any(
            _is_accounted_for(marker, e, said, export.report) for e in episodes
        ):
            losses.append(("in no row, and not named", path))
    return losses
