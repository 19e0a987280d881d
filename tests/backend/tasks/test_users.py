"""A simulated user, through real runs."""

import json
from contextlib import closing
from itertools import count

import pytest

from rollbook.backend.play.forks import fork
from rollbook.backend.play.origins import open_first, origins
from rollbook.db.database import Database
from support.dialogues import OPENING, SCENARIO, TASK, agent, run, saying, sent_to, spoken, stored, write
from support.models import completion, scripted_model
from support.tools import rollbook

WHOLE = (OPENING, "It is A17.", "Yes, please.", "###STOP###")


@pytest.fixture
def folder(tmp_path):
    write(tmp_path)
    return tmp_path


def play(folder, *turns, more=(), code=0):
    with scripted_model(saying(*turns)) as server:
        run(folder, server, *more, code=code)
    return stored(folder)[-1], server


def test_a_question_is_answered_and_the_state_is_graded(folder):
    episode, server = play(folder, *WHOLE)
    assert spoken(episode) == [
        ("user", OPENING),
        ("assistant", "What is your order number?"),
        ("user", "It is A17."),
        ("assistant", "Shall I refund A17?"),
        ("user", "Yes, please."),
        ("assistant", "One moment."),
        ("tool", "Refunded."),
        ("assistant", "It is refunded."),
    ]
    assert (episode.success, episode.state, episode.meta["ended_by"]) == (True, {"refunds": ["A17"]}, "stop")
    assert [said.meta for said in episode.messages if said.role == "user"] == [{"simulated": True}] * 3
    assert episode.scenario == SCENARIO
    assert "walrus" not in json.dumps(sent_to(server, "agent"))
    shown = rollbook(folder, "show", 1).stdout
    assert "[user, simulated]" in shown and 'refunds: [] -> ["A17"]' in shown and "walrus" in shown


def test_the_user_sees_the_roles_swapped_and_no_call_or_reasoning(folder):
    _, server = play(folder, *WHOLE, more=("--sampling", "temperature=0.3"))
    last = sent_to(server, "user")[-1]
    assert SCENARIO in last["messages"][0]["content"]
    assert [(said["role"], said["content"]) for said in last["messages"][2:]] == [
        ("assistant", OPENING),
        ("user", "What is your order number?"),
        ("assistant", "It is A17."),
        ("user", "Shall I refund A17?"),
        ("assistant", "Yes, please."),
        ("user", "It is refunded."),
    ]
    assert not {"tools", "temperature"} & last.keys()


@pytest.mark.parametrize("marker", ["###STOP###", "\n**### stop ###**", "###DONE###"])
def test_pitfall_1_the_agent_acts_on_a_confirmation_that_comes_with_the_stop(folder, marker):
    episode, server = play(folder, OPENING, "It is A17.", f"Yes, please. {marker}")
    assert episode.success and episode.meta["ended_by"] == "stop"
    assert ("user", "Yes, please.") in spoken(episode)
    assert len(sent_to(server, "user")) == 3


@pytest.mark.parametrize(
    "failure",
    [
        "",
        completion("It is A", finish_reason="length"),
        completion(None, calls=[("refund", {})]),
        "<think>I should say the number, or ###STOP###",
        lambda request: request["messages"][0]["content"],
        f"Well. {SCENARIO}",
        "User: It is A17.\nAssistant: It is refunded!",
        (400, {"error": {"message": "This model's maximum context length is 8 tokens."}}),
    ],
)
def test_pitfall_2_the_simulators_failure_is_void_and_can_be_played_on(folder, failure):
    is_broken = True

    def second(request):
        if not is_broken:
            return "It is A17."
        return failure(request) if callable(failure) else failure

    with scripted_model(saying(OPENING, second, *WHOLE[2:])) as server:
        run(folder, server, code=1)
        [void] = stored(folder, "outcome:void fault:user meta.ended_by:user-fault")
        assert (void.success, void.total_reward) == (None, None)
        assert "walrus" not in json.dumps(sent_to(server, "agent"))
        is_broken = False
        rollbook(folder, "run", "--resume", 1, "--retry-errors")
    [won] = stored(folder, "run:1")
    assert won.success and won.meta["ended_by"] == "stop"
    assert len(sent_to(server, "agent")) == 4  # Its first reply was not paid for again.


def test_pitfall_2_a_user_who_leaves_before_asking_is_void_and_keeps_its_task(folder):
    void, _ = play(folder, "###STOP###", code=1)
    won, _ = play(folder, *WHOLE)
    assert (void.fault, void.success, void.scenario) == ("user", None, SCENARIO)
    assert void.task_key == won.task_key


@pytest.mark.parametrize(
    ("last", "ended_by", "success"),
    [("I cannot say. ###OUT-OF-SCOPE###", "out-of-scope", None), ("###TRANSFER###", "transfer", False)],
)
def test_pitfall_3_what_ended_it_is_stored_and_an_abort_is_no_normal_end(folder, last, ended_by, success):
    episode, _ = play(folder, OPENING, last, code=int(success is None))
    assert (episode.meta["ended_by"], episode.success) == (ended_by, success)


@pytest.mark.parametrize(
    "thoughtful",
    [
        completion("It is A17.", reasoning_content="No ###STOP### yet."),
        "<think>No ###STOP###</think>It is A17.",
    ],
)
def test_pitfall_4_a_marker_in_reasoning_ends_nothing(folder, thoughtful):
    episode, _ = play(folder, OPENING, thoughtful, *WHOLE[2:])
    assert episode.success and spoken(episode)[2] == ("user", "It is A17.")


def test_pitfall_5_a_solved_request_is_not_started_again(folder):
    episode, _ = play(folder, *WHOLE[:3], *WHOLE)
    assert (episode.state, episode.success) == ({"refunds": ["A17"]}, True)
    assert episode.meta["ended_by"] == "repeated-request"


def test_a_request_that_was_not_understood_may_be_repeated(folder):
    episode, _ = play(folder, OPENING, *WHOLE)
    assert episode.success and spoken(episode).count(("user", OPENING)) == 2


def test_pitfall_6_a_prompt_beside_a_scenario_is_the_only_opening(folder):
    write(folder, [TASK | {"prompt": "Money back, now.", "system": "Be kind."}])
    episode, server = play(folder, "never said", *WHOLE[1:])
    assert spoken(episode)[:3] == [
        ("system", "Be kind."),
        ("user", "Money back, now."),
        ("assistant", "What is your order number?"),
    ]
    assert episode.success and episode.messages[1].meta == {}
    assert "Be kind" not in json.dumps(sent_to(server, "user"))


def unrepeatable():
    numbers = count()
    turns = [lambda _, text=text: f"{text} ({next(numbers)})" for text in WHOLE[:3]]
    return [*turns, "###STOP###"]


def test_pitfall_7_verify_and_a_fork_replay_the_stored_turns(folder):
    with scripted_model(saying(*unrepeatable())) as server, Database(folder / "rollbook.db") as db:
        run(folder, server)
        [parent], asked = stored(folder), len(server.requests)
        assert "1 reproduced, 0 changed, 0 not replayed" in rollbook(folder, "verify").stdout
        with closing(fork(db, open_first(origins(db, parent)), parent, 1)) as game:
            assert len(server.requests) == asked
            game.act({"say": "Really A17?"})
            assert game.episode.final_observation == {"user": "Yes, please. (3)"}
    assert spoken(game.episode)[:3] == spoken(parent)[:3]
    told = [said["content"] for said in server.requests[-1]["messages"][2:]]
    assert told == [text for _, text in spoken(parent)[:3]] + ["Really A17?"]


def test_pitfall_7_a_resume_replays_the_stored_turns(folder):
    turns, refusals = unrepeatable(), [(401, {"error": {"message": "No."}})]
    third = turns[2]
    turns[2] = lambda request: refusals.pop() if refusals else third(request)
    with scripted_model(saying(*turns)) as server:
        run(folder, server, code=1)
        rollbook(folder, "run", "--resume", 1)
    [episode] = stored(folder)
    users = [text for role, text in spoken(episode) if role == "user"]
    assert users == [f"{text} ({number})" for number, text in enumerate(WHOLE[:3])]
    assert episode.success and len(sent_to(server, "agent")) == 4


def test_pitfall_7_a_repair_replays_the_stored_turns(folder):
    def idle(request):
        is_due = request["messages"][-1]["content"].startswith("Yes") and request["model"] == "agent"
        return "It is refunded." if is_due else agent(request)

    with scripted_model(saying(*unrepeatable(), answer=idle)) as server:
        run(folder, server)
        teacher = ("--policy", "llm:teacher", "--base-url", server.url)
        assert "user llm:user is called" in rollbook(folder, "repair", "run:1", *teacher, "--yes").stderr
    [lost], [repaired] = stored(folder, "run:1"), stored(folder, "branch:repair")
    assert not lost.success and repaired.success
    assert spoken(repaired)[:5] == spoken(lost)[:5]


def test_only_the_agents_turns_are_trained_on_and_the_scenario_is_in_no_row(folder):
    play(folder, *WHOLE)
    rollbook(folder, "export", "--where", "success:true", "--format", "prompt-completion", "-o", "rows.jsonl")
    text = (folder / "rows.jsonl").read_text()
    rows = [json.loads(line) for line in text.splitlines()]
    assert [[said["role"] for said in row["completion"]] for row in rows] == [["assistant"]] * 4
    assert "walrus" not in text and "STOP" not in text and "simulated" not in text


def test_an_archive_keeps_the_scenario_and_the_state(folder):
    before, _ = play(folder, *WHOLE)
    rollbook(folder, "export", "--format", "rollbook", "--where", "run:1", "-o", "all.jsonl")
    other = folder / "other"
    other.mkdir()
    rollbook(other, "import", folder / "all.jsonl")
    [after] = stored(other)
    kept = ("scenario", "state", "changes", "messages", "task_key", "reference")
    assert [getattr(after, name) for name in kept] == [getattr(before, name) for name in kept]


def test_with_no_scenario_the_user_alone_is_told_the_prompt(folder):
    write(folder, [{"question": SCENARIO, "persona": "Curt"}])
    with scripted_model(saying(OPENING, "###STOP###")) as server:
        run(folder, server, tools=())
    told = sent_to(server, "user")[0]["messages"][0]["content"]
    assert SCENARIO in told and "Curt" in told
    assert [request["messages"] for request in sent_to(server, "agent")] == [
        [{"role": "user", "content": OPENING}]
    ]


def test_at_the_turn_limit_what_was_done_is_graded(folder):
    episode, server = play(folder, *WHOLE[:3], "Thanks.", more=("--max-turns", 5))
    assert (episode.meta["ended_by"], episode.success) == ("max-turns", True)
    assert len(sent_to(server, "user")) == sum(role == "user" for role, _ in spoken(episode)) == 5


def test_a_user_at_its_own_url_is_not_sent_the_players_key(folder, monkeypatch):
    monkeypatch.setenv("AGENTS", "the-agents-key")
    with scripted_model(agent) as player, scripted_model(saying(*WHOLE)) as user:
        run(folder, player, "--api-key-env", "AGENTS", "--user-url", user.url)
    assert set(player.keys) == {"Bearer the-agents-key"}
    assert "the-agents-key" not in str(user.keys) and len(user.requests) == 4


@pytest.mark.parametrize(
    ("replies", "value", "is_doubtful"),
    [
        (["Which order?", "It costs 42 euros.", "You are welcome."], 1, False),
        (["It costs 42 euros.", "It ships in 3 days."], 1, True),
        (["It costs 42 euros.", "Sorry, it costs 43 euros."], 0, True),
        (["It costs 41 euros.", "Sorry, it costs 42 euros.", "Bye."], 1, False),
        (["It costs 41 euros.", "Bye."], 0, False),
    ],
)
def test_an_answer_counts_in_any_reply_unless_it_is_taken_back(folder, replies, value, is_doubtful):
    write(folder, [{"prompt": "What does it cost?", "scenario": SCENARIO, "answer": 42}])

    def answer(request):
        return replies[len(request["messages"]) // 2]

    with scripted_model(saying(*["Go on."] * len(replies), "###STOP###", answer=answer)) as server:
        run(folder, server, tools=())
    rollbook(folder, "grade", "run:1", "--grader", "number", "--score", "again")
    [episode] = stored(folder)
    assert episode.scores["number"] == episode.scores["again"]
    assert (episode.total_reward, bool(episode.scores["number"].doubt)) == (value, is_doubtful)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ((), "simulated user must open it. Add --user"),
        (("--user", "gpt"), "--user llm:MODEL"),
        (("--user", "llm:user"), "--base-url or --user-url"),
    ],
)
def test_a_run_that_has_no_user_to_ask_is_refused(folder, flags, said, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert said in rollbook(folder, "run", "tasks.jsonl", "--tools", "tools.py", *flags, code=1).stderr


def test_a_second_opinion_decides_only_what_the_state_cannot_show(folder):
    criteria = {"nl_assertions": ["The agent apologises."], "reward_basis": ["DB", "NL_ASSERTION"]}
    criteria["actions"] = [{"name": "refund", "arguments": {"order": "A17"}}]
    write(folder, [{"scenario": SCENARIO, "evaluation_criteria": criteria}])

    def answer(request):
        return '{"reason": "It never does.", "score": 0}' if request["model"] == "judge" else agent(request)

    with scripted_model(saying(*WHOLE, answer=answer)) as server:
        run(folder, server, "--second-opinion", "llm:judge")
    [episode], [asked] = stored(folder), sent_to(server, "judge")
    assert (episode.success, episode.scores["state"].first_opinion) == (False, 1)
    assert "The agent apologises." in json.dumps(asked) and "Decide only that point" in json.dumps(asked)


def test_a_stop_in_the_opening_ends_nothing(folder):
    episode, _ = play(folder, f"Customer: {OPENING} ###STOP###", *WHOLE[1:])
    assert episode.success and spoken(episode)[0] == ("user", OPENING)


def test_a_loss_is_doubtful_if_the_user_left_a_question_unanswered(folder):
    left, _ = play(folder, OPENING, "###STOP###")
    content, _ = play(folder, "Thanks for nothing.", "###STOP###")
    assert "did not answer" in left.scores["state"].doubt
    assert (content.success, content.scores["state"].doubt) == (False, None)


def test_a_comparison_says_that_the_users_differ(folder):
    with scripted_model(saying(*WHOLE)) as server:
        run(folder, server)
        run(folder, server)
        run(folder, server, "--user", "llm:other", "--max-turns", 1)
    assert "differs" not in rollbook(folder, "compare", "run:1", "run:2").stderr
    assert "llm:user in A, and llm:other in B" in rollbook(folder, "compare", "run:1", "run:3").stderr


def test_a_resume_can_name_the_users_key_and_is_told_to(folder, monkeypatch):
    monkeypatch.setenv("USERS", "the-users-key")
    with scripted_model(agent) as player, scripted_model((401, {"error": {}}), saying(*WHOLE)) as user:
        assert "--user-api-key-env" in run(folder, player, "--user-url", user.url, code=1).stderr
        rollbook(folder, "run", "--resume", 1, "--user-api-key-env", "USERS")
    assert user.keys[-1] == "Bearer the-users-key" and "the-users-key" not in str(player.keys)
    assert stored(folder)[0].success
