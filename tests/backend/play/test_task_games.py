from contextlib import closing

import pytest

from rollbook.backend.core.environment import Unreachable
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.jobs.waiting import Waiter, working_for
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.play.dashboard_tools import OFFERED, KeptTools, offer_tools, offered_tools
from rollbook.backend.play.forks import fork
from rollbook.backend.play.origins import open_first, origin_key, origins
from rollbook.backend.play.task_games import HandTasks
from rollbook.backend.play.unfinished import discard_game, resume_game
from rollbook.backend.play.verify import verify
from rollbook.backend.policies.registry import make_policy
from rollbook.backend.runs.supervisor import refuse_code
from rollbook.backend.runs.task_runs import plan_for
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.db.episodes.deletion import delete_episodes, delete_run
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text
from rollbook.db.library import definitions
from rollbook.db.library.tasks import all_sets
from support import dialogues
from support.dialogues import OPENING, saying, sent_to, spoken
from support.models import scripted_model
from support.tools import rollbook

TURNS = (OPENING, "It is A17.", "Yes.", "###STOP###")
REFUND = {"type": "call_tool", "tool_name": "refund", "arguments": {"order": "A17"}}
COUNTING = (
    f"import os\nopen(os.path.join(os.path.dirname(__file__), 'imports'), 'a').close()\n{dialogues.REFUNDS}"
)


@pytest.fixture
def model():
    """The user says the `next` entries first."""
    talk = saying(*TURNS)
    with scripted_model(lambda request: user_or_agent(request)) as server:
        server.next = []

        def user_or_agent(request):
            return server.next.pop(0) if server.next and request["model"] != "agent" else talk(request)

        yield server


@pytest.fixture
def begin(db, tmp_path, model):
    dialogues.write(tmp_path)
    settings = ModelSettings(base_url=model.url, retries=0)
    with TaskFile(tmp_path / "tasks.jsonl", for_user=True) as file:

        def new_game(**changes):
            fields = {"tools": str(tmp_path / "tools.py"), "graders": ["state"], "user": "llm:user"} | changes
            plan = TaskPlan(**file.task_set._asdict(), **fields, user_model=settings)
            ready = HandTasks(plan, file, KeptTools(plan))
            return ready.new_game(db, ready.open(), "t1", "ada")

        yield new_game


def win(game):
    for action in ({"say": "Which order?"}, {"say": "Sure?"}, REFUND, {"say": "Done."}):
        game.act(action)
    return get_episode(game.db, game.stored)


def test_a_persons_game_is_the_same_task_as_a_runs_and_names_no_code(db, tmp_path, model, begin):
    dialogues.run(tmp_path, model, "--db", db.path)
    [by_model] = find_episodes(db)
    by_hand = win(begin())
    assert (by_hand.success, by_hand.policy, by_hand.run) == (True, "human:ada", None)
    for name in ("task_key", "instance", "reset", "env_spec"):
        assert getattr(by_hand, name) == getattr(by_model, name)
    assert "tools.py" not in as_text(by_hand.model_dump())
    asked = len(model.requests)
    assert verify(db).reproduced == 2 and len(model.requests) == asked


def test_its_tasks_outlive_a_run_and_go_with_its_last_episode(db, tmp_path, model, begin):
    dialogues.run(tmp_path, model, "--db", db.path)
    won = win(begin())
    delete_run(db, 1)
    child = fork(db, open_first(origins(db, won)), won, 1)
    child.act(REFUND)
    child.finish()
    delete_episodes(db, f"id:{won.id}")
    assert verify(db).reproduced == 1
    delete_episodes(db, "")
    assert (all_sets(db), definitions.count(db)) == ([], 0)


def test_nothing_is_stored_before_a_move_nor_after_a_discard(db, begin):
    game = begin()
    assert (all_sets(db), definitions.count(db)) == ([], 0)
    game.act({"say": "Which order?"})
    game.close()
    assert len(all_sets(db)) == 1
    discard_game(db, game.checkpoint[0])
    assert (all_sets(db), definitions.count(db)) == ([], 0)


def test_an_unfinished_game_goes_on_with_its_stored_turns(db, model, begin):
    game = begin()
    game.act({"say": "Which order?"})
    game.act(REFUND)
    game.close()
    left, asked = get_episode(db, game.checkpoint[0]), len(model.requests)
    game = resume_game(db, open_first(origins(db, left)), left.id)
    assert len(model.requests) == asked
    game.act({"say": "Sure?"})
    game.act({"say": "Done."})
    assert get_episode(db, left.id).success


def test_games_with_other_plans_have_other_origins(db, begin):
    one, other = win(begin()), win(begin(max_turns=9))
    assert origin_key(one) != origin_key(other)
    assert origins(db, one) != origins(db, other) and origins(db, one)[0].calls_out


def test_an_origin_imports_its_tools_once(db, tmp_path, begin):
    (tmp_path / "tools.py").write_text(COUNTING)
    first, second = win(begin()), win(begin())
    held = origins(db, first)
    open_first(held).close()
    (tmp_path / "imports").unlink()
    with closing(open_first(origins(db, second))) as env:
        fork(db, env, second, 1)
    assert not (tmp_path / "imports").exists()


@pytest.mark.parametrize("fault", [(503, {}), (400, {"error": {"message": "No."}}), ""])
def test_a_user_that_fails_ends_no_game_and_leaves_no_message(db, tmp_path, model, begin, fault):
    dialogues.run(tmp_path, model, "--db", db.path, "--retries", 0)
    [parent] = find_episodes(db)
    game = fork(db, open_first(origins(db, parent)), parent, 0)
    agent = make_policy("llm:agent", "tasks", ModelSettings(base_url=model.url))
    for move in (lambda: game.act({"say": "Number?"}), lambda: game.let_move(agent)):
        model.next[:], before = [fault] * 20, spoken(game.episode)
        with working_for(Waiter(0)), pytest.raises((Unreachable, CannotPlay)):
            move()
        assert (game.over, spoken(game.episode)) == (False, before)
        model.next.clear()
        move()
    while not game.over:
        game.let_move(agent)
    child = get_episode(db, game.stored)
    assert spoken(child) == [spoken(parent)[0], ("assistant", "Number?"), *spoken(parent)[2:]]
    assert (child.success, child.meta["ended_by"]) == (True, "stop")


def test_a_user_that_gives_up_lets_the_person_reply_otherwise(db, model, begin):
    game = begin()
    game.act({"say": "Which order?"})
    model.next.append("###OUT-OF-SCOPE###")
    with pytest.raises(Unreachable, match="gave up"):
        game.act({"say": "What is your shoe size?"})
    game.act({"say": "Shall I refund it?"})
    assert [step.action["say"] for step in game.episode.steps] == ["Which order?", "Shall I refund it?"]


def test_a_grader_that_is_down_is_asked_again_and_the_user_is_not(db, model, begin):
    game = begin(graders=["llm:judge"], rubric="Is it polite?", model=ModelSettings(base_url=model.url))
    model.next[:] = ["###STOP###", *[(503, {})] * 20]
    with working_for(Waiter(0)), pytest.raises(CannotPlay):
        game.act({"say": "Goodbye."})
    assert game.awaits_grader and count_episodes(db, "status:running steps:1") == 1
    model.next[:], asked = ["Unreadable."] * 20, len(sent_to(model, "user"))
    game.act({"say": "Goodbye."})
    assert game.stored and len(game.episode.steps) == 1 and len(sent_to(model, "user")) == asked


def test_a_browser_may_choose_only_the_tools_that_the_command_named(tmp_path, monkeypatch):
    monkeypatch.setenv(OFFERED, "[]")
    files = [tmp_path / name for name in ("a/tools.py", "b/tools.py", "other.py", "unlisted.py")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text(dialogues.REFUNDS)
    offer_tools(list(map(str, files[:3])))
    assert list(offered_tools()) == [str(files[0]), str(files[1]), "other.py"]

    def check(tools):
        refuse_code(plan_for(TaskPlan(key="k", name="t", size=1, tools=str(tools))))

    check(files[2])
    for tools in (files[3], "other.py", tmp_path / "mcp.json", "localhost:/mcp.json"):
        with pytest.raises(RollbookError, match="imports no code"):
            check(tools)


def test_the_dashboard_does_not_start_with_tools_that_cannot_be_loaded(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_package")
    for name, told in (("broken.py", "no_such_package"), ("missing.json", "missing.json")):
        assert told in rollbook(tmp_path, "ui", "--no-browser", "--tools", name, code=1).stderr
    assert not (tmp_path / "rollbook.db").exists()


def test_each_game_is_verified_with_its_own_plan(db, tmp_path, begin):
    win(begin())
    (other := tmp_path / "other.py").write_text(dialogues.REFUNDS.replace("_refunds.append(order)", "pass"))
    assert not win(begin(tools=str(other))).success
    assert verify(db).reproduced == 2
