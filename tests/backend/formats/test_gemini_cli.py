import pytest

from rollbook import RollbookError
from support.records.more_logs import (
    CALLING,
    HEADER,
    RESULTS,
    SAVED_BY_LINE,
    SAVED_WHOLE,
    asks,
    replies,
    response,
)
from support.tools import read_jsonl

WORK = ["Which cheese?", "Let me look.", "Brie", "No such file", "It is Brie."]
SUMMARY = [asks("u3", "So far: Brie."), {"id": "g3", "type": "gemini", "content": [{"text": "Got it."}]}]
MORE = [asks("u4", "And wine?"), replies("g4", "Red.")]


def texts(episode):
    return [f"[{each.content}]" if each.masked else each.content for each in episode.messages]


def test_both_forms_of_a_chat_give_the_same_episode(import_logs):
    _, [whole, by_line] = import_logs({"a.json": [SAVED_WHOLE], "b.jsonl": SAVED_BY_LINE})
    assert (whole.messages, whole.usage) == (by_line.messages, by_line.usage)
    assert (texts(whole), whole.policy, whole.success) == (WORK, "gem", None)
    calling = whole.messages[1]
    assert calling.reasoning == "**Looking**\nTwo files may say."
    assert [call.arguments for call in calling.tool_calls] == [{"path": "c1.txt"}, {"path": "c2.txt"}]
    assert [(each.tool_call_id, each.failed) for each in whole.messages[2:4]] == [("c1", False), ("c2", True)]
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (90, 7)


def test_a_resume_that_spells_the_chat_anew_changes_nothing(import_logs):
    calls = [{"functionCall": {"id": call["id"], "name": call["name"]}} for call in CALLING["toolCalls"]]
    update = {"id": "g1", "content": calls, "toolCalls": [{"id": "c1", "result": RESULTS}]}
    _, [episode] = import_logs({"a.jsonl": [*SAVED_BY_LINE, {"$patch": {"updates": [update]}}, *MORE]})
    assert texts(episode) == [*WORK, "And wine?", "Red."]


def test_rewound_turns_are_not_trained_on_and_are_kept_in_the_log(import_logs):
    lines = [*SAVED_BY_LINE, asks("u9", "Any beer?"), replies("g9", "Stout."), {"$rewindTo": "u9"}, *MORE]
    summary, [episode] = import_logs({"a.jsonl": lines})
    assert texts(episode) == [*WORK, "And wine?", "Red."]
    assert "Stout." in str(episode.meta["log"]) and "rewound" in str(summary.readings() + summary.remarks())


@pytest.mark.parametrize(
    "compression",
    [
        [*SUMMARY, {"$patch": {"removeIds": ["u1", "g1", "u2"], "orderIds": ["u3", "g3", "g2"]}}],
        [{"$set": {"messages": [*SUMMARY, replies("g2", "It is Brie.")]}}],
    ],
)
def test_a_compression_keeps_each_reply_on_the_context_that_it_had(import_logs, compression):
    _, [first, second] = import_logs({"a.jsonl": [*SAVED_BY_LINE, *compression, *MORE]})
    assert texts(first) == WORK
    assert texts(second) == ["So far: Brie.", "[Got it.]", "[It is Brie.]", "And wine?", "Red."]
    assert (second.branch, second.parent) == ("compaction", first.id)


def test_a_result_that_is_shortened_later_stays_whole_for_the_reply_that_read_it(import_logs):
    shortened = {"$patch": {"id": "u2", "content": [response("c1", output="…"), RESULTS[1]]}}
    _, [first, second] = import_logs({"a.jsonl": [*SAVED_BY_LINE, shortened, *MORE]})
    assert (texts(first), texts(second)[1:5]) == (WORK, ["[Let me look.]", "…", WORK[3], "[It is Brie.]"])


def test_a_subagent_is_linked_by_its_folder_and_a_migrated_chat_is_read_once(import_logs):
    helper = [HEADER | {"sessionId": "s2", "kind": "subagent"}, *MORE]
    _, [sub, main] = import_logs({"s1/s2.jsonl": helper, "x.json": [SAVED_WHOLE], "x.jsonl": SAVED_BY_LINE})
    assert (sub.branch, sub.parent) == ("subagent", main.id)


def test_commands_and_notices_are_no_turns_and_an_unanswered_error_ends_the_chat(import_logs):
    said = [
        asks("1", "/model"),
        {"id": "2", "type": "info", "content": "Model set."},
        asks("3", "/etc/hosts is what?"),
        replies("4", "A file."),
        asks("5", "Why?"),
        {"id": "6", "type": "error", "content": "Quota"},
    ]
    _, [episode, _] = import_logs({"a.jsonl": [HEADER | {"messages": said}, SAVED_WHOLE]})
    assert (texts(episode), episode.error) == (["/etc/hosts is what?", "A file.", "Why?"], "Quota")


def test_a_bad_line_is_named(import_logs):
    with pytest.raises(RollbookError, match="line 3: 'toolCalls' must be a list"):
        import_logs({"a.jsonl": [HEADER, MORE[0], replies("g", "", toolCalls=7)]})


def test_the_sample_is_one_episode_of_two_turns(import_logs, samples):
    _, [episode] = import_logs({"a.jsonl": read_jsonl(samples / "reports/gemini-cli.jsonl")})
    assert [each.role for each in episode.messages] == ["user", "assistant"]
