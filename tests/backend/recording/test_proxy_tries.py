"""What agent frameworks do to a conversation: handoffs, sub-agents, and histories that they rewrite."""

import json
import random
import uuid

import pytest
from starlette.responses import JSONResponse

from rollbook import Book, RollbookError
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.traces.episodes import episode_of
from rollbook.backend.stitching.traces import ModelCall, stitch
from rollbook.db.episodes.branches import get_try
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.recorded import endings
from rollbook.db.upkeep.integrity import damage
from support.chats import turns
from support.model_bodies import call_item, chat_body, chat_call, reasoning_item, responses_body, text_item
from support.streaming import PATHS, recording

SESSIONS = pytest.mark.parametrize("session", ["s", None], ids=["in a session", "with no id"])


def said(role, text):
    return {"role": role, "content": text}


def result_of(reply, text):
    return {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": text}


def outline(messages):
    return [
        (each["role"], each["content"], [call["function"]["name"] for call in each.get("tool_calls", [])])
        for each in messages
    ]


class Client:
    """Makes calls as a framework would, and remembers what each was sent and what it got."""

    def __init__(self, rig, session=None):
        self.rig, self.session, self.calls = rig, session, []

    def ask(self, messages, text, tool=None, tools=(), **arguments):
        reply = said("assistant", text)
        if tool:
            reply["tool_calls"] = [chat_call(f"call_{uuid.uuid4().hex}", tool, arguments)]
        offered = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in tools]
        self.last = uuid.uuid4().hex
        body = chat_body(reply) | {"id": self.last}
        self.rig.ask(messages, body, session=self.session, tools=offered).raise_for_status()
        self.calls.append((list(messages), offered, reply))
        return reply

    def score(self, success=True):
        named = {"session": self.session} if self.session else {"response_id": self.last}
        return self.rig.score(success=success, **named).json()["episodes"]

    def played(self):
        return sorted(
            (outline([*messages, reply]), sorted(tool["function"]["name"] for tool in tools))
            for messages, tools, reply in self.calls
        )


def trained(db, where="success:true", **options):
    """Each reply that an export trains on, with its context and its tools."""
    found = []
    for row in Export(db, where, **options).rows():
        messages = row.get("messages") or row["prompt"] + row["completion"]
        tools = sorted(tool["function"]["name"] for tool in row.get("tools", []))
        for at in range(len(row.get("prompt", [])), len(messages)):
            if messages[at]["role"] == "assistant" and messages[at].get("weight", 1):
                found.append((outline(messages[: at + 1]), tools))
    return sorted(found)


def tree(rig):
    return [(each.parent, each.branch, len(each.steps)) for each in rig.episodes()]


def hands_off(client, task="Refund order 7.", answer="It is refunded."):
    history = [said("user", task)]
    reply = client.ask(
        [said("system", "Route it."), *history], "", "transfer_to_billing", ["transfer_to_billing"]
    )
    history += [reply, result_of(reply, "billing")]
    reply = client.ask([said("system", "You bill."), *history], "", "refund", ["refund"], order=7)
    history += [reply, result_of(reply, "Refunded.")]
    client.ask([said("system", "You bill."), *history], answer, tools=["refund"])


def hands_off_without_its_calls(client):
    task = said("user", "Refund order 7.")
    client.ask([said("system", "Route it."), task], "", "transfer_to_billing", ["transfer_to_billing"])
    client.ask([said("system", "You bill."), task], "It is refunded.", tools=["refund"])


def hands_off_and_back(client):
    history = [said("user", "Refund order 7.")]
    for system, other in (("Route it.", "billing"), ("You bill.", "triage")):
        reply = client.ask(
            [said("system", system), *history], "", f"transfer_to_{other}", [f"transfer_to_{other}"]
        )
        history += [reply, result_of(reply, other)]
    client.ask([said("system", "Route it."), *history], "Anything else?", tools=["transfer_to_billing"])


def asks_an_agent(client):
    history = [said("system", "You delegate."), said("user", "Greet them in French.")]
    reply = client.ask(history, "", "translate", ["translate"], input="Good morning")
    client.ask([said("system", "You translate."), said("user", "Good morning")], "Bonjour")
    client.ask([*history, reply, result_of(reply, "Bonjour")], "I said bonjour.", tools=["translate"])


def asks_an_agent_in_code(client):
    history = [said("system", "You write code."), said("user", "What is owed?")]
    reply = client.ask(history, "<code>print(clerk('Add up the open invoices.'))</code>")
    asked = [said("system", "You are a clerk."), said("user", "Your task:\nAdd up the open invoices.")]
    client.ask(asked, "", "final_answer", ["final_answer"], answer="12")
    client.ask([*history, reply, said("user", "Observation: 12")], "It is 12.")


def appends_to_replies(client):
    history = [said("system", "You write code."), said("user", "Count the files.")]
    for step in range(3):
        reply = client.ask(history, f"Step {step}: <code>print({step})")
        history += [
            said("assistant", f"{reply['content']}</code>\nCalling: python"),
            said("user", f"Saw {step}"),
        ]


def writes_calls_as_text(client):
    history = [said("user", "Count the files.")]
    for step in range(3):
        reply = client.ask(history, "", "count", ["count"], folder=step)
        history += [said("assistant", f"Calling: {reply['tool_calls']}"), said("user", f"Saw {step}")]


def trims_replies(client):
    history = [said("user", "Count the files.")]
    for step in range(3):
        client.ask(history, f"I should think about folder {step} first. Action: count {step}")
        history += [said("assistant", f"Action: count {step}"), said("user", f"Saw {step}")]


def clears_old_results(client):
    history = [said("user", "Read them all.")]
    for step in range(4):
        reply = client.ask(history, "", "read", ["read"], page=step)
        history = [each | {"content": "[cleared]"} if each["role"] == "tool" else each for each in history]
        history += [reply, result_of(reply, f"Page {step}")]


def keeps_a_window(client):
    history = []
    for step in range(5):
        history.append(said("user", f"Question {step}?"))
        history.append(client.ask([said("system", "Be brief."), *history[-3:]], f"Answer {step}."))


def tells_the_time(client):
    history = []
    for step in range(3):
        history.append(said("user", f"Question {step}?"))
        system = said("system", f"You are a brief and kind helper. The time is 9:0{step}.")
        history.append(client.ask([system, *history], f"Answer {step}."))


def finds_more_tools(client):
    history = [said("user", "Send it.")]
    reply = client.ask(history, "", "search", ["search"])
    client.ask([*history, reply, result_of(reply, "mail")], "", "mail", ["search", "mail"])


TRAITS = {
    hands_off: [(None, None, 1), (1, "handoff", 2)],
    hands_off_without_its_calls: [(None, None, 1), (1, "handoff", 1)],
    hands_off_and_back: [(None, None, 1), (1, "handoff", 1), (2, "handoff", 1)],
    asks_an_agent: [(None, None, 2), (1, "subagent", 1)],
    asks_an_agent_in_code: [(None, None, 2), (1, "subagent", 1)],
    appends_to_replies: [(None, None, 3)],
    writes_calls_as_text: [(None, None, 3)],
    trims_replies: [(None, None, 3)],
    clears_old_results: [(None, None, 4)],
    keeps_a_window: [(None, None, 5)],
    tells_the_time: [(None, None, 3)],
    finds_more_tools: [(None, None, 2)],
}


@SESSIONS
@pytest.mark.parametrize("trait", TRAITS)
def test_one_run_is_one_try_and_the_default_export_trains_each_reply_once_as_it_was_asked(
    rig, trait, session
):
    client = Client(rig, session)
    trait(client)
    assert client.score() == list(range(1, len(TRAITS[trait]) + 1))
    assert tree(rig) == TRAITS[trait]
    assert trained(rig.db) == client.played()
    assert damage(rig.db) == []


@pytest.mark.parametrize(
    "trait",
    [each for each in TRAITS if "asks_an_agent" not in each.__name__ and "without" not in each.__name__],
)
def test_a_trace_is_stitched_as_the_recorder_stitches_it(rig, trait):
    """Left out are the links that a trace has from its spans, and not from its messages."""
    client = Client(rig)
    trait(client)
    calls = [
        ModelCall(read_messages(messages), read_messages([reply])[0], read_tools(tools))
        for messages, tools, reply in client.calls
    ]

    def shape(episode):
        kept = {"role", "content", "masked", "resent", "context", "offered", "tool_call_id"}
        return episode.branch, episode.tools, [each.model_dump(include=kept) for each in episode.messages]

    assert [shape(episode_of(each, "chat")) for each in stitch(calls)] == list(map(shape, rig.episodes()))


def test_interleaved_tries_at_one_task_that_rewrite_their_histories_stay_apart(rig):
    chance, client = random.Random(0), Client(rig)
    talks = [[said("user", "Count the files.")] for _ in range(24)]
    for step in range(4):
        for number in chance.sample(range(len(talks)), len(talks)):
            history = talks[number]
            reply = client.ask(history, f"I will count what is in the folder f{number} at depth {step}.")
            history += [said("assistant", f"{reply['content']}\nCalling: python"), said("user", "Done.")]
    assert tree(rig) == [(None, None, 4)] * len(talks)
    for episode in rig.episodes():
        assert len({step.action["content"].split()[8] for step in episode.steps}) == 1
    assert trained(rig.db, "") == client.played()


@pytest.mark.parametrize("seed", range(4))
def test_whatever_a_client_does_to_its_history_each_reply_is_trained_once_on_what_it_was_sent(rig, seed):
    chance, client, history = random.Random(seed), Client(rig, "s"), [said("user", "Begin.")]
    for step in range(25):
        tools = chance.choice([["a"], ["a"], ["a", "b"], ["b"]])
        reply = client.ask([said("system", "Work."), *history], f"Reply {step} of many.", tools=tools)
        history += [reply, said("user", f"Go on {step}.")]
        at = chance.randrange(len(history))
        change = chance.choice(["nothing", "append", "drop", "insert"])
        if change == "append":
            history[at] = history[at] | {"content": history[at]["content"] + " More."}
        elif change == "drop" and at < len(history) - 2:
            del history[at]
        elif change == "insert":
            history.insert(at, said("user", f"Reminder {step}."))
    client.score()
    assert [each.parent for each in rig.episodes()].count(None) == 1
    assert trained(rig.db) == trained(rig.db, format="openai") == client.played()


def test_a_rewritten_history_is_stored_once_and_not_for_each_call(rig):
    appends_to_replies(Client(rig))
    [episode] = rig.episodes()
    assert [bool(each.resent) for each in episode.messages] == [0, 0, 0, 1, 0, 0, 1, 0, 0]
    assert episode.messages[-1].context == [(0, 2), (3, 5), (6, 8)]


@pytest.mark.parametrize("headers", [{"x-stainless-retry-count": "1"}, {}], ids=["retry", "new sample"])
def test_a_rewritten_request_that_is_made_again_has_one_step(rig, headers):
    rig.ask(turns("Hi"), "One thing.")
    again = turns("Hi", "One thing. [sent]", "And?")
    rig.ask(again, "Lost words.")
    rig.ask(again, "Kept words.", headers=headers)
    last = chat_body({"content": "The end."}) | {"id": "last"}
    rig.ask([*again, *turns("", "Kept words. [sent]", "So?")[1:]], last)
    rig.score(response_id="last", success=True)
    assert [[text for _, text, _ in messages] for messages, _ in trained(rig.db)] == [
        ["Hi", "One thing."],
        ["Hi", "One thing. [sent]", "And?", "Kept words."],
        ["Hi", "One thing. [sent]", "And?", "Kept words. [sent]", "So?", "The end."],
    ]


def test_the_format_messages_counts_the_turns_that_it_cannot_hold(rig):
    appends_to_replies(Client(rig))
    rig.episodes()
    report = Export(rig.db, "", "messages").check()
    assert (report.rows, report.lost_steps) == (1, 2)
    default = Export(rig.db, "")
    assert default.download_name == "rollbook-prompt-completion.jsonl"
    assert "The format is prompt-completion" in default.check().warnings[-1]


def test_the_default_format_stays_messages_where_it_loses_nothing(rig):
    asks_an_agent(Client(rig, "whole"))
    hands_off(Client(rig, "handed"))
    rig.episodes()
    assert [next(iter(row)) for row in Export(rig.db, "meta.session:whole").rows()] == ["messages"] * 2


def test_a_rewritten_episode_comes_back_whole_from_an_archive(rig, tmp_path):
    client = Client(rig, "s")
    clears_old_results(client)
    client.score()
    Export(rig.db, "", "rollbook").write(tmp_path / "all.jsonl")
    with Book(tmp_path / "other.db") as book:
        book.import_file(tmp_path / "all.jsonl")
        assert trained(book._db) == client.played()


def test_a_credential_in_a_resent_message_is_in_no_row(rig):
    key = "sk-proj-" + "Zq7" * 16
    rig.ask(turns("Hi"), "One thing.")
    rig.ask(turns("Hi", f"One thing. Use {key}", "And?"), "No.")
    rig.episodes()
    written = json.dumps(list(Export(rig.db, "").rows()))
    assert "One thing. Use" in written and key not in written


def test_the_best_try_of_a_task_is_exported_with_all_of_its_parts(rig):
    lost, won = Client(rig, "a"), Client(rig, "b")
    for client in (lost, won):
        hands_off(client, answer=f"It is {client.session}.")
        client.score(success=client is won)
    assert trained(rig.db, "", per_instance=1) == won.played()


def test_two_tries_are_paired_in_the_part_where_they_differ(rig):
    for answer, success in (("No.", False), ("It is refunded.", True)):
        client = Client(rig, answer)
        hands_off(client, answer=answer)
        client.score(success)
    [row] = Export(rig.db, "", "dpo").rows()
    assert [row["prompt"][0], *row["chosen"], *row["rejected"]] == [
        said("system", "You bill."),
        said("assistant", "It is refunded."),
        said("assistant", "No."),
    ]


def test_tries_whose_tool_gave_other_results_are_unpaired_for_that_reason(rig):
    for folder, success in (("/tmp/a1", False), ("/tmp/b2", True)):
        client, history = Client(rig, folder[-2:]), [said("user", "Where?")]
        reply = client.ask(history, "", "pwd", ["pwd"])
        client.ask([*history, reply, result_of(reply, folder)], f"Solved: {success}", tools=["pwd"])
        client.score(success)
    with pytest.raises(
        RollbookError, match="2: the better or worse episodes of its task were shown something else"
    ):
        Export(rig.db, "", "dpo").check()


def test_a_try_ends_as_its_last_agent_did(rig):
    client, history = Client(rig, "s"), [said("user", "Refund order 7.")]
    reply = client.ask(
        [said("system", "Route it."), *history], "", "transfer_to_billing", ["transfer_to_billing"]
    )
    history = [said("system", "You bill."), *history, reply, result_of(reply, "billing")]
    reply = client.ask(history, "Which one?")
    rig.ask([*history, reply, said("user", "Both.")], JSONResponse({}, 500), session="s")
    assert [(each.status, each.fault) for each in rig.episodes()] == [("error", "policy")] * 2


def test_with_no_session_a_try_is_quiet_only_when_all_of_its_parts_are(rig):
    hands_off(Client(rig))
    root, part = rig.db.values("SELECT last_at FROM recorded ORDER BY episode")
    while endings.end_quiet(rig.db, rig.job.run_id, (root + part) / 2, "quiet"):
        pass
    assert [each.status for each in find_episodes(rig.db)] == ["running"] * 2


def test_the_stages_of_a_workflow_are_one_try_and_its_title_is_no_part_of_it(rig):
    client = Client(rig, "s")
    client.ask([said("system", "Write an outline."), said("user", "Cats")], "1. Purring")
    client.ask([said("system", "Write the essay."), said("user", "1. Purring")], "Cats purr.")
    rig.ask(turns("Give a title for: Cats purr."), "Cats", session="s")
    assert client.score() == [1, 2]
    assert tree(rig) == [(None, None, 1), (1, "handoff", 1), (1, "side", 1)]
    assert trained(rig.db) == client.played()


@SESSIONS
def test_a_model_that_plays_the_user_is_not_trained_with_the_try(rig, session):
    client, history = Client(rig, session), [said("system", "You serve."), said("user", "Hello.")]
    reply = client.ask(history, "What can I do for you today?", tools=["refund"])
    wish = "I would like my money back for order seven, please."
    rig.ask([said("system", "Act as a customer."), said("user", reply["content"])], wish, session=session)
    client.ask([*history, reply, said("user", wish)], "Of course.", tools=["refund"])
    client.score()
    assert trained(rig.db) == client.played()


def test_another_task_in_a_scored_session_is_a_new_try_and_keeps_the_first_score(rig):
    client = Client(rig, "s")
    for task, success in (("One?", True), ("Two?", False)):
        client.ask([said("system", "Be brief."), said("user", task)], "So.")
        client.score(success)
    assert [(each.parent, each.success) for each in rig.episodes()] == [(None, True), (None, False)]


@pytest.mark.parametrize("earlier", [[], ["Hi", "a"]], ids=["first call", "later call"])
def test_a_reply_that_a_killed_recorder_never_delivered_gives_way_to_the_one_that_was_used(rig, db, earlier):
    asked = turns(*earlier, "And?")
    if earlier:
        rig.ask(turns("Hi"), "a")
    rig.ask(asked, "lost")
    while endings.end_quiet(db, rig.job.run_id, float("inf"), endings.INTERRUPTION):
        pass
    rig.job.finish()
    rig.upstream.answer = lambda _: chat_body({"content": "used"})
    with recording(db, rig.upstream.url) as job:
        job.client.post(PATHS["chat"], json={"model": "tiny", "messages": asked})
    assert rig.texts() == [[*earlier, "And?", "used"]]
    assert (rig.episodes()[0].status, damage(db)) == ("finished", [])


def test_the_schema_of_a_reply_is_in_its_row(rig):
    schema = {"type": "object", "properties": {"zip": {"type": "string"}}}
    asked = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    rig.ask(turns("Paris"), '{"zip": "75001"}', response_format=asked)
    rig.episodes()
    for options, start in (({}, "Give your"), ({"system_prompt": "Be exact."}, "Be exact.")):
        [row] = Export(rig.db, "", **options).rows()
        system, *rest = row["messages"]
        assert system["content"].startswith(start) and system["content"].endswith(json.dumps(schema))
        assert rest == turns("Paris", '{"zip": "75001"}')


def test_an_item_reference_stands_for_the_recorded_reply(rig):
    first = responses_body(
        reasoning_item("a", "Hm."), text_item("a", "Looking."), call_item("c1", "look", {})
    )
    rig.ask(turns("Hi"), first, api="responses")
    references = [{"type": "item_reference", "id": item["id"]} for item in first["output"]]
    result = {"type": "function_call_output", "call_id": "c1", "output": "Seen."}
    second = responses_body(text_item("b", "Found.")) | {"id": "resp_2"}
    rig.ask([*turns("Hi"), *references, result], second, api="responses")
    unknown = [*turns("Other"), {"type": "item_reference", "id": "msg_unknown"}, *turns("And?")]
    rig.ask(unknown, responses_body(text_item("c", "Made up.")) | {"id": "resp_3"}, api="responses")
    assert rig.texts()[0] == ["Hi", "Looking.", "Seen.", "Found."]
    report = Export(rig.db, "").check()
    assert (report.written, ["incomplete" in why for why in report.left_out]) == (1, [True])


@pytest.mark.parametrize("made", ["empty", "with items", "added to", "elsewhere"])
def test_a_stored_conversation_is_whole_only_if_all_of_it_was_seen(rig, made):
    rig.upstream.answer = lambda _: JSONResponse({"id": "conv_1"})
    if made != "elsewhere":
        rig.client.post("/v1/conversations", json={"items": turns("Earlier")} if made == "with items" else {})
    if made == "added to":
        rig.client.post("/v1/conversations/conv_1/items", json={"items": turns("Earlier")})
    for text, reply in (("Hi", "a"), ("And?", "b")):
        body = responses_body(text_item(reply, reply)) | {"id": f"resp_{reply}"}
        rig.ask(text, body, api="responses", conversation="conv_1", session="s")
    assert rig.texts() == [["Hi", "a", "And?", "b"]]
    if made == "empty":
        assert Export(rig.db, "").check().rows == 1
    else:
        with pytest.raises(RollbookError, match="incomplete without earlier turns that were not recorded"):
            Export(rig.db, "").check()


def test_instructions_are_not_carried_over_to_a_call_that_gives_none(rig):
    rig.ask("Hi", responses_body(text_item("a", "a")), api="responses", instructions="Rules.")
    second = responses_body(text_item("b", "b")) | {"id": "resp_2"}
    rig.ask("And?", second, api="responses", previous_response_id="resp_1")
    assert tree(rig) == [(None, None, 2)]
    rows = [[text for _, text, _ in messages] for messages, _ in trained(rig.db, "")]
    assert rows == [["Rules.", "Hi", "a"], ["Hi", "a", "And?", "b"]]


@pytest.mark.parametrize("trait", [hands_off, appends_to_replies])
def test_turns_that_are_only_context_cause_no_warning(rig, trait):
    trait(Client(rig))
    rig.episodes()
    assert Export(rig.db, "").check().noted.counts == {}


def test_a_prompt_that_asks_for_json_needs_no_more_in_json_mode(rig):
    rig.ask(turns("Answer in JSON."), "{}", response_format={"type": "json_object"})
    rig.episodes()
    assert next(Export(rig.db, "").rows())["messages"] == turns("Answer in JSON.", "{}")


def test_examples_that_equal_other_calls_replies_join_no_two_tries(rig):
    chance, greeting = random.Random(0), "Hello! How can I help you with your order today?"
    rig.ask(turns("Hi"), greeting)
    for number in range(20):
        asked = [f"Say whether this review is good or bad, in one word: review {n}" for n in (50, 51, 52, 53)]
        first, second = chance.sample(asked, 2)
        examples = turns(f"Hello, I am customer {number}.", greeting, first, "good", second, "bad")
        rig.ask(
            [*examples, said("user", asked[0].replace("50", str(number)))], chance.choice(["good", "bad"])
        )
    assert tree(rig) == [(None, None, 1)] * 21


def researches(client):
    history = [said("system", "You research."), said("user", "What is 2+3?")]
    reply = client.ask(history, "", "add", ["add"], terms="2 3")
    return client.ask([*history, reply, result_of(reply, "5")], "My notes say it is five.", tools=["add"])


def test_a_writer_on_another_model_that_takes_up_the_answer_is_the_end_of_the_work(rig):
    client = Client(rig, "s")
    notes = researches(client)["content"]
    rig.ask(
        [said("system", "You write."), said("user", f"Notes: {notes}")], "Five.", session="s", model="big"
    )
    rig.ask(turns("Is this a new topic? Thanks."), "No.", session="s", model="small")
    assert client.score() == [1, 2]
    assert tree(rig) == [(None, None, 2), (1, "handoff", 1), (1, "side", 1)]


def test_a_planner_and_a_helper_on_another_model_are_work_once_their_answers_are_used(rig):
    client, plan = Client(rig, "s"), "First add the two terms."
    rig.ask([said("system", "You plan."), said("user", "What is 2+3?")], plan, session="s", model="big")
    history = [said("system", "You work."), said("user", f"What is 2+3? Plan: {plan}")]
    reply = client.ask(history, "", "ask", ["ask"], question="2+3")
    rig.ask([said("system", "You add."), said("user", "2+3")], "The sum is 5.", session="s", model="small")
    client.ask([*history, reply, result_of(reply, "The sum is 5.")], "5", tools=["ask"])
    assert client.score() == [1, 2, 3]


@pytest.mark.parametrize(
    "verdict", ["OK.", '{"reasoning": "It is a sum.", "is_safe": true}', '{"next": "solver"}']
)
def test_a_guardrail_or_a_router_is_neither_the_task_nor_its_answer(rig, verdict):
    client, asked = Client(rig, "s"), said("user", "What is 2+3?")
    client.ask([said("system", "You check the question."), asked], verdict)
    reply = client.ask([said("system", "You solve."), asked], "It is five.")
    client.ask([said("system", "You check the answer."), asked, reply], verdict)
    client.score()
    assert tree(rig) == [(2, "subagent", 1), (None, None, 1), (2, "subagent", 1)]
    assert get_try(rig.db, 2).whole().messages[-1].content == "It is five."
    assert trained(rig.db) == client.played()


def test_with_no_id_a_client_that_keeps_only_its_last_call_is_known_by_short_ids(rig):
    last = []
    for step in range(4):
        reply = said("assistant", "") | {"tool_calls": [chat_call(f"c{step}", "count", {"n": step})]}
        rig.ask([said("user", "Count."), *last], chat_body(reply))
        last = [reply, result_of(reply, f"Saw {step}")]
    assert tree(rig) == [(None, None, 4)]


def test_the_default_export_keeps_a_recorded_reply_that_comes_after_examples(rig):
    rig.ask(turns("2+2?", "4", "2+3?"), "5")
    rig.episodes()
    assert trained(rig.db, "") == [(outline(turns("2+2?", "4", "2+3?", "5")), [])]


def test_a_test_of_the_connection_is_not_the_task(rig):
    rig.ask(turns("Say OK."), "Sure, OK.", session="s")
    rig.ask([said("system", "You solve."), said("user", "What is 2+3?")], "5", session="s")
    assert tree(rig) == [(2, "side", 1), (None, None, 1)]
