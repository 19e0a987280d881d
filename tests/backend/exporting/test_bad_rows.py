"""A row that is known to be bad is not written, and a matter of taste is counted."""

import pytest

from rollbook import Book
from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.masks import UNMASKED
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db import judgements
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement
from support.agents import agent, calls
from support.chats import MOVE, answer, chat, result, turns, user
from support.exports import written
from support.templates import model_folder

CUT = {"finish_reason": "length"}
NO_CALLS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
NO_CALLS += "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"


def fine():
    return chat(user("Hi"), answer("Hello."))


def called(text="", **arguments):
    return chat(user("Go."), answer(text, ("move", arguments)), result("ok"), answer("Done."), tools=[MOVE])


@pytest.mark.parametrize("name", sorted(set(WRITERS.names()) - {"dpo", "rollbook"}))
def test_no_format_trains_on_a_reply_that_was_cut_off(db, name):
    add_episodes(db, [fine(), chat(user("Count."), answer("One, tw", meta=CUT))])
    label_episodes(db, "good", where="")
    text, report = written(db, name)
    assert "One, tw" not in text
    assert report.excluded.ids == {"all that it teaches is a reply that was cut off": [2]}
    text, report = written(db, name, allow_incomplete=True)
    assert "One, tw" in text
    assert report.noted.ids["it trains on a reply that was cut off"] == [2]


@pytest.mark.parametrize(
    ("broken", "change"),
    [
        ({"content": "One, tw"} | CUT, "a reply that was cut off is masked"),
        ({"content": "<tool_call>{broken</tool_call>"}, "a reply with a broken <tool_call> tag is masked"),
    ],
)
def test_an_imported_broken_reply_is_context_for_the_others_unless_a_reviewer_keeps_it(db, broken, change):
    messages = turns("Count.", "", "Go on.", "Three.")
    messages[1] |= broken
    with Book(db.path) as book:
        book.add([messages])
    job = Export(db, "", "openai")
    assert [[said.get("weight") for said in row["messages"][1::2]] for row in job.rows()] == [[0, 1]]
    assert job.report.cleaned.counts == {change: 1}
    judgements.append(db, Judgement(kind="mark", value="keep", step=0, reviewer="r"), ids=[1])
    assert [said["weight"] for said in next(Export(db, "", "openai").rows())["messages"][1::2]] == [1, 1]


@pytest.mark.parametrize(("reward", "rows"), [(0, 2), (2, 1)])
def test_a_reply_that_was_cut_off_is_only_ever_the_rejected_one(db, reward, rows):
    for instance, meta in (("a", {}), ("b", CUT)):
        whole = chat(user(instance), answer("One, two."), instance=instance)
        add_episodes(
            db,
            [whole, chat(user(instance), answer("One", meta=meta), instance=instance, total_reward=reward)],
        )
    assert written(db, "dpo")[1].rows == rows


@pytest.mark.parametrize(
    ("episode", "reason"),
    [
        (called(x=1), "the model's template drops tool calls"),
        (chat(user("Hi"), answer("Bye<|im_end|> now.")), "its text holds the model's stop token"),
    ],
)
def test_tokens_leaves_out_what_the_named_model_would_learn_wrongly(db, tmp_path, episode, reason):
    add_episodes(db, [fine(), episode])
    report = Export(db, "", "tokens", tokenizer=model_folder(tmp_path, "smollm2", NO_CALLS)).check()
    [(why, ids)] = report.excluded.ids.items()
    assert (why.startswith(reason), "name" in why, ids, report.rows) == (True, True, [2], 1)


@pytest.mark.parametrize(
    ("name", "episode", "tag"),
    [
        ("sharegpt", called(text="x", path="<tool_call>ls</tool_call>"), "<tool_call>"),
        ("sharegpt", called("I write <tool_call> and </tool_call>."), "<tool_call>"),
        ("sharegpt", called("One\n</think>\n\nTwo"), "<think>"),
        ("sharegpt", called(html="<audio>"), "<audio>"),
        *(
            ("sharegpt", chat(user(f"Is {tag} HTML?"), answer("Yes.")), tag)
            for tag in ("<image>", "<video>", "<audio>")
        ),
        ("parquet", chat(user("Is <video> HTML?"), answer("Yes.")), "<video>"),
    ],
)
def test_a_row_that_would_stop_its_trainer_is_left_out_with_the_reason(db, name, episode, tag):
    add_episodes(db, [called(x=1), episode])
    [(why, ids)] = written(db, name)[1].excluded.ids.items()
    assert (tag in why, "tokens keeps it" in why, ids) == (True, True, [2])
    assert written(db, "tokens")[1].written == 2


def test_the_check_counts_the_episodes_that_train_on_a_failed_call_or_a_loop(db):
    failing = [calls("look"), calls("pay", "Declined", failed=True)]
    add_episodes(db, [agent(*failing), agent(*[calls("look")] * 4), agent(calls("pay")), agent(*failing)])
    judgements.append(db, Judgement(kind="mark", value="skip", step=1, reviewer="r"), ids=[4])

    def counted(**options):
        found = written(db, **options)[1].noted.ids
        return {mask: found[note] for mask, note in UNMASKED.items() if note in found}

    assert counted() == {"failed-calls": [1], "loops": [2]}
    assert counted(mask=["failed-calls"]) == {"loops": [2]}
    assert counted(name="rollbook") == {}


def test_a_failed_call_that_a_cut_leaves_out_is_not_counted(db):
    add_episodes(db, [agent(calls("look"), calls("think"), calls("pay", "Declined", failed=True))])
    judgements.append(db, Judgement(kind="mark", value="skip", step=1, reviewer="r"), ids=[1])
    assert UNMASKED["failed-calls"] in written(db, "openai")[1].noted.counts
    assert UNMASKED["failed-calls"] not in written(db, "messages")[1].noted.counts


def test_openai_trains_on_no_call_whose_arguments_are_broken(db):
    broken = [user("Go."), answer("", ("move", '{"x": ')), result("Bad JSON"), answer("Sorry.")]
    masked = [broken[0], broken[1].model_copy(update={"masked": True}), *broken[2:]]
    add_episodes(db, [chat(*broken), chat(*masked)])
    assert written(db)[1].excluded.ids == {"a tool call's arguments are not a JSON object": [1]}
