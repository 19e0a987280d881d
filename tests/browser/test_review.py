import random
import re

from playwright.sync_api import expect

from rollbook.backend.review.labels import record
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, get_episode, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement
from support.chats import answer, chat, user
from support.hands import press, type_in
from support.review_page import all_saved, download, on_screen, open_review
from support.tools import make_episode, play, read_jsonl, wait_until

LABELS = {"g": "good", "b": "bad", "u": "unsure"}


def test_100_labels_at_full_speed_land_on_the_episode_that_was_on_screen(page, db):
    play(db, episodes=400)
    page.add_init_script(
        """window.seen = [];
        const shown = () => +document.querySelector(".rb-heading").dataset.id;
        addEventListener("keydown", (event) => seen.push([shown(), event.key]), true)"""
    )
    open_review(page, q="label:none")
    page.keyboard.type("".join(random.Random(1).choices("gbu", k=100)))
    all_saved(page)
    seen = {episode: LABELS[key] for episode, key in page.evaluate("seen")}
    assert len(seen) == 100
    assert {row["id"]: row["label"] for row in summaries(db, "-label:none")} == seen


def test_undo_goes_back_and_the_download_follows_the_filter(page, db):
    play(db, episodes=40)
    open_review(page, q="return>0")
    first = on_screen(page)
    page.keyboard.type("gbzz")
    all_saved(page)
    assert (on_screen(page), count_episodes(db, "label:none")) == (first, 40)
    assert len(read_jsonl(download(page))) == count_episodes(db, "return>0")


def test_the_url_holds_the_filter_the_episode_the_step_and_the_view(page, db):
    add_episodes(db, [make_episode({"at": "first"}, {"at": "second"}, {"at": "third"}) for _ in range(700)])
    open_review(page, q="env:toy", episode=20, step=2)
    expect(page.locator(".rb-stage")).to_contain_text("second")
    page.keyboard.press("j")
    for key in ("ArrowRight", "ArrowRight", "v", "v", "r"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("q=env%3Atoy&episode=19&step=3&view=json&refine=true"))
    page.reload()
    expect(page.locator(".rb-position")).to_have_text("Step 3 of 3")
    expect(page.locator(".rb-stage")).to_contain_text('"at": "third"')
    expect(page.get_by_label("Sort")).to_be_visible()
    assert on_screen(page) == 19


def test_typing_a_filter_labels_nothing_and_a_wrong_one_is_explained(page, db):
    play(db)
    open_review(page)
    page.keyboard.type("/lable:good\n")
    expect(page.get_by_text("Did you mean 'label'?").first).to_be_visible()
    type_in(page, "Filter", "label:good\n")
    expect(page.get_by_text("No episode matches this filter.")).to_be_visible()
    assert count_episodes(db, "label:none") == 10


def test_a_label_that_cannot_be_saved_shows_as_unsaved_and_survives_a_reload(page, db):
    play(db)
    open_review(page)
    page.route("**/api/judge*", lambda route: route.abort())
    page.keyboard.press("g")
    expect(page.get_by_text("good (unsaved)")).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(page.get_by_text("1 unsaved")).to_be_visible()
    page.unroute("**/api/judge*")
    wait_until(lambda: page.wait_for_timeout(50) or get_episode(db, 10).label == "good")


def test_an_unknown_observation_is_drawn_with_its_text_as_text(page, db, dashboard):
    hostile = f"<img src={dashboard.url}/planted> ![x]({dashboard.url}/planted) <script>throw 1</script>"
    add_episodes(
        db, [make_episode({"text": hostile, "board": [[0, 1, 0], [2, 0, 1]]}, env=hostile, policy=hostile)]
    )
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    open_review(page)
    expect(page.locator(".rb-stage")).to_contain_text(hostile)
    expect(page.locator(".rb-grid td")).to_have_text(list("010201"))
    for path in ("/", "/export?where=id:1"):
        page.goto(path)
        expect(page.get_by_text(hostile).first).to_be_visible()
    assert [url for url in asked if "planted" in url] == []


def test_download_and_all_act_on_a_filter_that_is_typed_but_not_entered(page, db):
    play(db, episodes=40)
    open_review(page)
    type_in(page, "Filter", "seed<7")
    assert len(read_jsonl(download(page))) == 7
    type_in(page, "Filter", "seed<3")
    press(page, "All…")
    expect(page.get_by_role("dialog")).to_contain_text("All 3 episodes")


def test_numbers_and_the_order_of_keys_are_shown_as_they_are_stored(page, db):
    given = {"id": 1790123456789012345, "9": 1.0, "2": [float("nan")]}
    add_episodes(db, [chat(user("Go."), answer("", ("look", given)), seen={"cells": given}, seed=2**63 - 1)])
    open_review(page)
    expect(page.locator(".rb-stage dd dd")).to_have_text(["1790123456789012345", "1.0", "NaN"])
    expect(page.locator(".rb-heading")).to_contain_text(f"seed {2**63 - 1}")
    page.keyboard.press("v")
    expect(page.locator(".rb-stage")).to_contain_text("look(id=1790123456789012345, 9=1.0, 2=[NaN])")


def test_a_deleted_parent_is_named_as_deleted_and_no_other_episode_takes_its_place(page, db):
    add_episodes(db, [make_episode({}), make_episode({}, parent=1, fork_step=0), make_episode({})])
    delete_episodes(db, "id:1")
    open_review(page, episode=2)
    expect(page.locator(".rb-remarks")).to_have_text("Forked from #1, which was deleted")
    page.goto("/review?episode=1")
    expect(page.locator(".rb-stage")).to_have_text("Episode 1 does not exist, or was deleted.")
    page.keyboard.type("gjb")
    all_saved(page)
    assert [(row["id"], row["label"]) for row in summaries(db)] == [(3, "bad"), (2, None)]


def test_tags_and_notes_that_do_not_fit_say_so(page, db):
    play(db, episodes=2)
    for number in range(8):
        record(db, Judgement(kind="tag", value=f"a-longer-tag-{number}", reviewer="first"), where="")
    record(db, Judgement(kind="note", note="A long note. " * 20 + "Its end.", reviewer="first"), ids=[1])
    open_review(page)
    expect(page.get_by_text("#a-longer-tag-7")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="more…")).to_have_count(0)
    page.keyboard.press("j")
    press(page, "more…")
    expect(page.get_by_role("dialog")).to_contain_text("Its end.")


def test_a_narrow_window_leaves_most_of_its_width_to_the_replay(page, db):
    play(db)
    page.set_viewport_size({"width": 820, "height": 720})
    open_review(page)
    assert page.locator(".rb-stage").bounding_box()["width"] > 500
    for name in ("Undo", "JSON", "Compare"):
        expect(page.get_by_role("button", name=name).last).to_be_in_viewport(ratio=1)
    for width in (820, 420):
        page.set_viewport_size({"width": width, "height": 720})
        expect(page.get_by_role("link", name="Export")).to_be_in_viewport(ratio=1)
    assert min(page.locator(part).bounding_box()["width"] for part in (".rb-stage", "[type=search]")) > 300


def test_the_list_flags_an_episode_that_was_cut_off(page, db):
    add_episodes(db, [make_episode({}), make_episode({}, status="truncated")])
    open_review(page)
    expect(page.locator(".rb-item")).to_have_text(["#2scriptcut off+1", "#1script+1"])


def test_the_list_follows_the_keys_in_a_low_window_and_its_rows_follow_the_filter(page, db):
    play(db, episodes=40)
    page.set_viewport_size({"width": 1280, "height": 450})
    open_review(page)
    current = page.locator(".rb-item[aria-current=true]")
    for keys, episode in (("j" * 12, 28), ("k" * 12, 40)):
        page.keyboard.type(keys)
        expect(current).to_have_attribute("data-id", str(episode))
        expect(current).to_be_in_viewport(ratio=0.9)
    page.get_by_label("Filter").click()
    page.keyboard.type("-id:39\n")
    expect(page.locator(".rb-matches")).to_have_text("39 episodes")
    page.locator(".rb-item[data-id='37']").click()
    assert on_screen(page) == 37
