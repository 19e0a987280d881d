from itertools import combinations, product

import pytest

from rollbook.backend.exporting.export import Export
from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records.merit import BY_OUTCOME, is_preferred, match_score
from support.chats import answer, chat, user


def attempt(said="a", success=None, reward=None, **fields):
    return chat(user("q"), answer(said), instance="x", success=success, total_reward=reward, **fields)


@pytest.mark.parametrize(
    ("left", "right", "score"),
    [
        ((True, 1), (False, 3.25), 1),
        ((True, 1), (True, 2), 0),
        ((False, -1), (False, -2), 1),
        ((True, None), (False, None), 1),
        ((True, 1), (True, 1), 0.5),
        ((None, 2), (True, 1), 1),
        ((True, None), (True, 5), 0.5),
        ((None, None), (False, 0), 0.5),
    ],
)
def test_success_decides_a_match_before_the_return(left, right, score):
    one, other = attempt("a", *left), attempt("b", *right)
    assert (match_score(one, other), match_score(other, one)) == (score, 1 - score)


@pytest.mark.parametrize("verdicts", [(False, True), (None,)])
def test_sql_ranks_episodes_as_their_matches_do(db, verdicts):
    add_episodes(db, [attempt("a", *outcome) for outcome in product(verdicts, (0, -1, 3.25, 1, 1))])
    with db.read() as connection:
        sql = f"SELECT rank() OVER (ORDER BY {BY_OUTCOME}) AS place, success, total_reward FROM episode e"
        rows = connection.exec_driver_sql(sql).all()
    for one, other in combinations(rows, 2):
        assert match_score(one, other) == (0.5 if one.place == other.place else one.place < other.place)


def test_no_pair_goes_against_the_order_of_best_of(db):
    for label in ("bad", None, "unsure", "good"):
        ids = add_episodes(db, [attempt("a", *outcome) for outcome in product((False, True), (1, 3))])
        if label:
            label_episodes(db, label, ids=ids)
    pairs = list(combinations(find_episodes(db, best_first=True), 2))
    assert any(is_preferred(earlier, later) for earlier, later in pairs)
    assert not any(is_preferred(later, earlier) for earlier, later in pairs)


def test_best_of_goes_by_label_success_return_and_then_steps(db):
    slow = chat(user("q"), answer("a"), user("?"), answer("b"), instance="x", success=True, total_reward=1)
    void = attempt("a", status="error", error="The server went away.", fault="environment", reward=9)
    add_episodes(db, [void, attempt("a", False, 9), slow, attempt("a", True, 1), attempt("a", True, 2)])
    add_episodes(db, [attempt("a", False, 0), attempt("a", True, 9)])
    label_episodes(db, "good", ids=[6])
    label_episodes(db, "bad", ids=[7])
    assert [episode.id for episode in find_episodes(db, best_first=True)] == [6, 5, 4, 3, 2, 1, 7]


def test_a_win_is_chosen_over_a_loss_that_earned_more(db):
    add_episodes(db, [attempt("wrong", False, 3.25), attempt("right", True, 1)])
    [row] = Export(db, "", "dpo").rows()
    assert (row["chosen"][0]["content"], row["rejected"][0]["content"]) == ("right", "wrong")


def test_a_fork_that_lost_its_parents_win_pairs_only_once_it_is_labelled_good(db):
    add_episodes(db, [attempt("hit", True, 1)])
    add_episodes(db, [attempt("stand", False, -1, parent=1, fork_step=0)])
    with pytest.raises(RollbookError, match="No matching episode gives a row"):
        list(Export(db, "", "dpo").rows())
    label_episodes(db, "good", ids=[2])
    assert [row["chosen"][0]["content"] for row in Export(db, "", "dpo").rows()] == ["stand"]
