import json

import pytest

from rollbook.backend.importing.importer import import_records
from rollbook.backend.importing.scan import Scan
from rollbook.db.episodes.queries import find_episodes


@pytest.fixture
def import_logs(db, tmp_path_factory):
    """Imports a new folder of files, each a list of lines by its path. It gives the summary and all episodes."""

    def imported(files, **options):
        folder = tmp_path_factory.mktemp("logs")
        for name, lines in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        summary = import_records(db, Scan(folder, **options))
        return summary, sorted(find_episodes(db), key=lambda episode: episode.id)

    return imported
