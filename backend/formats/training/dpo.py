"""`dpo`: a better and a worse answer to the same prompt. `exporting/pairs.py` finds them."""

from collections.abc import Mapping

from rollbook.backend.formats.base import Pair, Row
from rollbook.backend.formats.chats.messages import Trl, trl_row


class DpoWriter(Trl):
    description = "Preference pairs, for TRL's DPO"
    default_filter = "label:good,bad"
    paired = True
    trainer = "DPO"
    cannot_honour: Mapping[str, str] = {"top": "The best episodes leave no worse ones to pair them with."}

    def pair_row(self, pair: Pair) -> Row:
        data = trl_row(pair.chosen, prompt=pair.prompt, chosen=[pair.better], rejected=[pair.worse]).data
        longer = max(pair.better, pair.worse, key=lambda answer: len(answer.content) + len(answer.reasoning))
        return Row(data, [*pair.prompt, longer], trained=[len(pair.prompt)])
