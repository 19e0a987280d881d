"""A user's graders in real child processes."""

import os
import subprocess
import sys
from contextlib import closing
from types import ModuleType

import pytest

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.graders.registry import make_grader
from rollbook.backend.scoring.grading import Grading, NamedGrader, make_graders
from rollbook.backend.tools.python import PythonTools
from rollbook.db.errors import RollbookError
from rollbook.db.records import Message
from support.tools import rollbook

ATTEMPT = Attempt("ab", "ab", {"id": "1", "n": 5}, [Message(role="user", content="abc")], {"stock": 2})
GRADERS = """
import asyncio, os, signal, sys, time
import numpy
import rollbook
from rollbook.backend.core.policy import CannotPlay

seen = []

def named(answer, task, messages, state): return task["n"] + len(messages[0].content) + state["stock"]
def scalar(answer): return numpy.bool_(True)
def doubtful(answer): return rollbook.Grade(numpy.float32(0.5), "x", "Why.", "Perhaps.")
async def later(answer): return await asyncio.sleep(0, 2)
def infinite(answer): return float("inf")
def nothing(answer): pass
def leaves(answer): sys.exit(2)
class Shown:
    async def grade(self, attempt): return rollbook.Grade(3)
    def right_answer(self, attempt): return attempt.reference * 2
class Paid(Shown):
    tokens_used = 0

def counts(answer):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    seen.append(1)
    return len(seen)
def hangs(answer): time.sleep(600)
def crashes(answer): os._exit(7)
def stops(answer): raise CannotPlay("No key.")
"""
ALIKE = ["named", "scalar", "doubtful", "later", "infinite", "nothing", "leaves", "Shown", "Paid"]


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """The module is found only through this process's own path."""
    folder = tmp_path_factory.mktemp("graders")
    (folder / "child_graders.py").write_text(GRADERS)
    names = [*ALIKE, "counts", "hangs", "crashes", "stops"]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield PythonTools("", 30, [f"python:child_graders:{name}" for name in names])
    sys.modules.pop("child_graders", None)


def grader(name, code):
    return make_graders(Grading(graders=[f"python:child_graders:{name}"]), code)[0]


@pytest.mark.parametrize("name", ALIKE)
def test_a_grader_gives_the_same_in_a_child_as_in_this_process(code, name):
    apart = grader(name, code)
    here = NamedGrader(apart.name, apart.scorer, make_grader(apart.scorer))
    assert apart.score(ATTEMPT) == here.score(ATTEMPT)
    assert (apart.is_paid, bool(apart.demonstrable)) == (here.is_paid, bool(here.demonstrable))


def test_a_grader_is_given_the_state_and_may_show_a_right_answer(code):
    assert [grader(name, code).score(ATTEMPT).value for name in ("named", "later", "Shown")] == [10, 2, 3]
    assert grader("Shown", code).demonstrable.right_answer(ATTEMPT) == "abab"
    assert (code.tools, code.notices) == ([], [])


def test_each_grading_has_a_fresh_world_unless_it_is_bound(code):
    counts = grader("counts", code)
    with closing(code.open({})) as world:
        assert [counts.inside(world).score(ATTEMPT).value for _ in range(2)] == [1, 2]
        (built_in,) = make_graders(Grading(graders=["exact"]))
        assert built_in.inside(world) is built_in and counts.inside(object()) is counts
    assert [counts.score(ATTEMPT).value for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("hangs", "gave no answer in 0.3 s. --tool-timeout allows longer."),
        ("crashes", "crashed: its process exited with status 7."),
    ],
)
def test_a_hung_or_crashed_grader_gives_no_score_and_nor_does_the_next(code, monkeypatch, name, fault):
    with closing(code.open({})) as world, monkeypatch.context() as patch:
        patch.setattr(code, "timeout", 0.3 if name == "hangs" else 30)
        first, second = (grader(each, code).inside(world).score(ATTEMPT) for each in (name, "scalar"))
    assert (first.value, first.explanation) == (None, f"The grader python:child_graders:{name} {fault}")
    assert second.value is None and second.explanation.endswith(first.explanation)
    assert grader("scalar", code).score(ATTEMPT).value == 1


def test_a_fault_that_would_hit_every_attempt_is_raised(code):
    with pytest.raises(CannotPlay, match="No key"):
        grader("stops", code).score(ATTEMPT)


def test_graders_see_the_very_module_of_the_tools_by_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lib").mkdir()
    desk = "sold = []\ndef sell(): sold.append(1)\ndef inner(answer): return len(sold)"
    (tmp_path / "lib/desk.py").write_text(desk)
    (tmp_path / "checks.py").write_text("import desk\ndef outer(answer): return len(desk.sold)")
    (tmp_path / "linked.py").symlink_to("lib/desk.py")
    scorers = ["python:checks:outer", "python:lib/desk.py:inner", "python:linked:inner"]
    code = PythonTools("linked.py", 30, scorers)
    named = [f"score{at}={scorer}" for at, scorer in enumerate(scorers)]
    assert [tool.name for tool in code.tools] == ["sell"]
    with closing(code.open({})) as world:
        world.call("sell", {})
        for each in make_graders(Grading(graders=named), code):
            assert (each.inside(world).score(ATTEMPT).value, each.score(ATTEMPT).value) == (1, 0)


def test_graders_that_cannot_be_copied_keep_their_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "import os, socket\npair = socket.socketpair()\ndef pid(answer): return os.getpid() if answer else os._exit(1)"
    (tmp_path / "connected.py").write_text(source)
    (own,) = make_graders(Grading(graders=["python:connected:pid"]))
    first, second, crashed, third = (own.score(Attempt(answer)).value for answer in ("a", "b", "", "c"))
    assert first == second != os.getpid() and crashed is None and third not in (None, first)


def test_a_grader_that_cannot_be_loaded_is_refused_at_once():
    with pytest.raises(RollbookError, match="Cannot load 'absent_graders:f'"):
        make_graders(Grading(graders=["python:absent_graders:f"]))


def test_a_function_that_no_child_can_import_stays_in_this_process(monkeypatch):
    monkeypatch.setitem(sys.modules, "made_up", ModuleType("made_up"))
    for module in ("made_up", "__main__"):
        monkeypatch.setattr(sys.modules[module], "pid", lambda answer: os.getpid(), raising=False)
        (own,) = make_graders(Grading(graders=[f"python:{module}:pid"]))
        assert own.score(ATTEMPT).value == os.getpid()


def test_a_script_may_name_itself_as_the_module_of_its_grader(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os\n"
        "from rollbook.backend.scoring.grading import Attempt, Grading, make_graders\n"
        "os.environ['DEPTH'] = os.environ.get('DEPTH', '') + 'x'\n"
        "assert len(os.environ['DEPTH']) < 3\n"
        "def length(answer): return len(answer)\n"
        "print(make_graders(Grading(graders=['python:script:length']))[0].score(Attempt('abc')).value)"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "3.0\n", done.stderr


def test_the_grade_command_names_a_hung_grader(tmp_path):
    (tmp_path / "slow.py").write_text("import time\ndef hangs(answer): time.sleep(600)")
    rollbook(tmp_path, "run", "shop", "--policy", "scripted-hasty", "--episodes", 1)
    said = rollbook(tmp_path, "grade", "--grader", "python:slow:hangs", "--tool-timeout", 0.2, code=1).stderr
    assert "python:slow:hangs gave no answer in 0.2 s" in " ".join(said.split())
