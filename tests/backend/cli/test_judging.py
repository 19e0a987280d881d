import pytest

from rollbook.backend.review.labels import label_episodes
from support.models import scripted_model
from support.tools import play, read_jsonl, rollbook

GOOD = '{"reason": "Sound.", "label": "good"}'


def test_a_model_judges_and_its_labels_are_compared_and_written(db, tmp_path):
    play(db, episodes=4)
    label_episodes(db, "bad", ids=[1])
    (tmp_path / "rubric.txt").write_text("Be strict.\n")
    with scripted_model("Hm.", GOOD) as model:
        judge = ["judge", "-id:4", "--model", "llm:tiny", "--base-url", model.url, "--concurrency", 1]
        first = rollbook(tmp_path, *judge, "--rubric-file", "rubric.txt", "--retries", 0, code=1)
        assert "no readable verdict: 1 (id:1)" in first.stderr
        assert rollbook(tmp_path, *judge, "--rubric", "Be strict.", "--count").stdout == "1\n"
        assert "Already judged: 2" in rollbook(tmp_path, *judge, "--rubric", "Be strict.").stdout
    assert len(model.requests) == 4
    assert "llm:tiny: Agrees with people on 0 of 1" in rollbook(tmp_path, "labels").stdout
    rollbook(tmp_path, "labels", "id:1", "-o", "l.jsonl")
    assert [row["source"] for row in read_jsonl(tmp_path / "l.jsonl")] == ["person", "model"]
    rollbook(tmp_path, "labels", "-o", "l.csv")
    assert (tmp_path / "l.csv").read_text("utf-8").startswith('\ufeff"episode"')


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--rubric", " "], 1, "A rubric says"),
        (["--rubric-file", "missing.txt"], 1, "missing.txt"),
        (["--rubric", "x", "--model", "random"], 1, "llm:MODEL"),
        (["--rubric", "x", "--cuont"], 2, "No such option: --cuont"),
        (["--rubric", "x"], 1, "No ended episode"),
    ],
)
def test_bad_input_is_refused_before_any_request(tmp_path, arguments, code, said):
    with scripted_model(GOOD) as model:
        done = rollbook(tmp_path, "judge", "--model", "llm:m", "--base-url", model.url, *arguments, code=code)
    assert said in done.stderr
    assert model.requests == []
