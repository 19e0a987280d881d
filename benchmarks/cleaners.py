"""Each cleaner's precision and recall on a planted set, through the public interface."""

import argparse
import csv
import json
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.cases import planted
from benchmarks.cases.planted import Case, Message
from rollbook import Book

Verdicts = list[tuple[Case, bool]]
"""Each case, and whether the cleaner acted on it."""


def write(path: Path, rows: Iterable[object]) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def export(chats: list[list[Message]], **options: Any) -> list[list[Message]]:
    with tempfile.TemporaryDirectory() as folder, Book(Path(folder, "rollbook.db")) as book:
        book.import_file(write(Path(folder, "in.jsonl"), ({"messages": chat} for chat in chats)))
        book.export(out := Path(folder, "out.jsonl"), where="", format="openai", **options)
        return [json.loads(line)["messages"] for line in out.read_text().splitlines()]


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def phrase_in(chat: list[Message], place: str) -> str:
    """What now stands where `planted.redaction` put a phrase."""
    if place in ("arguments", "JSON result"):
        text = (
            chat[1]["tool_calls"][0]["function"]["arguments"] if place == "arguments" else chat[2]["content"]
        )
        return str(*json.loads(text).values()) if is_json(text) else str(text)
    return "\n".join(chat[{"prompt": 0, "shell result": 4, "reply": 5}[place]]["content"].split("\n")[1:-1])


def redacted(cases: list[Case]) -> tuple[Verdicts, list[str]]:
    chats = export([case.messages for case in cases[::2]], redact=True)
    verdicts, stand_ins = [], []
    for case, chat in zip(cases, (chat for chat in chats for _ in range(2)), strict=True):
        now = {phrase_in(chat, place) for place in case.places}
        # Any eight characters of a secret, in either place, are a leak.
        leaks = any(case.value[at : at + 8] in text for text in now for at in range(len(case.value) - 7))
        verdicts.append((case, not leaks if case.positive else now != {case.phrase}))
        if case.positive and now != {case.phrase}:
            stand_ins.append(now)
    arguments = [
        call["function"]["arguments"]
        for chat in chats
        for turn in chat
        for call in turn.get("tool_calls", [])
    ]
    return verdicts, [
        f"Arguments that are valid JSON: {sum(map(is_json, arguments))} of {len(arguments)}",
        f"JSON results that are still valid: {sum(is_json(chat[2]['content']) for chat in chats)} of {len(chats)}",
        f"Replaced values with one stand-in in their episode: {sum(len(now) == 1 for now in stand_ins)} of {len(stand_ins)}",
    ]


def masked(cases: list[Case], mask: str) -> Verdicts:
    verdicts = []
    for case, chat in zip(cases, export([case.messages for case in cases], mask=mask), strict=True):
        weights = [message["weight"] for message in chat if message["role"] == "assistant"]
        verdicts.append((case, (all if case.positive else any)(weights[turn] == 0 for turn in case.turns)))
    return verdicts


def dropped(cases: list[Case], **options: Any) -> Verdicts:
    def texts(chat: list[Message]) -> tuple[str, ...]:
        return tuple(message.get("content") or "" for message in chat)

    chats = [case.messages for case in cases]
    # Rows have no ids, so a chat is known by its texts.
    kept, given = set(map(texts, export(chats, **options))), set(map(texts, chats))
    assert len(given) == len(chats) and kept <= given
    return [(case, texts(case.messages) not in kept) for case in cases]


def unlike(questions: list[str], cases: list[Case]) -> Verdicts:
    half = len(questions) // 2
    with tempfile.TemporaryDirectory() as folder:
        lines = write(
            Path(folder, "a.jsonl"), ({"question": each, "answer": "-"} for each in questions[:half])
        )
        with (table := Path(folder, "b.csv")).open("w", newline="") as file:
            csv.writer(file).writerows([("question", "answer"), *((each, "-") for each in questions[half:])])
        return dropped(cases, unlike=[lines, table])


def print_misses(name: str, verdicts: Verdicts) -> None:
    print(f"\n== {name}")
    totals = Counter((case.positive, case.kind) for case, _ in verdicts)
    wrong = Counter((case.positive, case.kind) for case, hit in verdicts if hit != case.positive)
    for (positive, kind), count in sorted(wrong.items()):
        print(f"{'missed' if positive else 'wrongly hit':12}{count:4} of {totals[positive, kind]:<4}{kind}")


def main(seed: int, misses: bool) -> None:
    redaction, checks = redacted(list(planted.redaction(Random(seed))))
    results = {
        "--redact": redaction,
        "--mask failed-calls": masked(list(planted.failed_calls(Random(seed))), "failed-calls"),
        "--mask loops": masked(list(planted.loops(Random(seed))), "loops"),
        "--dedupe-near": dropped(list(planted.near_repeats(Random(seed))), dedupe_near=True),
        "--unlike": unlike(*planted.overlaps(Random(seed))),
    }
    print(f"{'cleaner':20}{'planted':>9}{'hard negatives':>16}{'precision':>11}{'recall':>8}")
    for name, verdicts in results.items():
        positives = sum(case.positive for case, _ in verdicts)
        hits = [case.positive for case, hit in verdicts if hit]
        precision = f"{sum(hits) / len(hits):.1%}" if hits else "-"
        print(
            f"{name:20}{positives:9}{len(verdicts) - positives:16}{precision:>11}{sum(hits) / positives:8.1%}"
        )
    print("\nAfter --redact", *checks, sep="\n")
    if misses:
        for name, verdicts in results.items():
            print_misses(name, verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="count what was missed or wrongly hit, by kind")
    asked = parser.parse_args()
    main(asked.seed, asked.misses)
