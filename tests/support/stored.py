"""Looks for text everywhere in a database, as somebody with the file could."""

import sqlite3
import subprocess
import zlib
from contextlib import closing
from pathlib import Path

from rollbook.db.episodes.bodies import decompress


def holds(path, *texts):
    """Those of the texts that are in the file, its log, a compressed value or the search index."""
    # In a process of its own: closing a file here would release the locks that SQLite holds on it.
    files = [file for file in (Path(path), Path(f"{path}-wal")) if file.exists()]
    found = [subprocess.run(["cat", *files], capture_output=True, check=True).stdout]
    with closing(sqlite3.connect(path)) as connection:
        bodies = connection.execute("SELECT body FROM episode_body UNION ALL SELECT body FROM episode_tail")
        found += [decompress(body) for (body,) in bodies]
        found += [zlib.decompress(data) for (data,) in connection.execute("SELECT data FROM dataset_piece")]
        sql = "SELECT 1 FROM episode_text WHERE episode_text MATCH ?"
        found += [text.encode() for text in texts if connection.execute(sql, (f'"{text}"',)).fetchone()]
    return [text for text in texts if any(text.encode() in data for data in found)]
