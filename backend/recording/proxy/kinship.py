"""Decides what a conversation is to the others of its try, where no request says so."""

import re
from collections.abc import Iterable

from rollbook.backend.llm.codec import read_arguments
from rollbook.backend.stitching.likeness import LONG_GIST, gist_of, said_in, words_of
from rollbook.db.recorded import Ledger, StoredCall, Thread
from rollbook.db.records import Branch, Message

# A thread's weight. Of a session's conversations the heaviest is the main one, and of equals the first.
CHECK, ASIDE, ONE_CALL, SEVERAL_CALLS, WITH_TOOLS = range(-1, 4)
_ASKS_ABOUT_THE_CHAT = re.compile(
    r"\btitle\b|\bname (?:this|the) (?:chat|conversation|session|thread)\b"
    r"|\bsuggest\b.{0,40}\b(?:follow-?up|next) (?:question|prompt|message)"
    r"|\A\W*(?:ping|quota|(?:say|reply with|respond with)\W+(?:ok|pong))\W*\Z",
    re.I,
)
_RUNS_CODE = re.compile(r"```|<code>")
_QUOTED_WORDS = 3
_PASSED = re.compile(r"\W*(?:ok|okay|safe|unsafe|allow|allowed|block|blocked|pass)\W*", re.I)
_EXPLAINS = re.compile("reason|expla|rationale|thought|why|confidence", re.I)
_ROUTES = re.compile(r"(?:next|goto|route)(?:_\w+)?", re.I)


def is_beside_the_work(messages: list[Message]) -> bool:
    """Says whether a request is about its conversation, as for a title, or only tests the connection."""
    asking = [*messages[:1], *messages[-1:]]
    return any(_ASKS_ABOUT_THE_CHAT.search(said.content[:300]) for said in asking if said.role != "tool")


def is_check(reply: Message) -> bool:
    """Says whether it is a guardrail's or a router's decision. That is work, but neither the task nor its answer."""
    fields = read_arguments(reply.content.strip()) if reply.content.lstrip().startswith("{") else None
    if not isinstance(fields, dict):
        return bool(_PASSED.fullmatch(reply.content[:100]))
    decided = {key: value for key, value in fields.items() if not _EXPLAINS.search(key)}
    return bool(decided) and all(
        isinstance(value, bool) or _ROUTES.fullmatch(key) for key, value in decided.items()
    )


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


def outweighs(ledger: Ledger, root: Thread, weight: int, request: list[Message]) -> bool:
    """Says whether a conversation should take the place of its session's root.

    A title or a plan is often asked for before the conversation that it serves. An agent that acts in code has no
    tools either, but its sub-agent's question quotes that code.
    """
    if not root.is_open or weight <= max(root.weight, ASIDE) or ledger.parent_of(root):
        return False
    reply = ledger.load(root.episode).messages[-1]
    return not (has_acted(reply) and _quotes(request, reply))


def elect(ledger: Ledger, thread: Thread, request: list[Message]) -> None:
    root = ledger.parent_of(thread) if thread.session and thread.line == thread.episode else None
    if root is None:
        return
    if root.opening == thread.opening:
        # Of several samples for one request, the agent has used the one that it goes on from.
        if root.is_open and not ledger.parent_of(root) and len(ledger.calls_after(root.episode, 0)) == 1:
            ledger.make_root(thread, root, "side", with_its_helpers=False)
    elif outweighs(ledger, root, thread.weight, request):
        is_plan = root.weight > ASIDE and uses_answer_of(ledger, root, request)
        ledger.make_root(
            thread, root, "subagent" if is_plan else branch_beside(thread, root.weight, root.model)
        )


def uses_answer_of(ledger: Ledger, thread: Thread, request: list[Message]) -> bool:
    return _quotes(request, ledger.load(thread.episode).messages[-1])


def claim_helpers(
    ledger: Ledger, thread: Thread, call: StoredCall, reply: Message, news: list[Message]
) -> int:
    """Finds the conversations whose answers a request brings as `news`, after the `reply` of its earlier call.

    With no session, one that was started meanwhile to answer that reply becomes a sub-agent. It returns how many did.
    In a session, one whose answer is a result is part of the work, and one that only plays the user is not.
    """
    answers, claimed = ledger.answers_since(call, thread), 0
    for said in news if answers else ():
        is_users_turn = said.role == "user" and not has_acted(reply)
        if is_users_turn and thread.session:
            _set_user_apart(ledger, answers, said)
        elif not is_users_turn:
            words = " ".join(words_of(said.content))
            quoted = (answer for answer in answers if (answer.gist or "") in words)
            if thread.session:
                _count_as_work(ledger, quoted)
                continue
            helper = next(filter(None, (_helper_behind(ledger, each, call, reply) for each in quoted)), None)
            if helper:
                ledger.adopt(helper, thread)
                claimed += 1
    return claimed


def _count_as_work(ledger: Ledger, answers: Iterable[StoredCall]) -> None:
    for answer in answers:
        helper = ledger.thread(answer.episode)
        if helper.weight == ONE_CALL and ledger.root_of(helper) == helper and ledger.parent_of(helper):
            ledger.set_branch(helper.episode, "subagent")


def _set_user_apart(ledger: Ledger, answers: list[StoredCall], said: Message) -> None:
    for answer in answers:
        user = ledger.thread(answer.episode)
        if answer.gist == gist_of(said) and user.weight != WITH_TOOLS and ledger.parent_of(user):
            ledger.set_branch(user.episode, "side")


def _helper_behind(ledger: Ledger, answer: StoredCall, call: StoredCall, reply: Message) -> Thread | None:
    """Returns the root of the try that gave this answer, if that was started for this call's reply."""
    root = ledger.root_of(ledger.thread(answer.episode))
    began = ledger.calls_after(root.episode, 0)[0]
    if root.scored_at or (began.id or 0) <= (call.id or 0) or ledger.parent_of(root):
        return None
    # A short answer may be in a result by chance, so its question must quote the call as well.
    if len(answer.gist or "") >= LONG_GIST or _quotes(
        ledger.load(root.episode).messages[: began.length], reply
    ):
        return root
    return None


def has_acted(reply: Message) -> bool:
    return bool(reply.tool_calls or _RUNS_CODE.search(reply.content))


def _quotes(request: list[Message], reply: Message) -> bool:
    question = words_of(" ".join(said.content for said in request if said.role == "user"))
    answer = words_of(said_in(reply))
    size = min(_QUOTED_WORDS, len(question), len(answer))
    return bool(size and _phrases(question, size) & _phrases(answer, size))


def _phrases(words: list[str], size: int) -> set[tuple[str, ...]]:
    return {tuple(words[at : at + size]) for at in range(len(words) - size + 1)}
