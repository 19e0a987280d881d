"""Puts each call into the episode that it continues, or starts one.

A call continues an episode only if its history holds a reply that we recorded, so two tries at one prompt stay
apart. Each reply is a step of exactly one episode, under the history that it had.
"""

import re
import time
from functools import cached_property

from rollbook.backend.core.template import call_id
from rollbook.backend.formats.conversation import named_env, turn_action
from rollbook.backend.formats.stitching import message_key
from rollbook.backend.llm.codec import Reply, as_string, without
from rollbook.backend.recording.proxy import repairs
from rollbook.backend.recording.proxy.exchange import Exchange, Prompt
from rollbook.backend.recording.proxy.history import History
from rollbook.db.jsontext import decode, digest, encode, snapshot
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.recorded.endings import NOTES
from rollbook.db.records import Branch, Episode, Message, PolicySpec, Step, Unread, Usage
from rollbook.db.records.identity import opening_digest

# A thread's weight. Of a session's conversations the heaviest is the main one, and of equals the first.
ASIDE, ONE_CALL, SEVERAL_CALLS, WITH_TOOLS = range(4)
_ASKS_FOR_A_TITLE = re.compile(r"\btitle\b", re.I)
_SAMPLING = (
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "reasoning_effort",
)
_NOT_KEPT = ("stream", "stream_options", "instructions", "previous_response_id", *_SAMPLING)


def with_stored_history(ledger: Ledger, prompt: Prompt) -> StoredCall | None:
    """A Responses request may hold only what is new. Puts the rest before it, and gives the call that it follows."""
    if previous := as_string(prompt.fields.get("previous_response_id")):
        earlier = ledger.call_by("response_id", [previous])
    elif prompt.fields.get("conversation") and prompt.session:
        earlier = ledger.latest_call_in(prompt.session)
    else:
        return None
    if earlier is None:
        if previous:
            prompt.unread.append(Unread(what="earlier turns that were not recorded", needed=True))
        return None
    known, new = ledger.load(earlier.episode).messages[: earlier.length], prompt.history.messages
    if prompt.fields.get("instructions") and new[0].role == "system":
        known, new = [new[0], *(known[1:] if known[0].role == "system" else known)], new[1:]
    elif known[0].role == "system":
        prompt.notes.append(
            "later calls gave no instructions, so the model may not have seen the system prompt"
        )
    for message in known:
        message.meta = {}
    prompt.session = prompt.session or ledger.thread(earlier.episode).session
    prompt.history = History(known + new, prompt.session)
    return earlier


def last_call_in(ledger: Ledger, history: History) -> tuple[StoredCall | None, bool]:
    """The latest recorded call whose whole conversation the history starts with, and whether another fits as well."""
    for point in history.answers:
        thought = digest(history.messages[point.length - 1].reasoning)
        fitting = ledger.last_calls_with(point.history, point.named, thought)
        if fitting and fitting[0].named == point.named:
            return fitting[0], [(call.named, call.thought) for call in fitting[1:]] == [
                (point.named, fitting[0].thought)
            ]
        # Its ids may show that it comes from a call that is no longer the last of its episode.
        if call := ledger.call_by("named", [point.named]):
            return call, False
        if call := next(iter(fitting), None) or ledger.call_by("history", [point.history]):
            return call, len(fitting) > 1
    return None, False


class Stitching:
    """Adds one model reply to its episode."""

    def __init__(self, ledger: Ledger, run_id: int, env: str, exchange: Exchange, reply: Reply) -> None:
        self.ledger, self.run_id, self.env, self.exchange = ledger, run_id, env, exchange
        self.prompt, self.reply, self.now = exchange.prompt, reply, time.time()
        self.messages = self.prompt.history.messages
        self.end = self.prompt.history.after(reply.message)

    def store(self, follows: StoredCall | None, *, may_be_retry: bool, is_other_choice: bool) -> None:
        """`follows` is the call that the request named. `may_be_retry`: an earlier try may have been recorded."""
        if not is_other_choice and (earlier := self._retried(may_be_retry)):
            repairs.take_back(self.ledger, earlier)
            self._append(self.ledger.thread(earlier.episode), len(self.messages), None)
            return
        link, is_guess = last_call_in(self.ledger, self.prompt.history)
        if follows and link and link.history == follows.history:
            link, is_guess = self.ledger.call_with_id(follows.id), False
        if is_guess:
            self._note("another conversation was the same so far, so which one a call continued is a guess")
        if link is None:
            self._begin_unlinked(follows)
            return
        thread = self.ledger.thread(link.episode)
        is_side = self._is_side_of(thread)
        if thread.session and not is_side and not self.ledger.calls_after(thread.episode, link.length):
            self._mark_as_side_conversations(thread)
        if link.is_last and thread.model == self.prompt.model and not is_side:
            self._append(self._settled(thread), link.length, link)
        elif is_side or (thread.is_open and not link.is_last):
            fork = self._begin(thread, "side", fork_at=None if is_side else link.length)
            later = self.ledger.calls_after(thread.episode, link.length)
            is_resample = len(later) == 1 and later[0].asked == self.prompt.history.end.history
            # An agent that asks again has more likely used the later reply.
            if is_resample and not (is_side or is_other_choice) and thread.model == fork.model:
                repairs.exchange_endings(self.ledger, thread, fork, link.length)
        else:
            self._begin(thread, "continuation")

    def _mark_as_side_conversations(self, thread: Thread) -> None:
        """A conversation that goes on was not replaced by the others that began meanwhile."""
        where = "line = ? AND episode > ? AND opening != ? AND scored_at IS NULL"
        for other in self.ledger.threads(where, thread.line, thread.episode, thread.opening):
            self.ledger.set_aside(other, thread, "subagent" if other.weight == WITH_TOOLS else "side")

    def _retried(self, may_be_retry: bool) -> StoredCall | None:
        history = self.prompt.history
        # With nothing but a first prompt in common, a request may as well be another try at the task.
        is_same_conversation = bool(self.prompt.session or history.answers)
        if not (is_same_conversation or self.exchange.is_marked_as_retry):
            return None
        earlier = self.ledger.last_calls_asking(history.end.history)
        broken = (call for call in earlier if call.is_broken)
        repeated = (call for call in earlier if may_be_retry and call.request == self.exchange.request_key)
        return next(broken, None) or next(repeated, None)

    def _is_side_of(self, thread: Thread) -> bool:
        """A request about a conversation repeats it without its tools."""
        if self.prompt.tools or thread.weight != WITH_TOOLS:
            return False
        return self._asks_for_title or thread.model != self.prompt.model

    def _settled(self, thread: Thread) -> Thread:
        """A second call shows that a fork is no side request. Gives the thread that the call belongs in."""
        if thread.fork_at is None:
            return thread
        self.ledger.change(thread.episode, fork_at=None)
        if not (parent := self.ledger.parent_of(thread)):
            return thread
        is_replaced = len(self.ledger.calls_after(parent.episode, thread.fork_at)) == 1
        if parent.is_open and is_replaced and parent.model == thread.model:
            repairs.exchange_endings(self.ledger, parent, thread, thread.fork_at)
            return self.ledger.thread(parent.episode)
        self.ledger.set_branch(thread.episode, "continuation")
        self.ledger.change(thread.episode, line=parent.line)
        return thread._replace(line=parent.line)

    def _begin_unlinked(self, follows: StoredCall | None) -> None:
        """The history starts with no recorded conversation. It may still hold a reply, or be in a known session."""
        replies = [point.reply for point in self.prompt.history.answers if point.reply]
        session = self.prompt.session
        if earlier := follows or self.ledger.call_by("reply", replies):
            parent = self.ledger.thread(earlier.episode)
            is_side = parent.tools != self._tools or (self._asks_for_title and parent.system != self._system)
            self._begin(parent, "side" if is_side and not follows else "compaction")
        elif (
            not session
            or not (root := self.ledger.latest_root(session, self.run_id))
            or self._is_try_like(root)
        ):
            self._begin(None, None)
        elif (root.system, root.tools) == (self._system, self._tools) and ASIDE not in (
            self._weight,
            root.weight,
        ):
            self._note(
                "it repeats no earlier reply, so that it carries on its session's conversation is a guess"
            )
            latest = self.ledger.end_of_line(root)
            is_long = len(self.ledger.calls_after(latest.episode, 0)) > 1
            self._begin(latest, "compaction" if is_long else "continuation")
        else:
            is_agent = self.exchange.is_subagent or bool(self.prompt.tools)
            self._elect(self._begin(root, "subagent" if is_agent else "side"))

    def _is_try_like(self, root: Thread) -> bool:
        return root.opening == self._opening and not self.exchange.is_subagent

    def _elect(self, thread: Thread) -> None:
        """A title is often asked for before the conversation that it is to name."""
        root = self.ledger.parent_of(thread) if thread.session and thread.line == thread.episode else None
        if root and root.is_open and thread.weight > root.weight and not self.ledger.parent_of(root):
            self.ledger.make_root(thread, root, "side")

    def _begin(self, parent: Thread | None, branch: Branch | None, fork_at: int | None = None) -> Thread:
        prompt = self.prompt
        episode = self._episode(0, "")
        episode.parent, episode.branch = parent and parent.episode, branch
        episode.tools, episode.created_at = prompt.tools, self.exchange.started_at
        episode.instance = episode.family = self._opening
        sampling = {key: prompt.fields[key] for key in _SAMPLING if prompt.fields.get(key) is not None}
        episode.policy_spec = PolicySpec(
            name=(self.reply.model or prompt.model or "recorded")[:200], settings=sampling
        )
        meta = {
            "session": prompt.session,
            "api": self.exchange.api,
            "request": without(prompt.fields, *_NOT_KEPT),
        }
        episode.meta = {key: value for key, value in meta.items() if value}
        line = parent.line if parent and branch in ("continuation", "compaction") else 0
        hashes = self._system, self._tools, self._opening
        thread = Thread(
            0,
            self.run_id,
            prompt.session,
            line,
            prompt.model,
            *hashes,
            self._weight,
            fork_at,
            self._unread,
            True,
            self.now,
        )
        thread = self.ledger.begin(episode, thread)
        self.ledger.add_call(self._stored_call(thread))
        if parent and parent.is_open:
            self.ledger.keep_open(parent, self.now)
        return thread

    def _append(self, thread: Thread, shared: int, follows: StoredCall | None) -> None:
        if follows:
            self._answer_stored_ids(follows)
        changes: dict[str, object] = {}
        if self.prompt.tools and thread.tools != self._tools:
            repairs.add_tools(self.ledger, thread.episode, self.prompt.tools)
            self._note("its calls offered different tools, and it lists them all")
            changes["tools"] = self._tools
        if self._unread != thread.unread:
            changes["unread"] = self._unread
        if follows and thread.weight < SEVERAL_CALLS and not self.exchange.is_subagent:
            changes["weight"] = max(self._weight, SEVERAL_CALLS)
        self.ledger.append(thread.episode, self._episode(shared, thread.unread))
        self.ledger.add_call(self._stored_call(thread), follows)
        self.ledger.keep_open(thread, self.now)
        if changes:
            self.ledger.change(thread.episode, **changes)
        if "weight" in changes:
            self._elect(self.ledger.thread(thread.episode))

    def _answer_stored_ids(self, follows: StoredCall) -> None:
        """A client may give the calls ids of its own, and its results then name those."""
        sent = [call.id for call in self.messages[follows.length - 1].tool_calls]
        stored = decode(follows.call_ids)
        own_ids = dict(zip(sent, stored, strict=True))
        results = [message for message in self.messages[follows.length :] if message.role == "tool"]
        for number, result in enumerate(results):
            by_order = stored[number] if number < len(stored) else result.tool_call_id
            is_named = result.tool_call_id in own_ids and len(own_ids) == len(stored)
            result.tool_call_id = own_ids[result.tool_call_id] if is_named else by_order

    def _episode(self, shared: int, known_unread: str) -> Episode:
        """With the messages after the first `shared`. Answers among them were not seen produced, so are context."""
        context = [
            message.model_copy(update={"masked": True}) if message.role == "assistant" else message
            for message in self.messages[shared:]
        ]
        reply, known = self.reply.message, set(known_unread.split())
        for number, call in enumerate(reply.tool_calls):
            call.id = call.id or call_id(100 * len(self.messages) + number)
        new = [part for key, part in self._unread_parts.items() if key not in known]
        reply.unread = [*new, *(part for part in reply.unread if part not in new)]
        return Episode(
            env_spec=named_env(self.env),
            policy_spec=PolicySpec(name="recorded"),
            run=self.run_id,
            status="running",
            messages=[*context, reply],
            steps=[] if reply.masked else [Step(action=turn_action(reply), message=len(self.messages))],
            usage=Usage(ended_at=self.now, outside_id=self.prompt.session),
        )

    def _stored_call(self, thread: Thread) -> StoredCall:
        message = self.reply.message
        return StoredCall(
            id=None,
            episode=thread.episode,
            length=self.end.length,
            asked=self.prompt.history.end.history,
            history=self.end.history,
            named=self.end.named,
            thought=digest(message.reasoning),
            reply=self.end.reply,
            request=self.exchange.request_key,
            response_id=self.reply.id or None,
            call_ids=encode([call.id for call in message.tool_calls]).decode(),
            is_broken=bool(self.reply.fault),
        )

    def _note(self, note: str) -> None:
        self.reply.message.meta.setdefault(NOTES, []).append(note)

    @cached_property
    def _unread_parts(self) -> dict[str, Unread]:
        return {digest(snapshot(part)): part for part in (*self.prompt.unread, *self.reply.message.unread)}

    @property
    def _unread(self) -> str:
        return " ".join(self._unread_parts)

    @cached_property
    def _tools(self) -> str:
        return digest(snapshot(self.prompt.tools))

    @cached_property
    def _system(self) -> str:
        return message_key(self.messages[0]) if self.messages and self.messages[0].role == "system" else ""

    @cached_property
    def _opening(self) -> str:
        """All of the first request, since examples may come before the question."""
        return opening_digest(self.messages)

    @cached_property
    def _asks_for_title(self) -> bool:
        asking: list[Message] = [*self.messages[:1], *self.messages[-1:]]
        return any(_ASKS_FOR_A_TITLE.search(said.content[:300]) for said in asking if said.role != "tool")

    @cached_property
    def _weight(self) -> int:
        if self.exchange.is_subagent:
            return ASIDE
        if self.prompt.tools:
            return WITH_TOOLS
        return ASIDE if self._asks_for_title else ONE_CALL
