"""Between an Episode and its rows."""

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError
from sqlalchemy import Row

from rollbook.db.connection import Connection
from rollbook.db.derived.search import searchable_text
from rollbook.db.episodes import bodies
from rollbook.db.episodes.images import Images
from rollbook.db.errors import StorageError
from rollbook.db.jsontext import decode, decode_own, digest, encode, scrub, snapshot
from rollbook.db.records import EnvSpec, Episode, Json, PolicySpec, Score, Status, Usage
from rollbook.db.records.calls import calls_of
from rollbook.db.records.credentials import Remover, without_credentials
from rollbook.db.records.facts import FACTS, is_overflow
from rollbook.db.records.findings import findings_of
from rollbook.db.records.identity import task_key_of
from rollbook.db.records.openings import opening_of
from rollbook.db.records.rules import rules_of
from rollbook.db.records.tries import has_views
from rollbook.db.sql import LISTED, listed

CHARACTERS_PER_TOKEN = 4
LONGEST_CAUSE = 500
BAD_REWARD = "bad_reward"
"""In an episode's metadata: why it has no return."""
LEFT_OUT = "left_out"
"""In the metadata of a reply and of its episode: the settings that the endpoint did not take."""

COLUMNS = (
    *("env", "policy", "task", "seed", "instance", "family", "train_step", "seat", "match_key"),
    *("run", "run_index", "attempt", "parent", "fork_step", "status", "success", "total_reward"),
    *("steps", "tokens", "created_at", "env_success", "task_key", "task_source"),
)
_RARE_FIELDS = (*FACTS, "branch", "extra_try", "return_rule", "first_return")
_rare_fields = attrgetter(*_RARE_FIELDS)
RARE_COLUMNS = (*_RARE_FIELDS, "cause", "rules", "success_rule", "is_rewritten", *Usage.model_fields)
"""Most episodes have none of these, and are stored sooner without them."""
SCORES = "(SELECT nullif(json_group_object(name, json(body)), '{}') FROM score WHERE episode = e.id)"
ROOTS_SCORES = f"iif(e.root IS NULL, NULL, {SCORES.replace('e.id', 'e.root')})"
_READ = [
    *(f"e.{name}" for name in COLUMNS if name not in ("env", "policy", "steps", "tokens", "task_source")),
    *(f"e.{name}" for name in (*_RARE_FIELDS, "success_rule", "root", "shares_return")),
    *("e.id", "e.env_spec", "e.policy_spec", "e.label", "e.marks", "b.meta", "b.body"),
]
_FIELDS = [*(column[2:].replace("match_key", "match") for column in _READ), "scores", "roots_scores"]
UNPACKED = ", ".join([*_READ, SCORES, ROOTS_SCORES])
WITH_BODY = "CROSS JOIN episode_body b ON b.id = e.id"
NO_RETURN = "The return was not a finite number, so the episode has none."
SpecT = TypeVar("SpecT", EnvSpec, PolicySpec)


class Parts(NamedTuple):
    """An episode's rows of `call` and of `finding`, without its id."""

    calls: list[tuple[Any, ...]]
    findings: list[tuple[str, int, str]]


class Packed(NamedTuple):
    """An episode made ready to store, before the write lock is taken. Cheap to hold, and to send."""

    env_spec: EnvSpec
    policy_spec: PolicySpec
    place: tuple[int | None, str]
    """Its index in its run, and its seat."""
    status: Status
    error: str | None
    fault: str | None
    steps: int
    row: tuple[Any, ...]
    rare_row: tuple[Any, ...] | None
    meta: str | None
    body: bytes
    text: str
    parts: Parts
    opening: str | None
    scores: dict[str, Score]
    images: Images
    is_tail: bool
    """Whether it holds only what a running episode has gained since it was last packed."""

    @property
    def won(self) -> bool:
        return bool(self.row[COLUMNS.index("success")]) and self.status != "error"


class Length(NamedTuple):
    steps: int
    messages: int


def pack(episode: Episode, after: Length | None = None) -> Packed:
    """With `after`, the tail of a running episode, of which that much is stored already."""
    if after:
        gained = {"steps": episode.steps[after.steps :], "messages": episode.messages[after.messages :]}
        episode = episode.model_copy(update=gained)
    if not math.isfinite(episode.total_reward or 0):
        # Only an assignment gets this past the model's own check.
        meta_with_note = {BAD_REWARD: NO_RETURN} | episode.meta
        episode = episode.model_copy(update={"total_reward": None, "meta": meta_with_note})
    if episode.status == "error" and episode.fault in (None, "policy") and is_overflow(episode.error or ""):
        episode = episode.model_copy(update={"fault": "context"})
    episode = Remover().episode(_with_settings_as_played(episode))
    body, images = bodies.write(episode)
    text = searchable_text(episode)
    length = sum(map(len, _spoken(episode))) if episode.messages else len(text)
    row = (
        *(scrub(episode.env), scrub(episode.policy), episode.task and scrub(episode.task), episode.seed),
        *(scrub(episode.instance), scrub(episode.family), episode.train_step, episode.seat, episode.match),
        *(episode.run, episode.run_index, episode.attempt, episode.parent, episode.fork_step),
        *(episode.status, episode.success, episode.total_reward),
        *(len(episode.steps), length // CHARACTERS_PER_TOKEN, episode.created_at),
        *(_env_success(episode), task_key_of(episode), episode.task_source),
    )
    # SQLite's JSON functions refuse NaN.
    meta = encode(episode.meta, strict=True).decode() if episode.meta else None
    return Packed(
        episode.env_spec,
        episode.policy_spec,
        (episode.run_index, episode.seat),
        episode.status,
        episode.error,
        episode.fault,
        len(episode.steps),
        row,
        _rare_row(episode),
        meta,
        body,
        text,
        parts_of(episode),
        opening_of(episode),
        episode.scores,
        images,
        after is not None,
    )


def parts_of(episode: Episode) -> Parts:
    if episode.status == "running":
        return Parts([], [])
    calls = calls_of(episode)
    findings = [(kind, step, scrub(detail)) for kind, step, detail in findings_of(episode, calls)]
    return Parts([call.row() for call in calls], findings)


def _with_settings_as_played(episode: Episode) -> Episode:
    """Without the settings that the model's endpoint refused. Its last reply names them all."""
    settings = episode.policy_spec.settings
    if not settings:
        return episode
    replies = (said for said in reversed(episode.messages) if said.role == "assistant")
    refused = next((said.meta.get(LEFT_OUT) for said in replies), None)
    names = [name for name in settings if isinstance(refused, list) and name in refused]
    if not names:
        return episode
    policy = without_settings(episode.policy_spec, names)
    return episode.model_copy(update={"policy_spec": policy, "meta": episode.meta | {LEFT_OUT: names}})


def without_settings(policy: PolicySpec, names: Container[str]) -> PolicySpec:
    kept = {name: value for name, value in policy.settings.items() if name not in names}
    return policy.model_copy(update={"settings": kept})


def _env_success(episode: Episode) -> bool | None:
    return episode.env_success if episode.success_rule or episode.success is None else episode.success


def _success_rule(episode: Episode) -> str | None:
    profile = episode.env_spec.profile
    # An edited copy was never played, so nothing can be said of its outcome.
    if episode.status == "running" or "edited" in episode.meta:
        return None
    return episode.success_rule or (profile.success if profile else None) or None


def _rare_row(episode: Episode) -> tuple[Any, ...] | None:
    cause = episode.error and episode.error[:LONGEST_CAUSE]
    own = (*_rare_fields(episode), cause, rules_of(episode), _success_rule(episode), _is_rewritten(episode))
    if own.count(None) == len(own) and not episode.usage:
        return None
    values = (*own, *vars(episode.usage or Usage()).values())
    return tuple(scrub(value) if isinstance(value, str) else value for value in values)


def _is_rewritten(episode: Episode) -> bool | None:
    if has_views(episode.messages):
        return True
    # A conversation that was recorded from its middle starts with answers that are none of its steps.
    first = episode.steps[0] if episode.steps else None
    is_recorded = first and first.observation is None and "ended_by" in episode.meta
    return (
        True
        if first and is_recorded and any(said.masked for said in episode.messages[: first.message])
        else None
    )


def _spoken(episode: Episode) -> list[str]:
    return [
        part
        for message in episode.messages
        for part in (message.content, message.reasoning, *(str(c.arguments) for c in message.tool_calls))
    ]


def packed_rows(connection: Connection, ids: Sequence[int]) -> Iterator[Row[Any]]:
    sql = f"SELECT {UNPACKED} FROM episode e {WITH_BODY} WHERE e.id IN {LISTED} ORDER BY e.id"
    return iter(connection.run(sql, listed(ids)))


def readable_episodes(
    connection: Connection, ids: Sequence[int], specs: dict[int, Any]
) -> Iterator[tuple[Episode, int]]:
    """Yields what `unpack` gives, and passes over a damaged episode."""
    for row in packed_rows(connection, ids):
        with suppress(StorageError):
            yield unpack(row, connection, specs)


def unpack(
    row: Row[Any], connection: Connection, specs: dict[int, Any], *, shared: bool = False
) -> tuple[Episode, int]:
    """`row` has the `UNPACKED` columns. Returns the version of its body too.

    With `shared`, a working part has its root's success, return and scores. Stored again, they would be its own.
    """
    fields = dict(zip(_FIELDS, row, strict=True))
    body = _read_body(fields["id"], fields.pop("body"), connection)
    if fields["status"] == "running":
        _add_tails(fields["id"], body, connection)
    shares_return, roots_scores = fields.pop("shares_return"), fields.pop("roots_scores")
    if fields["root"] and not shared:
        roots_scores = None
        if shares_return:
            fields["total_reward"] = None
        if fields["success_rule"] is None:
            fields["success"] = fields["env_success"]
    if fields["success_rule"] is None and fields["success"] == fields["env_success"]:
        fields["env_success"] = None  # It would only repeat `success`.
    version = body.pop("v")
    fields.update(
        body,
        env_spec=load_spec(connection, EnvSpec, fields["env_spec"], specs),
        policy_spec=load_spec(connection, PolicySpec, fields["policy_spec"], specs),
        marks=decode(fields["marks"]) if fields["marks"] else {},
        meta=decode_own(fields["meta"]) if fields["meta"] else {},
        scores=scores_in(fields["scores"], roots_scores),
        steps=[dict(zip(bodies.STEP_FIELDS, step, strict=False)) for step in body["steps"]],
    )
    try:
        return Episode.model_validate(fields), version
    except ValidationError:
        return Episode.model_validate(_without_bad_rewards(fields)), version


def scores_in(own: str | None, roots: str | None) -> Json:
    """Takes what `SCORES` and `ROOTS_SCORES` give. A part's own score wins."""
    scores: Json = decode(own) if own else {}
    return decode(roots) | scores if roots else scores


def _read_body(episode_id: int, data: bytes, connection: Connection) -> Json:
    try:
        body = bodies.read(data, connection)
    except bodies.Damaged:
        raise StorageError(
            f"Episode {episode_id} is damaged. Restore a backup, or leave it out with -id:{episode_id}."
        ) from None
    if body["v"] > bodies.VERSION:
        raise StorageError(
            f"Episode {episode_id} was written by a newer Rollbook. Upgrade Rollbook to read it."
        )
    return body


def _add_tails(episode_id: int, body: Json, connection: Connection) -> None:
    sql = "SELECT body FROM episode_tail WHERE episode = ? ORDER BY id"
    for data in connection.values(sql, episode_id):
        tail = _read_body(episode_id, data, connection)
        body["steps"] += tail.pop("steps")
        body["messages"] += tail.pop("messages")
        # A recorded call leaves the tools out, since they are long and seldom change.
        body |= tail | {"tools": tail["tools"] or body["tools"]}


def _without_bad_rewards(fields: dict[str, Any]) -> dict[str, Any]:
    """The first release stored a two-player game's NaN or infinite reward, which no Step takes."""
    for step in fields["steps"]:
        if isinstance(step["reward"], float) and not math.isfinite(step["reward"]):
            fields["meta"].setdefault(BAD_REWARD, f"The reward {step['reward']} is not a finite number.")
            step["reward"] = None
    return fields


def spec_digest(spec: EnvSpec | PolicySpec) -> str:
    return digest(_as_stored(spec), size=16)


def _as_stored(spec: EnvSpec | PolicySpec) -> Json:
    fields: Json = snapshot(spec)
    if isinstance(spec, PolicySpec):
        fields["settings"] = without_credentials(fields["settings"])
    return fields


def store_spec(connection: Connection, spec: EnvSpec | PolicySpec) -> int:
    key = spec_digest(spec)
    if known := connection.value("SELECT id FROM spec WHERE digest = ?", key):
        return int(known)
    body = encode(_as_stored(spec)).decode()
    return connection.run("INSERT INTO spec (digest, body) VALUES (?, ?)", key, body).lastrowid


def load_spec(connection: Connection, kind: type[SpecT], spec_id: int, specs: dict[int, Any]) -> SpecT:
    if spec_id not in specs:
        body = connection.value("SELECT body FROM spec WHERE id = ?", spec_id)
        specs[spec_id] = kind.model_validate(decode_own(body))
    spec: SpecT = specs[spec_id]
    return spec
