"""Makes the database that stands for a release in `tests/releases/`. Run it once, as the release is made."""

import gzip
import json
import os
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from hashlib import sha256
from pathlib import Path

from rollbook import Book, RecordEpisodes, SpecialistFinetuner, SpecialistMemory, SpecialistRegistry
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.exporting import frozen
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.play import forks
from rollbook.backend.play.live_game import new_game
from rollbook.backend.review import compare, labels
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.db import datasets, judgements
from rollbook.db.database import Database
from rollbook.db.derived.matches import arenas
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.episodes.packing import Length, pack
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.episodes.selecting import analyse_stale
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.filters.saved import save_filter, saved_filters
from rollbook.db.jobs.leases import Lease
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.library import definitions, specialists, tasks
from rollbook.db.records import Image, Judgement, Message
from support.agents import agent, calls
from support.chats import MOVE, answer, chat, result, turns, user
from support.games import lost_hand
from support.model_bodies import chat_body
from support.models import scripted_model
from support.specialists import player_and_proposer
from support.streaming import PATHS, provider, recording
from support.sums import teacher, write_sums
from support.tools import ROOT, play, rollbook

RELEASES = ROOT / "tests" / "releases"
PAIRWISE = "left,right,winner\nsmall,large,right\nsmall,large,tie\n"


def fill(db):
    """Every kind of record. The labels are made up by this script, under made-up names."""
    lost = lost_hand(db)
    play(db, policy="optimal", episodes=40, attempts=2)
    play(db, "code-review", policy="linter", episodes=3)
    play(db, "code-duel", episodes=2)
    fork = forks.fork(db, Blackjack(), lost, len(lost.steps) - 1, "first")
    fork.act({"action": "Stick"})
    compare.pick(db, fork.stored, lost.id, 1.0, "first", "pick")
    new_game(db, Blackjack(), reviewer="first", seed=5).act({"action": "Stick"})
    _judge(db)
    _use_models(db)
    _record(db)
    with Book(db.path) as book, tempfile.TemporaryDirectory() as folder, chdir(folder):
        book.export("chats.jsonl", "env:toy", format="openai")
        Path("votes.csv").write_text(PAIRWISE)
        for file in ("chats.jsonl", "votes.csv"):
            book.import_file(file)
    _use_agents(db)
    frozen.freeze(db, "cards-v1", ExportOptions(where="run:2"), 0.2)
    save_filter(db, "Won", "success:true")
    catch_up(db)
    analyse_stale(db)
    _leave_unfinished(db)


def _judge(db):
    for reviewer, label in (("first", "good"), ("second", "good"), ("third", "bad")):
        labels.label_episodes(db, label, where="run:2 success:true seed<9", reviewer=reviewer, note="A note")
    undo_batch(db, labels.label_episodes(db, "bad", ids=[1], reviewer="first").batch)
    for said in (
        {"kind": "tag", "value": "odd"},
        {"kind": "mark", "value": "skip", "step": 0},
        {"kind": "note", "note": "Ünïcode, and\na second line"},
        {"kind": "label", "value": "unsure", "source": "model"},
    ):
        labels.record(db, Judgement(**said, reviewer="llm:tiny" if "source" in said else "first"), ids=[2])


def _use_models(db):
    with scripted_model(player_and_proposer("careful")) as model:
        registry = SpecialistRegistry(db.path, model="tiny", base_url=model.url)
        registry.add("cards", "reckless", role="Plays cards")
        play(db, policy="specialist:cards", episodes=12, model={"base_url": model.url, "model": "tiny"})
        SpecialistFinetuner(seed=0).improve_all(registry, SpecialistMemory(registry))
    with scripted_model("Hmm.", "<think>Enough.</think><answer>Stick</answer>", "Hmm.") as model:
        play(db, policy="llm:tiny", episodes=2, model={"base_url": model.url})
    said = (
        user("Go to 3."),
        answer("", ("move", {"x": 3}), reasoning="Plain."),
        result("at 3"),
        answer("Done."),
    )
    add_episodes(db, [chat(*said, tools=[MOVE], status="truncated")])


def _record(db):
    import gymnasium

    with RecordEpisodes(gymnasium.make("FrozenLake-v1", render_mode="ansi"), db.path) as env:
        for seed in range(12):
            env.reset(seed=seed)
            while not any(env.step(seed % 2 + 1)[2:4]):
                pass


def _use_agents(db):
    def command(*words):
        rollbook(Path.cwd(), *words, "--db", db.path)

    with Book(db.path) as book, tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_sums("sums.csv", 6)
        with scripted_model(teacher) as model:
            player = ("--policy", "llm:teacher", "--base-url", model.url)
            command("run", "sums.csv", "--grader", "number", "--attempts", 3, "--until-wins", 1, *player)
        command("run", "shop", "--policy", "scripted-confused", "--episodes", 6)
        book.repair("env:shop", "scripted-careful")
        command("profile", "blackjack", "--save", "cards")
        command("run", "blackjack", "--profile", "cards", "--episodes", 3, "--seed", 900)
        command("export", "--where", "env:shop", "--mask", "failed-calls", "--save-recipe", "shop", "--check")
        Path("tone.toml").write_text('[[questions]]\nname = "polite"\ntext = "Is it polite?"\n')
        command("rubric", "--save", "tone.toml")
        shown = Message(
            role="user", content="What is this?", images=[Image(url="data:image/png;base64,AAECAw==")]
        )
        [pictured, _] = add_episodes(
            db, [chat(shown, answer("Noise.")), agent(calls("read", "word " * 9000))]
        )
        book.answer(pictured, "tone", "polite", "yes")
        with (
            provider(lambda _: chat_body({"content": "Hello."})) as upstream,
            recording(db, upstream.url) as job,
        ):
            job.client.post(f"/s/first{PATHS['chat']}", json={"model": "tiny", "messages": turns("Hi")})
            for session in ("first", "yet to come"):
                book.score(session=session, reward=1)


def _leave_unfinished(db):
    game = Game(Plan(env="blackjack", policy="stick-17", episodes=5))
    lease = Lease(db, run_id := submit(db, game))
    played = [game.start(Blackjack(), run_id, index)[0].run()[0] for index in range(3)]
    played[-1].status = "running"
    lease.store(list(map(pack, played)))
    lease.store([pack(played[-1], after=Length(len(played[-1].steps), 0))])
    lease.release("stopped")
    with db.write() as connection:  # As a killed deletion leaves it.
        connection.exec_driver_sql("INSERT INTO deleting VALUES (3)")


def contents(db):
    """What a user would miss. A later release may add to any object here, and change nothing."""
    episodes = list(find_episodes(db))
    said = judgements.history(db, [episode.id for episode in episodes])
    known = specialists.all_specialists(db)
    found = {
        "episodes": [e.model_dump() | {"said": [j.model_dump() for j in said[e.id]]} for e in episodes],
        "found": [episode.id for episode in find_episodes(db, '"usable ace"')],
        "runs": [[r.id, r.kind, r.status, r.plan, r.tally.episodes] for r in recent_runs(db, 1000)],
        "elo": {arena: arenas.current_elo(db, arena) for arena in arenas.arena_sizes(db)},
        "matches": {arena: list(map(list, arenas.results(db, arena))) for arena in arenas.arena_sizes(db)},
        "datasets": {
            each.name: {
                f: sha256(b"".join(data)).hexdigest() for f, data in datasets.files(db, each.name).items()
            }
            for each in datasets.all_datasets(db)
        },
        "prompts": {
            each.name: [
                each.version,
                [[v.text, v.status, v.evidence] for v in specialists.versions(db, each.name)],
            ]
            for each in known
        },
        "filters": saved_filters(db),
        "definitions": {
            saved.kind: {title: saved.get(db, title) for title in saved.titles(db)}
            for saved in (definitions.Library(kind, dict) for kind in ("profile", "recipe", "rubric"))
        },
        "tasks": {
            each.name: [t.model_dump() for t in tasks.read_tasks(db, each.key)] for each in tasks.all_sets(db)
        },
    }
    return json.loads(json.dumps(found))


def main(version):
    (folder := RELEASES / version).mkdir(parents=True)
    os.environ["ROLLBOOK_REVIEWER"] = "first"
    with tempfile.TemporaryDirectory() as scratch:
        with Database(path := Path(scratch) / "rollbook.db") as db:
            fill(db)
            (folder / "contents.json.gz").write_bytes(
                gzip.compress(json.dumps(contents(db)).encode(), mtime=0)
            )
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM")  # Free pages would still hold the names of processes.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (folder / "rollbook.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
