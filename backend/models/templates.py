"""The chat template that a user gives a model in the place of its own."""

from pathlib import Path

from rollbook.backend.llm.chat_template import ChatTemplate
from rollbook.db.errors import RollbookError

CHATML = "chatml"
"""The name of the one that Rollbook ships."""
MOST_BYTES = 2**20


def read_template(given: str) -> str:
    """Takes a Jinja file's path, or `CHATML`, and returns the template's text."""
    path = Path(__file__).with_name("chatml.jinja") if given == CHATML else Path(given)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise RollbookError(f"{path} is over 1 MB, so it is no chat template.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise RollbookError(
            f"Cannot read the chat template {given[:200]} ({error.strerror}). Name a Jinja file, or {CHATML}."
        ) from None
    except UnicodeDecodeError:
        raise RollbookError(f"The chat template {path} is not UTF-8. Save it as that.") from None
    if "messages" not in text or path.suffix == ".json":
        raise RollbookError(f"{path} is no chat template, which is Jinja text that writes `messages`.")
    ChatTemplate(text, {})
    return text
