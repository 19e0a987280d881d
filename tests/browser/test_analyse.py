import json
import re

from playwright.sync_api import expect

from rollbook import Book
from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from support.agents import agent, calls
from support.hands import choose, go_to, press, reload, type_in
from support.models import scripted_model
from support.review_page import all_saved, on_screen, open_review
from support.tools import play

OUTCOMES = {
    "first": {"a": [1, 1], "b": [1, 0], "c": [0, 0]},
    "second *x*": {"a": [1, 0], "b": [1, 1], "c": [1, 1]},
}


def add_tries(db):
    for policy, tasks in OUTCOMES.items():
        for task, outcomes in tasks.items():
            for number, won in enumerate(outcomes):
                turn = calls("pay", "ok" if won else f"No card {number}7", failed=not won)
                add_episodes(
                    db, [agent(turn, prompt=f"Do {task}.", policy=policy, task=task, success=bool(won))]
                )
    add_episodes(db, [agent(task="c", success=True, parent=5, fork_step=0)])


def table(page, name):
    return page.get_by_role("table", name=name, exact=True)


def opens(page, link, count):
    link.click()
    expect(page.locator(".rb-matches")).to_have_text(f"{count} episode{'s' * (count != 1)}")
    page.go_back()


def test_the_airline_tool_that_fails_most_and_a_false_claim_of_success_are_found_by_hand(page, db, samples):
    with Book(db.path) as book:
        book.import_file(samples / "agents/tau-bench-gpt-4o-airline.json.gz")
    page.goto("/")
    expect(page.get_by_text("Run 1 · tau-bench-gpt-4o-airline.json.gz")).to_be_visible()
    expect(page.get_by_text("(31.5% to 52.5%)")).to_be_visible()
    go_to(page, "Tools and findings")
    expect(table(page, "Tools").get_by_role("row").nth(1)).to_contain_text(
        "update_reservation_flights10440.4% 42 of 104"
    )
    page.get_by_role("row", name="An expected call was never made").get_by_role("link").first.click()
    expect(page.locator(".rb-matches")).to_have_text("63 episodes")
    page.keyboard.press("/")
    page.keyboard.press("End")
    page.keyboard.type(' "been successfully"\n')
    expect(page.locator(".rb-message:has(.rb-here)")).to_contain_text("been successfully")
    expect(page.locator(".rb-expected").first).to_contain_text("✕")
    assert get_episode(db, on_screen(page)).success is False


def test_every_number_of_the_tasks_page_opens_what_it_counts(page, db):
    add_tries(db)
    page.goto("/tasks")
    first = table(page, "Success").get_by_role("row").nth(1).get_by_role("cell")
    expect(first).to_have_text(["first", "6", "3", re.compile("50.0%"), "66.7%", "33.3%", "1", "1", "1"])
    for column, count in ((1, 6), (3, 3), (4, 4), (8, 2)):
        opens(page, first.nth(column).get_by_role("link"), count)
    hardest = table(page, "Tasks").get_by_role("row").nth(1)
    expect(hardest.get_by_role("cell")).to_have_text(["c", "Do c.", "0/2", "2/2"])
    opens(page, hardest.get_by_role("link", name="2/2"), 2)
    type_in(page, "Filter", "policy:first\n")
    choose(page, "Tasks, the hardest first", "Always solved")
    expect(table(page, "Tasks").get_by_role("cell")).to_have_text(["a", "Do a.", "2/2"])
    reload(page)
    expect(table(page, "Tasks").get_by_role("cell")).to_have_text(["a", "Do a.", "2/2"])
    type_in(page, "Filter", "polcy:first\n")
    expect(page.get_by_text("Did you mean 'policy'?")).to_be_visible()


def test_errors_are_grouped_and_open_their_episodes(page, db):
    add_tries(db)
    page.goto("/tools")
    row = table(page, "Tools").get_by_role("row").nth(1)
    expect(row.get_by_role("cell")).to_have_text(["pay", "12", "33.3% 4 of 12", "4 No card …"])
    opens(page, row.get_by_role("link", name="4", exact=True), 4)
    opens(page, table(page, "Findings").get_by_role("link"), 4)


def test_the_overview_leads_with_what_goes_with_losing_or_says_that_nothing_does(page, db):
    def add_agents(failing):
        for task in range(60):
            turns = calls("find", "No", failed=True) + calls("pay", "No", failed=task in failing)
            add_episodes(db, [agent(turns, prompt=f"Do {task}.", task=str(task), success=task >= 30)])

    add_agents(failing=range(0, 60, 2))
    page.goto("/")
    expect(page.get_by_text("No finding or failing tool is commoner")).to_be_visible()
    add_agents(failing=range(30))
    page.reload()
    row = page.get_by_role("row", name="A call of pay failed")
    expect(row.get_by_role("cell")).to_have_text(["A call of pay failed", "75.0% 45 of 60", "25.0% 15 of 60"])
    opens(page, row.get_by_role("link").first, 45)
    go_to(page, "Tools and findings")
    verdicts = table(page, "Findings").locator("td:nth-child(4)")
    expect(verdicts).to_have_text(["yes", "no"])


def test_compare_starts_with_two_policies_and_leads_to_two_tries_side_by_side(page, db):
    add_tries(db)
    page.goto("/compare")
    expect(page.get_by_text("These tasks do not tell A and B apart.")).to_be_visible()
    expect(table(page, "Difference")).to_contain_text("+0.333")
    page.get_by_role("link", name="Side by side").first.click()
    for _ in range(2):
        expect(page.locator(".rb-rival > b")).to_have_text(
            [re.compile("first · return 0"), re.compile(r"x\* · return \+1")]
        )
        reload(page)
    page.go_back()
    type_in(page, "B", "run:9\n")
    expect(page.get_by_text("No episode matches B")).to_be_visible()


def test_the_pages_say_what_to_do_when_there_is_nothing_or_only_a_game(page, db):
    for path in ("tasks", "compare", "tools"):
        page.goto(f"/{path}")
        expect(page.get_by_text("There are no episodes to analyse yet.")).to_be_visible()
    play(db)
    for path, words in (
        ("tasks", "the hardest first"),
        ("compare", "Give two filters"),
        ("tools", "calls a tool"),
    ):
        page.goto(f"/{path}")
        expect(page.get_by_text(words)).to_be_visible()


def test_a_rubric_is_written_answered_by_key_and_by_a_model_and_corrected(page, db):
    add_episodes(db, [agent(calls("pay"), last="It is paid.", task=str(n)) for n in range(30)])
    page.goto("/rubrics")
    press(page, "Save the rubric")
    expect(page.get_by_text("Give the rubric a name.")).to_be_visible()
    for label, text in (("Name", "desk"), ("Name of question 1", "done"), ("Question 1", "Is it done?")):
        type_in(page, label, text)
    press(page, "Add a question")
    type_in(page, "Name of question 2", "cost")
    type_in(page, "Question 2", "What did it cost?")
    choose(page, "Answer 2", "Number")
    expect(page.get_by_label("Lowest 2")).to_be_visible()
    press(page, "Save the rubric")
    type_in(page, "Episodes", "12")
    press(page, "Draw at random")
    go_to(page, "Answer the sample")

    expect(page.locator(".rb-progress")).to_have_text("12 of 12 left for you")
    page.keyboard.type("2z" + "112.5\n" * 9 + "212.5\n" * 3)
    all_saved(page)
    expect(page.locator(".rb-progress")).to_have_text("0 of 12 left for you")
    assert [
        count_episodes(db, f"drawn:desk answer.{term}") for term in ("done:yes", "done:no", "cost:12.5")
    ] == [9, 3, 12]

    reply = {"done": {"quote": "it is paid", "answer": "yes"}, "cost": {"quote": "", "answer": 10}}
    with scripted_model(json.dumps(reply)) as model:
        page.goto("/rubrics")
        type_in(page, "Endpoint", f"{model.url}\n")
        press(page, "Judge 30 episodes")
        expect(page.get_by_text("answered 30 of 30")).to_be_visible()
    yes = table(page, "Answers to done").get_by_role("row").nth(1).get_by_role("cell")
    precision, recall = re.compile(r"^75%\s*of 12$"), re.compile(r"^100%\s*of 9$")
    expect(yes).to_have_text(["yes", "75% 9/12", "100% 30/30", precision, recall, re.compile("75.0%")])
    opens(page, yes.nth(3).get_by_role("link"), 12)
    yes.nth(2).get_by_role("link").click()
    page.get_by_role("button", name="step 2").click()
    page.wait_for_function("[...CSS.highlights.get('rb-hit')].join() === 'It is paid'")
    assert count_episodes(db, "label:none") == 30


def test_review_does_not_blame_a_win_for_leaving_the_example_solution(page, db):
    reference = {"actions": [{"name": "look_up", "arguments": {"order": 7}}]}
    won = agent(calls("pay"), success=True, reference=reference)
    won.steps[-1].reward = 1
    add_episodes(db, [won])
    open_review(page, q="finding:none")
    expect(page.locator(".rb-expected")).to_have_text("\u2013 look_up never made")
    expect(page.get_by_text("the benchmark accepted this one")).to_be_visible()
