"""Whatever a reply's way into Rollbook, it is known as cut off, and so is a prompt that was not read whole."""

import json

import pytest

from rollbook import Book
from rollbook.db.records.findings import was_cut_off
from support import log_records as logs
from support.model_bodies import chat_body, messages_body, responses_body, text_item
from support.records import coding_agents, tau2, traces

ANSWER = {"role": "assistant", "content": "again again again"}
LONG = " ".join(f"Line {number} of the report is in order." for number in range(2700))


def records(question, reason, tokens):
    """One record of each kind of log, whose only reply ended for `reason`, after a prompt of `tokens`."""
    ask = {"role": "user", "content": question}
    reply = chat_body(ANSWER, reason, prompt_tokens=tokens, total_tokens=tokens + 10)
    usage, counts = reply["usage"], {"input_tokens": tokens, "output_tokens": 10}
    spoken = traces.chat([traces.said("user", question)], traces.said("assistant", ANSWER["content"]))
    attributes = {"gen_ai.response.finish_reasons": [reason], "gen_ai.usage.input_tokens": tokens}
    generation = traces.observation(
        1, model="tiny", input={"messages": [ask]}, output=reply, usage=counts | {"input": tokens}
    )
    claude = coding_agents.claude("a", "u", "assistant", ANSWER["content"])
    claude["message"] |= {"stop_reason": reason, "usage": counts}
    acted = coding_agents.action(1, "finish")
    acted["tool_call_metadata"] = {"tool_call_id": "c1", "model_response": reply}
    incomplete = (
        {} if reason == "stop" else {"status": "incomplete", "incomplete_details": {"reason": reason}}
    )
    response = responses_body(text_item("a", ANSWER["content"]), usage=counts, **incomplete)
    message = messages_body({"type": "text", "text": ANSWER["content"]}, stop_reason=reason)
    langchain = {"type": "ai", "content": "again", "response_metadata": {"finish_reason": reason}}
    step = {"source": "agent", "message": "again", "metrics": usage, "extra": {"stop_reason": reason}}
    nodes = [{"message": ask}, {"parent": 0, "message": ANSWER, "sampled": True}]
    trace = logs.TRACE | {"nodes": nodes, "calls": [{"finish_reason": reason, "usage": usage}]}
    return {
        "a chat call": [{"request": {"messages": [ask]}, "response": reply}],
        "a Responses call": [{"request": {"model": "tiny", "input": question}, "response": response}],
        "a Messages call": [{"request": {"messages": [ask]}, "response": message | {"usage": counts}}],
        "a key of a message": [{"messages": [ask, ANSWER | {"finish_reason": reason, "usage": usage}]}],
        "a column": [{"prompt": question, "completion": "again", "finish_reason": reason, "usage": usage}],
        "Ollama's columns": [
            {"prompt": question, "response": "again", "done_reason": reason, "prompt_eval_count": tokens}
        ],
        "LangChain": [
            {"messages": [{"type": "human", "content": question}, langchain | {"usage_metadata": counts}]}
        ],
        "OpenTelemetry": [traces.export(traces.span(1, spoken | attributes))],
        "Langfuse": [traces.TRACE | {"observations": [generation]}],
        "Claude Code": [coding_agents.claude("u", None, "user", question), claude],
        "OpenHands": [coding_agents.action(0, "message", "user", content=question), acted],
        "mini-swe-agent": [logs.MINI_CHAT | {"messages": [ask, ANSWER | {"extra": {"response": reply}}]}],
        "tau2-bench": [tau2.SIMULATION | {"messages": [ask, ANSWER | {"usage": usage, "raw_data": reply}]}],
        "ATIF": [
            {
                "schema_version": "ATIF-v1.8",
                "agent": {},
                "steps": [{"source": "user", "message": question}, step],
            }
        ],
        "Inspect": [
            logs.HEADER
            | {
                "samples": [
                    logs.SAMPLE
                    | {
                        "messages": [ask, ANSWER],
                        "output": {"choices": [{"message": ANSWER, "stop_reason": reason}]},
                        "model_usage": {"small": counts},
                    }
                ]
            }
        ],
        "verifiers' rollouts": [
            logs.ROLLOUT
            | {
                "prompt": [ask],
                "completion": [ANSWER],
                "is_truncated": reason != "stop",
                "token_usage": counts,
            }
            | {"is_completed": True, "metrics": {}}
        ],
        "verifiers' traces": [logs.TRACES | {"traces": [trace]}],
    }


KINDS = list(records("", "stop", 0))


@pytest.fixture
def book(db):
    with Book(db.path) as opened:
        yield opened


def imported(book, folder, lines):
    (folder / "log.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    summary = book.import_file(folder / "log.jsonl")
    [episode] = book.find(f"run:{summary.run}")
    return summary, episode


@pytest.mark.parametrize("kind", KINDS)
def test_every_import_knows_a_reply_that_did_not_come_to_its_end(book, tmp_path, kind):
    reasons = ["stop", "length", "repetition", "model_context_window_exceeded", "content_filter", "abort"]
    cut = []
    for reason in reasons:
        _, episode = imported(book, tmp_path, records(f"Why {len(cut)}?", reason, 90)[kind])
        cut.append(any(map(was_cut_off, episode.messages)))
    assert cut == [False, True, True, True, True, True]


@pytest.mark.parametrize("kind", KINDS)
def test_no_import_is_exported_whose_prompt_the_server_did_not_read(book, tmp_path, kind):
    summary, _ = imported(book, tmp_path, records(f"{LONG} Is it?", "stop", 27_000)[kind])
    assert not summary.incomplete
    summary, _ = imported(book, tmp_path, records(LONG, "stop", 2050)[kind])
    assert ["did not read" in what for what in summary.incomplete] == [True]
    assert book.export(tmp_path / "train.jsonl", "").rows == 1


@pytest.mark.parametrize("kind", ["a chat call", "Claude Code", "OpenTelemetry"])
def test_a_count_that_may_leave_out_a_cache_is_no_alarm(book, tmp_path, kind):
    lines = records(LONG, "stop", 1500)[kind]
    if kind == "a chat call":
        lines[0]["response"]["usage"]["prompt_tokens_details"] = {"cached_tokens": 25_000}
    assert not imported(book, tmp_path, lines)[0].incomplete
