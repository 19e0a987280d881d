"""A try that a log tells in several parts has its outcome on the first."""

from support.records import coding_agents as logs


def trajectory(name, **more):
    steps = [{"step_id": 1, "source": "user", "message": name}, {"source": "agent", "message": "Done."}]
    return [{"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"name": "a"}, "steps": steps} | more]


def test_an_atif_outcome_that_only_the_last_file_states_is_the_roots(import_logs):
    files = {
        "trajectory.json": trajectory("First", continued_trajectory_ref="trajectory.cont-1.json"),
        "trajectory.cont-1.json": trajectory("Second", continued_trajectory_ref="trajectory.cont-2.json"),
        "trajectory.cont-2.json": trajectory("Third", extra={"reward": 0.5, "success": True}),
    }
    [root] = [episode for episode in import_logs(files)[1] if not episode.branch]
    assert (root.messages[0].content, root.total_reward, root.success) == ("First", 0.5, True)


def test_an_openhands_run_that_crashed_after_a_condensation_is_void(import_logs):
    _, [root, last] = import_logs({"output.jsonl": [logs.EVALUATED | {"error": "No sandbox"}]})
    assert (root.status, root.success, last.parent) == ("error", None, root.id)
