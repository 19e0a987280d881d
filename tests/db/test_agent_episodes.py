"""What an agent's episode holds beyond steps and text: images, calls, scores, usage and Rollbook's own facts."""

import base64
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook import Book, Image, Message, PolicySpec, RollbookError, Score, Step, Usage
from rollbook.db.database import Database
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import get_episode, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import StorageError
from rollbook.db.library import specialists
from rollbook.db.upkeep.integrity import damage
from support.chats import answer, chat, result, user
from support.tools import make_episode, play, read_jsonl

PIXELS = random.Random(0).randbytes(50_000)
PICTURE = "data:image/png;base64," + base64.b64encode(PIXELS).decode()


def ids(db, where):
    return sorted(row["id"] for row in summaries(db, where))


def ask(db, sql):
    with db.read() as connection:
        return connection.exec_driver_sql(sql).scalar()


def logged(*messages, **fields):
    """As an import makes it: with no observations."""
    episode = chat(*messages, **fields)
    for step in episode.steps:
        step.observation = None
    return episode


def with_everything():
    call = answer("", ("look", {}), provider_state={"signature": "c2ln"})
    call.tool_calls[0].provider_state = {"thought_signature": "dGhvdWdodA=="}
    shown = Message(role="user", content="What is this?", images=[Image(url=PICTURE, at=5)])
    return logged(
        *(shown, call, result("No camera.").model_copy(update={"failed": True}), answer("A cat.")),
        scores={
            "judge": Score(value=None, explanation="HTTP 500"),
            "right": Score(value=0.1, scorer="exact"),
        },
        reference={"animal": "cat"},
        usage=Usage(prompt_tokens=7, completion_tokens=2, started_at=1.5, ended_at=4, outside_id="session-1"),
        branch="subagent",
    )


def test_every_part_survives_storage_and_the_lossless_format(db, tmp_path):
    given = with_everything()
    add_episodes(db, [given])
    stored = get_episode(db, 1)
    assert stored == given.model_copy(update={"id": 1, "task_key": stored.task_key})
    with Book(db.path) as book, Book(tmp_path / "other.db") as other:
        book.export(tmp_path / "first.jsonl", "", format="rollbook")
        other.import_file(tmp_path / "first.jsonl")
        other.export(tmp_path / "second.jsonl", "", format="rollbook")
        assert other.get(1).messages == given.messages
    assert read_jsonl(tmp_path / "first.jsonl")[0]["rollbook"] == 3
    assert (tmp_path / "first.jsonl").read_bytes() == (tmp_path / "second.jsonl").read_bytes()


def test_a_format_without_images_leaves_their_episode_out_by_name(db, tmp_path):
    add_episodes(db, [with_everything()])
    with Book(db.path) as book, pytest.raises(RollbookError, match="1: it has images"):
        book.export(tmp_path / "rows.jsonl", "", format="ragen")


def test_an_image_is_stored_once_and_goes_with_its_last_episode(db):
    add_episodes(db, [with_everything(), make_episode({"frame": PICTURE}, {"frame": PICTURE})])
    assert ask(db, "SELECT sum(length(data)) FROM image") == len(PIXELS)
    assert ask(db, "SELECT sum(length(body)) FROM episode_body") < 2000
    assert ids(db, "base64") == []
    delete_episodes(db, "id:1")
    assert get_episode(db, 2).steps[1].observation == {"frame": PICTURE}
    delete_episodes(db, "id:2")
    assert [ask(db, f"SELECT count(*) FROM {t}") for t in ("image", "episode_image", "call", "score")] == [
        0
    ] * 4


def test_an_episode_that_has_lost_its_image_is_damaged(db):
    add_episodes(db, [with_everything()])
    with db.write() as connection:
        connection.exec_driver_sql("DELETE FROM image")
    assert damage(db) == ["images that are gone: 1"]
    with pytest.raises(StorageError, match="Episode 1 is damaged"):
        get_episode(db, 1)


def test_any_text_that_looks_like_a_data_url_comes_back_as_it_was(tmp_path):
    pieces = st.sampled_from(
        ["data:image/png;base64,", "AAAA", "AB==", "QQ==", "=", "A" * 24, "\n", '"', "é"]
    )
    with Database(tmp_path / "urls.db") as db:

        @given(st.lists(pieces, max_size=8).map("".join))
        def check(text):
            [stored] = add_episodes(db, [make_episode({"seen": text})])
            assert get_episode(db, stored).steps[0].observation == {"seen": text}

        check()


@pytest.mark.parametrize("words", [20_000, 400_000])
def test_a_tool_result_is_stored_and_indexed_once(tmp_path, words):
    chance = random.Random(1)
    text = " ".join(f"w{chance.randrange(10**4)}" for _ in range(words))
    turns = user("Read it."), answer("", ("read", {})), result(text), answer("Done.")
    sizes = []
    for seen in ({"result": "short"}, {"result": {"content": [{"text": text}], "data": text}}):
        with Database(tmp_path / f"{len(sizes)}.db") as db:
            add_episodes(db, [chat(*turns, seen=seen)])
            assert get_episode(db, 1).steps[0].observation == seen
            parts = ("length(body)) FROM episode_body", "length(block)) FROM episode_text_data")
            sizes.append([ask(db, f"SELECT sum({part}") for part in parts])
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)


def test_calls_are_found_by_their_tool_and_by_failure(db):
    worked, broke = {"result": "fine"}, {"result": {"is_error": True}}
    steps = [
        Step(observation=seen, action={"tool_name": name}) for seen, name in (({}, "ls"), (worked, "rm"))
    ]
    unread = answer("", ("cat", {}), masked=True)
    add_episodes(
        db,
        [
            with_everything(),
            make_episode(steps=steps, final_observation=broke),
            logged(user("Go."), unread, result("Unreadable."), answer("", ("ls", {})), result("fine")),
        ],
    )
    assert [ids(db, f"tool:{name}") for name in ("ls", "l*", "cat", "look,rm")] == [
        [2, 3],
        [1, 2, 3],
        [],
        [1, 2],
    ]
    assert [ids(db, f"failed-tool:{name}") for name in ("*", "ls", "rm")] == [[1, 2], [], [2]]
    assert ids(db, "-tool:ls") == ids(db, "branch:subagent") == [1]


def test_scores_are_listed_and_filtered_by_name(db):
    add_episodes(db, [with_everything(), make_episode({}, scores={"a.B": Score(value=-2)}), make_episode({})])
    assert [row["scores"] for row in summaries(db)] == [{}, {"a.B": -2}, {"judge": None, "right": 0.1}]
    filters = ("score.right:0.1", "score.right>0.1", "score.a.B<0", "score.judge:0", "score.right:none")
    assert [ids(db, where) for where in filters] == [[1], [], [2], [], [2, 3]]


def test_a_users_metadata_sets_none_of_rollbooks_own_facts(db, tmp_path):
    meta = {"fault": "answer", "trial": 3, "arena": "mine", "winner": "left"}
    player = PolicySpec(name="specialist:cards", version="v1")
    add_episodes(db, [make_episode({}, policy_spec=player, status="error", error="Broke.", meta=meta)])
    assert (ids(db, "fault:answer"), ids(db, "meta.fault:answer")) == ([], [1])
    cards = specialists.Specialist("cards", "", "", 1, "")
    assert [episode.id for episode in specialists.recent_episodes(db, cards, 10)] == [1]
    with Book(db.path) as book, Book(tmp_path / "other.db") as other:
        book.export(tmp_path / "all.jsonl", "", format="rollbook")
        other.import_file(tmp_path / "all.jsonl")
        assert (other.get(1).fault, other.get(1).trial) == (None, None)


def test_a_played_duel_keeps_its_facts_out_of_meta_and_through_an_export(db, tmp_path):
    play(db, "code-duel", episodes=1)
    played = get_episode(db, 1)
    assert played.meta.keys().isdisjoint({"arena", "winner"})
    with Book(db.path) as book, Book(tmp_path / "other.db") as other:
        book.export(tmp_path / "duel.jsonl", "", format="rollbook")
        other.import_file(tmp_path / "duel.jsonl")
        assert other.get(1).arena == played.arena is not None


def test_an_episode_that_was_imported_from_version_1_is_known_in_version_2(db, tmp_path):
    facts = {"fault": "answer"}
    add_episodes(db, [make_episode({}, status="error", error="Broke.", meta=facts, **facts)])
    with Book(db.path) as book, Book(tmp_path / "other.db") as other:
        book.export(tmp_path / "new.jsonl", "", format="rollbook")
        [row] = read_jsonl(tmp_path / "new.jsonl")
        fields = json.loads(row["episode"])
        del fields["fault"]
        (tmp_path / "old.jsonl").write_text(json.dumps(row | {"rollbook": 1, "episode": json.dumps(fields)}))
        other.import_file(tmp_path / "old.jsonl")
        assert (row["rollbook"], other.get(1).fault) == (3, "answer")
        assert other.import_file(tmp_path / "new.jsonl").known == 1
