"""Each small sample that 0.1.0 got wrong gives its listed result."""

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.statistics import tallies
from support.tools import rollbook


def rows(db, format="messages"):
    return list(Export(db, "", format).rows())


def turns(episode):
    return [message.content for message in episode.messages]


def pair_of(db):
    [row] = rows(db, "dpo")
    assert len(rows(db)) == 1
    return [message["content"] for key in ("prompt", "chosen", "rejected") for message in row[key]]


CASES = {
    "loss-mask.jsonl": (lambda db, found: [each.messages[1].masked for each in found], [True] * 3),
    "system-beside.jsonl": (lambda db, found: rows(db)[0]["messages"][0]["role"], "system"),
    "system-beside-pair.jsonl": (
        lambda db, found: pair_of(db),
        ["Answer in French.", "Greet me.", "Salut.", "Hi."],
    ),
    "call-args.jsonl": (lambda db, found: found[0].messages[1].tool_calls[0].arguments, {"city": "Oslo"}),
    "literal-think.jsonl": (lambda db, found: turns(found[0])[1][:16], "Use `text.split("),
    "failed-call.jsonl": (lambda db, found: found[0].messages[2].failed, True),
    "image-part.jsonl": (lambda db, found: rows(db)[0]["images"][0][:15], "data:image/png;"),
    "image-column.jsonl": (lambda db, found: [len(row["images"]) for row in rows(db)], [1]),
    "thinking-chunks.jsonl": (lambda db, found: found[0].messages[1].reasoning, "two and two"),
    "number-labels.jsonl": (lambda db, found: [each.label for each in found], ["good", "bad"]),
    "tag-calls.jsonl": (
        lambda db, found: (len(found[0].tools), found[0].messages[2].tool_calls[0].name, turns(found[0])[3]),
        (1, "clock", "09:00"),
    ),
    "rejected-response.jsonl": (lambda db, found: pair_of(db), ["Greet me.", "Hello.", "Go away."]),
    "parts.jsonl": (lambda db, found: turns(found[0]), ["2+2?", "4"]),
    "transcript-pair.jsonl": (
        lambda db, found: pair_of(db),
        ["Name a fruit.", "Pear.", "Another?", "Plum.", "Brick."],
    ),
    "string-pair.jsonl": (lambda db, found: pair_of(db), ["Roll a die.", "Four.", "Nine."]),
    "instruction-pair.jsonl": (
        lambda db, found: pair_of(db),
        ["Translate into French.\ncat", "chat", "chien"],
    ),
    "task-ids.jsonl": (
        lambda db, found: [
            len({getattr(each, key) for each in found}) for key in ("task", "family", "policy")
        ],
        [10, 10, 2],
    ),
    "grpo.jsonl": (
        lambda db, found: (
            [(e.train_step, len(e.scores), e.total_reward) for e in found],
            len(rows(db, "dpo")),
        ),
        ([(10, 2, 1.5), (10, 2, 0.5)], 1),
    ),
    "verl.jsonl": (lambda db, found: [(each.total_reward, each.train_step) for each in found], [(1, 3)]),
    "bare-messages.json": (lambda db, found: [len(each.steps) for each in found], [2]),
    "table.csv": (lambda db, found: [each.total_reward for each in found], [0.5, 1]),
    "long-integer.jsonl": (
        lambda db, found: repr(found[0].messages[1].tool_calls[0].arguments),
        "{'post_id': 1790123456789012345, 'zoom': 1.0}",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_odd_sample_gives_its_listed_result(db, samples, name):
    import_records(db, Scan(samples / "odd" / name))
    look, expected = CASES[name]
    assert look(db, list(find_episodes(db, ""))) == expected


def test_huge_rewards_leave_no_trace_once_deleted(db, samples, tmp_path):
    rollbook(tmp_path, "import", samples / "odd/huge-reward.jsonl")
    rollbook(tmp_path, "ratings")
    rollbook(tmp_path, "delete", "--where", "id:5,6", "--yes")
    assert tallies.by_policy(db)["chat", "imported"].mean == 0.5


@pytest.mark.parametrize(
    ("name", "episodes", "labels"),
    [
        ("alpaca_en_demo.json", 999, {}),
        ("kto_en_demo.json", 300, {"good": 150, "bad": 150}),
        ("v1_dpo_demo.jsonl", 20, {}),
    ],
)
def test_a_public_chat_file_gives_its_count_with_no_warning(db, samples, name, episodes, labels):
    summary = import_records(db, Scan(samples / "chat" / name))
    assert (summary.episodes, summary.labels, summary.remarks()) == (episodes, labels, [])
