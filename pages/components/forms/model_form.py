"""Choosing a model: a saved one, or any other by its endpoint, name and sampling."""

import streamlit as st

from rollbook.backend.core.job_options import ModelLimits
from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.llm.codec import Api
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.prices import Price
from rollbook.backend.llm.settings import ModelSettings, paired_key_variables
from rollbook.backend.models.roles import LIMITS, cast
from rollbook.backend.models.saved import SavedModel, all_models, find_model, get_model
from rollbook.backend.runs.plan import parse_lines
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text, encode
from rollbook.db.records import Json
from rollbook.db.records.credentials import without_credentials
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.text import plain, show_error, showing_errors

_KEY_HELP = (
    "A key in NAME_API_KEY is sent only to the URL in NAME_BASE_URL. Export both before you start Rollbook."
)
NO_KEY = "No key"
_APIS: dict[Api, str] = {
    "chat": "Chat Completions",
    "responses": "Responses",
    "messages": "Anthropic Messages",
}
ANOTHER = "Another model"
_LIMITS = ("budget", "token-budget", "retries", "timeout")
_FOLDED = ("temperature", "reply-tokens", "sampling", "price", *_LIMITS)


def choose() -> ModelSettings | None:
    """Offers the saved models, and the boxes for any other. Returns None until a model is named."""
    visit = visits.current()
    with st.container(gap="xxsmall"):
        picked = _pick_saved()
        settings = None
        if picked not in (None, ANOTHER):
            with showing_errors():
                saved = get_model(context.db(), str(picked))
                st.caption(plain(summary(saved)))
                settings = saved.settings()
    if picked == ANOTHER:
        settings = describe("model")
    if settings is None:
        return None
    with inputs.fold("Budget" if settings.saved else "Sampling and budget", *_FOLDED):
        if not settings.saved:
            settings.sampling, settings.price = choose_sampling(), choose_price()
        _choose_limits(settings)
    try:
        settings.need_price(settings.name)
    except RollbookError as error:
        visit.faults.append(str(error))
    return settings if settings.model else None


def _pick_saved() -> str | None:
    """One that a link names stays on show, so that it is refused by name if it was deleted."""
    asked = inputs.given("saved-model")
    titles = list(
        dict.fromkeys([*(model.title for model in all_models(context.db())), *filter(None, [asked])])
    )
    if not titles:
        return ANOTHER
    usual = ANOTHER if inputs.given("endpoint") and not asked else None
    if usual:
        visits.current().change("saved-model", usual)
    choices = list(dict.fromkeys([*titles, ANOTHER]))
    return inputs.optional_choice("Saved model", "saved-model", choices, placeholder="Choose a model")


def summary(model: SavedModel) -> str:
    facts = [
        f"{model.model}, served by {model.serve} during a run"
        if model.serve
        else f"{model.model} at {model.base_url}",
        *(f"{name} {as_text(v)}" for name, v in model.sampling.items()),
    ]
    if model.price:
        facts.append(f"${model.price.input:g} in and ${model.price.output:g} out, a million tokens")
    if model.trained_on:
        facts.append(f"trained on {model.trained_on}")
    return " · ".join(facts)


def describe(parameter: str) -> ModelSettings | None:
    """Draws the boxes for an endpoint and for the model there, whose name in the URL is `parameter`."""
    visit = visits.current()
    # The endpoint follows the user from page to page.
    if "endpoint" not in visit.defaults and "endpoint" not in visit.values:
        visit.values.update(st.session_state.get("last-endpoint", {}))
    first, second = st.columns(2)
    with first:
        url = inputs.address("Endpoint", "endpoint", placeholder="http://localhost:8000/v1", help=_KEY_HELP)
    if not url:
        st.session_state["last-endpoint"] = {}
        return None
    try:
        settings = ModelSettings(base_url=url)
    except RollbookError as error:
        show_error(error)
        return None
    _choose_access(settings)
    st.session_state["last-endpoint"] = {
        name: visit.values[name] for name in ("endpoint", "api", "key") if name in visit.values
    }
    models, trouble = _models(settings.model_dump(include={"base_url", "api", "key_variable", "key_named"}))
    with second:
        usual = next(iter(models), None)
        settings.model = inputs.optional_choice(
            "Model", parameter, models, usual, accept_new_options=True, placeholder="Type its name"
        )
    with st.container():
        if trouble:
            st.warning(plain(f"The models could not be listed. {trouble}"))
    return settings


def choose_helper(label: str, name: str, placeholder: str) -> str:
    """Returns the name of a model for another role: a saved one, one at the player's endpoint, or nothing."""
    titles = [model.title for model in all_models(context.db())]
    if not titles:
        return inputs.text(label, name, placeholder=placeholder).strip()
    return inputs.optional_choice(label, name, titles, accept_new_options=True, placeholder=placeholder) or ""


def helper(name: str, player: ModelSettings | None) -> tuple[str, ModelSettings | None]:
    """Returns `llm:NAME` and the settings for what `choose_helper` gave. Nothing means the player's own model."""
    may_be_saved = bool(name) or bool(player and player.saved)
    limits = player.model_dump(include=set(LIMITS)) if player else {}
    named = f"llm:{name or (player.name if player else '')}"
    if player is None and not find_model(context.db(), name):
        return named, None  # A page names no endpoint unasked.
    [named], settings = cast(context.db() if may_be_saved else None, [named], beside=player, **limits)
    return named, settings


def choose_price() -> Price | None:
    about = "In dollars for a million tokens: in, out and, if it is less, cached input."
    with st.container(gap="xxsmall"):
        typed = inputs.text("Price", "price", placeholder="Such as 3,15", help=about).strip()
        try:
            return Price.parse(typed) if typed else None
        except RollbookError as error:
            visits.current().faults.append(str(error))
            st.caption(f":red[:material/error: {plain(str(error))}]")
    return None


def _choose_access(settings: ModelSettings) -> None:
    with st.container(horizontal=True):
        chosen = inputs.choice("API", "api", list(_APIS), settings.api, format_func=_APIS.get)
        settings.api = next(api for api in _APIS if api == chosen)
        # Not any variable, as in a command: a visitor could then have any secret sent to a server of theirs.
        variables = [*paired_key_variables(settings.base_url), NO_KEY]
        variable = inputs.choice("Key", "key", variables, help=_KEY_HELP)
        settings.key_variable = None if variable == NO_KEY else variable
        # Only to turn a key down is a choice. A key that is taken is sent for as long as it stays paired.
        settings.key_named = variable == NO_KEY and len(variables) > 1


def choose_sampling() -> Json:
    with st.container(horizontal=True):
        temperature = inputs.decimal("Temperature", "temperature", None, (0, 2), placeholder="Default")
        max_tokens = inputs.whole("Tokens a reply", "reply-tokens", None, 1, placeholder="Default")
    sampling = without_nulls({"temperature": temperature, "max_tokens": max_tokens})
    with st.container(gap="xxsmall"):
        example = "One KEY=VALUE a line, such as reasoning_effort=low"
        about = "Sent with each request. A value of null leaves its key out, as in seed=null."
        typed = inputs.text("Other sampling", "sampling", area=True, placeholder=example, help=about)
        try:
            others = parse_lines(typed)
            if twice := sampling.keys() & others.keys():
                raise RollbookError(f"{min(twice)} is also set in its own box. Clear one of the two.")
            storable = without_credentials(others)
            for name in others:
                if encode(storable[name]) != encode(others[name]):
                    raise RollbookError(
                        f"'{name}' holds a credential, which a page cannot keep safe. "
                        "Take it out, or start this with a command."
                    )
            sampling |= others
        except RollbookError as error:
            visits.current().faults.append(f"In 'Other sampling', {error}")
            st.caption(f":red[:material/error: {plain(str(error))}]")
    return sampling


def _choose_limits(settings: ModelSettings) -> None:
    for name, value in inputs.fields(ModelLimits, *ModelLimits.model_fields).items():
        setattr(settings, name, value)


@st.cache_data(ttl=15, show_spinner="Listing the models", max_entries=20)
def _models(access: Json) -> tuple[list[str], str]:
    try:
        return ChatEndpoint(ModelSettings(**access, timeout=15)).list_models(), ""
    except RollbookError as error:
        return [], str(error)
