"""Benchmarks, run from the repository's root as `python -m benchmarks.NAME`. They share the tests' helpers."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
