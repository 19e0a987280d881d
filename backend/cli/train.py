"""`rollbook train`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import JsonOption, open_db, print_json, progress_bar, say, warn
from rollbook.backend.cli.foreground import stopping_on_signals
from rollbook.backend.core.job_options import SeedOptions
from rollbook.backend.formats.training.trl_script import TrlSettings
from rollbook.db.errors import RollbookError

if TYPE_CHECKING:
    from rollbook.backend.training.job import TrainingJob
    from rollbook.db.jobs import JobState

LINES_A_SEED = 10
"""Where stderr is no terminal, the loss is printed about this often."""


def train(
    dataset: Annotated[str, typer.Argument(help="A frozen dataset: NAME or NAME@VERSION.")],
    base: Annotated[
        str,
        typer.Option(metavar="MODEL", help="A model on the Hugging Face Hub, a folder or a trained model."),
    ],
    name: Annotated[str, "The name to save it under. One in use gets its next version."],
    seeds: Annotated[int | None, SeedOptions] = None,
    seed: Annotated[int | None, SeedOptions] = None,
    full: Annotated[bool, TrlSettings] = False,
    epochs: Annotated[float | None, TrlSettings] = None,
    learning_rate: Annotated[float | None, TrlSettings] = None,
    batch_size: Annotated[int | None, TrlSettings] = None,
    chat_template: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A Jinja file, or chatml, in the place of the base's own."),
    ] = None,
    command: Annotated[
        str | None, "Your own trainer, with {data}, {base}, {output} and {seed} where it needs them."
    ] = None,
    format: Annotated[str, "The format of the rows that --command is given."] = "tokens",
    serve: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="What serves {model} on {port}. [default: transformers]"),
    ] = None,
    sampling: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Sent with each request when it plays.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Where its folder is made. [default: beside the database]"),
    ] = None,
    check: Annotated[bool, "Count the rows and tokens, and train nothing."] = False,
    as_json: JsonOption = False,
) -> None:
    """Hand a dataset to a trainer, and save the model. Every command then takes llm:NAME."""
    from rollbook.backend.runs.plan import parse_pairs
    from rollbook.backend.training.job import STOPPED, TrainingJob
    from rollbook.backend.training.plan import plan_of

    of_trl = {"full": full, "epochs": epochs, "learning_rate": learning_rate, "batch_size": batch_size}
    of_trainer = {"seeds": seeds, "seed": seed, "command": command, "format": format, "output": output}
    of_model = {
        "chat_template": chat_template,
        "serve": serve,
        "sampling": parse_pairs(sampling) if sampling else None,
    }
    plan = plan_of(dataset, base, name, **of_trl, **of_trainer, **of_model)
    with open_db() as database:
        job = TrainingJob(database, plan)
        if check:
            try:
                rows = job.check()
            except RollbookError as error:
                raise _with_flag(error) from None
            warn(*rows.notes)
            say(f"{job.plan.dataset}: {rows.describe()}")
            return
        _follow(job)
    if job.model is None:
        raise _with_flag(job.error or RollbookError(STOPPED))
    if as_json:
        print_json(job.model.as_json())
        return
    assert job.model.training is not None
    say(f"Saved {job.model.title}, with its weights in {Path(job.model.model).parent}.")
    warn(
        f"To test it: rollbook run TASK_FILE --split held-out --policy llm:{job.model.name}",
        f"Its base plays as llm:{job.model.training.base_model}.",
    )


def _with_flag(error: Exception) -> Exception:
    from rollbook.backend.training.rows import UnfitTemplate

    if isinstance(error, UnfitTemplate):
        return RollbookError(f"{error} --chat-template takes that name, or a Jinja file.")
    return error


def _follow(job: "TrainingJob") -> None:
    said: set[object] = set()
    with stopping_on_signals(job.waiter.stop), progress_bar("Training", None) as show:

        def say_once(key: object, text: str) -> None:
            if key not in said:
                said.add(key)
                warn(text)

        def on_progress(state: "JobState") -> None:
            for notice in state.notices:
                say_once(notice, notice)
            latest = list(state.result.get("curves", {}).items())[-1:]
            for seed, curve in latest:
                loss = f"seed {seed}, loss {curve['train'][-1][1]:.4g}"
                show(state.done, f" · {loss}", state.total)
                if not sys.stderr.isatty() and state.total:
                    part = LINES_A_SEED * job.plan.seeds * state.done // state.total
                    say_once(part, f"Step {state.done:,} of {state.total:,}: {loss}")
                elif not sys.stderr.isatty():
                    say_once((seed, len(curve["train"]) // LINES_A_SEED), loss.capitalize())

        on_progress(job.run(on_progress))
