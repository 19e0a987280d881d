"""Every format against every option: it has its effect, or the format declares that it cannot have."""

import json

import pytest

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.ragen.prompt import RagenSettings
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.labels import label_episodes
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Message, Unread
from support.chats import answer, chat, user
from support.templates import model, needs, readable


def attempt(task, move, reward):
    system = Message(role="system", content="OLD RULES")
    seen = f"task {task}" + " padding" * (500 if task == "LONG" else 0)
    said = answer(f"{task}-{move}", reasoning="THOUGHTS")
    episode = chat(
        system, user(seen), said, seen={"text": seen}, instance=task, family=task, total_reward=reward
    )
    episode.steps[0].reward = reward
    episode.unread = [Unread(what="a sound", needed=True)] if task == "LOST" else []
    return episode


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Each task is tried often enough, and clearly enough, for the worse move to be a known mistake."""
    with Database(tmp_path_factory.mktemp("options") / "a.db") as db:
        tries = [("better", 1), ("worse", -1)] * 40
        add_episodes(db, [attempt(task, *each) for task in ("HELD", "LONG", "PLAIN") for each in tries])
        add_episodes(db, [attempt("LOST", *each) for each in tries[:2]])
        label_episodes(db, "good", where="return>0")
        label_episodes(db, "bad", where="return<0")
        frozen.freeze(db, "held", ExportOptions(where="id:1"))
        words = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
        (db.path.parent / "tokenizer.json").write_text(json.dumps({"model": words}))
        yield db


class Written:
    def __init__(self, db, name, where="-id:241,242", **options):
        job = Export(db, where, name, **needs(name) | options)
        self.rows = [readable(row) for row in job.rows()]
        self.text, self.report = "\n".join(self.rows), job.report


def without(word):
    return lambda plain, chosen: chosen.rows == [row for row in plain.rows if word not in row] != plain.rows


def only_sound_steps(plain, chosen):
    if '"rejected"' in plain.text:
        # Each pair is made from one episode's mistake, not from two episodes.
        return chosen.report.written == chosen.report.rows == 120
    return without("-worse")(plain, chosen)


def system_prompt_replaced(plain, chosen):
    old = "OLD RULES" in chosen.text or "helpful assistant" in chosen.text
    return not old and all("NEW RULES" in row for row in chosen.rows)


def system_prompt_merged(plain, chosen):
    first_turn = "OLD RULES\\n\\ntask" if "OLD RULES" in plain.text else "helpful assistant. \\n\\nYou are"
    return all(first_turn in row and '": "system"' not in row for row in chosen.rows)


def counted_otherwise(plain, chosen):
    # This tokenizer reads any text as one token.
    return chosen.rows == plain.rows and max(chosen.report.lengths) < min(plain.report.lengths)


def one_of_each(plain, chosen):
    return len(chosen.rows) == len(set(chosen.rows)) == (3 if '"rejected"' in plain.text else 6)


def best_of_each_task(plain, chosen):
    counts = [sum(f"{task}-better" in row for row in chosen.rows) for task in ("HELD", "LONG", "PLAIN")]
    return len(chosen.rows) == 3 and counts == [1, 1, 1]


CASES = {
    "where": ("id:81..240", without("HELD")),
    "steps": ("sound", only_sound_steps),
    "dedupe": (True, one_of_each),
    "per_instance": (1, best_of_each_task),
    "top": (3, best_of_each_task),
    "exclude": (["held"], without("HELD")),
    "system_prompt": ("NEW RULES", system_prompt_replaced),
    "merge_system": (True, system_prompt_merged),
    "reasoning": ("strip", lambda plain, chosen: "THOUGHTS" in plain.text and "THOUGHTS" not in chosen.text),
    "tokenizer": ("{folder}", counted_otherwise),
    "allow_incomplete": (True, lambda plain, chosen: "LOST" in chosen.text and "LOST" not in plain.text),
    "max_tokens": (900, without("LONG")),
    "ragen": (RagenSettings(env_instruction="OWN RULES"), lambda plain, chosen: "OWN RULES" in chosen.text),
}


# test_cleaning.py, test_redaction.py, test_repair.py and test_holdout.py hold these against every format.
CLEANERS = {
    "mask",
    "keep_secrets",
    "redact",
    "dedupe_near",
    "unlike",
    "balance",
    "tools",
    "hindsight",
    "include_held_out",
}


@pytest.mark.parametrize("option", sorted(ExportOptions.model_fields.keys() - {"format"} - CLEANERS))
@pytest.mark.parametrize("name", WRITERS.names())
def test_an_option_has_its_effect_or_is_declared_and_warned_of(stored, name, option):
    value, has_its_effect = CASES[option]
    if option == "tokenizer":
        value = str(stored.path.parent)
    if (name, option) == ("tokens", "tokenizer"):
        value = model("smollm2")
        has_its_effect = lambda plain, chosen: len(chosen.rows) == 240 and chosen.rows != plain.rows  # noqa: E731
    among = {"where": ""} if option == "allow_incomplete" else {}
    plain, chosen = Written(stored, name, **among), Written(stored, name, **among, **{option: value})
    reason = getattr(WRITERS.load(name), "cannot_honour", {}).get(option)
    if option == "ragen" and name != "ragen":
        reason = "Those settings are for the format ragen."
    if reason is None:
        assert has_its_effect(plain, chosen)
        assert chosen.report.file_warnings == []
    else:
        assert (chosen.rows, chosen.report.left_out) == (plain.rows, plain.report.left_out)
        assert plain.report.file_warnings == []
        [warning] = chosen.report.file_warnings
        assert option in warning
        assert warning.endswith(reason)
