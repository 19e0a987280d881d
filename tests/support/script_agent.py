"""An agent of the standard library alone: it asks its model, with one tool, and prints the last reply."""

import json
import os
import sys
from urllib.request import Request, urlopen

TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]


def post(url, body):
    with urlopen(Request(url, json.dumps(body).encode(), {"content-type": "application/json"})) as reply:
        return json.load(reply)


def ask(question, system="You add."):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    while True:
        body = {"model": "tiny", "messages": messages, "tools": TOOLS}
        reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            total = sum(json.loads(call["function"]["arguments"]).values())
            print(f"\x1b[32mINFO\x1b[0m add gave {total}")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(total)})


if __name__ == "__main__":
    print(ask(sys.stdin.read()))
