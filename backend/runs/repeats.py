"""Finds the earlier run that a plan would only play again."""

from rollbook.backend.runs.plan import Plan
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run, recent_runs
from rollbook.db.library.specialists import all_specialists

RUNS_SEARCHED = 200
_SAME_GAME = {"env", "task", "reset", "max_steps", "opponent", "ladder", "profile", "tasks"}


def repeated_run(db: Database, plan: Plan) -> Run | None:
    """With another opponent, model, prompt or rule, the same seeds are what makes two runs comparable."""
    asked = plan.model_dump()
    for run in recent_runs(db, RUNS_SEARCHED):
        if run.kind != "play" or run.policy != plan.policy or run.tally.episodes == run.tally.errors:
            continue
        if run.seed_warning:
            continue
        same = all(run.plan.get(name) == asked[name] for name in _SAME_GAME)
        overlaps = run.plan["seed"] <= plan.seed < run.plan["seed"] + run.plan["episodes"]
        if same and overlaps and _same_player(db, run, plan):
            return run
    return None


def _same_player(db: Database, run: Run, plan: Plan) -> bool:
    model = run.plan.get("model") or {}
    if plan.model and (model.get("model"), model.get("sampling")) != (plan.model.model, plan.model.sampling):
        return False
    for specialist in all_specialists(db):
        if run.policy == f"specialist:{specialist.name}":
            return count_episodes(db, f"run:{run.id} version:{quote(f'v{specialist.version}')}") > 0
    return True
