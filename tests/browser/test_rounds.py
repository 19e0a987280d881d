import re
import zipfile

from playwright.sync_api import expect

from rollbook import Book
from rollbook.backend.models.saved import all_models
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run, recent_runs
from rollbook.pages import models as models_page
from support.hands import box, choose, go_to, press, settled, type_in
from support.models import scripted_model
from support.review_page import open_review
from support.rounds import questions_in, student, task_rows, teacher, write_tasks
from support.tools import play, rollbook, wait_until


def save_model(page, name, url, model):
    type_in(page, "Name", name)
    type_in(page, "Endpoint", f"{url}\n")
    name_model(page, model)


def name_model(page, model):
    field = page.get_by_role("combobox", name=re.compile(r"(^|\. )Model$"))
    field.click()
    page.keyboard.type(model)
    page.get_by_role("option", name=f"Add: {model}").click()
    settled(page)


def start(page, db, number):
    press(page, "Start run")
    wait_until(lambda: len(recent_runs(db)) == number and get_run(db, number).status == "finished")
    expect(page.get_by_text("finished", exact=True)).to_be_visible()


def freeze_and_train(page, title, folder):
    press(page, "Freeze")
    go_to(page, f"Open {title}")
    with page.expect_download() as saved:
        page.get_by_role("link", name="Zip").click()
    zipfile.ZipFile(saved.value.path()).extractall(folder)


def test_two_rounds_take_no_script(page, db, tmp_path):
    with scripted_model(teacher) as large, scripted_model(student(tmp_path, 30)) as small:
        page.goto("/models")
        save_model(page, "teacher", large.url, "large")
        type_in(page, "Price", "3,15")
        press(page, "Save the model")
        go_to(page, "Let it play")
        page.locator("input[type=file]").set_input_files(write_tasks(tmp_path / "tasks.csv", 60))
        page.get_by_text("Hold out some of these tasks").click()
        press(page, "Hold out")
        expect(page.get_by_text(re.compile(r"Held out \d+ of 60 tasks"))).to_be_visible()
        choose(page, "Side", "Those to train on")
        type_in(page, "Attempts", "3\n")
        expect(page.get_by_text("Estimated cost: about $")).to_be_visible()
        start(page, db, 1)
        expect(page.get_by_text(re.compile(r"Cost: \$.* for each of \d+ solved tasks"))).to_be_visible()

        go_to(page, "Export")
        type_in(page, "Filter", "policy:teacher success:true")
        type_in(page, "Best episodes in all", "500")
        page.get_by_text("Freeze as a dataset").click()
        type_in(page, "Name", "best")
        freeze_and_train(page, "best@1", tmp_path / "round-1")
        go_to(page, "Save a model trained on it")
        save_model(page, "student", small.url, "round-1")
        press(page, "Save the model")
        expect(page.get_by_role("heading", name="student@1")).to_be_visible()
        go_to(page, "Play the held-out tasks")
        choose(page, "Side", "All tasks")
        expect(page.get_by_text("60 tasks from tasks")).to_be_visible()
        start(page, db, 2)
        expect(page.get_by_role("columnheader", name="Success on unseen tasks")).to_be_visible()

        press(page, "Play its failures again")
        expect(box(page, "Filter")).to_have_value("run:2 success:false -split:held-out")
        settled(page)
        choose(page, "Saved model", "teacher@1")
        type_in(page, "Attempts", "6\n")
        failed = count_episodes(db, "run:2 success:false split:train")
        expect(page.get_by_text(f"{failed} tasks from tasks, graded by number")).to_be_visible()
        start(page, db, 3)
        assert count_episodes(db, "run:3 policy:teacher") == 6 * failed
        page.goto("/datasets")
        go_to(page, "Freeze its next version")
        freeze_and_train(page, "best@2", tmp_path / "round-2")
        expect(page.get_by_role("table", name="Difference")).to_contain_text(str(added(db)))

        go_to(page, "Save a model trained on it")
        expect(box(page, "Name")).to_have_value("student")
        name_model(page, "round-2")
        press(page, "Save the model")
        expect(page.get_by_role("heading", name="student@2")).to_be_visible()
        go_to(page, "Play the held-out tasks")
        start(page, db, 4)

    held_out = {episode.messages[0].content for episode in find_episodes(db, "split:held-out")}
    assert len(held_out) == count_episodes(db, "run:4") > 5
    assert not held_out & set(questions_in(tmp_path / "round-2" / "train.jsonl"))
    page.goto("/models?model=student")
    wins = count_episodes(db, "run:4 success:true")
    last_round = page.get_by_role("table", name="Rounds").get_by_role("row").last
    expect(last_round).to_contain_text(f"{wins / len(held_out):.1%}")
    go_to(page, "Compare with student@1")
    type_in(page, "Group by", "kind\n")
    expect(page.get_by_role("table", name="Groups")).to_contain_text("times")
    page.goto("/models?model=student")
    last_round.get_by_role("link", name="%").click()
    expect(page.get_by_text(f"{wins} episodes").first).to_be_visible()


def added(db):
    return count_episodes(db, "dataset:best@2 -dataset:best@1")


def test_any_list_is_played_again_and_a_second_click_starts_nothing_more(page, db):
    play(db, episodes=20)
    open_review(page, q="return<0")
    press(page, "Play these again")
    lost = count_episodes(db, "return<0")
    expect(page.get_by_text(f"{lost} starts of blackjack")).to_be_visible()
    choose(page, "Policy", "optimal")
    settled(page)
    page.get_by_role("button", name="Start run").dblclick()
    expect(page.get_by_text(f"{lost} of {lost} episodes")).to_be_visible()
    settled(page)
    assert [run.policy for run in recent_runs(db)] == ["optimal", "random"]


def test_what_is_missing_is_named_and_a_deleted_model_is_not_replaced_by_another(page, db):
    with scripted_model("unused") as model, Book(db.path) as book:
        for name in ("old", "new"):
            book.save_model(name, base_url=model.url)
        page.goto("/models?model=old")
        press(page, "Delete")
        press(page, "Delete old@1")
        expect(page.get_by_role("heading", name="new@1")).to_be_visible()
        assert [each.title for each in all_models(db)] == ["new@1"]
        for path in ("models?model=old@1", "run?env=shop&policy=A+language+model&saved-model=old@1"):
            page.goto(f"/{path}")
            expect(page.get_by_text("The model old@1 was deleted")).to_be_visible()
        expect(page.get_by_role("button", name="Start run")).to_be_disabled()
    page.goto("/datasets?dataset=gone")
    expect(page.get_by_text("There is no frozen dataset 'gone'")).to_be_visible()


def test_a_dataset_that_trains_on_what_was_held_out_since_asks_first_or_is_written_again(page, db, tmp_path):
    rollbook(tmp_path, "run", write_tasks(tmp_path / "t.csv", task_rows(6)))
    rollbook(tmp_path, "export", "--where", "", "--freeze", "all")
    page.goto("/datasets?where=task:t0")
    press(page, "Hold out")
    expect(page.get_by_text("all@1 already trains on 1 of the held-out tasks").first).to_be_visible()
    assert page.request.get("/api/dataset?name=all").status == 400
    press(page, "Another format")
    choose(page, "Format", "openai")
    expect(page.get_by_text("Left out 1 episode: its task is held out")).to_be_visible()
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download").last.click()
    assert len(zipfile.ZipFile(saved.value.path()).read("train.jsonl").splitlines()) == 5


def test_the_next_version_starts_from_the_settings_of_the_last(page, db):
    with scripted_model("unused") as model, Book(db.path) as book:
        book.save_model("student", base_url=model.url, sampling={"temperature": 0}, price="1,2")
        page.goto("/models")
        type_in(page, "Name", "student\n")
        page.wait_for_url(re.compile("name=student"))
        settled(page)
        expect(box(page, "Price")).to_have_value("1,2")
        name_model(page, "round-2")
        press(page, "Save the model")
        expect(page.get_by_role("heading", name="student@2")).to_be_visible()
        press(page, "Change")
        expect(box(page, "Name")).to_have_value("student")
        name_model(page, "round-3")
        press(page, "Save the model")
        expect(page.get_by_role("heading", name="student@3")).to_be_visible()
        third, second, first = book.models()
    assert second == first | {"version": 2, "policy": "llm:student@2", "model": "round-2"}
    assert third == first | {"version": 3, "policy": "llm:student@3", "model": "round-3"}


def test_a_model_with_many_episodes_is_counted_by_a_job(page, db):
    with scripted_model("unused") as model, Book(db.path) as book:
        book.save_model("big", base_url=model.url)
    play(db, policy="optimal", policy_name="llm:big@1", episodes=models_page.COUNTED_AT_ONCE + 1)
    page.goto("/models")
    expect(page.get_by_role("table", name="Evaluations")).to_contain_text("tasks")
    assert db.values("SELECT status FROM job WHERE kind = 'count'") == ["finished"]
