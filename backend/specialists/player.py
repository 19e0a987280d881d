"""The model with which a specialist played, made ready to play its trial."""

import os
from collections.abc import Sequence

from rollbook.backend.llm.settings import (
    DEFAULT_TIMEOUT,
    ModelSettings,
    own_url,
    paired_key_variable,
    same_url,
    with_credentials,
)
from rollbook.backend.policies.llm import LanguageModel
from rollbook.db.errors import RollbookError
from rollbook.db.records import Episode, Json


def player_of(episode: Episode, plan: Json, given: Sequence[ModelSettings]) -> LanguageModel:
    """`plan` is that of the episode's run, if it has one. `given` is what the caller of this pass configured."""
    sampling = dict(episode.policy_spec.settings)
    model, url = sampling.pop("model", None), sampling.pop("base_url", None)
    if not isinstance(model, str) or not isinstance(url, str):
        raise RollbookError(
            f"its episode {episode.id} does not say which model played, so pass a `trial` of your own"
        )
    fields: Json = {"base_url": url, "model": model, "api": sampling.pop("api", "chat")}
    if "retries" in sampling:
        fields["retries"] = sampling.pop("retries")
    planned = plan.get("model") or {}
    if planned.get("base_url") != url:
        planned = {}
    # What the caller says of this very endpoint is newer than what the run said.
    here = [settings for settings in given if same_url(settings.base_url, url)]
    for settings in here:
        sampling = with_credentials(sampling, settings.sampling)
    timeouts = [settings.timeout for settings in given if "timeout" in settings.model_fields_set]
    fields["timeout"] = timeouts[0] if timeouts else max(planned.get("timeout", 0), DEFAULT_TIMEOUT)
    return LanguageModel(model, ModelSettings(**fields, **_key_fields(url, planned, here), sampling=sampling))


def _key_fields(url: str, planned: Json, here: Sequence[ModelSettings]) -> Json:
    """Only a key that the caller or the run named for this endpoint, or that is paired with it."""
    for settings in here:
        if settings.key_named:
            return {"key_variable": settings.key_variable, "key_named": True}
    variable, is_named = planned.get("key_variable"), planned.get("key_named")
    if variable and not os.environ.get(variable):
        # Release 0.2.0 stored OpenAI's variable also for an endpoint that needs no key.
        was_needed = is_named is not None or own_url(variable) is None
        if was_needed and not paired_key_variable(url):
            raise RollbookError(
                f"it played at {url} with the key in {variable}, which is not set. "
                "Export that endpoint's key there"
            )
        return {}
    return {"key_variable": variable, "key_named": is_named}
