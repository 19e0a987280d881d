import asyncio
import sys
from textwrap import dedent

import pytest

from rollbook.backend.core.environment import Refused
from rollbook.backend.core.template import Template
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.functions import InProcessTools, Toolbox
from rollbook.db.errors import RollbookError
from rollbook.db.records import EnvSpec, Message, ToolCall

COUNTER = "seen = []\ndef count() -> int:\n    seen.append(1)\n    return len(seen)"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def load(tmp_path):
    def load(source: str, name: str = "tools.py") -> Toolbox:
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(dedent(source))
        return Toolbox(str(path))

    return load


def shown(box: Toolbox, name: str) -> Message:
    asked = Message(role="assistant", tool_calls=[ToolCall(id="1", name=name)])
    return Template(EnvSpec(name="x", tools=box.tools)).ask(box.call(name, {}), [asked])


def test_only_a_modules_own_public_functions_are_tools(load):
    box = load("""
        from functools import cache
        from os.path import join
        class Thing: ...
        def _helper(x): ...
        def second(): ...
        @cache
        def first(x: int): return x
    """)
    assert [tool.name for tool in box.tools] == ["second", "first"]
    assert box.call("first", {"x": 1})["result"] == 1


def test_all_chooses_the_tools_and_may_name_imported_ones(load):
    box = load("""
        from rollbook.backend.envs.shop.tools import calculate
        __all__ = ["calculate", "LIMIT"]
        LIMIT = 3
        def other(x): ...
    """)
    assert [tool.name for tool in box.tools] == ["calculate"]


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n        title (str): What to\n            look for: words.\n        limit: At most.",
        ":param str title: What to\n        look for: words.\n    :param limit: At most.\n    :type limit: int",
    ],
)
def test_the_schema_comes_from_annotations_and_the_docstring(load, notes):
    (tool,) = load(f'def find(title: str, limit: int = 5):\n    """Find books.\n\n    {notes}\n    """').tools
    assert tool.description == "Find books."
    assert tool.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["title"],
        "properties": {
            "title": {"type": "string", "description": "What to look for: words."},
            "limit": {"type": "integer", "default": 5, "description": "At most."},
        },
    }


def test_fields_and_annotated_texts_describe_and_bound_parameters(load):
    box = load("""
        from typing import Annotated
        from pydantic import Field
        def f(a: Annotated[int, Field(description="A.", gt=0)], b: Annotated[int, "B."],
              c: int = Field(3, description="C.")):
            return a + b + c
    """)
    assert [each["description"] for each in box.tools[0].parameters["properties"].values()] == [
        "A.",
        "B.",
        "C.",
    ]
    assert box.call("f", {"a": 1, "b": 2}) == {"tool_name": "f", "result": 6}
    assert "a: Input should be greater than 0" in box.call("f", {"a": 0, "b": 2})["error"]


def test_arguments_are_converted_and_results_become_plain_json(load):
    box = load("""
        from __future__ import annotations
        from dataclasses import dataclass
        from datetime import date
        @dataclass
        class Point:
            x: int
        def f(day: date, /, point: Point, *, schema: str, model_config: int):
            return day.year, day, point, {schema}, model_config, float("inf")
    """)
    assert "title" not in str(box.tools[0].parameters)
    seen = box.call("f", {"day": "2025-03-01", "point": {"x": "2"}, "schema": 17, "model_config": "4"})
    assert seen["result"] == [2025, "2025-03-01", {"x": 2}, ["17"], 4, "Infinity"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [({}, "x: Field required"), ({"x": "a"}, "x: Input should be"), ({"x": 1, "y": 2}, "y: Extra inputs")],
)
def test_bad_arguments_are_a_failed_call_that_names_them(load, arguments, reason):
    assert (
        load("def f(x: int): ...").call("f", arguments)["error"].startswith(f"Bad arguments for f: {reason}")
    )


def test_a_tool_cannot_change_the_recorded_arguments(load):
    arguments = {"x": {"a": [1]}}
    assert load("def f(x: dict): return x['a'].pop()").call("f", arguments)["result"] == 1
    assert arguments == {"x": {"a": [1]}}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("None", "(no result)"),
        ("''", "(empty text)"),
        ("0", "0"),
        ("False", "false"),
        ("[]", "[]"),
        ("'a\\ud800'", "a\ufffd"),
        ("(n for n in (1, 2))", "[1, 2]"),
        ("type('Odd', (), {'__str__': lambda self: 'odd'})()", "odd"),
        ("b'caf\\xc3\\xa9'", "café"),
        ("b'caf\\xe9'", "caf\\xe9"),
        ("b'RIFF\\xff\\0\\0\\0WAVE'", "(12 bytes of binary data)"),
        ("{(1, 2): 'a', 3: 'b'}", '{"[1, 2]": "a", "3": "b"}'),
        ("{10, 9, 1}", "[1, 9, 10]"),
        ("{'a', 1, None}", '["a", 1, null]'),
        ("{'b': 1, 'a': 2}.keys()", '["b", "a"]'),
        ("map(str, range(2))", '["0", "1"]'),
        ("__import__('numpy').arange(2) / 2", "[0.0, 0.5]"),
        ("__import__('decimal').Decimal('1.10')", "1.10"),
        ("__import__('http').HTTPStatus.OK", "200"),
        ("type('Text', (str,), {})('a')", "a"),
        ("__import__('sqlite3').connect(':memory:').execute('select 1, 2')", "[[1, 2]]"),
        ("{'content': [1]}", '{"content":[1]}'),
        ("{'is_error': True}", '{"is_error":true}'),
    ],
)
def test_a_model_is_shown_every_result(load, value, text):
    message = shown(load(f"def f(): return {value}"), "f")
    assert (message.content, message.failed) == (text, False)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("return [object()]", "an object of the class object"),
        ("return {'a': lambda: 1}", "an object of the class function"),
        ("a = []; a.append(a); return a", "a value that holds itself"),
        ("a = {}; a['a'] = a; return a", "a value that holds itself"),
        ("return {1: 1, '1': 2}", "a dict with two keys that both read '1'"),
        ("return 10 ** 5000", "a number with more than"),
        ("return __import__('itertools').repeat('x' * 9999)", "more than 16 MiB"),
    ],
)
def test_a_result_that_has_no_text_is_not_the_models_fault(load, body, fault):
    with pytest.raises(ToolFault, match=f"^The tool f returned {fault}"):
        load(f"def f(): {body}").call("f", {})


def test_images_and_their_bytes_are_shown_as_images(load):
    seen = load("""
        import io
        from PIL import Image
        def f():
            image, file = Image.new("CMYK", (2, 2)), io.BytesIO()
            image.save(file, "JPEG")
            return {"drawn": image, "read": file.getvalue()}
    """).call("f", {})
    assert seen["result"] == {"drawn": "(an image)", "read": "(an image)"}
    assert [url.partition(";")[0] for url in seen["images"]] == ["data:image/png", "data:image/jpeg"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_generator_gives_its_items_or_its_exception(load, kind):
    box = load(f"{kind} f(by: int):\n yield 1\n yield 2 // by")
    assert box.call("f", {"by": 1})["result"] == [1, 2]
    assert box.call("f", {"by": 0})["error"].startswith("ZeroDivisionError")


def test_an_error_shows_no_address(load):
    assert load("def f(): {}[object()]").call("f", {})["error"] == "KeyError: <object object>"


@pytest.mark.parametrize(
    ("signature", "is_tool"),
    [
        ("setup(task)", False),
        ("setup(task: dict)", False),
        ("setup(row)", False),
        ("state()", False),
        ("setup()", True),
        ("setup(task: str)", True),
        ("setup(options: dict)", True),
        ("state(city: str)", True),
    ],
)
def test_setup_and_state_are_tools_only_with_another_signature(load, signature, is_tool):
    box = load(f"def f(): ...\ndef {signature}: ...")
    assert (len(box.tools), bool(box.setup or box.state)) == (1 + is_tool, not is_tool)


def test_built_in_tools_that_only_read_need_no_process():
    toolset = InProcessTools("rollbook.backend.envs.shop.tools")
    world = toolset.open({"id": "1"})
    assert world.call("calculate", {"expression": "1 + 2"})["result"] == 3
    assert world.state() is None and not toolset.notices


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "error"), [("{}['a']", "KeyError: 'a'"), ("raise SystemExit(2)", "SystemExit: 2")]
)
def test_a_tools_exception_is_a_failed_call(load, kind, body, error):
    message = shown(load(f"{kind} f(): {body}"), "f")
    assert (message.content, message.failed) == (f"Error: {error}", True)


def test_an_async_tool_runs_with_or_without_a_running_loop(load):
    box = load("async def f(x: int): return x + 1")

    async def inside():
        return box.call("f", {"x": 1})

    assert box.call("f", {"x": 1}) == asyncio.run(inside()) == {"tool_name": "f", "result": 2}


def test_an_unknown_tool_is_refused(load):
    with pytest.raises(Refused, match="Did you mean 'search'"):
        load("def search(): ...").call("serch", {})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(x): ...", "parameter 'x' of the tool f has no type. Give it one"),
        ("def f(*args: int): ...", r"tool f takes \*args: int. Name each"),
        ("def f(**options: int): ...", r"tool f takes \*\*options"),
        ("class A: ...\ndef f(x: A): ...", "tool f give no JSON Schema"),
        ("def f(x: 'Unknown'): ...", "tool f give no JSON Schema.*Unknown"),
        ("import os; os.environ['ATTEMPT_DIR']", r"read that variable in setup\(task\)"),
        ("x = 1", "has no function"),
        ("__all__ = ['gone']", "lists 'gone'"),
        ("def f(:", "Cannot load.*SyntaxError"),
        ("raise SystemExit(1)", "Cannot load.*SystemExit"),
    ],
)
def test_a_module_that_gives_no_tools_says_why(load, source, message):
    for _ in range(2):
        with pytest.raises(RollbookError, match=message):
            load(source)


@pytest.mark.parametrize("module", ["absent.py", "absent_tools", "some/folder", ""])
def test_a_missing_module_is_named(module):
    with pytest.raises(RollbookError, match=f"Cannot load the tools in '{module}'"):
        Toolbox(module)


def test_a_file_is_loaded_once_and_files_of_one_name_stay_apart(load):
    boxes = [load(COUNTER), Toolbox("tools.py"), load(COUNTER, "other/tools.py")]
    assert [box.call("count", {})["result"] for box in boxes] == [1, 2, 1]


def test_a_module_in_the_current_folder_is_found_by_name(tmp_path):
    (tmp_path / "counting_tools.py").write_text(COUNTER)
    assert [Toolbox("counting_tools").call("count", {})["result"] for _ in range(2)] == [1, 2]


def test_a_file_hides_no_module_of_its_name(load):
    box = load("import calendar\ndef f(): return calendar.isleap(2024)", "calendar.py")
    assert box.call("f", {})["result"] is True


def test_a_file_may_import_its_neighbours(load):
    load(COUNTER, "lib/neighbour_of_tools.py")
    box = load("import neighbour_of_tools\ndef f(): return neighbour_of_tools.count()", "lib/tools.py")
    assert box.call("f", {})["result"] == 1
