"""Runs on servers with the traits of other people's, through the command."""

import re

import pytest

from rollbook import Book
from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.play.forks import fork
from rollbook.backend.play.origins import open_env
from rollbook.backend.review.replay import replay
from rollbook.db.derived.matches import arenas
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.episodes.queries import count_episodes, find_episodes
from support import foreign
from support.models import completion, scripted_model
from support.servers import serve_official_tools
from support.tools import read_jsonl, rollbook


@pytest.fixture
def command(tmp_path, db):
    return lambda *words, **options: rollbook(tmp_path, "--db", db.path, *words, **options)


@pytest.fixture
def rows(command, tmp_path):
    def export(where="", format="messages", *options):
        command("export", "-o", "rows.jsonl", "--where", where, "--format", format, *options)
        return read_jsonl(tmp_path / "rows.jsonl")

    return export


@pytest.fixture(scope="module")
def maze():
    with foreign.serve(foreign.MazeEnvironment) as url:
        yield url


def as_model(model):
    return "--policy", "llm:tiny", "--base-url", model.url


def said(messages):
    return [(message["role"], message.get("content") or "") for message in messages]


def walk_out(request):
    """It needs the map."""
    board = request["messages"][-1]["content"].splitlines()
    return "<answer>right</answer>" if "@" in board[0][:3] else "<answer>down</answer>"


def test_a_model_plays_from_the_prompt_and_the_row_is_what_it_was_sent(maze, command, rows, db):
    preview = command("profile", maze, "--profile", "maze").stdout
    with scripted_model(walk_out) as model:
        done = command("run", maze, "--profile", "maze", "--episodes", 1, *as_model(model))
    assert "Warning" not in done.stderr and "ignores seeds" not in done.stderr
    first = model.requests[0]["messages"]
    assert first[1]["content"] == "@ . .\n# # .\n. . E\nYou can go: right"
    assert preview == "".join(f"[{role}]\n{text}\n\n" for role, text in said(first))[:-1]
    [row] = rows("success:true")
    assert said(row["messages"]) == [
        *said(model.requests[-1]["messages"]),
        ("assistant", "<answer>down</answer>"),
    ]
    shown = replay(db, 1)
    assert [step["action"]["action"] for step in shown["steps"]] == [3, 3, 1, 1]
    assert shown["grids"][-1]["rows"][2] == [".", ".", "@"] and shown["named_actions"][0] == {
        "action": "right"
    }
    assert command("verify").stdout.startswith("1 reproduced")


def test_episodes_export_the_same_after_their_profile_has_changed_and_in_another_database(
    maze, command, rows, tmp_path
):
    file = tmp_path / "mine.toml"
    file.write_text(
        'instructions = "Get out."\nobservation = "At {{ current_position }}"\nsuccess = "steps<=6"'
    )
    command("run", maze, "--profile", file, "--episodes", 8)
    before = rows("profile:mine")
    assert before[0]["messages"][1]["content"] == "At [0, 0]"
    file.write_text('instructions = "Stay in."')
    command("export", "-o", "all.jsonl", "--where", "", "--format", "rollbook")
    assert rows() == before
    with Book(tmp_path / "other.db") as other, Book(tmp_path / "rollbook.db") as own:
        other.import_file(tmp_path / "all.jsonl")
        other.export(tmp_path / "again.jsonl", "")
        assert [e.success for e in other.find()] == [len(e.steps) <= 6 for e in own.find()]
    assert read_jsonl(tmp_path / "again.jsonl") == before


def test_a_known_server_is_offered_its_profile_and_a_prompt_with_no_goal_is_warned_of(maze, command):
    with scripted_model("<answer>3</answer>") as model:
        done = command("run", maze, "--episodes", 1, "--max-steps", 1, *as_model(model))
    assert "add --profile maze" in done.stderr and "The prompt has no goal" in done.stderr


def test_a_mistyped_field_and_a_broken_template_are_found_before_any_request(maze, command, tmp_path, db):
    (tmp_path / "p.toml").write_text('instructions = "Go."\nhide = ["metadata.evaluaton"]')
    assert "Did you mean 'metadata.evaluation'" in command("profile", maze, "--profile", "p.toml").stderr
    (tmp_path / "p.toml").write_text('observation = "{{ position }}"')
    with scripted_model("3") as model:
        done = command("run", maze, "--profile", "p.toml", *as_model(model), code=1)
    assert "'position' is undefined" in done.stderr and model.requests == [] and count_episodes(db) == 0


def test_an_episode_that_its_template_fails_on_is_counted_and_still_replays(maze, command, tmp_path, db):
    (tmp_path / "p.toml").write_text('observation = "{{ 1 // (2 - current_position[0]) }}"')
    command("run", maze, "--profile", "p.toml", "--episodes", 1)
    assert "its profile cannot show it" in command("export", "-o", "x.jsonl", "--where", "", code=1).stderr
    assert "ZeroDivisionError" in replay(db, 1)["profile_fault"]
    command("export", "-o", "x.jsonl", "--where", "", "--format", "rollbook")


def test_a_success_rule_is_applied_to_stored_episodes_and_taken_off_again(maze, command, db):
    command("run", maze, "--episodes", 12, "--max-steps", 8)
    before = [episode.model_dump() for episode in find_episodes(db, "")]
    won = count_episodes(db, "status:finished")
    assert 0 < won < 12 == count_episodes(db, "success:unknown")
    assert (
        f"Judged 12 episodes: {won} succeeded"
        in command("success", "--rule", "final.metadata.status:win").stdout
    )
    assert (
        count_episodes(db, "success:true status:finished") == won == 12 - count_episodes(db, "success:false")
    )
    # A rule that names `success` sees the environment's verdict, and not an earlier rule's.
    assert "12 succeeded" in command("success", "--rule", "success:unknown").stdout
    command("success", "--clear")
    assert [episode.model_dump() for episode in find_episodes(db, "")] == before


def test_a_mistyped_field_in_a_rule_is_named_and_clearing_brings_the_profiles_rule_back(
    maze, command, tmp_path, db
):
    (tmp_path / "p.toml").write_text('instructions = "Go."\nsuccess = "final.metadata.staus:win"')
    said = command("run", maze, "--profile", "p.toml", "--episodes", 2).stderr
    assert "Did you mean 'metadata.status'" in said and "which none of these episodes has" in said
    command("run", maze, "--profile", "maze", "--episodes", 2)
    assert "Nothing was changed" in command("success", "run:2", "--rule", "final.wno:true", code=1).stderr
    assert count_episodes(db, "run:2 success:true") == 2
    command("success", "run:2", "--rule", "steps<1")
    command("success", "run:2", "--clear")
    assert count_episodes(db, "run:2 success:true") == 2


def test_a_row_that_is_cut_before_its_success_says_so(maze, command):
    with scripted_model("<answer>right</answer>", "Hmm.", "<answer>right</answer>", walk_out) as model:
        command("run", maze, "--profile", "maze", "--episodes", 1, *as_model(model))
    done = command("export", "-o", "x.jsonl", "--where", "success:true")
    assert "the row ends before the success" in done.stdout + done.stderr


def test_a_rule_outranks_the_environment_and_no_answer_is_a_loss(command, tmp_path, db):
    (tmp_path / "p.toml").write_text('success = "return<0"')
    command("run", "blackjack", "--profile", "p.toml", "--episodes", 20)
    assert [e.success for e in find_episodes(db, "")] == [e.total_reward < 0 for e in find_episodes(db, "")]
    assert 0 < count_episodes(db, "success:true") < 20
    with scripted_model("no idea") as model:
        command("run", "blackjack", "--profile", "p.toml", "--episodes", 1, *as_model(model), code=1)
    assert count_episodes(db, "status:error outcome:unsolved") == 1


def test_only_episodes_under_the_same_limits_and_rules_are_rated(maze, command, db):
    def matches_after(name, *options):
        command("run", maze, "--episodes", 3, "--policy-name", name, *options)
        catch_up(db)
        return sorted({(left, right) for _, left, right, _ in arenas.results(db, "MazeEnvironment")})

    matches_after("patient")
    assert matches_after("quitter", "--max-steps", 2) == []
    assert matches_after("guided", "--profile", "maze") == []
    assert matches_after("varied", "--reset", "size=3") == []
    assert matches_after("hasty", "--max-steps", 2) == [("quitter", "hasty")]
    assert ("patient", "usual") in matches_after("usual", "--max-steps", 100)


def test_connect_four_gives_each_seat_its_episode_a_leaderboard_and_only_winners_rows(command, rows, db):
    def stack(request):
        return (
            f"<answer>{re.findall(r'[0-9]', request['messages'][-1]['content'].splitlines()[-1])[0]}</answer>"
        )

    with foreign.serve(foreign.Connect4Environment, slots=1) as url, scripted_model(stack) as model:
        for seat in "XO":
            command("run", url, "--profile", "connect4", "--seat", seat, "--episodes", 8, *as_model(model))
        assert command("verify").stdout.startswith("32 reproduced")
        loser = next(find_episodes(db, "success:false policy:llm:tiny return<0 OR policy:random return<0"))
        game = fork(db, open_env(url), loser, 0)
        game.act({"column": (loser.steps[0].action["column"] + 1) % 7})
        assert [len(episode.steps) > 0 for episode in game.rollout.episodes] == [True, True]
        game.close()
    games = [list(find_episodes(db, f"run:{run} index:{index}")) for run in (1, 2) for index in range(8)]
    for x, o in games:
        assert (x.seat, o.seat, x.total_reward) == ("X", "O", -o.total_reward)
        assert {step.observation["metadata"]["next_player"] for step in x.steps} == {1}
        last_mover = x if len(x.steps) > len(o.steps) else o
        assert [e.success for e in (x, o)] == [e is last_mover and e.total_reward != 0 for e in (x, o)]
    winners = [episode for game in games for episode in game if episode.success]
    assert {episode.seat for episode in winners} == {"X", "O"}
    assert [
        [int(m["content"][8]) for m in row["messages"] if m["role"] == "assistant"]
        for row in rows("success:true")
    ] == [[step.action["column"] for step in episode.steps] for episode in winners]
    assert [line.player for line in leaderboards(db)["Connect4Environment"]] == ["llm:tiny", "random"]


def test_a_tool_agent_ends_with_its_answer(command, rows, db):
    script = completion(calls=[("add", {"a": 1, "b": 2})]), "The sum is 3."
    with serve_official_tools() as url, scripted_model(*script) as model:
        command("run", url, "--episodes", 1, "--task", "Add one and two.", *as_model(model))
    [episode] = find_episodes(db, "")
    assert (episode.status, episode.steps[-1].action) == ("finished", {"final_answer": "The sum is 3."})
    assert said(rows()[0]["messages"])[1:] == [
        ("user", "task: Add one and two."),
        ("assistant", ""),
        ("tool", "3"),
        ("assistant", "The sum is 3."),
    ]


def test_a_coding_agent_is_shown_its_task_and_ends_without_code(command, rows):
    script = "```python\nprint(1)\n```", "It prints 1."
    with foreign.serve(foreign.PythonCodeActEnv) as url, scripted_model(*script) as model:
        assert "the run has none" in command("profile", url, "--profile", "coding").stderr
        command(
            "run", url, "--profile", "coding", "--task", "Write fizzbuzz", "--episodes", 1, *as_model(model)
        )
    texts = [text for _, text in said(rows("status:finished")[0]["messages"])]
    assert texts[1:] == ["Write fizzbuzz", script[0], "ran 8 characters", "It prints 1."]


def test_a_boxed_answer_is_read_and_attempts_share_their_question(command, db):
    def count_legs(request):
        return rf"So \boxed{{{4 * int(re.search('[0-9]+', request['messages'][-1]['content'])[0])}}}."

    with foreign.serve(foreign.ReasoningGymEnvironment) as url, scripted_model(count_legs) as model:
        amounts = "--episodes", 2, "--attempts", 3
        assert (
            "ignores"
            not in command("run", url, "--profile", "reasoning-gym", *amounts, *as_model(model)).stderr
        )
        assert "two different values of 'question'" in command("run", url, *amounts, *as_model(model)).stderr
    assert count_episodes(db, "run:1 success:true") == 6
    starts = [sorted((e.attempt, e.instance) for e in find_episodes(db, f"run:{run}")) for run in (1, 2)]
    assert [len({instance for _, instance in run}) for run in starts] == [2, 6]
    assert [attempt for attempt, _ in starts[1]] == [0] * 6


@pytest.mark.parametrize(
    ("game", "evidence"),
    [
        (foreign.TextArenaEnvironment, "in the server's state"),
        (foreign.Secretive, "had one seed and the same actions"),
    ],
)
def test_different_secrets_are_never_one_instance(game, evidence, command, rows, db):
    with foreign.serve(game) as url, scripted_model("<answer>[5]</answer>") as model:
        for name in ("one", "two"):
            options = "--profile", "textarena", "--episodes", 2, "--attempts", 2, "--policy-name", name
            assert command("run", url, *options, *as_model(model)).stderr.count(evidence) == 1
    catch_up(db)
    assert len({episode.instance for episode in find_episodes(db, "attempt:0")}) == 8
    assert arenas.arena_sizes(db) == {} and count_episodes(db, "rank>=1") == 0
    questions = [text for role, text in said(rows()[0]["messages"]) if role == "user"]
    assert [text.count("\n") for text in questions] == [0, 1, 1] and "Guess" not in questions[1]
    assert "is whole" in command("doctor").stdout


def test_frames_are_stored_sent_and_exported_as_images_with_a_short_history(command, rows, db):
    with foreign.serve(foreign.AtariEnvironment) as url, scripted_model("<answer>1</answer>") as model:
        assert "The largest field is 'screen'" in command("profile", url).stderr
        done = command("run", url, "--profile", "atari", "--episodes", 1, *as_model(model))
        assert "ignores seeds" not in done.stderr and command("verify").stdout.startswith("1 reproduced")
    [episode] = find_episodes(db, "")
    frames = [step.observation["screen"] for step in episode.steps]
    assert len(set(frames)) == 6 and all(frame.startswith("data:image/png") for frame in frames)

    def images(messages):
        parts = [part for m in messages if isinstance(m["content"], list) for part in m["content"]]
        return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]

    assert images(model.requests[-1]["messages"]) == frames[2:]
    assert [row["images"] for row in rows("", "prompt-completion")] == [
        images(r["messages"]) for r in model.requests
    ]
    assert [row["images"] for row in rows()] == [frames[:4], frames[4:]]
    assert [images(row["messages"]) for row in rows("", "openai")] == [frames[:4], frames[4:]]
    for row in rows("", "messages", "--merge-system"):
        assert [part["type"] for part in row["messages"][0]["content"]] == ["text", "image", "text"]
        assert row["messages"][0]["content"][0]["text"].startswith("Play the Atari game")
    assert "it has images" in command("export", "-o", "x", "--where", "", "--format", "ragen", code=1).stderr


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (foreign.AtariEnvironment, ['image = "screen"', 'image_shape = "screen_shape"']),
        (foreign.Connect4Environment, ['turn = "metadata.next_player"', 'field = "board"']),
        (foreign.MazeEnvironment, ['"metadata.evaluation"', 'field = "metadata.maze"']),
    ],
)
def test_an_unknown_server_gets_a_draft_that_plays(game, expected, command, tmp_path):
    with foreign.serve(type("Unknown", (game,), {})) as url:
        done = command("profile", url, "-o", "draft.toml", "--save", "mine")
        assert "no goal" in done.stderr and len(done.stdout) < 1000
        assert all(setting in (tmp_path / "draft.toml").read_text() for setting in expected)
        for given in ("draft.toml", "mine@1"):
            command("run", url, "--profile", given, "--episodes", 1)


def test_tasks_are_chosen_by_the_task_api_and_an_unknown_one_is_refused(command, db):
    with foreign.serve(foreign.Dataset) as url:
        for task, episodes in (("test-2", 1), ("test/1", 1), ("test/*", 4)):
            said = command("run", url, "--task", task, "--episodes", episodes).stderr
            assert ("more than once" in said) == (episodes == 4)
        for task, why in (
            ("test-9", "starts the same game without it"),
            ("test/3", "has 3 tasks"),
            ("tset/*", "'test'"),
        ):
            assert why in command("run", url, "--task", task, "--concurrency", 6, code=1).stderr
    assert [(e.task, e.steps[0].observation["playing"]) for e in find_episodes(db, "")] == [
        ("test-2", "test-2"),
        ("test/1", "test-1"),
        *((f"test/{index}", f"test-{index}") for index in (0, 1, 2, 0)),
    ]
