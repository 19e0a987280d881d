"""`Book` takes the ids and numbers that NumPy and pandas give."""

import numpy as np
import pytest

from rollbook import Book
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.db.errors import RollbookError
from support.models import scripted_model
from support.tools import play


@pytest.fixture
def book(db):
    with Book(db.path) as book:
        messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}]
        book.add([{"messages": messages, "reward": np.float32(n), "success": np.bool_(n)} for n in range(12)])
        yield book


@pytest.mark.parametrize("given", [np.int64(12), np.uint8(12), np.array(12), np.float64(12), 12.0, "12"])
def test_one_id_is_taken_in_any_type(book, given):
    assert (book.label("good", given), book.get(given).label, book.count("label:good id:12")) == (
        1,
        "good",
        1,
    )


def test_ids_come_from_a_table(book):
    table = book.dataframe()
    for ids in (table.id[:3], table.id.to_numpy()[:3], table.id[:3].astype(float), list(table.id.values[:3])):
        assert book.label("bad", ids) == 3
    assert book.label("bad", table.id[:0]) == 0
    assert book.count("label:bad") == 3


@pytest.mark.parametrize("given", [True, np.array([True, True]), 1.5, [np.nan], "run:1", [None], 2**70])
def test_what_is_no_id_labels_nothing(book, given):
    with pytest.raises(RollbookError, match="no episode's id"):
        book.label("good", given)
    assert book.count("label:good") == 0


def test_answers_are_taken_from_numpy(db, book):
    questions = [Question(name="done", text="Done?"), Question(name="clarity", text="Clear?", kind="number")]
    save_rubric(db, Rubric(name="shop", questions=questions))
    book.answer(np.int32(2), "shop", "done", np.False_)
    book.answer(np.int64(2), "shop", "clarity", np.float32(3.3))
    assert book.count("id:2 answer.done:no answer.clarity:3.3") == 1


def test_options_are_taken_from_numpy(db, book, tmp_path):
    options = {"per_instance": np.int64(1), "max_tokens": np.float32(500), "redact": np.True_}
    assert book.export(tmp_path / "train.jsonl", "id:2", **options).rows == 1
    assert book.score(session=np.int64(4), reward=np.float32(1), success=np.True_) == []
    with scripted_model('{"reason": "Fine.", "score": 1}') as model:
        assert book.grade("llm:tiny", "id:1", base_url=model.url, timeout=np.int64(30)).scored == 1
    play(db, episodes=4)
    book.repair("env:blackjack", "optimal", tries=np.int64(1), max_branches=np.int64(1))
    assert book.count("branch:probe,repair") <= 1
