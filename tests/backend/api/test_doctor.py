import sys
from importlib import metadata

from rollbook.backend.api import doctor
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.llm.settings import ModelSettings
from support.models import scripted_model
from support.servers import dead_url, serve_ours
from support.tools import play, rollbook


def test_a_sound_set_up_passes_and_no_database_is_made(tmp_path):
    with serve_ours(Blackjack) as url, scripted_model("Hello.") as model:
        said = rollbook(
            tmp_path, "doctor", "--server", url, "--base-url", model.url, "--model", "tiny"
        ).stdout
    assert "blackjack is healthy" in said and "tiny answered" in said
    assert list(tmp_path.iterdir()) == []


def test_each_fault_comes_with_its_fix_and_hides_no_other(db, monkeypatch):
    play(db)
    with db.write() as connection:
        connection.exec_driver_sql("DELETE FROM episode_body WHERE id < 3")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(doctor.EXTRAS, "ray", "not_installed")
    with dead_url() as url, scripted_model((401, {})) as model:
        findings = doctor.examine(db.path, url, ModelSettings(base_url=model.url, model="tiny"))
        said = {finding.subject: finding.text for finding in findings if finding.level != "ok"}
    assert "episodes without their steps: 2. Restore a backup" in said["database"]
    assert "install bubblewrap" in said["sandbox"]
    assert f'{sys.executable} -m pip install "ray' in said["extras"]
    assert "that the server is running" in said["server"]
    assert "No key was sent" in said["model"]


def test_an_address_that_cannot_exist_is_a_finding(tmp_path):
    *_, last = doctor.examine(tmp_path / "a.db", model=ModelSettings(base_url="http://127.0.0.256:8000"))
    assert "no usable URL" in last.text


def test_a_library_outside_its_bounds_is_named_with_the_command_that_mends_it(tmp_path, monkeypatch):
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.1" if name == "typer" else real(name))
    said = rollbook(tmp_path, "doctor", code=1).stdout
    assert "typer 0.1" in said and f'{sys.executable} -m pip install "typer' in said
