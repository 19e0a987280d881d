"""Setting up a model: its endpoint, its name, its sampling, and one trial call."""

import streamlit as st

from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.llm.codec import Api
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import MOST_RETRIES, ModelSettings, paired_key_variables
from rollbook.backend.runs.plan import parse_lines
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode
from rollbook.db.records import Json
from rollbook.db.records.credentials import without_credentials
from rollbook.pages.components import inputs, visits
from rollbook.pages.components.text import plain, show_error

_KEY_HELP = (
    "A key in NAME_API_KEY is sent only to the URL in NAME_BASE_URL. Export both before you start Rollbook."
)
_NO_KEY = "No key"
_APIS: dict[Api, str] = {
    "chat": "Chat Completions",
    "responses": "Responses",
    "messages": "Anthropic Messages",
}
_FOLDED = ("temperature", "reply-tokens", "sampling", "token-budget", "retries", "timeout")


def choose() -> ModelSettings | None:
    """Returns None until both the endpoint and the model are named."""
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
            "Model", "model", models, usual, accept_new_options=True, placeholder="Type its name"
        )
    with st.container():
        if trouble:
            st.warning(plain(f"The models could not be listed. {trouble}"))
    with inputs.fold("Sampling and budget", *_FOLDED):
        settings.sampling = _choose_sampling()
        _choose_limits(settings)
    return settings if settings.model else None


def _choose_access(settings: ModelSettings) -> None:
    with st.container(horizontal=True):
        chosen = inputs.choice("API", "api", list(_APIS), settings.api, format_func=_APIS.get)
        settings.api = next(api for api in _APIS if api == chosen)
        # Not any variable, as in a command: a visitor could then have any secret sent to a server of theirs.
        variables = [*paired_key_variables(settings.base_url), _NO_KEY]
        variable = inputs.choice("Key", "key", variables, help=_KEY_HELP)
        settings.key_variable = None if variable == _NO_KEY else variable
        # Only to turn a key down is a choice. A key that is taken is sent for as long as it stays paired.
        settings.key_named = variable == _NO_KEY and len(variables) > 1


def _choose_sampling() -> Json:
    with st.container(horizontal=True):
        temperature = inputs.decimal("Temperature", "temperature", None, (0, 2))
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
    with st.container(horizontal=True):
        settings.token_budget = inputs.whole("Token budget", "token-budget", None, 1, placeholder="None")
        about = "Further tries after an unreadable reply."
        settings.retries = inputs.whole("Retries", "retries", settings.retries, 0, MOST_RETRIES, help=about)
        about = "A request with no answer by then is sent once more. Each try may be charged for."
        settings.timeout = inputs.whole(
            "Timeout (s)", "timeout", int(settings.timeout), 1, 86_400, help=about
        )


@st.cache_data(ttl=15, show_spinner="Listing the models", max_entries=20)
def _models(access: Json) -> tuple[list[str], str]:
    try:
        return ChatEndpoint(ModelSettings(**access, timeout=15)).list_models(), ""
    except RollbookError as error:
        return [], str(error)
