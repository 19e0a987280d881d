"""Says which episodes and tasks must stay out of training."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from rollbook.backend.holdout import gists
from rollbook.backend.holdout.copies import Copies
from rollbook.backend.holdout.gists import Gist
from rollbook.db.database import Database
from rollbook.db.episodes.queries import get_episode
from rollbook.db.errors import RollbookError
from rollbook.db.library import held_out
from rollbook.db.library.held_out import Mark
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode
from rollbook.db.records.identity import opening_messages, question_of

HELD = "its task is held out"
NEAR_COPY = "it holds a near-copy of a held-out task"
_WORDS_IN_A_QUESTION = 4
"""A later turn with fewer, such as a bare yes, is no task of its own."""


class Guard:
    """Knows some tasks by their keys, and by their words wherever another key was given to those."""

    def __init__(
        self, db: Database, marks: Iterable[Mark], others: Callable[[], Iterable[Gist]] = tuple
    ) -> None:
        """`others` gives tasks like those that will be asked about, and is called only if that is needed."""
        self._db, self._others = db, others
        self._marked = {mark.task_key: mark.gist for mark in marks}
        self._questions = set(map(question_of, self._marked))

    @cached_property
    def _copies(self) -> Copies | None:
        """It is slow to build, and many callers ask only about keys."""
        known = {key: Gist.from_json(gist) for key, gist in self._marked.items() if gist}
        return Copies(known, self._others) if known else None

    @classmethod
    def of_held_out(cls, db: Database, others: Callable[[], Iterable[Gist]] = tuple) -> "Guard":
        return cls(db, held_out.marks(db), others)

    def has(self, task_key: str) -> bool:
        return question_of(task_key) in self._questions

    def why_left_out(self, episode: Episode) -> str:
        """Returns nothing for an episode that may be trained on."""
        if self.has(episode.task_key):
            return HELD
        return NEAR_COPY if self.copied_in(episode) else ""

    def is_copy(self, task: Task) -> bool:
        return self._copies is not None and self._copies.copied_by(gists.of_task(task)) is not None

    def copied_in(self, episode: Episode) -> str | None:
        """Returns the key of a task that the episode has a near-copy of. A part or a fork has its parent's too."""
        copies = self._copies
        if copies is None:
            return None
        found = (key for each in self._with_ancestors(episode) for key in _copied(copies, each))
        return next(filter(None, found), None)

    def _with_ancestors(self, episode: Episode) -> Iterator[Episode]:
        yield episode
        with suppress(RollbookError):  # A parent may have been deleted.
            while episode.parent and episode.parent < (episode.id or 0):
                episode = get_episode(self._db, episode.parent)
                yield episode


def _copied(copies: Copies, episode: Episode) -> Iterator[str | None]:
    """Looks at the question, at each other turn of the user's, and at what any other turn quotes."""
    yield copies.copied_by(gists.of_episode(episode))
    images = gists.images_in(episode.messages)
    question = [] if episode.scenario else gists.question_turns(opening_messages(episode))
    for said in episode.messages:
        if not said.content or any(said is turn for turn in question):
            continue
        turn = gists.of_text(said.content, images=images)
        is_long = len(said.content.split(None, _WORDS_IN_A_QUESTION)) >= _WORDS_IN_A_QUESTION
        yield copies.copied_by(turn) if said.role == "user" and is_long else copies.quoted_in(turn)
