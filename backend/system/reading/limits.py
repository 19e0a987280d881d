"""How large an input may be."""

from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import MAX_NESTING
from rollbook.db.records import MAX_EPISODE_BYTES

RECORD = 64 * 2**20  # Bytes of UTF-8, after unpacking.
OWN_RECORD = 2 * MAX_EPISODE_BYTES + RECORD  # A `rollbook` row escapes its episode, and adds the metadata.
ARCHIVE_DEPTH = 2  # A zipped folder of Inspect logs is zips in a zip.
UNPACKED = 64 * 2**30
RATIO = 500  # Gzip packs one record, repeated, about 300 times, and a run of one byte 1,000 times.
ANY_RATIO = 64 * 2**20

TOO_LARGE = f"the record is over the limit of {RECORD >> 20} MiB. Split it into smaller records."
TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep. Flatten it."


def size_in_words(limit: int) -> str:
    return f"{limit:,} bytes" if limit % 2**20 else f"{limit >> 20} MiB"


def allowance(packed: int) -> int:
    """The most that so many bytes may unpack to."""
    return min(UNPACKED, max(ANY_RATIO, RATIO * packed))


def unpacks_too_far(name: str) -> RollbookError:
    return RollbookError(
        f"{name} unpacks to more than the limit: {RATIO} times its size, and {UNPACKED // 2**30} GiB at most. "
        "If you trust it, unpack it yourself and import the result."
    )
