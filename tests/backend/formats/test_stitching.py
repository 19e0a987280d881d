from rollbook.backend.formats.shapes.messages import read_message, read_messages
from rollbook.backend.formats.traces.episodes import episode_of
from rollbook.backend.stitching.traces import ModelCall, stitch

ASK = {"role": "user", "content": "Rain?"}
MORE = {"role": "user", "content": "Sure?"}


def answer(text, **more):
    return {"role": "assistant", "content": text} | more


def calling(call_id, arguments='{"a": 1, "b": 2}', **more):
    return answer("", tool_calls=[{"id": call_id, "name": "look", "arguments": arguments}], **more)


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def call(history, reply=None, **fields):
    return ModelCall(read_messages(history), read_message(reply)[0] if reply else None, **fields)


def targets(conversation):
    return [said.content for said in conversation.messages if said.role == "assistant" and not said.masked]


def test_a_history_that_a_client_respelled_is_one_conversation():
    def system(checksum):
        return {"role": "system", "content": f"x-anthropic-billing-header: cch={checksum}\nBe brief."}

    as_parts = {"role": "user", "content": [{"type": "text", "text": "Rain?"}]}
    [only] = stitch(
        [
            call([system(1), ASK], calling("", reasoning="I should look.")),
            call([system(2), as_parts, calling("c9", '{"b":2,"a":1}'), result("c9", "wet")], answer("Yes.")),
        ]
    )
    turn = only.messages[2]
    assert (turn.reasoning, turn.tool_calls[0].id, targets(only)) == ("I should look.", "c9", ["", "Yes."])


def test_tries_with_equal_replies_are_told_apart_by_the_ids_of_their_calls():
    first, second = stitch(
        [
            call([ASK], calling("a", reasoning="first")),
            call([ASK], calling("b", reasoning="second")),
            call([ASK, calling("b"), result("b", "dry")], answer("No.")),
            call([ASK, calling("a"), result("a", "wet")], answer("Yes.")),
        ]
    )
    assert (first.messages[1].reasoning, targets(first)) == ("first", ["", "Yes."])
    assert (second.messages[1].reasoning, targets(second)) == ("second", ["", "No."])


def test_an_example_in_the_prompt_is_context_and_links_nothing():
    shown = [ASK, answer("Example."), MORE]
    found = stitch([call(shown, answer("One.")), call(shown, answer("Two."))])
    assert [(targets(each), each.continues) for each in found] == [(["One."], None), (["Two."], None)]


def test_a_reply_is_trained_on_once_however_often_it_is_continued():
    history = [ASK, answer("Yes."), MORE]
    first, *others = stitch(
        [
            call([ASK], answer("Yes.")),
            call(history, answer("Another model."), model="large"),
            call(history, answer("Quite.")),
            call(history, answer("Again.")),
            call([{"role": "system", "content": "New rules."}, *history], answer("Ruled.")),
        ]
    )
    assert targets(first) == ["Yes.", "Quite."]
    assert [targets(each) for each in others] == [["Another model."], ["Again."], ["Ruled."]]
    assert all(each.continues is first for each in others)


def test_a_failed_call_ends_a_conversation_only_if_it_was_not_tried_again():
    history = [ASK, answer("Yes."), MORE]
    [retried] = stitch(
        [call([ASK], answer("Yes.")), call(history, error="429"), call(history, answer("Quite."))]
    )
    [failed] = stitch([call([ASK], answer("Yes.")), call(history, error="429")])
    assert (episode_of(retried, "chat").status, targets(retried)) == ("finished", ["Yes.", "Quite."])
    assert (episode_of(failed, "chat").error, failed.messages[-1].content) == ("429", "Sure?")
