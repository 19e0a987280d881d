"""What a dataset's card says to run, for each trainer. Each is run in the dataset's folder."""

import json
import re
import shlex
from pathlib import PurePath
from typing import NamedTuple

from rollbook.backend.formats.training.trl_script import IMPORTS, LOADER, script
from rollbook.db.episodes.packing import CHARACTERS_PER_TOKEN

_PLAIN_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_AGENT_MODEL = "Qwen/Qwen3-0.6B"
_VISION_MODEL = "Qwen/Qwen3-VL-2B-Instruct"
_VERL_MODEL = "Qwen/Qwen2.5-0.5B-Instruct"
"""Unlike Qwen3's, its template writes a turn alone as it does in a conversation."""
_VERL_BATCH = 32
# LLaMA-Factory has templates of its own. The first whose pattern is in the model's name is taken.
_LLAMA_FACTORY_TEMPLATES = {
    "deepseek-r1": "deepseekr1",
    "qwen3-vl.*instruct": "qwen3_vl_nothink",
    "qwen3-vl": "qwen3_vl",
    r"qwen3\.5": "qwen3_5",
    r"qwen3\.6": "qwen3_6",
    "qwen3-(?!coder|omni).*instruct": "qwen3_nothink",
    "qwen3-(?!coder|omni)": "qwen3",
    r"qwen2(\.5)?-vl": "qwen2_vl",
    r"qwen2(\.5)?-(?!audio|omni)": "qwen",
    "llama-3.*vision": "mllama",
    "llama-3": "llama3",
    "gemma-3-(270m|1b)|gemma-2-": "gemma2",
    "gemma-3-": "gemma3",
    r"^gemma-(1\.1-)?[27]b": "gemma",
    "mistral-small": "mistral_small",
    "mistral-nemo": "ministral",
    "mistral-7b|mixtral": "mistral",
    "smollm2": "smollm2",
}
_THINKS = ("deepseekr1", "qwen3", "qwen3_vl", "qwen3_5", "qwen3_6")
"""Those of models whose own template keeps the reasoning of the latest turns only."""
_OPENAI_IMPORTS = """import json
from contextlib import suppress

import torch
from datasets import Dataset, Features, Json, List, Value"""
_OPENAI_LOADER = """def examples(row):
    # Each answer of weight 1 is an example, with the turns before it as its prompt.
    messages, tools, images = row["messages"], row.get("tools"), []
    for at, message in enumerate(messages):
        message.setdefault("content", "")
        for call in message.get("tool_calls", []):
            with suppress(ValueError):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        for part in message["content"] if isinstance(message["content"], list) else []:
            if part["type"] == "image_url":
                images.append(part.pop("image_url")["url"])
                part["type"] = "image"
        if message.pop("weight", 0):
            yield {"prompt": messages[:at], "completion": [message], "tools": tools, "images": images[:]}


def load(file):
    with open(file, encoding="utf-8") as lines:
        rows = [example for line in lines for example in examples(json.loads(line))]
    columns = dict.fromkeys(("prompt", "completion", "tools"), List(Json()))
    data = Dataset.from_list(rows, Features(columns | {"images": List(Value("string"))}))
    return data if any(data["images"]) else data.remove_columns("images")"""
_VERL_LOADER = """Save this as `loader.py`. It undoes what Parquet does to tools: null keys, and objects kept as JSON text.

```python
import json

from verl.utils.dataset.multiturn_sft_dataset import MultiTurnSFTDataset


def restored(entry):
    entry = {key: value for key, value in entry.items() if value is not None}
    for key, value in entry.items():
        if key in ("arguments", "parameters") and isinstance(value, str):
            entry[key] = json.loads(value)
        elif key == "function":
            entry[key] = restored(value)
        elif key == "tool_calls":
            entry[key] = [restored(call) for call in value]
    return entry


class Rows(MultiTurnSFTDataset):
    def _read_files_and_process(self):
        super()._read_files_and_process()
        if self.tools:
            self.tools = [[restored(t) for t in row] if isinstance(row, list) else None for row in self.tools]

    def _build_messages(self, example):
        return [restored(message) for message in super()._build_messages(example)]
```"""


class Dataset(NamedTuple):
    """What a snippet must fit."""

    train: str
    validation: str | None
    named_model: str | None
    longest: int
    """Its longest row, in tokens. Without a named model, that is an estimate."""
    has_calls: bool
    has_reasoning: bool
    has_images: bool
    has_parallel_calls: bool = False
    fewest_rows: int = 1
    """The rows of its smaller file."""
    stop_tokens: tuple[str, ...] = ()
    """Those of the named model."""

    @property
    def model(self) -> str:
        """Without a named one, a small one whose template writes all that the rows hold."""
        if self.named_model:
            return self.named_model
        if self.has_images:
            return _VISION_MODEL
        return _AGENT_MODEL if self.has_calls or self.has_reasoning else _PLAIN_MODEL

    @property
    def family(self) -> str | None:
        """LLaMA-Factory's name for the model's template. The folders above a model say nothing of it."""
        name = PurePath(self.model).name.lower()
        return next((own for like, own in _LLAMA_FACTORY_TEMPLATES.items() if re.search(like, name)), None)

    @property
    def max_length(self) -> int:
        """It cuts no row. Trainers add a little, and an image takes many tokens.

        An estimate leaves room for a token a byte, which is what digits and some scripts take.
        """
        factor = 1.1 if self.named_model else CHARACTERS_PER_TOKEN
        needed = self.longest * factor + 256 + (8192 if self.has_images else 0)
        return int(-(-needed // 256) * 256)


def trl(dataset: Dataset, kind: str, *more: str, imports: str = IMPORTS, loader: str = LOADER) -> str:
    files = dataset.train, dataset.validation
    code = script(
        dataset.model, *files, dataset.longest, kind=kind, more=more, imports=imports, loader=loader
    )
    return f"```python\n{code}```"


def axolotl(dataset: Dataset) -> str:
    def entries(key: str, file: str) -> str:
        return f"""{key}:
  - path: {file}
    ds_type: json
    split: train
    type: chat_template
    field_messages: messages
    message_field_training: train
"""

    tests = entries("test_datasets", dataset.validation) if dataset.validation else ""
    # Axolotl otherwise trains on the tokenizer's EOS only, which is not what ends Gemma's turns.
    ends = f"eot_tokens: {json.dumps(dataset.stop_tokens)}\n" if len(dataset.stop_tokens) > 1 else ""
    return f"""Save this as `train.yaml`, and run `axolotl train train.yaml`.

```yaml
base_model: {json.dumps(dataset.model)}
chat_template: tokenizer_default
{ends}{entries("datasets", dataset.train)}{tests}sequence_len: {dataset.max_length}
output_dir: trained
dataset_prepared_path: trained/prepared
micro_batch_size: 1
gradient_accumulation_steps: 8
learning_rate: 2.0e-5
```"""


def llama_factory(dataset: Dataset) -> str:
    held = dataset.validation
    evaluation = f"eval_dataset: {PurePath(held).stem}\neval_strategy: epoch\n" if held else ""
    chosen = f"template: {dataset.family}\n" if dataset.family else ""
    advice = ""
    if not dataset.family:
        advice = " Add the model's `template` from LLaMA-Factory's list: its guess has no images, and generic tool calls."
        if dataset.has_calls:
            advice += (
                " Text before a call is in `<think>` tags, which `gemma4`, `gpt_oss` and `seed_oss` refuse."
            )
    return f"""Save this as `train.yaml`, and run `llamafactory-cli train train.yaml`.{advice}

```yaml
model_name_or_path: {json.dumps(dataset.model)}
{chosen}stage: sft
do_train: true
finetuning_type: lora
dataset_dir: .
dataset: {PurePath(dataset.train).stem}
{evaluation}cutoff_len: {dataset.max_length}
output_dir: trained
```"""


def verl(dataset: Dataset) -> str:
    if dataset.model == _AGENT_MODEL and not dataset.named_model:
        dataset = dataset._replace(named_model=_VERL_MODEL, longest=CHARACTERS_PER_TOKEN * dataset.longest)
    thinks = dataset.family in _THINKS
    joins_results = dataset.has_parallel_calls and (dataset.family or "").startswith("qwen")
    settings = [
        f"data.train_files={dataset.train}",
        *([f"data.val_files={dataset.validation}"] if dataset.validation else []),
        *(["data.custom_cls.path=loader.py", "data.custom_cls.name=Rows"] if dataset.has_calls else []),
        # verl drops a batch that is not full, in either file.
        f"data.train_batch_size={min(_VERL_BATCH, dataset.fewest_rows)}",
        f"data.max_length={dataset.max_length}",
        f"data.max_token_len_per_gpu={max(8192, dataset.max_length)}",
        shlex.quote(f"model.path={json.dumps(dataset.model, ensure_ascii=False)}"),
        "trainer.default_local_dir=trained",
        "trainer.logger=console",
    ]
    advice = "verl writes each turn alone, and stops if the whole conversation would be written otherwise."
    if thinks and dataset.has_reasoning:
        advice += " It stops here: written alone, this model's turns lose their reasoning."
        advice += " Export as `tokens` for TRL, or with `--reasoning strip`."
    elif thinks or joins_results:
        settings.append("data.ignore_input_ids_mismatch=true")
        changes = [
            *(["answers have no empty think block"] if thinks else []),
            *(["each result of parallel calls has a turn of its own"] if joins_results else []),
        ]
        advice += f" That check is off here, so {' and '.join(changes)}."
    else:
        advice += " Then export as `tokens` for TRL."
    lines = " \\\n  ".join(
        ["torchrun --standalone --nproc_per_node=1 -m verl.trainer.sft_trainer", *settings]
    )
    return "\n\n".join([*([_VERL_LOADER] if dataset.has_calls else []), f"```sh\n{lines}\n```", advice])


def openai(dataset: Dataset) -> str:
    """OpenAI's own fine-tuning is closed to most accounts, so this trains an open model on the same files."""
    code = trl(dataset, "SFT", imports=_OPENAI_IMPORTS, loader=_OPENAI_LOADER)
    return (
        "OpenAI ended self-serve fine-tuning on 15 December 2026. This trains an open model with TRL instead, and "
        f"uploads nothing. A service that takes OpenAI's format needs only the files.\n\n{code}"
    )
