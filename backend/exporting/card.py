"""The dataset card."""

import re
from datetime import UTC, datetime
from pathlib import Path, PurePath

from rollbook.backend.core.wording import plural
from rollbook.backend.exporting.recipes import recipe_text
from rollbook.backend.exporting.report import Report
from rollbook.backend.exporting.selection import TAKEOVER, Selection, Unit
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.training.snippets import Dataset
from rollbook.backend.llm.tokenizer import load_tokenizer
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.jsontext import scrub

CARD_FILE = "README.md"
CREDENTIALS_LINE = "- Credentials: "


def stored_card(db: Database, name: str) -> str:
    return b"".join(datasets.files(db, name)[CARD_FILE]).decode()


def contents_of(unit: Unit) -> set[str]:
    """What a row holds that not every model's template can write."""
    found = {
        part
        for said in unit.row.messages
        for part in ("tool_calls", "reasoning", "images")
        if getattr(said, part)
    }
    if any(len(said.tool_calls) > 1 for said in unit.row.messages):
        found.add("parallel_calls")
    return found | {"tool_calls"} if unit.chats[0].tools else found


def published_options(selection: Selection) -> ExportOptions:
    """A recipe is published with its rows, so it is redacted as they are."""
    return selection.redaction.of(selection.options.model_copy(update={"where": selection.where}))


def write_card(
    title: str, selection: Selection, rows: dict[str, int], hashes: dict[str, str], holds: set[str]
) -> str:
    options, (name, _, version) = published_options(selection), title.partition("@")
    made = "Written again from that dataset" if selection.is_frozen else "Frozen"
    credentials = "replaced" if selection.redaction.replaces_credentials else "kept"
    report, writer = selection.report, selection.writer
    # A card's reader has no use for the options that would settle these.
    noted = [f"{plural(count, 'episode')}: {note}" for note, count in report.noted.counts.items()]
    left_out = dict(report.excluded.counts)
    if selection.keep_takeover:
        left_out.pop(TAKEOVER, None)  # A warning says that the dataset keeps them.
    lines = [
        *("---", "configs:", "- config_name: default", "  data_files:"),
        *(f"  - split: {PurePath(file).stem}\n    path: {file}" for file in rows),
        *("---", "", f"# {name}", ""),
        f"Version {version}. {made} by Rollbook on {datetime.now(UTC):%Y-%m-%d}, in the format `{options.format}`. "
        f"{writer.description}.",
        "",
        f"- Filter: {_code(options.where) if options.where and options.where.strip() else 'everything'}",
        f"- Episodes: {report.matched:,} matched, and {report.written:,} gave {report.rows:,} rows",
        f"{CREDENTIALS_LINE}{credentials}",
        f"- Duplicates: {report.duplicates:,}, {_fate_of_duplicates(report, options.dedupe)}",
        *(f"- Left out {count:,}: {reason}" for reason, count in left_out.items()),
        *(f"- Rows dropped, {count:,} in all: {reason}" for reason, count in report.dropped_rows.items()),
        *(f"- Cleaned {count:,}: {change}" for change, count in report.cleaned.counts.items()),
        *(f"- Warning: {_code(warning)}" for warning in [*noted, *report.file_warnings]),
        *("", "## Sources", ""),
        *(
            selection.redaction.of(f"- {_code(env)} by {_code(policy)}: {count:,}")
            for (env, policy), count in report.sources.most_common()
        ),
        *("", "## Files", "", "| File | Rows | SHA-256 |", "|---|---|---|"),
        *(f"| {file} | {rows.get(file, '')} | `{digest}` |" for file, digest in hashes.items()),
        *(
            "",
            "`provenance.jsonl` names the task and the episodes behind each row. No question is in two splits.",
        ),
    ]
    recipe = recipe_text(options)
    fence = "`" * max(3, _longest_ticks(recipe) + 1)
    lines += ["", "## Recipe", "", "Save this as `recipe.toml`, and give it to `rollbook export --recipe`."]
    lines += ["", f"{fence}toml\n{recipe}{fence}"]
    if snippet := writer.snippet(_for_snippets(selection, rows, holds)):
        lines += ["", "## Training", "", "In this folder:", "", snippet]
    # Training leaves its checkpoints in the same folder.
    upload = f'hf upload {name} . --repo-type dataset --private --exclude "trained/*"'
    lines += ["", "## Publishing", "", f"```sh\n{upload}\n```"]
    return scrub("\n".join(lines) + "\n")


def _for_snippets(selection: Selection, rows: dict[str, int], holds: set[str]) -> Dataset:
    model, stops = selection.options.tokenizer, []
    if model:
        tokenizer = load_tokenizer(model)
        stops = [tokenizer.text([stop]) for stop in sorted(tokenizer.stop_ids)]
        if (path := Path(model)).exists():
            model = str((path if path.is_dir() else path.parent).resolve())  # The snippet is run elsewhere.
    train, *others = rows
    return Dataset(
        train=train,
        validation=others[0] if others else None,
        named_model=model,
        longest=max(selection.report.lengths),
        has_calls="tool_calls" in holds,
        has_reasoning="reasoning" in holds,
        has_images="images" in holds,
        has_parallel_calls="parallel_calls" in holds,
        fewest_rows=min(rows.values()),
        stop_tokens=tuple(stops),
    )


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _fate_of_duplicates(report: Report, dedupe: bool) -> str:
    if dedupe:
        return "dropped"
    if report.duplicates_kept == report.duplicates:
        return "kept"
    return f"of which {report.duplicates_kept:,} kept"


def _code(text: str) -> str:
    """Markdown that shows this text, whatever is in it."""
    fence = "`" * (1 + _longest_ticks(text))
    return f"{fence} {' '.join(text.split())} {fence}" if "`" in text else f"`{' '.join(text.split())}`"
