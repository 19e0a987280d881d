import json
from statistics import fmean

import pytest

from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.statistics.training import has_learning_curve, imported_curve


def imported(db, path, steps):
    rows = [
        {"prompt": f"Q{at}", "response": "A", "reward": at, "reached": step} for at, step in enumerate(steps)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return import_records(db, Scan(path, fields={"step": "reached"})).run


@pytest.mark.parametrize("steps", [[0], [3, 0, 1, None, 0], [*range(400, -1, -7), 0], [10**15, 0, 5]])
def test_each_stage_holds_the_episodes_that_its_steps_select(db, tmp_path, steps):
    run = imported(db, tmp_path / "rows.jsonl", steps)
    stages = imported_curve(db, [run])
    assert (stages[0].first, stages[0].last) == (0, 0)
    assert sum(stage.tally.scored for stage in stages) == len(steps) - steps.count(None)
    for stage in stages:
        returns = [e.total_reward for e in find_episodes(db, f"step:{stage.first}..{stage.last}")]
        assert (len(returns), fmean(returns)) == (stage.tally.scored, pytest.approx(stage.tally.mean))


def test_a_run_without_steps_has_no_curve(db, tmp_path):
    (tmp_path / "rows.csv").write_text("prompt,response,reward\nWhy?,Because.,1\n")
    run = import_records(db, Scan(tmp_path / "rows.csv")).run
    assert not has_learning_curve(db, run)
    assert imported_curve(db, [run]) == []
