from playwright.sync_api import expect

from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jsontext import as_text
from support.chats import answer, chat, user
from support.games import Line, Seedless, lost_hand, sessions
from support.hands import box, choose, go_to, paste, tab_to, type_in, type_with_tabs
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
    type_in(page, "URL", f"{url}\n")
    press(page, "Start game")


def test_built_in_games_are_played_by_key_and_code_box(page, db):
    page.add_init_script("localStorage['rollbook-reviewer'] = '<i>ada</i>'")
    page.goto("/play?env=blackjack")
    expect(page.get_by_role("img", name="Hidden card")).to_be_visible()
    page.keyboard.press("1")
    hand = stored(page, db)
    assert (hand.policy, hand.steps[0].action) == ("human:<i>ada</i>", {"action": "Stick"})

    page.goto("/play?env=code-duel")
    task = page.locator(".rb-duel .rb-dim").first.inner_text().split("·")[1].strip()
    page.locator(".rb-code-box").click()
    paste(page, PROBLEMS[task].reference)
    page.keyboard.type("\n# typedd")
    page.keyboard.press("Backspace")
    page.keyboard.press("Control+Enter")
    duel = stored(page, db)
    assert duel.success
    assert duel.steps[0].action == {"code": PROBLEMS[task].reference + "\n# typed"}
    assert [e.policy for e in find_episodes(db, f"match:{duel.match}")] == [duel.policy, "sharp"]


def test_a_refusal_is_shown_and_a_closed_tab_asks_frees_the_slot_and_loses_no_move(new_page, db):
    with serve_ours(Line, max_sessions=1) as url:
        start_at(page := new_page(), url)
        type_in(page, "x", "0")
        press(page, "Call")
        expect(page.locator(".rb-banner.rb-error")).to_contain_text("Move <b>forwards</b>.")
        type_in(page, "x", "3")
        press(page, "Call")
        expect(page.locator(".rb-stage")).to_contain_text("at 3")
        assert sessions(url) == 1
        type_in(page, "x", "4")
        page.once("dialog", lambda asking: asking.accept())
        with page.expect_event("dialog"):
            page.close(run_before_unload=True)
        wait_until(lambda: sessions(url) == 0)

        page = new_page()
        page.goto("/play?env=A+server's+URL")
        type_in(page, "URL", f"{url}\n")
        press(page, "Go on with episode 1")
        expect(page.locator(".rb-stage")).to_contain_text("at 3")
        page.locator(".rb").get_by_role("button", name="Discard", exact=True).click()
        press(page, "Discard the game")
        expect(page.get_by_role("button", name="Start game")).to_be_visible()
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
        type_in(page, "Endpoint", model.url)
        type_in(page, "Model", "tiny")
        press(page, "Let it go on")
        assert stored(page, db).meta["continued_by"] == {"llm:tiny": [1, 2]}
    with serve_ours(Seedless) as url:
        play(db, url, episodes=1)
        page.goto("/play?episode=4&step=1")
        press(page, "Replay and fork")
        expect(page.locator(".rb-banner.rb-error")).to_contain_text("does not reproduce episode 4")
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
        type_in(page, "content", "6")
        press(page, "Save the copy")
        copy = stored(page, db)
        assert (copy.parent, copy.meta, copy.messages[-1].content) == (parent, {"edited": True}, "6")
    page.goto("/play?episode=1&step=9")
    expect(page.get_by_text("Choose a step from 1 to 2")).to_be_visible()


def test_a_code_review_is_played_by_keyboard_alone(page, db):
    page.goto("/play?env=code-review&seed=3")
    tab_to(page, box(page, "line"))
    type_with_tabs(page, "2", "s", "It is off by onee")
    page.keyboard.press("Backspace")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Step 2", exact=True)).to_be_visible()

    type_with_tabs(page, "submit_p", "")
    page.keyboard.press("Control+End")
    type_with_tabs(page, "def added():\n", "return 1\n")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Step 3", exact=True)).to_be_visible()
    page.keyboard.type("submit_p")
    assert box(page, "patched_code").input_value().endswith("return 1\n")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Control+Enter")

    review = stored(page, db)
    assert [step.action for step in review.steps] == [
        {
            "operation": "submit_findings",
            "findings": [{"line": 2, "category": "security", "rationale": "It is off by one"}],
        },
        {
            "operation": "submit_patch",
            "patched_code": review.steps[0].observation["code"] + "def added():\n    return 1\n",
        },
        {"operation": "finalize"},
    ]
    assert review.status == "finished"


def test_a_code_review_shows_one_operations_fields_and_a_patch_starts_from_the_code(page):
    page.goto("/play?env=code-review")
    page.get_by_label("operation").select_option(label="submit_patch")
    expect(page.get_by_role("button", name="Add to findings")).to_have_count(0)
    last_line = page.locator(".rb-code-text").last.inner_text()
    assert box(page, "patched_code").input_value().rstrip().endswith(last_line)


def test_a_game_and_its_draft_survive_another_page_and_a_reload(page, db):
    page.goto("/play?env=code-review")
    page.get_by_label("operation").select_option(label="request_hint")
    page.locator(".rb").get_by_role("button", name="Send").first.click()
    expect(step := page.get_by_text("Step 2", exact=True)).to_be_visible()
    go_to(page, "Export")
    expect(box(page, "Filter")).to_be_visible()
    page.go_back()
    expect(step).to_be_visible()

    type_in(page, "rationale", "Half a thought")
    press(page, "Add to findings")
    page.keyboard.type("7")
    page.reload()
    expect(box(page, "rationale").first).to_have_value("Half a thought")
    expect(box(page, "line").last).to_have_value("7")

    choose(page, "Example", "blackjack")
    expect(page.get_by_text("This tab has an unfinished game: code-review.")).to_be_visible()
    press(page, "Go on with it")
    expect(box(page, "rationale").first).to_have_value("Half a thought")
    press(page, "End and save")
    assert [step.action for step in stored(page, db).steps] == [{"operation": "request_hint"}]


def test_a_request_that_is_cut_short_does_not_give_up_the_open_game(page):
    page.goto("/play?env=code-review")
    page.get_by_label("operation").select_option(label="request_hint")
    page.locator(".rb").get_by_role("button", name="Send").first.click()
    expect(page.get_by_text("Step 2", exact=True)).to_be_visible()
    page.route("**/api/play/*", lambda route: route.abort())
    page.reload()
    expect(page.locator(".rb-banner.rb-error")).to_contain_text("The dashboard does not answer")
    page.unroute("**/api/play/*")
    press(page, "Try again")
    expect(page.get_by_text("Step 2", exact=True)).to_be_visible()


def test_start_takes_a_seed_that_is_typed_but_not_entered(page):
    with serve_ours(Walk) as url:
        page.goto("/play?env=A+server's+URL")
        type_in(page, "URL", f"{url}\n")
        expect(page.get_by_role("button", name="Start game")).to_be_visible()
        type_in(page, "Seed", "41")
        press(page, "Start game")
        expect(page.locator(".rb-play-body")).to_contain_text("seed 41")
        go_to(page, "Export")
        wait_until(lambda: page.wait_for_timeout(50) or sessions(url) == 0)


def test_a_typed_action_is_stored_digit_for_digit(page, db):
    typed = '{"move": "left", "9": 1.0, "2": 1790123456789012345}'
    with serve_ours(Walk) as url:
        start_at(page, url)
        page.get_by_text("Write the action as JSON").click()
        type_in(page, "Action", typed)
        press(page, "Send JSON")
        expect(page.get_by_text("Step 2", exact=True)).to_be_visible()
        press(page, "End and save")
        assert as_text(stored(page, db).steps[0].action) == typed


def test_editing_a_messages_text_leaves_its_call_as_it_was_and_is_kept_as_a_draft(page, db):
    given = {"order": 1790123456789012345, "9": 1.0, "2": "a\r\nb"}
    imported = chat(user("Go."), answer("Looking.", ("look", given), reasoning="One.\r\nTwo."))
    imported.steps[0].observation = None
    add_episodes(db, [imported])
    page.goto("/play?episode=1&step=1")
    type_in(page, "content", "")
    page.keyboard.insert_text("One moment.")
    press(page, "Save the copy")
    edited = stored(page, db).messages[-1]
    assert (as_text(edited.tool_calls[0].arguments), edited.reasoning) == (as_text(given), "One.\r\nTwo.")

    page.reload()
    type_in(page, "content", "Unfinished")
    page.reload()
    expect(box(page, "content")).to_have_value("Unfinished")


def test_a_move_after_typing_another_seed_is_not_stored_unseen(page, db):
    page.goto("/play?env=blackjack&seed=1")
    expect(page.locator(".rb-play-body")).to_contain_text("seed 1")
    type_in(page, "Seed", "42")
    press(page, "Stick")
    expect(page.locator(".rb-play-body")).to_contain_text("seed 42")
    press(page, "Stick")
    assert (stored(page, db).seed, count_episodes(db)) == (42, 1)
