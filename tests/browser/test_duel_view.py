from playwright.sync_api import expect

from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.backend.envs.code_duel.env import CodeDuel
from rollbook.db.episodes.storing import add_episodes
from support.review_page import open_review
from support.tools import make_episode

PROBLEM = PROBLEMS["array/0"]
AWKWARD = 'def f(x):  # <b>bold</b>\n    """two\n\n    if lines"""\nprint("<img src=x>", 0x1F, \'\\\'#\')'


def store_duel(db, *actions):
    env = CodeDuel()
    first = env.reset(1, "array/0").observation
    results = [env.step(action) for action in actions]
    add_episodes(db, [make_episode(first, final_observation=results[-1].observation if results else None)])


def test_a_duel_shows_both_programs_as_text_and_the_first_failing_test(page, db):
    store_duel(db, {"code": PROBLEM.reference, "tests": ["1\n5\n"]}, {"code": AWKWARD})
    store_duel(db, {"code": PROBLEM.reference, "tests": ["nonsense"]})
    store_duel(db)

    open_review(page, episode=1)
    setter, solver = page.locator(".rb-duel-seat").all()
    assert setter.bounding_box()["y"] == solver.bounding_box()["y"]
    expect(solver.locator(".rb-py-keyword")).to_have_text(["def"])
    assert solver.locator(".rb-code-text").all_text_contents() == AWKWARD.split("\n")
    assert solver.locator(".rb-py-comment").all_text_contents() == ["# <b>bold</b>"]
    expect(setter.get_by_role("img", name="Test 10 (the setter's): passed")).to_be_visible()
    expect(page.locator(".rb-duel-failure")).to_contain_text("Actual<img src=x> 31 '#")

    open_review(page, episode=2)
    expect(page.locator(".rb-stage")).to_contain_text("Invalid. The setter's input 1 breaks the statement")

    open_review(page, episode=3)
    expect(page.locator(".rb-stage")).to_contain_text("Public test 2")
    expect(page.locator(".rb-code")).to_have_count(0)


def test_code_is_shown_and_keys_work_while_its_colours_are_on_their_way(page, db):
    for _ in range(2):
        store_duel(db, {"code": PROBLEM.reference, "tests": ["1\n5\n"]}, {"code": AWKWARD})
    held = []
    page.route("**/api/highlight*", lambda route: held.append(route))
    with page.expect_request("**/api/highlight*"):
        open_review(page, episode=2)
    solver = page.locator(".rb-duel-seat").last
    assert solver.locator(".rb-code-text").all_text_contents() == AWKWARD.split("\n")
    expect(page.locator(".rb-py-keyword")).to_have_count(0)
    with page.expect_response("**/api/judge*"):
        page.keyboard.press("g")
    page.unroute_all(behavior="ignoreErrors")
