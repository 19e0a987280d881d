"""From a name to a reader. Detection tries them in this order, so the more particular come first."""

from rollbook.backend.registry import Registry

READERS = Registry(
    "format",
    "rollbook.readers",
    {
        "rollbook": "rollbook.backend.readers.archive:Archive",
        "atif": "rollbook.backend.readers.atif:Atif",
        "inspect": "rollbook.backend.readers.inspect_log:InspectLog",
        "verifiers": "rollbook.backend.readers.verifiers:Verifiers",
        "swe-agent": "rollbook.backend.readers.swe_agent:SweAgent",
        "tau-bench": "rollbook.backend.readers.tau_bench:TauBench",
        "openenv": "rollbook.backend.readers.openenv_collect:OpenEnvCollect",
        "episodes": "rollbook.backend.readers.episodes:Episodes",
        "rl-run": "rollbook.backend.readers.rl_run:RlRun",
        "duel": "rollbook.backend.readers.duel_history:DuelHistory",
        "pairwise": "rollbook.backend.readers.pairwise:Pairwise",
        "sharegpt": "rollbook.backend.readers.sharegpt:ShareGpt",
        "preference": "rollbook.backend.readers.preference:Preference",
        "prompt-completion": "rollbook.backend.readers.prompt_completion:PromptCompletion",
        "messages": "rollbook.backend.readers.messages:Messages",
        "memory": "rollbook.backend.readers.memory:Memory",
    },
)
