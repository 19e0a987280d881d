import os
import shlex
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement

from rollbook.backend.system import extras
from rollbook.db.errors import RollbookError


def advice():
    with pytest.raises(RollbookError) as raised:
        extras.require("not_installed", "sb3")
    return str(raised.value).partition("Run: ")[2]


def test_the_command_names_this_python_and_the_libraries_of_the_extra():
    python, *words = shlex.split(advice())
    assert (python, words[:3]) == (sys.executable, ["-m", "pip", "install"])
    assert [word.partition("<")[0].partition(">")[0] for word in words[3:]] == [
        "gymnasium",
        "stable-baselines3",
    ]


def test_an_environment_without_pip_is_given_to_uv(tmp_path, monkeypatch):
    (tmp_path / "uv").touch(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pip", None)
    assert shlex.split(advice())[:5] == ["uv", "pip", "install", "--python", sys.executable]


def test_the_command_works_from_any_folder_with_neither_pip_nor_uv(tmp_path, monkeypatch):
    home = tmp_path / "Ann's $HOME"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    with zipfile.ZipFile(tmp_path / "toy-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy.py", "")
        wheel.writestr("toy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
        wheel.writestr("toy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("toy-1.0.dist-info/RECORD", "")
    with monkeypatch.context() as there:
        there.setattr(sys, "executable", str(home / "bin/python"))
        there.setitem(sys.modules, "pip", None)
        there.setenv("PATH", "")
        command = extras.install_command(Requirement("toy>=1,<2"))
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    subprocess.run(command, shell=True, cwd=tmp_path, env=offline, check=True)
    subprocess.run([home / "bin/python", "-c", "import toy"], check=True)
