from playwright.sync_api import expect

from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.db.episodes import add_episodes
from rollbook.db.queries import count_episodes, find_episodes, get_episode
from support.chats import answer, chat, user
from support.games import Line, Seedless, lost_hand, sessions
from support.models import scripted_model
from support.review_page import download
from support.servers import serve_ours
from support.tools import play, read_jsonl, wait_until
from support.toys import Walk


def press(page, name):
    page.locator(".rb").get_by_role("button", name=name).click()


def stored(page, db):
    expect(page.locator(".rb-stored")).to_be_visible()
    return get_episode(db, int(page.locator(".rb-stored b").inner_text().split()[3].rstrip(".")))


def start_at(page, url):
    page.goto("/play?env=A+server's+URL")
    page.get_by_role("textbox", name="URL").fill(url)
    page.keyboard.press("Enter")
    press(page, "Start game")


def test_built_in_games_are_played_by_key_form_and_code_box(page, db):
    page.add_init_script("localStorage['rollbook-reviewer'] = '<i>ada</i>'")
    page.goto("/play")
    expect(page.get_by_role("img", name="Hidden card")).to_be_visible()
    page.keyboard.press("1")
    hand = stored(page, db)
    assert (hand.policy, hand.steps[0].action) == ("human:<i>ada</i>", {"action": "Stick"})

    page.goto("/play?env=code-review")
    press(page, "Add to findings")
    page.get_by_label("line", exact=True).fill("2")
    page.get_by_label("rationale").fill("It is off by one.")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Step 2", exact=True)).to_be_visible()
    press(page, "End and save")
    review = stored(page, db)
    assert review.status == "truncated"
    assert review.steps[0].action["findings"] == [
        {"line": 2, "category": "bug", "rationale": "It is off by one."}
    ]

    page.goto("/play?env=code-duel")
    task = page.locator(".rb-duel .rb-dim").first.inner_text().split("·")[1].strip()
    page.locator(".rb-code-box").fill(PROBLEMS[task].reference)
    page.keyboard.press("Control+Enter")
    duel = stored(page, db)
    assert duel.success
    assert [e.policy for e in find_episodes(db, f"match:{duel.match}")] == [duel.policy, "sharp"]


def test_a_refusal_is_shown_and_a_closed_tab_frees_the_slot(new_page, db):
    with serve_ours(Line, max_sessions=1) as url:
        start_at(page := new_page(), url)
        page.get_by_label("x", exact=True).fill("0")
        press(page, "Call")
        expect(page.locator(".rb-banner")).to_contain_text("Move <b>forwards</b>.")
        page.get_by_label("x", exact=True).fill("3")
        press(page, "Call")
        expect(page.locator(".rb-stage")).to_contain_text("at 3")
        assert sessions(url) == 1
        page.close(run_before_unload=True)
        wait_until(lambda: sessions(url) == 0)
    assert count_episodes(db) == 0


def test_a_lost_hand_is_forked_and_downloaded_as_a_pair(page, db):
    parent = lost_hand(db)
    page.goto(f"/play?episode={parent.id}&step={len(parent.steps)}")
    press(page, "Stick")
    assert stored(page, db).parent == parent.id
    page.get_by_role("link", name="Export the DPO pair").click()
    expect(page.get_by_text("Rejected").first).to_be_visible()
    [row] = read_jsonl(download(page))
    assert [row[side][0]["content"] for side in ("chosen", "rejected")] == [
        "<answer>Stick</answer>",
        "<answer>Hit</answer>",
    ]
    assert row["prompt"][-1]["content"] == parent.steps[-1].observation["text"]


def test_a_fork_goes_on_with_a_policy_or_a_model_unless_seeds_are_ignored(page, db):
    with serve_ours(Walk) as url, scripted_model("<answer>left</answer>") as model:
        play(db, url, episodes=1)
        other = "left" if get_episode(db, 1).steps[0].action["move"] == "right" else "right"
        page.goto("/play?episode=1&step=1")
        press(page, "Replay and fork")
        press(page, other)
        press(page, "Let it go on")
        assert stored(page, db).meta["continued_by"] == {"random": [1, 2]}
        press(page, "Fork again")
        press(page, other)
        page.get_by_label("Policy").select_option(label="A language model")
        page.get_by_label("Endpoint").fill(model.url)
        page.get_by_label("Model", exact=True).fill("tiny")
        press(page, "Let it go on")
        assert stored(page, db).meta["continued_by"] == {"llm:tiny": [1, 2]}
    with serve_ours(Seedless) as url:
        play(db, url, episodes=1)
        page.goto("/play?episode=4&step=1")
        press(page, "Replay and fork")
        expect(page.locator(".rb-banner")).to_contain_text("does not reproduce episode 4")
        wait_until(lambda: sessions(url) == 0)
    assert count_episodes(db) == 4


def test_without_an_environment_the_message_is_edited(page, db):
    unreachable = chat(
        user("<script>3+3?</script>"), answer("7"), user("Sure?"), answer("Yes"), instance="sums"
    )
    imported = unreachable.model_copy(deep=True)
    for step in imported.steps:
        step.observation = None
    for parent in add_episodes(db, [unreachable, imported]):
        page.goto(f"/play?episode={parent}&step=1")
        expect(page.locator(".rb-chat")).to_contain_text("<script>3+3?</script>")
        page.get_by_label("content").fill("6")
        press(page, "Save the copy")
        copy = stored(page, db)
        assert (copy.parent, copy.meta, copy.messages[-1].content) == (parent, {"edited": True}, "6")
    page.goto("/play?episode=1&step=9")
    expect(page.get_by_text("Choose a step from 1 to 2")).to_be_visible()
