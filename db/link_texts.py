"""Texts that are too long for a page's URL, which holds their key instead."""

from rollbook.db.database import Database
from rollbook.db.jsontext import scrub


def store_text(db: Database, key: str, text: str) -> None:
    db.change("REPLACE INTO setting (key, value) VALUES ('link text:' || ?, ?)", scrub(key), scrub(text))


def find_text(db: Database, key: str) -> str | None:
    return db.setting(f"link text:{scrub(key)}")
