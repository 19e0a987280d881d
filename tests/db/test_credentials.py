"""Credential fields are never stored, and are removed from what an earlier release stored."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from rollbook import Book, SpecialistRegistry
from rollbook.db import datasets, schema
from rollbook.db.database import Database
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.jobs.runs import get_run
from rollbook.db.records import PolicySpec
from rollbook.db.upkeep.integrity import damage
from support import log_records as logs
from support.model_bodies import chat_body, messages_body, responses_body, text_item
from support.models import scripted_model
from support.records import coding_agents, traces
from support.stored import holds
from support.streaming import provider, recording
from support.tools import make_episode, play, rollbook

TOKEN = "tok3n9f8e7d6c5b4a"
ASK, ANSWER = logs.ASK, logs.ANSWER
SERVERS = [{"type": "url", "name": "door", "url": "https://example.org/mcp", "authorization_token": TOKEN}]
TOOL = {"type": "mcp", "server_label": "door", "server_url": "https://example.org", "authorization": TOKEN}
REPLY = chat_body({"content": "Five."})
CHAT = traces.chat([traces.said("user", "Pick")], traces.said("assistant", "Five."))
STICK = "<answer>Stick</answer>"


def call(**fields):
    return {"request": {"messages": [ASK], **fields}, "response": REPLY}


def generation(given):
    return traces.TRACE | {"observations": [traces.observation(1, model="m", input=given, output=ANSWER)]}


RECORDS = {
    "Messages": call(mcp_servers=SERVERS) | {"response": messages_body({"type": "text", "text": "Five."})},
    "Responses": {
        "request": {"input": "Pick", "tools": [TOOL | {"headers": {"X-Door": TOKEN}}]},
        "response": responses_body(text_item("a", "Five."), tools=[TOOL]),
    },
    "a row": {"messages": [ASK, ANSWER], "tools": [TOOL], "mcp_servers": SERVERS},
    "JSON in a cell": {"messages": [ASK, ANSWER], "settings": json.dumps({"mcp_servers": SERVERS})},
    "Python in a cell": {"messages": [ASK, ANSWER], "settings": repr({"mcp_servers": SERVERS})},
    "JSON that is cut": {"messages": [ASK, ANSWER], "settings": json.dumps({"mcp_servers": SERVERS})[:-6]},
    "headers": call() | {"headers": {"Authorization": f"Bearer {TOKEN}", "X-Api-Key": TOKEN}},
    "a client's key": call(api_key=TOKEN, api_base=f"https://me:{TOKEN}@example.org/v1"),
    "a key in a URL": call() | {"url": f"https://example.org/v1?key={TOKEN}"},
    "an echo": {"request": {"messages": [ASK], "mcp_servers": SERVERS}, "error": f"{TOKEN} has expired"},
    "Azure": call(data_sources=[{"parameters": {"authentication": {"type": "api_key", "key": TOKEN}}}]),
    "a container": call(
        tools=[{"type": "shell", "network_policy": {"domain_secrets": [{"name": "K", "value": TOKEN}]}}]
    ),
    "OpenTelemetry": traces.export(
        traces.span(
            1,
            CHAT
            | {
                "gen_ai.tool.definitions": json.dumps([TOOL]),
                "llm.invocation_parameters": json.dumps({"mcp_servers": SERVERS}),
                "http.request.header.authorization": [f"Bearer {TOKEN}"],
            },
        )
    ),
    "Langfuse": generation({"messages": [ASK], "tools": [TOOL], "mcp_servers": SERVERS}),
    "an input of no known shape": generation({"query": "Pick", "mcp_servers": SERVERS}),
    "Inspect": logs.HEADER
    | {"eval": logs.HEADER["eval"] | {"model_args": {"api_key": TOKEN}}, "samples": [logs.SAMPLE]},
    "ATIF": logs.ATIF
    | {"agent": {"name": "a", "extra": {"mcpServers": {"door": {"env": {"DOOR_TOKEN": TOKEN}}}}}},
    "Claude Code": coding_agents.claude("u", None, "user", "Pick", mcp_servers=SERVERS),
}


def import_all(book, folder, names):
    summaries = []
    for name in names:
        (folder / "log.jsonl").write_text(json.dumps(RECORDS[name]))
        summaries.append(book.import_file(folder / "log.jsonl"))
    return summaries


@pytest.mark.parametrize("name", RECORDS)
def test_no_import_stores_a_credential_field_and_its_summary_counts_them(db, tmp_path, name):
    with Book(db.path) as book:
        [summary] = import_all(book, tmp_path, [name])
    assert summary.episodes and not holds(db.path, TOKEN)
    assert any("Changed in 1 episode: credentials were not stored (" in line for line in summary.remarks())


def test_what_a_program_adds_is_stored_without_them_and_is_not_changed(db):
    episode = make_episode({}, meta={"mcp_servers": SERVERS})
    episode.policy_spec = PolicySpec(name="mine", settings={"api_key": TOKEN, "max_tokens": 5})
    with Book(db.path) as book:
        book.add(episode)
    assert not holds(db.path, TOKEN)
    assert get_episode(db, 1).policy_spec.settings == {"api_key": "[removed]", "max_tokens": 5}
    assert episode.meta["mcp_servers"][0]["authorization_token"] == TOKEN


def test_what_the_model_saw_or_said_and_ordinary_fields_stay(db):
    arguments = {"authorization": f"Bearer {TOKEN}", "api_key": TOKEN, "headers": {"Cookie": TOKEN}}
    use = {"type": "mcp_tool_use", "id": "m", "name": "enter", "server_name": "door", "input": arguments}
    made = {"id": "c1", "type": "function", "function": {"name": "enter", "arguments": json.dumps(arguments)}}
    ordinary = {
        "authorization": "AUTH-2024-0001",
        "url": "https://example.org/docs/0123456789abcdef0123456789?page=2&key=title",
        "headers": {"Accept": "text/html"},
        "api_key": "OPENAI_API_KEY",
        "eos_token": "<|end_of_text_1|>",
        "expected": [{"name": "enter", "arguments": arguments}],
    }
    row = {
        "messages": [
            {"role": "user", "content": json.dumps({"mcp_servers": SERVERS})},
            {"role": "assistant", "content": [use], "tool_calls": [made]},
        ],
        "tools": [{"name": "enter", "parameters": {"properties": {"authorization": {"default": TOKEN}}}}],
        "notes": ordinary,
    }
    with Book(db.path) as book:
        book.add(row)
    episode = get_episode(db, 1)
    assert "[removed]" not in episode.model_dump_json()
    assert (episode.meta["notes"], episode.messages[1].tool_calls[0].arguments) == (ordinary, arguments)


def test_a_credential_in_the_sampling_is_sent_and_must_be_given_again_to_resume(db, tmp_path):
    sampling = ["--sampling", f"mcp_servers={json.dumps(SERVERS)}"]
    with scripted_model(STICK, (404, {}), STICK) as model:
        run = ["run", "blackjack", "--episodes", 2, "--policy", "llm:tiny", "--base-url", model.url]
        rollbook(tmp_path, *run, *sampling, code=1)
        done = rollbook(tmp_path, "run", "--resume", 1, code=1)
        assert "mcp_servers held a credential" in done.stderr and "--sampling" in done.stderr
        rollbook(tmp_path, "run", "--resume", 1, "--sampling", "temperature=1", code=1)
        rollbook(tmp_path, "run", "--resume", 1, *sampling)
    assert [request["mcp_servers"] for request in model.requests] == [SERVERS] * 3
    assert not holds(db.path, TOKEN)


def test_the_mark_may_be_a_users_own_text(db):
    with scripted_model(STICK) as model:
        run = play(db, policy="llm:tiny", model={"base_url": model.url, "sampling": {"stop": ["[removed]"]}})
    assert run.status == "finished"


def test_a_refusal_that_repeats_it_is_stored_without_it(db, tmp_path):
    with scripted_model((400, {"error": f"The server did not take {TOKEN}"})) as model:
        run = ["run", "blackjack", "--episodes", 1, "--policy", "llm:tiny", "--base-url", model.url]
        rollbook(tmp_path, *run, "--sampling", f"mcp_servers={json.dumps(SERVERS)}", code=1)
    assert "did not take" in get_episode(db, 1).error and not holds(db.path, TOKEN)


def improve_with_a_token(db, folder):
    SpecialistRegistry(db.path).add("cards", "Be bold.")
    with scripted_model(lambda asked: "<prompt>Go.</prompt>" if "<prompt>" in str(asked) else STICK) as model:
        access = [
            "--model",
            "tiny",
            "--base-url",
            model.url,
            "--sampling",
            f"mcp_servers={json.dumps(SERVERS)}",
        ]
        rollbook(folder, "run", "blackjack", "--episodes", 2, "--policy", "specialist:cards", *access)
        rollbook(folder, "improve", "--min-entries", 1, "--threshold", 9, "--tasks", 5, *access)
    assert all(request["mcp_servers"] == SERVERS for request in model.requests)


def test_a_trial_sends_it_too_and_its_evidence_does_not_hold_it(db, tmp_path):
    improve_with_a_token(db, tmp_path)
    assert not holds(db.path, TOKEN)


@pytest.fixture
def as_before(monkeypatch, tmp_path):
    """A database that stores what release 0.2.0 did, and keeps old pages. `done()` makes it that release's."""
    with monkeypatch.context() as old:
        old.setattr("rollbook.db.records.credentials.may_hold_credentials", lambda _: False)
        old.setattr("rollbook.backend.formats.reader.mark_cut_prompts", lambda _: False)
        old.setattr("rollbook.db.records.findings.CUT_OFF_REASONS", {"length"})
        connect = Database._connect

        def keeping_old_pages(db):
            connection = connect(db)
            connection.execute("PRAGMA secure_delete = OFF")
            return connection

        old.setattr(Database, "_connect", keeping_old_pages)
        with Database(tmp_path / "rollbook.db") as db:

            def done():
                db.close()
                old.undo()
                # The file already has the later tables, so only the step that is tested is taken again.
                monkeypatch.setattr(schema, "MIGRATIONS", {"0019": "credentials"})
                with closing(sqlite3.connect(db.path)) as connection, connection:
                    connection.execute("UPDATE alembic_version SET version_num = '0018'")
                return db.path

            yield db, done


def conversations(db):
    return [
        [(said.role, said.content, said.tool_calls) for said in each.messages] for each in find_episodes(db)
    ]


def test_an_upgrade_removes_them_from_all_that_is_stored(as_before, tmp_path, caplog):
    db, done = as_before
    with Book(db.path) as book:
        import_all(book, tmp_path, RECORDS)
    improve_with_a_token(db, tmp_path)
    with scripted_model((404, {})) as model:
        access = {"base_url": model.url, "sampling": {"api_key": TOKEN}}
        stopped = play(db, policy="llm:tiny", episodes=1, model=access)
    rollbook(tmp_path, "export", "--format", "rollbook", "--where", "", "--freeze", "all")
    db.change("DELETE FROM dataset_piece WHERE file GLOB 'kept/*'")  # Earlier releases kept no conversations.
    with (
        provider(lambda _: responses_body(text_item("a", "Five."))) as upstream,
        recording(db, upstream.url) as job,
    ):
        job.client.post("/v1/responses", json={"input": [ASK], "mcp_servers": SERVERS})
        job.client.post("/v1/responses", json={"input": [ASK, ANSWER, ASK], "tools": [TOOL]})
        with (
            closing(sqlite3.connect(db.path)) as live,
            closing(sqlite3.connect(tmp_path / "cut.db")) as cut,
        ):
            live.backup(cut)  # As if the recorder had been killed, with its last call in a tail.
            cut.execute("UPDATE alembic_version SET version_num = '0018'")
            cut.commit()
            assert cut.execute("SELECT count(*) FROM episode_tail").fetchone() == (1,)
    said = json.dumps(conversations(db), default=str).replace(TOKEN, "[removed]")
    for path in (done(), tmp_path / "cut.db"):
        assert holds(path, TOKEN)
        with Database(path) as upgraded:
            assert not holds(path, TOKEN)
            assert damage(upgraded) == []
            assert json.dumps(conversations(upgraded), default=str) == said
            assert count_episodes(upgraded, "expired") == 1
            assert get_run(upgraded, stopped.id).plan["model"]["sampling"] == {"api_key": "[removed]"}
            files = {name: b"".join(pieces) for name, pieces in datasets.files(upgraded, "all").items()}
            assert hashlib.sha256(files["train.jsonl"]).hexdigest().encode() in files["README.md"]
    assert "Credential fields were removed" in caplog.text and "authorization_token" in caplog.text


def test_an_upgrade_leaves_none_in_the_pages_of_deleted_episodes(as_before, tmp_path):
    db, done = as_before
    with Book(db.path) as book:
        book.add([{"messages": [ASK, ANSWER], "mcp_servers": SERVERS}] * 200)
    delete_episodes(db, "")
    path = done()
    assert holds(path, TOKEN)
    Database(path).close()
    assert not holds(path, TOKEN)


def test_an_upgrade_notes_the_stored_replies_that_are_now_known_to_be_bad(as_before, tmp_path):
    db, done = as_before
    report = {"role": "user", "content": "All is in order. " * 6000}
    with Book(db.path) as book:
        book.add({"messages": [ASK, ANSWER | {"finish_reason": "repetition"}]})
        book.add([{"messages": [report, ANSWER | {"usage": {"prompt_tokens": n}}]} for n in (2050, 30_000)])
        assert book.count("finding:cut-off") == 0
    with Book(done()) as book:
        assert [episode.id for episode in book.find("finding:cut-off")] == [1]
        assert book.export(tmp_path / "train.jsonl", "id:2,3").rows == 1
