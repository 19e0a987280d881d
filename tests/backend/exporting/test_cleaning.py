"""What an export changes or leaves out when it is asked to clean."""

import json

import pytest

from rollbook import Book
from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.masks import masked_steps
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db import judgements
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import Judgement
from support.agents import agent, calls
from support.chats import MOVE, answer, chat, result, user
from support.exports import store_with_rivals, words, written
from support.templates import needs

EVERY_FORMAT = pytest.mark.parametrize("name", WRITERS.names())


def weights(db, **options):
    rows = Export(db, "", "openai", **options).rows()
    return [
        [said.get("weight", 1) for said in row["messages"] if said["role"] == "assistant"] for row in rows
    ]


@EVERY_FORMAT
def test_every_format_leaves_out_near_copies_overlaps_and_the_excess_of_easy_tasks(db, tmp_path, name):
    asked, said = words(1), words(2)
    store_with_rivals(
        db, ("a", asked, said), ("b", f"{asked} please", f"{said} COPY"), ("c", words(3), "OWN")
    )
    assert "COPY" in written(db, name)[0]
    text, _ = written(db, name, dedupe_near=True)
    # Pairs are written task by task, so either of the two may come first.
    assert text.count(said) == written(db, name)[0].count(said) / 2 and "OWN" in text

    (tmp_path / "eval.csv").write_text(f"question,answer\n{words(3).upper()}?,1\n")
    text, report = written(db, name, unlike=[str(tmp_path / "eval.csv")])
    assert ("COPY" in text, "OWN" in text) == (True, False)
    assert report.excluded.ids["its task overlaps one in eval.csv"] == [5, 6]

    store_with_rivals(db, *(("c", words(3), f"OWN {number}") for number in range(9)))
    assert written(db, name)[0].count("OWN") >= 10
    assert 0 < written(db, name, balance=True)[1].written <= 8


@pytest.mark.parametrize("name", sorted(set(WRITERS.names()) - {"dpo", "ragen", "rollbook"}))
def test_masks_and_definitions_reach_every_format_that_holds_calls(db, tmp_path, name):
    add_episodes(db, [agent(calls("move", x=1), calls("move", "Blocked", failed=True, x=2))])
    label_episodes(db, "good", where="")
    plain, report = written(db, name)
    assert "it calls a tool that has no definition" in report.noted.counts
    (tmp_path / "tools.json").write_text(json.dumps([MOVE.model_dump() | {"description": "DEFINED"}]))
    text, report = written(db, name, tools=str(tmp_path / "tools.json"))
    assert "DEFINED" in text and "no definition" not in str(report.noted.counts)
    plain, masked = (
        list(Export(db, "", name, **needs(name), mask=mask).rows()) for mask in ([], ["failed-calls"])
    )
    assert masked != plain


def test_failed_calls_and_repeats_are_masked_but_not_a_test_that_ran_or_a_step_that_a_reviewer_keeps(db):
    def bash(command, said):
        return calls("bash", said, failed=True, command=command)

    runs = [bash("cd app && pytest -q", "1 failed"), bash("cat test_a.py", "No such file")]
    runs += [bash("pytest", "pytest: command not found"), bash("ls x", "No such file")]
    add_episodes(db, [agent(*runs), agent(*[calls("look")] * 4)])
    judgements.append(db, Judgement(kind="mark", value="keep", step=3, reviewer="r"), ids=[1])
    assert weights(db, mask=["failed-calls"]) == [[1, 0, 0, 1, 1], [1] * 5]
    assert weights(db, mask=["loops"]) == [[1] * 5, [1, 0, 0, 0, 1]]


def test_an_empty_result_does_not_cost_the_row(db):
    add_episodes(db, [chat(user("Go."), answer("", ("move", {"x": 1})), result(""), answer("Done."))])
    for name in ("messages", "openai", "sharegpt", "parquet", "axolotl", "tokens"):
        assert "Done." in written(db, name)[0]


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("tools", "[]", "defines no tool"),
        ("tools", '[{"description": "x"}]', "Give each tool a name"),
        ("unlike", '{"a": "x", "b": "y"}', "needs one column named prompt"),
    ],
)
def test_a_bad_file_is_named_with_the_way_out(db, tmp_path, option, content, message):
    (path := tmp_path / "own.json").write_text(content)
    with pytest.raises(RollbookError, match=f"own.json.*{message}"):
        Export(db, "", **{option: [str(path)] if option == "unlike" else str(path)})


@pytest.mark.parametrize(
    ("command", "said", "has_failed"),
    [
        ("pay", "Error: no such order", True),
        ("pay", '{"error": {"code": 429}}', True),
        ("./a.sh", "Exit code 2\nbad option", True),
        ("cat a", "cat: a: No such file or directory", True),
        ("python a.py", "Traceback (most recent call last):\nKeyError: 1", True),
        ("cat crash.log", "Traceback (most recent call last):\nKeyError: 1", False),
        ("pytest", "Exit code 1\n1 failed", False),
        ("pay", '{"error": null, "last": {"error": "declined"}}', False),
        ("search", "Error handling: a guide", False),
    ],
)
def test_where_nothing_marks_failures_the_start_of_the_result_decides(db, command, said, has_failed):
    add_episodes(db, [agent(calls("bash", said, command=command))])
    [episode] = find_episodes(db)
    episode.messages[2].failed = None
    assert bool(masked_steps(episode, ["failed-calls"])) == has_failed


def test_tasks_that_differ_in_a_number_are_no_near_copies_but_those_that_differ_in_an_id_are(db):
    endings = ("below 31", "below 32", "below 32 for 0123abcd4567", "below 32 for 89abcdef0123")
    add_episodes(db, [chat(user(f"{words(1)} {ending}"), answer(words(2))) for ending in endings])
    assert written(db, dedupe_near=True)[1].excluded.ids == {"a near-copy of an earlier episode": [3, 4]}


def test_a_good_episode_is_no_near_copy_of_a_bad_one(db):
    add_episodes(db, [chat(user(words(1)), answer(f"{words(2)} {ending}")) for ending in ("no", "yes")])
    for label, episode_id in (("bad", 1), ("good", 2)):
        label_episodes(db, label, ids=[episode_id])
    assert written(db, "kto", dedupe_near=True)[1].written == 2


INSTRUCTION = words("instruction", 60)


def asked_and_answered(*tries):
    return [chat(user(prompt), answer(said)) for prompt, said in tries]


@pytest.mark.parametrize("said", ["positive", words("the same long answer")])
@pytest.mark.parametrize("length", [1, 5])
def test_an_instruction_that_most_rows_share_makes_no_near_copy(db, length, said):
    add_episodes(db, asked_and_answered(*((f"{INSTRUCTION} {words(n, length)}", said) for n in range(6))))
    assert written(db, dedupe_near=True)[1].written == 6


def test_two_tasks_of_one_template_with_the_same_label_are_no_near_copies(db):
    add_episodes(db, asked_and_answered(*((f"{INSTRUCTION} {words(n, 4)}", "positive") for n in range(2))))
    assert written(db, dedupe_near=True)[1].written == 2


def test_a_copy_is_found_among_the_tasks_of_a_long_template(db):
    tasks = [(f"{INSTRUCTION} {words(n, 8)}", "positive") for n in range(30)]
    add_episodes(db, asked_and_answered(*tasks, (f"{tasks[20][0]} please", "positive"), tasks[25]))
    assert written(db, dedupe_near=True)[1].excluded.ids == {"a near-copy of an earlier episode": [31, 32]}


def test_rows_that_are_all_copies_of_one_are_no_template(db):
    typos = [INSTRUCTION.replace(word, word[:-1] + "é!", 1) for word in INSTRUCTION.split()[:50:10]]
    add_episodes(db, asked_and_answered(*((prompt, words(2)) for prompt in typos)))
    assert written(db, dedupe_near=True)[1].written == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Która łódź płynie najszybciej wzdłuż Wisły?", "Ktora lodz plynie najszybciej wzdluz Wisly?"),
        ("Où êtes-vous allés cet été, après Noël?", "Ou etes-vous alles cet ete, apres Noel?"),
        ("Đường nào dài nhất ở Việt Nam?", "Duong nao dai nhat o Viet Nam?"),
    ],
)
def test_accents_hide_no_overlap_and_no_copy(db, tmp_path, one, other):
    add_episodes(db, asked_and_answered((one, "That one."), (other, "That one."), (words(1), "No.")))
    for question in (one, other):
        (tmp_path / "eval.jsonl").write_text(json.dumps({"question": question}))
        assert written(db, unlike=[tmp_path / "eval.jsonl"])[1].left_out == {
            "its task overlaps one in eval.jsonl": 2
        }
    assert written(db, dedupe_near=True)[1].written == 2


def test_an_instruction_that_most_rows_share_is_no_overlap_with_a_small_evaluation(db, tmp_path):
    prompts = [f"{INSTRUCTION} {words(n, 6)}" for n in range(6)]
    add_episodes(db, asked_and_answered(*((prompt, "positive") for prompt in prompts)))
    (tmp_path / "eval.jsonl").write_text(json.dumps({"question": prompts[3]}))
    assert list(written(db, unlike=[tmp_path / "eval.jsonl"])[1].excluded.ids.values()) == [[4]]


@pytest.mark.parametrize(
    ("file", "options", "rows"),
    [
        ("near-template", {"dedupe_near": True}, 6),
        ("unlike-accents", {"unlike": "unlike-accents.eval.jsonl"}, 1),
    ],
)
def test_the_reported_files_keep_the_right_rows(db, samples, monkeypatch, file, options, rows):
    monkeypatch.chdir(samples / "reports")
    with Book(db.path) as book:
        book.import_file(f"{file}.jsonl")
    assert written(db, **options)[1].rows == rows
