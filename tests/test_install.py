import ast
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from support.dashboard import running_dashboard
from support.models import scripted_model
from support.sums import teacher, write_sums
from support.tools import ROOT, read_jsonl


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_does_the_whole_job_outside_the_checkout(tmp_path, origin):
    source, home, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    ignored = shutil.ignore_patterns(".venv", ".git", ".typing", ".*_cache", "build", "*.egg-info", "*.db*")
    shutil.copytree(ROOT, source, ignore=ignored)
    work.mkdir()

    def call(*command):
        subprocess.run(command, cwd=work, check=True, timeout=900)

    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
        [target] = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
        for words in (
            ["init"],
            ["add", "--all"],
            ["commit", "--no-gpg-sign", "--no-verify", "--quiet", "-m", "All"],
        ):
            call(*git, *words)
        target = f"git+{source.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", home)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin/python")
    [site] = home.glob("lib/*/site-packages")
    # The libraries that are already installed. The checkout is not among them, since only a .pth file names it.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    call(
        *pip,
        "install",
        "--quiet",
        "--no-compile",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        target,
    )
    sources = [path for folder in ("backend", "db", "pages") for path in (source / folder).rglob("*.*")]
    missing = [
        path
        for path in sources
        if path.suffix != ".pyc" and not (site / "rollbook" / path.relative_to(source)).exists()
    ]
    assert missing == []
    shutil.rmtree(source)

    command = home / "bin/rollbook"
    call(command, "run", "blackjack", "--episodes", "5")
    call(command, "label", "good", "2", "3")
    call(command, "export", "-o", "train.jsonl")
    assert len(read_jsonl(work / "train.jsonl")) == 2
    write_sums(work / "sums.csv", 9)
    with scripted_model(teacher) as model:
        call(
            command,
            "run",
            "sums.csv",
            "--grader",
            "number",
            "--policy",
            "llm:teacher",
            "--base-url",
            model.url,
        )
    call(command, "export", "--where", "success:true task:sum-0,sum-2", "-o", "sums.jsonl")
    [row] = read_jsonl(work / "sums.jsonl")
    assert [said["content"] for said in row["messages"]] == ["What is 0 + 1?", "Adding 0 and 1 gives 1."]
    with running_dashboard(work / "rollbook.db", [command, "ui", "--no-browser", "--port"]) as dashboard:
        assert (
            httpx.get(f"{dashboard.url}/api/export", trust_env=False, timeout=120).content
            == (work / "train.jsonl").read_bytes()
        )


def test_every_library_that_the_source_imports_is_declared():
    def plain(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-").replace(".", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for names in project["optional-dependencies"].values() for name in names]
    # The first two come with pydantic and jsonschema, whose own interfaces they are part of.
    declared = {"pydantic-core", "referencing", *map(plain, project["dependencies"] + extras)}
    imported = set()
    for folder in ("backend", "db", "pages"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    libraries = (imported & owners.keys()) - sys.stdlib_module_names - {"rollbook"}
    assert "streamlit" in libraries
    assert [name for name in libraries if not declared & set(map(plain, owners[name]))] == []


def declared_and_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = {}
    for file in ("requirements.txt", "requirements-test.txt"):
        lines = re.findall(r"^([\w.-]+)==([\w.]+)", (ROOT / file).read_text(), re.MULTILINE)
        pins[file] = {name: Version(version) for name, version in lines}
    return project, pins


def test_each_library_is_pinned_and_is_bounded_just_above_its_pin():
    project, pins = declared_and_pinned()
    extras = [text for texts in project["optional-dependencies"].values() for text in texts]
    for file, texts in (("requirements.txt", project["dependencies"]), ("requirements-test.txt", extras)):
        for needed in map(Requirement, texts):
            pin = pins[file][needed.name]
            # The pages read Streamlit's DOM, which any of its releases may change.
            bound = f"{pin.major}.{pin.minor + 1}" if needed.name == "streamlit" else str(pin.major + 1)
            if needed.name == "mcp":
                bound = "3"  # openenv holds the pin at version 1, and .ci/check_install.py uses version 2.
            assert pin in needed.specifier, needed
            assert [each.version for each in needed.specifier if each.operator == "<"] == [bound], needed


def test_a_plain_install_can_name_a_model():
    project, pins = declared_and_pinned()
    plain = {Requirement(text).name for text in project["dependencies"]}
    assert {"tokenizers", "huggingface-hub"} <= plain == pins["requirements.txt"].keys()


def test_the_libraries_of_a_named_model_load_only_when_one_is_named():
    program = (
        "import sys, rollbook.backend.exporting.export, rollbook.backend.api.doctor; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True, check=True)
    assert not {"tokenizers", "huggingface_hub"} & set(loaded.stdout.split())
