"""An MCP server over stdio that does what no SDK would. Its first argument, a JSON object, says how.

It needs only the standard library, so that it starts quickly.
"""

import json
import os
import signal
import subprocess
import sys
import time

SETTINGS = json.loads(sys.argv[1])
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def text(value):
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}]}}


def list_tools(cursor):
    """The last page names the second again as its next, so the pages go round."""
    pages = SETTINGS.get("pages", [["do"]])
    at = int(cursor or 0)
    tools = [
        {"name": name, "description": " ".join(sys.argv[2:]), "inputSchema": {"type": "object"}}
        | ({"outputSchema": SCHEMA} if name == "typed" else {})
        for name in pages[at]
    ]
    following = {"nextCursor": str(at + 1 if at + 1 < len(pages) else 1)} if len(pages) > 1 else {}
    return {"result": {"tools": tools, **following}}


def call(name, arguments):
    with open(SETTINGS.get("log", os.devnull), "a") as log:
        print(name, file=log)
    print(arguments.get("complain", ""), *sys.argv[2:], file=sys.stderr, flush=True)
    time.sleep(arguments.get("sleep", 0))
    if "exit" in arguments:
        os._exit(arguments["exit"])
    if "answer" in arguments:
        return arguments["answer"]
    if "start" in arguments:
        sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
        quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        children = [subprocess.Popen(sleeper, start_new_session=apart, **quiet) for apart in (False, True)]
        return text([os.getpid(), *(child.pid for child in children)])
    if "exists" in arguments:
        return text(os.path.exists(arguments["exists"]))
    return text({"tool": name, "args": sys.argv[2:], "env": dict(os.environ), "cwd": os.getcwd()})


def answer(method, params):
    if method == "initialize" and not SETTINGS.get("only_2026"):
        about = {"name": "odd", "version": "1"}
        version = params["protocolVersion"]
        return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "initialize":
        versions = {"supported": ["2026-07-28"], "requested": params["protocolVersion"]}
        return {"error": {"code": -32022, "message": "Unsupported protocol version", "data": versions}}
    if method == "server/discover":
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    if method == "tools/list":
        return list_tools(params.get("cursor"))
    return call(params["name"], params.get("arguments", {}))


def main():
    if SETTINGS.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "exit" in SETTINGS:
        print("Cannot log in with", *sys.argv[2:], file=sys.stderr)
        sys.exit(SETTINGS["exit"])
    if "meet" in SETTINGS:
        mine, theirs = SETTINGS["meet"]
        open(mine, "w").close()
        while not os.path.exists(theirs):
            time.sleep(0.01)
    print("A banner that is no JSON.", *sys.argv[2:], flush=True)
    time.sleep(SETTINGS.get("sleep", 0))
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            if SETTINGS.get("only_2026") and "result" in reply:
                reply["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
    if SETTINGS.get("stubborn"):
        time.sleep(600)


if __name__ == "__main__":
    main()
