import pytest

from rollbook.backend.importing.file_kinds import kind_of
from support.chats import turns
from support.task_files import as_jsonl, as_parquet

QUESTION = {"question": "What is 2 + 2?", "answer": "4"}


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.csv", b"question,answer\nWho?,Nobody\n", "tasks"),
        ("a.csv", b"\xef\xbb\xbfQuestion;Answer\r\nWho?;Nobody\r\n", "tasks"),
        ("a.parquet", as_parquet([QUESTION]), "tasks"),
        ("a.jsonl", as_jsonl([{"prompt": "Write a poem."}]), "tasks"),
        ("a.jsonl", as_jsonl([{"messages": turns("Who?"), "answer": "Nobody"}]), "tasks"),
        ("a.jsonl", as_jsonl([{"messages": turns("Who?", "Nobody.")}]), "logs"),
        ("a.jsonl", as_jsonl([QUESTION | {"response": "5"}]), "logs"),
        ("a.jsonl", as_jsonl([QUESTION | {"model": "tiny", "reward": 1}]), "logs"),
        ("a.csv", b"first,second\nWho?,Nobody\n", "either"),
        ("a.csv", "question,answer\nCafé?,Oui\n".encode("cp1252"), "either"),
        ("a.bin", bytes(range(256)), "logs"),
        ("tools.py", b"def add(a, b): ...", "tools"),
        ("mcp.json", b'{"mcpServers": {}}', "tools"),
        ("openenv.yaml", b"name: mine", "server"),
    ],
)
def test_a_file_is_known_by_what_it_holds(name, content, kind):
    assert kind_of(content, name) == kind
