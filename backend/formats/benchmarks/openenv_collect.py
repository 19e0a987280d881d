"""What `openenv collect` writes: `results.jsonl`, with the run's names in `metadata.json` beside it."""

from collections.abc import Iterator

from rollbook.backend.formats.chats.chat_row import id_of
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import name_at, need, object_at, optional
from rollbook.backend.formats.log_fields import ending, label_in, problem, sidecar
from rollbook.backend.formats.reader import Reader, ReadResult, Rewards, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import digest
from rollbook.db.records import Json


class OpenEnvCollect(Reader):
    description = "OpenEnv collect output"

    def fits(self, document: Json) -> bool:
        keys = document.keys()
        return {"episode_id", "messages"} <= keys and (
            bool(keys & {"tool_trace", "verify_metrics"}) or {"reward", "done"} <= keys
        )

    def read(self, document: Json, source: Source) -> Iterator[ReadResult]:
        said, run = need(document, "messages", list, "a list of messages"), sidecar(source, "metadata.json")
        task, extra = document.get("task"), object_at(document, "extra")
        own_id = name_at(task, "task_id", "id") if isinstance(task, dict) else ""
        own_id = own_id or id_of(document.get("task_id"))
        rewards = Rewards()
        episode = chat_episode(
            read_messages(said),
            env=label_in(run, "env", "env_id") or "openenv",
            policy=label_in(extra, "model") or label_in(run, "model", "provider"),
            tools=read_tools(document.get("tools")),
            total_reward=rewards.read(document.get("reward")),
            scores=rewards.metrics(document.get("verify_metrics")),
            meta=rest_of(document, "messages", "reward", "done", "tools"),
            **problem(own_id),
            **ending(
                document.get("error") or extra.get("error"),
                cut_short=optional(document, "done", bool, "true or false") is False,
            ),
        )
        if task is not None and not own_id:
            episode.task = str(task) if isinstance(task, str | int) else None
            # Different tasks may open with the same words.
            episode.instance = episode.family = digest([task, episode.instance])
        yield ReadResult(document, [episode], bad_rewards=rewards.bad)
