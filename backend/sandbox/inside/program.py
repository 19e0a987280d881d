"""Turns the current process into one run of a submitted program, and reads how such a process ended."""

import atexit
import builtins
import gc
import os
import sys

if sys.platform != "win32":
    import resource

FILENAME = "program.py"
OUT_OF_MEMORY = 113  # An exit code. A program that imitates it only renames its own failure.
SIGXCPU, SIGXFSZ = 24, 25
STACK_BYTES = 100 * 1024 * 1024
OPEN_FILES = 64
FRAMES_SHOWN = 5


def restrict(cpu_seconds: int, memory_bytes: int, output_bytes: int) -> None:
    if sys.platform == "win32":
        return
    import _signal  # type: ignore[import-not-found]  # `signal` brings `enum`, which takes milliseconds.

    _signal.signal(SIGXFSZ, _signal.SIG_DFL)  # Python ignores it.
    _lower(resource.RLIMIT_CPU, cpu_seconds, cpu_seconds + 1)
    _lower(resource.RLIMIT_FSIZE, output_bytes + 1)
    _lower(resource.RLIMIT_NOFILE, OPEN_FILES)
    _lower(resource.RLIMIT_CORE, 0)
    if sys.platform == "linux":  # macOS refuses these.
        _lower(resource.RLIMIT_SIGPENDING, 64)
        _lower(resource.RLIMIT_STACK, STACK_BYTES)
        _lower(resource.RLIMIT_AS, memory_bytes)


def _lower(kind: int, soft: int, hard: int = 0) -> None:
    hard = hard or soft
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(kind, (soft, hard))


def status_of(exit_code: int, *, late: bool, flooded: bool) -> str:
    if flooded or exit_code == -SIGXFSZ:
        return "output"
    if late or exit_code == -SIGXCPU:
        return "timeout"
    return {0: "ok", OUT_OF_MEMORY: "memory"}.get(exit_code, "crashed")


def become(source: bytes) -> None:
    """Run the source as `__main__` on descriptors 0, 1 and 2. Never returns."""
    code = 1
    try:
        namespace = _fresh_main()
        code = _execute(source, namespace)
        _shut_down(namespace)
    except MemoryError:
        code = OUT_OF_MEMORY
    finally:
        os._exit(code)


def _fresh_main() -> dict[str, object]:
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        stream = open(  # noqa: SIM115
            descriptor,
            "w" if descriptor else "r",
            buffering=1 if name == "stderr" else -1,
            encoding="utf-8",
            errors="backslashreplace" if name == "stderr" else "strict",
            newline="\n",
            closefd=False,
        )
        vars(sys).update({name: stream, f"__{name}__": stream})
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # Usually the work of `site`.
    if "random" in sys.modules:
        sys.modules["random"].seed(0)
    sys.argv = [FILENAME]
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = FILENAME
    return vars(main)


def _execute(source: bytes, namespace: dict[str, object]) -> int:
    try:
        exec(compile(source, FILENAME, "exec", dont_inherit=True), namespace)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return 1 if stop.code else 0
        print(stop.code, file=sys.stderr)
        return 1
    except MemoryError:
        return OUT_OF_MEMORY
    except BaseException as error:
        os.write(2, _describe(error, source).encode(errors="backslashreplace"))
        return 1
    return 0


def _describe(error: BaseException, source: bytes) -> str:
    """A traceback of the program's own frames, which names no path of the host."""
    lines = dict(enumerate(source.splitlines(), 1))
    frames = []
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        if code.co_filename == FILENAME:
            frames.append((trace.tb_lineno, code.co_name))
        trace = trace.tb_next
    shown = [
        f'  File "{FILENAME}", line {number}, in {name}\n'
        f"    {lines.get(number, b'').strip()[:120].decode(errors='replace')}\n"
        for number, name in frames[-FRAMES_SHOWN:]
    ]
    return f"{''.join(shown)}{type(error).__name__}: {str(error)[:400]}\n"


def _shut_down(namespace: dict[str, object]) -> None:
    """The parts of the interpreter's exit that can write output. The whole takes milliseconds a test."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    _flush()
    for name in reversed(list(namespace)):  # Closes files such as `out = open(1, "w")`.
        namespace[name] = None
    gc.collect()
    _flush()


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__, sys.stderr):
        if stream and not getattr(stream, "closed", False):
            stream.flush()
