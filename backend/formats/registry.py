"""From a name to a format."""

from rollbook.backend.registry import Registry

WRITERS = Registry(
    "format",
    "rollbook.writers",
    {
        "messages": "rollbook.backend.formats.messages:Messages",
    },
)
