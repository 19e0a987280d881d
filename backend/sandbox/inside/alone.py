"""One test in a process of its own, where there is no sandbox: `SOURCE CPU MEMORY OUTPUT [MODULE...]`."""

import sys

from . import program


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        source = file.read()
    for name in sys.argv[5:]:
        __import__(name)
    program.restrict(*map(int, sys.argv[2:5]))
    program.become(source)
