import io
import json
import random
import time

import pytest

from rollbook import Book, RollbookError
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.formats.shapes.unread import NO_OBSERVATIONS
from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.backend.play.edits import edit_message
from rollbook.backend.play.forks import fork
from rollbook.backend.play.verify import verify
from rollbook.backend.system.reading import limits
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import Message
from support.records.step_logs import TRIAGE
from support.tools import rollbook

START = "[START] task=easy env=triage model=small\n"
END = "[END] success=true score=0.9\n"
LOST = TRIAGE.replace("success=true", "success=false").replace("billing", "spam").replace("0.900", "0.1")


def scan_of(log, name="run.log", **options):
    return Scan(io.BytesIO(log if isinstance(log, bytes) else log.encode()), name, **options)


def read(log, name="run.log", **options):
    scan = scan_of(log, name, **options)
    episodes = [episode for file in scan.files() for found in file for episode in found.result.episodes]
    return episodes, scan.summary


def played(episode):
    return [(step.action["content"], step.reward, step.done, step.info) for step in episode.steps]


def figures(episode):
    scores = {name: score.value for name, score in episode.scores.items()}
    return episode.task, episode.status, episode.success, episode.total_reward, scores


def test_an_episode_has_its_names_its_steps_and_its_grade(db):
    summary = import_records(db, scan_of(TRIAGE))
    [episode] = find_episodes(db, "")
    assert (episode.env, episode.policy, episode.meta) == ("triage", "small", {})
    assert figures(episode) == ("easy", "finished", True, 0.9, {"grade": 0.9, "rewards": 0.75})
    assert played(episode) == [
        ("open('T-1')", 0.25, False, {}),
        ('{"label": "billing"}', 0.5, True, {"error": "no such queue"}),
    ]
    assert summary.incomplete == {NO_OBSERVATIONS.what: 1}


@pytest.mark.parametrize(
    "log",
    [
        TRIAGE.encode("utf-16"),
        TRIAGE.replace("\n", "\r\n").encode("utf-8-sig"),
        b"caf\xe9 is up\n" + TRIAGE.encode(),
        TRIAGE.replace("[S", "\x1b[1;32m[S").replace("] ", "]\x1b[0m "),
        '{"level": "info"}\n' + TRIAGE,
        "".join(f"2026-04-08 12:00:0{n},123 INFO {line}\n" for n, line in enumerate(TRIAGE.splitlines())),
        "".join(f"{line}\nINFO:root:{line}\n" for line in TRIAGE.splitlines()),
        TRIAGE.replace("task=easy", "task=easy (episode 1/3)"),
    ],
    ids=["utf-16", "bom", "cp1252", "colours", "json first", "like a table", "echoed", "counter"],
)
@pytest.mark.parametrize("name", ["run.txt", "out", "results.json"])
def test_a_log_reads_the_same_however_it_was_saved(log, name):
    [episode], [plain] = read(log, name)[0], read(TRIAGE)[0]
    assert (figures(episode), played(episode)) == (figures(plain), played(plain))


@pytest.mark.parametrize(
    "step",
    [
        "[STEP] step=1, action=go north, reward=0.5, done=True, error=None",
        "[STEP] step=1 | action=go north | reward=0.5 | done=true",
        "[STEP] step=1 reward=0.5 action=go north done=true",
        '[STEP] step=1 action="go north" done=true reward=+0.50',
        "[STEP] Step: 1 | Action: go north | Reward: 0.5 | Done: True",
        "[STEP]\nstep: 1\naction: go north\nreward: 0.5\ndone: true\nINFO: 200 OK",
        '[STEP] {"step": 1, "action": "go north", "reward": 0.5, "done": true, "error": null}',
        "[STEP] {'step': 1, 'action': 'go north', 'reward': 0.5, 'done': True}",
        '[STEP]\n{\n  "action": "go north",\n  "reward": 0.5,\n  "done": true\n}',
        '{"event": "[STEP]", "action": "go north", "reward": 0.5, "done": true}',
    ],
)
def test_each_way_to_print_a_step(step):
    [episode], _ = read(f"{START}{step}\n{END}")
    assert played(episode) == [("go north", 0.5, True, {})]


@pytest.mark.parametrize(
    ("printed", "action", "info"),
    [
        ("Fix the error: x=1 reward=0.5", "Fix the error: x=1", {}),
        ('{"say": "a reward=9 done=true"} reward=0.5', '{"say": "a reward=9 done=true"}', {}),
        ('{"a": "cut reward=0.5 done=false error=bad "}', '{"a": "cut', {"error": 'bad "}'}),
        ("x reward=9\ny reward=0.5 done=false error=null", "x reward=9\ny", {}),
        ("a reward=0.5\n[DEBUG] reward=9 done=true error=null", "a", {}),
        (
            "a reward=0.5 error=bad [type=x, input=y] reward=9",
            "a",
            {"error": "bad [type=x, input=y] reward=9"},
        ),
        ("a reward=0.5 done=false error=null left=3", "a", {"left": 3}),
        ("a reward=0.5 (bonus) left=3", "a", {"reward": "0.5 (bonus)", "left": 3}),
        ('a reward={"value": 0.5, "why": "ok"}', "a", {"reward": {"value": 0.5, "why": "ok"}}),
    ],
)
def test_words_that_look_like_fields_stay_in_their_value(printed, action, info):
    [episode], _ = read(f"{START}[STEP] step=1 action={printed}\n{END}")
    assert played(episode) == [(action, 0.5, False, info)]


WORDS = ["go", "x=1", "a = b", "it's", '"', "{", "}", "]", "é✓", "\\", "a,", ";", "|", "\n", "error=no"]
WORDS += ["step=7", "done=true", "score=3", "say [END] now", "{'k': [1, None]}", '{"k": "v w"}', "\u2028"]
NOISE = ['INFO:  127.0.0.1 - "POST /step HTTP/1.1" 200 OK', "[DEBUG] reward=5 done=true", "Traceback:", "{"]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_script_prints_is_read_back(seed):
    chance = random.Random(seed)
    lines, expected, noise = [], [], 0
    for number in range(15):
        as_json, steps = chance.random() < 0.3, []
        lines.append(f"[START] task=t{number} env=e model=org/m:1")
        for at in range(chance.randrange(5)):
            action, error = (
                " ".join(["w", *chance.choices(WORDS, k=chance.randrange(6)), "z"]) for _ in "ae"
            )
            error = chance.choice([None, error.replace("\n", "")])
            reward = chance.randint(-8, 8) / 4
            fields = {"step": at + 1, "action": action, "reward": reward, "done": "false", "error": error}
            pairs = " ".join(f"{key}={value}" for key, value in fields.items())
            lines += f"[STEP] {json.dumps(fields) if as_json else pairs}".split("\n")
            steps.append((action, reward, False, {"error": error} if error else {}))
            if chance.random() < 0.4:
                lines.append(chance.choice(NOISE))
                noise += 1
        has_end = chance.random() < 0.8
        if has_end:
            lines.append(f"[END] success=false steps={len(steps)} score={number}")
        expected.append((f"t{number}", "finished" if has_end else "error", steps))
    prefix = chance.choice(["", "agent-1  | ", "2026-04-08T12:00:{:02}Z "])
    episodes, summary = read("".join(f"{prefix.format(at % 60)}{line}\n" for at, line in enumerate(lines)))
    assert [(episode.task, episode.status, played(episode)) for episode in episodes] == expected
    assert summary.passed_over == {"being lines of other output": noise}


STEPS = "[STEP] step=1 action=a\n[STEP] step=2 action=b\n"
PAID = "[STEP] step=1 action=a reward=1\n"


@pytest.mark.parametrize(
    ("rest", "expected", "rewards"),
    [
        (STEPS + "[END] success=true rewards=0.5,2", ("finished", True, 2.5, {}), [0.5, 2]),
        (STEPS + "[END] total_reward=3", ("finished", None, 3, {}), [None, None]),
        (PAID + "[END] score=0", ("finished", None, 0, {"grade": 0, "rewards": 1}), [1]),
        (PAID + "[END] steps=3 rewards=[1, 2, 4]", ("finished", None, 7, {}), [1]),
        (PAID + "[END] score=nan", ("finished", None, 1, {}), [1]),
        (PAID + "[END] success=false error=gave up", ("finished", False, 1, {}), [1]),
        ("[END] success=false steps=0 score=0.0 rewards=", ("finished", False, 0, {"grade": 0}), []),
        ("[END] steps=0 error=Connection refused", ("error", None, None, {}), []),
        (PAID, ("error", None, 1, {}), [1]),
    ],
)
def test_how_an_episode_ends(rest, expected, rewards):
    [episode], _ = read(START + rest)
    assert figures(episode)[1:] == expected
    assert [step.reward for step in episode.steps] == rewards


def test_an_episode_with_no_end_is_void_and_not_lost(db):
    import_records(db, scan_of(START + PAID + TRIAGE))
    assert [episode.error for episode in find_episodes(db, "outcome:void")] == [
        "The log has no [END] line for this episode."
    ]
    assert len(list(find_episodes(db, "outcome:solved"))) == 1


def test_what_disagrees_with_the_steps_is_kept_and_named():
    [episode], _ = read(START.replace("\n", " seed=4 score=0\n") + PAID + "[END] steps=2 rewards=3 seed=5")
    assert episode.meta == {"seed": 4, "score": 0, "steps": 2, "rewards": 3, "end_seed": 5}
    assert episode.unread[1].what == "steps that [END] counts and no [STEP] line shows"


@pytest.mark.parametrize("added", ["marker", "novel=marker"])
def test_no_word_of_a_tagged_line_is_lost_in_silence(added):
    places = [at for at, character in enumerate(TRIAGE) if character in " \n"]
    for at in places:
        episodes, summary = read(f"{TRIAGE[:at]} {added}{TRIAGE[at:]}", skip_bad=True)
        assert summary.bad or "marker" in episodes[0].model_dump_json(), TRIAGE[:at]


def test_lines_about_the_whole_run_are_counted_and_give_no_episode():
    episodes, summary = read(f"[START] ready\n{TRIAGE}[STEP] Saving\n[END] task=all score=0.5\n")
    assert [episode.total_reward for episode in episodes] == [0.9]
    assert summary.passed_over == {
        "being a [START] line with no task and nothing after it": 1,
        "being an [END] line with no [START] or [STEP] before it": 1,
        "being lines of other output": 1,
    }


def test_one_end_for_several_episodes_gives_none_of_them_its_score():
    steps = [f"[STEP] task={task} step=1 reward=1 done={task != 'c'}\n" for task in "abc"]
    episodes, summary = read("[START]\n" + "".join(steps) + END)
    assert [figures(episode)[:4] for episode in episodes] == [
        ("a", "finished", None, 1),
        ("b", "finished", None, 1),
        ("c", "error", None, 1),
    ]
    assert {episode.status for episode in read("[START]\n" + "".join(steps))[0]} == {"error"}
    assert summary.passed_over == {"being one [END] line for several episodes": 1}


def test_episodes_that_ran_at_once_are_parted_by_their_tasks_or_refused():
    log = "[START] task=a\n[START] task=b\n[STEP] task=a step=1 reward=1 done=true\n"
    log += "[STEP] task=b step=1 reward=2 done=true\n[END] task=a\n[END] task=b\n"
    assert [(each.task, each.total_reward) for each in read(log)[0]] == [("a", 1), ("b", 2)]
    with pytest.raises(RollbookError, match="line 4: the steps of several episodes are mixed"):
        read(log.replace("task=a step", "step").replace("task=b step", "step"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"[STEP] step=1 action=a reward=high done=true", "'reward' must be a number, not 'high'"),
        (b"[STEP] step=1 action=set reward=5 reward=1", "'reward' must be a number, not '5 reward=1'"),
        (b"[STEP] step=1 reward=1 done=perhaps", "'done' must be true or false"),
        (b'[STEP] {"step": 1, "rew', "the object after .STEP. is cut off"),
        (b"[STEP] step=1 action=caf\xe9 reward=1", "the text is not valid UTF-8"),
        (b"[END] success=partly", "'success' must be true or false"),
    ],
)
def test_a_bad_line_is_named_and_costs_only_its_episode(line, cause):
    log = b"Loading\n" + START.encode() + line + b"\n" + TRIAGE.encode()
    with pytest.raises(RollbookError, match=f"run.log: line 3: {cause}"):
        read(log)
    episodes, summary = read(log, skip_bad=True)
    assert ([episode.total_reward for episode in episodes], summary.bad) == ([0.9], 1)


def test_a_line_over_the_limit_is_one_bad_record(monkeypatch):
    monkeypatch.setattr(limits, "RECORD", 1000)
    filler = "waiting\n" * 150_000
    episodes, summary = read(TRIAGE + filler + "x" * 5000 + "\n" + LOST, skip_bad=True)
    assert (len(episodes), summary.bad) == (2, 1)
    assert "line 150005: the record is over the limit" in summary.faults[0]


@pytest.mark.parametrize("piece", ["k{}=[ ", 'k{}="\\" ', "reward=1,", " ", "k=1 ", "error=", "[", "\nx: {}"])
@pytest.mark.parametrize("opening", ["", "step=1 ", "step=1 action="])
def test_time_grows_with_the_text_and_not_with_its_square(opening, piece):
    line = "".join(piece.format(number) for number in range(30_000))
    began = time.process_time()
    episodes, _ = read(f"{TRIAGE}{START}[STEP] {opening}{line}\n", skip_bad=True)
    assert episodes and time.process_time() - began < 5


def test_a_quoted_log_does_not_make_a_file_one(tmp_path):
    (tmp_path / "run.log").write_text(TRIAGE)
    (tmp_path / "README.md").write_text(TRIAGE)
    (tmp_path / "inference.py").write_text(f'"""Prints:\n{TRIAGE}"""\n')
    (tmp_path / "build.log").write_text("[START] build\n[STEP] compiling\n[END] ok\n")
    (tmp_path / "rows.csv").write_text(f'prompt,response\nWhy?,"{TRIAGE.replace(chr(34), "")}"\n')
    (tmp_path / "rows.jsonl").write_text(json.dumps({"prompt": "Why?", "response": TRIAGE}))
    scan = Scan(tmp_path)
    assert sum(len(list(file)) for file in scan.files()) == 3
    assert scan.summary.formats == {"step-log": 1, "table": 2}
    assert len(scan.summary.other_files) == 3


def test_naming_the_format_finds_lines_after_any_amount_of_other_output():
    assert len(read(("x" * 999 + "\n") * 1200 + TRIAGE, format="step-log")[0]) == 1
    with pytest.raises(RollbookError, match=r"run.log: it has no .START."):
        read("Hello\n", format="step-log")


def test_two_models_meet_on_a_task_and_a_grown_log_adds_only_what_is_new(db, tmp_path):
    others = TRIAGE.replace("easy", "hard") + TRIAGE.replace("triage", "review")
    with Book(db.path) as book:
        for name, log in (("a", TRIAGE), ("b", LOST.replace("small", "large")), ("a", TRIAGE + others)):
            (tmp_path / name).write_text(log)
            book.import_file(tmp_path / name)
    keys = {(each.env, each.task, each.policy): each.task_key for each in find_episodes(db, "")}
    assert len(list(find_episodes(db, ""))) == 4
    assert keys["triage", "easy", "small"] == keys["triage", "easy", "large"]
    assert len(set(keys.values())) == 3


@pytest.mark.parametrize("format", sorted(set(WRITERS.names()) - {"rollbook", "tokens"}))
def test_no_training_format_writes_a_row_even_from_an_edited_copy(db, format):
    import_records(db, scan_of(TRIAGE + LOST + START + END))
    first = next(each for each in find_episodes(db, "") if each.steps)
    edit_message(db, first, 0, Message(role="assistant", content="close()"))
    with pytest.raises(RollbookError, match=f"4: it is incomplete without {NO_OBSERVATIONS.what}"):
        list(Export(db, "", format).rows())


def test_nothing_plays_such_an_episode_again(db, tmp_path):
    import_records(db, scan_of((LOST + START + END).replace("triage", "blackjack")))
    assert verify(db).skipped == {"imported from a log without its observations": 2}
    with pytest.raises(RollbookError, match="has no observations"):
        fork(db, None, next(each for each in find_episodes(db, "") if each.steps), 0)
    repaired = rollbook(tmp_path, "repair", "success:false", "--policy", "random", "--db", db.path, code=1)
    assert "imported from a log without its observations" in repaired.stderr
