from support.chats import turns


def test_a_row_that_is_a_request_with_its_reply_keeps_the_replys_schema(import_logs):
    schema = {"type": "object", "properties": {"zip": {"type": "string"}}}
    asked = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    said = turns("Paris", '{"zip": "75001"}')
    rows = [{"messages": said, "response_format": asked}, {"messages": said, "response_format": "short"}]
    summary, episodes = import_logs({"a.jsonl": rows})
    assert [episode.messages[-1].reply_schema for episode in episodes] == [schema, None]
    assert summary.incomplete == {}


def test_a_row_is_held_to_a_schema_under_either_of_anthropics_names(import_logs):
    asked = {"type": "json_schema", "schema": {"type": "object", "required": ["zip"]}}
    said = turns("Paris", '{"zip": "75001"}')
    rows = [
        {"messages": said, "output_config": {"format": asked}},
        {"messages": said, "output_format": asked},
    ]
    _, episodes = import_logs({"a.jsonl": rows})
    assert [episode.messages[-1].reply_schema for episode in episodes] == [asked["schema"]] * 2


def test_a_form_that_is_no_schema_is_named_and_a_datasets_own_text_is_none(import_logs):
    said = turns("Paris", "75001")
    rows = [
        {"messages": said, "response_format": {"type": "grammar", "grammar": "root ::= [0-9]+"}},
        {"messages": said, "text": {"format": "markdown", "body": "Paris: 75001"}},
        {"messages": said, "text": "Paris: 75001"},
    ]
    _, episodes = import_logs({"a.jsonl": rows})
    assert [[part.needed for part in episode.messages[-1].unread] for episode in episodes] == [[True], [], []]
