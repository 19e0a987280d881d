"""Collect, select, export, fine-tune with TRL, and play the tuned models: won episodes against sound steps.

Everything is kept in the folder that is named, and a stage whose result is already there is passed over.
"""

import argparse
import subprocess
import sys
from functools import cache
from itertools import combinations_with_replacement, count
from pathlib import Path

from benchmarks.measure import ROLLBOOK, serving
from rollbook.backend.core.template import Template
from rollbook.backend.envs.blackjack.env import Blackjack, describe_hand, hand_value
from rollbook.backend.envs.blackjack.odds import expected_return
from rollbook.backend.exporting.export import Export
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SELECTIONS = {"won-only": ("policy:random success:true", "all"), "sound-steps": ("policy:random", "sound")}
FRESH_SEED = 1_000_000


def export(db: Database, where: str, steps: str, rows: int, path: Path) -> None:
    """Export a random sample of the matching episodes, of the size that gives exactly `rows` rows."""
    for seed in count():

        def sample(size: int, seed: int = seed) -> Export:
            return Export(db, f"{where} sample:{size} sample-seed:{seed}", "prompt-completion", steps=steps)

        low, high = 20, 4 * rows
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if sample(middle).check().rows < rows else (low, middle)
        if sample(low).write(path).rows == rows:
            return


def fine_tune(data: Path, output: Path) -> None:
    from datasets import load_dataset
    from trl import SFTConfig, SFTTrainer

    settings = SFTConfig(
        output_dir=str(output.with_suffix(".training")),
        learning_rate=3e-4,
        per_device_train_batch_size=8,
        num_train_epochs=1,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
    )
    rows = load_dataset("json", data_files=str(data), split="train")
    trainer = SFTTrainer(model=MODEL, args=settings, train_dataset=rows)
    trainer.train()
    trainer.save_model(str(output))


def computed_returns(model_folder: Path) -> tuple[float, float]:
    """The expected return when sampling, and when taking the likelier move, with one hand for each situation."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    model = AutoModelForCausalLM.from_pretrained(model_folder)
    system = {"role": "system", "content": Template(Blackjack.spec).system.content}
    hands = {
        hand_value(list(h)): list(h) for n in (3, 2) for h in combinations_with_replacement(range(1, 11), n)
    }

    @cache
    def hits(total: int, usable_ace: bool, dealer_card: int) -> float:
        asked = [system, {"role": "user", "content": describe_hand(hands[total, usable_ace], dealer_card)}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
        hit, stick = (tokenizer.encode(f"{prompt}<answer>{move}</answer>") for move in ("Hit", "Stick"))
        fork = next(at for at, pair in enumerate(zip(hit, stick, strict=False)) if pair[0] != pair[1])
        with torch.no_grad():
            logits = model(torch.tensor([hit[:fork]]), logits_to_keep=1).logits[0, -1]
        return float(logits[[hit[fork], stick[fork]]].softmax(0)[0])

    return expected_return(hits), expected_return(lambda *situation: float(hits(*situation) > 0.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=600, help="training rows for each model")
    parser.add_argument("--hands", type=int, default=200, help="hands that each tuned model plays")
    asked = parser.parse_args()
    folder = asked.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    with Database(folder / "rollbook.db") as db:

        def play(name: str, *options: object) -> None:
            if not count_episodes(db, f"policy:{name}"):
                command = ["run", "blackjack", "--policy-name", name, *options, "--db", db.path]
                subprocess.run([*ROLLBOOK, *map(str, command)], check=True)

        play("random", "--episodes", 50_000)
        # Both files come first, so that no tuned model's hands enter the estimates.
        for name, selection in SELECTIONS.items():
            if not (folder / f"{name}.jsonl").exists():
                export(db, *selection, asked.rows, folder / f"{name}.jsonl")
        fresh = ("--episodes", asked.hands, "--seed", FRESH_SEED)
        play("optimal", "--policy", "optimal", *fresh)
        for name in SELECTIONS:
            if not (tuned := folder / name).exists():
                fine_tune(folder / f"{name}.jsonl", tuned)
            print(
                "{}: {:+.3f} when sampling, {:+.3f} when greedy".format(name, *computed_returns(tuned)),
                flush=True,
            )
            server = (Path(sys.executable).with_name("transformers"), "serve", tuned, "--device", "cpu")
            with serving(*server, "--host", "127.0.0.1", "--port") as url:
                sampling = ("--sampling", "temperature=1", "--sampling", "max_tokens=16")
                play(name, "--policy", f"llm:{tuned}", "--base-url", url, *sampling, *fresh)
        subprocess.run([*ROLLBOOK, "ratings", "--db", db.path], check=True)
        print(f"The Ratings page: rollbook ui --db {db.path}")


if __name__ == "__main__":
    main()
