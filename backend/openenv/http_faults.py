"""Says whose fault a hand-written server's unhappy reply is. A refusal is the player's, and all else makes a game void."""

import re
from typing import Any

from rollbook.backend.core.environment import EnvError, Refused
from rollbook.backend.core.goals import TASK_KEYS
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.openenv import frames
from rollbook.backend.openenv.endpoint import Reply
from rollbook.backend.openenv.replies import as_fields
from rollbook.db.jsontext import as_text, as_written
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect

_GAME = r"\b(env|environment|episode|game|session)(_id)?\b"
_NO_GAME = re.compile(
    r"\b(call|post|run|use|must)\b.{0,20}\breset\b|\breset\b.{0,20}\b(first|before)\b"
    rf"|{_GAME}.{{0,60}}\b(not (been )?(found|initiali[sz]ed|started)|expired|already (done|finished|over|ended))"
    rf"|\b(no|no active|no such|unknown|invalid) {_GAME}",
    re.IGNORECASE,
)


class GameLost(EnvError):
    """The server says that no game is in play."""


def need_accepted(reply: Reply, kind: str, dialect: Dialect) -> Json:
    """Returns the reply's fields. `kind` names the request."""
    body = as_fields(reply.body)
    said = body or {"detail": reply.text}
    # These may be about the action, such as a ticket that does not exist, if the server gives a reason of its own.
    has_reason = bool(body) and _reason(body).lower() not in ("not found", "forbidden")
    if reply.status in (400, 422) or (reply.status in (403, 404, 409) and has_reason):
        raise refusal(said, kind, dialect)
    if not reply.ok:
        advice = "See the server's log."
        if kind == "step" and reply.status == 500:
            advice = "Some servers answer a malformed action in this way, so check the action and the server's log."
        raise EnvError(
            f"The server failed on a {kind} (HTTP {reply.status}: {_brief(_reason(said))}). {advice}"
        )
    if kind != "reset" and not body:
        raise EnvError(f"The reply to a {kind} is no JSON object: '{_brief(reply.text)}'.")
    return body


def refusal(body: Json, kind: str, dialect: Dialect) -> EnvError:
    if isinstance(body.get("detail"), list):
        return _invalid(body["detail"], kind, dialect)
    reason = _reason(body)[:2000]
    if kind == "step" and _NO_GAME.search(reason):
        return GameLost(
            f"The server no longer has the game ({reason}). It was restarted, or another program uses it."
        )
    return Refused(f"The server refused the {kind}: {reason}")


def _invalid(faults: list[Any], kind: str, dialect: Dialect) -> EnvError:
    """A fault in what Rollbook adds to an action is not the player's."""
    places = {as_text(as_list(as_object(fault).get("loc"))[1:]): as_object(fault) for fault in faults}
    missing_task = any(places.get(as_text([key]), {}).get("type") == "missing" for key in TASK_KEYS)
    if kind == "reset" and missing_task:
        return Refused("The server starts no game without a task. Name one of its tasks.")
    route, refused = dialect.step, frames.refusal(faults)
    in_query = [name for name in route.query if name in TASK_KEYS]
    added = (*(route.body or ()), *route.headers, *in_query, dialect.session_key)
    is_ours = kind == "step" and any(as_text([name]) in places for name in added)
    return EnvError(str(refused)) if is_ours else refused


def _reason(body: Json) -> str:
    texts = [body.get(name) for name in ("detail", "error", "message")]
    said = next((text for text in texts if text and text is not True), "no reason given")
    return as_written(said)


def _brief(text: str) -> str:
    return " ".join(text.split())[:300]
