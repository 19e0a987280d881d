"""`rollbook models`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollbook.backend.cli.common import JsonOption, open_db, print_json, print_table, say, warn
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json

if TYPE_CHECKING:
    from rollbook.backend.models.saved import SavedModel
    from rollbook.db.database import Database


def models(
    name: Annotated[
        str | None, typer.Argument(help="Show this model, or save it with the options below.")
    ] = None,
    base_url: Annotated[str | None, "Its endpoint."] = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="What its endpoint calls it. [default: its name]")
    ] = None,
    api: Annotated[
        Literal["chat", "responses", "messages"] | None,
        "The endpoint's API. [default: chat, or what its URL shows]",
    ] = None,
    key_variable: Annotated[
        str | None,
        typer.Option(
            "--api-key-env", help="The variable with its key. [default: the one paired with its URL]"
        ),
    ] = None,
    sampling: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="All that is sent with each request, or none."),
    ] = None,
    price: Annotated[
        str | None,
        typer.Option(
            metavar="IN,OUT", help="Dollars for a million tokens. A third figure is for cached input."
        ),
    ] = None,
    trained_on: Annotated[
        str | None,
        typer.Option(metavar="DATASET", help="The frozen dataset that it was trained on, or none."),
    ] = None,
    serve: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="What serves {model} on {port} during a run: a command, transformers or none.",
        ),
    ] = None,
    chat_template: Annotated[
        str | None, typer.Option(metavar="FILE", help="For a served model: a Jinja file, chatml or none.")
    ] = None,
    delete: Annotated[bool, "Delete it. Its episodes stay."] = False,
    as_json: JsonOption = False,
) -> None:
    """Save a model under a name, or list the saved ones. Every command then takes llm:NAME."""
    from rollbook.backend.core.json_values import without_nulls
    from rollbook.backend.models import saved
    from rollbook.backend.models.templates import read_template
    from rollbook.backend.runs.plan import parse_pairs

    access = {"base_url": base_url, "model": model, "api": api, "key_variable": key_variable}
    changes = without_nulls(access | {"price": price, "trained_on": trained_on, "serve": serve})
    if chat_template:
        changes["chat_template"] = saved.NONE if chat_template == saved.NONE else read_template(chat_template)
    if sampling:
        changes["sampling"] = {} if sampling == [saved.NONE] else parse_pairs(sampling)
    if not name and (changes or delete):
        raise typer.BadParameter("Name the model, as in `rollbook models teacher --base-url URL`.")
    if delete and changes:
        raise typer.BadParameter("--delete takes no other option.")
    with open_db() as database:
        if name and delete:
            stays = saved.what_stays(saved.get_model(database, name))
            say(f"Deleted {', '.join(saved.delete_model(database, name))}. {stays}")
        elif name and changes:
            found, is_new = saved.save_model(database, name, changes)
            said = f"Saved {found.title}." if is_new else f"{found.title} has these settings already."
            (warn if as_json else say)(f"{said} Any command takes it as llm:{found.name}.")
            if as_json:
                print_json(found.as_json())
        elif name:
            _show(database, saved.get_model(database, name), as_json)
        else:
            _list(saved.all_models(database), as_json)


def _list(found: list["SavedModel"], as_json: bool) -> None:
    from rollbook.backend.models.saved import HOW_TO_SAVE

    if as_json:
        print_json([model.as_json() for model in found])
    elif found:
        rows: list[list[object]] = [
            [m.title, m.model, m.base_url or f"served by {m.serve}", m.api, m.price, m.trained_on]
            for m in found
        ]
        print_table(["name", "model", "endpoint", "api", "price", "trained on"], rows)
    else:
        warn(f"No model is saved yet. {HOW_TO_SAVE}")


def _show(db: "Database", model: "SavedModel", as_json: bool) -> None:
    from rollbook.backend.models.evaluations import SIDES, with_rounds

    found = with_rounds(db, model)
    if as_json:
        print_json(found)
        return
    _list([model], as_json=False)
    if model.sampling:
        say(f"Sampling: {as_text(model.sampling)}")
    if model.training:
        say(model.training.describe())
    sides = [side for side in SIDES if any(side in each["sides"] for each in found["rounds"])]
    if not sides:
        warn(
            f"It has played nothing yet. Try: rollbook run TASK_FILE --split held-out --policy llm:{model.name}"
        )
        return
    rows: list[list[object]] = [
        [each["model"], each["trained_on"], *(_figure(each["sides"].get(side)) for side in sides)]
        for each in found["rounds"]
    ]
    say("")
    print_table(["round", "trained on", *(f"{side} tasks" for side in sides)], rows)


def _figure(stats: Json | None) -> str | None:
    if stats is None:
        return None
    if stats["success_rate"] is None:
        return f"no verdict on {stats['tasks']:,}"
    interval = "" if stats["low"] is None else f" ({stats['low']:.1%} to {stats['high']:.1%})"
    void = f", {stats['void']:,} void" if stats["void"] else ""
    seeds = f", {len(stats['seeds'])} seeds" if stats["seeds"] else ""
    return f"{stats['success_rate']:.1%}{interval} of {stats['tasks']:,}{seeds}{void}"
