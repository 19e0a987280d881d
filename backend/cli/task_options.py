"""The options of the commands that read tasks or grade answers."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from rollbook.backend.cli.common import EncodingOption
from rollbook.backend.core.job_options import ToolOptions, UserOptions

Fields = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=COLUMN",
        help="The column of prompt, reference, id, system, choices, image or scenario, or those to ignore. "
        "Join several with +. With no header, give places from 1.",
    ),
]
Graders = Annotated[
    list[str] | None,
    typer.Option(
        "--grader",
        metavar="[NAME=]GRADER",
        help="number, choice, yes-no, contains, exact, json, math, tests, auto, state, calls, llm:MODEL or "
        "python:module:function.",
    ),
]
SecondOpinion = Annotated[
    str | None,
    typer.Option(metavar="llm:MODEL", help="A model to decide doubtful verdicts and failed short texts."),
]
Rubric = Annotated[str | None, "What an llm: grader is to judge."]
RubricFile = Annotated[Path | None, "The same, from a file."]


@dataclass
class TaskFlags:
    tasks: Annotated[Path | None, typer.Option(metavar="FILE", help="Tasks to play on the server.")] = None
    split: Annotated[
        Literal["train", "held-out", "validation"] | None,
        "Play only this side. validation goes with --dataset.",
    ] = None
    field: Fields = None
    all_tools: Annotated[
        list[str] | None,
        typer.Option(
            "--tools", metavar="FILE_OR_URL", help="A Python module, an MCP config, or a tool server's URL."
        ),
    ] = None
    tool_timeout: Annotated[float | None, ToolOptions] = None
    user: Annotated[
        str | None,
        typer.Option(metavar="llm:MODEL", help="A simulated user, who is told each task's scenario."),
    ] = None
    user_url: Annotated[str | None, "That user's endpoint. [default: that of --base-url]"] = None
    user_key_variable: Annotated[
        str | None, typer.Option("--user-api-key-env", help="The variable with the key for --user-url.")
    ] = None
    max_turns: Annotated[int | None, UserOptions] = None
    graders: Graders = None
    second_opinion: SecondOpinion = None
    rubric: Rubric = None
    rubric_file: RubricFile = None
    grader_url: Annotated[str | None, "An llm: grader's endpoint. [default: that of --base-url]"] = None
    grader_key_variable: Annotated[
        str | None, typer.Option("--grader-api-key-env", help="The variable with the key for --grader-url.")
    ] = None
    encoding: EncodingOption = None
    skip_check: Annotated[bool, "Do not try the graders on the references first."] = False

    @property
    def tools(self) -> str | None:
        """The flag takes a list only so that a second one is not passed over."""
        if len(self.all_tools or []) > 1:
            raise typer.BadParameter(
                "A run takes one --tools. Put several MCP servers in one config, or import several modules' "
                "functions into one and list them in its __all__."
            )
        return self.all_tools[0] if self.all_tools else None


def rubric_text(rubric: str | None, rubric_file: Path | None) -> str:
    """Treats a --rubric with a folder or an extension as a file."""
    from rollbook.backend.scoring.rubrics import is_file_name, tidy
    from rollbook.backend.system.reading.text import whole_text

    if rubric and rubric_file:
        raise typer.BadParameter("Give only one of --rubric and --rubric-file.")
    if rubric and (is_file_name(rubric) or (" " in rubric and os.path.isfile(rubric))):
        rubric_file = Path(rubric)
    return tidy(whole_text(rubric_file) if rubric_file else rubric or "")
