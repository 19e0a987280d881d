import json
import re
import runpy
import shlex
import sys
from types import SimpleNamespace

import pytest
import yaml

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.card import stored_card
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.training import snippets
from rollbook.backend.llm.chat_api import wire_tool
from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Image, Message
from support.chats import MOVE, SAY, answer, chat, result, user
from support.tiny_model import tiny_model

TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}> {% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }} <end> {% endgeneration %}"
    "{% else %}{{ m.content }} <end> {% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
PLAIN = snippets.Dataset("train", None, None, 100, False, False, False)


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    library = pytest.importorskip("datasets")
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return library


@pytest.fixture
def model(tmp_path):
    pytest.importorskip("trl")
    folder = tiny_model(tmp_path / "model", ["first", "yes", "no", *(f"q{n}" for n in range(8))])
    (tmp_path / "model/chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture
def freeze(db, tmp_path, monkeypatch):
    """Goes into a new dataset's folder, and gives the code that its card says to train with, by language."""

    def freeze(episodes, validation=0.5, **options):
        add_episodes(db, episodes)
        label_episodes(db, "good", where="success:true")
        label_episodes(db, "bad", where="success:false")
        frozen.freeze(db, "d", ExportOptions(**options), validation)
        frozen.save(db, "d", tmp_path / "d")
        monkeypatch.chdir(tmp_path / "d")
        training = stored_card(db, "d").split("## Training")[1].split("## Publishing")[0]
        return dict(re.findall(r"```(\w+)\n(.*?)```", training, re.DOTALL))

    return freeze


def attempts():
    return [
        chat(
            *(user(f"q{n}"), answer("first"), user("again"), answer(said)),
            family=f"f{n}",
            instance=f"f{n}",
            success=said == "yes",
        )
        for n in range(8)
        for said in ("yes", "no")
    ]


def loader_of(code):
    """The function with which a TRL snippet opens a file."""
    pytest.importorskip("trl")
    names = {}
    exec(code.split("config = ")[0], names)
    return names["load"]


def settings_of(command):
    return dict(word.split("=", 1) for word in shlex.split(command.replace("\\\n", "")) if "=" in word)


@pytest.mark.parametrize(
    ("name", "trained"),
    [
        ("messages", {"first <end> yes <end>"}),
        ("tokens", {"first <end> yes <end>"}),
        ("prompt-completion", {"first <end>", "yes <end>"}),
        ("dpo", {"yes <end>", "no <end>"}),
        ("kto", {"first <end>", "yes <end>", "no <end>"}),
    ],
)
def test_a_trl_snippet_trains_on_the_answers_only(datasets, model, freeze, name, trained):
    names = {}
    exec(freeze(attempts(), format=name, tokenizer=model)["python"], names)
    trainer = names["trainer"]
    assert trainer.state.global_step
    assert len(trainer.eval_dataset)
    batch = trainer.data_collator(list(trainer.train_dataset))
    counted = batch["labels"] != -100 if "labels" in batch else batch["completion_mask"].bool()
    rows = zip(batch["input_ids" if "input_ids" in batch else "completion_input_ids"], counted, strict=True)
    assert {trainer.processing_class.decode(ids[mask]) for ids, mask in rows} == trained


@pytest.mark.parametrize("name", ["messages", "sharegpt", "parquet"])
def test_the_folder_opens_as_a_dataset_of_two_splits(datasets, freeze, tmp_path, name):
    freeze(attempts(), format=name)
    data = datasets.load_dataset(str(tmp_path / "d"))
    assert list(data) == ["train", "validation"]
    assert sum(data.num_rows.values()) == 8
    assert "episodes" not in data["train"].column_names


def test_a_trl_snippet_loads_a_validation_file_with_a_column_of_its_own(datasets, freeze, tmp_path):
    load = loader_of(freeze(attempts())["python"])
    row = json.loads((tmp_path / "d/train.jsonl").read_text().splitlines()[0])
    (tmp_path / "d/validation.jsonl").write_text(json.dumps(row | {"tools": [wire_tool(MOVE)]}))
    assert load("train.jsonl").column_names == ["messages"]
    assert load("validation.jsonl")[0]["tools"] == [wire_tool(MOVE)]


def test_trl_gets_a_list_of_images_in_every_row(datasets, freeze):
    url = "data:image/png;base64,AAAA"
    questions = Message(role="user", content="this", images=[Image(url=url, at=0)]), user("none")
    code = freeze([chat(asked, answer("yes"), success=True) for asked in questions], validation=0)["python"]
    assert [row["images"] for row in loader_of(code)("train.jsonl")] == [[url], []]


def test_verls_loader_gives_back_the_tools_that_were_stored(freeze, monkeypatch):
    pandas = pytest.importorskip("pandas")

    class Base:
        def _read_files_and_process(self):
            self.frame = pandas.read_parquet("train.parquet", dtype_backend="pyarrow")
            self.tools = self.frame["tools"].tolist()

        def _build_messages(self, example):
            return example["messages"]

    calls = answer("", ("move", {"x": 1}), ("say", {"text": "hi"}))
    used = chat(user("go"), calls, result("1"), result("2", 1), answer("yes"), tools=[MOVE, SAY])
    code = freeze([used, chat(user("q"), answer("a"))], validation=0, format="parquet", where="")
    module = SimpleNamespace(MultiTurnSFTDataset=Base)
    monkeypatch.setitem(sys.modules, "verl.utils.dataset.multiturn_sft_dataset", module)
    settings = settings_of(code["sh"])
    with open(settings["data.custom_cls.path"], "w") as file:
        file.write(code["python"])
    rows = runpy.run_path(file.name)[settings["data.custom_cls.name"]]()
    rows._read_files_and_process()
    assert rows.tools == [[wire_tool(MOVE), wire_tool(SAY)], None]
    asked, called, *_ = rows._build_messages(rows.frame.iloc[0].to_dict())
    assert asked == {"role": "user", "content": "go"}
    assert [call["function"]["arguments"] for call in called["tool_calls"]] == [{"x": 1}, {"text": "hi"}]
    assert (settings["data.train_batch_size"], settings["data.ignore_input_ids_mismatch"]) == ("2", "true")
    assert "Qwen2.5" in settings["model.path"]


def test_verls_check_is_never_turned_off_at_the_cost_of_reasoning():
    qwen3 = PLAIN._replace(named_model="Qwen/Qwen3-8B", has_parallel_calls=True)
    assert "ignore_input_ids_mismatch" in snippets.verl(qwen3)
    assert "ignore_input_ids_mismatch" not in snippets.verl(qwen3._replace(has_reasoning=True))


def test_a_long_row_fits_a_batch_of_verl():
    settings = settings_of(snippets.verl(PLAIN._replace(longest=9000)).split("```")[1])
    assert int(settings["data.max_token_len_per_gpu"]) >= int(settings["data.max_length"]) > 9000


def test_axolotl_is_told_every_token_that_ends_a_turn(model, freeze, tmp_path):
    (tmp_path / "model/generation_config.json").write_text('{"eos_token_id": [1, 2]}')
    config = yaml.safe_load(freeze(attempts(), format="axolotl", tokenizer=model)["yaml"])
    assert config["eot_tokens"] == ["<end>", "<user>"]


def test_llama_factory_evaluates_on_a_dataset_of_the_index(freeze, tmp_path):
    config = yaml.safe_load(freeze(attempts(), format="sharegpt")["yaml"])
    index = json.loads((tmp_path / "d/dataset_info.json").read_text())
    assert [config["dataset"], config["eval_dataset"]] == list(index)
    assert config["eval_strategy"] == "epoch"


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("Qwen/Qwen3-0.6B", "qwen3"),
        ("Qwen/Qwen3-4B-Instruct-2507", "qwen3_nothink"),
        ("Qwen/Qwen3-VL-2B-Instruct", "qwen3_vl_nothink"),
        ("Qwen/Qwen3.5-4B", "qwen3_5"),
        ("Qwen/Qwen2-VL-2B-Instruct", "qwen2_vl"),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "deepseekr1"),
        ("google/gemma-3-1b-it", "gemma2"),
        ("google/gemma-4-31B-it", None),
        ("mistralai/Mistral-Nemo-Instruct-2407", "ministral"),
        ("/models/qwen3-runs/mine", None),
    ],
)
def test_llama_factorys_template_is_the_one_that_it_lists_for_the_model(name, template):
    snippet = snippets.llama_factory(PLAIN._replace(named_model=name))
    assert yaml.safe_load(snippet.split("```yaml")[1].strip("`")).get("template") == template
