import random
from collections import Counter

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.holdout import marking
from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.storing import add_episodes
from support import trees
from support.chats import answer, chat, user
from support.exports import store_with_rivals
from support.tools import rollbook


def store(db, *tries):
    """Each is a task, a return and other fields."""
    made = [
        chat(user(task), answer("So."), instance=task, total_reward=got, **more) for task, got, more in tries
    ]
    return add_episodes(db, made)


def best(db, count, **options):
    export = Export(db, "", "openai", top=count, **options)
    return [unit.episodes[0].id for unit in export.selection.units()], export.report


def test_it_follows_the_order_of_merit_and_gives_every_task_a_place_first(db):
    a9, a8, a7, b5, b1, c2, d0 = store(
        db, *((task, got, {}) for task, got in zip("aaabbcd", (9, 8, 7, 5, 1, 2, 0), strict=True))
    )
    label_episodes(db, "good", ids=[d0])
    assert best(db, 7)[0] == [d0, a9, b5, c2, a8, b1, a7]
    chosen, report = best(db, 5)
    assert chosen == [d0, a9, b5, c2, a8]
    assert (report.matched, report.left_out) == (7, {"not among the best 5": 2})


@pytest.mark.parametrize("seed", range(10))
def test_what_gives_no_row_takes_no_place(db, seed):
    chance = random.Random(seed)
    tries = [
        (f"task {chance.randrange(8)}", chance.random(), chance.choice([{}, {}, {"status": "error"}]))
        for _ in range(40)
    ]
    ids = store(db, *tries)
    marking.hold_out(db, marking.tasks_of(db, f"id:{ids[0]}"))
    usable = {
        n: (task, got)
        for n, (task, got, more) in zip(ids, tries, strict=True)
        if not more and task != tries[0][0]
    }
    earlier, rounds = Counter(), {}
    for n in sorted(usable, key=lambda n: -usable[n][1]):
        rounds[n] = earlier[usable[n][0]], -usable[n][1]
        earlier[usable[n][0]] += 1
    count = chance.randint(1, len(usable))
    chosen, report = best(db, count)
    assert chosen == sorted(rounds, key=rounds.get)[:count]
    assert report.matched == 40 == report.written + sum(report.left_out.values())
    assert max(Counter(usable[n][0] for n in best(db, 40, per_instance=2)[0]).values()) <= 2


def test_a_try_with_parts_takes_one_place(db):
    root, handoff, subagent, _ = trees.add_tree(db, task="t1", success=True)
    alone = trees.add(db, prompt="Another task", task="t2", success=True)
    export = Export(db, "success:true", "openai", top=2)
    assert [unit.episodes[0].id for unit in export.selection.units()] == [alone, root, handoff, subagent]
    assert not export.report.file_warnings or "were asked for" not in export.report.file_warnings[0]


def test_more_than_there_are_writes_all_and_says_so(db, tmp_path):
    store(db, ("a", 1, {}), ("b", 1, {}), ("b", 1, {"status": "error"}))
    done = rollbook(tmp_path, "export", "--where", "", "--top", 500, "-o", "out.jsonl")
    assert "The best 500 were asked for, but only 2" in done.stderr and "Wrote 2 rows" in done.stdout


def test_pairs_do_not_take_it(db):
    store_with_rivals(db, ("a", "Name a colour", "blue"), ("b", "Name a fruit", "fig"))
    report = Export(db, "", "dpo", top=1).check()
    assert report.rows == 2 and "top was not applied" in report.file_warnings[0]
