"""A teacher plays tool tasks, students are trained on three selections of that, and play tasks that were held out.

Everything is kept in the folder that is named, and a stage whose result is already there is passed over.
"""

import argparse
import json
import subprocess
import sys
from itertools import accumulate
from pathlib import Path
from random import Random

from benchmarks import student
from benchmarks.measure import ROLLBOOK, serving
from rollbook.backend.envs.shop.questions import read_question
from rollbook.backend.envs.shop.tasks import generate
from rollbook.backend.tasks.built_in import SHOP_TOOLS

TEACHER = "scripted-confused"
SELECTIONS = {
    "everything": ("--where", f"policy:{TEACHER} parent:none"),
    "wins": ("--where", f"policy:{TEACHER} parent:none success:true"),
    "ours": ("--where", f"policy:{TEACHER} success:true", "--mask", "failed-calls,loops"),
}
SHOP_TASKS = 2000
TEACHERS_TASKS = 150
IGNORED = -100


class Loop:
    def __init__(self, folder: Path, tokens: int, tasks: int) -> None:
        self.folder, self.tokens, self.tasks = folder, tokens, tasks

    def rollbook(self, *arguments: object) -> str:
        command = [*ROLLBOOK, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def count(self, where: str) -> int:
        return int(self.rollbook("ls", "--count", where)) if (self.folder / "rollbook.db").exists() else 0

    def play(self, split: str, *options: object) -> None:
        rules = ("--tools", SHOP_TOOLS, "--grader", "number", "--max-steps", 10)
        self.rollbook("run", f"{split}/shop.jsonl", *rules, *options)

    def write_tasks(self) -> None:
        """The shortest kind, which takes three calls. A product is asked about in only one split."""
        splits: dict[str, list[str]] = {"train": [], "test": []}
        for task in generate(SHOP_TASKS):
            if (question := read_question(str(task.prompt))) and question.kind == "restock_cost":
                split = "test" if Random(question.values["product"]).random() < 0.25 else "train"
                splits[split].append(
                    json.dumps({"id": task.id, "prompt": task.prompt, "answer": task.reference})
                )
        for split, lines in splits.items():
            (self.folder / split).mkdir(parents=True, exist_ok=True)
            (self.folder / split / "shop.jsonl").write_text("\n".join(lines))

    def collect(self) -> None:
        if not self.count(f"policy:{TEACHER}"):
            self.play("train", "--policy", TEACHER, "--episodes", TEACHERS_TASKS)
        self.rollbook("repair", f"policy:{TEACHER}", "--policy", TEACHER)
        student.save_tokenizer(self.folder / "tokenizer")
        for name, selection in SELECTIONS.items():
            self.rollbook(
                "export", *selection, "--format", "tokens", "--tokenizer", "tokenizer", "-o", f"{name}.jsonl"
            )

    def sample(self, name: str, seed: int) -> Path:
        """Random rows with exactly `tokens` trained tokens: the last of them loses its excess."""
        rows = [json.loads(line) for line in (self.folder / f"{name}.jsonl").read_text().splitlines()]
        Random(seed).shuffle(rows)
        left, kept = self.tokens, []
        for row in rows:
            trained = list(accumulate(label != IGNORED for label in row["labels"]))
            length = trained.index(left) + 1 if trained[-1] >= left else len(trained)
            kept.append(json.dumps({column: values[:length] for column, values in row.items()}))
            if not (left := left - trained[length - 1]):
                (path := self.folder / f"{name}-{seed}.jsonl").write_text("\n".join(kept))
                return path
        raise SystemExit(
            f"The selection '{name}' has only {self.tokens - left:,} trained tokens. Lower --tokens."
        )

    def train_and_play(self, name: str, seed: int) -> None:
        if self.count(f"policy:{name}-{seed} -status:running") == self.tasks:
            return
        if self.count(f"policy:{name}-{seed}"):  # Its server is gone, so a run that was stopped starts again.
            self.rollbook("delete", "--where", f"policy:{name}-{seed}", "--yes")
        if not (tuned := self.folder / f"{name}-{seed}").exists():
            student.fine_tune(self.sample(name, seed), self.folder / "tokenizer", seed, tuned)
        server = (Path(sys.executable).with_name("transformers"), "serve", tuned, "--device", "cpu")
        batching = (
            "--dtype",
            "bfloat16",
            "--continuous-batching",
            "--cb-num-blocks",
            1024,
            "--cb-block-size",
            32,
        )
        with serving(*server, *batching, "--host", "127.0.0.1", "--port") as url:
            self.play(
                "test",
                *("--policy", f"llm:{tuned}", "--policy-name", f"{name}-{seed}", "--base-url", url),
                *("--sampling", "temperature=0", "--sampling", "max_tokens=80"),
                *("--episodes", self.tasks, "--concurrency", 10),
            )

    def report(self, seeds: int) -> None:
        def students(name: str) -> str:
            return "policy:" + ",".join(f"{name}-{seed}" for seed in range(seeds))

        print(self.rollbook("stats", "--by", "policy"))
        for worse, better in (("everything", "wins"), ("everything", "ours"), ("wins", "ours")):
            print(
                f"== {better} against {worse}",
                self.rollbook("compare", students(worse), students(better)),
                sep="\n",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokens", type=int, default=6000, help="trained tokens for each student")
    parser.add_argument("--tasks", type=int, default=20, help="held-out tasks that each student plays")
    parser.add_argument("--seeds", type=int, default=3, help="students for each selection")
    asked = parser.parse_args()
    loop = Loop(asked.folder.resolve(), asked.tokens, asked.tasks)
    loop.write_tasks()
    loop.collect()
    for seed in range(asked.seeds):
        for name in SELECTIONS:
            loop.train_and_play(name, seed)
    loop.report(asked.seeds)


if __name__ == "__main__":
    main()
