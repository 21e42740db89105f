import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ten_chinese_env.support.tasks import Task, map_in_threads, raise_if_cancelled, results


def test_the_caller_does_what_a_busy_helper_has_not_begun():
    free, calls = threading.Event(), []

    def work(number):
        calls.append((number, threading.current_thread()))
        return -number

    with ThreadPoolExecutor(1) as helper:
        helper.submit(free.wait, 30)
        found = results([Task(helper, work, number) for number in range(3)])
        free.set()
    assert found == [0, -1, -2]
    assert calls == [(number, threading.current_thread()) for number in (2, 1, 0)]


def test_an_error_in_the_helper_reaches_the_caller():
    with ThreadPoolExecutor(1) as helper:
        task = Task(helper, int, "ten")
    with pytest.raises(ValueError, match="ten"):
        task.result()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_map_keeps_the_order_and_works_only_a_little_ahead(threads):
    items, used = itertools.count(), set()

    def work(number):
        used.add(threading.current_thread())
        return -number

    found = map_in_threads(work, items, threads)
    assert list(itertools.islice(found, 20)) == list(range(0, -20, -1))
    found.close()
    assert next(items) <= 20 + 2 * threads
    assert len(used) <= threads and (threads > 1 or used == {threading.current_thread()})


def test_an_error_in_a_map_cancels_the_calls_that_are_running():
    begun, ran_to_the_end = threading.Event(), []

    def work(number):
        if number == 0:
            begun.wait(30)
            raise ValueError("first")
        begun.set()
        for _ in range(3000):
            raise_if_cancelled()
            threading.Event().wait(0.01)
        ran_to_the_end.append(number)

    with pytest.raises(ValueError, match="first"):
        list(map_in_threads(work, range(2), 2))
    assert not ran_to_the_end
