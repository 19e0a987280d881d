"""From a stored episode to the conversation that a format is given."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from rollbook.backend.analysis.repairs import may_be_hindsight
from rollbook.backend.analysis.takeovers import context_steps, is_takeover
from rollbook.backend.analysis.verdicts import Verdicts
from rollbook.backend.core.memo import by_identity
from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.exporting import masks
from rollbook.backend.exporting.attachments import tools_in
from rollbook.backend.exporting.imported import broken_answers
from rollbook.backend.exporting.masks import masked_steps
from rollbook.backend.exporting.pairs import at_divergence
from rollbook.backend.exporting.views import SCHEMA_ADDED, views_of
from rollbook.backend.exporting.ways_out import HINDSIGHT, ONLY_BROKEN, UNDEFINED_TOOL
from rollbook.backend.formats.base import Chat, Cut, Pair, SkipEpisode, Writer, with_system_prompt
from rollbook.backend.formats.options import ExportOptions
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.episodes.queries import get_episode, standing
from rollbook.db.records import REPAIR_BRANCHES, Episode, Judgement, Message
from rollbook.db.records.tries import has_views

MOST_READ_AHEAD = 128
STUDENTS_STEPS = "the steps before a takeover masked"
POOR_START = "the failed or repeated call that a repair began with masked"


class Chats:
    def __init__(
        self, db: Database, options: ExportOptions, writer: Writer, *, is_frozen: bool = False
    ) -> None:
        """An episode that `is_frozen` has all of its marks, and takes none that its parent was given since."""
        self._is_frozen = is_frozen
        self._db, self._options, self._template_of = db, options, by_identity(Template)
        self._paired, self._lossless = writer.paired, writer.lossless
        self._verdicts = Verdicts(db, hindsight=options.hindsight)
        self._history: dict[int, list[Judgement]] = {}
        self._ahead = range(0)
        self._writes_tools = writer.writes_tools and not writer.lossless
        self._tools = tools_in(db, options.tools) if options.tools else []

    def of(self, episode: Episode) -> Chat:
        if episode.branch and not self._lossless:
            episode = self._as_a_repair_allows(episode)
        template, messages, answers, fault = readable_conversation(
            self._template_of(episode.env_spec), episode
        )
        if fault and not self._lossless:
            raise SkipEpisode(f"its profile cannot show it: {fault}")
        skipped = {step for step, mark in episode.marks.items() if mark == "skip"}
        context = set() if self._lossless else set(context_steps(episode))
        context -= {step for step, mark in episode.marks.items() if mark == "keep"}
        skipped |= context
        if self._options.steps == "sound" and episode.steps and not self._paired:
            if (unsound := self._verdicts.unsound_steps(episode)) is None:
                raise SkipEpisode(
                    "no step can be judged, since neither its situations nor its instance recur"
                )
            if len(skipped := skipped | unsound) == len(episode.steps):
                raise SkipEpisode("no step is estimated to be sound")
        cleaned = set()
        if context:
            cleaned.add(STUDENTS_STEPS if is_takeover(episode) else POOR_START)
        for mask, steps in masked_steps(episode, self._options.mask).items() if self._options.mask else ():
            skipped |= steps
            cleaned.add(masks.NOTES[mask])
        broken = {} if self._lossless else self._broken(episode, messages, answers, skipped)
        notes = set()
        if self._options.allow_incomplete:
            notes = {f"it trains on {what}" for what in broken.values()}
        elif broken:
            cleaned |= {f"{what} is masked" for what in broken.values()}
            skipped |= {step for step, at in enumerate(answers) if at in broken}
        masked = {answers[step] for step in skipped} | (set() if notes else broken.keys())
        if masked:
            messages = [
                m.model_copy(update={"masked": True}) if at in masked else m for at, m in enumerate(messages)
            ]
        if self._options.reasoning == "strip":
            messages = [m.model_copy(update={"reasoning": ""}) if m.reasoning else m for m in messages]
        tools, episode_id = episode.tools or template.tools, episode.id or 0
        chat = Chat(
            episode,
            messages,
            answers,
            tools,
            skipped,
            lambda: self._judgements_of(episode_id),
            notes=notes,
            history=template.profile.history,
            cleaned=cleaned,
        )
        if has_views(messages) and not self._lossless:
            return replace(chat, views=partial(self._views_of, chat))
        return self._finished(chat)

    def _views_of(self, chat: Chat) -> Iterator[Chat]:
        episode, given = chat.episode, self._options.system_prompt
        for view in views_of(chat.messages, chat.tools, given):
            own = {step: view.places[at] for step, at in enumerate(chat.answers) if at in view.places}
            steps = [episode.steps[step].model_copy(update={"message": at}) for step, at in own.items()]
            marks = {place: episode.marks[step] for place, step in enumerate(own) if step in episode.marks}
            changes = {"messages": view.messages, "tools": view.tools, "steps": steps, "marks": marks}
            if view.adds_schema:
                chat.cleaned.add(SCHEMA_ADDED)
            part = replace(
                chat,
                episode=episode.model_copy(update=changes),
                messages=view.messages,
                answers=list(own.values()),
                tools=view.tools,
                skipped_steps={place for place, step in enumerate(own) if step in chat.skipped_steps},
                cut=Cut(),
            )
            yield self._finished(part, self._options.model_copy(update={"system_prompt": None}))

    def _finished(self, chat: Chat, options: ExportOptions | None = None) -> Chat:
        """Applies the options for the system prompt and the tools."""
        messages = chat.messages
        chat.messages = with_system_prompt(messages, options or self._options)
        if shift := len(chat.messages) - len(messages):
            chat.answers = [None if at is None else at + shift for at in chat.answers]
        if chat.history is not None and self._options.merge_system:
            given = self._options.system_prompt
            chat.merged_system = (
                "\n\n".join(m.content for m in messages if m.role == "system") if given is None else given
            )
        if self._writes_tools:
            self._define_tools(chat)
        return chat

    def _broken(
        self, episode: Episode, messages: list[Message], answers: list[int | None], skipped: set[int]
    ) -> dict[int, str]:
        """Returns the broken answers that no mark or mask has decided, and refuses an episode with no other."""
        broken = broken_answers(messages)
        if not broken:
            return {}
        unmasked = {at for at, said in enumerate(messages) if said.role == "assistant" and not said.masked}
        trained = unmasked - {answers[step] for step in skipped}
        kept = {answers[step] for step, mark in episode.marks.items() if mark == "keep"}
        broken = {at: what for at, what in broken.items() if at in trained - kept}
        # As the worse side of a pair, it is not trained on.
        if broken and broken.keys() == trained and not (self._paired or self._options.allow_incomplete):
            raise SkipEpisode(f"{ONLY_BROKEN} {broken[min(broken)]}")
        return broken

    def _as_a_repair_allows(self, episode: Episode) -> Episode:
        if episode.branch not in REPAIR_BRANCHES:
            return episode
        if episode.label != "good":
            if episode.branch == "probe":
                raise SkipEpisode("it was played only in search of a repair")
            # A takeover is as lucky as any win. Only its pair would claim that one step was the better one.
            claims_a_step = self._paired or not is_takeover(episode)
            if claims_a_step and may_be_hindsight(episode) and not self._options.hindsight:
                raise SkipEpisode(HINDSIGHT)
        if self._is_frozen:
            return episode
        # The steps that it shares are its parent's, and so is what a reviewer says of them, now or later.
        marks = standing(self._db, episode.parent or 0).get("marks", {})
        shared = {int(step): mark for step, mark in marks.items() if int(step) < (episode.fork_step or 0)}
        if is_takeover(episode):
            # To keep a step of the lost episode is no wish to train on the student's part of every takeover.
            shared = {step: mark for step, mark in shared.items() if mark != "keep"}
        return episode.model_copy(update={"marks": shared | episode.marks})

    def _define_tools(self, chat: Chat) -> None:
        """A chat with no definitions gets all of the file's, since its model chose among them all."""
        called = {call.name for message in chat.messages for call in message.tool_calls}
        if not (called or self._tools):
            return
        defined = {tool.name for tool in chat.tools}
        missing = [tool for tool in self._tools if tool.name not in defined]
        is_bare_chat = not (called or defined) and all(
            step.observation is None for step in chat.episode.steps
        )
        if missing and (is_bare_chat or called & {tool.name for tool in missing}):
            chat.tools = [*chat.tools, *missing]
            chat.cleaned.add("tools' definitions added")
        # What another agent called before a handoff was never one of this agent's tools.
        own = {call.name for said in chat.messages if not said.masked for call in said.tool_calls}
        if own - {tool.name for tool in chat.tools}:
            chat.notes.add(UNDEFINED_TOOL)

    def mistake_pairs(self, chat: Chat) -> list[Pair]:
        """Each mistake against the better action, unless a reviewer has said to keep the step."""
        episode, template, pairs = chat.episode, self._template_of(chat.episode.env_spec), []
        if repair := self._verdicts.repair_of(episode):
            pair = at_divergence(self.of(get_episode(self._db, repair.id)), chat)
            if pair:
                return [pair]
        for step, verdict in enumerate(self._verdicts.of_steps(episode) or []):
            is_mistake = verdict["verdict"] == "mistake" and episode.marks.get(step) != "keep"
            if is_mistake and (at := chat.answers[step]):
                better = template.answer(verdict["better"], step)
                pairs.append(Pair(chat, chat, chat.prompt(at), better, chat.messages[at]))
        if not pairs:
            raise SkipEpisode("no step is estimated to be a mistake")
        return pairs

    def _judgements_of(self, episode_id: int) -> list[Judgement]:
        """A query for each episode would be half of an export's time, so consecutive ids are read ahead."""
        if episode_id not in self._ahead:
            count = min(2 * len(self._ahead), MOST_READ_AHEAD) if episode_id == self._ahead.stop else 1
            self._ahead = range(episode_id, episode_id + max(count, 1))
            self._history = judgements.history(self._db, list(self._ahead))
        return self._history[episode_id]
