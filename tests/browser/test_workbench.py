from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.judgements import history
from support.hands import type_in
from support.review_page import all_saved, notice, on_screen, open_review
from support.tools import make_episode, play, rollbook, wait_until


def test_facets_the_histogram_sorting_a_sample_and_saved_filters_edit_the_filter(page, db):
    play(db, episodes=300)
    open_review(page, q='"usable ace",Hit')
    page.keyboard.press("r")
    box, refine = page.get_by_role("searchbox"), page.locator(".rb-refine")
    refine.get_by_role("button", name="finished").click()
    expect(box).to_have_value('"usable ace",Hit status:finished')
    expect(page.locator(".rb-histogram")).to_have_attribute("data-where", box.input_value())
    bars = [page.locator(".rb-histogram .point").nth(n).bounding_box() for n in (1, 2)]
    page.mouse.move(bars[0]["x"] - 10, bars[1]["y"] + 5)
    page.mouse.down()
    page.mouse.move(bars[1]["x"] + bars[1]["width"], bars[1]["y"] + 5, steps=8)
    page.mouse.up()
    expect(box).to_have_value('"usable ace",Hit status:finished return:0..1')

    type_in(page, "Filter", "")
    page.keyboard.press("Enter")
    expect(refine.get_by_role("button", name="blackjack 300")).to_be_visible()
    page.get_by_role("button", name="Sample 100").click()
    expect(refine.get_by_role("button", name="blackjack 100")).to_be_visible()
    page.get_by_label("Sort").select_option("return-desc")
    expect(page.locator(".rb-heading")).to_contain_text("return +1")
    type_in(page, "Name this filter", "Best\n")
    expect(refine.get_by_role("button", name="Best", exact=True)).to_be_visible()
    open_review(page)
    page.keyboard.press("r")
    refine.get_by_role("button", name="Best", exact=True).click()
    expect(box).to_have_value("sample:100 sort:return-desc")


def test_a_name_that_is_being_typed_outlasts_the_coming_of_new_facets(page, db):
    play(db, episodes=20)
    open_review(page, refine="true")
    refine, held = page.locator(".rb-refine"), []
    expect(refine.get_by_role("button", name="finished")).to_be_visible()
    page.route("**/api/facets?*", lambda route: held.append(route))
    refine.get_by_role("button", name="finished").click()
    wait_until(lambda: page.wait_for_timeout(50) or held)
    type_in(page, "Name this filter", "Do")
    page.unroute("**/api/facets?*")
    expect(page.locator(".rb-histogram")).to_have_attribute("data-where", "status:finished")
    page.keyboard.type("ne\n")
    expect(refine.get_by_role("button", name="Done", exact=True)).to_be_visible()
    expect(page.get_by_label("Name this filter")).to_have_value("")


def test_notes_tags_marks_and_the_progress_line(page, db):
    add_episodes(db, [make_episode({"a": 1}, {"a": 2}) for _ in range(3)])
    open_review(page)
    expect(page.get_by_text("3 left to label")).to_be_visible()
    page.keyboard.type("nbug: gave up\ntflaky slow\n")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("m")
    expect(page.locator(".rb-steps")).to_contain_text("skipped")
    all_saved(page)
    assert count_episodes(db, 'id:3 tag:flaky tag:slow note:"gave up" label:none') == 1
    assert get_episode(db, 3).marks == {1: "skip"}
    page.keyboard.type("g?")
    expect(page.get_by_text("2 left to label")).to_be_visible()
    expect(page.get_by_role("dialog")).to_contain_text("Keep this step out of training")


def test_a_selection_and_a_run_are_deleted_after_their_count_is_confirmed(page, db):
    play(db, episodes=60)
    rollbook(db.path.parent, "label", "good", 60, "--reviewer", "tester")
    open_review(page, q="seed<25")
    page.keyboard.press("a")
    page.get_by_role("button", name="Delete…").click()
    expect(page.get_by_role("dialog")).to_contain_text("rollbook compact")
    page.get_by_role("button", name="Delete 25 episodes").click()
    expect(page.get_by_text("Deleted 25 episodes.")).to_be_visible()
    page.keyboard.press("z")
    expect(page.get_by_text("A deletion cannot be undone.")).to_be_visible()
    assert count_episodes(db, "label:good") == 1
    page.goto("/run?run=1")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("rollbook compact")
    page.get_by_role("button", name="Delete 35 episodes").click()
    expect(page.get_by_text("Deleted run 1, with 35 episodes.")).to_be_visible()
    expect(page.get_by_text("New run")).to_be_visible()
    assert (count_episodes(db), recent_runs(db)) == (0, [])


def test_two_browsers_label_at_once_and_no_label_is_lost(new_page, db):
    play(db, episodes=60)
    pages = {"first": new_page(), "second": new_page()}
    for name, page in pages.items():
        open_review(page)
        type_in(page, "Reviewer", f"{name}\n")
    for number in range(40):
        pages["first"].keyboard.press("g")
        pages["second"].keyboard.press("gb"[number % 2])
    for page in pages.values():
        all_saved(page)
    assert [
        count_episodes(db, where)
        for where in ("reviewer:first reviewer:second", "disagree:people", "label:good")
    ] == [40, 20, 20]


def test_the_next_episode_needs_no_answer_from_the_server(page, db):
    add_episodes(db, [make_episode({"text": f"number {n}"}) for n in range(1, 21)])
    open_review(page)
    page.route("**/api/**", lambda route: None)
    page.keyboard.type("ggg")
    assert "number 17" in page.locator(".rb-stage").inner_text()


def test_a_long_episode_and_a_huge_observation_put_little_on_the_page(page, db):
    add_episodes(
        db,
        [
            make_episode(*({"at": f"place {n}"} for n in range(7000))),
            make_episode({"text": "word " * 1_000_000}),
        ],
    )
    open_review(page)
    expect(page.get_by_role("button", name="Show more")).to_be_visible()
    assert len(page.locator(".rb-stage").inner_text()) < 30_000
    page.keyboard.press("j")
    expect(page.locator(".rb-position")).to_have_text("Step 1 of 7,000")
    for tab in ("Replay", "Chat", "JSON"):
        page.get_by_role("button", name=tab, exact=True).click()
        for frame in (3500, 6999):
            page.get_by_role("slider").fill(str(frame))
            expect(page.locator(".rb-stage")).to_contain_text(f"place {frame}")
        assert page.locator(".rb-replay *").count() < 1000


def test_a_key_straight_after_a_note_is_a_shortcut_again(page, db):
    play(db, episodes=1)
    open_review(page)
    page.keyboard.press("n")
    # Both keys within one frame, which a real keyboard manages only on a busy machine.
    press = "key => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    page.evaluate(f"['Enter', 'g'].forEach({press})")
    expect(notice(page)).to_contain_text("#1 is good")


def test_hostile_text_in_an_observation_a_note_and_a_name_shows_as_text(page, db, dashboard):
    hostile = f"<script>throw 1</script>![x]({dashboard.url}/planted) \u202eمرحبت 🎲 "
    add_episodes(db, [make_episode({"text": hostile + "\ud83d"})])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    open_review(page)
    lone = "(box, text) => { box.value = text + String.fromCharCode(0xd83d); box.dispatchEvent(new Event('input')) }"
    page.get_by_label("Reviewer").evaluate(lone, hostile)
    page.keyboard.press("n")
    page.get_by_role("textbox", name="Note").evaluate(lone, hostile)
    page.keyboard.type("\ng")
    all_saved(page)
    shown = hostile + "\ufffd"
    assert [(said.reviewer, said.note) for said in history(db, [1])[1]] == [(shown, shown), (shown, "")]
    open_review(page)
    assert on_screen(page) == 1
    expect(page.locator(".rb-stage")).to_contain_text(shown)
    expect(page.locator(".rb-remarks")).to_contain_text(f"{shown}: {shown}")
    assert [url for url in asked if "planted" in url] == []
