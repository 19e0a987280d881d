import base64
import json
import shutil

import pytest

from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes
from support.log_records import ATIF, ATIF_WITH_IMAGE, MINI_CHAT, PIXEL

RESULT = {
    "task_name": "hello",
    "trial_name": "hello__1",
    "source": "greetings",
    "config": {"agent": {"env": {"API_KEY": "sk-private"}}},
    "agent_result": {"n_input_tokens": 30, "n_output_tokens": 4},
    "verifier_result": {"rewards": {"style": 0.25, "reward": 0.5}},
    "exception_info": None,
}


def trajectory(text, step=None, **more):
    steps = [{"source": "user", "message": "Go"}, {"source": "agent", "message": text} | (step or {})]
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {"name": "a"}, "steps": steps, **more}


@pytest.fixture
def job(db, tmp_path):
    def imported(files, packed=False):
        for name, content in files.items():
            path = tmp_path / "job" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        if packed:
            shutil.make_archive(tmp_path / "job", "zip", tmp_path / "job")
        summary = import_records(db, Scan(tmp_path / ("job.zip" if packed else "job")))
        return summary, sorted(find_episodes(db, ""), key=lambda episode: episode.id)

    return imported


@pytest.mark.parametrize("packed", [False, True])
def test_a_job_gives_its_trials_with_their_outcomes_and_no_clutter(job, packed):
    files = {
        "config.json": {"job_name": "j", "agents": [{"name": "a"}], "datasets": [{"name": "greetings"}]},
        "result.json": {"n_total_trials": 2, "trial_results": [RESULT]},
        "job.log": b"Started",
        "one/config.json": {"trial_name": "hello__1"},
        "one/result.json": RESULT,
        "one/verifier/reward.txt": b"0.5",
        "one/agent/trajectory.json": trajectory("Hello"),
        "two/result.json": RESULT | {"trial_name": "hello__2"},
        "two/trial.log": b"No container",
        "notes.md": b"Mine",
    }
    summary, [episode] = job(files, packed)
    assert (episode.env, episode.task, episode.instance) == ("greetings", "hello", "hello")
    assert (episode.total_reward, episode.steps[-1].reward, episode.success) == (0.5, 0.5, None)
    assert (episode.scores["style"].value, episode.usage.prompt_tokens) == (0.25, 30)
    assert "sk-private" not in episode.model_dump_json()
    assert summary.passed_over == {"being a Harbor trial with no ATIF trajectory": 1}
    assert [name.rpartition("/")[2] for name in summary.other_files] == ["notes.md"]


def test_the_agents_own_log_is_not_imported_beside_its_trajectory(job):
    files = {
        "result.json": RESULT,
        "agent/trajectory.json": trajectory("Hello"),
        "agent/mini.json": MINI_CHAT,
    }
    summary, [episode] = job(files)
    assert (episode.total_reward, summary.passed_over.total()) == (0.5, 1)


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [("AgentTimeoutError", ("truncated", None, 0.5)), ("OSError", ("error", "OSError: Gone", None))],
)
def test_a_timeout_is_graded_and_a_crash_is_not(job, kind, outcome):
    result = RESULT | {"exception_info": {"exception_type": kind, "exception_message": "Gone"}}
    _, [episode] = job({"result.json": result, "agent/trajectory.json": trajectory("Hello")})
    assert (episode.status, episode.error, episode.total_reward) == outcome


@pytest.mark.parametrize(("rewards", "total"), [({"passed": 1}, 1), ({"a": 1, "b": 0}, None)])
def test_one_named_reward_is_the_return_and_several_are_only_scores(job, rewards, total):
    result = RESULT | {"verifier_result": {"rewards": rewards}}
    _, [episode] = job({"result.json": result, "agent/trajectory.json": trajectory("Hello")})
    assert (episode.total_reward, {name: s.value for name, s in episode.scores.items()}) == (total, rewards)


def test_a_trial_without_token_counts_keeps_its_times(job):
    timed = trajectory("Done", {"timestamp": "2026-01-02T03:04:05Z"})
    _, [episode] = job({"agent/trajectory.json": timed, "result.json": RESULT | {"agent_result": {}}})
    assert episode.usage.ended_at == 1767323045


def test_each_step_of_a_task_has_its_own_reward(job):
    steps = [
        {"step_name": name, "verifier_result": {"rewards": {"reward": at}}} for at, name in enumerate("ab")
    ]
    files = {f"steps/{name}/agent/trajectory.json": trajectory(name) for name in "ab"}
    summary, episodes = job(files | {"result.json": RESULT | {"step_results": steps}})
    assert ([episode.total_reward for episode in episodes], summary.passed_over) == ([0, 1], {})


def test_files_that_share_a_session_id_are_linked_within_their_own_trial(job):
    asking = {"observation": {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "aide.json"}]}]}}
    files = {}
    for name in "ab":
        files |= {
            f"{name}/result.json": RESULT,
            f"{name}/agent/trajectory.json": trajectory(
                name, continued_trajectory_ref="trajectory.cont-1.json"
            ),
            f"{name}/agent/trajectory.cont-1.json": trajectory(f"{name} on", asking),
            f"{name}/agent/aide.json": trajectory(f"{name} aide"),
        }
    _, episodes = job(files)
    texts = {episode.id: episode.messages[1].content for episode in episodes}
    assert {texts[e.id]: (e.branch, texts.get(e.parent), e.total_reward, e.task) for e in episodes} == {
        "a": (None, None, 0.5, "hello"),
        "a on": ("continuation", "a", 0.5, "hello"),
        "a aide": ("subagent", "a on", 0.5, "hello"),
        "b": (None, None, 0.5, "hello"),
        "b on": ("continuation", "b", 0.5, "hello"),
        "b aide": ("subagent", "b on", 0.5, "hello"),
    }


def test_a_run_whose_files_were_given_a_name_is_still_linked(job):
    first = trajectory("First", continued_trajectory_ref="trajectory.cont-1.json")
    _, [second, first] = job({"run.trajectory.json": first, "run.trajectory.cont-1.json": trajectory("Next")})
    assert (second.branch, second.parent) == ("continuation", first.id)


def test_an_embedded_subagent_is_a_branch(job):
    _, [main, aide] = job({"log.json": ATIF})
    assert (main.branch, aide.branch, aide.parent) == (None, "subagent", main.id)


def test_an_image_is_loaded_from_its_path(job):
    document = json.loads(json.dumps(ATIF_WITH_IMAGE).replace(PIXEL, "images/dot.gif"))
    summary, [episode] = job({"log.json": document, "images/dot.gif": base64.b64decode(PIXEL.split(",")[1])})
    assert ([image.url for image in episode.messages[1].images], summary.remarks()) == ([PIXEL], [])
    assert (episode.messages[3].failed, episode.usage.ended_at - episode.usage.started_at) == (True, 9)


def test_the_sample_continuation_is_linked(db, samples):
    import_records(db, Scan(samples / "atif/../atif"))
    episodes = {episode.id: episode for episode in find_episodes(db, "")}
    [later] = [episode for episode in episodes.values() if episode.branch]
    assert episodes[later.parent].meta["continued_trajectory_ref"] == "trajectory.cont-1.json"
