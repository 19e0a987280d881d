import json
import shutil

import pytest

from support.tools import read_jsonl, rollbook


@pytest.fixture
def step(tmp_path):
    folder = tmp_path / "run/trajectories/step_5"
    folder.mkdir(parents=True)
    records = [
        {"text_states": ["a"] * n, "actions": [1] * n, "rewards": [0] * n, "episode_success": success}
        for n, success in [(1, True), (1, False), (2, True)]
    ]
    (folder / "trajectories.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


@pytest.mark.parametrize(
    ("expected", "flags", "name"),
    [
        ("default", "", "step_499712"),
        ("include_failed", "--include_failed", "step_499712"),
        ("max_actions_2", "--max_actions 2", "step_499712"),
        ("step_9984", "--step step_9984 --include_failed", "step_9984"),
        ("config", "--config settings", "step_499712"),
    ],
)
def test_the_output_matches_the_reference_byte_for_byte(samples, tmp_path, expected, flags, name):
    (tmp_path / "run").mkdir()
    shutil.copytree(samples / "convert/run/trajectories", tmp_path / "run/trajectories")
    shutil.copytree(samples / "convert/config", tmp_path / "settings")
    rollbook(tmp_path, "convert", "run", *flags.split())
    written = (tmp_path / f"run/sft/{name}_sft.jsonl").read_bytes()
    assert written == (samples / f"convert/expected/{expected}.jsonl").read_bytes()


def test_it_says_what_it_wrote_and_skipped_and_takes_dashed_flags(tmp_path, step):
    (step / "metrics.json").write_text("{")
    done = rollbook(tmp_path, "convert", "run", "--step", 5, "--include-failed", "--max-actions", 1)
    assert done.stdout.splitlines() == [
        "Wrote 2 rows from 3 records to run/sft/step_5_sft.jsonl.",
        "Skipped 1 record: more actions than the cap of 1 (--max_actions raises it).",
    ]
    assert done.stderr.startswith("Warning: run/trajectories/step_5/metrics.json")


def test_it_opens_no_database_and_imports_no_sql(tmp_path, step):
    done = rollbook(tmp_path, "convert", "run", "--db", "some.db", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"sqlite3", "sqlalchemy", "sqlmodel"}
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_broken_yaml_and_wrong_usage_keep_the_old_file(tmp_path, step):
    rollbook(tmp_path, "convert", "run")
    rollbook(tmp_path, "convert", "run", "--max_actions", 0, code=2)
    (tmp_path / "config").mkdir()
    (tmp_path / "config/base.yaml").write_text("agent_proxy:\n\tenable_think: no")
    assert (
        "config/base.yaml, line 2" in rollbook(tmp_path, "convert", "run", "--include_failed", code=1).stderr
    )
    assert len(read_jsonl(tmp_path / "run/sft/step_5_sft.jsonl")) == 2
