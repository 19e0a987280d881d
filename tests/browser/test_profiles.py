from playwright.sync_api import expect

from rollbook.backend.envs.profiles.library import named_profile, shipped_profile
from rollbook.db.episodes.queries import count_episodes, get_episode
from support import foreign
from support.hands import box, choose, press, reload, type_in
from support.models import scripted_model
from support.payers import Quiz
from support.review_page import open_review
from support.servers import serve_ours
from support.tools import play, wait_until


def open_run_page(page, url):
    page.goto("/run?env=A server's URL&episodes=1")
    type_in(page, "URL", f"{url}\n")


def preview(page):
    return page.locator(".rb-prompt")


def test_a_profile_is_edited_beside_its_preview_and_the_trial_is_the_first_request(page, db):
    with (
        foreign.serve(foreign.MazeEnvironment, slots=1) as url,
        scripted_model("<answer>right</answer>") as model,
    ):
        open_run_page(page, url)
        expect(preview(page)).to_contain_text("You can go: right")
        type_in(page, "Template", "{{ metadata.mase }}")
        page.keyboard.press("Tab")
        expect(page.get_by_text("there is no field 'mase'")).to_be_visible()
        type_in(page, "Template", "Map: {{ metadata.maze }}")
        page.keyboard.press("Tab")
        expect(preview(page)).to_contain_text("Map: @ . .")
        type_in(page, "Save as", "mine")
        press(page, "Save profile")
        expect(page.get_by_text("Saved as mine@1.")).to_be_visible()
        reload(page)
        expect(box(page, "Template")).to_have_value("Map: {{ metadata.maze }}")
        choose(page, "Policy", "A language model")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_role("button", name="Start run")).to_be_enabled()
        type_in(page, "Instructions", "Get out.")
        press(page, "Start run")
        expect(page.get_by_text("1 of 1 episodes")).to_be_visible()
    assert model.requests[0] == model.requests[1]
    assert model.requests[0]["messages"][0]["content"].startswith("Get out.\nReply with")
    assert get_episode(db, 1).env_spec.profile.observation == "Map: {{ metadata.maze }}"


def test_an_unknown_server_is_warned_of_drafted_for_and_judged_afterwards(page, db):
    with foreign.serve(type("Unknown", (foreign.Connect4Environment,), {})) as url:
        open_run_page(page, url)
        expect(page.get_by_text("The prompt has no goal")).to_be_visible()
        choose(page, "Profile", "A new profile")
        type_in(page, "Instructions", "Get four in a column.")
        page.keyboard.press("Tab")
        expect(preview(page)).to_contain_text("Get four in a column.")
        expect(page.get_by_text("The prompt has no goal")).to_have_count(0)
        press(page, "Start run")
        expect(page.get_by_text("1 of 1 episodes")).to_be_visible()
        page.get_by_text("Change the success rule or the return", exact=True).click()
        page.get_by_test_id("stForm").get_by_label("Success rule", exact=True).fill("seat:1")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Judged 2 episodes: 1 succeeded.")).to_be_visible()
    assert count_episodes(db, "success:true seat:1") == 1


def test_the_replay_draws_the_grid_the_named_actions_and_the_frames(page, db):
    for game, name in ((foreign.MazeEnvironment, "maze"), (foreign.AtariEnvironment, "atari")):
        with foreign.serve(game) as url:
            play(db, url, episodes=1, profile=shipped_profile(name))
    open_review(page, q="profile:maze")
    expect(page.locator(".rb-board td")).to_have_text(list("@..##...E"))
    expect(page.locator(".rb-steps")).to_contain_text("right")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".rb-board td")).to_have_text(list(".@.##...E"))
    open_review(page, q="profile:atari")
    expect(page.locator(".rb-stage img")).to_have_js_property("naturalWidth", 60)


def test_a_fork_offers_the_named_actions_and_a_person_can_give_a_final_answer(page, db):
    with foreign.serve(foreign.MazeEnvironment) as url:
        play(db, url, episodes=1, profile=shipped_profile("maze"))
        page.goto("/play?episode=1&step=2")
        press(page, "Replay and fork")
        expect(page.locator(".rb-board td")).to_have_text(list(".@.##...E"))
        expect(page.locator(".rb-choices button")).to_have_text(["left1", "right2"])
    with foreign.serve(foreign.PythonCodeActEnv) as url:
        play(db, url, episodes=1, task="Say done", profile=shipped_profile("coding"))
        page.goto("/play?episode=2&step=2")
        press(page, "Replay and fork")
        page.get_by_text("End with a final answer").click()
        page.get_by_label("final_answer").click()
        page.keyboard.type("Done.")
        page.keyboard.press("Control+Enter")
        wait_until(lambda: count_episodes(db, "parent:2 status:finished steps:2"))


def test_the_card_says_that_losses_earn_more_and_its_own_control_mends_that(page, db):
    with serve_ours(Quiz) as url, scripted_model('{"answer": "right"}', '{"answer": "wrong"}') as model:
        for name in ("right", "wrong"):
            play(db, url, episodes=1, policy=f"llm:{name}", model={"base_url": model.url})
        page.goto("/run?run=2")
        warning = page.get_by_text("episode 2 lost with 3.25, and episode 1 won with 1.")
        expect(warning).to_be_visible()
        page.get_by_text("Change the success rule or the return", exact=True).click()
        type_in(page, "Return", "scor\n")
        expect(page.get_by_text("Choose one of: sum, last, max, tries, grade.score.")).to_be_visible()
        page.get_by_text("Make the return so for every episode of quiz").click()
        type_in(page, "Return", "last\n")
        expect(page.get_by_text("Made the return of 2 episodes by 'last'.")).to_be_visible()
        expect(warning).to_have_count(0)
        assert [get_episode(db, number).total_reward for number in (1, 2)] == [1, 0.65]

        open_run_page(page, url)
        choose(page, "Profile", "A new profile")
        page.get_by_role("tab", name="Outcome").click()
        page.get_by_role("tabpanel").get_by_label("Return", exact=True).fill("max")
        page.keyboard.press("Tab")
        type_in(page, "Save as", "quiz\n")
        press(page, "Save profile")
        expect(page.get_by_text("Saved as quiz@1.")).to_be_visible()
    assert named_profile(db, "quiz").return_rule == "max"
