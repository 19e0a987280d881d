"""From a name to a format."""

from rollbook.backend.core.registry import Registry

WRITERS = Registry(
    "format",
    "rollbook.writers",
    {
        "messages": "rollbook.backend.formats.chats.messages:MessagesWriter",
        "prompt-completion": "rollbook.backend.formats.chats.prompt_completion:PromptCompletionWriter",
        "tokens": "rollbook.backend.formats.training.tokens:Tokens",
        "axolotl": "rollbook.backend.formats.training.axolotl:Axolotl",
        "openai": "rollbook.backend.formats.training.openai:OpenAi",
        "sharegpt": "rollbook.backend.formats.chats.sharegpt:ShareGptWriter",
        "parquet": "rollbook.backend.formats.training.parquet:Parquet",
        "dpo": "rollbook.backend.formats.training.dpo:DpoWriter",
        "kto": "rollbook.backend.formats.training.kto:Kto",
        "ragen": "rollbook.backend.formats.ragen.writer:Ragen",
        "episodes": "rollbook.backend.formats.episodes:EpisodesWriter",
        "atif": "rollbook.backend.formats.agents.atif:AtifWriter",
        "rollbook": "rollbook.backend.formats.archive:ArchiveWriter",
    },
)
READERS = Registry(
    "format",
    "rollbook.readers",
    {
        "rollbook": "rollbook.backend.formats.archive:ArchiveReader",
        "atif": "rollbook.backend.formats.agents.atif:AtifReader",
        "inspect": "rollbook.backend.formats.benchmarks.inspect_log:InspectLog",
        "verifiers": "rollbook.backend.formats.benchmarks.verifiers:Verifiers",
        "swe-agent": "rollbook.backend.formats.agents.swe_agent:SweAgent",
        "tau-bench": "rollbook.backend.formats.benchmarks.tau_bench:TauBench",
        "openenv": "rollbook.backend.formats.benchmarks.openenv_collect:OpenEnvCollect",
        "claude-code": "rollbook.backend.formats.agents.claude_code:ClaudeCode",
        "codex": "rollbook.backend.formats.agents.codex:Codex",
        "openhands": "rollbook.backend.formats.agents.openhands:OpenHands",
        "openhands-eval": "rollbook.backend.formats.agents.openhands:OpenHandsEval",
        "tau2-bench": "rollbook.backend.formats.benchmarks.tau2_bench:Tau2Bench",
        "otlp": "rollbook.backend.formats.traces.otlp:Otlp",
        "langfuse": "rollbook.backend.formats.traces.langfuse:Langfuse",
        "episodes": "rollbook.backend.formats.episodes:EpisodesReader",
        "rl-run": "rollbook.backend.formats.ragen.reader:RlRun",
        "duel": "rollbook.backend.formats.benchmarks.duel_history:DuelHistory",
        "pairwise": "rollbook.backend.formats.benchmarks.pairwise:Pairwise",
        "responses": "rollbook.backend.formats.chats.responses:ResponsesReader",
        "gemini": "rollbook.backend.formats.chats.gemini:GeminiReader",
        "api-calls": "rollbook.backend.formats.calls.api_calls:ApiCalls",
        "grpo": "rollbook.backend.formats.benchmarks.rollouts:Grpo",
        "verl": "rollbook.backend.formats.benchmarks.rollouts:Verl",
        "sharegpt": "rollbook.backend.formats.chats.sharegpt:ShareGptReader",
        "preference": "rollbook.backend.formats.chats.preference:PreferenceReader",
        "prompt-completion": "rollbook.backend.formats.chats.prompt_completion:PromptCompletionReader",
        "messages": "rollbook.backend.formats.chats.messages:MessagesReader",
        "memory": "rollbook.backend.formats.chats.memory:Memory",
        "message-list": "rollbook.backend.formats.chats.messages:MessageList",
        "alpaca": "rollbook.backend.formats.chats.table:Alpaca",
        "table": "rollbook.backend.formats.chats.table:Table",
    },
)
"""A file goes to the first that fits, so a format stands before any whose keys it also has."""
FIRST_READERS = frozenset(
    (
        *("rollbook", "atif", "inspect", "verifiers", "swe-agent", "tau-bench", "openenv", "episodes"),
        *("rl-run", "duel", "pairwise", "sharegpt", "preference", "prompt-completion", "messages", "memory"),
    )
)
"""Those that 0.1.0 asked before any plug-in."""
