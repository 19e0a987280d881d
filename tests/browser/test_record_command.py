import os
import shlex
import subprocess
import sys

from playwright.sync_api import expect

from support.hands import drawn, press, type_in
from support.models import scripted_model
from support.tools import ROLLBOOK, ROOT, wait_until


def test_no_command_is_given_for_an_upstream_that_was_not_typed(page):
    page.goto("/record")
    commands = page.get_by_test_id("stCode").filter(has_text="rollbook record")
    drawn(page)
    expect(commands).to_have_count(0)
    for typed, count in [("http://127.0.0.1/v1", 2), ("ftp://127.0.0.1", 0)]:
        type_in(page, "Upstream", typed)
        page.keyboard.press("Enter")
        expect(commands).to_have_count(count)
    expect(page.get_by_text("Type the upstream's URL")).to_be_visible()


def test_the_record_page_gives_a_command_whose_run_is_stopped_but_not_resumed_on_a_page(
    new_page, db, tmp_path
):
    page = new_page()
    rows = (f'{{"question": "Say {n}.", "answer": 1}}\n' for n in range(2))
    (tmp_path / "tasks.jsonl").write_text("".join(rows))
    source = (ROOT / "tests/support/script_agent.py").read_text()
    waits = "import time; time.sleep(600 * int(os.environ['ROLLBOOK_TASK_ID']))"
    (tmp_path / "my_agent.py").write_text(f"{source}\n{waits}")
    with scripted_model("1") as model:
        page.goto("/record")
        type_in(page, "Upstream", model.url)
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"rollbook record --upstream {model.url} -- python")).to_be_visible()
        page.get_by_text("Grade it on a task file").click()
        shown = page.get_by_text(f"--upstream {model.url} --tasks tasks.jsonl")
        expect(shown).to_be_visible()
        words = [sys.executable if word == "python" else word for word in shlex.split(shown.inner_text())]
        env = os.environ | {"ROLLBOOK_DB": str(db.path)}
        with subprocess.Popen([*ROLLBOOK, *words[1:]], cwd=tmp_path, env=env) as run:
            try:
                wait_until(lambda: len(model.requests) == 5)
                page.goto("/run")
                expect(page.get_by_text("4 of 8")).to_be_visible()
                page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
                assert run.wait(60) == 1
            finally:
                run.kill()
    press(page, "Resume")
    expect(page.get_by_text("rollbook record --resume 1 -- COMMAND")).to_be_visible()
