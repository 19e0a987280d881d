import signal

import httpx
import psutil
import pytest

from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.supervisor import Supervisor
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import get_run
from support.dashboard import STREAMLIT, running_dashboard
from support.tools import is_dead, play, wait_until


def test_streamlit_run_binds_to_loopback_and_refuses_other_sites(db):
    play(db)
    with (
        running_dashboard(db.path, STREAMLIT) as dashboard,
        httpx.Client(base_url=dashboard.url, trust_env=False, timeout=120) as web,
    ):
        assert {c.laddr.ip for c in psutil.Process(dashboard.process.pid).net_connections()} == {"127.0.0.1"}
        assert "default-src 'self'" in web.get("/").headers["content-security-policy"]
        label = {"id": 1, "value": "good", "batch": "one"}
        for foreign in (
            {"Origin": "http://other.test"},
            {"Host": "other.test"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert web.post("/api/judge", json=label, headers=foreign).status_code == 403
            assert web.get("/api/export?where=", headers=foreign).status_code == 403
        assert "nothing to export" in web.get("/api/export").json()["error"]
        assert web.post("/api/judge", content=b"{").status_code == 400
        assert web.post("/api/judge", json=label, headers={"Origin": dashboard.url}).json()["label"] == "good"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_env_server_ends_with_the_dashboard(db, ending):
    with running_dashboard(db.path) as dashboard:
        children = wait_until(psutil.Process(dashboard.process.pid).children)
        dashboard.process.send_signal(ending)
        assert wait_until(lambda: all(map(is_dead, children)))


def test_closing_stops_the_workers_and_their_runs_resume_later(db):
    workers = Supervisor(db)
    [run_id] = workers.start(Plan(env="blackjack", episodes=3000))
    wait_until(lambda: count_episodes(db))
    workers.close()
    assert get_run(db, run_id).status == "stopped"
    workers = Supervisor(db)
    try:
        workers.resume(run_id)
        wait_until(lambda: get_run(db, run_id).status == "finished")
    finally:
        workers.close()
    assert count_episodes(db, "status:finished") == count_episodes(db) == 3000


@pytest.mark.parametrize("plan", [{"env": "os:getcwd"}, {"env": "blackjack", "policy": "python:os:getcwd"}])
def test_the_dashboard_never_imports_what_a_browser_names(db, plan):
    workers = Supervisor(db)
    try:
        with pytest.raises(RollbookError, match="only registered"):
            workers.start(Plan(**plan))
    finally:
        workers.close()
