from unittest.mock import Mock

import pytest

from copilot_server.backends.base import Ended, Failed, Job
from copilot_server.backends.sharing import SharedBackend
from copilot_server.request import Sampling


@pytest.fixture
def pair():
    sharers = []
    return [SharedBackend(Mock(step=Mock(return_value=[])), sharers, for_edits=each) for each in (False, True)]


def started(backend, n=1, **fields):
    backend.submit(job := Job([1], Sampling(n=n), frozenset(), **fields))
    return job


def computes(shared):
    shared._backend.step.reset_mock()
    shared.step()
    return shared._backend.step.called


def test_a_completion_goes_before_an_edit_and_that_before_work_ahead(pair):
    completions, edits = pair
    ahead = started(completions, background=True)
    assert computes(completions)
    edit = started(edits, background=True)
    assert (computes(completions), computes(edits), ahead.interrupted(), edit.interrupted()) == (
        False,
        True,
        True,
        False,
    )
    typed = started(completions, n=2)
    assert (computes(completions), computes(edits), edit.interrupted()) == (True, False, True)
    completions.cancel(typed, 0)
    assert not computes(edits)
    completions.cancel(typed, 1)
    assert computes(edits)


@pytest.mark.parametrize("end", ["ended", "failed", "cancel", "reset", "close"])
def test_however_a_completion_ends_the_edit_goes_on(pair, end):
    completions, edits = pair
    job, _ = started(completions), started(edits)
    if event := {"ended": Ended(job, 0, "stop"), "failed": Failed(job, "")}.get(end):
        completions._backend.step.return_value = [event]
        completions.step()
    else:
        getattr(completions, end)(*[job] * (end == "cancel"))
    assert computes(edits)
