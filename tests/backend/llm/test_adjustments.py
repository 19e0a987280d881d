import pytest

from rollbook.backend.core.policy import CannotPlay, PolicyError
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.records import Message, ToolCall
from support.model_bodies import responses_body, text_item
from support.models import scripted_model
from support.providers import error
from support.tools import play, rollbook

HELLO = [Message(role="user", content="Hello")]
SAMPLING = {"temperature": 0.2, "presence_penalty": 1, "max_tokens": 99, "seed": 1}


def endpoint_of(model, sampling=SAMPLING):
    return ChatEndpoint(ModelSettings(base_url=model.url, sampling=sampling))


@pytest.mark.parametrize(
    ("refusal", "name"),
    [
        (error(400, "Unrecognized request argument supplied: seed"), "seed"),
        (error(400, "invalid temperature: only 1 is allowed for this model"), "temperature"),
        (error(400, "This is not supported with this model.", param="seed"), "seed"),
        ((400, {"error": "Argument not supported on this model: presencePenalty"}), "presence_penalty"),
        ((422, {"detail": "Unexpected fields in the request: {'seed'}"}), "seed"),
        (
            error(400, f"[{{'type': 'extra_forbidden', 'loc': ('body', 'seed'), 'input': {SAMPLING}}}]"),
            "seed",
        ),
    ],
)
def test_only_the_parameter_that_a_refusal_names_is_left_out(refusal, name, caplog):
    with scripted_model(refusal, "Hi") as model:
        endpoint = endpoint_of(model)
        for _ in range(2):
            endpoint.complete("tiny", HELLO)
    assert [SAMPLING.keys() - request.keys() for request in model.requests] == [set(), {name}, {name}]
    assert caplog.messages == [f"tiny does not take {name}, so it is left out."]


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens is too large: 99. The context length is 200, and your request has 150 input tokens.",
        "messages.1.content: an image of a seed is invalid",
        "Unknown name \"seed\" at 'tools[0].function_declarations[0].parameters': Cannot find field.",
        "tools is not supported with this model",
    ],
)
def test_a_refused_prompt_or_tool_is_reported_and_nothing_is_left_out(text):
    with scripted_model(error(400, text), "Hi") as model, pytest.raises(PolicyError, match="refused"):
        endpoint_of(model).complete("tiny", HELLO)
    assert len(model.requests) == 1


def test_an_adjustment_that_did_not_help_is_forgotten(caplog):
    refusal = error(400, "An image of a seed is not supported")
    with scripted_model(refusal, refusal, "Hi") as model:
        endpoint = endpoint_of(model)
        with pytest.raises(PolicyError):
            endpoint.complete("tiny", HELLO)
        endpoint.complete("tiny", HELLO)
    assert (model.requests[-1]["seed"], caplog.messages) == (1, [])


def test_a_token_limit_is_tried_under_its_other_name_before_it_is_left_out(caplog):
    def answer(request):
        names = request.keys() & {"max_tokens", "max_completion_tokens"}
        return error(400, f"Unknown parameter: {names}") if names else "Hi"

    with scripted_model(answer) as model:
        endpoint_of(model, {"max_completion_tokens": 99}).complete("tiny", HELLO)
    assert [request.get("max_tokens") for request in model.requests] == [None, 99, None]
    assert "max_tokens, so it is left out" in caplog.messages[-1]


def test_a_call_that_gemini_did_not_make_gets_googles_placeholder_signature():
    turn = Message(role="assistant", tool_calls=[ToolCall(id="a", name="look")])
    with scripted_model(error(400, "Function call is missing a thought_signature"), "Hi") as model:
        endpoint_of(model).complete("tiny", [*HELLO, turn, Message(role="tool", tool_call_id="a")])
    [call] = model.requests[1]["messages"][1]["tool_calls"]
    assert call["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}


@pytest.mark.parametrize(
    ("api", "sampling", "refusal"),
    [
        (
            "chat",
            {"reasoning_effort": "minimal"},
            error(
                400,
                "Unsupported value: 'reasoning_effort' does not support 'minimal' with this model. "
                "Supported values are: 'low', 'medium', and 'high'.",
                param="reasoning_effort",
            ),
        ),
        (
            "chat",
            {"reasoning_effort": "minimal"},
            error(400, "`reasoning_effort` does not support 'minimal'"),
        ),
        (
            "responses",
            {"reasoning_effort": "minimal"},
            error(400, "'minimal' is not supported with the 'tiny' model.", param="reasoning.effort"),
        ),
        (
            "messages",
            {"thinking": {"type": "enabled"}},
            error(400, '"thinking.type.enabled" is not supported'),
        ),
        ("chat", {"top_k": 7}, error(400, "top_k does not support 7. Supported values are: 1, 5 and 10.")),
        ("chat", {"temperature": 3}, error(400, "temperature must be at most 2")),
        (
            "chat",
            {"max_tokens": 99},
            error(400, "max_tokens is too large: 99. At most 50 completion tokens."),
        ),
        (
            "chat",
            {"verbosity": "none"},
            (422, {"detail": [{"loc": ["body", "verbosity"], "msg": "Input should be 'low' or 'high'"}]}),
        ),
    ],
)
def test_a_wrong_value_stops_the_run(db, api, sampling, refusal):
    with scripted_model(refusal, "<answer>Stick</answer>") as model:
        run = play(db, policy="llm:tiny", model={"base_url": model.url, "api": api, "sampling": sampling})
    assert (run.status, len(model.requests), count_episodes(db)) == ("failed", 1, 0)
    assert f"does not take this value of {next(iter(sampling))}" in run.message


def test_a_value_that_was_taken_before_is_not_blamed_or_left_out():
    refusal = error(400, "max_tokens does not support 99. Supported values are 1 to 50.")
    with scripted_model("Hi", refusal, "Hi") as model:
        endpoint = endpoint_of(model)
        endpoint.complete("tiny", HELLO)
        with pytest.raises(PolicyError):
            endpoint.complete("tiny", HELLO)


@pytest.mark.parametrize(
    "text",
    [
        "litellm.UnsupportedParamsError: tiny does not support parameters: {'reasoning_effort': 'low'}",
        "reasoning_effort Extra inputs are not permitted [type=extra_forbidden, input_value='low']",
    ],
)
def test_a_refusal_of_a_parameter_may_repeat_its_value(text):
    with scripted_model(error(400, text), "Hi") as model:
        endpoint_of(model, {"reasoning_effort": "low"}).complete("tiny", HELLO)
    assert "reasoning_effort" not in model.requests[1]


def test_a_judge_is_stopped_by_a_wrong_value_too():
    refusal = error(400, "reasoning_effort does not support 'minimal'")
    with scripted_model(refusal, "Hi") as model, pytest.raises(CannotPlay):
        endpoint_of(model, {"reasoning_effort": "minimal"}).complete("tiny", HELLO)


@pytest.mark.parametrize(("api", "sent_as"), [("chat", "reasoning_effort"), ("responses", "reasoning")])
def test_no_episode_records_a_setting_that_was_left_out(db, api, sent_as):
    def answer(request):
        if sent_as in request:
            return error(400, f"Unsupported parameter: '{sent_as}' is not supported with this model.")
        stick = "<answer>Stick</answer>"
        return stick if api == "chat" else responses_body(text_item("a", stick))

    with scripted_model(answer) as model:
        settings = {"base_url": model.url, "api": api, "sampling": {"reasoning_effort": "low", "top_p": 0.5}}
        play(db, policy="llm:tiny", episodes=2, model=settings)
    first, second = find_episodes(db)
    for episode in (first, second):
        assert episode.policy_spec.settings.keys() & {"reasoning_effort", "top_p"} == {"top_p"}
        assert episode.messages[-1].meta["left_out"] == ["reasoning_effort"]


def test_a_repair_whose_setting_was_left_out_is_not_paid_for_again(db, tmp_path):
    play(db, policy="random", episodes=4)

    def answer(request):
        return error(400, "Unsupported parameter: top_p") if "top_p" in request else "<answer>Stick</answer>"

    with scripted_model(answer) as model:
        repair = [
            "repair",
            "run:1",
            "--policy",
            "llm:tiny",
            "--base-url",
            model.url,
            "--sampling",
            "top_p=0.5",
        ]
        rollbook(tmp_path, *repair)
        asked = len(model.requests)
        rollbook(tmp_path, *repair)
    assert len(model.requests) == asked > 0
    assert not any("top_p" in branch.policy_spec.settings for branch in find_episodes(db, "-branch:none"))
