import pytest
from playwright.sync_api import expect

from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.leases import Lease
from rollbook.db.jobs.runs import create_run, get_run
from support.tools import make_episode, play


@pytest.fixture(autouse=True)
def _payers(monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "payer", "support.payers:Payer")
    monkeypatch.setitem(ENVIRONMENTS.built_in, "toss", "support.payers:Toss")


def assert_level_with_a_scale(page, chart):
    line = page.locator(f".st-key-{chart} .js-line").last
    expect(line).to_be_attached()
    assert line.evaluate("path => path.getBBox().height") < 1
    ticks = page.locator(f".st-key-{chart} .ytick").all_text_contents()
    assert len(set(ticks)) >= 2
    assert max(map(len, ticks)) <= len("-0.075")


def test_equal_returns_draw_a_level_curve_with_a_scale(page, db):
    # The second is -0.05 too, but for the rounding of its sum.
    play(db, "payer", episodes=5, reset={"pay": [[-0.05], [0.1, -0.15]]})
    page.goto("/run?run=1")
    assert_level_with_a_scale(page, "curve")

    run_id = create_run(db, kind="record", env="toy", policy="script", plan={}, total=0)
    returns = enumerate([-0.05, 0.1 - 0.15] * 3)
    add_episodes(
        db, [make_episode({}, reward=r, run=run_id, run_index=n, train_step=n + 1) for n, r in returns]
    )
    Lease(db, run_id).release("finished")
    page.goto(f"/run?run={run_id}")
    assert_level_with_a_scale(page, f"learning-{run_id}")


def test_the_largest_returns_are_drawn_on_every_page(page, db):
    for name, pay in (("wild", [[1.7e308], [1.7e308], [-1.7e308]]), ("tame", [[1], [0]])):
        play(db, "payer", policy_name=name, episodes=6, reset={"pay": pay})
    mean = "+5.667e+307 ± 1.841e+308 (n = 6)"
    page.goto("/")
    expect(page.locator(".st-key-means-0 .textpoint").filter(has_text=mean)).to_be_in_viewport()
    expect(page.locator(".st-key-means-0 .xtick").last).to_contain_text("e+308")
    page.goto("/run?run=1")
    expect(page.locator(".st-key-curve .ytick").last).to_contain_text("e+308")
    # Only runs with the same reset arguments are rated against each other.
    play(db, "payer", policy_name="twin", episodes=6, reset=get_run(db, 1).plan["reset"])
    page.goto("/ratings")
    expect(page.get_by_role("cell", name=mean)).to_have_count(2)


def test_overview_flags_the_hands_that_were_cut_off(page, db):
    play(db, policy="stick-17", episodes=30, max_steps=1)
    cut_off = count_episodes(db, "status:truncated")
    page.goto("/")
    expect(page.get_by_text(f"(n = 30, {cut_off} cut off)")).to_be_visible()
    assert cut_off > 0


def test_a_runs_card_names_a_bad_reward(page, db):
    play(db, "payer", episodes=4, reset={"pay": [[1], ["nan"]]})
    page.goto("/run?run=1")
    expect(page.get_by_text("2 episodes ended in error: The environment gave the reward nan")).to_be_visible()


def test_the_leaderboard_of_a_two_player_game_has_a_seat_column(page, db):
    play(db, "toss", policy_name="second", episodes=5)
    page.goto("/ratings")
    expect(page.get_by_role("columnheader", name="Seat")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="second").first).to_contain_text("tails")
