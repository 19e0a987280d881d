import pytest

from rollbook.backend.tools.mcp_results import observation_of

IMAGE = {"type": "image", "mimeType": "image/png", "data": "secret"}
URL = "data:image/png;base64,secret"


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("parts", "structured", "seen"),
    [
        ([], None, {"result": "(no result)"}),
        ([text("")], {"content": ""}, {"result": "(empty text)"}),
        ([text("a secret"), text("b")], None, {"result": "a hidden\nb"}),
        ([], {"secret": ["secret"]}, {"result": {"hidden": ["hidden"]}}),
        ([], {"result": []}, {"result": {"result": []}}),
        ([text('{\n  "n": 1\n}')], {"n": 1}, {"result": {"n": 1}}),
        ([text('a "b"\n')], {"content": 'a "b"\n', "success": True}, {"result": 'a "b"\n'}),
        ([text("Found one.")], {"ids": [17]}, {"result": 'Found one.\n{"ids": [17]}'}),
        ([], {"isError": True}, {"result": '{"isError": true}'}),
        ([], {"content": [1]}, {"result": '{"content": [1]}'}),
        ([IMAGE], {"content": [IMAGE]}, {"result": "(an image)", "images": [URL]}),
        ([text("Two:"), IMAGE, IMAGE], None, {"result": "Two:", "images": [URL, URL]}),
        ([IMAGE | {"mimeType": "image/tiff"}], None, {"result": "(left out: image, image/tiff)"}),
        (
            [{"type": "audio", "mimeType": "audio/wav", "data": "AA"}],
            None,
            {"result": "(left out: audio, audio/wav)"},
        ),
        ([{"type": "resource_link", "name": "A", "uri": "x://a"}], None, {"result": "Link to A (x://a)"}),
        (
            [{"type": "resource", "resource": {"uri": "x://a", "text": "B"}}],
            None,
            {"result": "Resource x://a:\nB"},
        ),
        (
            [{"type": "resource", "resource": {"uri": "x://a", "blob": "AA", "mimeType": "application/zip"}}],
            None,
            {"result": "(left out: the binary resource x://a, application/zip)"},
        ),
    ],
)
def test_each_kind_of_content(parts, structured, seen):
    result = {"content": parts, "structuredContent": structured}
    shown = observation_of("look", result, lambda words: words.replace("secret", "hidden"))
    assert shown == {"tool_name": "look"} | seen


@pytest.mark.parametrize(
    ("parts", "error"),
    [([text("No such order.")], "No such order."), ([], "The tool failed, and did not say why.")],
)
def test_a_failure_is_never_blank(parts, error):
    assert observation_of("look", {"content": parts, "isError": True}, str) == {
        "tool_name": "look",
        "error": error,
    }
