"""`pairwise`: who won against whom."""

from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, shown
from rollbook.db.derived.matches import Match
from rollbook.db.records import Json

_SIDES = (("left", "right"), ("model_a", "model_b"))
_SCORES = {
    **dict.fromkeys(("left", "model_a", "a", "x"), 1.0),
    **dict.fromkeys(("right", "model_b", "b", "y"), 0.0),
    **dict.fromkeys(("tie", "draw", "tie (bothbad)", "both_bad", "bothbad"), 0.5),
}
_INSTANCE_KEYS = ("instance", "question_id", "prompt_id", "prompt", "task_id")


class Pairwise(Reader):
    description = "Pairwise results"

    def fits(self, document: Json) -> bool:
        keys = {key.lower() for key in document}
        return any({*sides, "winner"} <= keys for sides in _SIDES)

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = {
            key.lower(): "" if value is None else " ".join(str(value).split())
            for key, value in document.items()
        }
        sides = next((sides for sides in _SIDES if sides[0] in row), _SIDES[0])
        left, right, winner = (row.get(key, "") for key in (*sides, "winner"))
        if not left or not right:
            raise BadRecord(f"'{sides[0]}' and '{sides[1]}' must both name a player")
        if left == right:
            return [ReadResult(row, passed_over="a player against itself")]
        by_word, by_name = _SCORES.get(winner.lower()), {left: 1.0, right: 0.0}.get(winner)
        # Players may well be called A and B, so a name wins over a letter. It cannot win over a column's name.
        if None not in (by_word, by_name) and by_word != by_name and len(winner) > 1:
            raise BadRecord(
                f"'winner' is {shown(winner)}, which is both a player and a side. Rename the player"
            )
        if (score := by_word if by_name is None else by_name) is None:
            raise BadRecord(
                f"'winner' must be {sides[0]}, {sides[1]}, tie or a player's name, not {shown(winner)}"
            )
        instance = next((row[key][:200] for key in _INSTANCE_KEYS if row.get(key)), None)
        return [
            ReadResult(
                row | {"winner": score}, matches=[Match("pairwise", left, right, score, instance, "import")]
            )
        ]
