"""After any sequence of writes, every stored figure equals a rebuild, and a plain recomputation from `ls --json`."""

import json
import random
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import combinations
from statistics import fmean

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.db.derived import sums
from rollbook.db.episodes.deletion import delete_episodes, delete_run
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.judgements.undo import undo_last
from rollbook.db.statistics import tallies
from rollbook.db.upkeep.integrity import damage, out_of_step
from support.tools import make_episode, play, rollbook

POLICIES = ("ash", "elm", "oak")
RULES = ("return>=1", "score.ok>=1", "success:false OR return<0", "-return:0")
FAULTS = ("answer", "context", "environment", "grader")


class Writer:
    """Each method named `do_…` is one kind of write."""

    def __init__(self, db, folder, seed):
        self.db, self.folder, self.book, self.chance = db, folder, Book(db.path), random.Random(seed)

    def some(self):
        pick = self.chance.choice
        return pick(["", f"policy:{pick(POLICIES)}", f"run:{pick(range(1, 6))}", "success:true", "return<1"])

    def do_import(self):
        pick, rows = self.chance.choice, []
        for _ in range(self.chance.randint(1, 8)):
            number = pick(range(4))
            answer = {
                "role": "assistant",
                "content": pick("0123"),
                "finish_reason": pick(["stop", "stop", "length"]),
            }
            question = {"role": "user", "content": f"Which number is {number}?"}
            verdict = pick([{}, {"success": True}, {"success": False}])
            reward = pick([0, 1, 0.1, self.chance.random()])
            fields = {"model": pick(POLICIES), "reference": str(number), "reward": reward, **verdict}
            rows.append({"messages": [question, answer], **fields})
        path = self.folder / f"{self.chance.random()}.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.book.import_file(path, name=pick(["quiz", "quiz", "retry"]))

    def do_run(self):
        pick = self.chance.choice
        play(
            self.db, policy=pick(["random", "optimal"]), episodes=3, seed=pick([0, 2]), attempts=pick([1, 2])
        )

    def do_add(self):
        pick = self.chance.choice
        for _ in range(self.chance.randint(1, 6)):
            ending = pick([{}, {}, {"status": "truncated"}, {"status": "error", "fault": pick(FAULTS)}])
            ending = ending or {"success": pick([True, False, None])}
            place = pick([{}, {}, {}, {"extra_try": True}, {"parent": 1, "branch": "subagent"}])
            fields = {"instance": pick("abc"), "policy": pick(POLICIES), "reward": pick([-1, 0, 1, 2.5])}
            add_episodes(self.db, [make_episode({}, **fields, **ending, **place)])

    def do_grade(self):
        self.book.grade(self.chance.choice(["exact", "number"]), f"{self.some()} env:quiz,retry", score="ok")

    def do_rule(self):
        self.book.apply_success_rule(self.chance.choice([None, *RULES]), self.some())

    def do_label(self):
        label, reviewer = self.chance.choice(["good", "bad", "none"]), self.chance.choice("xy")
        self.book.label(label, where=self.some() or "steps>=0", reviewer=reviewer)

    def do_undo(self):
        undo_last(self.db, self.chance.choice("xy"), str(self.chance.random()))

    def do_delete(self):
        delete_episodes(self.db, f"{self.some()} sample:4 sample-seed:{self.chance.randrange(99)}")

    def do_delete_run(self):
        delete_run(self.db, self.chance.randint(1, 8))


def counted(lines):
    return [e for e in lines if e["parent"] is None and not e["extra_try"] and e["outcome"] != "void"]


def is_own_failure(line):
    return line["outcome"] == "unsolved" and line["status"] != "finished"


def by_task(lines, field):
    answers = [line["success"] for line in counted(lines) if not is_own_failure(line)]
    if field == "success" and set(answers) == {None}:
        return {}
    tries = defaultdict(list)
    for line in counted(lines):
        if line[field] is not None:
            tries[line["task_key"]].append(line[field])
    return {task: fmean(values) for task, values in tries.items()}


def mean(lines, field):
    tasks = by_task(lines, field)
    return pytest.approx(fmean(tasks.values())) if tasks else None


def grouped(lines, *fields):
    groups = defaultdict(list)
    for line in lines:
        groups[tuple(line[field] for field in fields)].append(line)
    return groups


def points(left, right):
    """Returns the left side's, or None where the two have no figure in common."""
    known = [field for field in ("success", "return") if None not in (left[field], right[field])]
    for field in known:
        if left[field] != right[field]:
            winner = max(left, right, key=lambda line: line[field])
            gave_no_answer = winner["status"] == "error" and winner["success"] is False
            return 0.5 if gave_no_answer else float(winner is left)
    return 0.5 if known else None


def expected_points(lines):
    found = Counter()
    rated = [line for line in counted(lines) if (line["success"], line["return"]) != (None, None)]
    for tries in grouped(rated, "task_key", "attempt").values():
        firsts = [own[0] for own in grouped(tries, "policy").values()]
        for left, right in combinations(firsts, 2):
            if (won := points(left, right)) is not None:
                for one, other, score in ((left, right, won), (right, left, 1 - won)):
                    found[firsts[0]["env"], one["policy"], other["policy"], "points"] += score
                    found[firsts[0]["env"], one["policy"], other["policy"], "matches"] += 1
    return found


def assert_in_step(db, folder, book):
    assert damage(db) + out_of_step(db) == []
    lines = [json.loads(line) for line in rollbook(folder, "ls", "--json", "sort:id-asc").stdout.splitlines()]
    overview = {key: (t.episodes, t.void, t.mean) for key, t in tallies.by_policy(db).items()}
    assert overview == {
        key: (len(own), sum(e["outcome"] == "void" and e["parent"] is None for e in own), mean(own, "return"))
        for key, own in grouped(lines, "env", "policy").items()
    }
    for run in recent_runs(db, 100):
        assert run.tally.mean == mean([line for line in lines if line["run"] == run.id], "return")
    tries = grouped([line for line in lines if line["parent"] is None], "policy")
    assert {(row["group"],) for row in book.stats(by="policy")} == tries.keys()
    for row in book.stats(by="policy"):
        own = tries[(row["group"],)]
        failures = list(filter(is_own_failure, counted(own)))
        assert (row["success_rate"], row["mean_return"]) == (mean(own, "success"), mean(own, "return"))
        assert (row["void"], row["own_failures"]) == (sum(e["outcome"] == "void" for e in own), len(failures))
    for ((a,), first), ((b,), second) in combinations(tries.items(), 2):
        try:
            found = book.compare(f"policy:{a}", f"policy:{b}")
        except RollbookError:
            assert any(
                not by_task(first, field).keys() & by_task(second, field) for field in ("return", "success")
            )
            continue
        left, right = by_task(first, found["measure"]), by_task(second, found["measure"])
        differences = [right[task] - left[task] for task in left.keys() & right.keys()]
        assert (found["tasks"], found["difference"]) == (len(differences), pytest.approx(fmean(differences)))
    rated = Counter()
    for arena, board in leaderboards(db).items():
        for standing in board:
            for other, (won, played) in standing.against.items():
                rated[arena, standing.player, other, "points"] = won
                rated[arena, standing.player, other, "matches"] = played
    assert rated == expected_points(lines)
    assert out_of_step(db) == []


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_in_step_after_each_of_many_random_writes(db, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(sums, "CROWDED", 4)
    writer = Writer(db, tmp_path, seed)
    kinds = [name for name in dir(writer) if name.startswith("do_")] + ["do_import", "do_add"]
    done = set()
    with writer.book as book:
        for _ in range(4):
            for kind in writer.chance.sample(kinds, len(kinds)):
                with suppress(RollbookError):  # A filter may match nothing.
                    getattr(writer, kind)()
                    done.add(kind)
                assert_in_step(db, tmp_path, book)
    assert done == set(kinds)
