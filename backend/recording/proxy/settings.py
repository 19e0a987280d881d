"""What a recording is started with."""

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rollbook.backend.llm.settings import normal_url
from rollbook.backend.system.ports import LOOPBACK

DEFAULT_PORT = 8600
DEFAULT_NAME = "recorded"
QUIET_SECONDS = 600


class RecordingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    upstream: str
    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    name: str = Field(default=DEFAULT_NAME, min_length=1, max_length=200)
    """The episodes' environment."""
    quiet: float = Field(default=QUIET_SECONDS, gt=0, allow_inf_nan=False)
    """An episode ends after this many seconds without a call."""

    @field_validator("upstream")
    @classmethod
    def _normalise(cls, url: str) -> str:
        return normal_url(url)
