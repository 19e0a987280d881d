import random

import pytest

from rollbook import Profile
from rollbook.backend.core.template import Template
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.envs.profiles.files import read_profile, starting_file
from rollbook.backend.envs.profiles.library import (
    PROFILES,
    SHIPPED,
    find_profile,
    save_profile,
    shipped_profile,
)
from rollbook.db.errors import ProfileError, RollbookError
from rollbook.db.records import EnvSpec
from support.tools import parse_profile


def test_a_written_profile_reads_back_the_same():
    chance = random.Random(0)
    profiles = [shipped_profile(name).model_copy(update={"name": ""}) for name in SHIPPED.values()]
    for _ in range(100):
        text = "".join(chance.choices(["a", "é", "\n", '"""', "\\", "'", "#", "\t", "😀", " "], k=8))
        profiles.append(Profile(instructions=text, hide=[text], reset={text: [1, 2.0, text]}, history=0))
    for profile in profiles:
        assert parse_profile(starting_file(profile), "it") == profile


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    (path := tmp_path / "mine.toml").write_bytes('instructions = """\r\nGo.\r\nCafé."""\r\n'.encode(encoding))
    assert read_profile(path) == Profile(name="mine", instructions="Go.\nCafé.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instructions = Go", "not valid TOML: Invalid value (at line 1"),
        ('instruction = "Go"', "no setting 'instruction'. Did you mean"),
        ('[grid]\nfield = "b"\nsuccess = "return>0"', "Move it above the first table"),
        ('hide = "a"', "hide: Input should be a valid list"),
        ('observation = "{{ a"', "The template, line 1"),
        ('success = "retrun>=1"', "success: There is no filter key 'retrun'"),
        ('success = "label:good"', "cannot use 'label'"),
        ('turn = "player"', "turn and seats go together"),
        ("only_new = true\nhistory = 1", "only_new needs the whole history"),
        ("reset = { seed = 1 }", "each run sets"),
    ],
)
def test_a_bad_profile_names_its_file_and_its_fault(text, message):
    with pytest.raises(ProfileError) as refusal:
        parse_profile(text, "mine.toml")
    assert str(refusal.value).startswith("mine.toml") and message in str(refusal.value)


def test_saving_adds_a_version_only_for_a_change_and_old_ones_stay(db):
    one, two = Profile(instructions="One."), Profile(instructions="Two.")
    assert [save_profile(db, "maze", each).title for each in (one, one, two)] == [
        "maze@1",
        "maze@1",
        "maze@2",
    ]
    assert PROFILES.titles(db) == ["maze@2", "maze@1"]
    assert [find_profile(db, name).instructions for name in ("maze", "maze@1")] == ["Two.", "One."]
    with pytest.raises(ProfileError, match="no profile 'maze@3'"):
        find_profile(db, "maze@3")
    with pytest.raises(RollbookError, match="cannot name a profile"):
        save_profile(db, "../maze", one)


def shown(name, field, kind, observation):
    schema = {"properties": {field: {"type": kind}, "game_name": {"default": "catch"}}, "required": [field]}
    template = Template(with_profile(EnvSpec(name="x", action_schema=schema), shipped_profile(name)))
    return f"{template.system.content}\n{template.observation_text(observation)}"


def test_chess_shows_the_board_and_the_side_and_not_the_evaluation():
    seen = {"fen": "4k3/8/8/8/8/8/4R3/K7 b - - 0 1", "is_check": True, "legal_moves": ["e8f8", "e8d8"]}
    text = shown("chess", "move", "string", seen | {"metadata": {"evaluation": 512.5}})
    assert "8 . . . . k . . .\n7 . ." in text and "512" not in text
    assert text.endswith("You play Black, and you are in check.\nLegal moves: e8d8 e8f8")


def test_tic_tac_toe_shows_a_board_and_not_the_schemas_game():
    planes = "".join(["011101111", "000010000", "100000000"])
    seen = {"info_state": list(map(float, planes)), "legal_actions": [1, 2], "current_player_id": 0}
    text = shown("tic-tac-toe", "action_id", "integer", seen)
    assert text.endswith("X . .\n. O .\n. . .\nYou play X. Free cells: 1, 2") and "catch" not in text
