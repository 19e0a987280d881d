from rollbook.backend.review.replay import replay, replays
from rollbook.backend.review.states import ROWS_SHOWN, in_brief
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jsontext import encode
from rollbook.db.records.states import changes_between
from support.tools import make_episode


def leaving(before, after, reference=None):
    return make_episode(state=after, changes=list(changes_between(before, after)), reference=reference)


def rows(episode):
    return {row.pop("path"): row for row in in_brief(episode)["state_table"]["rows"]}


def test_the_table_has_what_changed_and_what_should_have():
    before = {"asked": 1, "missed": 1, "unasked": 1, "kept": 1, "gone": {"id": 7}, "sum": 0}
    after = {"asked": 2, "missed": 1, "unasked": 2, "kept": 1, "sum": 0.1 + 0.2}
    expected = {"asked": 2, "missed": 2, "kept": 1, "gone": None, "sum": 0.3}
    found = rows(leaving(before, after, {"state": expected}))
    assert found["asked"] == {"before": "1", "after": "2", "expected": "2", "wrong": False}
    assert found["missed"] == {"before": "1", "after": "1", "expected": "2", "wrong": True}
    assert found["unasked"] == {"before": "1", "after": "2", "expected": "1", "wrong": True}
    assert found["gone.id"] == {"before": "7", "wrong": False}
    assert not found["sum"]["wrong"] and "kept" not in found


def test_an_answer_in_json_is_not_taken_for_an_expected_state():
    brief = in_brief(leaving({"n": 1}, {"n": 2}, {"city": "Lima"}))
    assert "reference" not in brief and not brief["state_table"]["has_expected"]


def test_a_long_value_is_shown_where_it_differs():
    before = {"items": list(range(5000))}
    shown = rows(leaving(before, {"items": [*range(3000), "new", *range(3000, 5000)]}))["items"]
    assert '2999, "new", 3000' in shown["after"] and "2999, 3000" in shown["before"]


def test_a_page_gets_a_short_table_with_the_faults_first_and_show_gets_the_whole(db):
    before, after = ({f"k{n}": f"{word} {n}" for n in range(5000)} for word in ("old", "new"))
    reference = {"state": after | {"k4999": "other"}, "outputs": ["Bye"]}
    [stored] = add_episodes(db, [leaving(before, after, reference)])
    [brief] = replays(db, [stored], whole_state=False)
    assert len(encode(brief)) < 10_000 and brief["reference"] == {"outputs": ["Bye"]}
    assert brief["state_table"]["rows"][0]["path"] == "k4999"
    assert brief["state_table"]["more"] == 5000 - ROWS_SHOWN
    whole = replay(db, stored)
    assert (whole["state"], len(whole["changes"]), whole["reference"]) == (after, 5000, reference)
