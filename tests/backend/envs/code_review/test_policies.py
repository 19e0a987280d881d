from statistics import mean

import pytest

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.envs.code_review.env import CodeReview
from rollbook.backend.envs.code_review.policies import Linter, Oracle
from rollbook.db.episodes.queries import find_episodes
from support.tools import play


def test_the_linter_lands_between_chance_and_the_oracle(db):
    runs = [
        play(db, "code-review", policy=name, episodes=40, seed=0) for name in ("random", "linter", "oracle")
    ]
    chance, linter, oracle = (
        mean(e.total_reward for e in find_episodes(db, f"run:{run.id}")) for run in runs
    )
    assert chance < 0.1 < linter < 0.6
    assert oracle == pytest.approx(1)


def test_the_linter_ignores_the_users_settings(tmp_path, monkeypatch):
    (tmp_path / "ruff.toml").write_text('[lint.per-file-ignores]\n"*" = ["ALL"]\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUFF_OUTPUT_FILE", str(tmp_path / "report"))
    [finding] = Linter().start(CodeReview.spec, 0)({"code": "\nimport os\n"})["findings"]
    assert (finding["line"], finding["category"], finding["title"]) == (2, "maintainability", "F401")
    assert [path.name for path in tmp_path.iterdir()] == ["ruff.toml"]


def test_the_oracle_says_that_it_knows_the_answers_and_refuses_other_code():
    assert Oracle.spec.settings == {"knows_answers": True}
    with pytest.raises(CannotPlay):
        Oracle().start(CodeReview.spec, 0)(CodeReview().reset(1).observation | {"code": "x = 1\n"})
