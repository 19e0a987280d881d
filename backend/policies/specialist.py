"""`specialist:NAME`: a language model with a specialist's prompt before the environment's own."""

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.core.template import Template
from rollbook.backend.llm.conversation import Conversation
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.policies.llm import LanguageModel
from rollbook.db.database import Database
from rollbook.db.library.specialists import Specialist, get_specialist
from rollbook.db.records import EnvSpec, Json, Message, PolicySpec

NO_MODEL = (
    "No model is configured. Name one and its endpoint: --model NAME --base-url URL, or model= and base_url=."
)


def specialist_spec(specialist: Specialist, settings: Json | None = None) -> PolicySpec:
    return PolicySpec(
        name=f"specialist:{specialist.name}", version=f"v{specialist.version}", settings=settings or {}
    )


class SpecialistPolicy:
    def __init__(self, specialist: Specialist, model: LanguageModel) -> None:
        self._prompt, self._model = specialist.prompt, model
        self.spec = specialist_spec(specialist, {"model": model.model} | model.spec.settings)

    @classmethod
    def from_database(cls, db: Database, name: str, settings: ModelSettings | None) -> "SpecialistPolicy":
        """With its active prompt."""
        return cls(get_specialist(db, name), connect(settings))

    def start(self, env: EnvSpec, seed: int) -> Conversation:
        return self._model.converse(specialist_template(env, self._prompt), seed)


def specialist_template(env: EnvSpec, prompt: str) -> Template:
    template = Template(env)
    template.system = Message(
        role="system", content="\n\n".join(filter(None, [prompt, template.system.content]))
    )
    return template


def connect(settings: ModelSettings | None) -> LanguageModel:
    """The model that the settings name, or the only one that their endpoint has."""
    if settings is None:
        raise CannotPlay(NO_MODEL)
    names = [settings.name] if settings.name else ChatEndpoint(settings).list_models()
    if len(names) != 1:
        raise CannotPlay(NO_MODEL)
    return LanguageModel(names[0], settings)
