"""What a recording is started with."""

from pydantic import ConfigDict, Field, field_validator

from rollbook.backend.core.job_options import RecordingOptions
from rollbook.backend.llm.settings import normal_url
from rollbook.backend.system.ports import LOOPBACK

DEFAULT_NAME = "recorded"


class RecordingSettings(RecordingOptions):
    model_config = ConfigDict(str_strip_whitespace=True)

    upstream: str
    host: str = LOOPBACK
    name: str = Field(default=DEFAULT_NAME, min_length=1, max_length=200)
    """The episodes' environment."""

    @field_validator("upstream")
    @classmethod
    def _normalise(cls, url: str) -> str:
        return normal_url(url)
