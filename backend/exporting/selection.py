"""From a filter to training rows, with an account of every episode."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, groupby, islice
from operator import attrgetter
from pathlib import PurePath
from typing import NamedTuple

from rollbook.backend.analysis.takeovers import is_takeover
from rollbook.backend.analysis.versions import version_notice
from rollbook.backend.core.options import named
from rollbook.backend.core.trigrams import SharedText
from rollbook.backend.core.wording import plural
from rollbook.backend.exporting import balance, masks
from rollbook.backend.exporting.attachments import prompts_in
from rollbook.backend.exporting.chats import Chats
from rollbook.backend.exporting.default_format import (
    BY_TURN,
    WHY_BY_TURN,
    WITH_MASKS,
    default_format,
    writer_named,
)
from rollbook.backend.exporting.imported import check_imported
from rollbook.backend.exporting.lengths import Lengths
from rollbook.backend.exporting.near_copies import NearCopies, Signature
from rollbook.backend.exporting.overlaps import Evaluation
from rollbook.backend.exporting.pairs import find_pairs, why_unpaired
from rollbook.backend.exporting.redaction import Redaction
from rollbook.backend.exporting.report import Report
from rollbook.backend.exporting.top import Top
from rollbook.backend.formats.base import Chat, Pair, Row, SkipEpisode, StartsMasked, Writer
from rollbook.backend.formats.options import AUTO, ExportOptions
from rollbook.backend.formats.ragen.writer import Ragen
from rollbook.backend.formats.training.dpo import DpoWriter
from rollbook.backend.holdout import gists
from rollbook.backend.holdout.guard import HELD, Guard
from rollbook.backend.review.episodes import (
    count_episodes,
    deletion_notice,
    find_episodes,
    summaries,
)
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.episodes.branches import continued_elsewhere
from rollbook.db.episodes.queries import load_episodes, tries_by_merit
from rollbook.db.episodes.selecting import analyse_stale
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import json_line
from rollbook.db.judgements.picks import preferences
from rollbook.db.library import held_out
from rollbook.db.records import Episode, Message
from rollbook.db.records.identity import draw_of, question_of
from rollbook.db.scratch import Scratch

PAIRED_AT_ONCE = 1000
RUNNING = "still running"
TAKEOVER = (
    f"it is a takeover, whose first steps are only context; the formats {', '.join(WITH_MASKS)} hold it"
)
SAMPLED = 2000
"""The most episodes that are read to learn which text is a template's."""


class Unit(NamedTuple):
    """A row, with the chat or the pair of chats that it comes from."""

    chats: Sequence[Chat]
    split: str
    draw: float
    row: Row
    line: bytes
    sources: Sequence[Chat]
    """The whole chats, before they were redacted or cut into views."""

    @property
    def episodes(self) -> list[Episode]:
        return [chat.episode for chat in self.chats]


class Selection:
    """One pass over the matching episodes. The report is complete when `units()` ends."""

    is_frozen = False
    """Whether its episodes are those that a dataset has kept."""
    keep_takeover: Callable[[Chat, str, float], None] | None = None
    """A dataset that is being frozen takes each takeover that its format cannot hold, with a split and a draw."""

    def __init__(
        self,
        db: Database,
        options: ExportOptions,
        *,
        validation: float = 0,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        self.report = Report()
        kind = writer_named(options.format)
        self.where = kind.default_filter if options.where is None else options.where
        if options.format == AUTO:
            options = options.model_copy(update={"format": default_format(db, self.where)})
            kind = writer_named(options.format)
            if options.format == BY_TURN:
                self.report.warn(WHY_BY_TURN)
        self.options = options = _honoured(options, kind, self.report)
        """The options that are applied."""
        self.redaction = Redaction(options, kind)
        texts = {name: self.redaction.of(getattr(options, name)) for name in ("system_prompt", "ragen")}
        self.writer = kind(options.model_copy(update=texts))
        self._across_episodes = kind.paired and options.steps == "all"
        can_mask = "mask" not in kind.cannot_honour
        self._masks_off = [mask for mask in masks.NOTES if can_mask and mask not in options.mask]
        self._db, self._validation, self._on_progress = db, validation, on_progress
        self._chats = Chats(db, options, self.writer, is_frozen=self.is_frozen)
        self.lengths = Lengths(options.tokenizer, self.writer)
        self._follows_earlier_splits = bool(datasets.all_datasets(db))
        self._excluded = [each for name in options.exclude for each in datasets.versions(db, name)]
        self._evaluations = [(name, Evaluation(prompts_in(db, name))) for name in options.unlike]

    def units(self) -> Iterator[Unit]:
        if self.options.steps == "sound":
            analyse_stale(self._db)
        grouped = self._across_episodes or self.options.per_instance is not None or self.options.balance
        self._continued = continued_elsewhere(self._db, self.where)
        self._caps = balance.caps(self._db, self.where) if self.options.balance else {}
        self._shared = SharedText(self._sample() if self.options.dedupe_near or self._evaluations else ())
        held_out_at = held_out.latest_change(self._db)
        self._guard = Guard.of_held_out(self._db, lambda: map(gists.of_episode, self._some_episodes()))
        self._keeps_held_out = self.options.include_held_out or self.writer.lossless
        with closing(Scratch()) as self._seen:
            self._near_copies = NearCopies(self._seen, self._shared)
            yield from self._best(self.options.top) if self.options.top else self._task_by_task(grouped)
        if not self._keeps_held_out and held_out.latest_change(self._db) not in (held_out_at, None):
            raise RollbookError(
                "The held-out tasks changed during the export, so nothing was written. Try again."
            )
        for dataset in self._excluded:
            # Fail if an excluded dataset was deleted during the export.
            datasets.need_published(self._db, dataset)
        for notice in filter(None, [deletion_notice(self._db), version_notice(self._db, self.where)]):
            self.report.warn(notice)
        if self.keep_takeover and self.report.needing_masks:
            self.report.warn(
                f"The dataset keeps {plural(self.report.needing_masks, 'takeover')} beside its files, with their masks. "
                "`rollbook train` uses them, and so does any format that can hold them."
            )
        if lost := self.report.lost_steps:
            self.report.warn(
                f"This format must cut a row before a masked turn, which cost {plural(lost, 'good step')}. "
                "The format tokens keeps them."
            )
        if not self.report.rows:
            raise RollbookError(self._why_empty())

    def _task_by_task(self, best_first: bool) -> Iterator[Unit]:
        chats = self._usable(self._episodes(best_first))
        for _, group in groupby(chats, key=attrgetter("episode.task_key", "episode.seat")):
            self._kept: set[object] = set()
            yield from (self._pairs if self._across_episodes else self._singles)(group)

    def _best(self, wanted: int) -> Iterator[Unit]:
        top = Top(tries_by_merit(self._db, self.where), wanted)
        kept: dict[tuple[str, str], set[object]] = defaultdict(set)
        with self._db.read() as connection:
            for tried in top:
                self._kept, before = kept[tried.task_key, tried.seat], self._taken
                episodes = load_episodes(self._db, connection, tried.ids, shared=not self.writer.lossless)
                yield from self._singles(self._usable(episodes))
                if self._taken > before:
                    top.taken()
        for tried in top.rest():
            is_held = not self._keeps_held_out and self._guard.has(tried.task_key)
            self.report.matched += len(tried.ids)
            for episode_id in tried.ids:
                self.report.excluded.add(HELD if is_held else f"not among the best {wanted:,}", episode_id)
        if 0 < top.count < wanted:
            self.report.warn(
                f"The best {wanted:,} were asked for, but only {top.count:,} of the matching tries can be written. "
                "All of those are. For more, play more attempts or widen the filter."
            )

    @property
    def _taken(self) -> int:
        return self.report.written + (self.report.needing_masks if self.keep_takeover else 0)

    def _episodes(self, best_first: bool) -> Iterator[Episode]:
        return find_episodes(self._db, self.where, best_first=best_first, shared=not self.writer.lossless)

    def _some_episodes(self) -> Iterator[Episode]:
        stride = count_episodes(self._db, self.where) // SAMPLED + 1
        ids = [line["id"] for line in islice(summaries(self._db, self.where), 0, None, stride)]
        with self._db.read() as connection:
            yield from load_episodes(self._db, connection, ids)

    def _sample(self) -> Iterator[list[Message]]:
        for episode in self._some_episodes():
            with suppress(SkipEpisode):
                yield self._chats.of(episode).messages

    def _usable(self, episodes: Iterator[Episode]) -> Iterator[Chat]:
        for episode in episodes:
            self.report.matched += 1
            if self._on_progress and self.report.matched % 500 == 0:
                self._on_progress(self.report.matched)
            try:
                self._need_usable(episode)
                chat = self._chat_of(episode)
            except SkipEpisode as reason:
                self.report.excluded.add(str(reason), episode.id)
            else:
                yield chat

    def _need_usable(self, episode: Episode) -> None:
        if episode.status == "running":
            raise SkipEpisode(RUNNING)
        if episode.status == "error" and not self.writer.lossless:
            raise SkipEpisode("ended in error")

    def _chat_of(self, episode: Episode) -> Chat:
        held = self._guard.why_left_out(episode)
        if held and not self._keeps_held_out:
            raise SkipEpisode(held)
        chat = self._chats.of(episode)
        if held:
            chat.notes.add(f"{held}, so do not train on it and then test on that")
        if not self.writer.lossless:
            check_imported(chat, self.writer)
        for name, evaluation in self._evaluations:
            if evaluation.overlaps(chat.messages, self._shared):
                raise SkipEpisode(f"its task overlaps one in {PurePath(name).name}")
        holds_images = self.writer.lossless or self.writer.writes_images
        if not holds_images and any(message.images for message in chat.messages):
            raise SkipEpisode("it has images, which this format cannot hold")
        return chat

    def _singles(self, chats: Iterator[Chat]) -> Iterator[Unit]:
        for chat in chats:
            try:
                yield from self._admit([chat], self._rows(chat), chat.messages)
            except SkipEpisode as reason:
                is_context_first = isinstance(reason, StartsMasked) and is_takeover(chat.episode)
                why = self._set_aside(chat) if is_context_first else str(reason)
                self.report.excluded.add(why, chat.episode.id)
            else:
                is_bad_example = self.writer.learns_from_bad and chat.episode.label == "bad"
                if not (self.writer.paired or is_bad_example):
                    masks.note_unmasked(chat, self._masks_off, chat.trained())
                self._count_in(chat)
            self.report.lost_steps += chat.cut.good_steps

    def _set_aside(self, chat: Chat) -> str:
        """Takes a takeover that the format cannot hold, and returns the reason under which it is counted."""
        chat.cut.good_steps = 0
        if self.keep_takeover:
            try:
                signature = self._need_place(chat, chat.messages)
            except SkipEpisode as reason:
                return str(reason)
            self._take_place(chat, signature)
            self.keep_takeover(chat, *self._split_of(chat.episode.task_key))
        self.report.needing_masks += 1
        return TAKEOVER

    def _rows(self, chat: Chat) -> Iterator[tuple[Chat, Row]]:
        """Yields each row with the chat that its format was given, which may be a redacted copy."""
        if self.writer.paired:
            yield from map(self._pair_row, self._chats.mistake_pairs(chat))
        elif chat.views:
            yield from self._rows_of_views(chat, chat.views())
        else:
            given = self.redaction.of_chat(chat)
            yield from ((given, row) for row in self.writer.rows(given))

    def _rows_of_views(self, chat: Chat, views: Iterator[Chat]) -> Iterator[tuple[Chat, Row]]:
        """A view that the format cannot hold does not take the later ones with it."""
        refusals, has_rows = [], False
        for view in views:
            try:
                for row in self._rows(view):
                    has_rows = True
                    yield row
            except SkipEpisode as reason:
                refusals.append(str(reason))
            chat.cut.good_steps += view.cut.good_steps
        if not has_rows:
            raise SkipEpisode(refusals[0] if refusals else "every answer is masked")
        chat.notes.update(f"some steps left out: {reason}" for reason in refusals)

    def _pair_row(self, pair: Pair) -> tuple[Chat, Row]:
        given = self.redaction.of_pair(pair)
        return given.chosen, self.writer.pair_row(given)

    def _pairs(self, group: Iterator[Chat]) -> Iterator[Unit]:
        while chats := list(islice(group, PAIRED_AT_ONCE)):
            reasons = dict.fromkeys((chat.episode.id for chat in chats), "")
            picked = preferences(self._db, [chat.episode.id or 0 for chat in chats]) if len(chats) > 1 else []
            for pair in find_pairs(chats, picked):
                both = [pair.chosen, pair.rejected]
                try:
                    rows = iter([self._pair_row(pair)])
                    yield from self._admit(both, rows, [*pair.prompt, pair.better, pair.worse])
                except SkipEpisode as reason:
                    reasons |= {chat.episode.id: str(reason) for chat in both if chat.episode.id in reasons}
                    continue
                better = [at for at, said in enumerate(pair.chosen.messages) if said is pair.better]
                masks.note_unmasked(pair.chosen, self._masks_off, better)
                for chat in both:
                    if reasons.pop(chat.episode.id, None) is not None:
                        self._count_in(chat)
            for chat in chats:
                if chat.episode.id in reasons:
                    self.report.excluded.add(
                        reasons[chat.episode.id] or why_unpaired(chat, chats), chat.episode.id
                    )

    def _admit(
        self, chats: Sequence[Chat], rows: Iterator[tuple[Chat, Row]], said: list[Message]
    ) -> Iterator[Unit]:
        """Applies the options that leave things out, a row at a time. Raises `SkipEpisode` if no row is left."""
        chat = chats[0]
        if (first := next(rows, None)) is None:
            raise SkipEpisode("the format gives no row for it")
        signature = self._need_place(chat, said)
        split, draw = self._split_of(chat.episode.task_key)
        written, dropped = 0, []
        try:
            for given, row in chain([first], rows):
                line = json_line(row.data)
                tokens = self.lengths.of(given, row, line)
                if reason := self._why_dropped(given, row, line, tokens, split):
                    self.report.dropped_rows[reason] += 1
                    dropped.append(reason)
                else:
                    written += 1
                    self._count_row(chat, tokens)
                    self.report.rows_by_split[split] += 1
                    yield Unit([given, *chats[1:]], split, draw, row, line, chats)
        except SkipEpisode as fault:
            chat.notes.add(f"later steps left out: {fault}")
        if not written:
            raise SkipEpisode(dropped[0])
        chat.notes.update(f"a step left out: {reason}" for reason in dropped)
        self._take_place(chat, signature)

    def _need_place(self, chat: Chat, said: list[Message]) -> Signature | None:
        self._need_room(chat)
        outcome = [chat.episode.label, chat.episode.success]
        signature = self._near_copies.signature(said, outcome) if self.options.dedupe_near else None
        if signature and self._near_copies.holds(signature):
            raise SkipEpisode("a near-copy of an earlier episode")
        return signature

    def _take_place(self, chat: Chat, signature: Signature | None) -> None:
        self._kept.add(self._counted_as(chat))
        if signature:
            self._near_copies.add(signature)

    def _need_room(self, chat: Chat) -> None:
        for dataset in self._excluded:
            if datasets.holds_question(self._db, dataset.id, question_of(chat.episode.task_key)):
                raise SkipEpisode(f"its question is in the dataset {dataset.title}")
        # A task that was played under several names is counted under one of them.
        cap = self._caps.get(chat.episode.env) or max(self._caps.values(), default=None)
        best = self.options.per_instance
        if self._counted_as(chat) in self._kept:
            return
        if best and len(self._kept) >= best:
            chat.cut.good_steps = 0
            raise SkipEpisode(f"not among the best {best} of its task")
        if cap and len(self._kept) >= cap:
            chat.cut.good_steps = 0
            raise SkipEpisode(f"balancing keeps the best {cap:,} of each task")

    def _counted_as(self, chat: Chat) -> object:
        """All the parts of a try are one of a task's best. Each pair counts by itself."""
        return len(self._kept) if self._across_episodes else ("try", chat.episode.root or chat.episode.id)

    def _count_row(self, chat: Chat, tokens: int) -> None:
        self.report.rows += 1
        self.report.lengths[tokens] += 1
        if (default := self.writer.trainer_length) and tokens > default:
            chat.notes.add(f"the trainer's default length of {default:,} tokens cuts off the answer")

    def _split_of(self, task_key: str) -> tuple[str, float]:
        """Returns a task's split and its draw. What any stored dataset has in validation stays there."""
        held_back, draw = False, None
        if self._validation and self._follows_earlier_splits:
            held_back, draw = datasets.earlier_split(self._db, question_of(task_key))
        if draw is None:
            draw = draw_of(task_key)
        return "validation" if held_back or draw < self._validation else "train", draw

    def _why_dropped(self, chat: Chat, row: Row, line: bytes, tokens: int, split: str) -> str | None:
        """None for a row that is written. Only such a row is remembered, so a duplicate's twin is in a file."""
        if (limit := self.options.max_tokens) and tokens > limit:
            return f"longer than {limit:,} tokens"
        earlier = self._seen.remember(
            hashlib.sha256(self.writer.content(chat, row, line)).digest()[:16], split
        )
        if earlier is None:
            return None
        self.report.duplicates += 1
        if earlier != split:
            return "a duplicate of a row in the other split"
        if self.options.dedupe:
            return "a duplicate"
        self.report.duplicates_kept += 1
        return None

    def _count_in(self, chat: Chat) -> None:
        episode = chat.episode
        self.report.written += 1
        self.report.sources[episode.env, episode.policy] += 1
        if episode.policy_spec.settings.get("knows_answers"):
            chat.notes.add(f"played by {episode.policy}, which is given the answers")
        if episode.id in self._continued:
            chat.notes.add("its conversation goes on in an episode that the filter leaves out")
        for note in sorted(chat.notes):
            self.report.noted.add(note, episode.id)
        for change in sorted(chat.cleaned):
            self.report.cleaned.add(change, episode.id)

    def _why_empty(self) -> str:
        advice = " Forks pair without labels, under the filter has:fork,parent." if self.writer.paired else ""
        if versions := version_notice(self._db, self.where):
            advice += f" {versions}"
        if self.report.left_out.keys() == {RUNNING}:
            return (
                "The matching episodes are still running. Wait for their end, or stop their run or recording."
            )
        if HELD in self.report.left_out:
            advice += f" Only {named(ExportOptions, 'include_held_out')} writes held-out tasks."
        if not self.report.matched:
            wanted = f"No episode matches '{self.where}'" if self.where.strip() else "No episode is stored"
            return (
                f"{wanted}, so there is nothing to export. Label some episodes, or change the filter.{advice}"
            )
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in self.report.left_out.items())
        return f"No matching episode gives a row ({reasons}). Change the filter or the format.{advice}"


def _honoured(options: ExportOptions, kind: type[Writer], report: Report) -> ExportOptions:
    """Puts each option that the format cannot honour back to its default, so that it has no half effect."""
    reasons = dict(kind.cannot_honour)
    if kind.paired:
        reasons |= DpoWriter.cannot_honour
    if not issubclass(kind, Ragen):
        reasons["ragen"] = "Those settings are for the format ragen."
    defaults, reset = ExportOptions(), {}
    for name, reason in reasons.items():
        if getattr(options, name) != getattr(defaults, name):
            reset[name] = getattr(defaults, name)
            report.warn(f"The option {name} was not applied to the format {options.format}. {reason}")
    return options.model_copy(update=reset)
