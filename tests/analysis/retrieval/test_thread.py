import itertools

import pytest

from copilot_server.analysis.retrieval.thread import IndexThread

PATIENCE = 30


def test_calls_go_before_a_chore_which_rests_while_paused():
    worker, steps = IndexThread(), []
    with worker.paused():
        chore = worker.chore(steps.append(number) for number in range(3))
        assert worker.call(lambda: "answer").result(PATIENCE) == "answer"
        assert worker.call(lambda: list(steps)).result(PATIENCE) == []
    chore.result(PATIENCE)
    assert steps == [0, 1, 2]


def test_the_worker_outlives_faults_and_endless_chores():
    worker = IndexThread()
    with worker.paused():
        failing = worker.chore(1 / 0 for _ in range(1))
        endless = worker.chore(itertools.repeat(None))
    with pytest.raises(KeyError):
        worker.call(lambda: {}["missing"]).result(PATIENCE)
    assert endless.cancel()
    with pytest.raises(ZeroDivisionError):
        failing.result(PATIENCE)
