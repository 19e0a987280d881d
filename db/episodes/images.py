"""Stores each image once, by its hash, however many observations and messages show it."""

import base64
import binascii
import hashlib
import re
from collections.abc import Sequence

from rollbook.db.connection import Connection
from rollbook.db.sql import LISTED, listed

Images = dict[bytes, bytes]
"""By hash."""

_DATA_URL = re.compile(rb"(data:image/[\w.+-]{1,40};base64,)([A-Za-z0-9+/=]+)")


def take_out(body: bytes) -> tuple[bytes, Images]:
    """JSON in which each data URL holds its image's hash, and the images."""
    images: Images = {}
    if b"data:image/" not in body:
        return body, images

    def with_hash(url: re.Match[bytes]) -> bytes:
        if (image := _decoded(url[2])) is None:
            return url[0]
        key = hashlib.blake2b(image, digest_size=18).digest()
        images[key] = image
        return url[1] + base64.b64encode(key)

    return _DATA_URL.sub(with_hash, body), images


def put_back(body: bytes, connection: Connection) -> bytes:
    """Raises LookupError if an image is gone."""
    if b"data:image/" not in body:
        return body

    def with_image(url: re.Match[bytes]) -> bytes:
        if (key := _decoded(url[2])) is None:
            return url[0]
        found = connection.values("SELECT data FROM image WHERE hash = ?", key)
        return url[1] + base64.b64encode(found[0])

    return _DATA_URL.sub(with_image, body)


def _decoded(text: bytes) -> bytes | None:
    """None unless encoding it gives the same text again. Such text stays in the body, and no hash is like it."""
    try:
        data = base64.b64decode(text)
    except binascii.Error:
        return None
    return data if base64.b64encode(data) == text else None


def store(connection: Connection, episode_id: int, images: Images) -> None:
    connection.run_many("INSERT OR IGNORE INTO image (hash, data) VALUES (?, ?)", list(images.items()))
    connection.run_many(
        "INSERT OR IGNORE INTO episode_image (episode, hash) VALUES (?, ?)",
        [(episode_id, key) for key in images],
    )


def release(connection: Connection, episode_ids: Sequence[int]) -> None:
    """Delete the images that only these episodes show."""
    sql = f"DELETE FROM episode_image WHERE episode IN {LISTED} RETURNING hash"
    unused = "DELETE FROM image WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM episode_image WHERE hash = ?1)"
    connection.run_many(unused, [(key,) for key in set(connection.values(sql, listed(episode_ids)))])
