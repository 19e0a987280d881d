"""A model's tokenizer and chat template, read from its files. It needs no torch, and runs none of the model's code."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.llm.chat_template import ChatTemplate
from rollbook.backend.system.extras import reinstall_command
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import decode
from rollbook.db.records import Json

_TEMPLATE_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
_CONFIGS = ("special_tokens_map.json", "chat_template.json", "tokenizer_config.json")
_CHANGED_INTERFACE = (AttributeError, TypeError, ImportError)


class ModelTokenizer:
    def __init__(self, name: str, chat_template: str | None = None) -> None:
        """`name` is a model on the Hugging Face Hub, a tokenizer.json, or a folder with one.

        `chat_template` is the text of one that takes the place of its own.
        """
        self.name = name
        self._file = file = _tokenizer_file(name)
        try:
            config = {
                key: value for each in _CONFIGS for key, value in _read(file.with_name(each)).items() if value
            }
            self.generation = _read(file.with_name("generation_config.json"))
            special = _special_tokens(config)
            sources = {"default": chat_template} if chat_template else _template_sources(config, file.parent)
            self._templates = {kind: ChatTemplate(source, special) for kind, source in sources.items()}
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise _cannot_load(
                name, f"its settings cannot be read ({_cause(error)}). Check the files in {file.parent}."
            ) from error
        with _blaming("tokenizers", name):
            self._tokenizer = _open(name, file, config)
            ends = self.generation.get("eos_token_id")
            stops = [self._tokenizer.token_to_id(special.get("eos_token", "")), *(as_list(ends) or [ends])]
            added = as_object(decode(self._tokenizer.to_str())).get("added_tokens")
            # A library that lacks a part of what is used fails here, and not in the middle of an export.
            self.text(self.ids_and_offsets("")[0])
            plain = self._tokenizer.encode("a")
            self.added_start = self.text(plain.ids[: plain.special_tokens_mask.index(0)])
            """What the tokenizer puts before any text unless it is told not to, such as Llama's BOS."""
        self._chat_template = chat_template
        self.stop_ids = {stop for stop in stops if isinstance(stop, int)}
        controls = [re.escape(token["content"]) for token in as_list(added) if token["special"]]
        self.control_tokens = re.compile("|".join(controls) or r"(?!)")

    def template(self, has_tools: bool) -> ChatTemplate | None:
        return (self._templates.get("tool_use") if has_tools else None) or self._templates.get("default")

    def save(self, folder: Path) -> None:
        """Copies its files, so that transformers loads this very tokenizer and template from the folder."""
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._file, folder / "tokenizer.json")
        names = ["generation_config.json", *_CONFIGS, *_TEMPLATE_FILES.values()]
        for name in names:
            if (self._file.parent / name).is_file():
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(self._file.parent / name, folder / name)
        if self._chat_template:
            replace_template(folder, self._chat_template)

    def ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def ids_and_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        found = self._tokenizer.encode(text, add_special_tokens=False)
        return found.ids, found.offsets

    def text(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))


load_tokenizer = lru_cache(4)(ModelTokenizer)


def replace_template(folder: Path, chat_template: str) -> None:
    """A file of this name outranks a template in the settings."""
    (folder / _TEMPLATE_FILES["default"]).write_bytes(chat_template.encode())
    for other in (_TEMPLATE_FILES["tool_use"], "chat_template.json"):
        (folder / other).unlink(missing_ok=True)


def _tokenizer_file(name: str) -> Path:
    path = Path(name)
    if not os.path.exists(path):  # Unlike `Path.exists`, it takes a name of any length.
        with _blaming("huggingface-hub", name):
            path = _download(name)
    file = path / "tokenizer.json" if path.is_dir() else path
    if not file.is_file():
        raise _cannot_load(
            name, "it has no tokenizer.json. For a GGUF or an adapter, name its original model."
        )
    return file


def _download(name: str) -> Path:
    from huggingface_hub import errors, snapshot_download

    wanted = ["tokenizer.json", "generation_config.json", *_CONFIGS, *_TEMPLATE_FILES.values()]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except errors.GatedRepoError as error:
        raise _cannot_load(
            name, "the model is gated. Accept its licence on the Hugging Face Hub, and set HF_TOKEN."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise _cannot_load(
            name,
            "there is no such folder or model. Name a model as OWNER/NAME, and set HF_TOKEN if it is private.",
        ) from error
    except _CHANGED_INTERFACE:
        raise
    except Exception as error:  # Each version of the client has another HTTP library, with errors of its own.
        raise _cannot_load(
            name,
            f"it could not be downloaded ({_cause(error.__cause__ or error)}). "
            "Check the connection to the Hugging Face Hub, or name a folder with the model's files.",
        ) from error


def _open(name: str, file: Path, config: Json) -> Any:
    import tokenizers

    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(file))
    except _CHANGED_INTERFACE:
        raise
    except Exception as error:  # The library has no error of its own for a bad file.
        raise _cannot_load(
            name,
            f"{file} cannot be read by tokenizers {tokenizers.__version__} ({_cause(error)}). "
            "It is no tokenizer.json, is damaged, or is of a newer kind.",
        ) from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if str(config.get("tokenizer_class")).startswith("GPT2Tokenizer"):
        # transformers builds this kind anew, without further steps such as SmolLM2's for digits.
        spaced = bool(config.get("add_prefix_space"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=spaced)
    return tokenizer


def _special_tokens(config: Json) -> dict[str, str]:
    texts = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
    return {key: text for key, text in texts.items() if key.endswith("_token") and isinstance(text, str)}


def _template_sources(config: Json, folder: Path) -> dict[str, str]:
    given = config.get("chat_template", [])
    sources = (
        {"default": given} if isinstance(given, str) else {each["name"]: each["template"] for each in given}
    )
    if (folder / _TEMPLATE_FILES["default"]).is_file():
        sources = {}  # As in transformers, the files take the place of all that the settings hold.
    for kind, file in _TEMPLATE_FILES.items():
        if (folder / file).is_file():
            sources[kind] = (folder / file).read_text("utf-8")
    return {kind: sources[kind] for kind in _TEMPLATE_FILES if kind in sources}


def _read(file: Path) -> Json:
    return as_object(decode(file.read_bytes())) if file.is_file() else {}


@contextmanager
def _blaming(library: str, name: str) -> Iterator[None]:
    """Puts an error that nothing else explains down to the library."""
    try:
        yield
    except RollbookError:
        raise
    except Exception as error:
        raise _cannot_load(
            name, f"the library {library} failed ({_cause(error)}). Run: {reinstall_command(library)}"
        ) from error


def _cannot_load(name: str, why: str) -> RollbookError:
    return RollbookError(f"Cannot load the tokenizer '{name}': {why}")


def _cause(error: BaseException) -> str:
    return describe(error).splitlines()[0][:200]
