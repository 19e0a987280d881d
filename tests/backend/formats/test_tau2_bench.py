import json

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes, summaries
from rollbook.db.errors import RollbookError
from support.log_records import ANSWER, ASK
from support.records.tau2 import ACTIONS, RESULTS, SIMULATION, TOGGLED, TOGGLING, WITHOUT_GREETING


@pytest.fixture
def read(db, tmp_path):
    def episodes(document):
        (tmp_path / "log.json").write_text(json.dumps(document))
        import_records(db, Scan(tmp_path / "log.json"))
        return list(find_episodes(db, ""))

    return episodes


def test_a_simulation_has_the_names_reward_and_reference_of_its_run(read):
    [episode] = read(RESULTS)
    assert (episode.env, episode.policy, episode.task, episode.attempt) == ("telecom", "small", "roaming", 2)
    assert (episode.total_reward, episode.success, episode.scores["DB"].value) == (1, True, 1)
    assert episode.reference == {"actions": [{"name": "find", "arguments": {"line": "L1"}}], "outputs": ["5"]}
    assert (episode.usage.prompt_tokens, episode.usage.completion_tokens) == (7, 2)
    assert episode.meta["domain_policy"] == "Be kind"


def test_the_conversation_is_what_the_agent_saw(read):
    greeting, _, looking, found, answer, done, _ = read(RESULTS)[0].messages
    assert (greeting.masked, looking.masked, answer.masked) == (True, False, False)
    assert (looking.reasoning, found.tool_call_id, found.failed) == ("Look it up", "c1", True)
    assert (done.content, done.tool_calls, done.meta["user_tool_use"]) == ("Done", [], [TOGGLING, TOGGLED])


def test_the_users_last_calls_stay_with_the_episode(read):
    [episode] = read(WITHOUT_GREETING)
    assert [said.role for said in episode.messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert episode.meta["user_tool_use"] == [TOGGLING, TOGGLED]


def test_the_turns_that_a_task_begins_with_are_context(read):
    said = [message | {"turn_idx": at} for at, message in enumerate([ASK, ANSWER, ASK, ANSWER])]
    task = {"id": "roaming", "initial_state": {"message_history": [ASK, ANSWER]}}
    [episode] = read(RESULTS | {"tasks": [task], "simulations": [SIMULATION | {"messages": said}]})
    assert [message.masked for message in episode.messages] == [False, True, False, False]


def test_a_lone_simulation_takes_its_reference_from_its_checks(read):
    checks = {"action_checks": [{"action": action} for action in ACTIONS]}
    [episode] = read(SIMULATION | {"reward_info": checks})
    assert episode.reference == {"actions": [{"name": "find", "arguments": {"line": "L1"}}], "outputs": []}
    assert episode.total_reward is None


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        ("agent_stop", ("finished", 0, False)),
        ("max_steps", ("truncated", 0, False)),
        ("infrastructure_error", ("error", None, None)),
    ],
)
def test_only_a_run_that_broke_has_no_reward(read, reason, outcome):
    [episode] = read(SIMULATION | {"termination_reason": reason, "reward_info": {"reward": 0.0}})
    assert (episode.status, episode.total_reward, episode.success) == outcome


def test_a_folder_of_simulations_is_the_same_as_one_file(db, tmp_path):
    (tmp_path / "run/simulations").mkdir(parents=True)
    index = {"simulations": [], "simulation_index": [{"id": "s1"}, {"id": "lost"}]}
    (tmp_path / "run/results.json").write_text(json.dumps(RESULTS | index))
    (tmp_path / "run/simulations/s1.json").write_text(json.dumps(SIMULATION))
    summary = import_records(db, Scan(tmp_path / "run"))
    assert summary.passed_over == {"being a listed simulation whose file is missing": 1}
    [episode] = find_episodes(db, "")
    assert (episode.env, episode.policy, episode.reference["outputs"]) == ("telecom", "small", ["5"])
    (tmp_path / "whole.json").write_text(json.dumps(RESULTS))
    assert import_records(db, Scan(tmp_path / "whole.json")).known == 1


def test_a_bad_simulation_is_named(read):
    with pytest.raises(RollbookError, match="simulation 2: 'trial' must be"):
        read(RESULTS | {"simulations": [SIMULATION, SIMULATION | {"trial": "x"}]})


def test_the_sample_trains_on_the_agents_calls_alone(db, samples):
    summary = import_records(db, Scan(samples / "agents/tau2-telecom.json"))
    assert (summary.episodes, summary.unread, summary.incomplete) == (20, {}, {})
    rows = list(Export(db, "", "openai").rows())
    said = [message for episode in find_episodes(db, "") for message in episode.messages]
    assert sum(len(message.tool_calls) for message in said) == 90
    assert sum(message.role == "tool" for message in said) == 90
    assert len(rows) == 20 and '"name": "check_status_bar"' not in json.dumps(rows)
    assert '"name": "check_status_bar"' in json.dumps([message.meta for message in said])


@pytest.mark.parametrize(
    ("checks", "is_flagged"),
    [
        ({"DB": 1, "COMMUNICATE": 1}, False),
        ({"DB": 1, "COMMUNICATE": 0}, False),
        ({"DB": 0, "COMMUNICATE": 0}, True),
        ({"DB": 1, "ACTION": 0}, True),
    ],
)
def test_another_way_than_the_example_is_a_finding_only_where_it_was_not_accepted(
    db, read, checks, is_flagged
):
    graded = {"reward": min(checks.values()), "reward_basis": list(checks), "reward_breakdown": checks}
    read(RESULTS | {"simulations": [SIMULATION | {"reward_info": graded, "messages": [ASK, ANSWER]}]})
    [line] = summaries(db)
    assert sorted(line["findings"]) == (["missed-action", "skipped-action"] if is_flagged else [])
