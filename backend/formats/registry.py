"""From a name to a format."""

from rollbook.backend.registry import Registry

WRITERS = Registry(
    "format",
    "rollbook.writers",
    {
        "messages": "rollbook.backend.formats.messages:Messages",
        "prompt-completion": "rollbook.backend.formats.prompt_completion:PromptCompletion",
        "openai": "rollbook.backend.formats.openai:OpenAi",
        "sharegpt": "rollbook.backend.formats.sharegpt:ShareGpt",
        "parquet": "rollbook.backend.formats.parquet:Parquet",
        "dpo": "rollbook.backend.formats.dpo:Dpo",
        "kto": "rollbook.backend.formats.kto:Kto",
        "ragen": "rollbook.backend.formats.ragen:Ragen",
        "episodes": "rollbook.backend.formats.episodes:Episodes",
        "atif": "rollbook.backend.formats.atif:Atif",
        "rollbook": "rollbook.backend.formats.archive:Archive",
    },
)
