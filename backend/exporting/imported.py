"""What an import could not read, or knew to be a bad example, as an export must account for it."""

from rollbook.backend.exporting.ways_out import INCOMPLETE
from rollbook.backend.formats.base import Chat, SkipEpisode, Writer
from rollbook.backend.formats.chats.preference import SIDE
from rollbook.backend.formats.shapes.tags import BROKEN_CALL
from rollbook.backend.llm.unread import BUILT_IN_USE
from rollbook.db.records import Message, Unread
from rollbook.db.records.findings import was_cut_off


def check_imported(chat: Chat, writer: Writer) -> None:
    """Adds to the chat's notes, or raises `SkipEpisode`."""
    episode = chat.episode
    is_rejected = episode.meta.get(SIDE) == "rejected" and episode.label != "good"
    if is_rejected and not (writer.paired or writer.learns_from_bad):
        raise SkipEpisode("it is the rejected side of a pair, which only dpo and kto should hold")
    trained = [at for at, said in enumerate(episode.messages) if said.role == "assistant" and not said.masked]
    # What comes after the last answer is in no row anyway.
    written = episode.messages[: trained[-1] + 1] if trained else episode.messages
    for part in [*episode.unread, *(part for said in written for part in _unread_of(said))]:
        if part == BROKEN_CALL:
            continue  # Its answer is masked.
        if not _is_needed(part):
            chat.notes.add(f"{part.what} was not understood on import, and is not in the row")
        elif writer.options.allow_incomplete:
            chat.notes.add(f"incomplete without {part.what}")
        else:
            raise SkipEpisode(f"{INCOMPLETE} {part.what}")


def broken_answers(messages: list[Message]) -> dict[int, str]:
    """Returns what is wrong with each answer that would teach a model to stop short or to garble a call."""
    broken = {}
    for at, said in enumerate(messages):
        if said.meta and was_cut_off(said):
            broken[at] = "a reply that was cut off"
        elif BROKEN_CALL in said.unread:
            broken[at] = "a reply with a broken <tool_call> tag"
    return broken


def _is_needed(part: Unread) -> bool:
    """0.2.0 stored what a provider's own tool did as something that a row can do without. Only a search for tools is."""
    return part.needed or (part.what.startswith(BUILT_IN_USE) and "tool_search" not in part.what)


def _unread_of(message: Message) -> list[Unread]:
    """0.1.0 kept a part that it could not read in `meta`, and put its type in the text."""
    parts = message.meta.get("parts")
    if not isinstance(parts, list):
        return message.unread
    kinds = [part.get("type") for part in parts if isinstance(part, dict)]
    lost = [kind for kind in kinds if f"[{kind}]" in message.content]
    return [*message.unread, *(Unread(what=f"a part of type '{kind}'", needed=True) for kind in lost)]
