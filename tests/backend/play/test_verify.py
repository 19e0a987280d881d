from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.play.verify import verify
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Step
from support.servers import dead_url, serve_ours
from support.tools import make_episode, play, rollbook


class Stingy(Blackjack):
    def _finish(self, reward, dealer_hand):
        result = super()._finish(reward, dealer_hand)
        result.reward = min(reward, 0.5)
        return result


class Reworded(Blackjack):
    def _observe(self):
        return super()._observe() | {"text": "Cards."}


def test_the_command_lists_what_changed_and_fails(db):
    play(db, episodes=20)
    assert (
        rollbook(db.path.parent, "verify", "-label:bad").stdout
        == "20 reproduced, 0 changed, 0 not replayed.\n"
    )
    with serve_ours(Stingy) as url:
        *lines, _ = rollbook(db.path.parent, "verify", "--url", url, code=1).stdout.splitlines()
    assert [line.split(":")[0] for line in lines] == [
        f"Episode {e.id}" for e in find_episodes(db, "return>0")
    ]
    assert "1.0 then, and 0.5 now" in lines[0]
    with dead_url() as url:
        assert (
            "Could not replay 20 episodes" in rollbook(db.path.parent, "verify", "--url", url, code=1).stdout
        )


def test_new_wording_is_noted_but_is_no_change(db):
    play(db, episodes=5)
    with serve_ours(Reworded) as url:
        found = verify(db, url=url)
    assert (found.reproduced, found.reworded, found.changed) == (5, 5, {})


def test_what_cannot_be_replayed_is_counted_by_reason(db):
    unseeded = make_episode(
        env="blackjack", steps=[Step(observation={}, action={"action": "Stick"}, reward=7)]
    )
    add_episodes(db, [make_episode({}), make_episode({}), make_episode(None), unseeded])
    found = verify(db)
    assert found.skipped.total() == count_episodes(db) and not found.changed
    assert {reason.split(",")[0]: count for reason, count in found.skipped.items()} == {
        "toy: Its environment is not built in": 2,
        "a chat with no environment": 1,
        "played without a seed": 1,
    }


def test_one_seat_of_a_duel_is_checked_with_the_other(db):
    play(db, "code-duel", episodes=1, policy="wrong", opponent="reference")
    seats = [
        e.model_copy(update={"run": None, "run_index": None, "match": 'a "copy"'}) for e in find_episodes(db)
    ]
    seats[0].steps[0].reward = seats[0].total_reward = 42
    setter, _ = add_episodes(db, seats)
    found = verify(db, "seat:setter")
    assert (found.reproduced, list(found.changed)) == (1, [setter])
