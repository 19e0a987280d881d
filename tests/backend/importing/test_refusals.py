"""A file that cannot be read is told what would help, and nothing that would not."""

from support.tools import rollbook


def test_a_cut_off_file_of_one_record_is_not_told_to_skip_it(tmp_path):
    (path := tmp_path / "run.traj").write_text('{"trajectory": [{"action": "ls", "obs')
    said = rollbook(tmp_path, "import", path, code=1).stderr
    assert "get a whole copy" in said and "skip" not in said


def test_bytes_that_are_no_text_are_not_called_plain_text(tmp_path):
    (path := tmp_path / "weights").write_bytes(bytes(range(128, 256)) * 9)
    assert "seems to be binary data" in rollbook(tmp_path, "import", path, code=1).stderr
