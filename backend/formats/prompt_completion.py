"""`prompt-completion`: one row a step, in which only the answer is trained on."""

from rollbook.backend.formats.base import Chat, Row, Unfit
from rollbook.backend.formats.messages import TRL_USAGE, Trl, trl_row

MAX_TURNS = 1000


class PromptCompletion(Trl):
    description = "One row a step, for TRL"
    usage = TRL_USAGE.format(trainer="SFTTrainer")

    def rows(self, chat: Chat) -> list[Row]:
        targets, rows = chat.targets(), []
        if len(targets) > MAX_TURNS:
            raise Unfit(f"over {MAX_TURNS:,} turns, each of which would repeat all before it")
        for at in targets:
            try:
                rows.append(trl_row(chat, prompt=chat.messages[:at], completion=[chat.messages[at]]))
            except Unfit as reason:
                if not rows:
                    raise
                chat.notes.add(f"later steps left out: {reason}")
                break
        if any(message.masked for message in chat.messages):
            chat.notes.add("masked steps left out")
        return rows
