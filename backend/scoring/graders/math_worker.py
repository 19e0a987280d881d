"""The child process of the grader `math`. For each line of JSON, it says whether the two answers are equal."""

import faulthandler
import json
import logging
import os
import sys

from rollbook.backend.system.processes import tell_parent


def main() -> None:
    from math_verify import parse, verify

    logging.disable()  # It warns that its own timeouts are off.
    parse("$1+x$", parsing_timeout=None)  # The first call builds the parser, which no answer should pay for.
    tell_parent("ready")
    with open(os.devnull, "w") as nowhere:
        for line in sys.stdin:  # Ends when the parent does.
            references, answer, seconds = json.loads(line)
            # Working out a huge power holds the GIL. This timer fires without it, even if the parent has died.
            faulthandler.dump_traceback_later(2 * seconds, exit=True, file=nowhere)
            wanted = [parse(reference, parsing_timeout=None) for reference in references]
            tell_parent(all(wanted))
            found = parse(answer, parsing_timeout=None)
            right = any(verify(each, found, timeout_seconds=None) for each in wanted)
            tell_parent([right, next((each for each in found if isinstance(each, str)), None)])
            faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
