"""Repairing an episode from the Review page."""

from pydantic import Field

from rollbook.backend.analysis.decisive import DEFAULT_TRIES, MOST_TRIES
from rollbook.backend.play.repair import Repairing, RepairPlan
from rollbook.backend.policies.registry import policy_names
from rollbook.backend.review.episodes import get_episode
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import request_stop
from rollbook.pages.components import job_status
from rollbook.pages.components.context import db
from rollbook.pages.routes import replies
from rollbook.pages.routes.endpoints import EpisodeId, InBody, router
from rollbook.pages.routes.named_policy import NamedPolicy, saved_policies


class Asked(NamedPolicy):
    id: EpisodeId
    tries: int = Field(default=DEFAULT_TRIES, ge=1, le=MOST_TRIES)
    takeover: bool = False
    replay_tools: bool = False


@router.get("/repair")
def _offer(id: EpisodeId) -> replies.RepairOffer:
    episode = get_episode(db(), id)
    # Any policy tells whether it can be repaired at all.
    job = Repairing(db(), f"id:{id}", RepairPlan(policy="random"))
    job.need_ready()
    own = [name for name in policy_names(episode.env) if name != "random"]
    policies = [*own, *saved_policies(), "random"]
    return replies.RepairOffer(policies=policies, tools=job.tools_question(), active=_progress(id).active)


@router.post("/repair/budget")
def _budget(asked: Asked) -> str:
    # Only a saved model has a price, and until another is named any policy tells the number of branches.
    policy, model = asked.resolve("") if asked.policy.startswith("llm:") else ("random", None)
    plan = RepairPlan(policy=policy, model=model, tries=asked.tries, takeover=asked.takeover)
    return Repairing(db(), f"id:{asked.id}", plan).cost()


@router.post("/repair")
def _start(asked: Asked) -> replies.RepairProgress:
    policy, model = asked.resolve(get_episode(db(), asked.id).env)
    plan = RepairPlan(
        policy=policy,
        model=model,
        tries=asked.tries,
        takeover=asked.takeover,
        replay_tools=asked.replay_tools,
        concurrency=1,
    )
    job = Repairing(db(), f"id:{asked.id}", plan)
    job.need_ready()
    if job.own_tools and not asked.replay_tools:
        raise RollbookError("Tick the box, to agree that your tools are called again.")
    job.start()
    return _progress(asked.id)


@router.get("/repair/progress")
def _progress(id: EpisodeId) -> replies.RepairProgress:
    if not (job := job_status.latest(Repairing.kind, f"id:{id}")):
        return replies.RepairProgress(active=False)
    said = job.describe_waiting() or job.message
    branches = job.result.get("branches", 0)
    return replies.RepairProgress(active=job.active, status=job.status, said=said, branches=branches)


@router.post("/repair/stop")
def _stop(id: InBody[EpisodeId]) -> None:
    if job := job_status.latest(Repairing.kind, f"id:{id}"):
        request_stop(db(), job.id)
