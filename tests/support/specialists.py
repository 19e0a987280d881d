"""A scripted model whose play depends on its prompt, and a team that it plays for."""

import re


def player_and_proposer(proposal):
    def reply(request):
        system, latest = request["messages"][0]["content"], request["messages"][-1]["content"]
        if "<prompt>" in system:
            return f"<prompt>{proposal}</prompt>"
        careful = system.startswith("careful")
        if total := re.search(r"Total: (\d+)", latest):
            return f"<answer>{'Stick' if careful and int(total[1]) >= 15 else 'Hit'}</answer>"
        # In a code review, a hint only costs.
        return '{"operation": "%s"}' % ("finalize" if careful else "request_hint")

    return reply


def make_team(path, url):
    from stable_baselines3.common.monitor import Monitor

    from rollbook import SpecialistRegistry, SpecialistTeamEnv

    registry = SpecialistRegistry(path, model="tiny", base_url=url)
    registry.add("hasty", "reckless")
    registry.add("steady", "careful")
    settings = {"min_entries_to_improve": 4, "improve_avg_reward_threshold": -0.01, "tasks": 8}
    return Monitor(SpecialistTeamEnv(registry, config={"specialist_improvement": settings}))
