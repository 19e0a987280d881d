import re
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run
from support import dialogues, mcp_servers
from support.dashboard import running_dashboard
from support.dialogues import OPENING, SCENARIO, saying, sent_to
from support.hands import box, choose, go_to, press, reload, settled, type_in
from support.models import completion, scripted_model
from support.review_page import download, open_review
from support.tools import ROLLBOOK, read_jsonl, rollbook

TURNS = (OPENING, "It is A17.", "Yes.", "###STOP###")
NOTING_IMPORTS = f"with open(f'{{__file__}}.imports', 'a') as log: log.write('.')\n{dialogues.REFUNDS}"


@pytest.fixture
def page_with_tools(browser, db, tmp_path):
    """Of a dashboard of its own, which is started with the file tools.py."""
    dialogues.write(tmp_path, [dialogues.TASK, dialogues.TASK | {"id": "t2"}], NOTING_IMPORTS)
    command = (*ROLLBOOK, "ui", "--no-browser", "--tools", tmp_path / "tools.py", "--port")
    faults = []
    with (
        running_dashboard(db.path, command) as dashboard,
        browser.new_context(base_url=dashboard.url, viewport={"width": 1280, "height": 720}) as context,
    ):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        yield page
    assert faults == []


def drop(page, path):
    page.locator("input[type=file]").set_input_files(path)


def reply(page, text, then):
    type_in(page, "Reply", f"{text}\n")
    expect(page.locator(".rb-play-side")).to_contain_text(then)


def test_from_a_file_of_scenarios_to_the_pair_of_a_fork_at_a_users_turn(page_with_tools, db, tmp_path):
    page = page_with_tools

    def imports():
        return len((tmp_path / "tools.py.imports").read_text())

    def hasty(request):
        return "No refunds." if request["messages"][-1]["content"] == "It is A17." else "Which order?"

    def script(request):
        if request["model"] == "user" and request["messages"][-1]["content"] == "No refunds.":
            return "###STOP###"
        return saying(*TURNS, answer=hasty if request["model"] == "tiny" else dialogues.agent)(request)

    page.goto("/run?env=A+task+file&toolset=tools.py&temperature=0.3")
    drop(page, tmp_path / "tasks.jsonl")
    expect(box(page, "User's model")).to_be_visible()
    settled(page)
    assert imports() == 1  # That of the command. The link alone has started nothing.
    press(page, "Use these tools")
    expect(page.get_by_text("These tools are not sandboxed")).to_be_visible()
    expect(page.get_by_text("1 tool: refund")).to_be_visible()
    with scripted_model(script) as model:
        type_in(page, "Endpoint", f"{model.url}\n")
        page.get_by_text("Sampling and budget", exact=True).click()
        type_in(page, "User's model", "user\n")
        type_in(page, "Tasks", "1\n")
        expect(page.locator(".rb-prompt")).to_contain_text("Here the simulated user says")
        settled(page)
        assert (imports(), model.requests) == (2, [])
        page.evaluate("document.querySelector('[data-testid=stMain]').scrollTo(0, 0)")
        expect(page.get_by_role("button", name="Start run")).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="Start run").dblclick()
        expect(page.get_by_text("1 of 1 episodes")).to_be_visible()
        expect(page.get_by_text(re.compile(r"tools\.py · simulated user llm:user"))).to_be_visible()
        assert {request.get("temperature") for request in sent_to(model, "user")} == {None}

        open_review(page, q="run:1")
        expect(page.locator(".rb-stage .rb-role").first).to_have_text("user · simulated")
        expect(page.locator(".rb-ending")).to_have_text("The user ended the conversation.")
        expect(page.locator(".rb-state .rb-wrong")).to_have_text('refunds[][]✕ ["A17"]')
        page.get_by_text("It is A17.").click()
        asked = len(model.requests)
        page.keyboard.press("f")
        press(page, "Replay and fork")
        expect(box(page, "Reply")).to_have_value("No refunds.")
        assert len(model.requests) == asked
        reply(page, "Shall I refund A17?", "Step 3")
        page.get_by_label("Policy").select_option(label="A language model")
        type_in(page, "Endpoint", model.url)
        type_in(page, "Model", "agent")
        press(page, "Let it go on")
        expect(page.locator(".rb-solved")).to_have_text("✓ Solved")
    go_to(page, "Export the DPO pair")
    [pair] = read_jsonl(download(page))
    assert [said["content"] for said in pair["prompt"]] == [OPENING, "Which order?", "It is A17."]
    assert [pair[side][0]["content"] for side in ("chosen", "rejected")] == [
        "Shall I refund A17?",
        "No refunds.",
    ]


def test_a_person_plays_a_dropped_file_through_a_users_outage(page_with_tools, db, tmp_path):
    page, troubles, release, answers = page_with_tools, [], threading.Event(), []

    def user(request):
        trouble = troubles.pop() if troubles else None
        if trouble == "refuses":
            return 400, {"error": {"message": "Not now."}}
        if trouble == "slow":
            release.wait(60)
        return saying(*TURNS)(request | {"model": "user"})

    page.on("response", lambda answer: "/api/play/" in answer.url and answers.append(answer))
    with scripted_model(user) as model, ExitStack() as ending:
        ending.callback(release.set)
        page.goto("/play?env=A+task+file")
        drop(page, tmp_path / "tasks.jsonl")
        choose(page, "Tools", "tools.py")
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_role("button", name="Start game")).to_be_visible()
        assert model.requests == []
        press(page, "Start game")
        expect(box(page, "Reply")).to_be_focused()
        troubles.append("refuses")
        page.keyboard.type("Which order?\n")
        expect(page.locator(".rb-talk .rb-error")).to_contain_text("The simulated user")
        troubles.append("slow")
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Waiting for the simulated user: no answer for")).to_be_visible()
        assert not any(word in answer.text() for answer in answers for word in ("walrus", "A17"))
        reload(page)
        expect(page.get_by_text("Waiting for the game")).to_be_visible()
        release.set()
        expect(page.locator(".rb-stage")).to_contain_text("It is A17.")
        expect(box(page, "Reply")).to_have_value("")

        # As the server does some seconds after a tab is closed.
        key = page.evaluate("JSON.parse(sessionStorage['rollbook-game']).key")
        page.evaluate("game => fetch('/api/play/leave', {method: 'POST', body: JSON.stringify({game})})", key)
        address, page = page.url, page.context.new_page()
        page.goto(address)
        press(page, "Go on with episode 1")
        reply(page, "Sure?", "Step 3")
        type_in(page, "order", "A17")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".rb-stage")).to_contain_text("Refunded.")
        reply(page, "Done.", "✓ Solved")
        page.get_by_text("Scenario, which only").click()
        expect(page.locator(".rb-scenario")).to_contain_text(SCENARIO)
        page.keyboard.press("n")
        expect(page.locator(".rb-play-side")).to_contain_text("task t2")
        expect(page).to_have_url(re.compile("task=t2"))
    assert "1 reproduced" in rollbook(tmp_path, "verify", "--db", db.path).stdout
    rollbook(tmp_path, "export", "--where", "success:true", "-o", "out.jsonl", "--db", db.path)
    [row] = read_jsonl(tmp_path / "out.jsonl")
    said = [message["content"] for message in row["messages"] if message.get("content")]
    assert said == [OPENING, "Which order?", "It is A17.", "Sure?", "Yes.", "Refunded.", "Done."]


def test_the_desk_needs_no_key_and_its_state_is_fetched_only_on_request(page, db):
    page.goto("/run?env=shop-desk&policy=scripted-hasty&first=12")
    press(page, "Start run")
    expect(page.get_by_text("12 of 12 episodes")).to_be_visible()
    lost = next(find_episodes(db, "success:false"))
    with page.expect_response("**/api/replays*") as fetched:
        open_review(page, q=f"id:{lost.id}")
    assert not fetched.value.json()[0].keys() & {"state", "changes"}
    expect(page.locator(".rb-review")).not_to_contain_text('"say"')
    press(page, "Show the state")
    expect(page.locator(".rb-state .rb-wrong").first).to_be_in_viewport()
    page.get_by_text("The whole state").click()
    expect(page.locator(".rb-state")).to_contain_text('"customer_id"')
    page.keyboard.press("l")
    expect(page.locator(".rb-state .rb-wrong")).to_have_count(0)
    expect(page.locator(".rb-state")).not_to_contain_text(re.compile("[✓✕]"))

    refused = next(episode for episode in find_episodes(db) if episode.reference["actions"] == [])
    open_review(page, q=f"id:{refused.id}")
    expect(page.get_by_role("region", name="Grades")).to_contain_text("No call is expectedMust say: ")

    page.goto(f"/play?env=shop-desk&task={lost.task}")
    expect(page.locator(".rb-stage")).to_contain_text(lost.messages[1].content)
    reply(page, "What is your order number?", "Step 2")
    go_to(page, "Review")
    expect(page.locator(".rb-position")).not_to_be_empty()
    page.go_back()
    expect(page.locator(".rb-play-side")).to_contain_text("Step 2")
    expect(page.locator(".rb-stage")).to_contain_text("It is order ORD-")
    page.get_by_label("order_id").click()
    page.keyboard.type("ORD-1\n")
    expect(page.locator(".rb-stage")).to_contain_text("no order 'ORD-1'")
    press(page, "End and save")
    press(page, "End it unsolved")
    expect(page.locator(".rb-ending")).to_contain_text("cut off")
    expect(page.locator(".rb-stage")).to_contain_text("no order 'ORD-1'")
    assert count_episodes(db, f"policy:human:tester task-key:{lost.task_key}") == 1


def test_an_mcp_servers_url_is_played_and_its_images_are_drawn(page, db, tmp_path):
    (path := tmp_path / "draw.csv").write_text("prompt\nDraw something.\n")
    with mcp_servers.serve_notes([]) as url, scripted_model(drawing) as model:
        page.goto("/run?env=A+task+file")
        drop(page, path)
        choose(page, "Tools", "A server's URL")
        type_in(page, "Server's URL", f"{url}\n")
        expect(page.get_by_text("3 tools: list_notes, add_note, picture")).to_be_visible()
        type_in(page, "Endpoint", f"{model.url}\n")
        expect(page.get_by_text("Sampling and budget", exact=True)).to_be_visible()
        press(page, "Start run")
        expect(page.get_by_text("1 of 1 episodes")).to_be_visible()
    assert get_run(db, 1).plan["tasks"]["tools"] == f"mcp+{url}/mcp"
    open_review(page)
    expect(page.locator(".rb-output img")).to_have_attribute("src", re.compile("^data:image/png"))


def drawing(request):
    is_drawn = any(message["role"] == "tool" for message in request["messages"])
    return "There." if is_drawn else completion(calls=[("picture", {"size": 3})])


def test_a_link_names_no_tools_and_advice_names_no_flag(page, db, tmp_path):
    dialogues.write(tmp_path, tools=NOTING_IMPORTS)
    page.goto(f"/run?env=A+task+file&policy=random&toolset={tmp_path / 'tools.py'}")
    drop(page, tmp_path / "tasks.jsonl")
    expect(page.get_by_text("This dashboard was not started with")).to_be_visible()
    choose(page, "Tools", "None")
    choose(page, "Simulated user", "None")
    expect(page.get_by_role("alert")).to_contain_text("Choose 'A language model' as the Simulated user.")
    assert not (tmp_path / "tools.py.imports").exists()


def test_a_column_that_is_named_as_the_scenario_is_no_prompt_and_brings_a_user(page, tmp_path):
    (path := tmp_path / "told.csv").write_text(f'instruction\n"{SCENARIO}"\n')
    page.goto("/run?env=A+task+file")
    drop(page, path)
    page.get_by_text("Columns", exact=True).click()
    settled(page)
    choose(page, "Scenario column", "instruction")
    expect(box(page, "Prompt column")).to_have_value("None")
    expect(box(page, "Simulated user")).to_have_value("A language model")
