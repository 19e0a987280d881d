"""The `graph` problems."""

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.inputs import Reader, as_lines
from rollbook.backend.envs.code_duel.problem import Problem

_LIMITS = (12, 80, 12_000)
_HEAVIEST = 1000
_GRAPH_INPUT = (
    "Input: a line with n and m (1 ≤ n ≤ {limit}; 0 ≤ m ≤ 2 * {limit}), then m lines, each an edge between "
    "two different vertices u and v, numbered from 1. Two vertices may be joined more than once."
)
_READ_NEIGHBOURS = """\
n, m = map(int, input().split())
near = [[] for _ in range(n + 1)]
for _ in range(m):
    u, v = map(int, input().split())
    near[u].append(v)
    near[v].append(u)
"""

Edge = tuple[int, int]


def _read_graph(reader: Reader, limit: int, **weight: tuple[int, int]) -> None:
    n, m = reader.fields(n=(1, limit), m=(0, 2 * limit))
    for _ in range(m):
        u, v, *_weight = reader.fields(u=(1, n), v=(1, n), **weight)
        reader.require(u != v, "u and v must differ")


def _connect(chance: Chance, vertices: range, step: int = 1) -> list[Edge]:
    """A connected graph with no repeated edge. With a step of 2, each edge joins odd to even."""

    def edge_back_from(vertex: int) -> Edge:
        return vertex - 1 - step * chance.between(0, (vertex - 1 - vertices[0]) // step), vertex

    extra = chance.many(len(vertices) // 4, vertices[1], vertices[-1])
    return list(dict.fromkeys(map(edge_back_from, [*vertices[1:], *extra])))


def _disguised(chance: Chance, size: int, edges: list[Edge]) -> list[Edge]:
    names = chance.shuffled(range(1, size + 1))
    return chance.shuffled((names[u], names[v]) for u, v in edges)


def _make_roads(chance: Chance, size: int) -> str:
    edges = _connect(chance, range(size))
    if chance.between(1, 8) == 1:
        edges = _connect(chance, range(size // 2)) + _connect(chance, range(size // 2, size))
    weights = chance.many(len(edges), 1, _HEAVIEST)
    roads = ((u, v, w) for (u, v), w in zip(_disguised(chance, size, edges), weights, strict=True))
    return as_lines([size, len(edges)], *roads)


_DIJKSTRA = """\
from heapq import heappop, heappush

n, m = map(int, input().split())
roads = [{} for _ in range(n + 1)]
for _ in range(m):
    u, v, w = map(int, input().split())
%s    roads[u][v] = roads[v][u] = w
distance = {}
queue = [(0, 1)]
while queue:
    far, u = heappop(queue)
    if u not in distance:
        distance[u] = far
        for v, w in roads[u].items():
            if v not in distance:
                heappush(queue, (far + w, v))
print(distance.get(n, -1))
"""

SHORTEST_PATH = Problem(
    title="Shortest path",
    statement=(
        "Find the length of the shortest path from vertex 1 to vertex n in an undirected graph.\n"
        f"{_GRAPH_INPUT} An edge's line is u v w, where w is its length (1 ≤ w ≤ {_HEAVIEST}).\n"
        "Output: the length of the path, or -1 if there is none."
    ),
    limits=_LIMITS,
    generate=_make_roads,
    read=lambda reader, limit: _read_graph(reader, limit, w=(1, _HEAVIEST)),
    reference=_DIJKSTRA % "    w = min(w, roads[u].get(v, w))\n",
    brute_force="""\
n, m = map(int, input().split())
roads = [
    tuple(map(int, input().split()))
    for _ in range(m)
]
never = float("inf")
far = [never] * (n + 1)
far[1] = 0
for _ in range(n):
    for u, v, w in roads:
        far[v] = min(far[v], far[u] + w)
        far[u] = min(far[u], far[v] + w)
print(-1 if far[n] == never else far[n])
""",
    # Keeps the last of two parallel edges, not the shorter.
    wrong=_DIJKSTRA % "",
    sharp_tests=("2 2\n1 2 3\n2 1 9\n", "3 4\n1 2 1\n2 3 1\n1 3 5\n2 3 8\n"),
)


def _make_two_sided(chance: Chance, size: int) -> str:
    edges = _connect(chance, range(size), step=2)
    if chance.between(0, 1):
        vertex = chance.between(2, size - 1)
        edges.append((vertex % 2, vertex))
    return as_lines([size, len(edges)], *_disguised(chance, size, edges))


BIPARTITE = Problem(
    title="Bipartite check",
    statement=(
        "Can the vertices of an undirected graph be split into two sides, so that every edge joins one side "
        f"to the other?\n{_GRAPH_INPUT}\nOutput: YES or NO."
    ),
    limits=_LIMITS,
    generate=_make_two_sided,
    read=_read_graph,
    reference=_READ_NEIGHBOURS
    + """\
side = {}
answer = "YES"
for start in range(1, n + 1):
    if start in side:
        continue
    side[start] = 0
    queue = [start]
    for u in queue:
        for v in near[u]:
            if v not in side:
                side[v] = 1 - side[u]
                queue.append(v)
            elif side[v] == side[u]:
                answer = "NO"
print(answer)
""",
    brute_force=_READ_NEIGHBOURS
    + """\

def has_odd_walk_home(start):
    seen = {(start, 0)}
    queue = [(start, 0)]
    for u, odd in queue:
        for v in near[u]:
            if (v, 1 - odd) not in seen:
                seen.add((v, 1 - odd))
                queue.append((v, 1 - odd))
    return (start, 1) in seen

odd = sum(map(has_odd_walk_home, range(1, n + 1)))
print("NO" if odd else "YES")
""",
    # Looks only at what vertex 1 can reach.
    wrong=_READ_NEIGHBOURS
    + """\
side = {1: 0}
answer = "YES"
queue = [1]
for u in queue:
    for v in near[u]:
        if v not in side:
            side[v] = 1 - side[u]
            queue.append(v)
        elif side[v] == side[u]:
            answer = "NO"
print(answer)
""",
    sharp_tests=("5 4\n1 2\n3 4\n4 5\n5 3\n", "6 5\n2 3\n3 4\n4 5\n5 6\n6 2\n"),
)


def _make_islands(chance: Chance, size: int) -> str:
    islands = chance.between(1, min(5, size // 2))
    shores = [range(size * at // islands, size * (at + 1) // islands) for at in range(islands)]
    edges = [edge for shore in shores for edge in _connect(chance, shore)]
    return as_lines([size, len(edges)], *_disguised(chance, size, edges))


_FLOOD = """\
seen = set()
components = 0
for start in range(1, n + 1):
    if %s:
        components += 1
        seen.add(start)
        queue = [start]
        for u in queue:
            for v in near[u]:
                if v not in seen:
                    seen.add(v)
                    queue.append(v)
print(components)
"""

COMPONENT_COUNT = Problem(
    title="Component count",
    statement=f"Count the connected components of an undirected graph.\n{_GRAPH_INPUT}\nOutput: that count.",
    limits=_LIMITS,
    generate=_make_islands,
    read=_read_graph,
    reference=_READ_NEIGHBOURS + _FLOOD % "start not in seen",
    brute_force="""\
n, m = map(int, input().split())
edges = [
    tuple(map(int, input().split()))
    for _ in range(m)
]
label = list(range(n + 1))
for _ in range(n):
    for u, v in edges:
        label[u] = label[v] = min(label[u], label[v])
print(len(set(label[1:])))
""",
    # Misses vertices that have no edge.
    wrong=_READ_NEIGHBOURS + _FLOOD % "near[start] and start not in seen",
    sharp_tests=("4 2\n1 2\n2 4\n", "1 0\n"),
)
