"""The work that `stress.py` kills. Each job logs what Rollbook has acknowledged, and is checked against that log."""

import itertools
import json
import os
import random
import sys
import time
from collections import Counter

from rollbook import Book
from rollbook.backend.exporting import frozen
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db import datasets, judgements
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.upkeep.compaction import compact
from support.chats import turns
from support.faults import planted_step
from support.model_bodies import chat_body
from support.streaming import PATHS, provider, recording
from support.tools import make_episode, play, rollbook

LABELLED = 500
"""The episodes of run 1."""


class KilledJob:
    def __init__(self, db):
        self.db, self.folder = db, db.path.parent
        self.log = self.folder / type(self).__name__

    def acknowledge(self, fact):
        with self.log.open("ab", buffering=0) as log:
            log.write(json.dumps(fact).encode() + b"\n")

    def acknowledged(self):
        return list(map(json.loads, self.log.read_bytes().splitlines())) if self.log.exists() else []

    def runs(self, kind, env=None):
        return [run for run in recent_runs(self.db, 10**6) if run.kind == kind and env in (None, run.env)]

    def prepare(self):
        pass

    def after_a_kill(self):
        """Before a resume could make up for a loss."""

    def check(self):
        """Gives a count of the work that was checked."""
        return len(self.acknowledged())


class Runs(KilledJob):
    SIZE = 1500

    def prepare(self):
        play(self.db, episodes=LABELLED)

    def work(self):
        while True:
            unfinished = [run.id for run in self.runs("play", "blackjack") if run.status != "finished"]
            plan = Plan(env="blackjack", episodes=self.SIZE)
            run_id = unfinished[0] if unfinished else submit(self.db, Game(plan))
            play_run(self.db, run_id, on_progress=lambda run: self.acknowledge([run.id, run.tally.episodes]))

    def after_a_kill(self):
        promised = dict(self.acknowledged())
        stored = {run.id: run.tally.episodes for run in self.runs("play")}
        assert all(stored[run] >= count for run, count in promised.items())

    def check(self):
        runs = [run.id for run in self.runs("play", "blackjack") if run.id > 1]
        for run_id in runs:
            assert play_run(self.db, run_id).status == "finished"
            assert sorted(e.seed for e in find_episodes(self.db, f"run:{run_id}")) == list(range(self.SIZE))
        return len(runs)


class Imports(KilledJob):
    SIZE = 600

    def work(self):
        with Book(self.db.path) as book:
            for number in itertools.count(max(self.acknowledged(), default=0)):
                rows = ({"messages": turns(f"file{number} row{row}", "yes")} for row in range(self.SIZE))
                (self.folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
                book.import_file(self.folder / "in.jsonl", name=f"file{number}")
                self.acknowledge(number + 1)

    def after_a_kill(self):
        files = max(self.acknowledged(), default=0)
        sizes = [run.tally.episodes for run in self.runs("import")]
        assert len(sizes) >= files and set(sizes) <= {self.SIZE}

    def check(self):
        files = len(self.runs("import"))
        for number in range(files):
            texts = [e.messages[0].content for e in find_episodes(self.db, f"file{number}")]
            assert texts == [f"file{number} row{row}" for row in range(self.SIZE)]
        return files


class Exports(KilledJob):
    def prepare(self):
        with Book(self.db.path) as book:
            book.export(self.folder / "out.jsonl", "run:1")
        self.whole = (self.folder / "out.jsonl").read_bytes()

    def work(self):
        with Book(self.db.path) as book:
            while True:
                book.export(self.folder / "out.jsonl", "run:1")
                frozen.freeze(self.db, name := os.urandom(8).hex(), ExportOptions(where="run:1"))
                self.acknowledge(name)

    def after_a_kill(self):
        assert (self.folder / "out.jsonl").read_bytes() == self.whole

    def check(self):
        names = {*self.acknowledged(), *(dataset.name for dataset in datasets.all_datasets(self.db))}
        for name in names:
            assert b"".join(datasets.files(self.db, name)["train.jsonl"]) == self.whole
        return len(names)


class Labels(KilledJob):
    def work(self):
        with Book(self.db.path) as book:
            while True:
                episode, note = random.randint(1, LABELLED), os.urandom(8).hex()
                book.label(random.choice(["good", "bad"]), episode, reviewer="stress", note=note)
                self.acknowledge([episode, note])
                time.sleep(0.005)

    def check(self):
        return check_labels(self.db, self.acknowledged())


def check_labels(db, acknowledged):
    history = judgements.history(db, range(1, LABELLED + 1))
    stored = Counter((episode, said.note) for episode, each in history.items() for said in each)
    assert max(stored.values()) == 1
    assert set(map(tuple, acknowledged)) <= set(stored)
    assert {row["id"] for row in summaries(db, "-label:none")} == set(history)
    return len(acknowledged)


class RecordedCalls(KilledJob):
    """An agent whose conversations have three calls and a score."""

    def work(self):
        with (
            provider(lambda body: chat_body({"content": f"reply {len(body['messages'])}"})) as upstream,
            recording(self.db, upstream.url, name="recorded") as job,
        ):
            while True:
                session, texts = os.urandom(8).hex(), []
                for number in range(3):
                    texts.append(f"{session} asks {number}")
                    asked = {"model": "tiny", "messages": turns(*texts)}
                    reply = job.client.post(f"/s/{session}{PATHS['chat']}", json=asked).raise_for_status()
                    texts.append(reply.json()["choices"][0]["message"]["content"])
                    self.acknowledge([session, texts, None])
                job.client.post("/rollbook/score", json={"session": session, "reward": 1}).raise_for_status()
                self.acknowledge([session, texts, 1])

    def check(self):
        episodes = list(find_episodes(self.db, "env:recorded"))
        stored = {episode.messages[0].content.split()[0]: episode for episode in episodes}
        assert len(stored) == len(episodes)
        for session, texts, reward in self.acknowledged():
            said = [message.content for message in stored[session].messages]
            assert said[: len(texts)] == texts and len(set(said)) == len(said)
            assert reward in (None, stored[session].total_reward)
        return len(stored)


def length(answer):
    return len(answer)


class Gradings(KilledJob):
    """Each gives the same episodes one of four named scores, so a kill may also come while one is replaced."""

    SIZE = 600

    def prepare(self):
        with Book(self.db.path) as book:
            book.add([turns("graded", "x" * (1 + number)) for number in range(self.SIZE)])

    def work(self):
        # A script's own grader runs in this process, so that most of the time goes to storing.
        sys.modules["__main__"].length = length
        with Book(self.db.path) as book:
            while True:
                name = random.choice("abcd")
                book.grade("python:__main__:length", "graded", score=name)
                self.acknowledge(name)

    def check(self):
        episodes = list(find_episodes(self.db, "graded"))
        assert len(episodes) == self.SIZE
        for episode in episodes:
            assert episode.scores.keys() >= set(self.acknowledged())
            assert {score.value for score in episode.scores.values()} == {len(episode.messages[-1].content)}
        return super().check()


class Repairs(KilledJob):
    LOST = "policy:planter parent:none"

    def prepare(self):
        rollbook(
            self.folder,
            "run",
            "shop",
            "--policy",
            "python:support.faults:planter",
            "--episodes",
            150,
            "--db",
            self.db.path,
        )

    def repair(self, where):
        with Book(self.db.path) as book:
            return book.repair(where, "python:support.faults:flawless").diagnosed

    def work(self):
        """Once all are repaired, it starts on them again, which must add nothing."""
        ids = [row["id"] for row in summaries(self.db, self.LOST)]
        for number in itertools.count(len(self.acknowledged())):
            self.repair(f"id:{ids[number % len(ids)]}")
            self.acknowledge(ids[number % len(ids)])

    def after_a_kill(self):
        assert {*self.acknowledged()} <= {row["id"] for row in summaries(self.db, "has:repair")}

    def check(self):
        for lost in list(find_episodes(self.db, f"{self.LOST} has:branch")):
            self.repair(f"id:{lost.id}")
            branches = list(find_episodes(self.db, f"parent:{lost.id}"))
            assert len({branch.policy_seed for branch in branches}) == len(branches)
            assert [each.fork_step for each in branches if each.branch == "repair"] == [planted_step(lost)]
        return count_episodes(self.db, "has:repair")


class Deletions(KilledJob):
    SIZE = 450

    def work(self):
        while True:
            name = f"doomed{os.urandom(8).hex()}"
            add_episodes(self.db, [make_episode({"text": name}, env=name) for _ in range(self.SIZE)])
            delete_episodes(self.db, f"env:{name}")
            self.acknowledge(name)

    def check(self):
        """After a last compaction, each deletion is whole or has not begun."""
        left = Counter(row["env"] for row in summaries(self.db, "env:doomed*"))
        assert set(left.values()) <= {self.SIZE} and left.keys().isdisjoint(self.acknowledged())
        data = self.db.path.read_bytes()
        # Without its first letters, which the search index shares with the word before.
        assert [name for name in self.acknowledged() if name[-12:].encode() in data] == []
        return super().check()


class Compactions(KilledJob):
    def work(self):
        while True:
            start = time.monotonic()
            self.acknowledge(compact(self.db).bytes_after)
            time.sleep(2 * (time.monotonic() - start))


JOBS = (Runs, Imports, Exports, Labels, RecordedCalls, Gradings, Repairs, Deletions, Compactions)
