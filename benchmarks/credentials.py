"""False alarms on real source, and recall on planted credentials, of Rollbook and of two secret scanners.

Every finding in the source counts as a false alarm, also a made-up key in a package's own documentation.
"""

import argparse
import json
import re
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from benchmarks.cases import blind_credentials
from benchmarks.cases.planted_credentials import ROUNDS, Planted, leaks, planted
from rollbook.backend.redaction.credentials import find_credentials
from rollbook.backend.redaction.redactor import Redactor

SUFFIXES = (".py", ".pyi", ".js", ".mjs", ".cjs", ".ts")
TEST_FILE = re.compile(r"/(?:tests?|__tests__)/")
"""A package's tests are where it keeps made-up passwords."""
LARGEST_FILE = 500_000
"""A larger file of source is a bundle or a table, and would outweigh hundreds of others."""

Findings = dict[Path, list[str]]
"""The values that a scanner found in each file."""


def rollbook(folder: Path) -> Findings:
    findings = {}
    for path in folder.iterdir():
        text = path.read_text(errors="replace")
        findings[path] = [text[start:end] for start, end in set(find_credentials(text))]
    return findings


def detect_secrets(folder: Path) -> Findings:
    from detect_secrets.core.scan import scan_file
    from detect_secrets.settings import default_settings

    # Called like this, it asks no service whether a key is valid.
    with default_settings():
        return {path: [found.secret_value for found in scan_file(str(path))] for path in folder.iterdir()}


def kingfisher(folder: Path) -> Findings:
    program = shutil.which("kingfisher", path=sysconfig.get_path("scripts")) or "kingfisher"
    offline = ["--no-validate", "--no-update-check"]
    command = [
        program,
        "scan",
        str(folder),
        *offline,
        "--no-dedup",
        "--jobs",
        "1",
        "--quiet",
        "--format",
        "jsonl",
    ]
    findings = defaultdict(list)
    for line in subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines():
        found = json.loads(line).get("finding")
        if found:
            findings[Path(found["path"])].append(found["snippet"])
    return findings


SCANNERS: dict[str, Callable[[Path], Findings]] = {
    "Rollbook": rollbook,
    "detect-secrets": detect_secrets,
    "Kingfisher": kingfisher,
}


def sources(root: Path, suffixes: tuple[str, ...], megabytes: float, rng: Random) -> Iterator[Path]:
    """Yields files of the folder at random, until they have this size."""
    paths = sorted(path for path in root.rglob("*") if path.suffix in suffixes and path.is_file())
    rng.shuffle(paths)
    left = megabytes * 1e6
    for path in paths:
        if left > 0 and (path.suffix not in SUFFIXES or path.stat().st_size <= LARGEST_FILE):
            left -= path.stat().st_size
            yield path


def false_alarms(paths: list[Path], scanners: list[str], show: bool) -> None:
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    if not paths:
        raise SystemExit("No file has one of the suffixes. --suffixes names others.")
    outside_tests = {path for path in paths if not TEST_FILE.search(path.as_posix())}
    other_megabytes = sum(path.stat().st_size for path in outside_tests) / 1e6
    print(f"{len(paths):,} files, {megabytes:.1f} MB, of which {other_megabytes:.1f} MB are no tests")
    with tempfile.TemporaryDirectory() as folder:
        originals = {Path(folder, f"{number}{path.suffix}"): path for number, path in enumerate(paths)}
        for copy, path in originals.items():
            shutil.copyfile(path, copy)
        for name in scanners:
            started = time.perf_counter()
            findings = SCANNERS[name](Path(folder))
            rate = megabytes / (time.perf_counter() - started)
            count = sum(map(len, findings.values()))
            others = sum(len(values) for copy, values in findings.items() if originals[copy] in outside_tests)
            print(
                f"  {name:16}{count:7,} findings,{count / megabytes:7.2f} a MB. Outside tests"
                f"{others:7,},{others / other_megabytes:7.2f} a MB.{rate:7.1f} MB/s"
            )
            if show and name == "Rollbook":
                for copy, values in findings.items():
                    for value in values:
                        print(f"    {originals[copy]}: {value[:60]!r}")


def is_caught(case: Planted, scanner: str, found: list[str]) -> bool:
    """Rollbook must leave no eight characters of the secret. For another scanner, any finding in it is enough."""
    if scanner == "Rollbook":
        return not leaks(case.secret, Redactor(case.text).of(case.text))
    return bool(found)


def recall(cases: list[Planted], scanners: list[str], show: bool) -> None:
    totals = Counter(case.group for case in cases)
    print(
        f"{len(cases):,} planted: "
        + ", ".join(f"{group.lower()} ({count})" for group, count in totals.items())
    )
    with tempfile.TemporaryDirectory() as folder:
        files = {Path(folder, f"{number}.txt"): case for number, case in enumerate(cases)}
        for path, case in files.items():
            path.write_text(case.text + "\n")
        for name in scanners:
            findings = SCANNERS[name](Path(folder))
            missed = [
                case for path, case in files.items() if not is_caught(case, name, findings.get(path, []))
            ]
            by_group = Counter(case.group for case in missed)
            shares = "".join(f"{1 - by_group[group] / count:9.1%}" for group, count in totals.items())
            print(f"  {name:16}{1 - len(missed) / len(cases):7.1%} in all, and by kind{shares}")
            if show and name == "Rollbook":
                for case in missed:
                    print(f"    {case.text[:100]!r}")


def blind_set(rng: Random) -> Iterator[Planted]:
    """Yields the cases that were written without sight of the rules."""
    for _ in range(ROUNDS):
        for kind, text, secret in blind_credentials.credentials(rng):
            yield Planted("Blind", kind, text, secret)


def changed_look_alikes(rng: Random) -> None:
    texts = [text for _ in range(ROUNDS) for _, text in blind_credentials.look_alikes(rng)]
    changed = sum(Redactor(text).of(text) != text for text in texts)
    print(f"  Of that set's {len(texts):,} look-alikes, Rollbook changes {changed:,}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="of source; by default, the installed packages")
    parser.add_argument("--megabytes", type=float, default=50, help="drawn from each folder")
    parser.add_argument("--suffixes", type=lambda text: tuple(text.split(",")), default=SUFFIXES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scanner", action="append", choices=list(SCANNERS))
    parser.add_argument("--show", action="store_true", help="list Rollbook's false alarms and misses")
    asked = parser.parse_args()
    chosen = asked.scanner or list(SCANNERS)
    recall(list(planted(Random(asked.seed))), chosen, asked.show)
    recall(list(blind_set(Random(asked.seed))), chosen, asked.show)
    changed_look_alikes(Random(asked.seed))
    for root in asked.folders or [Path(sysconfig.get_path("purelib"))]:
        print(f"{root}: ", end="")
        false_alarms(
            list(sources(root, asked.suffixes, asked.megabytes, Random(asked.seed))), chosen, asked.show
        )
