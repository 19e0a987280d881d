"""Rows of token ids, against transformers and TRL, with real chat templates."""

import subprocess
import sys
from pathlib import Path

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.preview import as_tokens
from rollbook.backend.llm import chat_template
from rollbook.backend.llm.chat_api import wire_tool
from rollbook.backend.llm.template_rows import message_row
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import Image, Message
from support.chats import MOVE, answer, chat, result, user
from support.templates import ENDS, model, model_folder

SYSTEM = Message(role="system", content="Be brief.")
TALK = [
    user("Un café, s'il vous plaît? 你好"),
    answer("The first answer."),
    user("And?"),
    answer("A wrong answer.", masked=True),
    user("No."),
    answer("The second answer."),
]
WITH_CALLS = [user("Go."), answer("", ("move", {"x": 1})), result("Moved."), answer("Done.")]
WRITE_CALLS = ["qwen3", "qwen2_5", "llama3_1", "mistral_medium_3_5"]


def official(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model(name))


def applied(tokenizer, messages, tools=(), asking=False):
    return tokenizer.apply_chat_template(
        [message_row(said) for said in messages],
        tools=[wire_tool(tool) for tool in tools] or None,
        add_generation_prompt=asking,
        return_dict=False,
    )


def trained_texts(tokenizer, ids, labels):
    """Each with the index of its first token."""
    starts = [at for at, label in enumerate(labels) if label != -100 and (not at or labels[at - 1] == -100)]
    ends = [[*labels, -100].index(-100, start) for start in starts]
    assert all(label in (-100, token) for token, label in zip(ids, labels, strict=True))
    return [(start, tokenizer.decode(ids[start:end])) for start, end in zip(starts, ends, strict=True)]


def units(db, name, format="tokens", **options):
    job = Export(db, "", format, tokenizer=model(name), **options)
    return list(job.selection.units()), job


def notes(db, folder, format="messages"):
    report = Export(db, "", format, tokenizer=folder).check()
    return "\n".join(report.noted.counts)


@pytest.mark.parametrize(
    ("name", "messages"),
    [*((name, TALK) for name in ENDS), *((name, WITH_CALLS) for name in WRITE_CALLS)],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_rows_are_the_official_tokens_and_each_turn_has_its_prompt_of_inference(db, name, messages):
    tokenizer, tools = official(name), [MOVE] * (messages is WITH_CALLS)
    add_episodes(db, [chat(*messages, tools=tools)])
    found, job = units(db, name)
    trained = []
    for unit in found:
        ids, labels = unit.row.data["input_ids"], unit.row.data["labels"]
        assert ids == applied(tokenizer, unit.row.messages, tools)
        texts = trained_texts(tokenizer, ids, labels)
        for (start, text), turn in zip(texts, unit.row.trained, strict=True):
            assert ids[:start] == applied(tokenizer, messages[:turn], tools, asking=True)
            assert (messages[turn].content or "move") in text
            assert text.endswith(ENDS[name][1])
        shown = as_tokens(job.selection, unit)["stretches"]
        assert [each["text"] for each in shown if each["trained"]] == [text for _, text in texts]
        assert "".join(each["text"] for each in shown) == tokenizer.decode(ids)
        trained += unit.row.trained
    assert trained == ([1, 5] if messages is TALK else [1, 3])
    assert len(found) == (2 if name == "qwen3" else 1)
    assert sorted(job.report.lengths.elements()) == sorted(len(unit.row.data["labels"]) for unit in found)


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "gemma3", "mistral", "smollm2"])
def test_the_batches_of_trl_hold_exactly_our_labels(db, tmp_path, name):
    from datasets import load_dataset
    from transformers import LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    add_episodes(db, [chat(SYSTEM, *TALK), chat(user("Hi"), answer("Hello."))])
    job = Export(db, "", "tokens", tokenizer=model(name))
    job.write(tmp_path / "a.jsonl")
    data = load_dataset("json", data_files=str(tmp_path / "a.jsonl"), split="train", cache_dir=tmp_path)
    tokenizer = official(name)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    config = SFTConfig(str(tmp_path), max_length=None, bf16=False, use_cpu=True, report_to=[])
    trainer = SFTTrainer(network, config, train_dataset=data, processing_class=tokenizer)
    [batch] = trainer.get_train_dataloader()
    seen = [
        (ids[mask == 1].tolist(), labels[mask == 1].tolist())
        for ids, labels, mask in zip(
            batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True
        )
    ]
    assert sorted(seen) == sorted((row["input_ids"], row["labels"]) for row in data)


@pytest.mark.parametrize("name", ENDS)
def test_the_length_and_the_preview_of_a_row_of_messages_are_those_of_the_template(db, name):
    add_episodes(db, [chat(*TALK[:3], TALK[5])])
    [unit], job = units(db, name, "messages")
    assert job.report.lengths == {len(applied(official(name), unit.row.messages)): 1}
    first, second = (each["text"] for each in as_tokens(job.selection, unit)["stretches"] if each["trained"])
    assert first.strip() == f"The first answer.{ENDS[name][1]}"
    assert second.endswith(f"The second answer.{ENDS[name][1]}")


def test_reasoning_that_a_template_deletes_from_earlier_turns_is_trained_on_in_a_row_of_its_own(db):
    add_episodes(db, [chat(user("a"), answer("b", reasoning="ONE"), user("c"), answer("d", reasoning="TWO"))])
    texts = [official("qwen3").decode(unit.row.data["input_ids"]) for unit in units(db, "qwen3")[0]]
    assert [("ONE" in text, "TWO" in text) for text in texts] == [(True, False), (False, True)]
    assert "drops the reasoning" in notes(db, model("qwen3"))
    assert "drops the reasoning" not in notes(db, model("qwen3"), "tokens")


@pytest.mark.parametrize("format", ["messages", "prompt-completion", "axolotl"])
def test_a_template_that_drops_calls_is_warned_of(db, format):
    add_episodes(db, [chat(*WITH_CALLS, tools=[MOVE])])
    assert "drops tool calls, so no step teaches to make one" in notes(db, model("smollm2"), format)
    assert "drops" not in notes(db, model("qwen2_5"), format)


def test_what_a_template_refuses_is_counted_in_its_own_words(db):
    add_episodes(db, [chat(SYSTEM, *TALK[:2]), chat(*TALK[:2])])
    refusal = "the model's template refuses it (System role not supported)"
    assert units(db, "gemma")[1].report.left_out == {refusal: 1}
    assert units(db, "gemma", "messages")[1].report.noted.ids == {refusal: [1]}
    assert units(db, "gemma", merge_system=True)[1].report.left_out == {}


@pytest.mark.parametrize(
    ("turn", "warning"),
    [
        ("{{ m.content }}\n", "without its stop token (<|im_end|>)"),
        ("{% if m.role != 'system' %}{{ m.content }}<|im_end|>{% endif %}", "drops a system turn"),
        ("{{ m.content }}<|im_end|>", "drops images"),
    ],
)
def test_other_losses_are_warned_of(db, tmp_path, turn, warning):
    asked = user("What is this?").model_copy(update={"images": [Image(url="data:image/png;base64,AAAA")]})
    add_episodes(db, [chat(SYSTEM, asked, answer("A dot."))])
    template = f"{{% for m in messages %}}{turn}{{% endfor %}}"
    assert warning in notes(db, model_folder(tmp_path / "own", template=template))


def test_a_format_that_cuts_says_what_that_cost_and_offers_tokens(db):
    add_episodes(db, [chat(*TALK, user("More."), answer("The third."))])
    [warning] = Export(db, "").check().file_warnings
    assert warning.endswith("which cost 2 good steps. The format tokens keeps them.")
    job = Export(db, "", "axolotl")
    [row] = job.rows()
    assert [at for at, said in enumerate(row["messages"]) if said["train"]] == [1, 5, 7]
    assert job.report.file_warnings == []


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__mro__[1] }}", "does what no template may"),
        ("{{ messages.append(1) }}", "does what no template may"),
        ("{{ 'a' * 10 ** 10 }}", "does what no template may"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "ran for over"),
        ("{% for %}", "cannot be read"),
    ],
)
def test_a_template_runs_in_a_sandbox(db, tmp_path, monkeypatch, template, message):
    monkeypatch.setattr(chat_template, "MAX_SECONDS", 0.2)
    add_episodes(db, [chat(*TALK[:2])])
    with pytest.raises(RollbookError, match=message):
        notes(db, model_folder(tmp_path / "own", template=template))


def test_tokens_need_a_model_and_neither_torch_nor_transformers(db):
    add_episodes(db, [chat(*TALK)])
    with pytest.raises(RollbookError, match="Name it with --tokenizer"):
        Export(db, "", "tokens").check()
    script = f"""
import sys, rollbook
rollbook.Book({str(db.path)!r}).export({str(db.path.parent / "a.jsonl")!r}, where="", format="tokens", tokenizer={model()!r})
print([name for name in ("torch", "transformers", "tokenizers") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['tokenizers']\n"


def test_a_tokenizer_that_transformers_builds_anew_gives_its_tokens(db, tmp_path):
    from transformers import AutoTokenizer

    config = Path(folder := model_folder(tmp_path / "own", "smollm2")) / "tokenizer_config.json"
    config.write_text(config.read_text().replace("PreTrainedTokenizerFast", "GPT2Tokenizer"))
    add_episodes(db, [chat(*(messages := [user("Steps:\n\n1. Go."), answer("Done.")]))])
    [row] = Export(db, "", "tokens", tokenizer=folder).rows()
    assert row["input_ids"] == applied(AutoTokenizer.from_pretrained(folder), messages)
