"""One list of options: a flag and a widget come from a model's field, and a message names the reader's own."""

import io
import shutil
import subprocess
import sys

import pytest

from rollbook.backend.core import options
from rollbook.backend.exporting.export import Export
from rollbook.backend.importing.importer import preview
from rollbook.backend.importing.scan import Scan
from rollbook.backend.runs.plan import Plan
from rollbook.backend.tasks.file import TaskFile
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from support.agents import agent, calls
from support.tools import ROOT, rollbook


def refusal(act):
    with pytest.raises(RollbookError) as refused:
        act()
    return str(refused.value)


def advice(db):
    """Returns messages that each have a way out by an option."""

    def tasks(data):
        return refusal(lambda: TaskFile(io.BytesIO(data), "a.csv"))

    def logs(data):
        return refusal(lambda: preview(db, Scan(io.BytesIO(data), "a.jsonl")))

    return [
        tasks(b"first,second\nWho?,Nobody\n"),
        tasks(b"question,prompt,answer\nWho?,Say.,Nobody\n"),
        tasks(b"id,question\n1,Who?\n1,Where?\n"),
        tasks("question,answer\nCafé?,Oui\n".encode("cp1252")),
        logs(b'{"first": "a", "second": "b"}'),
        logs(b'{"prompt": "a", "response": "b"}\n{"prompt": 1, oops}\n'),
        refusal(lambda: Plan(env="blackjack", until_wins=2)),
        refusal(lambda: Export(db, "", "tokens").check()),
        *Export(db, "").check().warnings,
    ]


def test_a_message_names_a_flag_for_a_command_and_none_on_a_page(db, monkeypatch):
    add_episodes(db, [agent(calls("look_up", "No such order", failed=True))])
    for_commands = advice(db)
    monkeypatch.setattr(options, "_is_dashboard", True)
    assert len(for_commands) == 10 and all(" --" in said for said in for_commands)
    assert [said for said in advice(db) if " --" in said] == []


@pytest.mark.parametrize(
    "words", ["train a --base b --name c --epochs 0", "run blackjack --max-steps 2000000", "record --quiet 0"]
)
def test_a_number_past_a_fields_limit_is_refused_under_its_flag(tmp_path, words):
    assert f"'{words.split()[-2]}'" in rollbook(tmp_path, *words.split(), code=2).stderr


def test_a_new_field_alone_gives_a_flag_a_widget_a_link_and_a_recipe(tmp_path):
    copy = tmp_path / "rollbook"
    for name in ("backend", "db", "pages"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("__init__.py", "__init__.pyi"):
        shutil.copy(ROOT / name, copy)
    listed = copy / "backend" / "formats" / "options.py"
    field = '    least_steps: int = option(1, "Fewest steps", "Leave out shorter ones.", ge=1, group=MORE)\n'
    listed.write_text(listed.read_text().replace("    ragen: Ragen", f"{field}    ragen: Ragen"))
    script = """
from streamlit.testing.v1 import AppTest
from typer.testing import CliRunner
from rollbook.backend.cli.main import app
from rollbook.backend.exporting.recipes import RECIPES
from rollbook.db.database import Database
from rollbook.pages.components.forms.export_form import as_query

CliRunner().invoke(app, ["export", "--least-steps", "3", "--save-recipe", "long"], catch_exceptions=False)
page = AppTest.from_string('''
import streamlit as st
from rollbook.pages.components import frame, visits
from rollbook.pages.components.forms import export_form
frame.mount = lambda *given, **data: None
visits.enter("export")
st.session_state["fields"] = export_form.choose()[0]
''', default_timeout=60)
page.query_params.update(as_query(RECIPES.get(Database(), "long")))
page.run()
print([box.value for box in page.text_input if box.label == "Fewest steps"], page.session_state["fields"]["least_steps"])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "['3'] 3", done.stderr
