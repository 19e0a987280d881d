from playwright.sync_api import expect

from rollbook.backend.envs.profiles.files import make_profile
from rollbook.backend.envs.profiles.library import save_profile
from rollbook.backend.exporting import frozen
from rollbook.backend.formats.options import ExportOptions
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import recent_runs
from support import by_hand, foreign
from support.hands import choose, go_to, press, reload, settled, type_in
from support.models import scripted_model
from support.review_page import download
from support.sums import teacher, write_sums
from support.tools import read_jsonl, rollbook, wait_until


def drop(page, path):
    page.locator("input[type=file]").set_input_files(path)


def test_from_a_dropped_csv_to_a_file_of_the_best_attempts(page, db, tmp_path):
    path = write_sums(tmp_path / "sums.csv", 6, delimiter=";")
    path.write_text(f"Week 3;;;\n\n{path.read_text().replace('question', 'Question')}")
    page.goto("/")
    go_to(page, "A task file")
    drop(page, path)
    expect(page.locator(".rb-prompt")).to_have_text("userWhat is 0 + 1?")
    expect(page.get_by_text("number: in 6 tasks, the reference passes")).to_be_visible()
    with scripted_model(teacher) as model:
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        type_in(page, "Attempts", "8")
        expect(page.get_by_role("button", name="Start run")).to_be_in_viewport(ratio=1)
        press(page, "Start run")
        expect(page.get_by_text("48 of 48 episodes")).to_be_visible()
    reload(page)
    expect(page.locator(".rb-prompt")).to_contain_text("What is 0 + 1?")
    go_to(page, "Export the best attempt at each task")
    rows = sorted([said["content"] for said in row["messages"]] for row in read_jsonl(download(page)))
    assert rows == [
        [f"What is {n} + {n + 1}?", f"Adding {n} and {n + 1} gives {2 * n + 1}."] for n in (0, 1, 3, 4)
    ]

    page.goto("/review?q=task:sum-2")
    expect(page.get_by_role("region", name="Grades")).to_contain_text("number ✗ 0Extracted15")
    expect(page.get_by_role("region", name="Grades")).to_contain_text("Reference5")


def test_a_doubtful_column_is_chosen_and_a_failed_check_starts_nothing(page, db, tmp_path):
    (path := tmp_path / "quiz.csv").write_text("question,prompt,answer\nCapital of Peru?,Name it.,Lima\n")
    page.goto("/run?env=A+task+file&policy=random")
    drop(page, path)
    expect(page.get_by_role("alert")).to_contain_text("question, prompt, answer")
    expect(page.get_by_role("alert")).to_contain_text("Choose with the box 'Prompt column'")
    choose(page, "Prompt column", "question")
    expect(page.locator(".rb-prompt")).to_contain_text("Capital of Peru?")
    choose(page, "Grader", "number")
    expect(page.get_by_text("the reference does not pass in 1 task")).to_be_visible()
    press(page, "Start run")
    settled(page)
    assert recent_runs(db) == []


def test_the_agent_batch_gives_transcripts_that_can_be_corrected(page, db):
    page.goto("/")
    press(page, "Play the agent example")
    expect(page.get_by_text("finished", exact=True)).to_have_count(3, timeout=90_000)
    wins = [
        count_episodes(db, f"success:true policy:scripted-{skill}")
        for skill in ("careful", "hasty", "confused")
    ]
    assert wins[0] > wins[1] > wins[2] > 0
    lost = next(find_episodes(db, "success:false status:finished"))
    page.goto(f"/review?q=id:{lost.id}")
    expect(page.locator(".rb-stage")).to_contain_text(lost.messages[0].content)
    page.goto(f"/play?episode={lost.id}&step={len(lost.steps)}")
    expect(page.locator(".rb-chat")).to_contain_text(lost.messages[0].content)
    type_in(page, "Reply", f"It is {lost.reference}.\n")
    wait_until(lambda: count_episodes(db, f"parent:{lost.id} success:true"))


def test_a_dropped_validation_file_gives_its_datasets_tasks(page, db, tmp_path):
    rollbook(tmp_path, "run", write_sums(tmp_path / "sums.csv", 12), "--db", db.path)
    frozen.freeze(db, "sums-v1", ExportOptions(where=""), validation=0.5)
    frozen.save(db, "sums-v1", tmp_path / "out")
    page.goto("/run?env=A+task+file&policy=random")
    drop(page, tmp_path / "out/validation.jsonl")
    expect(page.get_by_text("This is the validation file of the dataset sums-v1")).to_be_visible()
    expect(page.get_by_text("the reference passes")).to_be_visible()
    expect(page.get_by_text("Prompt column")).to_have_count(0)


def test_rows_with_no_prompt_are_sent_to_a_servers_reset(page, db, tmp_path):
    (path := tmp_path / "tickets.csv").write_text("task_id,level\nmild,1\nsevere,2\n")
    page.goto("/run?env=A+task+file&policy=random")
    drop(page, path)
    expect(page.get_by_role("alert")).to_contain_text("no column is named like a prompt")
    choose(page, "Tools", "A server's URL")
    with foreign.serve(foreign.Desk) as url:
        type_in(page, "Server's URL", f"{url}\n")
        expect(page.get_by_role("alert")).to_contain_text("in the box 'Reset arguments'")
        if not page.get_by_role("textbox", name="Reset arguments").is_visible():
            page.get_by_text("More options").click()
        page.get_by_role("textbox", name="Reset arguments").fill("task_id={{ id }}")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".rb-prompt")).to_contain_text("Sort out the mild ticket.")
        press(page, "Start run")
        expect(page.get_by_text("2 of 2 episodes")).to_be_visible()
    assert {e.steps[0].observation["got"]["task_id"] for e in find_episodes(db)} == {"mild", "severe"}


def test_a_server_that_needs_a_profile_is_read_through_the_chosen_one(page, db, tmp_path):
    save_profile(db, "sorting", make_profile(by_hand.PROFILES["no_schema"], "The profile"))
    (path := tmp_path / "cases.csv").write_text("case,prompt\neasy,Label this.\nhard,Label that.\n")
    with by_hand.no_schema() as (url, _):
        page.goto("/run?env=A+task+file&policy=random&profile=sorting@1&reset=case%3D{{ case }}")
        drop(page, path)
        choose(page, "Tools", "A server's URL")
        type_in(page, "Server's URL", f"{url}\n")
        expect(page.locator(".rb-prompt")).to_contain_text(by_hand.MESSAGES["easy"])
        press(page, "Start run")
        expect(page.get_by_text("2 of 2 episodes")).to_be_visible()
    first_seen = {episode.steps[0].observation["text"] for episode in find_episodes(db)}
    assert first_seen == {by_hand.MESSAGES["easy"], by_hand.MESSAGES["hard"]}
