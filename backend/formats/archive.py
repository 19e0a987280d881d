"""`rollbook`: whole episodes, with everything that reviewers said about them."""

from collections.abc import Mapping

from pydantic import ValidationError

from rollbook.backend.formats.base import Chat, Row, Writer
from rollbook.backend.formats.fields import need
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, shown
from rollbook.backend.formats.shapes.values import parsed_list
from rollbook.backend.formats.training.call_ids import CallNumbers
from rollbook.db.errors import describe
from rollbook.db.jsontext import decode_episode, decode_own, encode
from rollbook.db.records import EnvSpec, Episode, Json, Judgement, PolicySpec
from rollbook.db.records.facts import FACTS, facts_in_meta, rule_in_meta
from rollbook.db.records.identity import KEY, task_key_of

VERSIONS = (1, 2, 3)
"""The last is written. Version 1 has Rollbook's own facts only in `meta`, and 2 has a success rule there."""
PLACE = ("id", "run", "run_index", "parent", "match")
ORIGIN = "rollbook_origin"
"""The metadata key under which an imported episode keeps its first place, which is what it exports."""
_BOOKKEEPING = ("id", "run", "run_index", "attempt", "created_at", "usage", "task_key")
_NO_CHANGES = "This format keeps every episode exactly as it is stored"


class ArchiveWriter(Writer):
    description = "Lossless, with labels and notes"
    lossless = True
    cannot_honour: Mapping[str, str] = {
        "steps": f"{_NO_CHANGES}, with all of its steps.",
        "mask": f"{_NO_CHANGES}, with all of its steps.",
        "hindsight": f"{_NO_CHANGES}, lucky or not.",
        "tools": f"{_NO_CHANGES}, with its own tools.",
        "system_prompt": f"{_NO_CHANGES}, with its own system prompt.",
        "merge_system": f"{_NO_CHANGES}, with its own system prompt.",
        "reasoning": f"{_NO_CHANGES}, with its reasoning.",
        "allow_incomplete": f"{_NO_CHANGES}, whole or not.",
    }

    def __init__(self, options: ExportOptions) -> None:
        super().__init__(options)
        self._spec_numbers: dict[bytes, int] = {}
        self._last_spec: tuple[EnvSpec, int] | None = None

    def rows(self, chat: Chat) -> list[Row]:
        episode, judgements = _at_its_origin(chat.episode), chat.judgements()
        # JSON inside strings, which no loader can reshape, and in which NaN and large seeds survive.
        texts = {"episode": encode(episode).decode(), "judgements": encode(judgements).decode()}
        return [Row({"rollbook": VERSIONS[-1], **texts, "task_key": task_key_of(episode)})]

    def content(self, chat: Chat, row: Row, line: bytes) -> bytes:
        fields = dict(vars(_at_its_origin(chat.episode)))
        for name in _BOOKKEEPING:
            del fields[name]
        fields["env_spec"] = self._number_of(chat.episode.env_spec)
        numbers = CallNumbers()
        fields["messages"] = [numbers.in_message(message.model_dump()) for message in chat.episode.messages]
        fields["judgements"] = [
            said | {"created_at": None, "undone_at": said["undone_at"] is not None}
            for said in decode_own(row.data["judgements"])
        ]
        return encode(fields)

    def _number_of(self, spec: EnvSpec) -> int:
        """A spec is most of a short episode's row, and most episodes share it with the one before."""
        if self._last_spec is None or self._last_spec[0] is not spec:
            self._last_spec = spec, self._spec_numbers.setdefault(encode(spec), len(self._spec_numbers))
        return self._last_spec[1]


def _at_its_origin(episode: Episode) -> Episode:
    meta = dict(episode.meta)
    origin = meta.pop(ORIGIN, None)
    if not isinstance(origin, dict) or origin.keys() != set(PLACE):
        return episode
    return episode.model_copy(update=origin | {"meta": meta})


class ArchiveReader(Reader):
    description = "Rollbook's own export"
    verbatim = True

    def __init__(self) -> None:
        self._last: tuple[EnvSpec, PolicySpec] | None = None

    def fits(self, document: Json) -> bool:
        return {"rollbook", "episode"} <= document.keys()

    def read(self, document: Json, source: object) -> list[ReadResult]:
        if document.get("rollbook") not in VERSIONS:
            raise BadRecord(
                f"it is of version {shown(document.get('rollbook'))}. Upgrade Rollbook to read it"
            )
        try:
            given = decode_episode(need(document, "episode", str, "JSON in a string"))
        except ValueError as error:
            raise BadRecord(f"'episode' cannot be read ({error})") from None
        said = parsed_list(document.get("judgements"), "judgements")
        try:
            episode = Episode.model_validate(given)
            judgements = [Judgement.model_validate(each) for each in said]
        except ValidationError as error:
            raise BadRecord(describe(error)) from None
        if any(not 0 <= (step.message or 0) < max(1, len(episode.messages)) for step in episode.steps):
            raise BadRecord("a step refers to a message that is not there")
        if any(j.kind == "mark" and j.step not in range(len(episode.steps)) for j in judgements):
            raise BadRecord("a mark refers to a step that is not there")
        if episode.status == "running":
            raise BadRecord("the episode has not ended")
        if document["rollbook"] == 1:
            episode = episode.model_copy(update=facts_in_meta(episode))
        if document["rollbook"] == 2:
            episode = episode.model_copy(update=rule_in_meta(episode))
        if self._last == (episode.env_spec, episode.policy_spec):
            episode.env_spec, episode.policy_spec = self._last  # So that a batch stores them once.
        self._last = episode.env_spec, episode.policy_spec
        episode.task_key, episode.task_source = _task_key(document), None
        episode.meta[ORIGIN] = {name: getattr(episode, name) for name in PLACE}
        # Labels and scores may have changed since an earlier export, and it is still the same episode.
        identity = {name: value for name, value in given.items() if name != "scores"}
        return [ReadResult(identity | {"label": None, "marks": None}, [episode], judgements=judgements)]


def identity_in_version_1(identity: Json) -> Json:
    """Returns what the same episode was known by, if an earlier release exported it."""
    return {name: value for name, value in identity.items() if name not in FACTS}


def _task_key(document: Json) -> str:
    """Earlier releases wrote none."""
    key = document.get("task_key") or ""
    if key and not (isinstance(key, str) and KEY.fullmatch(key)):
        raise BadRecord(f"'task_key' must be as Rollbook wrote it, not {shown(key)}")
    return key
