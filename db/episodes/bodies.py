"""An episode's body: all of it that no query needs, as compressed JSON."""

import sys
import zlib
from types import ModuleType
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.episodes import images
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode_own, encode
from rollbook.db.records import MAX_EPISODE_BYTES, Episode, Json, Step

VERSION = 2
"""Steps are stored by position, so a change that older bodies do not fit raises this, and `read` takes each version.

1 is what 0.1.0 wrote, and names no version. 2 keeps images apart, and may be Zstandard.
"""
STEP_FIELDS = ("observation", "action", "reward", "done", "message", "info")
"""A step with no info has only the first five."""
_ZLIB_WINDOW = 2**15
_ZSTD_START = b"\x28\xb5\x2f\xfd"


class Damaged(Exception):
    pass


def write(episode: Episode) -> tuple[bytes, images.Images]:
    fields = {
        "v": VERSION,
        "reset": episode.reset,
        "policy_seed": episode.policy_seed,
        "steps": list(map(_by_position, episode.steps)),
        "final_observation": episode.final_observation,
        "messages": episode.messages,
        "tools": episode.tools,
        "error": episode.error,
    }
    if episode.usage or episode.reference is not None:
        fields |= {"usage": episode.usage, "reference": episode.reference}
    for name in ("step_limit", "unread", "scenario", "changes"):
        if value := getattr(episode, name):
            fields[name] = value
    if episode.state is not None:
        fields["state"] = episode.state
    text = encode(fields)
    if len(text) > MAX_EPISODE_BYTES:
        raise RollbookError(
            f"An episode takes {len(text) >> 20} MB, and the limit is {MAX_EPISODE_BYTES >> 20} MB. "
            "Play fewer steps."
        )
    text, shown = images.take_out(text)
    return compress(text), shown


def _by_position(step: Step) -> tuple[Any, ...]:
    usual = (step.observation, step.action, step.reward, step.done, step.message)
    return (*usual, step.info) if step.info else usual


def read(data: bytes, connection: Connection) -> Json:
    """The fields that `write` stored, with the version in `v`. Raises `Damaged`."""
    text = decompress(data)
    if not text.startswith(b'{"v":2,'):
        return {"v": 1, **decode_own(text)}
    try:
        fields: Json = decode_own(images.put_back(text, connection))
    except LookupError:
        raise Damaged from None
    return fields


def with_last_reward(data: bytes, reward: float) -> bytes:
    """Returns a task's body with another grade as the reward of its last step."""
    body = decode_own(decompress(data))
    if body["steps"]:
        body["steps"][-1][STEP_FIELDS.index("reward")] = reward
    return compress(encode(body))


def final_observation(data: bytes) -> str | None:
    """Returns it for SQL, as JSON, with the last step's info under `info`. A damaged body has none."""
    try:
        body = decode_own(decompress(data))
    except Damaged:
        return None
    seen = body["final_observation"]
    last_step = dict(zip(STEP_FIELDS, body["steps"][-1] if body["steps"] else (), strict=False))
    if "info" in last_step:
        seen = (seen or {}) | {"info": last_step["info"]}
    return encode(seen, strict=True).decode()


def decompress(data: bytes) -> bytes:
    """Raises `Damaged`. SQLite checks no value's content, but both kinds of compression have a checksum."""
    if not isinstance(data, bytes):
        raise Damaged
    if data.startswith(_ZSTD_START):
        try:
            return bytes(zstd().decompress(data))
        except zstd().ZstdError:
            raise Damaged from None
    try:
        return zlib.decompress(data)
    except zlib.error:
        raise Damaged from None


def compress(text: bytes) -> bytes:
    """The window spans the whole body, so a result that is both an observation and a message is stored once."""
    if len(text) <= _ZLIB_WINDOW:
        # Zstandard takes longer to start than zlib takes to read such a body. So would zlib, with its usual tables.
        bits = min(max(len(text).bit_length() + 1, 11), 15)
        compressor = zlib.compressobj(1, wbits=bits, memLevel=bits - 7)
        return compressor.compress(text) + compressor.flush()
    option = zstd().CompressionParameter
    options = {option.compression_level: 3, option.checksum_flag: 1}
    if len(text) > 2**20:
        options |= {option.enable_long_distance_matching: 1, option.window_log: 27}
    return bytes(zstd().compress(text, options=options))


def zstd() -> ModuleType:
    """Imported when it is needed, which for most commands is never."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
