import os

import pytest

from rollbook.backend.system.files import replacing


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return [path.stat().st_mode & 0o777 for path in folder.iterdir()]


def test_a_file_is_its_owners_alone_until_it_is_whole(tmp_path):
    with replacing(tmp_path / "train.jsonl") as file:
        file.write(b"{}")
        assert modes(tmp_path) == [0o600]
    assert modes(tmp_path) == [0o644]


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_replaced_keeps_its_mode(tmp_path, mode):
    (tmp_path / "train.jsonl").touch()
    (tmp_path / "train.jsonl").chmod(mode)
    with replacing(tmp_path / "train.jsonl") as file:
        file.write(b"{}")
    assert modes(tmp_path) == [mode]
