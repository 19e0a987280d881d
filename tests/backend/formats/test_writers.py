import json
import zipfile
from importlib.metadata import distribution

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rollbook import Book
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.ragen.prompt import RagenPrompt, RagenSettings
from rollbook.db import judgements
from rollbook.db.episodes.queries import get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import Judgement, Message
from support.chats import MOVE, answer, chat, result, user
from support.tools import make_episode, play

TOOL_USE = chat(
    user("go"), answer("", ("move", {"x": 41})), result("moved"), answer("There."), user("Bye"), tools=[MOVE]
)


def export(db, name, *episodes, **options):
    add_episodes(db, episodes)
    job = Export(db, "", name, **options)
    return list(job.rows()), job.report


def test_each_format_keeps_a_marked_step_out_of_training_by_its_own_means(db):
    add_episodes(db, [chat(user("1"), answer("a"), user("2"), answer("MARKED"), user("3"), answer("c"))])
    judgements.append(db, Judgement(kind="mark", value="skip", step=1, reviewer="r"), ids=[1])
    assert [row["completion"][0]["content"] for row in export(db, "prompt-completion")[0]] == ["a", "c"]
    assert [said.get("weight") for said in export(db, "openai")[0][0]["messages"]] == [
        None,
        1,
        None,
        0,
        None,
        1,
    ]
    for name in ("messages", "sharegpt", "parquet", "atif", "episodes", "ragen"):
        rows, report = export(db, name)
        assert "MARKED" not in json.dumps(rows)
        assert report.warnings == [
            "1 episode: cut before a masked turn",
            "This format must cut a row before a masked turn, which cost 1 good step. The format tokens keeps them.",
        ]


def test_sharegpt_alternates_and_merges_parallel_results(db):
    both = answer("", ("move", {"x": 1}), ("move", {"x": 2}))
    [row], _ = export(
        db,
        "sharegpt",
        chat(user("go"), both, result("1"), result("2", 1), answer("ok"), user("end"), tools=[MOVE]),
    )
    assert [turn["from"] for turn in row["conversations"]] == ["human", "function_call", "observation", "gpt"]
    assert [call["arguments"] for call in json.loads(row["conversations"][1]["value"])] == [
        {"x": 1},
        {"x": 2},
    ]
    assert (row["conversations"][2]["value"], json.loads(row["tools"])[0]["name"]) == ("1\n2", "move")


def test_sharegpt_adds_to_an_index_that_is_there_and_downloads_as_a_zip(db, tmp_path):
    add_episodes(db, [TOOL_USE])
    (tmp_path / "dataset_info.json").write_text('{"theirs": {}}')
    Export(db, "", "sharegpt").write(tmp_path / "mine.jsonl")
    index = json.loads((tmp_path / "dataset_info.json").read_text())
    assert (list(index), index["mine"]["file_name"]) == (["theirs", "mine"], "mine.jsonl")
    (tmp_path / "a.zip").write_bytes(b"".join(Export(db, "", "sharegpt").download()))
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.read("rollbook-sharegpt.jsonl") == (tmp_path / "mine.jsonl").read_bytes()


def test_openai_rows_follow_its_rules(db):
    [row], report = export(db, "openai", TOOL_USE, chat(user("go"), result("stray"), answer("hm")))
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"x": 41}'
    assert (row["messages"][-1], list(row)) == (
        {"role": "assistant", "content": "There.", "weight": 1},
        ["messages", "tools"],
    )
    assert report.left_out == {"a tool result answers no call": 1}
    assert "at least 10 rows" in Export(db, "", "openai").check().file_warnings[0]


def test_atif_follows_its_published_rules(db):
    [document], _ = export(db, "atif", TOOL_USE)
    assert document.keys() == {"schema_version", "session_id", "agent", "steps", "extra"}
    assert [(step["step_id"], step["source"]) for step in document["steps"]] == [
        (1, "user"),
        (2, "agent"),
        (3, "agent"),
    ]
    assert document["steps"][1] == {
        "step_id": 2,
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": "call00000", "function_name": "move", "arguments": {"x": 41}}],
        "observation": {"results": [{"source_call_id": "call00000", "content": "moved"}]},
        "extra": {"reward": 1.0},
    }


def test_ragen_is_the_converters_wording(db):
    play(db, policy="optimal", episodes=20)
    settings = RagenSettings(enable_think=False)
    rows, report = export(db, "ragen", ragen=settings)
    won = next(e for e in (get_episode(db, n) for n in range(1, 21)) if e.success)
    parts = zip(*((s.observation["text"], s.action["action"], s.reward) for s in won.steps), strict=True)
    assert rows[0]["messages"] == RagenPrompt(settings).messages(*parts)
    assert list(report.left_out) == ["failed, and failed episodes are not included"]


def test_reasoning_is_kept_warned_of_or_stripped_and_never_empty(db):
    thinking = chat(user("1"), answer("a", reasoning="first"), user("2"), answer("b"))
    assert "Qwen3" in export(db, "messages", thinking)[1].warnings[0]
    assert [m["content"] for m in export(db, "openai")[0][0]["messages"][1::2]] == [
        "<think>\nfirst\n</think>\n\na",
        "b",
    ]
    assert "first" not in json.dumps(export(db, "messages", reasoning="strip")[0])


def test_an_episode_that_no_row_can_hold_is_named(db):
    with pytest.raises(RollbookError, match="1: no assistant turn; 1: an answer is empty"):
        export(db, "messages", chat(user("hi")), chat(user("hi"), answer(" ")))


def render(name, messages, tools=None):
    def refuse(message):
        raise AssertionError(message)

    source = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **options)
    template = jinja.from_string(source, {"raise_exception": refuse, "strftime_now": str})
    return template.render(messages=messages, tools=tools, bos_token="", eos_token="")


@pytest.mark.parametrize(
    "name", ["smollm2", "qwen2_5", "qwen3", "qwen3_5_think", "llama3_1", "mistral", "gemma3", "gemma"]
)
def test_rows_render_under_real_chat_templates(db, name):
    play(db, policy="optimal", episodes=5)
    options = {"merge_system": name == "gemma"}
    chats = [row["messages"] for row in export(db, "messages", **options)[0]]
    chats += [row["prompt"] + row["completion"] for row in export(db, "prompt-completion", **options)[0]]
    for messages in chats:
        text = render(name, messages)
        assert all(message["content"] in text for message in messages)


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "qwen3_5_think", "llama3_1"])
def test_tool_calls_render_without_being_encoded_twice(db, name):
    [row], _ = export(db, "messages", TOOL_USE)
    text = render(name, row["messages"], row["tools"])
    assert '{"x": 41}' in text or "<parameter=x>\n41" in text


def test_episodes_gives_each_step_of_an_imported_chat_the_messages_before_it(db, tmp_path):
    both = answer("", ("move", {"x": 1}), ("move", {"x": 2}))
    system = Message(role="system", content="Be brief.")
    messages = [system, user("go"), both, result("two", 1), result("one"), answer("There.")]
    [row], _ = export(db, "episodes", chat_episode(messages, tools=[MOVE]))
    assert [step["observation"] for step in row["steps"]] == [
        {
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "go"}],
            "tools": [MOVE.model_dump()],
        },
        {
            "messages": [
                {"role": "tool", "content": "two", "call": 1},
                {"role": "tool", "content": "one", "call": 0},
            ]
        },
    ]
    with Book(db.path) as book:
        book.export(tmp_path / "a.jsonl", "", format="episodes")
        run = book.import_file(tmp_path / "a.jsonl").run
    assert list(Export(db, f"run:{run}", "episodes").rows()) == [row]


def test_episodes_writes_no_masked_answer_and_no_step_that_saw_nothing_known(db):
    masked = chat_episode([user("1"), answer("a"), user("2"), answer("MASKED", masked=True)])
    [row], report = export(db, "episodes", masked, make_episode(None))
    assert [step["action"] for step in row["steps"]] == [{"content": "a"}]
    assert report.warnings == ["1 episode: cut before a masked turn"]
    assert report.left_out == {"what a step saw was not recorded": 1}
