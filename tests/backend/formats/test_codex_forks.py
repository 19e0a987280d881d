"""A fork's turns from its parent are context, whichever way Codex wrote them."""

import shutil

import pytest

from rollbook import Book
from rollbook.db.episodes.queries import find_episodes
from support.records.coding_agents import codex, item, said, tokens
from support.tools import read_jsonl, rollbook

PARENT = [("Name a fish.", "Cod."), ("Name a bird.", "Wren.")]
OWN = [("Name a tree.", "Elm."), ("Name a moss.", "Peat.")]
FORKED = ["Name a fish.", "[Cod.]", "Name a tree.", "Elm.", "Name a moss.", "Peat."]


def ordered_id(number):
    return f"0190aaaa-{number:04x}-7000-8000-000000000000"


def turns(pairs, ids=(None, None)):
    return [
        line
        for (question, answer), turn in zip(pairs, ids, strict=False)
        for line in (codex("turn_context", turn_id=turn), item("user", question), item("assistant", answer))
    ]


def at(second, lines):
    return [line | {"timestamp": f"2026-05-01T10:00:{second:06.3f}Z"} for line in lines]


def numbered(lines, start=0):
    return [line | {"ordinal": number} for number, line in enumerate(lines, start)]


def texts(episode):
    return [f"[{each.content}]" if each.masked else each.content for each in episode.messages]


def fork(own=OWN, **header):
    return [codex("session_meta", id="b", forked_from_id="z", **header), *turns(PARENT[:1]), *turns(own)]


ORIGINAL = [codex("session_meta", id="z"), *turns(PARENT)]
BY_THEMSELVES = {
    "ordinals": lambda own: numbered(fork(own, subagent_history_start_ordinal=4)),
    "times": lambda own: [*at(0, fork([])[:1]), *at(0.01, fork([])[1:]), *at(9, turns(own))],
    "ids": lambda own: [
        codex("session_meta", id=ordered_id(5), forked_from_id="z"),
        *turns(PARENT[:1], [ordered_id(2)]),
        *turns(own, [ordered_id(6), ordered_id(7)]),
    ],
}


@pytest.mark.parametrize("own", [OWN, []])
@pytest.mark.parametrize("sign", BY_THEMSELVES)
def test_a_copy_is_context_when_its_parent_is_imported_later(import_logs, sign, own):
    import_logs({"fork.jsonl": BY_THEMSELVES[sign](own)})
    _, [forked, parent] = import_logs({"parent.jsonl": ORIGINAL})
    assert texts(forked) == FORKED[: 2 + 2 * len(own)]
    assert texts(parent) == ["Name a fish.", "Cod.", "Name a bird.", "Wren."]


def test_a_copy_with_no_other_sign_is_known_by_its_parents_file_in_any_folder(import_logs):
    summary, [forked, parent] = import_logs({"a/fork.jsonl": fork(), "b/parent.jsonl": ORIGINAL})
    assert (texts(forked), forked.parent, summary.remarks()) == (FORKED, parent.id, [])


def test_with_no_sign_and_no_parent_only_the_last_turn_is_trained_on_and_the_guess_is_named(import_logs):
    summary, [forked] = import_logs({"fork.jsonl": at(0, fork())})
    assert [each.content for each in forked.messages if each.masked] == ["Cod.", "Elm."]
    assert "which is a guess" in " ".join(summary.readings() + summary.remarks())


def test_a_compaction_in_the_copy_gives_no_episode_of_its_own(import_logs):
    copy = [*fork([]), codex("compacted", replacement_history=[said("user", "So far: cod.")])]
    _, [forked] = import_logs({"fork.jsonl": [*at(0, copy), *at(9, turns(OWN[:1]))]})
    assert texts(forked) == ["So far: cod.", "Name a tree.", "Elm."]


def referring(thread, parent, end, own):
    base = {"thread_id": parent, "end_ordinal_exclusive": end}
    return numbered([codex("session_meta", id=thread, forked_from_id=parent, history_base=base), *own], end)


def test_a_fork_that_refers_to_its_history_gets_it_from_its_ancestors_files(import_logs):
    files = {
        "1.jsonl": numbered([*ORIGINAL[:4], tokens(10, 2), *ORIGINAL[4:]]),
        "2.jsonl": referring("b", "z", 5, [*turns(OWN[:1]), tokens(30, 5)]),
        "3.jsonl": referring("c", "b", 10, turns(OWN[1:])),
    }
    summary, [_, child, grandchild] = import_logs(files)
    assert (texts(child), child.usage.prompt_tokens, summary.incomplete) == (FORKED[:4], 20, {})
    assert texts(grandchild) == [text.replace("Elm.", "[Elm.]") for text in FORKED]


@pytest.mark.parametrize("parent", ["z", "b"])
def test_a_fork_whose_history_is_not_at_hand_is_incomplete(import_logs, parent):
    summary, _ = import_logs({"fork.jsonl": referring("b", parent, 4, turns(OWN))})
    assert summary.incomplete == {"the turns before the fork, which are in its parent's file": 1}


@pytest.mark.parametrize("way", ["folder", "zip", "beside", "apart"])
def test_the_sample_fork_trains_each_reply_once(samples, db, tmp_path, way):
    folder = samples / "reports/codex-fork"
    files = [folder / "rollout-child.jsonl", folder / "rollout-parent.jsonl"]
    with Book(db.path) as book:
        if way in ("folder", "zip"):
            book.import_file(
                folder if way == "folder" else shutil.make_archive(tmp_path / "a", "zip", folder)
            )
        for file in files if way in ("beside", "apart") else ():
            book.import_file(file if way == "beside" else shutil.copy(file, tmp_path / "alone.jsonl"))
    assert len(list(find_episodes(db))) == 2
    rollbook(
        tmp_path, "export", "--db", db.path, "--where", "", "--format", "prompt-completion", "-o", "o.jsonl"
    )
    trained = [row["completion"][0]["content"] for row in read_jsonl(tmp_path / "o.jsonl")]
    assert sorted(trained) == ["Dill.", "Pear.", "Pecan."]
