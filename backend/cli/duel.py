"""`rollbook duel`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import NoSandboxOption, open_db, say
from rollbook.backend.cli.foreground import play_in_foreground, report


def duel(
    episodes: Annotated[int, typer.Option(min=1, help="How many duels.")] = 200,
    save_every: Annotated[int, typer.Option(min=1, help="Duels between history files.")] = 50,
    output_dir: Annotated[Path, "Where the history files go."] = Path("outputs"),
    setter: Annotated[str, "The setter's policy."] = "sharp",
    solver: Annotated[str, "The solver's policy."] = "mixed",
    seed: Annotated[int, typer.Option(min=0, help="Duel i has this seed plus i.")] = 0,
    difficulty: Annotated[
        int | None, typer.Option(min=1, max=3, help="Fix it. [default: it rises with the solver's streak]")
    ] = None,
    model: model_options.Model = None,
    *,
    endpoint: model_options.JobFlags,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Let a setter and a solver meet on programming problems."""
    from rollbook.backend.runs.duel import HistoryPlan, history_rows
    from rollbook.backend.runs.game import Game, submit
    from rollbook.backend.runs.plan import Plan

    [solver, setter], settings = endpoint.cast([solver, setter], model)
    plan = Plan(
        env="code-duel",
        policy=solver,
        seat="solver",
        opponent=setter,
        episodes=episodes,
        seed=seed,
        reset={"difficulty": difficulty} if difficulty else {},
        model=settings,
        max_wait=endpoint.wait,
        ladder=difficulty is None,
        history=HistoryPlan(folder=str(output_dir.absolute()), every=save_every),
    )
    with open_db() as database:
        run_id = submit(database, Game(plan, db=database))
        run = play_in_foreground(database, run_id, sampling=plan.model.sampling if plan.model else None)
        outcomes = Counter(row["outcome"] for row in history_rows(database, run.id))
        report(database, run)
    say(
        f"Solver wins: {outcomes['solver_wins']}, setter wins: {outcomes['setter_wins']}, invalid: {outcomes['invalid']}"
    )
    say(f"History: {output_dir / 'training_history.json'}")
