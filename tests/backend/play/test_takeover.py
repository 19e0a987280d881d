"""A teacher finishes lost episodes, and every repair is worth learning from."""

import json

import pytest

from rollbook import Book
from rollbook.backend.analysis.poor_calls import poor_steps
from rollbook.backend.analysis.takeovers import takeover_starts
from rollbook.backend.envs.shop.policies import Skill, reply
from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.selection import TAKEOVER
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.llm.chat_api import read_request
from rollbook.backend.play.repair import OWN_CODE, Repairing, RepairPlan
from rollbook.backend.review.labels import record
from rollbook.backend.review.replay import replay
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import Judgement
from rollbook.db.records.calls import calls_of
from support.agents import agent, calls
from support.faults import planted_step
from support.models import completion, scripted_model
from support.templates import needs
from support.tools import read_jsonl, rollbook

FLAWLESS, PLANTER = "python:support.faults:flawless", "python:support.faults:planter"
CAREFUL = "scripted-careful"
SLOPPY = "python:support.faults:sloppy"


@pytest.fixture
def book(db):
    with Book(db.path) as opened:
        yield opened


def lose(db, episodes, policy="scripted-confused"):
    rollbook(db.path.parent, "run", "shop", "--policy", policy, "--episodes", episodes)
    return list(find_episodes(db, "success:false"))


def weights(db, where, **options):
    rows = Export(db, where, "openai", **options).rows()
    return [
        [said.get("weight", 1) for said in row["messages"] if said["role"] == "assistant"] for row in rows
    ]


def is_failed_or_repeated(episode, step):
    every = calls_of(episode)
    made = [call for call in every if call.step == step]
    earlier = [(call.tool, call.arguments) for call in every if call.step < step and not call.failed]
    return any(call.failed or (call.tool, call.arguments) in earlier for call in made)


def test_takeovers_win_nearly_all_losses_for_fewer_steps_than_playing_them_again(db, book):
    lost = lose(db, 200)
    found = book.repair("run:1", CAREFUL, takeover=True)
    rollbook(db.path.parent, "run", "--where", "run:1 success:false", "--policy", CAREFUL)
    repairs = list(book.find("branch:takeover"))
    assert len(repairs) >= 0.95 * len(lost) and found.branches <= 2 * len(lost)
    assert found.steps == sum(len(each.steps) - each.fork_step for each in book.find("branch:probe,repair"))
    assert found.steps < sum(len(each.steps) for each in book.find("run:2"))
    assert all(each.success and not is_failed_or_repeated(each, each.fork_step) for each in repairs)
    assert book.repair("run:1", CAREFUL, takeover=True).branches == 0


@pytest.mark.parametrize(
    ("policy", "takeover"), [(CAREFUL, True), (CAREFUL, False), ("scripted-confused", False)]
)
def test_every_win_gives_a_repair_and_no_pair_prefers_a_failed_or_repeated_call(db, book, policy, takeover):
    lose(db, 60)
    book.repair("run:1", policy, takeover=takeover)
    won = {each.parent for each in book.find("branch:probe,repair success:true")}
    assert won == {each.id for each in book.find("has:repair")} and len(won) > 20
    units = list(Export(db, "", "dpo").selection.units())
    assert len(units) > 20
    for unit in units:
        step = sum(said["role"] == "assistant" for said in unit.row.data["prompt"])
        assert not is_failed_or_repeated(unit.episodes[0], step)


def test_a_policy_that_always_begins_badly_is_trained_only_from_its_first_sound_step(db, book):
    lose(db, 1, PLANTER)
    found = book.repair("", SLOPPY, takeover=True)
    [repair] = book.find("branch:takeover")
    assert found.branches == 4 and is_failed_or_repeated(repair, repair.fork_step)
    assert weights(db, "branch:takeover")[0].index(1) == repair.fork_step + 1


def test_it_starts_before_the_first_trouble_or_halfway_and_moves_earlier_after_a_loss(db, book):
    lost = lose(db, 40)
    for each in lost:
        trouble = [step for step in range(len(each.steps)) if is_failed_or_repeated(each, step)]
        assert takeover_starts(each, 4)[0] == min(trouble, default=len(each.steps) // 2)
    longest = max((each for each in lost if not poor_steps(each)), key=lambda each: len(each.steps))
    book.repair(f"id:{longest.id}", PLANTER, takeover=True)
    half = len(longest.steps) // 2
    assert [each.fork_step for each in book.find(f"parent:{longest.id}")] == [half, half // 2, 0, 0]
    assert "cannot win from the start" in replay(db, longest.id)["repair"]["said"]


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("takeover", [True, False])
def test_a_model_that_gave_no_answer_is_taken_over_where_it_stopped(db, book, steps, takeover):
    lookup = completion(calls=[("get_product", {"product_id": "SKU-101"})])
    with scripted_model(*[lookup] * steps, completion("I thin", "length")) as model:
        asked = ("run", "shop", "--policy", "llm:small", "--base-url", model.url, "--episodes", 1)
        rollbook(db.path.parent, *asked, code=1)
    book.repair("success:false", FLAWLESS, takeover=takeover)
    [repair] = book.find("branch:repair")
    assert repair.success and "I thin" not in str(repair.messages)
    assert repair.fork_step == steps or not takeover


@pytest.mark.parametrize("format", [name for name in WRITERS.names() if name not in ("dpo", "rollbook")])
def test_no_format_trains_on_the_students_steps(db, book, format):
    lose(db, 12)
    book.repair("", FLAWLESS, takeover=True)
    book.label("good", where="success:true")
    later = {each.id for each in book.find("branch:takeover") if each.fork_step}
    export = Export(db, "success:true", format, **needs(format))
    units = [unit for unit in export.selection.units() if unit.episodes[0].id in later]
    assert later and (units or export.report.left_out[TAKEOVER] == len(later))
    assert bool(units) >= (format in TAKEOVER.split("formats")[1])
    for unit in units:
        trained = (
            unit.row.trained_turns()[-1:]
            if format in ("prompt-completion", "kto")
            else unit.row.trained_turns()
        )
        answers_before = sum(said.role == "assistant" for said in unit.row.messages[: min(trained)])
        assert answers_before >= unit.episodes[0].fork_step


def test_the_default_format_holds_takeovers_and_they_stay_masked_in_another_database(db, book, tmp_path):
    lose(db, 12)
    book.repair("", CAREFUL, takeover=True)
    assert not book.export(tmp_path / "auto.jsonl", "success:true").left_out
    assert "completion" in read_jsonl(tmp_path / "auto.jsonl")[0]
    book.export(tmp_path / "copy.jsonl", "branch:takeover", format="rollbook")
    with Book(tmp_path / "other.db") as other:
        other.import_file(tmp_path / "copy.jsonl")
        other.export(tmp_path / "there.jsonl", "branch:takeover", format="openai")
        assert not other.export(tmp_path / "auto-there.jsonl", "branch:takeover").left_out
    assert read_jsonl(tmp_path / "there.jsonl") == list(Export(db, "branch:takeover", "openai").rows())


def test_only_a_keep_on_the_takeover_itself_trains_a_students_step(db, book):
    [lost] = lose(db, 1, PLANTER)
    book.repair("", FLAWLESS, takeover=True)
    [repair] = book.find("branch:takeover")
    keep = Judgement(kind="mark", value="keep", step=0, reviewer="me")
    record(db, keep, ids=[lost.id])
    assert repair.fork_step and weights(db, "branch:takeover")[0][0] == 0
    record(db, keep, ids=[repair.id])
    assert weights(db, "branch:takeover")[0][0] == 1
    assert replay(db, lost.id)["decisive_step"] is None


def test_a_dataset_counts_kept_takeovers_among_its_best_and_keeps_their_split(db, book):
    lose(db, 60)
    book.repair("", CAREFUL, takeover=True)
    report = book.freeze("best", "success:true", format="messages", top=40, validation=0.3)
    assert (
        report.needing_masks > 3 and report.written + report.needing_masks == book.count("dataset:best") == 40
    )
    book.save_dataset("best", db.path.parent / "again", format="openai")
    for split in ("train", "validation"):
        assert len(read_jsonl(db.path.parent / "again" / f"{split}.jsonl")) == book.count(
            f"dataset:best split:{split}"
        )


def test_a_search_leaves_takeovers_and_a_new_teacher_leaves_those_of_a_dataset(db, book):
    first, second = lose(db, 2, PLANTER)
    book.repair("", FLAWLESS, takeover=True)
    book.freeze("best", f"branch:takeover parent:{first.id}")
    book.repair("", FLAWLESS)
    assert book.count("branch:takeover") == 2 and book.count("branch:repair") == 4
    assert replay(db, second.id)["decisive_step"] == planted_step(second)
    book.repair("", CAREFUL, takeover=True)
    assert [book.count(f"branch:takeover parent:{each.id}") for each in (first, second)] == [2, 1]
    assert not book.freeze("best", "dataset:best OR branch:takeover").left_out


def test_no_cost_is_quoted_for_what_is_done_or_held_out(db, book):
    lose(db, 5, PLANTER)
    book.hold_out(where="id:1")
    book.repair("id:2,3", FLAWLESS, takeover=True)
    asked = (db.path.parent, "repair", "run:1", "--policy", FLAWLESS, "--takeover")
    done = rollbook(*asked)
    assert "take over 2 lost episodes, and is done with 2 more. That takes at most 8 branches" in done.stderr
    assert "is held out, so no takeover of it could be trained on: 1 episode" in done.stdout
    assert "so nothing is played" in rollbook(*asked).stderr


def test_probes_are_listed_and_labelled_only_where_they_are_asked_for(db, book):
    folder, lost = db.path.parent, lose(db, 10)
    book.repair("", "scripted-hasty")
    probes = book.count("branch:probe")
    listed = rollbook(folder, "ls", "--json", "success:false").stdout.splitlines()
    assert probes > 10 and [json.loads(line)["id"] for line in listed] == [each.id for each in reversed(lost)]
    assert book.count("sample:5") == 5 and book.count("label:none") == book.count("-branch:probe")
    assert book.count(f"parent:{lost[0].id}") > 1
    rollbook(folder, "label", "good", "--where", "success:true")
    assert book.count("branch:probe label:good") == 0 < book.count("branch:probe success:true")


def test_a_priced_teachers_cost_is_shown_first_and_is_near_the_truth(db):
    lose(db, 20, PLANTER)

    def teacher(request):
        turn = reply(Skill(), 0, read_request(request).messages)
        body = completion(turn.content, calls=[(call.name, call.arguments) for call in turn.tool_calls])
        return body | {"usage": {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 40}}

    with scripted_model(teacher) as model:
        rollbook(db.path.parent, "models", "teacher", "--base-url", model.url, "--price", "30,150")
        asked = ("repair", "success:false", "--policy", "llm:teacher", "--takeover")
        shown = rollbook(db.path.parent, *asked, "--check").stderr
        assert not model.requests
        spent = rollbook(db.path.parent, *asked).stderr
    least, most = (float(part.split()[0]) for part in shown.split("$")[1:])
    assert 0.6 * least < float(spent.rpartition("Cost: $")[2].strip(". \n")) < min(most, 1.6 * least)


OWN_ENV = """
from rollbook import EnvSpec, StepResult

class Doors:
    spec = EnvSpec(name="doors", action_schema={"properties": {"door": {"enum": [0, 1]}}, "required": ["door"]})

    def reset(self, seed=None, task_id=None):
        self.opened = []
        return StepResult({"opened": 0})

    def step(self, action):
        self.opened.append(action["door"])
        done = len(self.opened) == 4
        won = done and self.opened[-1] == 1
        return StepResult({"opened": len(self.opened)}, float(won), done=done, success=won if done else None)

def left(observation):
    return {"door": 0}

def right(observation):
    return {"door": 1}
"""


def test_a_runs_own_class_is_replayed_by_commands_and_by_no_page(db):
    folder = db.path.parent
    (folder / "doors.py").write_text(OWN_ENV)
    rollbook(folder, "run", "doors:Doors", "--policy", "python:doors:left", "--episodes", 2)
    assert Repairing(db, "", RepairPlan(policy="random")).found.skipped == {OWN_CODE: 2}
    assert "2 reproduced" in rollbook(folder, "verify").stdout
    assert "2 repaired" in rollbook(folder, "repair", "--policy", "python:doors:right", "--takeover").stdout
    # Its chance may be hidden, but a takeover is no luckier than any other win.
    assert weights(db, "branch:takeover") == [[0, 0, 1, 1]] * 2


def test_a_call_is_a_repeat_only_while_nothing_can_have_changed():
    read, write = calls("get_file", "old", path="a"), calls("write_file", "done", path="b")
    assert poor_steps(agent(read, read, write, write, read)) == {1, 3}
