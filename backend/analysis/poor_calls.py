"""The calls that nobody should learn from: those that failed, and those that only repeat an earlier one."""

import re
from collections.abc import Sequence

from rollbook.backend.llm.codec import as_string
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode
from rollbook.db.records.calls import Call, calls_of, seems_to_read

_COMMANDS = ("command", "cmd", "keystrokes", "code")
_TEST_TOOL = re.compile(r"(?:^|[_-])(?:run|exec(?:ute)?)[_-]?tests?(?:$|[_-])|^(?:py|unit)?tests?$", re.I)
_RUNS_TESTS = re.compile(
    r"""(?:^|[;&|(\n]|\ -l?c\ |\ -m\ |\b(?:run|exec|npx|sudo|timeout\ \S+)\ )\s*(?:\w+=\S*\ )*(?:\S*/)?
    (?:py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest
      |(?:npm|yarn|pnpm|bun|go|cargo|make|mvnw?|gradlew?|dotnet|mix|swift|manage\.py)\ (?:run\ )?(?:test|check)
      |(?:(?:python[\d.]*|node|bash|sh|ruby)\ )?(?:\S*/)?
       (?:manage\.py\ test|(?:run_?)?tests?(?:_\w+)?\.\w+|\w+_test\.\w+|repro\w*\.\w+)
    )(?![\w.-])""",
    re.X,
)
_NEVER_RAN = re.compile(
    r"command not found|no tests ran|file or directory not found|can't open file|unrecognized arguments"
    r"|missing script|No rule to make target|No module named '?pytest|\w: not found",
    re.I,
)
_ERROR_MESSAGE = re.compile(
    r"(?i:error|fatal)(?::| executing| calling)|[\w.]*(?:Error|Exception):|Traceback \(most recent|<tool_use_error>"
    r"|HTTP [45]\d\d\b"
)
_COMMAND_FAILED = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n)*(?:Exit code:? |Process exited with code |<returncode>)-?[1-9]|Command timed out"
    r"|[\w./-]+: .*(?:command not found|No such file or directory|Permission denied)"
)
_FAILED_FIELD = re.compile(
    r""""error":\s*(?:"[^"]|\{|true)|"(?:success|ok)":\s*false|"status":\s*"error"|"(?:exit_?|return)code":\s*-?[1-9]"""
)
_PRINTS_A_FILE = re.compile(r"(?:cat|head|tail|grep|rg|sed|less) ")


def poor_steps(episode: Episode) -> set[int]:
    calls = calls_of(episode)
    return failed_steps(calls) | _repeated_steps(calls)


def failed_steps(calls: Sequence[Call]) -> set[int]:
    return {call.step for call in calls if _has_failed(call) and not _is_failing_test(call)}


def _repeated_steps(calls: Sequence[Call]) -> set[int]:
    """A repeat gives what it gave before. After a call that may have changed something, it is a fair check."""
    steps: set[int] = set()
    since_a_change: dict[str, object] = {}
    for call in calls:
        made = digest(
            [
                call.tool,
                sorted(call.arguments.items()) if isinstance(call.arguments, dict) else call.arguments,
            ]
        )
        if call.result is not None and since_a_change.get(made) == call.result:
            steps.add(call.step)
        elif not (seems_to_read(call.tool) or call.failed):
            since_a_change.clear()
        since_a_change[made] = call.result
    return steps


def _has_failed(call: Call) -> bool:
    """OpenAI's APIs have no mark for a failed call, so there the start of its result must say it."""
    if call.failed is not None:
        return call.failed
    result = as_string(call.result).lstrip()[:2000]
    if result.startswith("{"):
        # Only its own fields count. One further in is about something that it lists.
        return bool(_FAILED_FIELD.search(result[1:].partition("{")[0] + "{"))
    if _COMMAND_FAILED.match(result):
        return True
    return bool(_ERROR_MESSAGE.match(result)) and not any(map(_PRINTS_A_FILE.match, _commands(call)))


def _is_failing_test(call: Call) -> bool:
    """To run a test or reproduce a bug, and see it fail, is what the agent meant to do."""
    runs_tests = _TEST_TOOL.search(call.tool) or any(map(_RUNS_TESTS.search, _commands(call)))
    return bool(runs_tests) and not _NEVER_RAN.search(as_string(call.result)[:600])


def _commands(call: Call) -> list[str]:
    given = call.arguments if isinstance(call.arguments, dict) else {"command": call.arguments}
    commands = [given[key] for key in _COMMANDS if given.get(key)]
    return [
        (" ".join(map(str, each)) if isinstance(each, list) else as_string(each))[:2000] for each in commands
    ]
