"""Every problem, by task name."""

from rollbook.backend.envs.code_duel import arrays, dp, graphs

ARCHETYPES = {
    "array": (arrays.MAXIMUM_SUBARRAY, arrays.TWO_SUM, arrays.LONGEST_INCREASING),
    "graph": (graphs.SHORTEST_PATH, graphs.BIPARTITE, graphs.COMPONENT_COUNT),
    "dp": (dp.FEWEST_COINS, dp.STAIR_CLIMBING, dp.LONGEST_COMMON),
}
PROBLEMS = {
    f"{archetype}/{number}": problem
    for archetype, problems in ARCHETYPES.items()
    for number, problem in enumerate(problems)
}
SHIPPED = frozenset(
    source
    for problem in PROBLEMS.values()
    for source in (problem.reference, problem.brute_force, problem.wrong)
)
