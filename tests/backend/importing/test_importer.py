import contextlib
import gzip
import io
import json
import shutil
import signal
import subprocess
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.importing import importer
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.backend.review import compare, labels
from rollbook.backend.review.replay import replay
from rollbook.db.database import Database
from rollbook.db.derived.matches import arenas
from rollbook.db.episodes import deletion
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from rollbook.db.statistics import tallies
from support.chats import MOVE, answer, chat, result, user
from support.tools import ROLLBOOK, play, rollbook, wait_until


def row(text, **more):
    return {
        "messages": [{"role": "user", "content": "q\u2028"}, {"role": "assistant", "content": text}],
        **more,
    }


def lines(*rows):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows).encode()


def take(db, data, **options):
    path = db.path.with_name("input")
    path.write_bytes(data)
    return import_records(db, Scan(path, **options))


def stored_rows(db):
    with db.read() as connection:
        return connection.exec_driver_sql("SELECT count(*) FROM episode").scalar()


@pytest.mark.parametrize(
    ("name", "episodes", "matches"),
    [
        ("duel/training_history.json", 0, 30),
        ("pairwise/crowd-comparisons.csv", 0, 8931),
        ("chat/toy_chat_fine_tuning.jsonl", 5, 0),
        ("chat/drone_training.jsonl", 103, 0),
        ("chat/v1_sft_demo.jsonl", 500, 0),
        ("chat/glaive_toolcall_en_demo.json", 300, 0),
        ("chat/dpo_zh_demo.json", 600, 0),
        ("atif/openhands.trajectory.json", 1, 0),
        ("atif/trajectory.json", 1, 0),
        ("atif/trajectory.cont-1.json", 1, 0),
        ("inspect/browser.json", 1, 0),
        ("inspect/popularity.json", 3, 0),
        ("inspect/log_streaming.eval", 4, 0),
        ("verifiers/wordle.jsonl", 15, 0),
        ("verifiers/math_python.jsonl", 15, 0),
        ("agents/pydicom__pydicom-1458.traj", 1, 0),
        ("agents/tau-bench-results.json", 10, 0),
    ],
)
def test_a_real_file_gives_its_count_and_exports_its_text_and_calls(db, samples, name, episodes, matches):
    summary = take(db, (samples / name).read_bytes())
    assert (summary.episodes, count_episodes(db), summary.matches) == (episodes, episodes, matches)
    assert import_records(db, Scan(samples / name)).run is None
    stored = list(find_episodes(db, ""))
    assert [each.status for each in stored if not each.steps] == ["error"] * (5 if "tau" in name else 0)
    calls = [call for each in stored for said in each.messages for call in said.tool_calls]
    assert all(isinstance(call.arguments, dict) for call in calls)
    if episodes:
        # Copied context comes first there, and `messages` has no way to mask it.
        job = Export(db, "", "prompt-completion" if "cont-1" in name else "messages")
        for unit in {unit.episodes[0].id: unit for unit in job.selection.units()}.values():
            data, source = unit.row.data, unit.episodes[0].messages
            written = data.get("messages") or data["prompt"] + data["completion"]
            assert len(written) == unit.episodes[0].steps[-1].message + 1
            assert [(m["content"], len(m.get("tool_calls", []))) for m in written] == [
                (m.content, len(m.tool_calls)) for m in source[: len(written)]
            ]
        assert list(job.report.left_out.values()) == (
            [5] if "tau" in name else [300] if "dpo" in name else []
        )


def test_real_files_give_their_elo_their_pairs_and_their_refusal(db, samples):
    history = json.loads((samples / "duel/training_history.json").read_text())
    for part in (history[:10], history):
        take(db, json.dumps(part, indent=2).encode())
    points = [round(p.elo, 1) for p in arenas.elo_history(db, "duel-history") if p.player == "solver"]
    assert points == [each["solver_elo"] for each in history]
    take(db, (samples / "chat/dpo_zh_demo.json").read_bytes())
    assert len(list(Export(db, "", "dpo").rows())) == 300
    with pytest.raises(RollbookError, match=r"fields loss, grad_norm.*Rollbook reads: rollbook, atif"):
        import_records(db, Scan(samples / "refuse/training_history.json"))
    assert import_records(db, Scan(samples / "convert/run")).formats == {"rl-run": 2}
    assert count_episodes(db, "env:blackjack step:499712") > 30


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("varied") / "a.db") as db:
        play(db, episodes=6, attempts=2)
        play(db, "code-duel", episodes=1)
        both = answer("", ("move", {"x": 1}), ("move", {"x": 2}), reasoning="hm")
        add_episodes(
            db,
            [
                chat(
                    user("go"),
                    both,
                    result("1"),
                    result("2", 1),
                    answer(" é\u2028", reasoning="so"),
                    tools=[MOVE],
                ),
                chat(
                    user("1"), answer("a"), user("2"), answer("no", masked=True), user("again"), answer("b")
                ),
                get_episode(db, 1).model_copy(
                    update={"run": None, "run_index": None, "parent": 1, "fork_step": 0}
                ),
            ],
        )
        labels.label_episodes(db, "good", where="return>0", note="won")
        labels.label_episodes(db, "bad", where="return<0")
        undo_batch(db, labels.label_episodes(db, "unsure", ids=[2]).batch)
        labels.record(db, Judgement(kind="mark", value="skip", step=0, reviewer="r"), ids=[3])
        compare.pick(db, 5, 6, 0, "r", "pick")
        yield db


# Token ids mean nothing without their model.
@pytest.mark.parametrize("name", [name for name in WRITERS.names() if name != "tokens"])
def test_every_export_can_be_imported_and_four_come_back_byte_for_byte(varied, db, tmp_path, name):
    play(db, episodes=3)
    report = Export(varied, "", name).write(tmp_path / "first")
    summary = import_records(db, Scan(tmp_path / "first"))
    assert summary.episodes == report.rows * (2 if name == "dpo" else 1)
    if name in ("messages", "openai", "sharegpt", "rollbook"):
        Export(db, f"run:{summary.run}", name).write(tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
    if name == "rollbook":
        assert [fork.parent for fork in find_episodes(db, "has:parent")] == [4]
        assert "code-duel/difficulty-1" in leaderboards(db)


def test_repeats_are_data_and_a_grown_file_adds_only_what_is_new(db):
    assert take(db, lines(row("a"), row("a"), row("b"))).episodes == 3
    grown = take(db, lines(row("a"), row("a"), row("b"), row("a"), row("c")))
    assert (grown.episodes, grown.known) == (2, 3)
    deletion.delete_run(db, 1)
    assert take(db, lines(row("a"), row("b"))).episodes == 2


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip(),
        lambda data: data.decode().encode("utf-16"),
        lambda data: json.dumps([json.loads(line) for line in data.split(b"\n")[:-1]], indent=2).encode(),
        gzip.compress,
    ],
)
def test_a_file_saved_another_way_is_the_same_file(db, save):
    clean = lines(row("a", score=float("nan")), row("b"))
    take(db, clean)
    assert (take(db, save(clean)).known, count_episodes(db)) == (2, 2)


def test_older_and_looser_shapes_keep_their_calls_reasoning_and_fields(db):
    messages = [
        {
            "Role": "USER",
            "Content": [
                {"type": "text", "text": "look"},
                {"type": "image_url", "image_url": {"url": "https://example.com/x"}},
            ],
        },
        {"role": "Assistant", "content": None, "function_call": {"name": "f", "arguments": '{"x": 1}'}},
        {"role": "function", "name": "f", "content": 3},
        {"role": "assistant", "content": "hmm</think>4"},
    ]
    take(db, lines({"messages": messages, "functions": [{"name": "f", "strict": True}], "source": "mine"}))
    episode = get_episode(db, 1)
    asked, called, told, said = episode.messages
    assert (asked.content, called.tool_calls[0].arguments) == ("look", {"x": 1})
    assert [(image.url, image.at) for image in asked.images] == [("https://example.com/x", 4)]
    assert (told.content, told.tool_call_id) == ("3", called.tool_calls[0].id)
    assert (said.reasoning, said.content, episode.total_reward) == ("hmm", "4", None)
    assert (episode.meta, episode.tools[0].strict) == ({"source": "mine"}, True)


def test_pairwise_results_and_specialist_memory(db):
    take(db, b"Results\n\nModel_A;Model_B;Winner\nx1;y1;model_b\nx1;y1;tie\ny1;x1;y1\n")
    assert leaderboards(db)["pairwise"][0].against == {"x1": (2.5, 3)}
    take(
        db,
        json.dumps(
            {"coder": [{"specialist_id": "coder", "task": "t", "output": "o", "reward": 0.5}]}
        ).encode(),
    )
    assert count_episodes(db, "policy:specialist:coder return:0.5") == 1
    deletion.delete_run(db, 1)
    assert leaderboards(db) == {}


def test_a_bad_line_names_itself_and_takes_back_the_batches_before_it(db, monkeypatch):
    monkeypatch.setattr(importer, "BATCH_RECORDS", 2)
    data = lines(*(row(str(n)) for n in range(5)), {"messages": [{"role": "wizard"}]}) + b'{"messages": [{"ro'
    with pytest.raises(RollbookError, match=r"input, line 6: message 1 .*'wizard'.*--skip-bad"):
        take(db, data)
    assert (stored_rows(db), recent_runs(db), tallies.by_policy(db)) == (0, [], {})
    summary = take(db, data, skip_bad=True)
    assert (summary.episodes, [fault.split(":")[0][-6:] for fault in summary.faults]) == (
        5,
        ["line 6", "line 7"],
    )


def test_a_folder_and_its_zip_count_the_files_that_they_pass_over(db, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.txt").write_bytes(lines(row("a")))
    (tmp_path / "logs/metrics.json").write_text('{"loss": 1}')
    done = rollbook(
        tmp_path, "import", "logs", shutil.make_archive(tmp_path / "logs", "zip", tmp_path / "logs")
    )
    assert zipfile.is_zipfile(tmp_path / "logs.zip")
    assert (done.stderr.count("metrics.json"), count_episodes(db)) == (2, 1)
    assert "imported 1 episode (messages) as run 1" in done.stdout


def test_an_import_is_hidden_until_it_ends_and_a_killed_one_leaves_nothing(db, tmp_path):
    (tmp_path / "big.jsonl").write_bytes(lines(*(row(str(n), reward=1) for n in range(60_000))))
    with subprocess.Popen([*ROLLBOOK, "import", "big.jsonl", "--db", db.path], cwd=tmp_path) as process:
        wait_until(lambda: stored_rows(db))
        process.kill()
    assert (count_episodes(db), count_episodes(db, "q"), recent_runs(db), tallies.by_policy(db)) == (
        0,
        0,
        [],
        {},
    )
    assert take(db, lines(row("0", reward=1))).episodes == stored_rows(db) == 1


def places(value, path=()):
    yield path
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from places(item, (*path, key))


@settings(max_examples=250)
@given(
    st.sampled_from([name for name in WRITERS.names() if name not in ("parquet", "tokens")]),
    st.randoms(use_true_random=False),
)
def test_a_damaged_file_is_imported_whole_or_refused_clearly(varied, db, name, chance):
    rows = list(Export(varied, "", name).rows())[-3:]
    for each in rows:
        each["nonce"] = chance.random()
    *path, last = chance.choice(list(places(rows[-1]))[1:])
    holder = rows[-1]
    for key in path:
        holder = holder[key]
    holder[last] = chance.choice([None, 7, "x", [], {}, [7], {"a": 1}, 1e999, True, 2**70])
    data = bytearray(lines(*rows))
    if chance.random() < 0.3:
        data[chance.randrange(len(data))] = chance.randrange(256)
    before = stored_rows(db)
    added = 0
    with contextlib.suppress(RollbookError):
        added = take(db, bytes(data)).episodes
    assert stored_rows(db) == count_episodes(db) == before + added
    for episode in list(find_episodes(db, ""))[before:]:
        assert replay(db, episode.id)


def test_a_reward_written_as_text_counts_and_any_other_is_kept_as_metadata(db):
    take(db, lines(*(row("a", reward=reward) for reward in ("0.5", "n/a", {"style": 1}))))
    found = [(episode.total_reward, episode.meta["reward"]) for episode in find_episodes(db)]
    assert found == [(0.5, "0.5"), (None, "n/a"), (None, {"style": 1})]


def test_an_inspect_archives_own_lists_are_not_called_unknown(db, samples):
    assert import_records(db, Scan(samples / "inspect/log_streaming.eval")).other_files == []


def test_a_conversation_with_no_messages_is_given_no_prompt(db):
    add_episodes(db, [chat(final_observation=None, status="error")])
    assert replay(db, 1)["messages"] == []


def test_a_file_that_is_cut_off_in_its_only_record_says_so_when_bad_records_are_skipped(db):
    whole = json.dumps({"trajectory": [], "history": [{"role": "user", "content": "Fix it."}]}, indent=2)
    with pytest.raises(
        RollbookError, match=r"a\.traj holds no record that can be read.*a\.traj, line.*cut off"
    ):
        import_records(db, Scan(io.BytesIO(whole[:-30].encode()), "a.traj", skip_bad=True))


def test_ctrl_c_says_that_nothing_was_stored_and_takes_no_further_path(db, tmp_path, monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return set()

    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(json.dumps({"prompt": name, "completion": "Yes"}))
    monkeypatch.setattr(importer, "already_imported", interrupted)
    said = rollbook(tmp_path, "import", "a.jsonl", "b.jsonl", code=1).stderr
    assert (said, count_episodes(db)) == (
        "The import of a.jsonl was stopped, and nothing of it was stored.\n",
        0,
    )
