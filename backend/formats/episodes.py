"""`episodes`: the record that `write_jsonl` writes."""

from rollbook.backend.api.trajectories import as_trajectory
from rollbook.backend.formats.base import Chat, Row, Writer


class Episodes(Writer):
    description = "Observations, actions and rewards, as `write_jsonl` writes them"

    def rows(self, chat: Chat) -> list[Row]:
        kept, record = len(chat.steps_until_masked()), as_trajectory(chat.episode)
        data = {
            "task_id": record.task_id,
            "snippet_id": record.snippet_id,
            "final_score": record.final_score,
            "cumulative_reward": record.cumulative_reward,
            "steps": [vars(step) for step in record.steps[:kept]],
        }
        return [Row(data)]
