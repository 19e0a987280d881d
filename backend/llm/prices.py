"""What a model's tokens cost."""

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rollbook.backend.llm.codec import Api, CacheUse
from rollbook.db.errors import RollbookError

_MILLION = 1_000_000
_OF_THE_INPUT = {"messages": (0.1, 1.25)}
"""What reading and writing the cache cost by an API's own docs, as shares of the price of input."""


class Price(BaseModel):
    """In dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    input: float = Field(ge=0, le=_MILLION)
    output: float = Field(ge=0, le=_MILLION)
    cached: float | None = Field(default=None, ge=0, le=_MILLION)
    """For input that is read from the provider's cache."""
    cache_write: float | None = Field(default=None, ge=0, le=_MILLION)

    @classmethod
    def parse(cls, text: str) -> "Price":
        parts = [part.strip().lstrip("$") for part in text.split(",")]
        try:
            return cls.model_validate(dict(zip(list(cls.model_fields)[: len(parts)], parts, strict=True)))
        except (ValidationError, ValueError):
            raise RollbookError(
                f"'{text[:60]}' is no price. Give the dollars for a million tokens in and out, as in 3,15. "
                "A third figure is for cached input, and a fourth for writing the cache."
            ) from None

    def __str__(self) -> str:
        return ",".join(f"{figure:g}" for figure in self.model_dump(exclude_none=True).values())

    def of(self, prompt: float, completion: float, cache: CacheUse | None = None, api: Api = "chat") -> float:
        """Returns the dollars for a call. `prompt` includes the tokens that were cached."""
        read, written = cache or (0, 0)
        read_share, write_share = _OF_THE_INPUT.get(api, (1, 1))
        for_read = self.input * read_share if self.cached is None else self.cached
        for_written = self.input * write_share if self.cache_write is None else self.cache_write
        fresh = max(prompt - read - written, 0)
        return (
            fresh * self.input + read * for_read + written * for_written + completion * self.output
        ) / _MILLION
