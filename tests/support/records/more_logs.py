"""Gemini CLI's chats, lm-evaluation-harness's samples, and rows with lists of responses."""

import json

HEADER = {"sessionId": "s1", "projectHash": "p1", "startTime": "2026-05-01T10:00:00Z", "kind": "main"}


def asks(key, text):
    return {"id": key, "type": "user", "content": [{"text": text}]}


def replies(key, text, **more):
    return {"id": key, "type": "gemini", "content": text, "model": "gem", **more}


def response(call, **said):
    return {"functionResponse": {"id": call, "name": "read_file", "response": said}}


def reads(call, status="scheduled", **more):
    return {"id": call, "name": "read_file", "args": {"path": f"{call}.txt"}, "status": status, **more}


RESULTS = [response("c1", output="Brie"), response("c2", error="No such file")]
THOUGHTS = [{"subject": "Looking", "description": "Two files may say."}]
CALLING = replies(
    "g1",
    "Let me look.",
    thoughts=THOUGHTS,
    tokens={"input": 90, "output": 5, "thoughts": 2},
    toolCalls=[reads("c1", "success", result=RESULTS[:1]), reads("c2", "error", result=RESULTS[1:])],
)
SAVED_WHOLE = HEADER | {"messages": [asks("u1", "Which cheese?"), CALLING, replies("g2", "It is Brie.")]}
SAVED_BY_LINE = [
    HEADER,
    asks("u1", "Which cheese?"),
    {"$set": {"lastUpdated": "2026-05-01T10:00:01Z"}},
    CALLING | {"toolCalls": [reads("c1"), reads("c2")]},
    CALLING,
    {"id": "u2", "type": "user", "content": RESULTS},
    replies("g2", "It is Brie."),
]


def sample(prompt="Q: 2+2\nA:", said=(" 4",), **more):
    return {
        "doc_id": 0,
        "doc": {"sum": "2+2"},
        "target": "4",
        "arguments": {"gen_args_0": {"arg_0": prompt, "arg_1": {"until": ["Q:"]}}},
        "resps": [list(said)],
        "filtered_resps": ["4"],
        "filter": "none",
        "metrics": ["exact_match"],
        "exact_match": 1.0,
    } | more


FEW_SHOT = [
    {"role": "system", "content": "Add."},
    {"role": "user", "content": "1+1"},
    {"role": "assistant", "content": "2"},
    {"role": "user", "content": "2+2"},
]
CHOICES = {
    "doc_id": 1,
    "target": "1",
    "arguments": [["Sky:", " red"], ["Sky:", " blue"], ["", " red"], ["", " blue"]],
    "resps": [[["-3.5", "False"]], [["-1.5", "True"]], [["-0.1", "False"]], [["-9", "False"]]],
    "acc_norm": 0.0,
    "acc": 1.0,
    "f1": [1, 1],
}
RECORDS = {
    "gemini-cli": [[SAVED_WHOLE], SAVED_BY_LINE],
    "lm-eval": [
        [sample(filter="strict", exact_match=0.0), sample(filter="loose")],
        [sample([json.dumps(FEW_SHOT)], ["Four.", "Five."])],
        [CHOICES],
    ],
    "response-list": [
        {"problem": "2+2?", "generations": ["Four.", "Five."], "rewards": [1, 0], "answer": "4"},
        {"instruction": "Greet.", "completions": [{"model": "a", "response": "Hi.", "overall_score": 8}]},
    ],
}
