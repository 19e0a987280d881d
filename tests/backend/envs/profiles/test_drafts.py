"""A draft says what the server and its project file say, and proposes no pass mark."""

import pytest

from rollbook.backend.envs.profiles.draft import Looked, draft_profile
from rollbook.backend.envs.profiles.files import read_profile
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import EnvSpec
from support import by_hand, foreign
from support.by_hand import serve
from support.models import scripted_model
from support.tools import rollbook

MANIFEST = """\
name: sorting
description: >
  Sort each message into spam, work or urgent.
action_space:
  type: object
  fields:
    - {name: label, type: str, values: [spam, work, urgent]}
tasks:
  - {id: easy, description: Sort an obvious message., max_steps: 150, success_threshold: 0.5}
  - {id: hard, description: Sort a message that must not wait for anybody at all to be read.}
"""


def drafted(folder, url, *options):
    shown = rollbook(folder, "profile", url, "-o", "mine.toml", *options).stdout
    return read_profile(folder / "mine.toml"), shown


def test_a_server_that_pays_each_try_and_gives_no_grade_is_drafted_the_last_reward(tmp_path):
    def uncounted(app, table):
        app.post("/reset")(lambda: {"question": "Which label?"})

        @app.post("/step")
        def step(action: by_hand.Label):
            return {"question": "Which label?", "reward": 0.4, "done": table.count("/step") % 3 == 0}

    def moving_on(app, table):
        app.post("/reset")(lambda: {"question": "Message 0", "attempts_left": 3})

        @app.post("/step")
        def step(action: by_hand.Label):
            return {"question": f"Message {table.count('/step')}", "reward": 0.4}

    rules = []
    for routes in (by_hand.ungraded, uncounted, moving_on, by_hand.flat, by_hand.wrapped, by_hand.untyped):
        with serve(routes) as (url, _):
            rules.append(drafted(tmp_path, url)[0].return_rule)
    assert rules == ["last", "last", "", "", "", ""]
    assert not list(tmp_path.glob("*.db"))


def test_a_plain_preview_takes_no_step_and_one_reset(tmp_path):
    with serve(by_hand.flat) as (url, table):
        assert by_hand.GOALS["easy"] in rollbook(tmp_path, "profile", url).stdout
    assert (table.count("/reset"), table.count("/step")) == (1, 0)


def test_the_goals_the_hidden_fields_and_the_answer_are_drafted_and_no_success(tmp_path):
    with serve(by_hand.acknowledged) as (url, _):
        profile, shown = drafted(tmp_path, url, "--task", "hard")
    assert (profile.goals, profile.hide, profile.answer) == (by_hand.GOALS, ["ground_truth"], "tags")
    assert by_hand.GOALS["hard"] in shown
    assert not profile.success and "return>=1" not in (tmp_path / "mine.toml").read_text()


def test_the_project_file_gives_the_goal_the_fields_and_the_limit_and_the_draft_says_what_is_left(
    db, tmp_path
):
    (tmp_path / "openenv.yaml").write_text(MANIFEST)
    with serve(by_hand.untyped) as (url, table):
        profile, shown = drafted(tmp_path, url, "--openenv-yaml", "openenv.yaml")
        assert table.count("/step") == 0
        assert "Sort each message into spam, work or urgent.\nReply with" in shown
        assert (profile.max_steps, profile.success) == (150, "")
        assert profile.goals["hard"].endswith("to be read.")
        file = tmp_path / "mine.toml"
        file.write_text(file.read_text().replace("# wrap = false", 'wrap = "move"'))
        rollbook(tmp_path, "run", url, "--profile", "mine.toml", "--task", "all", "--episodes", 3)
    assert all(each.steps[0].action["label"] in by_hand.LABELS for each in find_episodes(db))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name: a\n  tasks: [", "openenv.yaml, line 2"),
        ("- a\n- b\n", "has no name, description or tasks"),
        ("name: &a x\ntasks: [" + "*a, " * 30 + "]", "aliases"),
    ],
)
def test_a_bad_project_file_is_named(tmp_path, text, said):
    (tmp_path / "openenv.yaml").write_text(text)
    assert said in rollbook(tmp_path, "profile", "blackjack", "--openenv-yaml", "openenv.yaml", code=1).stderr
    assert (
        "--openenv-yaml" in rollbook(tmp_path, "run", "blackjack", "--profile", "openenv.yaml", code=1).stderr
    )


def test_a_flat_grid_is_drawn_by_its_width_on_a_server_of_the_package(tmp_path):
    class Rooms(foreign.Game):
        def reset(self, seed=None, episode_id=None):
            return foreign.Seen(grid=list(range(12)), width=4, height=3, solution=[1])

        def step(self, action, timeout_s=None):
            return foreign.Seen(done=True)

    with foreign.serve(Rooms) as url:
        profile, shown = drafted(tmp_path, url)
    assert (profile.grid.columns, profile.hide) == ("width", ["solution"])
    assert "\n 0  1  2  3\n 4  5  6  7\n" in shown


@pytest.mark.parametrize(
    ("fields", "form"),
    [
        ({"fixed_code": "string"}, "code"),
        ({"response": "string"}, "text"),
        ({"a": "string", "b": "integer"}, "json"),
    ],
)
def test_the_answer_form_follows_the_action(fields, form):
    schema = {"properties": {name: {"type": kind} for name, kind in fields.items()}}
    assert draft_profile(EnvSpec(name="x", action_schema=schema), Looked()).answer == form


def test_only_ids_and_clocks_are_drafted_as_volatile():
    def volatile(**other):
        first = {"ticket_id": "a", "text": "Help", "map": ["###", "#.#", "###"]}
        return draft_profile(EnvSpec(name="x"), Looked([first], first | other))

    assert (volatile(ticket_id="b").volatile, volatile(ticket_id="b", text="Hi").volatile) == (
        ["ticket_id"],
        [],
    )
    assert volatile().grid.field == "map"


def test_a_model_writes_the_instructions_into_the_file(tmp_path):
    with (
        serve(by_hand.acknowledged) as (url, _),
        scripted_model("<instructions>Sort it.</instructions>") as model,
    ):
        profile, _ = drafted(tmp_path, url, "--draft-with", "m", "--base-url", model.url)
    assert profile.instructions == "Sort it."
    assert by_hand.GOALS["hard"] in str(model.requests) and "ground_truth" not in str(model.requests)
