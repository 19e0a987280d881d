"""Puts each call into the episode that it continues, or starts one in the try that it belongs to.

Each reply is a step of exactly one episode, under the history and the tools that it had.
"""

import time
from functools import cached_property

from rollbook.backend.core.template import call_id
from rollbook.backend.formats.conversation import named_env
from rollbook.backend.llm.codec import LIMIT_FIELDS, Reply, without
from rollbook.backend.recording.proxy import kinship, repairs
from rollbook.backend.recording.proxy.exchange import Exchange
from rollbook.backend.recording.proxy.kinship import ASIDE, CHECK, ONE_CALL, SEVERAL_CALLS, WITH_TOOLS
from rollbook.backend.recording.proxy.memory import RecordedCalls
from rollbook.backend.recording.proxy.routes import conversation_id
from rollbook.backend.stitching import turns
from rollbook.backend.stitching.links import Link, branch_after, find_link, system_of
from rollbook.db.jsontext import decode, digest, snapshot
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.recorded.endings import NOTES, reopen
from rollbook.db.records import LINE_BRANCHES, Branch, Episode, Message, PolicySpec, Unread, Usage
from rollbook.db.records.identity import opening_digest

_SAMPLING = ("temperature", "top_p", *LIMIT_FIELDS, "reasoning_effort")
_NOT_KEPT = ("stream", "stream_options", "instructions", "previous_response_id", *_SAMPLING)


class Stitching:
    """Adds one model reply to its episode."""

    def __init__(
        self, ledger: Ledger, run_id: int, env: str, exchange: Exchange, reply: Reply, *, is_one_try: bool
    ) -> None:
        """`is_one_try` says that the session is one run of one command, whatever its calls look like."""
        self.ledger, self.run_id, self.env, self.exchange = ledger, run_id, env, exchange
        self.prompt, self.reply, self.now = exchange.prompt, reply, time.time()
        self.history, self.messages = self.prompt.history, self.prompt.history.messages
        self._calls, self._is_one_try = RecordedCalls(ledger), is_one_try
        for number, call in enumerate(reply.message.tool_calls):
            call.id = call.id or call_id(100 * len(self.messages) + number)

    def store(self, named: Link | None, *, may_be_retry: bool, is_other_choice: bool) -> None:
        """`named` is the call that the request says it follows. `may_be_retry`: an earlier try may be recorded."""
        earlier = None if is_other_choice else self._retried(may_be_retry)
        if earlier:
            self._replace(earlier)
            return
        if named:
            link: Link | None = named._replace(call=self.ledger.call_with_id(named.call.id))
        else:
            link = find_link(self._calls, self.history)
        if link is None:
            self._begin_unlinked(is_other_choice)
            return
        if link.is_guess:
            self._note("another conversation was the same so far, so which one a call continued is a guess")
        self._follow(link, is_other_choice)

    def _follow(self, link: Link, is_other_choice: bool) -> None:
        thread, call = self.ledger.thread(link.call.episode), link.call
        branch = branch_after(link, self.messages, thread.tools != self._tools)
        if self._is_side_of(thread, call, branch):
            self._begin(thread, "side")
            return
        if branch == "handoff" and self._weight == CHECK:
            self._begin(thread, "subagent")
            return
        if branch == "handoff" and thread.weight == CHECK and self.prompt.session:
            self._begin_in_session(self.ledger.root_of(thread))
            return
        if call.is_last or not self.ledger.calls_after(thread.episode, call.length):
            kinship.set_later_ones_aside(self.ledger, thread)
        if thread.is_open and not call.is_last and not branch:
            self._fork(thread, call, is_other_choice)
            return
        if thread.fork_at is not None:
            thread = self._settled(thread, thread.fork_at)
            link = link._replace(call=self.ledger.call_with_id(call.id))
        if call.is_last and not branch and self._fits(thread):
            self._append(thread, link)
        else:
            self._begin(thread, branch or "continuation")

    def _fits(self, thread: Thread) -> bool:
        """An episode has one model, and one definition of each tool."""
        if thread.model != self.prompt.model:
            return False
        if thread.tools == self._tools:
            return True
        return not turns.redefines(self._calls.episode(thread.episode).tools, self.prompt.tools)

    def _fork(self, thread: Thread, call: StoredCall, is_other_choice: bool) -> None:
        fork = self._begin(thread, "side", fork_at=call.length)
        later = self.ledger.calls_after(thread.episode, call.length)
        is_resample = len(later) == 1 and later[0].asked == self.history.end.history
        # An agent that asks again has more likely used the later reply.
        if is_resample and not is_other_choice and thread.model == fork.model:
            repairs.exchange_last_turns(self.ledger, thread, fork, call.length)

    def _retried(self, may_be_retry: bool) -> StoredCall | None:
        # With nothing but a first prompt in common, a request may as well be another try at the task.
        is_same_conversation = bool(self.prompt.session or self.history.answers)
        is_repeat = is_same_conversation or self.exchange.is_marked_as_retry
        asked, request = self.history.end.history, self.exchange.request_key
        earlier = self.ledger.last_calls_asking(asked) if is_repeat else []
        broken = (call for call in earlier if call.is_broken)
        repeated = (call for call in earlier if may_be_retry and call.request == request)
        found = next(broken, None) or next(repeated, None)
        if found:
            return found
        # A recorder that is killed may have stored a reply whose end never reached the client.
        undelivered = self.ledger.interrupted_call(asked, request, only_its_last=not is_repeat)
        if undelivered:
            reopen(self.ledger, undelivered, self.run_id)
        return undelivered

    def _is_side_of(self, thread: Thread, call: StoredCall, branch: Branch | None) -> bool:
        """A request about a conversation repeats it without its tools, or under a prompt of its own."""
        if self.prompt.tools or call.hands_over or not (thread.weight == WITH_TOOLS or branch == "handoff"):
            return False
        # Whichever model takes up an agent's final answer under a prompt of its own does the next part of the work.
        if branch == "handoff" and self._weight > ASIDE and call.is_last and not decode(call.call_ids):
            return False
        return kinship.branch_beside(thread, self._weight, self.prompt.model) == "side"

    def _settled(self, thread: Thread, fork_at: int) -> Thread:
        """A second call shows that a fork is no side request. Gives the thread that the call belongs in."""
        self.ledger.change(thread.episode, fork_at=None)
        if not (parent := self.ledger.parent_of(thread)):
            return thread
        is_replaced = len(self.ledger.calls_after(parent.episode, fork_at)) == 1
        if parent.is_open and thread.is_open and is_replaced and parent.model == thread.model:
            repairs.exchange_last_turns(self.ledger, parent, thread, fork_at)
            self._calls = RecordedCalls(self.ledger)
            return self.ledger.thread(parent.episode)
        self.ledger.set_branch(thread.episode, "continuation")
        self.ledger.change(thread.episode, line=parent.line)
        return thread._replace(line=parent.line)

    def _begin_unlinked(self, is_other_choice: bool) -> None:
        """The history goes on from no open conversation. It may still hold a reply, or be in a known session."""
        replies = [point.reply for point in self.history.answers if point.reply]
        earlier = self.ledger.call_by("reply", replies)
        session = self.prompt.session
        if earlier:
            parent = self.ledger.thread(earlier.episode)
            branch: Branch = "compaction" if self._is_agent_of(parent) else "handoff"
            self._begin(parent, "side" if self._is_side_of(parent, earlier, branch) else branch)
        elif not session:
            giver = self.ledger.handing_over(self.history.end.last, self.run_id, self._system)
            self._begin(giver, "handoff" if giver else None)
        elif not (root := self.ledger.latest_root(session, self.run_id)) or self._is_new_try(root):
            self._begin(None, None)
        elif is_other_choice:
            self._begin(root, "side")
        else:
            self._begin_in_session(root)

    def _begin_in_session(self, root: Thread) -> None:
        latest = self.ledger.end_of_line(root)
        calls = self.ledger.calls_after(latest.episode, 0)
        is_aside = ASIDE in (self._weight, root.weight)
        if root.opening == self._opening and root.is_open and not self.exchange.is_subagent:
            # A command that starts over, or samples again, has more likely used the later attempt.
            self.ledger.make_root(self._begin(root, "side"), root, "side", with_its_helpers=False)
        elif calls[-1].hands_over and not is_aside and not self._is_agent_of(latest):
            self._begin(latest, "handoff")
        elif not is_aside and (self._is_agent_of(latest) or self._is_agent_of(root)):
            self._note(
                "it repeats no earlier reply, so that it carries on its session's conversation is a guess"
            )
            self._begin(latest, "compaction" if len(calls) > 1 else "continuation")
        elif self.exchange.is_subagent:
            self._begin(root, "subagent")
        elif not is_aside and not decode(calls[-1].call_ids) and self._is_next_stage(root, latest):
            self._begin(latest, "handoff")
        else:
            branch = kinship.branch_beside(root, self._weight, self.prompt.model)
            kinship.elect(self.ledger, self._begin(root, branch), self.messages)

    def _is_next_stage(self, root: Thread, latest: Thread) -> bool:
        """No tool is waiting for this conversation, so it is a workflow's next stage, unless the last goes on."""
        if self._weight == CHECK or kinship.outweighs(self.ledger, root, self._weight, self.messages):
            return False
        is_work = kinship.branch_beside(root, self._weight, self.prompt.model) == "subagent"
        return is_work or kinship.uses_answer_of(self.ledger, latest, self.messages)

    def _is_agent_of(self, thread: Thread) -> bool:
        return (thread.system, thread.tools) == (self._system, self._tools)

    def _is_new_try(self, root: Thread) -> bool:
        """A session's name may be used again: for the same opening, or for anything once its try is scored."""
        if self._is_one_try or self.exchange.is_subagent:
            return False
        return root.opening == self._opening or bool(root.scored_at and self._weight != ASIDE)

    def _begin(self, parent: Thread | None, branch: Branch | None, fork_at: int | None = None) -> Thread:
        prompt = self.prompt
        episode = self._gained(list(map(turns.as_context, self.messages)), 0, "")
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
        thread = Thread(
            episode=0,
            run=self.run_id,
            session=prompt.session,
            line=parent.line if parent and branch in LINE_BRANCHES else 0,
            model=prompt.model,
            system=self._system,
            tools=self._tools,
            opening=self._opening,
            weight=self._weight,
            fork_at=fork_at,
            unread=self._unread,
            is_open=True,
            last_at=self.now,
        )
        thread = self.ledger.begin(episode, thread)
        self._remember(thread, len(episode.messages), None)
        if parent and parent.is_open:
            self.ledger.keep_open(parent, self.now)
        return thread

    def _replace(self, earlier: StoredCall) -> None:
        taken, reply = repairs.take_back(self.ledger, earlier), self.reply.message
        reply.context, reply.offered = taken.context, taken.offered
        self._add(self.ledger.thread(earlier.episode), [], earlier.length - 1, None)

    def _append(self, thread: Thread, link: Link) -> None:
        news = self.messages[link.length :]
        if kinship.claim_helpers(self.ledger, thread, link.call, self.messages[link.length - 1], news):
            self._note("with no session, that another conversation was its sub-agent is a guess")
        if link.earlier is None and not thread.is_rewritten and thread.tools == self._tools:
            self._answer_stored_ids(link)
            added = list(map(turns.as_context, news))
        else:
            added = self._rewritten(thread, link)
        self._add(thread, added, link.call.length, link.call)
        is_heavier = thread.weight < SEVERAL_CALLS and not self.exchange.is_subagent and self._weight != CHECK
        if is_heavier:
            self.ledger.change(thread.episode, weight=max(self._weight, SEVERAL_CALLS))
        if is_heavier or self._is_one_try:
            kinship.elect(self.ledger, self.ledger.thread(thread.episode), self.messages)

    def _rewritten(self, thread: Thread, link: Link) -> list[Message]:
        """Returns the messages to add for a call that was not sent just what its episode holds."""
        episode, reply = self._calls.episode(thread.episode), self.reply.message
        added = turns.context_for(episode.messages, self.messages, link.length, reply)
        tools = turns.offer(episode.tools, repairs.replies_of(episode), reply, self.prompt.tools)
        if tools != episode.tools:
            # Its parts may have changed since it was read.
            fresh = self.ledger.load(thread.episode)
            self.ledger.rewrite(fresh.model_copy(update={"tools": tools, "messages": episode.messages}))
        is_plain = reply.context is None and reply.offered is None
        self.ledger.change(thread.episode, tools=self._tools, system=self._system, is_rewritten=not is_plain)
        # If this request is made again, it is then known at once.
        point = self.history.points[link.length]
        self.ledger.note_sent_back(link.call, point.history, point.named)
        return added

    def _add(self, thread: Thread, added: list[Message], stored: int, follows: StoredCall | None) -> None:
        """Puts these messages and the reply after the `stored` messages of an episode."""
        self.ledger.append(thread.episode, self._gained(added, stored, thread.unread))
        self._remember(thread, stored + len(added) + 1, follows)
        self.ledger.keep_open(thread, self.now)
        if self._unread != thread.unread:
            self.ledger.change(thread.episode, unread=self._unread)

    def _answer_stored_ids(self, link: Link) -> None:
        """A client may give the calls ids of its own, and its results then name those."""
        sent = [call.id for call in self.messages[link.length - 1].tool_calls]
        stored = decode(link.call.call_ids)
        own_ids = dict(zip(sent, stored, strict=True))
        results = [message for message in self.messages[link.length :] if message.role == "tool"]
        for number, result in enumerate(results):
            by_order = stored[number] if number < len(stored) else result.tool_call_id
            is_named = result.tool_call_id in own_ids and len(own_ids) == len(stored)
            result.tool_call_id = own_ids[result.tool_call_id] if is_named else by_order

    def _gained(self, added: list[Message], stored: int, known_unread: str) -> Episode:
        reply, known = self.reply.message, set(known_unread.split())
        new = [part for key, part in self._unread_parts.items() if key not in known]
        reply.unread = [*new, *(part for part in reply.unread if part not in new)]
        return Episode(
            env_spec=named_env(self.env),
            policy_spec=PolicySpec(name="recorded"),
            run=self.run_id,
            status="running",
            messages=[*added, reply],
            steps=repairs.steps_for(reply, stored + len(added)),
            usage=Usage(ended_at=self.now, outside_id=self.prompt.session),
        )

    def _remember(self, thread: Thread, length: int, follows: StoredCall | None) -> None:
        call = self.history.call(self.reply.message, thread.episode, length)._replace(
            request=self.exchange.request_key,
            response_id=self.reply.id or None,
            is_broken=bool(self.reply.fault),
            had_instructions=bool(self.prompt.fields.get("instructions")),
        )
        self.ledger.add_call(call, follows)
        if self.reply.id and self.prompt.fields.get("store") is not False:
            names = filter(None, [*self.reply.item_ids, conversation_id(self.prompt.fields)])
            self.ledger.name_response(list(names), self.reply.id, thread.episode)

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
        return system_of(self.messages)

    @cached_property
    def _opening(self) -> str:
        """All of the first request, since examples may come before the question."""
        return opening_digest(self.messages)

    @cached_property
    def _weight(self) -> int:
        if self.exchange.is_subagent:
            return ASIDE
        if self.prompt.tools:
            return WITH_TOOLS
        if kinship.is_beside_the_work(self.messages):
            return ASIDE
        return CHECK if kinship.is_check(self.reply.message) else ONE_CALL
