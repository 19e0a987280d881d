"""The `dp` problems."""

from string import ascii_lowercase

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.inputs import Reader, as_lines
from rollbook.backend.envs.code_duel.problem import Problem

_MOST_COINS = 5
_LARGEST_COIN = 50


def _read_coins(reader: Reader, limit: int) -> None:
    k, _amount = reader.fields(k=(1, _MOST_COINS), a=(0, limit))
    reader.require(len(set(reader.row(k, 1, _LARGEST_COIN))) == k, "the coin values must differ")


def _make_coins(chance: Chance, size: int) -> str:
    # A large amount gets every kind of coin, or trying all counts of each would be quick.
    kinds = _MOST_COINS if size > 2 * _LARGEST_COIN else chance.between(2, _MOST_COINS)
    coins = chance.shuffled(range(1, min(size, _LARGEST_COIN) + 1))[:kinds]
    return as_lines([len(coins), size], coins)


_COIN_TABLE = """\
k, amount = map(int, input().split())
never = amount + 1
fewest = [0] + [never] * amount
for coin in map(int, input().split()):
    for total in range(coin, amount + 1):
        with_coin = fewest[total - coin] + 1
        if with_coin < fewest[total]:
            fewest[total] = with_coin
best = fewest[amount]
print(best if %s else -1)
"""

FEWEST_COINS = Problem(
    title="Fewest coins",
    statement=(
        "Pay exactly the amount a with as few coins as possible. A value may be used more than once.\n"
        f"Input: a line with k (1 ≤ k ≤ {_MOST_COINS}) and a (0 ≤ a ≤ {{limit}}), then a line of k different "
        f"coin values, each from 1 to {_LARGEST_COIN}.\n"
        "Output: the number of coins, or -1 if the amount cannot be paid."
    ),
    limits=(30, 80, 30_000),
    generate=_make_coins,
    read=_read_coins,
    reference=_COIN_TABLE % "best < never",
    brute_force="""\
k, amount = map(int, input().split())
coins = sorted(map(int, input().split()))
never = float("inf")

def fewest(kind, left):
    coin = coins[kind]
    if kind == 0:
        return never if left % coin else left // coin
    return min(
        used + fewest(kind - 1, left - used * coin)
        for used in range(left // coin + 1)
    )

best = fewest(k - 1, amount)
print(-1 if best == never else best)
""",
    # Takes an amount of 0 for one that cannot be paid.
    wrong=_COIN_TABLE % "0 < best < never",
    sharp_tests=("2 0\n3 7\n", "1 0\n1\n"),
)


def _read_stairs(reader: Reader, limit: int) -> None:
    reader.word(".#", limit)


def _make_stairs(chance: Chance, size: int) -> str:
    # Broken stairs are never neighbours, or nearly every answer would be 0.
    broken = {2 * half for half in chance.many(chance.between(1, 1 + size // 8), 1, size // 2 - 1)}
    return "".join("#" if stair in broken else "." for stair in range(1, size + 1)) + "\n"


STAIR_CLIMBING = Problem(
    title="Stair climbing",
    statement=(
        "You stand below the first stair, and go up one or two stairs at a time. "
        "Count the ways to end on the last stair without ever standing on a broken one.\n"
        "Input: a line of 1 to {limit} characters, from the first stair to the last: "
        "'.' is a sound stair and '#' a broken one.\n"
        "Output: the number of ways, modulo 1,000,000,007."
    ),
    limits=(12, 24, 30_000),
    generate=_make_stairs,
    read=_read_stairs,
    reference="""\
stairs = input()
below, here = 0, 1
for stair in stairs:
    ways = below + here if stair == "." else 0
    below, here = here, ways % 1_000_000_007
print(here)
""",
    brute_force="""\
stairs = "." + input()
ways = 0
climbs = [0]
while climbs:
    at = climbs.pop()
    if at < len(stairs) and stairs[at] == ".":
        ways += at == len(stairs) - 1
        climbs += [at + 1, at + 2]
print(ways % 1_000_000_007)
""",
    # Takes the first stair to be sound.
    wrong="""\
stairs = input()
below, here = 1, 1
for stair in stairs[1:]:
    ways = below + here if stair == "." else 0
    below, here = here, ways % 1_000_000_007
print(here)
""",
    sharp_tests=("#....\n", "#\n"),
)


def _read_words(reader: Reader, limit: int) -> None:
    reader.word(ascii_lowercase, limit)
    reader.word(ascii_lowercase, limit)


def _make_words(chance: Chance, size: int) -> str:
    last_letter = chance.between(2, 5)
    lengths = (size, chance.between(size * 3 // 4, size))
    words = ("".join(ascii_lowercase[at] for at in chance.many(length, 0, last_letter)) for length in lengths)
    return "\n".join(words) + "\n"


_COMMON_TABLE = """\
first, second = input(), input()
above = [0] * (len(first) + 1)
for letter in %s:
    row = [0]
    for at, other in enumerate(first):
        if letter == other:
            row.append(above[at] + 1)
        else:
            row.append(max(above[at + 1], row[at]))
    above = row
print(above[-1])
"""

LONGEST_COMMON = Problem(
    title="Longest common subsequence",
    statement=(
        "Find the length of the longest string that deleting letters can make of both of two words.\n"
        "Input: two lines, each a word of 1 to {limit} letters from a to z.\n"
        "Output: that length."
    ),
    limits=(8, 13, 300),
    generate=_make_words,
    read=_read_words,
    reference=_COMMON_TABLE % "second",
    brute_force="""\
from itertools import combinations

first, second = input(), input()

def is_in_second(letters):
    rest = iter(second)
    return all(letter in rest for letter in letters)

best = 0
for length in range(1, len(first) + 1):
    for letters in combinations(first, length):
        if is_in_second(letters):
            best = length
print(best)
""",
    # Takes the second word to be no longer than the first.
    wrong=_COMMON_TABLE % "second[: len(first)]",
    sharp_tests=("ab\nccab\n", "z\nabcdefgz\n"),
)
