"""Runs on an MCP server behind a URL, whose state outlives an attempt."""

import threading
from contextlib import closing

import pytest

from rollbook.backend.play.forks import fork
from rollbook.backend.play.origins import open_first, origins
from rollbook.db.database import Database
from support.dialogues import stored, write
from support.mcp_servers import serve_notes
from support.models import completion, scripted_model
from support.tools import rollbook

ADD = ("add_note", {"text": "milk"})


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, [{"prompt": "Note milk.", "expected_calls": [{"name": ADD[0], "arguments": ADD[1]}]}])
    return tmp_path


def run(folder, url, model, *more, code=0):
    policy = ("--policy", "llm:agent", "--base-url", model.url)
    return rollbook(folder, "run", "tasks.jsonl", "--tools", url, *policy, *more, code=code).stderr


def test_a_resume_a_fork_and_verify_send_no_call_again(folder):
    notes, refusal = [], (401, {"error": {"message": "No."}})
    with serve_notes(notes) as url, scripted_model(completion(calls=[ADD]), refusal, "Noted.") as model:
        assert "shared" in run(folder, url, model, code=1)
        rollbook(folder, "run", "--resume", 1)
        [episode] = stored(folder)
        assert "may have written" in rollbook(folder, "verify", code=1).stdout
        with (
            Database(folder / "rollbook.db") as db,
            closing(fork(db, open_first(origins(db, episode)), episode, 1)) as game,
        ):
            game.act({"final_answer": "Done."})
    assert notes == ["milk"] and len(model.requests) == 3
    assert episode.scores["calls"].value == game.episode.scores["calls"].value == 1


def test_a_call_that_got_no_answer_is_not_sent_again(folder):
    class Slow(list):
        def append(self, note):
            super().append(note)
            released.wait(3)

    notes, released = Slow(), threading.Event()
    with serve_notes(notes) as url, scripted_model(completion(calls=[ADD]), "I give up.") as model:
        run(folder, url, model, "--tool-timeout", 1, code=1)
        released.set()
        rollbook(folder, "run", "--resume", 1, "--retry-errors")
    assert notes == ["milk"]
    assert "may have written" in stored(folder, "fault:replay")[0].error


def test_a_tools_image_reaches_the_model_and_is_stored(folder):
    with serve_notes([]) as url, scripted_model(completion(calls=[("picture", {"size": 9})]), "Hm.") as model:
        run(folder, url, model)
    [result] = [said for said in stored(folder)[0].messages if said.role == "tool"]
    [image] = result.images
    assert image.url in str(model.requests[1]["messages"]) and "base64" not in result.content
