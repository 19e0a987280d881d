"""The specialists of one database."""

import os
import re
from typing import Any

from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.models.roles import cast
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.library import specialists
from rollbook.db.library.specialists import PromptVersion, Specialist

MAX_PROMPT_LENGTH = 50_000


class SpecialistRegistry:
    """Every call reads the database, so all processes see a new prompt at once. It can be pickled.

    `model`, a saved one or one at `base_url`, says who plays the specialists and, by default, who rewrites their prompts.
    `api_key_env` names the variable with that endpoint's key.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        model: str | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self._db = Database(db)
        self._model: ModelSettings | None = cast(
            self._db, [], model, base_url=base_url, key_variable=api_key_env, timeout=timeout
        ).settings

    def add(self, name: str, prompt: str, *, role: str = "", description: str = "") -> Specialist:
        """One that exists is left as it is, so a script that starts again keeps its improved prompts."""
        return save(self._db, name, prompt, role, description, replace=False)

    def edit(
        self, name: str, prompt: str | None = None, *, role: str | None = None, description: str | None = None
    ) -> Specialist:
        """A changed prompt becomes a new, active version."""
        return edit(self._db, name, prompt, role, description)

    def get(self, name: str) -> Specialist:
        return specialists.get_specialist(self._db, name)

    def names(self) -> list[str]:
        """In the order in which they were added."""
        return [specialist.name for specialist in specialists.all_specialists(self._db)]

    def versions(self, name: str) -> list[PromptVersion]:
        return specialists.versions(self._db, name)

    def activate(self, name: str, version: int) -> None:
        specialists.activate(self._db, name, version)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self._db.path, "model": self._model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._db, self._model = Database(state["path"]), state["model"]


def save(db: Database, name: str, prompt: str, role: str, description: str, *, replace: bool) -> Specialist:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise RollbookError("A specialist's name has up to 60 letters, digits, dots and dashes.")
    if not 0 < len(prompt.strip()) <= MAX_PROMPT_LENGTH:
        raise RollbookError(f"A specialist needs a prompt, of up to {MAX_PROMPT_LENGTH:,} characters.")
    specialists.save_specialist(db, name, role, description, prompt.strip(), replace=replace)
    return specialists.get_specialist(db, name)


def edit(
    db: Database, name: str, prompt: str | None, role: str | None, description: str | None
) -> Specialist:
    now = specialists.get_specialist(db, name)
    given = ((prompt, now.prompt), (role, now.role), (description, now.description))
    prompt, role, description = (old if new is None else new for new, old in given)
    return save(db, name, prompt, role, description, replace=True)
