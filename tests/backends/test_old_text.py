import pytest

from copilot_server.backends.base import Job
from copilot_server.backends.drafting import PassCosts
from copilot_server.backends.old_text import OldTextDrafter
from copilot_server.request import Sampling
from copilot_server.tokens import common_length

OLD = list(range(100, 300))
CPU = {1: 15, 2: 26, 4: 37, 8: 46}


def passes_for(output, old=OLD, costs=None):
    drafter, job, written, passes = OldTextDrafter(costs), Job([1], Sampling(), frozenset(), old_text=old), 0, 0
    while written < len(output):
        draft = drafter.propose(job, [1, *output[:written]], rows=1, limit=31).tokens
        written += common_length(draft, output[written:]) + 1
        passes += 1
    return passes


@pytest.mark.parametrize(
    ("output", "most"),
    [
        (OLD, 7),
        ([*OLD[:90], 1, 2, 3, *OLD[95:]], 10),
        ([*OLD[:90], 1, 2, 3, *OLD[90:]], 10),
        ([*OLD[:40], *OLD[120:]], 5),
        ([1, 2, 3, *OLD], 11),
        ([*OLD[:20], *OLD[150:170], *OLD[20:]], 9),
    ],
    ids=["unchanged", "replaced", "inserted", "deleted", "new start", "a later line copied"],
)
def test_drafts_find_their_place_after_a_change(output, most):
    assert passes_for(output) <= most


def test_of_two_like_lines_the_one_ahead_is_followed():
    line = list(range(10, 30))
    old = [*line, 1, *range(100, 120), *line, 2, *range(200, 230)]
    assert passes_for([*old[:45], 0, *old[46:]], old) <= 5


def test_on_a_cpu_a_copy_is_drafted_in_long_runs_and_a_chance_match_not_at_all():
    costs = PassCosts(CPU.get, 8)
    assert passes_for(OLD, costs=costs) <= 8
    job = Job([1], Sampling(), frozenset(), old_text=OLD)
    assert OldTextDrafter(costs).propose(job, [1, 5, 6, 150], rows=1, limit=31).tokens == []
