"""Decides what a conversation is to the others of its try, where no request says so."""

import re

from rollbook.backend.stitching.likeness import LONG_GIST, gist_of, said_in, words_of
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.records import Branch, Message

# A thread's weight. Of a session's conversations the heaviest is the main one, and of equals the first.
ASIDE, ONE_CALL, SEVERAL_CALLS, WITH_TOOLS = range(4)
_ASKS_ABOUT_THE_CHAT = re.compile(
    r"\btitle\b|\bname (?:this|the) (?:chat|conversation|session|thread)\b"
    r"|\bsuggest\b.{0,40}\b(?:follow-?up|next) (?:question|prompt|message)",
    re.I,
)
_RUNS_CODE = re.compile(r"```|<code>")
_QUOTED_WORDS = 3


def asks_for_title(messages: list[Message]) -> bool:
    """Says whether a request is about its conversation, as for a title or for questions to suggest."""
    asking = [*messages[:1], *messages[-1:]]
    return any(_ASKS_ABOUT_THE_CHAT.search(said.content[:300]) for said in asking if said.role != "tool")


def branch_beside(main: Thread, weight: int, model: str) -> Branch:
    """Returns what a conversation is that runs beside the main one, and did not declare itself a sub-agent.

    It does part of the work, unless it asks for a title, or has no tools and goes to another model than an agent's.
    """
    is_chore = weight != WITH_TOOLS and main.weight == WITH_TOOLS and model != main.model
    return "side" if weight == ASIDE or is_chore else "subagent"


def set_later_ones_aside(ledger: Ledger, thread: Thread) -> None:
    """A conversation that goes on was not replaced by the others that began meanwhile."""
    where = "line = ? AND episode > ? AND opening != ? AND scored_at IS NULL"
    for other in ledger.threads(where, thread.line, thread.episode, thread.opening):
        ledger.set_aside(other, thread, branch_beside(thread, other.weight, other.model))


def elect(ledger: Ledger, thread: Thread) -> None:
    """A title or a plan is often asked for before the conversation that it serves."""
    root = ledger.parent_of(thread) if thread.session and thread.line == thread.episode else None
    if root and root.is_open and thread.weight > root.weight and not ledger.parent_of(root):
        ledger.make_root(thread, root, branch_beside(thread, root.weight, root.model))


def claim_helpers(
    ledger: Ledger, thread: Thread, call: StoredCall, reply: Message, news: list[Message]
) -> int:
    """Finds the conversations whose answers a request brings as `news`, after the `reply` of its earlier call.

    With no session, one that was started meanwhile to answer that reply becomes a sub-agent. It returns how many did.
    One that only plays the user is no part of the work.
    """
    has_acted = bool(reply.tool_calls or _RUNS_CODE.search(reply.content))
    claimed = 0
    for said in news:
        is_users_turn = said.role == "user" and not has_acted
        if is_users_turn != bool(thread.session):
            continue
        for other in ledger.answers_since(call, thread, " ".join(words_of(said.content))):
            helper = ledger.thread(other.episode)
            if is_users_turn:
                if other.gist == gist_of(said) and helper.weight != WITH_TOOLS and ledger.parent_of(helper):
                    ledger.set_branch(helper.episode, "side")
            elif _was_asked_by(ledger, ledger.root_of(helper), other, call, reply):
                ledger.adopt(ledger.root_of(helper), thread)
                claimed += 1
                break
    return claimed


def _was_asked_by(ledger: Ledger, root: Thread, answer: StoredCall, call: StoredCall, reply: Message) -> bool:
    began = ledger.calls_after(root.episode, 0)[0]
    if root.scored_at or (began.id or 0) <= (call.id or 0) or ledger.parent_of(root):
        return False
    if len(answer.gist or "") >= LONG_GIST:
        return True
    # A short answer may be in a result by chance, so its question must quote the call as well.
    opening = ledger.load(root.episode).messages[: began.length]
    question = words_of(" ".join(said.content for said in opening if said.role == "user"))
    size = min(_QUOTED_WORDS, len(question))
    return bool(size and _phrases(question, size) & _phrases(words_of(said_in(reply)), size))


def _phrases(words: list[str], size: int) -> set[tuple[str, ...]]:
    return {tuple(words[at : at + size]) for at in range(len(words) - size + 1)}
