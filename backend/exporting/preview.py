"""A row as the named model reads it, in stretches that are trained on or not."""

from itertools import groupby

from rollbook.backend.exporting.selection import Selection, Unit
from rollbook.backend.formats.training.templated import IGNORED, Templated, refusal_note
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.db.records import Json

MOST_TURNS = 200


def as_tokens(selection: Selection, unit: Unit) -> Json | None:
    """None where no model is named, or the trainer does not use its template."""
    model, row, tools = selection.lengths.model, unit.row, unit.chats[0].tools
    if not (model and selection.writer.uses_chat_template and model.template(bool(tools))):
        return None
    if row.tokens:
        ids, labels = row.data["input_ids"], row.data["labels"]
    elif len(turns := row.trained_turns()) > MOST_TURNS:
        return None
    else:
        conversation = Templated(model, row.messages, tools)
        try:
            ids, labels = conversation.tokens(conversation.whole(turns))
        except TemplateRefusal as refusal:
            return {"refusal": refusal_note(refusal)}
    stretches = [
        {"trained": is_trained, "text": model.text([token for token, _ in run])}
        for is_trained, run in groupby(zip(ids, labels, strict=True), lambda pair: pair[1] != IGNORED)
    ]
    return {"count": len(ids), "trained": len(labels) - labels.count(IGNORED), "stretches": stretches}
