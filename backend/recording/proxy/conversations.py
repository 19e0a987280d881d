"""Follows the requests that make or edit a conversation which the provider stores.

A reply in such a conversation is whole only if the recorder has seen everything that went into it.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from rollbook.backend.core.json_values import as_object
from rollbook.backend.llm.codec import as_string
from rollbook.backend.recording.proxy.exchange import Exchange
from rollbook.db.database import Database
from rollbook.db.jsontext import decode
from rollbook.db.recorded import NEW_CONVERSATION, Ledger

_CHANGES = re.compile(r"/conversations(?:/([^/]+)/items(?:/[^/]+)?)?/?$")


def changes_a_conversation(method: str, path: str) -> bool:
    return method in ("POST", "DELETE") and bool(_CHANGES.search(path))


@dataclass
class ConversationChange(Exchange):
    def note(self, db: Database) -> None:
        found = _CHANGES.search(self.route.path)
        if self.status != 200 or not found:
            return
        with db.write() as connection:
            ledger = Ledger(db, connection)
            if found[1]:
                ledger.forget_name(unquote(found[1]))
            elif self.is_whole and not as_object(decode(self.body or b"{}")).get("items"):
                made = as_string(as_object(decode(b"".join(self.chunks))).get("id"))
                ledger.name_response([made], NEW_CONVERSATION, None)
