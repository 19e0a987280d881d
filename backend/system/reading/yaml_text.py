"""Reads YAML, with errors that name the line."""

from pathlib import Path
from typing import Any

import yaml

from rollbook.backend.system.reading.results import line_error
from rollbook.db.errors import RollbookError


def load_yaml(text: str, path: Path) -> Any:
    """`path` is what errors call the text."""
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        advice = "Replace its no-break spaces with plain ones." if ":\xa0" in text else "Repair it."
        raise line_error(path, line, f"not valid YAML ({cause}). {advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise line_error(path, line, "not valid YAML (it holds a control character). Repair it.") from None
    except (ValueError, LookupError, AttributeError, RecursionError) as error:
        # PyYAML lets these through for a value such as the date 2024-13-45, or `!!bool maybe`.
        raise RollbookError(f"{path} is not valid YAML ({error}). Repair it.") from None
