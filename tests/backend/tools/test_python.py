"""Python tools in real child processes."""

import gc
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from rollbook.backend.core.environment import Refused
from rollbook.backend.tools import python
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.python import NOT_SANDBOXED, PythonTools
from rollbook.db.errors import RollbookError
from support.tools import wait_until

TASK = {"id": "1", "prompt": "Help."}
THREAD = "import threading\nthreading.Thread(target=threading.Event().wait, name='poller').start()\n"
TOOLS = """
import asyncio, atexit, ctypes, dataclasses, os, random, signal, sqlite3, subprocess, sys, tempfile, time
from pathlib import Path
import pydantic

HERE = Path(__file__).parent
with open(HERE / "imports", "a") as file:
    file.write("x")
SCRATCH = tempfile.TemporaryDirectory()
LINES = open(__file__)
DB = sqlite3.connect(":memory:")
refunded, loops = set(), set()

class Order(pydantic.BaseModel):
    tags: set[str]

@dataclasses.dataclass
class Shop:
    order: Order
    refunded: set

async def setup(task):
    loops.add(asyncio.get_running_loop())
    exec(task.get("setup", ""), globals())

def state():
    return Shop(Order(tags=set("cab")), refunded)

def refund(order: int):
    if order in refunded:
        raise ValueError("already refunded")
    refunded.add(order)

async def count_loops():
    loops.add(asyncio.get_running_loop())
    return len(loops)

def run(code: str):
    return eval(code)

def _wait_for_three(folder):
    (folder / str(os.getpid())).touch()
    while len(os.listdir(folder)) < 3:
        time.sleep(0.01)
"""
SLEEPER = "subprocess.Popen(['sleep', '600'], {}).pid"


def load(folder, source, timeout=30):
    (folder / "tools.py").write_text(dedent(source))
    return PythonTools(str(folder / "tools.py"), timeout)


def run(world, code):
    seen = world.call("run", {"code": code})
    assert "error" not in seen, seen
    return seen["result"]


def run_once(toolset, code, task=TASK):
    with closing(toolset.open(task)) as world:
        return run(world, code)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def forked(tmp_path_factory):
    return load(tmp_path_factory.mktemp("forked"), TOOLS)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return load(tmp_path_factory.mktemp("fresh"), THREAD + TOOLS)


@pytest.fixture(params=["forked", "fresh"])
def toolset(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def world(forked):
    with closing(forked.open(TASK)) as world:
        yield world


def test_attempts_share_no_state_and_no_offset(toolset):
    with closing(toolset.open(TASK)) as first, closing(toolset.open(TASK)) as second:
        for world in (first, second):
            assert "result" in world.call("refund", {"order": 1})
            assert world.call("refund", {"order": 1})["error"] == "ValueError: already refunded"
            assert run(world, "LINES.read() == Path(__file__).read_text()") is True


def test_the_module_is_imported_once_and_its_own_folder_outlives_an_attempt(forked):
    for _ in range(3):
        assert run_once(forked, "[(HERE / 'imports').read_text(), os.path.isdir(SCRATCH.name)]") == [
            "x",
            True,
        ]
    assert (forked.notices, forked.opens_slowly, forked.has_state) == ([NOT_SANDBOXED], False, True)
    assert [tool.name for tool in forked.tools] == ["refund", "count_loops", "run"]


def test_calls_run_as_in_a_script_whichever_thread_makes_them(world):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run, world, "DB.execute('select 1').fetchone()").result() == [1]
    run(world, "signal.signal(signal.SIGALRM, signal.SIG_IGN)")
    assert run(world, "asyncio.run(asyncio.sleep(0, 'slept'))") == "slept"
    assert [world.call("count_loops", {})["result"] for _ in range(2)] == [1, 1]
    assert run(world, "subprocess.run('exit 3', shell=True).returncode") == 3
    assert run(world, "len(sys.stdin.read())") == 0
    assert run(world, "os.getsid(0)") != os.getsid(0)


def test_worlds_run_side_by_side(forked, tmp_path):
    meet = f"_wait_for_three(Path({str(tmp_path)!r}))"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_once, [forked] * 3, [meet] * 3))
    assert len(os.listdir(tmp_path)) == 3


def test_setup_gets_the_task_and_the_state_is_plain_and_sorted(forked):
    with closing(forked.open(TASK | {"setup": "refunded.update([100, 8, 16])"})) as world:
        assert world.state() == {"order": {"tags": ["a", "b", "c"]}, "refunded": [8, 16, 100]}


@pytest.mark.parametrize(
    ("setup", "fault"),
    [
        ("1 / 0", r"setup\(\) failed \(ZeroDivisionError"),
        ("sys.exit(2)", r"setup\(\) failed \(SystemExit: 2"),
        ("os._exit(4)", r"setup\(\) crashed: its process exited with status 4"),
        ("refunded = object()", r"state\(\) returned an object of the class object"),
        ("refunded = 'x' * 2**24", r"state\(\) returned more than 16 MiB"),
        ("del refunded", r"state\(\) failed \(NameError"),
    ],
)
def test_a_failure_of_setup_or_state_is_a_fault(forked, setup, fault):
    with pytest.raises(ToolFault, match=fault), closing(forked.open(TASK | {"setup": setup})) as world:
        world.state()


def test_a_failed_or_refused_call_leaves_the_world_usable(world):
    with pytest.raises(Refused, match="Did you mean 'refund'"):
        world.call("refnud", {})
    with pytest.raises(ToolFault, match="The tool run returned an object"):
        run(world, "object()")
    assert world.call("run", {"code": "exec('raise KeyboardInterrupt')"})["error"].startswith(
        "KeyboardInterrupt"
    )
    assert run(world, "os.fork() > 0") is True
    assert run(world, repr("é" * 500_000)) == "é" * 500_000


def test_a_hung_tool_is_named_and_killed_with_what_it_started(toolset, monkeypatch):
    with closing(toolset.open(TASK)) as world:
        ways = ("env={}", "start_new_session=True")
        pids = [run(world, "os.getpid()"), *(run(world, SLEEPER.format(way)) for way in ways)]
        monkeypatch.setattr(toolset, "timeout", 0.2)
        said = "The tool run gave no answer in 0.2 s. --tool-timeout allows longer."
        with pytest.raises(ToolFault, match=said):
            run(world, "ctypes.PyDLL(None).sleep(600)")
        wait_until(lambda: not any(map(is_running, pids)))
        with pytest.raises(ToolFault, match=rf"state\(\) could not run.*{said}"):
            world.state()


def test_a_hung_setup_is_named(forked, monkeypatch):
    monkeypatch.setattr(forked, "timeout", 0.2)
    with pytest.raises(ToolFault, match=r"setup\(\) gave no answer in 0.2 s"):
        forked.open(TASK | {"setup": "time.sleep(600)"})


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("os._exit(0) if os.fork() else time.sleep(600)", "exited with status 0"),
        ("os.kill(os.getpid(), 9)", "was ended by SIGKILL, as happens when memory runs out"),
    ],
)
def test_a_crash_is_named_with_its_cause(toolset, code, cause):
    with pytest.raises(ToolFault, match=f"The tool run crashed: its process {cause}"):
        run_once(toolset, code)


def test_closing_finishes_as_a_script_does_and_leaves_nothing(toolset, tmp_path):
    setup = f"log = open(r'{tmp_path}/log', 'w'); log.write('said'); own = tempfile.TemporaryDirectory()"
    world = toolset.open(TASK | {"setup": f"{setup}; atexit.register(log.write, ' all')"})
    folders = run(world, "os.environ['ATTEMPT_DIR'], own.name")
    assert os.listdir(folders[0]) == []
    run(world, "Path(os.environ['ATTEMPT_DIR'], 'notes').touch()")
    pids = [run(world, "os.getpid()"), run(world, SLEEPER.format("start_new_session=True"))]
    world.close()
    world.close()
    assert (tmp_path / "log").read_text() == "said all"
    assert not any(map(os.path.exists, folders))
    wait_until(lambda: not any(map(is_running, pids)))


def test_many_attempts_leave_no_descriptor_and_no_zombie(forked):
    host = psutil.Process(run_once(forked, "os.getppid()"))
    both = (host, psutil.Process())
    before = [process.num_fds() for process in both]
    for number in range(40):
        with suppress(ToolFault):
            run_once(forked, "1" if number % 10 else "os._exit(1)")
    wait_until(lambda: len(host.children()) == 1)  # The next attempt's.
    assert all(process.num_fds() <= count for process, count in zip(both, before, strict=True))


def test_chance_replays_by_the_task_in_a_fork_as_in_a_new_process(forked, fresh):
    code = "random.random(), list(set('abcdefgh'))"
    assert run_once(forked, code) == run_once(forked, code) == run_once(fresh, code)
    assert run_once(forked, code) != run_once(forked, code, {"id": "2"})


def test_a_seed_of_the_import_holds_for_every_task(tmp_path):
    toolset = load(tmp_path, TOOLS + "random.seed(0)")
    drawn = {run_once(toolset, "random.random()", {"id": name}) for name in "ab"}
    assert drawn == {random.Random(0).random()}


def test_a_dead_host_is_replaced_and_the_last_reference_ends_it(tmp_path):
    toolset = load(tmp_path, TOOLS)
    with closing(toolset.open(TASK)) as survivor:
        first = run(survivor, "os.getppid()")
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(first))
        hosts = [run_once(toolset, "os.getppid(), SCRATCH.name") for _ in range(4)]
        run(survivor, "SCRATCH.cleanup()")
    assert (tmp_path / "imports").read_text() == "xx"
    host, scratch = hosts[-1]
    pids = [host, *(child.pid for child in psutil.Process(host).children())]
    del toolset, survivor
    gc.collect()
    assert not any(map(psutil.pid_exists, pids)) and not os.path.exists(scratch)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (THREAD, "the thread 'poller' running"),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (600,))", "threads of a library"),
        ("import socket; pair = socket.socketpair()", "a connection"),
        ("import subprocess; child = subprocess.Popen(['sleep', '600'])", "another process running"),
        ("import tempfile; file = tempfile.TemporaryFile()", "a temporary file"),
    ],
)
def test_an_import_that_cannot_be_copied_is_named(tmp_path, source, cause):
    toolset = load(tmp_path, f"{source}\ndef f(): ...")
    assert toolset.opens_slowly
    assert cause in toolset.notices[1] and "setup(task)" in toolset.notices[1]


def test_tools_that_change_under_a_run_are_a_fault(tmp_path):
    toolset = load(tmp_path, THREAD + "def f(): ...")
    toolset.open(TASK).close()
    (tmp_path / "tools.py").write_text("def other(): ...")
    with pytest.raises(ToolFault, match="has changed since the run began"):
        toolset.open(TASK)


def test_a_file_that_is_written_is_named_and_loses_no_line(tmp_path, capfd):
    source = f"""
        import sqlite3
        db = sqlite3.connect(r"{tmp_path}/shop.db")
        db.execute("pragma journal_mode=wal")
        log = open(r"{tmp_path}/log", "w")
        log.write("start ")
        def run(code: str):
            print("printed")
            log.write(code)
    """
    toolset = load(tmp_path, source)
    for word in ("one ", "two"):
        run_once(toolset, word)
    assert (tmp_path / "log").read_text() == "start one two"
    assert capfd.readouterr() == ("", "printed\n" * 2)
    assert f"opens {tmp_path}/shop.db, {tmp_path}/log for writing" in toolset.notices[1]
    assert "$ATTEMPT_DIR" in toolset.notices[1]


def test_common_libraries_and_bound_methods_work_in_a_fork(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    source = """
        import httpx, numpy, pandas
        client = httpx.AsyncClient()
        ones = numpy.ones((200, 200))
        ones @ ones
        class Desk:
            table = pandas.DataFrame({"name": ["a"], "stock": [2]})
            def sell(self, count: int):
                self.table.loc[0, "stock"] -= count
                return (ones @ ones)[0, 0]
        sell = Desk().sell
        __all__ = ["sell"]
        def state(): return Desk.table
    """
    toolset = load(tmp_path, source)
    assert not toolset.opens_slowly
    for _ in range(2):
        with closing(toolset.open(TASK)) as world:
            assert world.call("sell", {"count": 1})["result"] == 200
            assert world.state() == {"name": {"0": "a"}, "stock": {"0": 1}}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", "Cannot load the tools in .*SyntaxError"),
        ("import os; os._exit(5)", "The import of .*tools.py crashed: its process exited with status 5"),
        ("import time; time.sleep(600)", "The import of .*tools.py gave no answer in 0.5 s"),
    ],
)
def test_an_import_that_fails_says_why(tmp_path, monkeypatch, source, message):
    if "sleep" in source:
        monkeypatch.setattr(python, "IMPORT_SECONDS", 0.5)
    with pytest.raises(RollbookError, match=message):
        load(tmp_path, source, timeout=0.1)


@pytest.mark.parametrize("start", ["", THREAD], ids=["forked", "fresh"])
def test_nothing_outlives_a_killed_rollbook(tmp_path, start):
    (tmp_path / "tools.py").write_text(start + TOOLS)
    script = f"""
        from rollbook.backend.tools.python import PythonTools
        world = PythonTools("tools.py", 600).open({{}})
        run = lambda code: world.call("run", {{"code": code}})["result"]
        run({SLEEPER.format("env={}")!r})
        run({SLEEPER.format("start_new_session=True")!r})
        print(run("os.environ['ATTEMPT_DIR']"), flush=True)
        run("Path('hangs').touch(), ctypes.PyDLL(None).sleep(600)")
    """
    command, variables = [sys.executable, "-c", dedent(script)], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True) as parent:
        try:
            folder = Path(parent.stdout.readline().strip())
            wait_until((tmp_path / "hangs").exists)
            pids = [each.pid for each in psutil.Process(parent.pid).children(recursive=True)]
            assert folder.is_dir() and len(pids) >= 4
        finally:
            parent.kill()
    wait_until(lambda: not any(map(is_running, pids)))
    assert not folder.parent.exists()
