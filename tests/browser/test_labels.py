import threading

from playwright.sync_api import expect

from rollbook.backend.review.labels import label_episodes, record
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.records import Judgement
from support.hands import reload, type_in
from support.models import scripted_model
from support.tools import play, read_jsonl

GOOD = '{"reason": "Sound.", "label": "good"}'


def test_agreement_is_shown_with_names_as_text_and_leads_to_the_disagreements(page, db):
    name = "<script>alert(1)</script> ![x](/x.png) שלום 🎲"
    play(db, episodes=4)
    label_episodes(db, "good", ids=[1, 2], reviewer="first")
    label_episodes(db, "bad", ids=[3, 4], reviewer="first")
    page.goto("/labels")
    expect(page.get_by_text("Alpha is undefined: no episode has labels from two")).to_be_visible()

    label_episodes(db, "good", ids=[1, 2, 3], reviewer=name + "\ud800")
    label_episodes(db, "bad", ids=[4], reviewer=name + "\ud800")
    page.reload()
    expect(page.get_by_text("Alpha is 0.53 on 4 episodes.")).to_be_visible()
    expect(page.get_by_text(name + "\ufffd")).to_be_visible()
    page.get_by_role("link", name="Review the 1 where people differ").click()
    page.wait_for_url("**/review?*disagree*people*")


def test_the_judgements_of_a_typed_filter_download_in_both_formats(page, db):
    play(db, episodes=3)
    label_episodes(db, "good", where="", note="=1+1")
    page.goto("/labels")
    files = {}
    for kind, where in (("JSONL", "id:2"), ("CSV", "id:3")):
        type_in(page, "Filter", where)
        with page.expect_download() as download:
            page.get_by_text(f"Download {kind}").click()
        files[kind] = download.value.path()
    assert [(row["episode"], row["note"]) for row in read_jsonl(files["JSONL"])] == [(2, "=1+1")]
    _, line = files["CSV"].read_text("utf-8-sig").splitlines()
    assert line.startswith('"3",') and '"\'=1+1"' in line
    assert page.request.get("/api/judgements/file?where=lable:good").status == 400


def test_a_judge_counts_first_survives_a_reload_stops_and_goes_on(page, db):
    play(db, episodes=10)
    label_episodes(db, "bad", ids=[1])
    release = threading.Event()
    with scripted_model(GOOD, GOOD, lambda _: release.wait(90) and GOOD) as model:
        page.goto("/labels")
        type_in(page, "Rubric", "Be strict.")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_role("button", name="Judge 10 episodes")).to_be_visible()
        assert model.requests == []
        page.get_by_role("button", name="Judge 10 episodes").click()
        expect(page.get_by_text("2 of 10 episodes")).to_be_visible()
        assert count_episodes(db, "label:good") >= 1

        reload(page)
        page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
        expect(page.get_by_text("· stopping")).to_be_visible()
        release.set()
        expect(page.get_by_text("Not reached: 4")).to_be_visible()

        page.get_by_role("button", name="Judge 4 episodes").click()
        expect(page.get_by_text("labelled 4 of 4")).to_be_visible()
    expect(page.get_by_text("Agrees with people on 0 of 1")).to_be_visible()
    expect(page.get_by_role("link", name="where a model and a person differ")).to_be_visible()
    assert (len(model.requests), set(model.keys)) == (10, {None})


def test_the_name_of_a_saved_rubric_has_its_questions_answered(page, db):
    play(db, episodes=2)
    save_rubric(db, Rubric(name="support", questions=[Question(name="polite", text="Is it polite?")]))
    with scripted_model('{"polite": {"quote": "", "answer": "yes"}}') as model:
        page.goto("/labels")
        type_in(page, "Rubric", "suport")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("There is no rubric 'suport'")).to_be_visible()
        type_in(page, "Rubric", "support")
        page.keyboard.press("Tab")
        expect(page.get_by_text("It answers support@1, and gives no label")).to_be_visible()
        page.get_by_role("button", name="Judge 2 episodes").click()
        expect(page.get_by_text("answered 2 of 2")).to_be_visible()
    assert count_episodes(db, "answer.polite:yes label:none") == 2


def test_a_reviewers_total_opens_as_many_episodes_as_it_counts(page, db):
    play(db, episodes=5)
    label_episodes(db, "good", ids=[1, 2, 3], reviewer="first")
    label_episodes(db, "none", ids=[3], reviewer="first")
    record(db, Judgement(kind="tag", value="odd", reviewer="first"), ids=[4])
    page.goto("/labels")
    page.goto(page.get_by_role("link", name="2", exact=True).get_attribute("href"))
    expect(page.locator(".rb-matches")).to_have_text("2 episodes")


def test_judge_takes_a_typed_filter_and_asks_again_if_that_is_more_than_it_offered(page, db):
    play(db, episodes=6)
    with scripted_model(GOOD) as model:
        page.goto("/labels?where=id<4&rubric=Be+strict.")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_role("button", name="Judge 3 episodes")).to_be_visible()
        type_in(page, "Filter", "id<6")
        page.get_by_text("Judge 3 episodes").click()
        expect(page.get_by_text("That is now 5 episodes, and not 3.")).to_be_visible()
        assert model.requests == []
        type_in(page, "Filter", "id<3")
        page.get_by_text("Judge 5 episodes").click()
        expect(page.get_by_text("labelled 2 of 2")).to_be_visible()
