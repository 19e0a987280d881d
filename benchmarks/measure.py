"""Times callables in turns, so that a change in the machine's load falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping


def compare(
    cases: Mapping[str, Callable[[], object]], *, rounds: int = 30, warm_up: bool = True
) -> dict[str, float]:
    """Print each case's median, quartiles and ratio to the first case. Gives the ratios."""
    for case in cases.values() if warm_up else ():
        case()
    return report(_interleave(cases, rounds))


def report(seconds: Mapping[str, list[float]]) -> dict[str, float]:
    rounds = len(next(iter(seconds.values())))
    baseline = statistics.median(next(iter(seconds.values())))
    width = max(map(len, seconds))
    print(f"{'':{width}}  {'median':>12}  {'middle half':>22}  {'ratio':>7}  ({rounds} rounds)")
    ratios = {}
    for name, times in seconds.items():
        low, median, high = statistics.quantiles(times, n=4, method="inclusive")
        ratios[name] = median / baseline
        spread = f"{low * 1000:.1f} to {high * 1000:.1f} ms"
        print(f"{name:{width}}  {median * 1000:9.1f} ms  {spread:>22}  {ratios[name]:6.2f}x")
    return ratios


def _interleave(cases: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            seconds[name].append(time.perf_counter() - start)
    return seconds
