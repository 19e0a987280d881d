"""Calls are read back as real chat templates write them."""

import random

import pytest

from rollbook.backend.llm.parts import take_think_tags
from rollbook.backend.llm.template_rows import Prompts
from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.backend.llm.turn_format import TurnFormat
from rollbook.backend.models.templates import read_template
from rollbook.db.records import Message, Tool, ToolCall
from support.templates import model, real_template

TYPES = {"text": "string", "count": "integer", "on": "boolean", "items": "array", "nested": "object"}
PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": kind, "description": "Any."} for name, kind in TYPES.items()},
}
TOOLS = [
    Tool(name=name, description="Any.", parameters=PARAMETERS)
    for name in ("look", "look_up", "mail.send-now")
]
PIECES = ["7", "true", "é✓", '"', "\\", "{", "}", "\n", "  ", "<b>", "a", "look", ","]
BARE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{% for c in m.tool_calls or [] %}"
    "{{ '\\n' + c.function.name }} {{ c.function.arguments | tojson }}{% endfor %}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
OWN = {"chatml": read_template("chatml"), "bare": BARE}
REAL = ["qwen2_5", "qwen3", "qwen3_5_think", "qwen3_coder", "qwen3_coder_v2", "glm4moe", "glm4_7", "llama3_1"]


def format_of(name):
    family = "llama3_1" if name == "llama3_1" else "qwen3"
    return TurnFormat(ModelTokenizer(model(family), OWN.get(name) or real_template(name)))


def written(format, turn):
    text, start = Prompts(format.model, [Message(role="user", content="Go."), turn], TOOLS).answered(1)
    return format.model.control_tokens.sub("", text[start:])


def read(format, text):
    reply = Message(role="assistant", content=text)
    take_think_tags(reply)
    format.read(reply, TOOLS)
    return reply


def random_call(chance):
    text = "".join(chance.choices(PIECES, k=chance.randrange(1, 6)))
    values = {
        "text": text,
        "count": chance.randrange(-5, 5),
        "on": chance.random() < 0.5,
        "items": [1, text],
        "nested": {"k": None},
    }
    arguments = {name: values[name] for name in chance.sample(list(values), chance.randrange(4))}
    return ToolCall(id="call00001", name=chance.choice(TOOLS).name, arguments=arguments)


@pytest.mark.parametrize("name", [*OWN, *REAL])
def test_whatever_a_template_writes_is_read_back(name):
    format, chance = format_of(name), random.Random(name)
    assert format.is_readable
    for _ in range(60):
        calls = [random_call(chance) for _ in range(1 if name == "llama3_1" else chance.randrange(4))]
        beside = "" if name == "llama3_1" else chance.choice(["I'll look at that.", "" if calls else "Done."])
        turn = Message(role="assistant", content=beside, reasoning="Let me see.", tool_calls=calls)
        reply = read(format, written(format, turn))
        assert [(call.name, call.arguments) for call in reply.tool_calls] == [
            (call.name, call.arguments) for call in calls
        ]
        assert reply.content.strip() == beside


@pytest.mark.parametrize("name", ["chatml", "qwen2_5", "qwen3_coder", "glm4moe"])
def test_a_turn_that_breaks_off_anywhere_gives_no_other_call(name):
    format = format_of(name)
    calls = [
        ToolCall(name="look", arguments={"text": "abc", "count": 12}),
        ToolCall(name="look_up", arguments={"on": True}),
    ]
    text = written(format, Message(role="assistant", tool_calls=calls)).rstrip()
    whole = [end for end in range(len(text)) if read(format, text[:end]).tool_calls]
    assert all(text[:end].rstrip().endswith("</tool_call>") for end in whole)
    assert all(read(format, text[:end]).tool_calls[0].arguments == calls[0].arguments for end in whole)


@pytest.mark.parametrize("name", ["gptoss", "gemma4", "lfm2_2_5"])
def test_a_template_that_needs_its_control_tokens_is_left_to_the_server(name):
    assert not format_of(name).is_readable
