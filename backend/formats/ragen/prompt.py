"""The wording of the RAGEN trainer's Blackjack prompt. It is a format: every space in it counts."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

ACTION_NAMES = ("Stick", "Hit")  # An action's id is its position here.

_SYSTEM = "You're a helpful assistant. "
_INSTRUCTION = (
    "You are playing Blackjack against a dealer. "
    "The dealer must hit on 16 or less and stand on 17 or more.\n"
    "Choose either Stick or Hit. Respond with a single action.\n"
    "Example: <answer>Hit</answer>"
)


class RagenSettings(BaseModel):
    """The prompt's settings, under their names in RAGEN's config files, and which episodes to keep."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    env_instruction: str = Field(default=_INSTRUCTION, title="Instruction")
    max_tokens: int = Field(default=64, ge=1, title="Response length")
    max_actions_per_traj: int = Field(default=10, ge=1, title="Actions an episode")
    action_sep: str = Field(default="||", title="Action separator")
    enable_think: bool = Field(default=True, title="Think tags")
    max_actions: int | None = Field(default=None, ge=1, title="Override the cap")
    include_failed: bool = Field(default=False, title="Include failed episodes")

    @property
    def cap(self) -> int:
        """The most actions that a kept episode has, and where each row's countdown starts."""
        return self.max_actions or self.max_actions_per_traj


class RagenPrompt:
    """Words episodes as chats. Make one for a whole file: it prepares the text that rows share."""

    def __init__(self, settings: RagenSettings) -> None:
        thoughts = "<think> [Your thoughts] </think> " if settings.enable_think else ""
        self._cap = settings.cap
        self._think = "<think></think>" if settings.enable_think else ""
        # This number stays the configured one when `max_actions` overrides the cap.
        self._opening = (
            f"{settings.env_instruction}\nYour available actions are:\n{', '.join(ACTION_NAMES)}\n"
            f"You can make up to {settings.max_actions_per_traj} actions, "
            f'separated by the action separator " {settings.action_sep} "'
        )
        self._reminder = (
            f"Always output: {thoughts}<answer> [your answer] </answer> with no extra text. "
            f"Strictly follow this format. Max response length: {settings.max_tokens} words (tokens)."
        )

    def messages(
        self, states: Sequence[str], action_names: Sequence[str], rewards: Sequence[float]
    ) -> list[dict[str, str]]:
        """A system message, then a question and an answer for each action.

        `states[i]` is what was seen before action i, and `rewards[i]` what it earned. The last action's
        reward and any later state are not shown. The caller leaves out episodes longer than the cap.
        """
        messages = [{"role": "system", "content": _SYSTEM}]
        for turn, name in enumerate(action_names):
            lead = f"Reward:\n{rewards[turn - 1]}" if turn else self._opening
            question = (
                f"{lead}\n\nTurn {turn + 1}:\nState:\n{states[turn]}\nWhat is your next move?\n"
                f"You have {self._cap - turn} actions left. {self._reminder}"
            )
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": f"{self._think}<answer>{name}</answer>"})
        return messages
