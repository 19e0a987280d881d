"""The program that hands rows to TRL. A dataset's card shows it, and `rollbook train` runs it."""

import json
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from rollbook.backend.core.options import option

IMPORTS = "import torch\nfrom datasets import load_dataset"
# Loaded together, a validation file may hold no field that the training file lacks.
LOADER = """def load(file):
    return load_dataset("json", data_files=file, split="train")"""
LORA_RATE, FULL_RATE = 2e-4, 2e-5
_TOKENS_AT_ONCE = 2048
"""Rows go through the model together for as long as they stay below this, which bounds the memory."""
_HARDWARE = """gpu = torch.accelerator.is_available()
if torch.cuda.is_available():
    bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
else:
    bf16 = not gpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
dtype = torch.bfloat16 if bf16 else torch.float32"""
_LORA = 'LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")'


class TrlSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    full: bool = option(False, "Train every weight", "Train every weight, and no LoRA adapter.")
    epochs: float = option(3, "Epochs", "Passes over the dataset.", gt=0, le=1000)
    learning_rate: float | None = option(
        None,
        "Learning rate",
        f"By default {LORA_RATE:g} for an adapter, and {FULL_RATE:g} for every weight.",
        gt=0,
        le=1,
        unset="Default",
    )
    batch_size: int = option(8, "Rows a step", "The rows of one step of the optimiser.", ge=1, le=65_536)

    @property
    def rate(self) -> float:
        return self.learning_rate or (FULL_RATE if self.full else LORA_RATE)

    def describe(self) -> str:
        kind = "In full" if self.full else "LoRA"
        return f"{kind}, epochs {self.epochs:g}, learning rate {self.rate:g}, batch size {self.batch_size}"


def script(
    base: str,
    train: str,
    validation: str | None,
    longest: int,
    settings: TrlSettings | None = None,
    *,
    kind: str = "SFT",
    output: str = "trained",
    seed: int = 0,
    more: Sequence[str] = (),
    imports: str = IMPORTS,
    loader: str = LOADER,
) -> str:
    """`kind` starts the names of the trainer and of its config. `more` are further arguments of the config."""
    settings = settings or TrlSettings()
    # KTO estimates its baseline from the other rows of a batch, so it needs several at once.
    at_once = settings.batch_size if kind == "KTO" else _rows_at_once(settings.batch_size, longest)
    # A rate for SFT would be far too high for preferences, which keep TRL's own.
    rate = [f"learning_rate={settings.rate!r}"] if kind == "SFT" else []
    config = [
        _text(output),
        "max_length=None",
        *more,
        *rate,
        f"num_train_epochs={settings.epochs:g}",
        f"per_device_train_batch_size={at_once}",
        f"per_device_eval_batch_size={at_once}",
        f"gradient_accumulation_steps={settings.batch_size // at_once}",
        "warmup_steps=0.1",
        f"seed={seed}",
        "use_cpu=not gpu",
        "bf16=bf16",
        "gradient_checkpointing=gpu",
        # Small updates would be rounded away in weights of 16 bits.
        f'model_init_kwargs={{"dtype": {"torch.float32" if settings.full else "dtype"}}}',
        *(['eval_strategy="epoch"'] if validation else []),
        "logging_steps=0.01",
        "logging_nan_inf_filter=False",
        "disable_tqdm=True",
        'save_strategy="no"',
        'report_to="none"',
    ]
    arguments = [_text(base), "args=config", f"train_dataset=load({_text(train)})"]
    if validation:
        arguments.append(f"eval_dataset=load({_text(validation)})")
    if not settings.full:
        arguments.append(f"peft_config={_LORA}")
        imports += "\nfrom peft import LoraConfig"
    return f"""{imports}
from transformers import set_seed
from trl import {kind}Config, {kind}Trainer


{loader}


{_HARDWARE}
set_seed({seed})
config = {kind}Config({_one_a_line(config)})
trainer = {kind}Trainer({_one_a_line(arguments)})
trainer.train()

model = {"trainer.model" if settings.full else "trainer.model.merge_and_unload()"}
model.config.use_cache = True
model.to(dtype).save_pretrained(config.output_dir)
trainer.processing_class.save_pretrained(config.output_dir)
"""


def _rows_at_once(batch_size: int, longest: int) -> int:
    most = min(batch_size, _TOKENS_AT_ONCE // max(longest, 1))
    return max((rows for rows in range(1, most + 1) if batch_size % rows == 0), default=1)


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _one_a_line(arguments: Sequence[str]) -> str:
    return "\n" + "".join(f"    {argument},\n" for argument in arguments)
