from support.chats import turns


def test_a_row_that_is_a_request_with_its_reply_keeps_the_replys_schema(import_logs):
    schema = {"type": "object", "properties": {"zip": {"type": "string"}}}
    asked = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    said = turns("Paris", '{"zip": "75001"}')
    rows = [{"messages": said, "response_format": asked}, {"messages": said, "response_format": "short"}]
    summary, episodes = import_logs({"a.jsonl": rows})
    assert [episode.messages[-1].reply_schema for episode in episodes] == [schema, None]
    assert summary.incomplete == {}
