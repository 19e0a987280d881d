"""Measures each line of the table in docs/performance.md beside its peer or baseline."""

import argparse
import gc
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import analyse, collecting, long_episodes, rounds, scale, tasks
from rollbook.backend.cli.main import GC_THRESHOLD

AT_LEAST = {
    "client": (collecting.client, 1),
    "client-and-server": (collecting.client_and_server, 1.5),
    "local": (collecting.local, 0.8),
    "instant-model": (collecting.instant_model, 10),
    "tasks": (tasks.speed, 15),
    "slow-model": (collecting.slow_model, 0.9),
}
AT_MOST = {
    "import-chats": (long_episodes.importing, 1.1),
    "export-chats": (long_episodes.exporting, 2.5),
    "export": (scale.export, 4),
    "long-episode": (lambda folder: long_episodes.long_episode(), 1.5),
    "label-wait": (long_episodes.label_wait, 10),
    "lists": (scale.lists, 3),
    "browser": (scale.browser, 2),
    "analyse": (analyse.pages, 2),
    "rounds": (rounds.pages, 2),
    "memory": (scale.memory, 1.3),
    "long-chat": (scale.long_chat, 2),
    "task-memory": (tasks.memory, 1.3),
    "start-up": (scale.start_up, 1.5),
    "size": (scale.size, 1),
    "writer": (scale.writer, None),
}
# These print their own ratios, and can be run by themselves as `python -m benchmarks.NAME`.
MODULES = ("importing", "review", "proxy", "recording", "sandbox", "convert", "tools", "mcp_tools")


def main() -> None:
    lines = AT_LEAST | AT_MOST | dict.fromkeys(MODULES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LINE", help=f"default: all of {', '.join(lines)}")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the large databases here, for next time"
    )
    parser.add_argument(
        "--litellm", metavar="PATH", help="LiteLLM's command, without which `proxy` has no latency"
    )
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(lines):
        parser.error(f"there is no line {', '.join(unknown)}")
    gc.set_threshold(GC_THRESHOLD)  # As in every command. The baselines get it too.
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (asked.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for name in asked.names or lines:
            print(f"\n== {name}", flush=True)
            if name in MODULES:
                _run_module(name, asked.litellm)
                continue
            measure, target = lines[name]
            measured = (measure if name in AT_LEAST else partial(measure, folder))()
            for part, ratio in measured.items() if isinstance(measured, dict) else [("", measured)]:
                sign, holds = (">=", ratio >= target) if name in AT_LEAST else ("<=", ratio <= target)
                verdicts.append(
                    f"{name} {part}".ljust(24)
                    + f"{ratio:6.2f}x  {sign} {target}  {'holds' if holds else 'MISSED'}"
                )
    print("", *verdicts, sep="\n")


def _run_module(name: str, litellm: str | None) -> None:
    arguments = [litellm] if name == "proxy" and litellm else []
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


if __name__ == "__main__":
    main()
