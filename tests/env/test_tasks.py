import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ten_chinese_env.support.tasks import Task, results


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
