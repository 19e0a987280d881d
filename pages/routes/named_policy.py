"""How the browser names the policy that is to play."""

from pydantic import BaseModel

from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.models.saved import all_models, get_model
from rollbook.backend.policies.registry import policy_names
from rollbook.db.errors import RollbookError
from rollbook.pages.components.context import db


def saved_policies() -> list[str]:
    return [model.policy for model in all_models(db())]


class NamedPolicy(BaseModel):
    """A browser may name a registered policy or a model, and never code to import."""

    policy: str = ""
    """A registered one, or a saved model. Without it, `model` plays."""
    endpoint: str = ""
    model: str = ""

    def resolve(self, env: str) -> tuple[str, ModelSettings | None]:
        if self.policy.startswith("llm:"):
            saved = get_model(db(), self.policy)
            return saved.policy, saved.settings()
        if self.policy:
            if self.policy not in policy_names(env):
                raise RollbookError(f"'{self.policy[:80]}' is not a policy of this environment.")
            return self.policy, None
        if not self.model.strip() or not self.endpoint.strip():
            raise RollbookError("Give the model's endpoint and its name.")
        return f"llm:{self.model.strip()}", ModelSettings(base_url=self.endpoint)
