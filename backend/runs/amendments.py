"""What may change in a stored plan before a resume: how its models are reached, and not what is played."""

from rollbook.backend.llm.settings import same_url
from rollbook.backend.runs.plan import Plan
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import Run, get_run, replace_plan
from rollbook.db.recorded.attempts import AGENT
from rollbook.db.records import Json
from rollbook.db.records.credentials import without_credentials


def resume_command(run: Run, *flags: str) -> str:
    """Returns what to type to go on with a run. An agent's command is not stored, so it must be given again."""
    if run.kind == AGENT:
        return " ".join([f"rollbook record --resume {run.id}", *flags, "-- COMMAND"])
    return " ".join([f"rollbook run --resume {run.id}", *flags])


def refuse_agent(run: Run, *flags: str) -> None:
    """Refuses to go on with an agent's run anywhere but on the command line that names its command."""
    if run.kind == AGENT:
        raise RollbookError(
            f"Run {run.id} runs your own command, which is not stored. To go on with it, type it again in a "
            f"terminal: {resume_command(run, *flags)}"
        )


def amend(
    db: Database,
    run_id: int,
    key_variable: str | None,
    grader_key_variable: str | None,
    timeout: float | None,
    user_key_variable: str | None = None,
    tool_timeout: float | None = None,
) -> None:
    """Stores the changes that are given, so that they hold for later resumes and replays too."""
    run = get_run(db, run_id)
    has_key = key_variable or grader_key_variable or user_key_variable
    if run.kind not in ("play", AGENT) or not (has_key or timeout is not None or tool_timeout is not None):
        return
    plan = run.plan
    player, grader, user = _models(plan)
    if key_variable:
        own = player or grader or user
        if not own:
            raise RollbookError(f"Run {run_id} calls no model, so it takes no key.")
        for model in filter(None, (player, grader, user)):
            if same_url(model["base_url"], own["base_url"]):
                model.update(key_variable=key_variable, key_named=True)
    if grader_key_variable:
        if not grader:
            raise RollbookError(f"No model grades run {run_id}, so it takes no grader's key.")
        grader.update(key_variable=grader_key_variable, key_named=True)
    if user_key_variable:
        if not user:
            raise RollbookError(f"No model plays a user in run {run_id}, so it takes no user's key.")
        user.update(key_variable=user_key_variable, key_named=True)
    if tool_timeout is not None:
        if not plan.get("tasks"):
            raise RollbookError(
                f"Run {run_id} plays no task file, so it takes --timeout and no --tool-timeout."
            )
        plan["tasks"]["tool_timeout"] = tool_timeout
    if timeout is not None:
        for holder in filter(None, (plan, player, grader, user)):
            holder["timeout"] = timeout
    Plan.model_validate(plan)
    replace_plan(db, run_id, plan)


def need_same_sampling(db: Database, run_id: int, sampling: Json) -> None:
    """A resume may be given a setting again for the sake of its credential, which was not stored."""
    player, _, _ = _models(get_run(db, run_id).plan)
    planned = player["sampling"] if player else {}
    for name, value in without_credentials(sampling).items():
        if name not in planned or planned[name] != value:
            raise RollbookError(
                f"Run {run_id} was not planned with this {name}. A resume takes a setting only to be given "
                "its credential again. To change the sampling, start a new run."
            )


def refused_role(message: str, plan: Json) -> str:
    """Returns "grader" or "user" if a run's fault is that of such an endpoint, which is not also its player's."""
    player, grader, user = _models(plan)
    if plan.get("agent"):
        return "grader"
    for role, model in (("grader", grader), ("user", user)):
        if not (player and model) or same_url(player["base_url"], model["base_url"]):
            continue
        if f"{model['base_url']} refused access" in message:
            return role
    return ""


def _models(plan: Json) -> tuple[Json | None, Json | None, Json | None]:
    """The settings of the model that plays, of the one that grades, and of the simulated user."""
    tasks = plan.get("tasks") or {}
    return plan.get("model"), tasks.get("model"), tasks.get("user_model")
