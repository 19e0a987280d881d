import random
import re

from playwright.sync_api import expect

from rollbook.db.episodes import add_episodes
from rollbook.db.queries import count_episodes, get_episode, summaries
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


def test_the_url_holds_the_filter_the_episode_and_the_step(page, db):
    add_episodes(db, [make_episode({"at": "first"}, {"at": "second"}, {"at": "third"}) for _ in range(700)])
    open_review(page, q="env:toy", episode=20, step=2)
    expect(page.locator(".rb-stage")).to_contain_text("second")
    page.keyboard.press("j")
    page.get_by_role("slider").fill("2")
    expect(page).to_have_url(re.compile("q=env%3Atoy&episode=19&step=3"))
    page.reload()
    expect(page.locator(".rb-stage")).to_contain_text("third")
    assert on_screen(page) == 19


def test_typing_a_filter_labels_nothing_and_a_wrong_one_is_explained(page, db):
    play(db)
    open_review(page)
    page.keyboard.type("/lable:good\n")
    expect(page.get_by_text("Did you mean 'label'?")).to_be_visible()
    page.get_by_role("searchbox").fill("label:good")
    page.keyboard.press("Enter")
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
