import json
import threading

from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.exporting.export import Export
from rollbook.backend.runs.duel import Ladder
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import find_episodes
from support.tools import play, played, rollbook

FIELDS = "episode archetype task_id difficulty setter_reward solver_reward outcome setter_elo solver_elo solver_pass_rate"


def test_three_solver_wins_in_a_row_raise_the_difficulty():
    ladder = Ladder()
    ladder.outcomes = {n: {"w": "solver_wins", "l": "setter_wins"}[c] for n, c in enumerate("wwlwwwwwwwww")}
    assert "".join(str(ladder.difficulty(n)) for n in range(13)) == "1111112223333"


def test_the_command_writes_history_files_with_wins_for_both_seats(tmp_path):
    rollbook(tmp_path, "duel", "--episodes", 12, "--save-every", 5)
    files = {path.name: json.loads(path.read_text()) for path in (tmp_path / "outputs").iterdir()}
    rows = files.pop("training_history.json")
    assert files == {"history_ep5.json": rows[:5], "history_ep10.json": rows[:10]}
    assert [row["episode"] for row in rows] == list(range(12))
    assert list(rows[0]) == FIELDS.split()
    assert {row["outcome"] for row in rows} == {"solver_wins", "setter_wins"}
    assert {rows[0]["setter_elo"], rows[0]["solver_elo"]} == {984, 1016}


def test_a_resumed_run_climbs_the_same_ladder(db):
    plan = {"env": "code-duel", "policy": "reference", "episodes": 8, "ladder": True}
    run_id, stop = submit(db, Game(Plan(**plan))), threading.Event()
    play_run(db, run_id, stop=stop, on_progress=lambda run: run.tally.episodes and stop.set())
    play_run(db, run_id)
    assert [e.reset["difficulty"] for e in find_episodes(db, "seat:solver")] == [1, 1, 1, 2, 2, 2, 3, 3]
    assert played(db, "run:1") == played(db, f"run:{play(db, **plan).id}")


def test_the_reference_ranks_above_the_brute_force_and_the_wrong_solver(db):
    for solver in ("reference", "brute-force", "wrong"):
        play(db, "code-duel", policy=solver, episodes=14, reset={"difficulty": 3}, concurrency=2)
    board = {standing.player: standing for standing in leaderboards(db)["code-duel/difficulty-3"]}
    assert board["reference"].low > max(board["brute-force"].high, board["wrong"].high)


def test_a_winning_solver_exports_as_its_program(db):
    play(db, "code-duel", policy="reference", episodes=1)
    setter, solver = find_episodes(db)
    assert (setter.success, solver.success, setter.match) == (False, True, solver.match)
    assert setter.steps[0].reward == setter.total_reward < 0 < solver.total_reward
    [row] = Export(db, "success:true").rows()
    assert row["messages"][-1]["content"] == f"```python\n{solver.steps[0].action['code'].rstrip()}\n```"
