"""The `array` problems."""

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.inputs import BILLION, BadInput, Reader, as_lines, tidy
from rollbook.backend.envs.code_duel.problem import Problem

_LIMITS = (20, 200, 30_000)
_LIST_INPUT = "Input: a line with n (1 ≤ n ≤ {limit}), then a line of n integers, each from -10^9 to 10^9.\n"


def _read_list(reader: Reader, limit: int) -> None:
    (n,) = reader.fields(n=(1, limit))
    reader.row(n, -BILLION, BILLION)


def _make_list(chance: Chance, size: int) -> str:
    reach = min(size**3, BILLION)
    return as_lines([size], chance.many(size, -reach, reach))


MAXIMUM_SUBARRAY = Problem(
    title="Maximum subarray",
    statement=(
        "Find the largest sum of a non-empty run of consecutive elements of a list.\n"
        f"{_LIST_INPUT}Output: that sum."
    ),
    limits=_LIMITS,
    generate=_make_list,
    read=_read_list,
    reference="""\
n = int(input())
values = list(map(int, input().split()))
best = ending_here = values[0]
for value in values[1:]:
    ending_here = max(ending_here, 0) + value
    best = max(best, ending_here)
print(best)
""",
    brute_force="""\
n = int(input())
values = list(map(int, input().split()))
best = values[0]
for start in range(n):
    total = 0
    for value in values[start:]:
        total += value
        if total > best:
            best = total
print(best)
""",
    # Allows the empty run.
    wrong="""\
n = int(input())
values = list(map(int, input().split()))
best = ending_here = 0
for value in values:
    ending_here = max(ending_here, 0) + value
    best = max(best, ending_here)
print(best)
""",
    sharp_tests=("3\n-8 -3 -6\n", "1\n-1000000000\n"),
)


def _read_two_sum(reader: Reader, limit: int) -> None:
    n, target = reader.fields(n=(2, limit), t=(-2 * BILLION, 2 * BILLION))
    seen = set()
    for value in reader.row(n, -BILLION, BILLION):
        if target - value in seen:
            return
        seen.add(value)
    raise BadInput("line 2: no two elements add up to t")


def _make_two_sum(chance: Chance, size: int) -> str:
    reach = size * size // 4
    values = [2 * half for half in chance.many(size, -reach, reach)]
    # Every answer needs the one odd value. In a long list it comes late, so trying all pairs is never lucky.
    earliest = size * 9 // 10 if size > _LIMITS[1] else 0
    odd, partner = chance.shuffled(range(earliest, size))[:2]
    values[odd] += 1
    return as_lines([size, values[odd] + values[partner]], values)


def _is_a_pair(given: str, expected: str, actual: str) -> bool:
    n, target, *values = map(int, given.split())
    reader = Reader(tidy(" ".join(actual.split())))
    try:
        i, j = reader.row(2, 1, n)
    except BadInput:
        return False
    return i != j and values[i - 1] + values[j - 1] == target


TWO_SUM = Problem(
    title="Two-sum",
    statement=(
        "Find two elements of a list, at different positions, that add up to t. Such a pair always exists.\n"
        "Input: a line with n (2 ≤ n ≤ {limit}) and t, then a line of n integers, each from -10^9 to 10^9.\n"
        "Output: the two positions, counted from 1. Any right pair is accepted, in either order."
    ),
    limits=_LIMITS,
    generate=_make_two_sum,
    read=_read_two_sum,
    accepts=_is_a_pair,
    reference="""\
n, target = map(int, input().split())
values = map(int, input().split())
seen = {}
for at, value in enumerate(values, 1):
    if target - value in seen:
        print(seen[target - value], at)
        break
    seen[value] = at
""",
    brute_force="""\
n, target = map(int, input().split())
values = list(map(int, input().split()))

def find_pair():
    for i in range(n):
        for j in range(i + 1, n):
            if values[i] + values[j] == target:
                return j + 1, i + 1

print(*find_pair())
""",
    # May pair an element with itself.
    wrong="""\
n, target = map(int, input().split())
values = map(int, input().split())
seen = {}
for at, value in enumerate(values, 1):
    seen[value] = at
    if target - value in seen:
        print(seen[target - value], at)
        break
""",
    sharp_tests=("3 10\n5 1 9\n", "2 -14\n-7 -7\n"),
)

LONGEST_INCREASING = Problem(
    title="Longest increasing subsequence",
    statement=(
        "Find the length of the longest strictly increasing subsequence of a list. "
        f"Its elements need not be next to each other.\n{_LIST_INPUT}Output: that length."
    ),
    limits=_LIMITS,
    generate=_make_list,
    read=_read_list,
    reference="""\
from bisect import bisect_left

n = int(input())
tails = []
for value in map(int, input().split()):
    at = bisect_left(tails, value)
    tails[at : at + 1] = [value]
print(len(tails))
""",
    brute_force="""\
n = int(input())
values = list(map(int, input().split()))
longest = [1] * n
for j in range(n):
    for i in range(j):
        if values[i] < values[j]:
            longest[j] = max(longest[j], longest[i] + 1)
print(max(longest))
""",
    # Counts equal neighbours as increasing.
    wrong="""\
from bisect import bisect_right

n = int(input())
tails = []
for value in map(int, input().split()):
    at = bisect_right(tails, value)
    tails[at : at + 1] = [value]
print(len(tails))
""",
    sharp_tests=("4\n7 7 7 7\n", "6\n1 2 2 3 3 0\n"),
)
