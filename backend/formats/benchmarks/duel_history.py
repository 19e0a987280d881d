"""`duel`: the history files of `rollbook duel`. A row is a match between the two seats."""

from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, shown
from rollbook.db.derived.matches import Match
from rollbook.db.records import Json

_SETTER_SCORE = {"setter_wins": 1.0, "solver_wins": 0.0, "invalid": 0.0}


class DuelHistory(Reader):
    description = "Code duel history"

    def fits(self, document: Json) -> bool:
        return "outcome" in document and bool({"setter_elo", "setter_reward"} & document.keys())

    def read(self, document: Json, source: object) -> list[ReadResult]:
        score = _SETTER_SCORE.get(str(document.get("outcome")).lower())
        if score is None:
            raise BadRecord(
                f"'outcome' must be one of {', '.join(_SETTER_SCORE)}, not {shown(document.get('outcome'))}"
            )
        return [
            ReadResult(document, matches=[Match("duel-history", "setter", "solver", score, None, "import")])
        ]
