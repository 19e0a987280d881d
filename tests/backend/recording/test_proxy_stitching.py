"""Which calls make an episode, and which episodes a score goes to."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import JSONResponse

from rollbook import Book, RollbookError
from rollbook.backend.exporting.export import Export
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode, summaries
from rollbook.db.records.identity import prompt_key, question_of
from rollbook.db.upkeep.integrity import damage
from support.chats import turns
from support.model_bodies import (
    chat_body,
    chat_call,
    messages_body,
    responses_body,
    text_item,
    thinking_block,
    tool_use_block,
)
from support.streaming import PATHS, chunk, provider, recording, stream
from support.tools import rollbook, wait_until

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {}}}]
RETRY = {"x-stainless-retry-count": "1"}


def system(text):
    return [{"role": "system", "content": text}]


def links(rig):
    return [(each.parent, each.branch) for each in rig.episodes()]


def outcomes(db):
    return [(each.total_reward, each.success) for each in find_episodes(db)]


def test_pitfall_1_a_changing_billing_header_is_forwarded_and_splits_nothing(rig):
    for number, texts in enumerate([["Hi"], ["Hi", "Hello.", "And?"]]):
        blocks = [f"x-anthropic-billing-header: cc_version=2; cch={number};", "You are a coder.", "Be brief."]
        reply = messages_body({"type": "text", "text": "Hello."})
        rig.ask(
            turns(*texts), reply, api="messages", system=[{"type": "text", "text": text} for text in blocks]
        )
        assert f"cch={number}".encode() in rig.upstream.requests[-1].data
    assert rig.texts() == [["You are a coder.\n\nBe brief.", "Hi", "Hello.", "And?", "Hello."]]


@pytest.mark.parametrize("marker", [RETRY, {"idempotency-key": "k"}])
def test_pitfall_7_a_marked_retry_is_one_step_and_an_unmarked_one_is_a_new_sample(rig, marker):
    first_try = {} if marker is RETRY else marker
    for texts, lost, kept in ((["Hi"], "a", "b"), (["Hi", "b", "And?"], "c", "d")):
        rig.ask(turns(*texts), lost, headers=first_try)
        rig.ask(turns(*texts), kept, headers=marker)
    rig.ask(turns("Other"), "e")
    rig.ask(turns("Other"), "e")
    assert rig.texts() == [["Hi", "b", "And?", "d"], ["Other", "e"], ["Other", "e"]]
    first = rig.episodes()[0]
    assert (
        [step.message for step in first.steps],
        [said["content"] for said in first.meta["retried_replies"]],
    ) == ([1, 3], ["a", "c"])


def test_the_retry_of_a_refused_call_replaces_no_other_conversations_call(rig):
    rig.ask(turns("Hi"), "a")
    rig.ask(turns("Hi"), JSONResponse({}, 429))
    rig.ask(turns("Hi"), "b", headers=RETRY)
    assert rig.texts() == [["Hi", "a"], ["Hi", "b"]]


def test_a_call_after_a_broken_reply_takes_its_place(rig):
    rig.ask(turns("Hi"), "a")
    rig.ask(turns("Hi", "a", "And?"), stream(chunk({"content": "Hal"})), stream=True)
    rig.ask(turns("Hi", "a", "And?"), "b")
    assert (rig.texts(), rig.episodes()[0].status) == ([["Hi", "a", "And?", "b"]], "finished")


def test_an_agent_whose_last_call_failed_ends_in_error(rig):
    rig.ask(turns("Hi"), "a")
    rig.ask(turns("Hi", "a", "And?"), JSONResponse({}, 400))
    [episode] = rig.episodes()
    assert (episode.status, episode.error) == (
        "error",
        "Its last call failed. The model's API answered HTTP 400.",
    )


@pytest.mark.parametrize("tools", [TOOLS, []], ids=["with tools", "without"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_pitfall_14_a_title_request_is_a_side_branch_and_gets_no_reward(rig, place, tools):
    calls = [(turns("Hi"), "a", tools), (turns("Hi", "a", "And?"), "b", tools)]
    calls.insert(place, (system("Name this chat.") + turns("Hi", "Yes?", "Name it."), "Greeting", []))
    for messages, reply, offered in calls:
        rig.ask(messages, reply, session="s", tools=offered)
    rig.score(session="s", reward=1)
    main, side = sorted(rig.episodes(), key=lambda each: bool(each.parent))
    assert [said.content for said in main.messages] == ["Hi", "a", "And?", "b"]
    assert main.task_key == prompt_key("Hi") != side.task_key
    assert question_of(side.task_key) == question_of(main.task_key)
    assert (side.parent, side.branch, side.family, side.total_reward, main.total_reward) == (
        main.id,
        "side",
        main.family,
        None,
        1,
    )


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_a_request_that_repeats_the_conversation_does_not_split_it(rig, order):
    calls = [
        (["Hi"], "a"),
        (["Hi", "a", "Suggest a next question."], "x"),
        (["Hi", "a", "And?"], "b"),
        (["Hi", "a", "And?", "b", "So?"], "c"),
    ]
    for texts, reply in (calls[at] for at in order):
        rig.ask(turns(*texts), reply)
    assert rig.texts() == [
        ["Hi", "a", "And?", "b", "So?", "c"],
        ["Hi", "[a]", "Suggest a next question.", "x"],
    ]
    assert links(rig) == [(None, None), (1, "side")]
    assert [[step.message for step in each.steps] for each in rig.episodes()] == [[1, 3, 5], [3]]


@pytest.mark.parametrize("used", ["x", "y", None])
def test_of_two_replies_to_one_request_the_episode_has_the_one_that_was_used(rig, used):
    rig.ask(turns("Hi"), "a")
    for reply in "xy":
        rig.ask(turns("Hi", "a", "And?"), reply)
    if used:
        rig.ask(turns("Hi", "a", "And?", used, "So?"), "c")
    main, side = rig.texts()
    assert (main[3], len(main), side[3]) == (used or "y", 6 if used else 4, "y" if used == "x" else "x")


def test_pitfall_15_a_history_in_another_form_is_the_same_episode(rig):
    cached = {"cache_control": {"type": "ephemeral"}}
    reply = messages_body(thinking_block("a", "Hm."), tool_use_block("toolu_1", "look", {"a": 1, "b": 2}))
    rig.ask(
        [{"role": "user", "content": [{"type": "text", "text": "Hi", **cached}]}],
        reply,
        api="messages",
        system="Rules.",
    )
    result = {"type": "tool_result", "tool_use_id": "own", "content": "No.", "is_error": True, **cached}
    history = turns("Hi", [tool_use_block("own", "look", {"b": 2, "a": 1})], [result])
    rig.ask(
        history,
        messages_body({"type": "text", "text": "Oh."}),
        api="messages",
        system=[{"type": "text", "text": "Rules.", **cached}],
    )
    [episode] = rig.episodes()
    assert (episode.messages[2].reasoning, episode.messages[3].tool_call_id) == ("Hm.", "toolu_1")
    assert count_episodes(rig.db, "failed-tool:look steps:2") == 1


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({"x-rollbook-session": "s"}, {}),
        ({"x-claude-code-session-id": "s"}, {}),
        ({"originator": "codex_cli_rs", "session_id": "s"}, {}),
        ({"x-session-id": "child", "x-parent-session-id": "s"}, {}),
        ({"baggage": "a=b, session.id=s"}, {}),
        ({}, {"metadata": {"user_id": "user_1_account_2_session_s"}}),
        ({}, {"metadata": {"user_id": json.dumps({"session_id": "s"})}}),
    ],
)
def test_the_ids_that_agents_send_name_the_session(rig, headers, fields):
    rig.ask(turns("Hi"), "a", headers=headers, **fields)
    assert rig.score(session="s", reward=1).json() == {"episodes": [1], "waiting": False}


def test_sub_agents_and_compacted_histories_are_branches(rig):
    main = {"session": "s", "tools": TOOLS}
    rig.ask(system("Main.") + turns("Hi"), "a", **main)
    for texts, reply in ((["Search."], "x"), (["Search.", "x", "More."], "y")):
        rig.ask(system("Main.") + turns(*texts), reply, headers={"x-claude-code-agent-id": "7"}, **main)
    rig.ask(system("Main.") + turns("Hi", "a", "And?"), "b", **main)
    rig.ask(system("Main.") + turns("A summary so far."), "c", **main)
    assert rig.score(session="s", reward=1, success=True).json()["episodes"] == [1, 2, 3]
    assert count_episodes(rig.db, "status:running") == 0
    assert links(rig) == [(None, None), (1, "subagent"), (1, "compaction")]


def test_with_no_id_a_shortened_history_is_linked_by_its_reply_and_examples_are_context(rig):
    said = {"content": "a", "tool_calls": [chat_call("call_0123456789abcdef", "look", {})]}
    rig.ask(turns("2+2?", "4", "Hi"), chat_body(said))
    result = {"role": "tool", "tool_call_id": "call_0123456789abcdef", "content": "seen"}
    rig.ask([*turns("In short."), {"role": "assistant", **said}, result], "b")
    assert rig.texts() == [["2+2?", "[4]", "Hi", "a"], ["In short.", "[a]", "seen", "b"]]
    assert (links(rig), [len(each.steps) for each in rig.episodes()]) == (
        [(None, None), (1, "compaction")],
        [1, 1],
    )


def test_tools_in_namespaces_and_among_the_input_are_the_episodes_tools(rig):
    inside = [{"type": "custom", "name": "exec"}, {"type": "function", "name": "wait", "parameters": {}}]
    added = {
        "type": "additional_tools",
        "role": "developer",
        "tools": [{"type": "namespace", "name": "own", "tools": inside}],
    }
    asked = "<system-reminder>Be kind.</system-reminder>\nHi"
    rig.ask([added, *turns(asked)], responses_body(text_item("a", "a")), api="responses")
    assert ([tool.name for tool in rig.episodes()[0].tools], rig.texts()) == (
        ["exec", "wait"],
        [[asked, "a"]],
    )
    assert next(summaries(rig.db))["prompt"] == "Hi"


def test_each_choice_is_a_try_of_its_own(rig):
    choices = [{"index": n, "message": {"role": "assistant", "content": text}} for n, text in enumerate("ab")]
    rig.ask(turns("Hi"), chat_body({}) | {"choices": choices}, n=2)
    rig.ask(turns("Hi", "b", "And?"), "c")
    assert (rig.texts(), links(rig)) == ([["Hi", "a"], ["Hi", "b", "And?", "c"]], [(None, None)] * 2)


def test_a_prefilled_reply_is_one_turn(rig):
    rig.ask(turns("Hi", "{"), messages_body({"type": "text", "text": "}"}), api="messages")
    rig.ask(turns("Hi", "{}", "And?"), messages_body({"type": "text", "text": "b"}), api="messages")
    assert rig.texts() == [["Hi", "{}", "And?", "b"]]


def test_what_was_not_understood_is_named_once_and_keeps_the_episode_out_of_exports(rig):
    asked = [{"type": "text", "text": "Hi"}, {"type": "input_audio", "input_audio": {"data": "AAAA"}}]
    rig.ask(turns(asked), "a")
    rig.ask(turns(asked, "a", "And?"), "b")
    rig.ask(
        "Go on.", responses_body(text_item("a", "c")), api="responses", previous_response_id="resp_unknown"
    )
    unread = [
        [(part.what, part.needed) for said in each.messages for part in said.unread]
        for each in rig.episodes()
    ]
    assert unread == [
        [("a part of type 'input_audio'", True)],
        [("earlier turns that were not recorded", True)],
    ]


def test_a_thousand_interleaved_conversations_with_no_ids_give_a_thousand_right_episodes(rig):
    """Five prompts and few kinds of reply, so that many are the same for several turns."""
    chance = random.Random(0)
    talks = [[f"Task {number % 5}"] for number in range(1000)]

    def answer(body):
        return chat_body({"content": body["user"]})

    def go_on(texts, reply, streams):
        body = {"model": "tiny", "messages": turns(*texts), "user": reply, "stream": streams}
        rig.client.post(PATHS["chat"], json=body).raise_for_status()
        texts.append(reply)

    rig.upstream.answer, active = answer, list(talks)
    with ThreadPoolExecutor(8) as threads:
        while active:
            chance.shuffle(active)
            chosen = active[: len(active) // 2 + 1]
            list(
                threads.map(
                    go_on,
                    chosen,
                    chance.choices("abc", k=len(chosen)),
                    [n % 9 == 0 for n in range(len(chosen))],
                )
            )
            for texts in chosen:
                if len(texts) < 8 and chance.random() < 0.6:
                    texts.append(chance.choice(["And?", "Why?"]))
            active = [texts for texts in active if len(texts) % 2]
    assert sorted(rig.texts()) == sorted(talks)
    assert set(links(rig)) == {(None, None)}


def test_storage_grows_with_the_conversation_and_not_with_its_square(rig):
    chance, texts, sizes = random.Random(0), [], []
    tools = [
        {"type": "function", "function": {"name": "look", "description": chance.randbytes(20_000).hex()}}
    ]
    for turn in range(1, 81):
        texts += [chance.randbytes(2000).hex(), f"Reply {turn}"]
        rig.ask(turns(*texts[:-1]), texts[-1], tools=tools)
        if turn % 40 == 0:
            with rig.db.read() as connection:
                sizes.append(
                    connection.exec_driver_sql(
                        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                    ).scalar()
                )
    assert sizes[1] - sizes[0] < 2 * 40 * 4000
    assert (rig.texts(), len(rig.episodes()[0].tools)) == ([texts], 1)


def test_a_score_ends_the_episode_and_a_later_call_goes_on_in_a_linked_one(rig):
    rig.ask(turns("Hi"), "a", session="s")
    for _ in range(2):
        assert rig.score(session="s", reward=0.5).json()["episodes"] == [1]
    rig.ask(turns("Hi", "a", "And?"), "b", session="s")
    assert rig.client.post("/s/s/rollbook/score", json={"success": True, "reward": 1}).json()["episodes"] == [
        1,
        2,
    ]
    rig.ask(turns("Hi", "a", "And?", "b", "So?"), "c", session="s")
    rig.ask(turns("Hi"), "d", session="s")
    assert links(rig) == [(None, None), (1, "continuation"), (2, "continuation"), (None, None)]
    assert outcomes(rig.db) == [(1, True), (1, True), (1, True), (None, None)]
    assert rig.texts()[2] == ["Hi", "[a]", "And?", "[b]", "So?", "c"]


def test_a_score_may_come_before_the_first_call_or_long_after_the_last(rig):
    assert rig.score(session="early", reward=2).json() == {"episodes": [], "waiting": True}
    rig.score(response_id="chatcmpl-7", success=False)
    rig.ask(turns("Hi"), "a", session="early")
    rig.ask(turns("Hi", "a", "And?"), "b", session="early")
    for number in (7, 8):
        rig.ask(turns("Hi"), chat_body({"content": f"word{number}"}) | {"id": f"chatcmpl-{number}"})
    rig.episodes()
    with Book(rig.db.path) as book:
        book.label("good", 3)
        for reward in (5, 3):
            assert book.score(response_id="chatcmpl-8", reward=reward, success=True) == [3]
        assert (book.count("label:good word8 return:3"), get_episode(rig.db, 3).steps[-1].reward) == (1, 3)
    assert outcomes(rig.db) == [(2, None), (None, False), (3, True)]
    assert damage(rig.db) == []


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"reward": 1},
        {"session": "s"},
        {"session": "s", "response_id": "r", "reward": 1},
        {"session": "s", "reward": "high"},
        {"session": "s", "success": "no"},
        {"session": "s", "rewrd": 1},
    ],
)
def test_an_unclear_score_is_refused(rig, fields):
    refusal = rig.score(**fields)
    assert refusal.status_code == 400 and '"reward": 1' in refusal.json()["error"]["message"]


def test_a_reward_that_is_no_finite_number_is_refused(db):
    with Book(db.path) as book, pytest.raises(RollbookError, match="finite"):
        book.score(session="s", reward=float("nan"))


def test_a_quiet_episode_ends_and_another_recording_goes_on_with_it(db):
    with provider(lambda _: responses_body(text_item("a", "a"))) as upstream:
        with recording(db, upstream.url, quiet=0.2) as job:
            job.client.post(PATHS["responses"], json={"input": "Hi"})
            wait_until(lambda: count_episodes(db, "meta.ended_by:quiet"))
        with recording(db, upstream.url) as job:
            job.client.post(PATHS["responses"], json={"input": "And?", "previous_response_id": "resp_1"})
            job.client.post("/rollbook/score", json={"response_id": "resp_1", "reward": 1})
        later = get_episode(db, 2)
        assert ([said.content for said in later.messages], later.parent, later.run) == (
            ["Hi", "a", "And?", "a"],
            1,
            2,
        )
        assert outcomes(db) == [(1, None)] * 2
        delete_episodes(db, "")
        with recording(db, upstream.url) as job:
            job.client.post(PATHS["responses"], json={"input": turns("Hi", "a", "And?")})
        assert (job.counts.lost, get_episode(db, 3).parent) == (0, None)


def test_the_score_of_a_try_that_got_no_reply_does_not_replace_that_of_the_try_before(rig):
    rig.ask(turns("Hi"), "a", session="s")
    rig.score(session="s", reward=1, success=True)
    rig.ask(turns("Hi"), JSONResponse({}, 400), session="s")
    refused = rig.score(session="s", reward=0, success=False)
    assert (refused.status_code, "HTTP 400. Episode 1 keeps its score." in refused.text) == (400, True)
    rig.ask(turns("Hi"), "b", session="s")
    rig.score(session="s", reward=0.5)
    assert outcomes(rig.db) == [(1, True), (0.5, None)]


def test_a_title_request_with_no_system_prompt_is_not_what_the_conversation_continues(rig):
    for texts, reply in ((["Give a title."], "Greeting"), (["Hi"], "a"), (["Hi", "a", "And?"], "b")):
        rig.ask(turns(*texts), reply, session="s")
    assert rig.score(session="s", reward=1).json()["episodes"] == [2]
    assert links(rig) == [(2, "side"), (None, None)]


def test_a_conversation_that_goes_on_was_not_replaced_by_those_that_look_like_it(rig):
    for texts, reply in ((["Hi"], "a"), (["Search."], "x"), (["Read."], "y"), (["Hi", "a", "And?"], "b")):
        rig.ask(turns(*texts), reply, session="s", tools=TOOLS)
    assert rig.score(session="s", reward=1).json()["episodes"] == [1, 2, 3]
    assert links(rig) == [(None, None), (1, "subagent"), (1, "subagent")]


def test_an_export_that_holds_only_the_start_of_a_conversation_says_so(rig):
    for texts, reply in ((["Hi"], "a"), (["Hi", "a", "And?"], "b")):
        rig.ask(turns(*texts), reply, session="s")
        rig.score(session="s", reward=1)
    for where, count in (("branch:none", 1), ("-branch:side,subagent", 0)):
        report = Export(rig.db, where=where, format="openai").check()
        assert (
            report.noted.counts["its conversation goes on in an episode that the filter leaves out"] == count
        )


def test_a_conversation_is_deleted_while_the_recording_goes_on(rig, db, tmp_path):
    for session in ("scored", "open", "kept"):
        rig.ask(turns(f"{session} secret"), "Yes.", session=session)
    rig.score(session="scored", reward=1)
    said = rollbook(tmp_path, "delete", "--where", "secret", "--yes")
    assert "Deleted 1 episode" in said.stdout and "not searched: 2" in said.stderr
    assert delete_episodes(db, "id:2") == 1
    assert "still recording" in rollbook(tmp_path, "delete", "--run", 1, "--yes", code=1).stderr
    rig.ask(turns("kept secret", "Yes.", "And?"), "No.", session="kept")
    rig.ask(turns("open secret", "Yes.", "And?"), "No.", session="open")
    assert rig.texts() == [["kept secret", "Yes.", "And?", "No."], ["open secret", "[Yes.]", "And?", "No."]]
    assert damage(db) == []


def test_the_score_of_a_deleted_try_does_not_go_to_the_try_before(rig, db):
    rig.ask(turns("Hi"), "First.", session="a")
    rig.score(session="a", reward=1)
    rig.ask(turns("Hi"), "Second.", session="a")
    delete_episodes(db, "id:2")
    assert "It was deleted" in rig.score(session="a", reward=0).text
    assert outcomes(db) == [(1, None)]


def test_a_recorded_call_is_the_task_of_its_question_whatever_the_agents_system_prompt(rig):
    for prompt in ("Be brief.", "Be kind."):
        rig.ask(system(prompt) + turns("Why?"), "So.")
    rig.ask(system("Be kind.") + turns("How?"), "So.")
    brief, kind, other = (episode.task_key for episode in rig.episodes())
    with Book(rig.db.path) as book:
        added = book.get(book.add(turns("Why?", "Because."))[0])
    assert brief == kind == added.task_key != other
