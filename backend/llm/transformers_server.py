"""How `transformers serve` is started and asked, so that it samples as the user has said."""

import json
import sys

from rollbook.backend.system.extras import need_installed
from rollbook.backend.system.ports import LOOPBACK
from rollbook.db.records import Json

VARIABLES = {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
_BATCHING = {"--cb-max-memory-percent": 0.3, "--cb-block-size": 32, "--cb-max-batch-tokens": 512}
"""Left alone, its cache would take nearly all free memory. Small blocks let short turns share their history."""


def arguments(weights: str, port: int, *, is_batched: bool) -> list[str]:
    need_installed("train", "torch", "transformers", "accelerate", "openai")
    program = [sys.executable, "-P", "-m", "transformers.cli.transformers", "serve", weights]
    program += ["--host", LOOPBACK, "--port", str(port)]
    if not is_batched:
        return program
    return [*program, "--continuous-batching", *(f"{flag}={value}" for flag, value in _BATCHING.items())]


def can_batch(sampling: Json, own: Json) -> bool:
    """With batching, it ignores any sampling setting that the model's `own` generation config does not use."""
    temperature, samples = sampling.get("temperature"), bool(own.get("do_sample"))
    if sampling.keys() - {"temperature", "max_tokens", "max_completion_tokens"}:
        return False
    if temperature == 0:
        return not samples or bool(own.get("top_k"))
    return temperature is None or (samples and own.get("temperature") not in (None, 1))


def fields(sampling: Json) -> Json:
    """A temperature alone does not make it sample."""
    return {"generation_config": json.dumps({"do_sample": True})} if sampling.get("temperature") else {}
