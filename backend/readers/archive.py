"""`rollbook`: our own lossless rows."""

from rollbook.backend.formats.archive import ORIGIN, PLACE, VERSION
from rollbook.backend.readers.base import BadRecord, Found, need, shown
from rollbook.backend.readers.conversation import parsed
from rollbook.db.records import EnvSpec, Episode, Json, Judgement, PolicySpec


class Archive:
    description = "Rollbook's own export"

    def __init__(self) -> None:
        self._last: tuple[EnvSpec, PolicySpec] | None = None

    def fits(self, document: Json) -> bool:
        return {"rollbook", "episode"} <= document.keys()

    def read(self, document: Json, source: object) -> list[Found]:
        if document.get("rollbook") != VERSION:
            raise BadRecord(
                f"it is of version {shown(document.get('rollbook'))}. Upgrade Rollbook to read it"
            )
        given = parsed(need(document, "episode", str, "JSON in a string"), "episode")
        episode = Episode.model_validate(given)
        said = parsed(document.get("judgements"), "judgements") or []
        if not isinstance(said, list):
            raise BadRecord("'judgements' must be a list")
        judgements = [Judgement.model_validate(each) for each in said]
        if any(not 0 <= (step.message or 0) < max(1, len(episode.messages)) for step in episode.steps):
            raise BadRecord("a step refers to a message that is not there")
        if any(j.kind == "mark" and j.step not in range(len(episode.steps)) for j in judgements):
            raise BadRecord("a mark refers to a step that is not there")
        if episode.status == "running":
            raise BadRecord("the episode has not ended")
        if self._last == (episode.env_spec, episode.policy_spec):
            episode.env_spec, episode.policy_spec = self._last  # So that a batch stores them once.
        self._last = episode.env_spec, episode.policy_spec
        episode.meta[ORIGIN] = {name: getattr(episode, name) for name in PLACE}
        # Labels may have changed since an earlier export, and it is still the same episode.
        return [Found(given | {"label": None, "marks": None}, [episode], judgements=judgements)]
