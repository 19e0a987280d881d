"""A reply to a prompt that the server did not read is a fault of the endpoint."""

import pytest

from rollbook import Book
from rollbook.backend.core.policy import PolicyError
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.episodes.queries import get_episode
from rollbook.db.records import Image, Message
from support.model_bodies import chat_body, messages_body
from support.models import scripted_model
from support.tools import rollbook

LONG = " ".join(f"Line {number} of the report is in order." for number in range(2700))
VERDICT = '{"reason": "Right.", "score": 1, "label": "good"}'


def ollama(text, tokens=2050, **usage):
    return chat_body({"content": text}, prompt_tokens=tokens, total_tokens=tokens + 10, **usage)


def test_a_played_episode_is_an_error_with_the_way_out_and_the_run_goes_on(db, tmp_path):
    (tmp_path / "tasks.csv").write_text(f"question,answer\n{LONG} How many?,2\n1+1?,2\n")
    with scripted_model(ollama("2")) as model:
        done = rollbook(tmp_path, "run", "tasks.csv", "--policy", "llm:tiny", "--base-url", model.url)
    assert "num_ctx" in done.stderr and "OLLAMA_CONTEXT_LENGTH" in done.stderr
    with Book(db.path) as book:
        [void] = book.find("status:error")
        assert (void.fault, void.success, void.total_reward, void.scores) == ("policy", None, None, {})
        assert book.export(tmp_path / "train.jsonl", "").rows == 1


@pytest.mark.parametrize(
    "command", [["grade", "--grader", "llm:tiny"], ["judge", "--model", "llm:tiny", "--rubric", "Be right."]]
)
def test_no_verdict_is_taken_from_a_model_that_did_not_read_the_episode(db, tmp_path, command):
    with Book(db.path) as book:
        book.add([{"role": "user", "content": LONG}, {"role": "assistant", "content": LONG}])
    with scripted_model(ollama(VERDICT)) as model:
        done = rollbook(tmp_path, *command, "--base-url", model.url, code=1)
    episode = get_episode(db, 1)
    assert (episode.label, [score.value for score in episode.scores.values() if score.value]) == (None, [])
    assert "OLLAMA_CONTEXT_LENGTH" in done.stderr


@pytest.mark.parametrize(
    ("prompt", "tokens"),
    [
        (LONG, 3000),
        ("total=add(left.value,right.value);" * 600, 2050),
        ("今天下午在图书馆讨论问题。" * 800, 2050),
    ],
    ids=["whole messages dropped", "code", "Chinese"],
)
def test_other_counts_and_texts_show_it_too(prompt, tokens):
    with scripted_model(ollama("Hi", tokens)) as model, pytest.raises(PolicyError, match="read only"):
        ChatEndpoint(ModelSettings(base_url=model.url)).complete(
            "tiny", [Message(role="user", content=prompt)]
        )


PICTURE = f"data:image/png;base64,{'iVBORw0K' * 50_000}"
CACHED = messages_body({"type": "text", "text": "Hi"})
CACHED["usage"] = {"input_tokens": 2050, "cache_read_input_tokens": 25_000, "output_tokens": 1}
SOUND = {
    "read whole": ({"content": LONG}, ollama("Hi", 27_000)),
    "cached apart": ({"content": LONG}, ollama("Hi", prompt_tokens_details={"cached_tokens": 25_000})),
    "cached by llama.cpp": ({"content": LONG}, ollama("Hi") | {"timings": {"cache_n": 25_000}}),
    "cached by Anthropic": ({"content": LONG}, CACHED),
    "no usage": ({"content": LONG}, ollama("Hi") | {"usage": None}),
    "zero": ({"content": LONG}, ollama("Hi", 0)),
    "a stand-in's constant": ({"content": LONG}, ollama("Hi", 1000)),
    "an image": ({"content": "What is it?", "images": [Image(url=PICTURE)]}, ollama("Hi")),
    "spaces": ({"content": f"a{' ' * 96_000}b"}, ollama("Hi", 1100)),
    "rules": ({"content": f"{'=' * 79}\n" * 1200}, ollama("Hi")),
    "one letter": ({"content": "a" * 96_000}, ollama("Hi", 6000)),
}


@pytest.mark.parametrize("case", SOUND)
def test_there_is_no_false_alarm(case):
    asked, reply = SOUND[case]
    with scripted_model(reply) as model:
        settings = ModelSettings(base_url=model.url, api="messages" if reply is CACHED else "chat")
        assert ChatEndpoint(settings).complete("tiny", [Message(role="user", **asked)]).content == "Hi"


def test_a_user_may_ask_the_server_to_shorten_the_prompt():
    with scripted_model(ollama("Hi")) as model:
        settings = ModelSettings(base_url=model.url, sampling={"truncate_prompt_tokens": 2050})
        assert ChatEndpoint(settings).complete("tiny", [Message(role="user", content=LONG)]).content == "Hi"
