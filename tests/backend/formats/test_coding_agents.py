import json

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import get_episode
from rollbook.db.errors import RollbookError
from support.records import coding_agents as logs
from support.records.coding_agents import action, answered, claude, codex, event, item, text

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"


@pytest.fixture
def take(db):
    """Imports files, each a list of lines, and gives the summary and the stored episodes."""

    def imported(*files):
        folder = db.path.with_name("logs")
        folder.mkdir()
        for number, lines in enumerate(files):
            (folder / f"{number}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        summary = import_records(db, Scan(folder))
        return summary, [get_episode(db, number + 1) for number in range(summary.episodes)]

    return imported


def texts(episode):
    return [said.content for said in episode.messages]


def calls(episode):
    return [(call.name, call.arguments) for said in episode.messages for call in said.tool_calls]


def failures(episode):
    return {said.tool_call_id: said.failed for said in episode.messages if said.role == "tool"}


def used(episode):
    return episode.usage.prompt_tokens, episode.usage.completion_tokens


@pytest.mark.parametrize(
    ("name", "tools", "unread"),
    [
        ("claude-code", ["Edit", "Bash"], []),
        ("codex", ["update_plan", "apply_patch"], ["a search for tools"]),
    ],
)
def test_a_sample_gives_one_episode_and_a_training_row(db, samples, name, tools, unread):
    summary = import_records(db, Scan(samples / "agents" / f"{name}.jsonl"))
    assert (summary.formats, summary.episodes, list(summary.unread)) == ({name: 1}, 1, unread)
    assert [tool for tool, _ in calls(get_episode(db, 1))] == tools
    assert len(list(Export(db, "").rows())) == 1


def test_a_split_reply_with_parallel_calls_is_one_turn_counted_once(take):
    summary, [episode] = take(logs.PARALLEL_CALLS + logs.PARALLEL_CALLS[1:4])
    assert texts(episode) == ["Why does it fail?", "", "main.c", "No rule", "There is no Makefile."]
    assert calls(episode) == [("Bash", {"command": "make"}), ("Bash", {"command": "ls"})]
    assert (episode.messages[1].reasoning, episode.policy) == ("Look.", "claude-x")
    assert failures(episode) == {"t1": True, "t2": None}
    assert used(episode) == (20, 4) and episode.usage.ended_at - episode.usage.started_at == 9
    assert summary.remarks() == []


def test_a_rewind_is_left_out_and_sidechains_and_compactions_are_linked(take):
    summary, [main, helper, compacted] = take(logs.BRANCHES)
    assert texts(main) == ["Name it.", "Bob.", "Ask a helper.", "", "Robert."]
    assert "Bobby." in json.dumps(main.meta["log"]) and "abandoned" in summary.remarks()[0]
    assert (helper.branch, helper.parent, texts(helper)) == ("subagent", main.id, ["Find a name.", "Robert."])
    assert (compacted.branch, compacted.parent, compacted.family) == ("compaction", main.id, main.family)
    assert texts(compacted) == ["So far: a name was found.", "It is Robert."]


def test_a_result_that_comes_after_a_later_reply_is_no_rewind(take):
    _, [episode] = take(
        [
            claude("u1", None, "user", "Go."),
            claude("a1", "u1", "assistant", logs.tool_use("t1")),
            claude("a2", "a1", "assistant", logs.tool_use("t2")),
            claude("r2", "a2", "user", logs.tool_result("t2", "second")),
            claude("r1", "r2", "user", logs.tool_result("t1", "first")),
            claude("a3", "r1", "assistant", "Done."),
        ]
    )
    assert texts(episode) == ["Go.", "", "first", "", "second", "Done."]


def test_a_subagents_own_file_is_linked_to_its_session(take):
    own = {"isSidechain": True, "agentId": "x1"}
    lines = [claude("s1", None, "user", "Search.", **own), claude("s2", "s1", "assistant", "Found.", **own)]
    _, [helper, main] = take(lines, logs.PARALLEL_CALLS)
    assert (helper.branch, helper.parent, main.branch) == ("subagent", main.id, None)


def test_clear_starts_a_conversation_of_its_own(take):
    cleared = claude("u9", "a4", "user", "<command-name>/clear</command-name>")
    _, [_, second] = take([*logs.PARALLEL_CALLS, cleared, claude("a9", "u9", "assistant", "Ready.")])
    assert (len(second.messages), second.parent) == (2, None)


@pytest.mark.parametrize(("goes_on", "error"), [(True, None), (False, "Overloaded")])
def test_an_api_error_is_no_answer(take, goes_on, error):
    lines = [
        claude("u1", None, "user", "Hi"),
        claude("a1", "u1", "assistant", [{"type": "text", "text": "Overloaded"}], isApiErrorMessage=True),
    ]
    _, [episode] = take([*lines, claude("a2", "a1", "assistant", "Hello")] if goes_on else lines)
    assert (texts(episode), episode.error) == (["Hi", "Hello"] if goes_on else ["Hi"], error)


def test_what_the_user_adds_during_a_call_follows_its_result(take):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    found = [{"type": "tool_reference", "tool_name": "Grep"}, image]
    queued = {"type": "queued_command", "prompt": "Hurry."}
    summary, [episode] = take(
        [
            claude("u1", None, "user", "Find it."),
            claude("a1", "u1", "assistant", logs.tool_use("t1", "ToolSearch")),
            {"type": "attachment", "uuid": "q", "parentUuid": "a1", "attachment": queued},
            claude("r1", "q", "user", logs.tool_result("t1", found)),
        ]
    )
    result, added = episode.messages[2:]
    assert "Grep" in result.content and len(result.images) == 1 and added.content == "Hurry."
    assert summary.remarks() == []


def test_a_message_on_an_unknown_line_is_named(take):
    summary, _ = take([*logs.PARALLEL_CALLS, claude("x", "a4", "user", "Hm.", type="peer")])
    assert summary.incomplete == {"a message on a line of type 'peer'": 1}


def test_a_file_of_only_summaries_is_passed_over(take):
    summary, episodes = take(logs.PARALLEL_CALLS[-1:] * 30)
    assert (episodes, summary.passed_over) == ([], {"holding no conversation": 1})


def test_a_stream_without_its_prompt_is_not_trained_on_but_its_subagent_is(take, db):
    summary, [main, helper] = take(logs.STREAM)
    assert list(summary.incomplete) == ["the opening prompt, which the log does not hold"]
    assert (main.status, helper.parent) == ("truncated", main.id)
    [row] = Export(db, "").rows()
    assert [said["content"] for said in row["messages"]] == ["Count the files.", "Three."]


def test_a_rollout_is_replayed_through_its_rollback_and_compaction(take):
    _, [first, second] = take(logs.ROLLOUT)
    assert texts(first)[:2] == ["You write code.", "Build it."] and texts(first)[-1] == "It builds."
    assert calls(first) == [("shell", {"cmd": "make"}), ("apply_patch", {"input": "+all:"})]
    assert failures(first) == {"c1": True, "c2": None}
    assert texts(second) == ["You write code.", "So far: built.", "Noted.", "Test it.", "It passes."]
    assert [said.content for said in second.messages if said.masked] == ["Noted."]
    assert (second.parent, second.policy, used(first), used(second)) == (1, "gpt-x", (100, 10), (30, 5))


def test_an_older_file_of_bare_items_is_read(take):
    _, [episode] = take(logs.BARE_ITEMS)
    assert calls(episode) == [("local_shell", {"type": "exec", "command": ["ls"]})]
    assert (failures(episode), episode.usage.outside_id) == ({"c1": False}, "th0")


def test_a_forked_subagent_is_linked_and_not_trained_on_its_parents_turns(take):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "th1"}}}
    lines = [
        codex("session_meta", id="th5", source=source, forked_from_id="th1"),
        logs.ROLLOUT[0],
        codex("turn_context", turn_id="th2", model="gpt-x"),
        *(item("user", "Build it."), item("assistant", "It builds.")),
        codex("turn_context", turn_id="th6", model="gpt-small"),
        *(item("user", "Review it."), item("assistant", "Fine.")),
    ]
    _, [parent, _, helper] = take(logs.ROLLOUT, lines)
    assert (helper.branch, helper.parent, helper.policy) == ("subagent", parent.id, "gpt-small")
    assert [said.masked for said in helper.messages] == [False, True, False, False]


def test_turns_after_an_encrypted_summary_are_incomplete(take):
    history = [logs.said("user", "Go."), {"type": "compaction", "encrypted_content": "gAAA"}]
    summary, _ = take([item("user", "Go."), codex("compacted", replacement_history=history)])
    assert summary.incomplete == {"the encrypted summary of the earlier turns": 1}


def test_a_bad_item_is_named_by_its_line(take):
    with pytest.raises(RollbookError, match=r"line 2: .*the role must be"):
        take([item("user", "Go."), item("robot", "No."), item("assistant", "Yes.")])


def test_actions_of_one_reply_are_one_turn_and_a_condensation_is_a_branch(take):
    summary, [first, second] = take(logs.TRAJECTORY)
    assert texts(first) == ["You fix bugs.", "Fix the build.", "Looking.", "No rule", "main.c"]
    assert (failures(first), used(first), first.policy) == ({"c1": True, "c2": False}, (10, 4), "model-x")
    assert texts(second) == ["You fix bugs.", "Fix the build.", "No Makefile.", "Done."]
    assert (second.branch, second.parent, second.tools[0].name) == ("compaction", first.id, "bash")
    assert summary.remarks() == []


def test_a_conversation_that_goes_on_after_finish_can_be_exported(take, db):
    more = [action(8, "message", "user", content="Thanks."), action(9, "message", content="Welcome.")]
    take([logs.TRAJECTORY[1], action(7, "finish") | answered("c", "Done.", c=("finish", {})), *more])
    [row] = Export(db, "").rows()
    assert [said["role"] for said in row["messages"]] == ["user", "assistant", "tool", "user", "assistant"]


def test_a_delegates_turns_are_an_episode_of_their_own(take):
    _, [main, helper] = take(logs.DELEGATION)
    assert texts(main) == ["What is the date?", "I will ask.", "Monday", "Monday."]
    assert (helper.parent, texts(helper)) == (main.id, ["Look up the date.", "It is Monday."])


def test_the_sdks_events_are_read(take):
    summary, [episode] = take(logs.SDK_EVENTS)
    assert texts(episode) == ["You fix bugs.", "Fix it.", "Looking.", "a.c", "No such tool.", "Fixed."]
    assert (failures(episode), summary.remarks()) == ({"c1": False, "c2": True}, [])


def test_the_sdks_abandoned_turns_are_left_out(take):
    tries = [event("MessageEvent", x, parent_id="e1", llm_message={"content": text(x)}) for x in ("A", "B")]
    _, [episode] = take([logs.SDK_EVENTS[1], *tries])
    assert texts(episode) == ["Fix it.", "B"]


def test_an_evaluation_gives_tasks_and_outcomes_and_an_error_is_no_loss(take):
    lost = logs.PAIRS | {"report": {"resolved": False}}
    crashed = lost | {"history": None, "error": "No sandbox"}
    limited = lost | {"error": "RuntimeError: Agent reached maximum iteration."}
    _, episodes = take([logs.EVALUATED, logs.PAIRS, crashed, limited])
    assert [(episode.task, episode.status, episode.success) for episode in episodes] == [
        *[("lib__lib-1", "finished", True)] * 2,
        ("lib__lib-2", "finished", None),
        ("lib__lib-2", "error", None),
        ("lib__lib-2", "truncated", False),
    ]
    assert (episodes[0].policy, episodes[0].reference) == ("model-y", "+all:")
    assert calls(episodes[2]) == [("run", {"command": "ls"}), ("finish", {})]
