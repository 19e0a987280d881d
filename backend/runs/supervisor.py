"""Worker processes, so that a run belongs to no browser tab."""

import json
import subprocess
import threading
from collections.abc import Sequence

from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.play.dashboard_tools import offered_tools
from rollbook.backend.runs.amendments import refuse_agent
from rollbook.backend.runs.built_in_server import BuiltInServer
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.scoring.grading import is_users_own
from rollbook.backend.system import processes
from rollbook.backend.system.urls import MCP_URL, is_url
from rollbook.backend.tasks.built_in import OWN_TOOLS
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tools.mcp_tools import is_mcp
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run, get_run, recent_runs, requeue
from rollbook.db.library.specialists import all_specialists
from rollbook.db.recorded.attempts import AGENT

MAX_WORKERS = 32
RUNS_SEARCHED = 50
REPEATS_SEARCHED = 200
_SAME_GAME = {"env", "task", "reset", "max_steps", "opponent", "ladder", "profile", "tasks"}


class Supervisor:
    """The built-in env server and the workers that one dashboard has started."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._server = BuiltInServer()
        self._server.start()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()

    def address(self, env: str) -> str:
        """Where an environment is served: built-in ones are played over a socket like any other."""
        return self._server.url(env) if env in ENVIRONMENTS else env

    def start(self, *plans: Plan, tasks: TaskSource | None = None) -> list[int]:
        """Check and store the plans, and play them in one new worker. `tasks` are theirs, if not stored yet."""
        for plan in plans:
            refuse_code(plan)
        self._need_room()
        seeded = [each for plan in plans for each in _for_each_seed(plan)]
        games = [Game(plan, self.address(plan.env), self._db, tasks) for plan in seeded]
        run_ids = [submit(self._db, game) for game in games]
        self._launch(run_ids, retry_errors=False)
        return run_ids

    def resume(self, run_id: int, *, retry_errors: bool = False) -> None:
        refuse_agent(get_run(self._db, run_id), *(["--retry-errors"] if retry_errors else []))
        self._need_room()
        requeue(self._db, run_id)
        self._launch([run_id], retry_errors)

    def close(self) -> None:
        """Stop the workers, whose runs can be resumed, and then the server that they play on."""
        processes.dismiss(*self._processes)
        self._server.stop()

    def _need_room(self) -> None:
        if sum(process.poll() is None for process in self._processes) >= MAX_WORKERS:
            raise RollbookError(f"A dashboard plays at most {MAX_WORKERS} runs at once. Stop one, or wait.")

    def _launch(self, run_ids: Sequence[int], retry_errors: bool) -> None:
        servers = [(run_id, self.address(get_run(self._db, run_id).plan["env"])) for run_id in run_ids]
        order = json.dumps({"db": str(self._db.path), "runs": servers, "retry_errors": retry_errors})
        with self._lock:
            processes.dismiss(*(ended for ended in self._processes if ended.poll() is not None))
            self._processes = [process for process in self._processes if process.returncode is None]
            self._processes.append(processes.spawn("rollbook.backend.runs.worker_process", order))


def _for_each_seed(plan: Plan) -> list[Plan]:
    """The runs share a budget equally."""
    plans = plan.for_each_seed()
    if len(plans) > 1 and plan.model and plan.model.budget:
        for each in plans:
            each.limit_cost(plan.model.budget / len(plans))
    return plans


def runs_under_way(db: Database) -> list[Run]:
    """The recent runs that are being played, latest first."""
    runs = [run for kind in ("play", AGENT) for run in recent_runs(db, RUNS_SEARCHED, kind) if run.active]
    return sorted(runs, key=lambda run: -run.id)


def run_playing(db: Database, plan: Plan) -> Run | None:
    """The latest run that is playing this very plan."""
    wanted = [each.model_dump(exclude={"seeds_ignored"}) for each in _for_each_seed(plan)]
    for run in runs_under_way(db):
        if any(all(run.plan.get(name) == value for name, value in asked.items()) for asked in wanted):
            return run
    return None


def refuse_code(plan: Plan) -> None:
    """These plans come from a browser, which chooses among registered names and never names code or files."""
    kinds = {name.partition(":")[0] for name in (plan.policy, plan.opponent) if name and ":" in name}
    if plan.tasks:
        has_known_tools = _is_address(plan.tasks.tools) or plan.tasks.tools in (
            "",
            *OWN_TOOLS,
            *offered_tools().values(),
        )
        is_known = has_known_tools and not any(map(is_users_own, plan.tasks.graders))
    else:
        is_known = plan.env in ENVIRONMENTS or is_url(plan.env)
    if kinds - {"llm", "specialist"} or plan.history or plan.agent or not is_known:
        raise RollbookError(
            "The dashboard plays only registered environments and policies, and imports no code. Use `rollbook run`."
        )


def _is_address(tools: str) -> bool:
    """A config's path may look like a URL with no scheme."""
    return tools.startswith(MCP_URL) or (is_url(tools) and not is_mcp(tools))


def repeated_run(db: Database, plan: Plan) -> Run | None:
    """Finds the earlier run that a plan would only play again.

    With another opponent, model, prompt or rule, the same seeds are what makes two runs comparable.
    """
    asked = plan.model_dump()
    for run in recent_runs(db, REPEATS_SEARCHED):
        if run.kind != "play" or run.policy != plan.policy or run.tally.episodes == run.tally.errors:
            continue
        if run.seed_warning or run.plan.get("starts"):
            continue
        same = all(run.plan.get(name) == asked[name] for name in _SAME_GAME)
        overlaps = run.plan["seed"] <= plan.seed < run.plan["seed"] + run.plan["episodes"]
        if same and overlaps and _same_player(db, run, plan):
            return run
    return None


def _same_player(db: Database, run: Run, plan: Plan) -> bool:
    model = run.plan.get("model") or {}
    if plan.model and (model.get("model"), model.get("sampling")) != (plan.model.model, plan.model.sampling):
        return False
    for specialist in all_specialists(db):
        if run.policy == f"specialist:{specialist.name}":
            return count_episodes(db, f"run:{run.id} version:{quote(f'v{specialist.version}')}") > 0
    return True
