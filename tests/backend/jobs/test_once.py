import itertools
import threading

import pytest

from rollbook.backend.jobs.once import REPEAT_SECONDS, Once


def test_a_repeat_joins_the_first_however_long_that_takes():
    now, release, numbers = [0.0], threading.Event(), itertools.count(1)
    once = Once(lambda: now[0])

    def act():
        release.wait(60)
        return next(numbers)

    first, _ = once.submit("start", act)
    now[0] += 1000
    second, is_repeat = once.submit("start", act)
    release.set()
    assert (first.result(), second.result(), is_repeat) == (1, 1, True)


def test_a_request_is_done_again_only_after_a_pause_and_another_at_once():
    now, numbers = [0.0], itertools.count(1)
    once = Once(lambda: now[0])

    def after(seconds, request):
        now[0] += seconds
        return once.submit(request, numbers.__next__)[0].result()

    asked = [(0, "draw"), (1.2, "draw"), (0, "save"), (REPEAT_SECONDS, "draw")]
    assert [after(*each) for each in asked] == [1, 1, 2, 3]


def test_a_request_that_failed_can_be_tried_again_at_once():
    once = Once(lambda: 0.0)
    with pytest.raises(ZeroDivisionError):
        once.submit("start", lambda: 1 / 0)[0].result()
    assert once.submit("start", lambda: "done")[0].result() == "done"
