"""Writes the files that a trainer is given, from the conversations that a dataset has kept."""

from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from rollbook.backend.core.wording import plural
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.default_format import WITH_MASKS, writer_named
from rollbook.backend.exporting.report import Report
from rollbook.backend.formats.training.template_losses import LOST_TURNS, NO_STOP
from rollbook.backend.formats.training.templated import IGNORED
from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.backend.models.templates import CHATML
from rollbook.backend.training.plan import TOKENS, Base, TrainingPlan
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode_own


class UnfitTemplate(RollbookError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault} Choose another base, or another chat template, such as {CHATML}.")


@dataclass
class Rows:
    train: Path
    validation: Path | None
    tokenizer: Path | None
    """A folder with the base's tokenizer and the template that wrote the rows."""
    count: int = 0
    """Of the training file, like the figures below, which only `tokens` has."""
    tokens: int = 0
    trained_tokens: int = 0
    longest: int = 0
    longest_turn: int = 0
    notes: list[str] = field(default_factory=list)

    def describe(self) -> str:
        if not self.tokens:
            return f"{plural(self.count, 'row')}."
        return (
            f"{plural(self.count, 'row')} of {self.tokens:,} tokens, of which {self.trained_tokens:,} are trained on. "
            f"The longest has {self.longest:,}."
        )


def write_rows(db: Database, plan: TrainingPlan, base: Base, folder: Path) -> Rows:
    dataset, data = datasets.find(db, plan.dataset), folder / "data"
    if writer_named(dataset.format).paired and plan.format != dataset.format:
        raise RollbookError(
            f"{dataset.title} holds preference pairs. Hand them to a trainer of your own, with "
            f"`rollbook train --command COMMAND --format {dataset.format}`. Its card has a program for that."
        )
    tokenizer = None
    if plan.format == TOKENS or base.chat_template:
        tokenizer = folder / "tokenizer"
        model = ModelTokenizer(base.weights, base.chat_template)
        if model.template(has_tools=False) is None:
            raise UnfitTemplate(f"{base.weights} has no chat template.")
        model.save(tokenizer)
    options = {"format": plan.format, "tokenizer": str(tokenizer) if plan.format == TOKENS else None}
    try:
        report = frozen.save(db, dataset.title, data, **options)
    except RollbookError as error:
        _need_whole_turns(base, [str(error)])
        raise
    train, validation = (next(data.glob(f"{split}.*"), None) for split in ("train", "validation"))
    assert train is not None
    rows = Rows(train, validation, tokenizer, count=datasets.summary(db, dataset)["splits"]["train"]["rows"])
    if report:
        _need_all_of(report, plan, base)
        rows.count = report.rows_by_split["train"]
        left_out = [f"Left out {plural(count, 'episode')}: {why}." for why, count in report.left_out.items()]
        # That is TRL's default, which Rollbook lifts and another trainer does not have.
        warnings = [each for each in report.warnings if "default length" not in each]
        rows.notes = [*left_out, *(f"Warning: {warning}" for warning in warnings)]
    if plan.format == TOKENS:
        _count_tokens(rows)
    return rows


def _need_all_of(report: Report, plan: TrainingPlan, base: Base) -> None:
    """To train on what is left would make a model that lacks a whole kind of turn."""
    _need_whole_turns(base, list(report.left_out))
    if report.needing_masks:
        raise RollbookError(
            f"The format {plan.format} cannot hold {plural(report.needing_masks, 'takeover')} of this dataset. "
            f"Choose one of these with --format: {', '.join(WITH_MASKS)}."
        )
    if not plan.command and any(NO_STOP in warning for warning in report.warnings):
        raise UnfitTemplate(
            f"The chat template ends a turn without a stop token of {base.weights}, so the model would never "
            "learn to stop."
        )


def _need_whole_turns(base: Base, reasons: list[str]) -> None:
    for loss, what in LOST_TURNS.items():
        if any(loss in reason for reason in reasons):
            whose = "That chat template" if base.chat_template else f"The chat template of {base.weights}"
            raise UnfitTemplate(f"{whose} drops {what}, which this dataset has.")


def _count_tokens(rows: Rows) -> None:
    with rows.train.open("rb") as lines:
        for line in lines:
            labels = decode_own(line)["labels"]
            rows.tokens += len(labels)
            rows.longest = max(rows.longest, len(labels))
            turns = [len(list(run)) for is_trained, run in groupby(labels, IGNORED.__ne__) if is_trained]
            rows.trained_tokens += sum(turns)
            rows.longest_turn = max([rows.longest_turn, *turns])
