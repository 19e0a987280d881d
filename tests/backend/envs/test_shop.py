from collections import Counter
from functools import cache
from typing import NamedTuple

import pytest

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.envs.shop.policies import Careful, Confused, Hasty, Scripted, Skill, reply
from rollbook.backend.envs.shop.questions import WORDINGS, read_question
from rollbook.backend.envs.shop.tasks import generate
from rollbook.backend.tools.functions import Toolbox
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest
from rollbook.db.library.tasks import Task
from rollbook.db.records import EnvSpec, Json, Message, TaskSpec, ToolCall

BOX = Toolbox("rollbook.backend.envs.shop.tools")
SPEC = EnvSpec(name="shop", tools=BOX.tools, task_set=TaskSpec(key="x"))
TASKS = generate()
STEP_LIMIT = 20


class Flawless(Scripted):
    skill = Skill()


class Played(NamedTuple):
    actions: list[Json]
    observations: list[Json]
    """The one before each action."""
    messages: list[Message]
    won: bool

    @property
    def answered(self) -> bool:
        return "final_answer" in self.actions[-1]

    @property
    def had_error(self) -> bool:
        return any("error" in seen for seen in self.observations)


def play(policy, task, seed=0, prefix=(), observation=None) -> Played:
    player = policy.start(SPEC, seed)
    player.resume(prefix)
    observation = observation or {"task": task.prompt}
    actions, observations, messages = [], [], list(prefix)
    for _ in range(STEP_LIMIT - sum(said.role == "assistant" for said in prefix)):
        action, said = player.turn(observation)
        actions.append(action)
        observations.append(observation)
        messages += said
        if "final_answer" in action:
            won = action["final_answer"].endswith(f" {task.reference}.")
            return Played(actions, observations, messages, won)
        observation = BOX.call(action["tool_name"], action["arguments"])
    return Played(actions, observations, messages, False)


@cache
def batch(policy_class) -> list[Played]:
    return [play(policy_class(), task, seed=task.number) for task in TASKS]


def after_call(policy, task, tool, arguments) -> Played:
    prefix = [
        Message(role="user", content=task.prompt),
        Message(role="assistant", tool_calls=[ToolCall(id="theirs", name=tool, arguments=arguments)]),
    ]
    return play(policy, task, prefix=prefix, observation=BOX.call(tool, arguments))


def test_tasks_never_change():
    assert digest([[task.id, task.prompt, task.reference] for task in TASKS]) == "23121344d5fb2e5e"


def test_a_larger_set_starts_with_the_smaller_and_asks_nothing_twice():
    tasks = generate(3000)
    assert tasks[:200] == TASKS
    assert (
        len({str(read_question(task.prompt)) for task in tasks}) == len({task.id for task in tasks}) == 3000
    )


def test_kinds_are_even_and_no_constant_answer_does_well():
    assert Counter(task.columns["kind"] for task in TASKS) == dict.fromkeys(WORDINGS, 40)
    assert max(Counter(task.reference for task in TASKS).values()) <= 6


@pytest.mark.parametrize("count", [0, 100_000])
def test_a_count_out_of_range_names_the_range(count):
    with pytest.raises(RollbookError, match=r"Ask for 1 to \d"):
        generate(count)


def test_a_flawless_agent_gets_every_reference_in_three_to_seven_calls():
    played = batch(Flawless)
    assert all(each.won and not each.had_error for each in played)
    assert {len(each.actions) - 1 for each in played} == {3, 4, 5, 6, 7}


@pytest.mark.parametrize(("policy", "rate"), [(Careful, 0.9), (Hasty, 0.6), (Confused, 0.35)])
def test_success_follows_skill(policy, rate):
    assert sum(each.won for each in batch(policy)) / len(TASKS) == pytest.approx(rate, abs=0.08)
    assert policy.spec.settings == {"scripted": True}


@pytest.mark.parametrize("policy", [Careful, Hasty, Confused])
def test_agents_recover_from_bad_calls_repeat_themselves_and_answer_wrongly(policy):
    played = batch(policy)
    assert any(each.had_error and each.won for each in played)
    assert any(each.won and each.actions[0] == each.actions[1] for each in played)
    assert any(each.answered and not each.won for each in played)
    assert all(said.content for each in played for said in each.messages)


def test_a_confused_agent_sometimes_loops_until_the_step_limit():
    stopped = [each for each in batch(Confused) if not each.answered]
    assert sum(each.actions[-10:] == [each.actions[-1]] * 10 for each in stopped) > 10


@pytest.mark.parametrize("skill", [Skill(slip=1), Skill(typo=1)])
def test_every_fault_is_a_real_one(skill):
    policy = Scripted()
    policy.skill = skill
    for task in TASKS[:50]:
        played = play(policy, task, seed=task.number)
        assert not played.won
        assert all(("error" in seen) == bool(skill.typo) for seen in played.observations[1:])


def test_resuming_from_any_step_gives_the_same_continuation():
    for task, whole in zip(TASKS[:15], batch(Confused), strict=False):
        turns = [at for at, said in enumerate(whole.messages) if said.role == "assistant"]
        for step, at in enumerate(turns[:-1], 1):
            rest = play(Confused(), task, task.number, whole.messages[: at + 1], whole.observations[step])
            assert rest.messages == whole.messages


def test_the_wrong_calculation_is_the_step_that_loses_the_episode():
    task, lost = next(pair for pair in zip(TASKS, batch(Hasty), strict=True) if not pair[1].won)
    step = next(at for at, action in enumerate(lost.actions) if action.get("tool_name") == "calculate")
    assert play(Flawless(), task, 0, lost.messages[: 2 * step], lost.observations[step]).won
    assert not play(Flawless(), task, 0, lost.messages[: 2 * step + 2], lost.observations[step + 1]).won


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("calculate", {"expression": "2 + 2"}), ("get_supplier", {"supplier_id": "SUP-11"}), ("get_order", {})],
)
def test_an_agent_goes_on_after_someone_elses_call(tool, arguments):
    assert all(after_call(Flawless(), task, tool, arguments).won for task in TASKS[:5])


def test_a_lookup_that_someone_else_made_is_not_made_again():
    whole = batch(Flawless)[0]
    first = whole.actions[0]
    assert (
        after_call(Flawless(), TASKS[0], first["tool_name"], first["arguments"]).actions == whole.actions[1:]
    )


def test_an_agent_gives_up_on_a_record_that_does_not_exist():
    task = Task(number=0, id="x", prompt="How many kilograms does order ORD-9 weigh?", reference="1")
    assert play(Flawless(), task).actions[2:] == [
        {"final_answer": "I cannot answer, because get_order keeps failing."}
    ]


def test_other_tasks_and_environments_cannot_be_played():
    with pytest.raises(CannotPlay, match="not a shop task"):
        reply(Skill(), 0, [Message(role="user", content="What is 2 + 2?")])
    with pytest.raises(CannotPlay, match="does not have the shop's tools"):
        Careful().start(EnvSpec(name="blackjack"), 0)


def test_an_unknown_id_is_told_the_form_of_a_right_one():
    error = BOX.call("get_product", {"product_id": "101"})["error"]
    assert error == "There is no product '101'. Check the id: it has the form SKU-101."


@pytest.mark.parametrize(
    ("expression", "result"), [("0.1 + 0.2", 0.3), (" -(3 - 5) * 6 / 4", 3), ("1 - 1", 0)]
)
def test_calculations_are_exact(expression, result):
    assert BOX.call("calculate", {"expression": expression})["result"] == result


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("9 ** 9 ** 9", "Use only numbers"),
        ("abs(1)", "Use only numbers"),
        ("'a' * 3", "Use only numbers"),
        ("True + 1", "Use only numbers"),
        ("3 +", "Cannot read"),
        ("1e999", "Cannot read"),
        ("1 / 0", "divides by zero"),
        ("1e14 * 1e14", "too large"),
        ("1 + " * 60 + "1", "in parts"),
    ],
)
def test_the_calculator_takes_only_bounded_arithmetic(expression, reason):
    assert reason in BOX.call("calculate", {"expression": expression})["error"]
