"""Task files whose rows have a scenario."""

import csv
import json

import pandas as pd
import pytest

from rollbook.backend.tasks.dialogue import scenario_of
from rollbook.backend.tasks.fields import Undecided
from rollbook.backend.tasks.file import TaskFile
from rollbook.db.errors import RollbookError
from support.dialogues import SCENARIO, stored
from support.tools import rollbook

OTHER = "You have lost your parcel, and want to know where it is."


def read(folder, rows, name="tasks.json", **options):
    path = folder / name
    path.write_text(json.dumps(rows))
    with TaskFile(path, **options) as file:
        return list(file), file


def test_a_table_gives_the_same_tasks_as_json(tmp_path):
    rows = [{"Scenario": SCENARIO, "Expected_calls": ["refund"]}, {"Scenario": OTHER, "Expected_calls": []}]
    tasks, _ = read(tmp_path, rows)
    with (tmp_path / "tasks.csv").open("w", newline="") as table:
        csv.writer(table).writerows(
            [rows[0], *((row["Scenario"], repr(row["Expected_calls"])) for row in rows)]
        )
    with TaskFile(tmp_path / "tasks.csv") as file:
        assert list(file) == tasks
    assert [task.columns["expected_calls"] for task in tasks] == [["refund"], []]
    assert [scenario_of(task) for task in tasks] == [SCENARIO, OTHER]


def test_tasks_with_no_prompt_are_split_by_their_scenarios(tmp_path):
    tasks, _ = read(tmp_path, [{"scenario": text, "system": "Be kind."} for text in (SCENARIO, OTHER)])
    assert tasks[0].task_key[:16] != tasks[1].task_key[:16]


def test_a_story_beside_a_question_stops_the_run_unless_there_is_a_user(tmp_path):
    rows = [{"prompt": "Hello?", "scenario": SCENARIO, "answer": "17"}]
    with pytest.raises(Undecided, match="simulated user: --field scenario=scenario"):
        read(tmp_path, rows)
    [task], file = read(tmp_path, rows, for_user=True)
    assert (task.prompt, task.scenario, file.roles["scenario"]) == ("Hello?", SCENARIO, "scenario")


def test_other_columns_can_be_joined_into_a_scenario(tmp_path):
    rows = [{"seed_prompt": "Hi.", "goal": OTHER, "behavior_guidance": "Be curt.", "persona": "A baker"}]
    [task], _ = read(tmp_path, rows, fields={"prompt": "seed_prompt", "scenario": "goal+behavior_guidance"})
    assert scenario_of(task) == f"Persona: A baker\n\nBehavior guidance: Be curt.\n\nGoal: {OTHER}"


def test_a_row_with_nothing_to_tell_is_refused_by_its_place(tmp_path):
    with pytest.raises(RollbookError, match=r"item 2: the scenario \('scenario'\) is empty"):
        read(tmp_path, [{"id": 1, "scenario": SCENARIO}, {"id": 2, "scenario": ""}])


def test_a_task_of_tau2_bench_meets_its_episodes_in_that_benchmarks_logs(tmp_path):
    told = {"persona": None, "instructions": {"reason_for_call": OTHER, "known_info": "Zip 101.", "x": None}}
    row = {"id": "7", "user_scenario": told, "initial_state": None, "evaluation_criteria": {"actions": []}}
    [task], _ = read(tmp_path, [row])
    assert scenario_of(task) == f"Known info: Zip 101.\n\nReason for call: {OTHER}"
    said = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Bye."}]
    simulation = {
        "task_id": "7",
        "termination_reason": "user_stop",
        "messages": said,
        "reward_info": {"reward": 1},
    }
    (tmp_path / "log.json").write_text(
        json.dumps({"info": {"agent_info": {}}, "tasks": [row], "simulations": [simulation]})
    )
    rollbook(tmp_path, "import", "log.json")
    assert stored(tmp_path)[0].task_key == task.task_key


def test_a_null_that_parquet_may_have_filled_in_is_refused(tmp_path):
    states = [{"A": "paid"}, {"B": "paid"}]
    pd.DataFrame({"prompt": ["a", "b"], "expected_state": states}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(RollbookError, match="Store the column as JSON text"):
        TaskFile(tmp_path / "t.parquet")
    texts = list(map(json.dumps, states))
    pd.DataFrame({"prompt": ["a", "b"], "expected_state": texts}).to_parquet(tmp_path / "t.parquet")
    with TaskFile(tmp_path / "t.parquet") as file:
        assert [task.columns["expected_state"] for task in file] == states


def test_a_file_of_one_task_is_not_taken_for_its_list_of_calls(tmp_path):
    [task], _ = read(
        tmp_path, {"scenario": SCENARIO, "expected_calls": [{"name": "refund", "arguments": {}}]}
    )
    assert task.scenario == SCENARIO


def test_a_scenario_that_nobody_would_be_told_stops_a_run_that_is_graded_by_deeds(tmp_path):
    with pytest.raises(Undecided, match="simulated user"):
        read(tmp_path, [{"prompt": "Hello?", "scenario": SCENARIO, "expected_state": {"a": 1}}])


def test_with_a_user_the_first_way_out_keeps_a_column_from_the_agent(tmp_path):
    with pytest.raises(Undecided) as stop:
        read(tmp_path, [{"prompt": "Hello?", "user instructions": SCENARIO}], for_user=True)
    assert next(iter(stop.value.ways.values())) == {"scenario": ["user instructions"]}
    with pytest.raises(RollbookError, match="--field scenario=COLUMN"):
        read(tmp_path, [{"id": 1, "senario": SCENARIO}], for_user=True)
