"""A trainer and a server of a user's own, as programs. They need no torch, so that tests of what is around them are quick.

The trainer copies what it is given. The server answers sums, and is right as often as its model's seed says.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROGRAM = shlex.join([sys.executable, "-P", __file__])
TRAINER = f"{PROGRAM} train {{data}} {{output}}"
SERVER = f"{PROGRAM} serve {{model}} {{port}}"
SKILLS = (9, 5, 7)
"""Of ten sums, how many each seed gets right."""


def train(data, output, fault=""):
    seed = int(os.environ["ROLLBOOK_SEED"])
    for step in range(1, 13):
        print({"loss": f"{(1 + seed) / step:.4g}", "grad_norm": "1", "epoch": f"{step / 4}"})
    if fault != "empty":
        shutil.copy(data, Path(output, "rows.jsonl"))
        Path(output, "facts.json").write_text(json.dumps({"seed": seed, "base": os.environ["ROLLBOOK_BASE"]}))
    if fault == "hangs" or (fault == "hangs-later" and seed):
        worker = subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True
        )
        Path("pids.part").write_text(f"{os.getpid()} {worker.pid}")
        Path("pids.part").rename("pids")
        time.sleep(600)
    if fault == "memory":
        bytearray(2**60)
    if fault == "diverges":
        print({"loss": "nan", "epoch": "4"})
    if fault == "second" and seed:
        sys.exit("The queue is closed.")


def serve(model, port, fault=""):
    facts = Path(model, "facts.json")
    skill = SKILLS[json.loads(facts.read_text())["seed"]] if facts.exists() else 0
    diary = Path(os.environ["SERVER_DIARY"])

    def note(**entry):
        with diary.open("a") as file:
            file.write(json.dumps({"pid": os.getpid(), "model": model, **entry}) + "\n")

    def reply(asked):
        if "REPLY" in os.environ:
            return os.environ["REPLY"]
        first, second = map(int, re.findall(r"(\d+) plus (\d+)", asked)[-1])
        return str(first + second + (first % 10 >= skill))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"data": []})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "prompt" in body and fault == "chat":
                return self.answer(404, {"error": "no such route"})
            if body.get("prompt") == "Hello":
                return self.answer(200, {"choices": [{"text": "!", "finish_reason": "length"}]})
            note(body=body)
            if fault == "dies":
                print("Segmentation fault", flush=True)
                os._exit(3)
            text = reply(body.get("prompt") or body["messages"][-1]["content"])
            choice = (
                {"text": text} if "prompt" in body else {"message": {"role": "assistant", "content": text}}
            )
            return self.answer(200, {"choices": [choice | {"finish_reason": "stop"}]})

        def answer(self, status, body):
            sent = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(sent)))
            self.end_headers()
            self.wfile.write(sent)

        def log_message(self, *_):
            pass

    note(started=True)
    if fault == "broken":
        sys.exit("There is no such kernel.")
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    {"train": train, "serve": serve}[sys.argv[1]](*sys.argv[2:])
