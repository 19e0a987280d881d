"""What a run will cost, and what it did."""

from rollbook.backend.core.environment import EnvError
from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.llm.codec import reply_limits
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.policies.registry import is_model
from rollbook.backend.runs.plan import Plan
from rollbook.backend.scoring.grading import calls_a_model, split_name
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.database import Database
from rollbook.db.jobs.runs import Run
from rollbook.db.library.tasks import count_solved
from rollbook.db.statistics.costs import taken_before

# With no earlier episode to go by, an estimate assumes these.
REPLY_TOKENS = 300
CALLS_WITH_STEPS = 5
RESULT_TOKENS = 200
HELPER_PROMPT_TOKENS = 500
"""What a grader or a simulated user is told beside the conversation."""


def has_price(plan: Plan) -> bool:
    return any(model.price for _, _, model in _models(plan))


def estimate(db: Database, plan: Plan, server: str | None = None, tasks: TaskSource | None = None) -> str:
    """Returns a sentence, or nothing if no model of the plan has a price. Takes what `first_request` does."""
    if not has_price(plan):
        return ""
    models = _models(plan)
    taken = taken_before(
        db, plan.env_name or plan.env, plan.tasks.key if plan.tasks else None, plan.policy or ""
    )
    calls = 1 if plan.tasks and not (plan.tasks.tools or plan.tasks.user) else CALLS_WITH_STEPS
    if taken:
        prompt, completion = taken.prompt_tokens, taken.completion_tokens
        basis = f"from {plural(taken.episodes, 'earlier episode')} like these"
    else:
        # It brings the HTTP clients, which a run with no price can spare.
        from rollbook.backend.runs.preview import first_request

        try:
            first = first_request(plan, server, db, tasks).tokens
        except EnvError:
            return "The cost cannot be estimated while its server does not answer."
        reply = _reply_tokens(plan.model)
        history = (reply + RESULT_TOKENS) * calls * (calls - 1) / 2
        prompt, completion = first * calls + history, reply * calls
        basis = f"from the first prompt, if an episode has {plural(calls, 'turn')} of {reply:,} tokens"
    each = 0.0
    for role, _, model in models:
        if model.price is None:
            continue
        if role == "policy" and taken and taken.cost is not None and model.saved:
            each += taken.cost
        elif role in ("policy", "opponent"):
            each += model.price.of(prompt, completion)
        else:
            read = HELPER_PROMPT_TOKENS + (prompt + completion) / calls
            each += model.price.of(read, REPLY_TOKENS / 2) * (calls if role == "user" else 1)
    least = plan.episodes * (plan.until_wins or plan.attempts)
    span = f"{dollars(each * least)} to " if least < plan.total else "about "
    unpriced = dict.fromkeys(name for _, name, model in models if not model.price)
    without = f" That is without {', '.join(unpriced)}, for lack of a price." if unpriced else ""
    return f"Estimated cost: {span}{dollars(each * plan.total)} for {plural(plan.total, 'episode')}, {basis}.{without}"


def spent(db: Database, run: Run) -> str:
    """Returns a sentence on what a run's priced models have cost, its graders and its user among them."""
    if not run.job.cost:
        return ""
    solved = 0 if run.active else count_solved(db, run.id)[0]
    each = (
        f", which is {dollars(run.job.cost / solved)} for each of {plural(solved, 'solved task')}"
        if solved
        else ""
    )
    tasks = run.plan.get("tasks") or {}
    roles = {
        "player": run.plan.get("model"),
        "grader": tasks.get("model"),
        "simulated user": tasks.get("user_model"),
    }
    unpriced = [role for role, model in roles.items() if model and not model.get("price")]
    without = f" That is without the {' and the '.join(unpriced)}, for lack of a price." if unpriced else ""
    return f"Cost: {dollars(run.job.cost)}{each}.{without}"


def _models(plan: Plan) -> list[tuple[str, str, ModelSettings]]:
    """Returns the role, the name and the settings of each model that every episode calls."""
    roles = [("policy", plan.policy, plan.model), ("opponent", plan.opponent, plan.model)]
    if plan.tasks:
        graders = [split_name(each)[1] for each in plan.tasks.graders if calls_a_model(each)]
        roles += [("grader", grader, plan.tasks.model) for grader in graders]
        roles.append(("user", plan.tasks.user, plan.tasks.user_model))
    found = []
    for role, name, settings in roles:
        if name and settings and is_model(name):
            own = settings.of(name.removeprefix("llm:")) if name.startswith("llm:") else settings
            found.append((role, name, own))
    return found


def _reply_tokens(model: ModelSettings | None) -> int:
    limits = reply_limits(model.sampling) if model else []
    return int(min([REPLY_TOKENS, *limits]))
