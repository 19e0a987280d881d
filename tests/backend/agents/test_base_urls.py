import pytest

from rollbook.backend.agents.command import environment


@pytest.mark.parametrize(
    ("host", "redirected"),
    [
        ("api.openai.com", ["OPENAI"]),
        ("mine.openai.azure.com", ["OPENAI"]),
        ("api.anthropic.com", ["ANTHROPIC"]),
        ("gateway.example", ["OPENAI", "ANTHROPIC"]),
    ],
)
def test_a_provider_is_not_sent_the_calls_and_the_key_of_another(monkeypatch, host, redirected):
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.delenv(f"{name}_BASE_URL", raising=False)
    variables = environment("http://recorder.example/s/a", "a", host)
    assert [name for name in ("OPENAI", "ANTHROPIC") if f"{name}_BASE_URL" in variables] == redirected
