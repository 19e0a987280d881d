"""What the tests of training and serving start from."""

import psutil

from rollbook import Book
from support.own_programs import SERVER, TRAINER
from support.rounds import write_tasks
from support.templates import model
from support.tools import is_dead, read_jsonl, rollbook


def sums(folder, count=40):
    rows = ({"id": f"t{n}", "question": f"What is {n} plus 1000?", "answer": n + 1000} for n in range(count))
    return write_tasks(folder / "tasks.csv", rows)


def freeze_sums(folder, name="best", numbers=range(100, 110), **options):
    chats = [
        {
            "messages": [
                {"role": "user", "content": f"What is {n} plus 1000?"},
                {"role": "assistant", "content": str(n + 1000)},
            ]
        }
        for n in numbers
    ]
    with Book(folder / "rollbook.db") as book:
        ids = book.add(chats)
        book.freeze(name, f"id:{','.join(map(str, ids))}", **options)


def train(folder, *more, dataset="best", base=None, name="student", fault="", serve=SERVER, code=0):
    """Trains with the stand-in programs."""
    own = ("--command", f"{TRAINER} {fault}", "--serve", serve)
    return rollbook(
        folder, "train", dataset, "--base", base or model("qwen2_5"), "--name", name, *own, *more, code=code
    )


def requests_in(diary):
    return [entry["body"] for entry in read_jsonl(diary) if "body" in entry]


def is_gone(pid):
    try:
        return is_dead(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


def left_in(folder):
    """Lists all that the folder of the models holds, hidden or not."""
    return sorted(path.name for path in folder.glob("rollbook-models/*"))


def small_model(folder, family="qwen2_5"):
    """Saves random weights beside a tokenizer that loses no text, and gives the path."""
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, set_seed

    from support.templates import model_folder

    tokenizer = AutoTokenizer.from_pretrained(model_folder(folder, family))
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "bos_token_id": None,
    }
    set_seed(0)
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **tokens, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)
