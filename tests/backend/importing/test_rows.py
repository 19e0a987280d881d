"""Rows of chats, pairs and tables: what they become, and what the import and the export say of the rest."""

import base64
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.importing import scan
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan, UnknownFormat
from rollbook.backend.llm.parts import split_reasoning
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.errors import RollbookError
from support.tools import read_jsonl, rollbook

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
DATA_URL = "data:image/png;base64," + base64.b64encode(PNG).decode()


def user(content, **more):
    return {"role": "user", "content": content, **more}


def said(content, **more):
    return {"role": "assistant", "content": content, **more}


def take(db, *rows, **options):
    path = db.path.with_name("input.jsonl")
    text = rows[0] if isinstance(rows[0], bytes) else "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(text)
    return import_records(db, Scan(path, **options))


def rows_of(db, format="messages", **options):
    return list(Export(db, "", format, **options).rows())


def texts(messages):
    return [message["content"] for message in messages]


@pytest.mark.parametrize(
    "mask", [{"loss_mask": 0}, {"loss": 0}, {"trainable": False}, {"weight": "0"}, {"masked": True}]
)
def test_a_masked_turn_is_not_trained_on(db, mask):
    take(db, {"messages": [user("1+1?"), said("3", **mask), user("No"), said("2")]})
    assert [texts(row["completion"]) for row in rows_of(db, "prompt-completion")] == [["2"]]


@pytest.mark.parametrize("flags", [[0, 0, 0, 1], [False, True]])
def test_a_column_may_mask_messages_or_answers(db, flags):
    assert not take(
        db, {"messages": [user("a"), said("b"), user("c"), said("d")], "loss_mask": flags}
    ).remarks()
    assert [message.masked for message in get_episode(db, 1).messages] == [False, True, False, False]


@pytest.mark.parametrize(
    ("row", "what"),
    [
        (
            {"messages": [user([{"type": "input_audio", "data": "x"}]), said("b")]},
            "a part of type 'input_audio'",
        ),
        ({"messages": [user("a"), said("b", mask=True)]}, "the key 'mask' on a message"),
        ({"messages": [{"role": "user", "utterance": "a"}, said("b")]}, "the key 'utterance' on a message"),
        (
            {"messages": [user("a"), said("", tool_calls=[{"name": "f", "kw": {"x": 1}}])]},
            "the key 'kw' on a call",
        ),
        ({"question": "Who?", "passage": "Long text", "answer": "He"}, "the column 'passage'"),
        ({"messages": [user("<video>"), said("b")], "videos": ["a.mp4"]}, "the column 'videos'"),
        ({"messages": [user("<image>"), said("b")], "images": ["../gone.png"]}, "an image that is missing"),
        ({"messages": [user("<image>"), said("b")], "images": ["input.jsonl"]}, "an image that is no PNG"),
    ],
)
def test_an_episode_that_lost_what_it_needs_is_named_and_left_out(db, row, what):
    [remark] = take(db, row).remarks()
    assert remark.startswith(f"Left out of training exports, for {what}") and "input.jsonl, line 1" in remark
    with pytest.raises(RollbookError, match=f"incomplete without {what}"):
        rows_of(db)
    assert what in Export(db, "", allow_incomplete=True).check().warnings[0]


def test_an_unknown_key_is_named_by_both_and_survives_a_round_trip(db, tmp_path):
    summary = take(db, {"messages": [user("a"), said("b", mood="glad")], "verdict": "fine", "source": "x"})
    assert list(summary.unread) == [
        "the column 'verdict', which looks like a label",
        "the key 'mood' on a message",
    ]
    assert summary.readings() == [
        "Kept as metadata, which is in no training row: verdict, source, message.mood."
    ]
    warnings = Export(db, "").check().warnings
    assert [name in warning for name, warning in zip(("verdict", "mood"), warnings, strict=True)] == [
        True
    ] * 2
    Export(db, "", "rollbook").write(tmp_path / "all.jsonl")
    with Database(tmp_path / "other.db") as other:
        import_records(other, Scan(tmp_path / "all.jsonl"))
        assert Export(other, "").check().warnings == warnings


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Hi", "chosen": "Yes", "rejected": "No"},
        {"question": "Hi", "response_j": "Yes", "response_k": "No"},
        {"instruction": "Hi", "input": "", "chosen_response": "Yes", "rejected_response": "No"},
        {"prompt": "Hi", "chosen": [user("Hi"), said("Yes")], "rejected": [user("Hi"), said("No")]},
        {"chosen_messages": [user("Hi"), said("Yes")], "rejected_messages": [user("Hi"), said("No")]},
        {"messages": [user("Hi"), said("Yes")], "rejected_response": "No"},
        {"instruction": "Hi", "output": ["Yes", "No"]},
        {"query": "Hi", "response": "Yes", "rejected_response": "No"},
        {"chosen": "\n\nHuman: Hi\n\nAssistant: Yes", "rejected": "\n\nHuman: Hi\n\nAssistant: No"},
        {"prompt": "\n\nHuman: Hi\n\nAssistant:", "chosen": "Yes", "rejected": "No"},
        {"prompt": "Hi", "response_0": "No", "response_1": "Yes", "better_response_id": 1},
        {"chosen": json.dumps({"messages": [user("Hi"), said("Yes")]}), "rejected": [user("Hi"), said("No")]},
    ],
)
def test_every_spelling_of_a_pair_gives_the_same_pair(db, row):
    assert take(db, row | {"system": "Be brief"}).remarks() == []
    [pair] = rows_of(db, "dpo")
    assert [texts(pair[key]) for key in ("prompt", "chosen", "rejected")] == [
        ["Be brief", "Hi"],
        ["Yes"],
        ["No"],
    ]
    assert [texts(each["messages"]) for each in rows_of(db)] == [["Be brief", "Hi", "Yes"]]


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("hmm</think>4", "hmm", "4"),
        ("so\n</think>\n\nthe sum", "so", "the sum"),
        ("<think>strip `</think>` first</think>Done", "strip `</think>` first", "Done"),
        ("<think>a stray ``` fence</think>```4```", "a stray ``` fence", "```4```"),
        *(
            (text, "", text)
            for text in (
                "Use `text.split('</think>')[-1]`.",
                'Split at "</think>" first.',
                "```\n</think>\n```",
                "It ends at the </think> tag.",
                "Wrap it: <think>like this</think>.",
            )
        ),
    ],
)
def test_a_think_tag_that_is_only_talked_about_cuts_nothing(db, text, reasoning, answer):
    take(db, {"messages": [user("a"), said(text)]})
    stored = get_episode(db, 1).messages[1]
    assert (stored.reasoning, stored.content) == split_reasoning(text) == (reasoning, answer)


CLOCK = {"name": "clock", "parameters": {"properties": {"zone": {"type": "integer"}}}}


@pytest.mark.parametrize(
    "call",
    [
        '{"name": "clock", "arguments": {"zone": 1}}',
        "{'arguments': {'zone': 1}, 'name': 'clock'}",
        "<function=clock>\n<parameter=zone>\n1\n</parameter>\n</function>",
    ],
)
def test_calls_in_tags_become_calls(db, call):
    system = {
        "role": "system",
        "content": f"Tools are in <tools></tools>:\n<tools>\n{json.dumps(CLOCK)}\n</tools>",
    }
    turns = [said(f"Wait.\n<tool_call>\n{call}\n</tool_call>"), user("<tool_response>\n9\n</tool_response>")]
    assert len(take(db, {"messages": [system, user("Time?"), *turns, said("Nine")]}).changes) == 1
    [row] = rows_of(db)
    assert texts(row["messages"]) == ["Tools are in <tools></tools>:", "Time?", "Wait.", "9", "Nine"]
    [made] = row["messages"][2]["tool_calls"]
    assert made["function"] == {"name": "clock", "arguments": {"zone": 1}}
    assert (row["messages"][3]["tool_call_id"], len(row["tools"])) == (made["id"], 1)


def test_a_tag_in_a_code_fence_stays_text(db):
    text = 'Write:\n```\n<tool_call>{"name": "f"}</tool_call>\n```'
    assert not take(db, {"messages": [user("How?"), said(text)]}).unread
    assert rows_of(db)[0]["messages"][1] == said(text)


@pytest.mark.parametrize(
    ("text", "is_broken"),
    [
        ("<tool_call>\n#### 30\n</tool_call>", True),
        ('So:\n<tool_call>\n{"name": "f", "argu', True),
        ("<tool_call>\n\n", True),
        ("Begin with <tool_call> and a name.", False),
        ("Begin with:\n```\n<tool_call>\n```", False),
    ],
)
def test_a_broken_tag_stays_text_and_is_named(db, text, is_broken):
    summary = take(db, {"messages": [user("How?"), said(text)]})
    assert ["its text stays in the answer" in what for what in summary.unread] == [True] * is_broken
    assert rows_of(db, allow_incomplete=is_broken)[0]["messages"][1] == said(text)


def test_task_ids_keep_a_task_on_one_side_of_a_split(db, tmp_path):
    rows = [
        {"meta": {"task_id": task}, "model": model, "messages": [user(f"{model} {task}?"), said("x")]}
        for task in range(20)
        for model in "ab"
    ]
    take(db, *rows)
    frozen.freeze(db, "split", ExportOptions(where=""), validation=0.4)
    frozen.save(db, "split", tmp_path / "out")
    sides = {}
    for row in read_jsonl(tmp_path / "out/provenance.jsonl"):
        sides.setdefault(row["instance"], set()).add(row["file"])
    assert [len(files) for files in sides.values()] == [1] * 20
    assert count_episodes(db, "task:0 policy:b") == 1


def test_grpo_completions_keep_their_step_scores_and_pair(db):
    rows = [
        {"step": 7, "prompt": "user\n2+2?\nassistant\n", "completion": text, "right": right, "short": 0.25}
        | {"unused": float("nan"), "advantage": right - 0.5}
        for text, right in (("4", 1.0), ("5", 0.0))
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := db.path.with_name("completions_00007.parquet"))
    assert import_records(db, Scan(path)).formats == {"grpo": 1}
    first, second = find_episodes(db, "step:7")
    assert (first.total_reward, second.total_reward, list(first.scores)) == (1.25, 0.25, ["right", "short"])
    assert (first.task, first.meta["group"]) == (second.task, second.meta["group"])
    [pair] = rows_of(db, "dpo")
    assert [texts(pair[key]) for key in ("prompt", "chosen", "rejected")] == [["2+2?"], ["4"], ["5"]]


def test_a_verl_rollout_with_a_tool_is_cut_into_its_turns(db):
    output = '<tool_call>\n{"name": "add"}\n</tool_call>\nuser\n<tool_response>\n4\n</tool_response>\nassistant\nFour'
    take(
        db,
        {
            "input": "system\nAdd\nuser\n2+2?\nassistant\n",
            "output": output,
            "gts": "4",
            "score": 1,
            "step": 0,
        },
    )
    episode = get_episode(db, 1)
    assert [message.role for message in episode.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert (episode.reference, episode.total_reward, episode.train_step) == ("4", 1, 0)


def test_a_table_keeps_a_reference_apart_from_an_empty_response(db):
    take(db, b"Question;Answer;Response;Score\n2+2?;4;Four;0,5\n3+3?;6;;0\n")
    found = [(each.messages[1].content, each.reference, each.total_reward) for each in find_episodes(db, "")]
    assert found == [("Four", "4", 0.5), ("", "6", 0)]


ODD = {
    "id": 7,
    "in": {"text": "2+2?"},
    "out": json.dumps({"tries": ["4", "5"]}),
    "by": "m",
    "ok": "yes",
    "n": 3,
}


def test_an_unknown_file_names_its_fields_and_is_read_once_they_are_named(db):
    with pytest.raises(UnknownFormat, match=r"in\.text.*--field prompt=") as refusal:
        take(db, ODD)
    assert refusal.value.record == ODD
    named = {"prompt": "in.text", "task": "id", "policy": "by", "success": "ok", "label": "ok", "step": "n"}
    for response in ("out.tries.0", "out.tries.-1", "out.tries.0"):
        take(db, ODD, fields=named | {"response": response, "reward": "n", "system": "by"})
    first, second = find_episodes(db, "task:7 policy:m success:true label:good step:3 return:3")
    assert [[m.content for m in each.messages] for each in (first, second)] == [
        ["m", "2+2?", a] for a in "45"
    ]
    assert first.messages[first.steps[0].message].content == "4"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"answer": "a"}, "Use one of: prompt"),
        ({"reward": "rewrad"}, "No record .* has the field 'rewrad'.* stars"),
        ({"label": "stars"}, "line 1: 'stars' must be good, bad"),
        ({"prompt": "gone"}, "'gone', which is to be the prompt, is missing"),
    ],
)
def test_a_wrong_field_is_refused_and_nothing_is_stored(db, fields, message):
    with pytest.raises(RollbookError, match=message):
        take(db, {"prompt": "a", "response": "b", "stars": 4}, fields=fields)
    assert count_episodes(db) == 0


def test_the_command_names_a_policy_an_encoding_and_fields(db, tmp_path):
    (tmp_path / "old.csv").write_bytes("Frage;Antwort;label\nGrüße?;Schön;1\n".encode("cp1252"))
    named = [
        "import",
        "old.csv",
        "--field",
        "prompt=Frage",
        "--field",
        "response=Antwort",
        "--field",
        "label=none",
    ]
    assert "--encoding" in rollbook(tmp_path, *named, code=1).stderr
    assert "is no encoding" in rollbook(tmp_path, *named, "--encoding", "rot13", code=1).stderr
    for policy in ("a", "b", "b"):
        rollbook(tmp_path, *named, "--encoding", "cp1252", "--policy-name", policy)
    found = [(each.policy, each.messages[1].content, each.label) for each in find_episodes(db, "")]
    assert found == [("a", "Schön", None), ("b", "Schön", None)]


@pytest.mark.parametrize(
    ("data", "steps"),
    [
        (json.dumps([user("a"), said("b"), user("c"), said("d")], indent=1), [2]),
        ("\n".join(map(json.dumps, [user("a"), said("b")])), [1]),
        ("\n".join(map(json.dumps, [[user("a"), said("b")]] * 2)), [1, 1]),
        (json.dumps([turn | {"chat_id": n} for turn in (user("a"), said("b")) for n in (1, 2)]), [1, 1]),
        (json.dumps({"version": 2, "data": [{"prompt": "a", "reply": "b"}] * 3}), [1, 1, 1]),
    ],
)
def test_lists_of_messages_and_of_rows_are_found(db, data, steps):
    take(db, data.encode())
    assert [len(episode.steps) for episode in find_episodes(db, "")] == steps


def test_a_log_past_the_limit_is_refused(db, monkeypatch):
    monkeypatch.setattr(scan, "MAX_LOG_BYTES", 50)
    with pytest.raises(RollbookError, match="must be read whole"):
        take(db, user("a"), said("b"))


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [user("See <image>!"), said("Red")], "images": ["pictures/a.png"]},
        {"conversations": [{"from": "human", "value": "See <image>!"}, "Red"], "image": DATA_URL[22:]},
        {
            "messages": [user(["See ", {"type": "image"}, "!"]), said("Red")],
            "images": [{"bytes": DATA_URL[22:]}],
        },
        {
            "messages": [
                user(["See ", {"type": "image_url", "image_url": {"url": DATA_URL}}, "!"]),
                said("Red"),
            ]
        },
        {"messages": [user(["See ", {"type": "image", "image": "pictures/a.png"}, "!"]), said("Red")]},
    ],
)
@pytest.mark.parametrize("format", ["messages", "openai", "sharegpt", "parquet", "rollbook"])
def test_an_image_keeps_its_place_through_each_format_that_has_them(db, tmp_path, row, format):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/a.png").write_bytes(PNG)
    assert take(db, row).remarks() == []
    Export(db, "", format).write(tmp_path / "out/rows")
    with Database(tmp_path / "other.db") as other:
        import_records(other, Scan(tmp_path / "out/rows"))
        asked = get_episode(other, 1).messages[0]
    assert (asked.content, [(image.url, image.at) for image in asked.images]) == ("See !", [(DATA_URL, 4)])


def test_sharegpt_ships_its_image_files_and_other_formats_say_why_not(db, tmp_path):
    linked = {"messages": [user("<image>"), said("Blue")], "images": ["https://example.com/b.png"]}
    take(
        db,
        {"messages": [user("<image>"), said("Red")], "images": [DATA_URL]},
        linked,
        {"prompt": "a", "messages": [user("a"), said("b")]},
    )
    frozen.freeze(db, "seen", ExportOptions(where="", format="sharegpt"))
    for chunks, name in (
        (Export(db, "", "sharegpt").download(), "rollbook-sharegpt"),
        (frozen.download(db, "seen"), "train"),
    ):
        with zipfile.ZipFile(io.BytesIO(b"".join(chunks))) as archive:
            first, plain = map(json.loads, archive.read(f"{name}.jsonl").splitlines())
            assert (archive.read(first["images"][0]), plain["images"]) == (PNG, [])
            assert json.loads(archive.read("dataset_info.json"))[name]["columns"]["images"] == "images"
    assert Export(db, "", "atif").check().left_out == {"it has images, which this format cannot hold": 2}
    assert rows_of(db)[1]["images"] == linked["images"]


def test_the_section_that_qwens_template_writes_leaves_the_system_prompt_whole(db):
    section = (
        f"# Tools\n\nYou may call one or more functions.\n<tools>\n{json.dumps(CLOCK)}\n</tools>\n\nReply:\n"
    )
    system = {"role": "system", "content": f"Be kind.\n\n{section}<tool_call>\n...\n</tool_call>"}
    take(db, {"messages": [system, user("a"), said("b")]})
    assert texts(rows_of(db)[0]["messages"]) == ["Be kind.", "a", "b"]


@pytest.mark.parametrize("label", [{"label": 0}, {"label": "Bad"}, {"kto_tag": "false"}, {"tag": False}])
def test_a_label_is_read_in_each_spelling(db, label):
    take(db, {"instruction": "a", "output": "b"} | label)
    assert count_episodes(db, "label:bad") == 1


def test_results_with_no_ids_answer_the_calls_that_they_name(db):
    calls = "".join(f'<tool_call>{{"name": "{name}"}}</tool_call>' for name in "fg")
    results = "".join(f'<tool_response>{{"name": "{name}", "content": "x"}}</tool_response>' for name in "gf")
    take(db, {"messages": [user("a"), said(calls), user(results), said("b")]})
    _, calling, first, second, _ = get_episode(db, 1).messages
    assert [second.tool_call_id, first.tool_call_id] == [call.id for call in calling.tool_calls]


def test_a_prompt_that_llamas_template_wrote_is_cut_into_turns(db):
    take(db, {"input": "system\n\nBe brief.user\n\nQassistant\n\n", "output": "4", "score": 1, "step": 1})
    assert texts(rows_of(db)[0]["messages"]) == ["Be brief.", "Q", "4"]


def test_training_step_zero_is_kept(db):
    take(db, {"messages": [user("Hi"), said("Hello.")], "global_step": 0})
    assert get_episode(db, 1).train_step == 0


def test_a_memory_entry_without_a_reward_is_nobodys_fault(db):
    take(db, {"cards": [{"task": "Hit?", "output": "Yes."}]}, format="memory")
    assert (get_episode(db, 1).status, get_episode(db, 1).fault) == ("finished", None)
