"""What an environment says beside a reward reaches reviewers, and no training file."""

import io
import json

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.backend.review.labels import label_episodes
from rollbook.db.database import Database
from rollbook.db.episodes.queries import get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Step
from support.chats import answer, chat, user
from support.exports import written
from support.graded import EXPLANATION
from support.tools import make_episode, play, rollbook

TRIAGE = "support.graded:Triage"
SPOILER = "zebra"


@pytest.mark.parametrize("by_a_model", [True, False])
@pytest.mark.parametrize("name", WRITERS.names())
def test_only_the_lossless_format_holds_it(db, name, by_a_model):
    seen = {"text": "Sort it."}
    for said, reward in (("billing", 1), ("bugs", -1)):
        if by_a_model:
            episode = chat(user("Sort it."), answer(said), seen=seen, total_reward=reward)
        else:
            step = Step(observation=seen, action={"queue": said}, reward=reward)
            episode = make_episode(steps=[step], total_reward=reward)
        episode.steps[0].info = {"reward": {"why": SPOILER}}
        episode.instance = episode.task = "ticket"
        add_episodes(db, [episode])
    label_episodes(db, "good", where="return>0")
    label_episodes(db, "bad", where="return<0")
    text, _ = written(db, name)
    assert "billing" in text
    assert (SPOILER in text) == (name == "rollbook")


def test_it_comes_back_from_an_archive(db, tmp_path):
    play(db, TRIAGE, episodes=1)
    archive = b"".join(Export(db, "", "rollbook").download())
    with Database(tmp_path / "other.db") as other:
        import_records(other, Scan(io.BytesIO(archive), "archive"))
        steps = get_episode(other, 1).steps
    assert steps == get_episode(db, 1).steps
    assert steps[0].info == {"reward": {"value": 0, "why": EXPLANATION}}


def test_a_key_in_its_text_is_reported_in_an_archive_and_replaced_on_request(db):
    key = "sk-proj-Zq8vT3mK9xW2bN7cR5yH1dF6gJ4sL0aPeU"
    episode = make_episode({})
    episode.steps[0].info = {"error": f"The grader was refused with {key}"}
    add_episodes(db, [episode])
    text, report = written(db, "rollbook")
    assert key in text and "it holds a credential" in str(report)
    assert key not in written(db, "rollbook", redact=True)[0]


def test_show_prints_it_as_fields_after_its_step(db, tmp_path):
    play(db, TRIAGE, episodes=1)
    first, second = rollbook(tmp_path, "show", 1).stdout.split("[assistant, reward 0.2]")
    assert f"[info of step 1, not shown to the model]\nreward.value: 0\nreward.why: {EXPLANATION}\n" in first
    assert "grader.checks.1.passed: false\ngrader.feedback: Right queue.\n  Too slow.\n" in second
    assert (
        json.loads(rollbook(tmp_path, "show", 1, "--json").stdout)["steps"][1]["info"]["final_score"] == 0.2
    )


def test_a_credential_field_in_it_is_never_stored(db):
    episode = make_episode({}, {})
    episode.steps[1].info = {"grader": {"model": "tiny", "api_key": "a1b2c3d4e5f6g7h8i9j0"}}
    add_episodes(db, [episode])
    infos = [step.info for step in get_episode(db, 1).steps]
    assert infos == [{}, {"grader": {"model": "tiny", "api_key": "[removed]"}}]
