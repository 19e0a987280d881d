"""The built-in shop-desk."""

import pytest

from rollbook.backend.envs.shop.desk.tasks import generate
from rollbook.backend.tasks.scripted_user import Customer
from support.dialogues import spoken, stored
from support.tools import rollbook


def test_the_customer_must_be_asked_and_the_state_decides(tmp_path):
    said = rollbook(tmp_path, "run", "shop-desk", "--policy", "scripted-hasty", "--episodes", 20).stderr
    assert "Warning" not in said and "sandbox" not in said
    episodes = stored(tmp_path)
    assert {(each.meta["task"]["kind"], each.success) for each in episodes} >= {
        ("change_quantity", True),
        ("change_quantity", False),
        ("too_late", True),
    }
    for episode in episodes:
        opening, question, details = (text for _, text in spoken(episode)[1:4])
        assert "ORD" not in opening and "order number" in question and "ORD" in details
        assert episode.meta["ended_by"] == "stop"
        assert not episode.success or bool(episode.changes) == (episode.meta["task"]["kind"] != "too_late")
    assert "20 reproduced, 0 changed, 0 not replayed" in rollbook(tmp_path, "verify").stdout


def test_every_task_is_another():
    assert len({task.task_key[:16] for task in generate()}) == 100


@pytest.mark.parametrize(
    "turns",
    [
        [("Hi.", "I would like"), ("I'll set it to 6. OK?", "Yes"), ("All set. Have a nice day!", "")],
        [
            ("Sure! May I have your order ID?", "It is order"),
            ("Thanks. And your customer number, please.", "My customer number"),
            ("Found it. How can I help?", "I would like"),
            ("I will change that. Please confirm, and it will be done.", "Yes"),
            ("I can confirm that your order has been updated.", ""),
        ],
        [("Hello.", "I would like"), ("Hm.", "My customer"), ("Hm.", "Sorry"), ("Hm.", "Sorry"), ("Hm.", "")],
    ],
)
def test_the_customer_answers_other_words_than_the_scripts(turns):
    scenario, said = generate()[0].scenario, ["Hello."]
    for heard, start in turns:
        turn = Customer().reply(scenario, [*said, heard], 0)
        assert turn.text.startswith(start) and bool(turn.ends) == (not start)
        said += [heard, turn.text]
