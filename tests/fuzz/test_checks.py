"""The fuzzer's checks on seeded random bytes, which needs no atheris."""

import random

import pytest

from tests.fuzz import copilot_snippets, positions, sentinel_prompts
from tests.fuzz.draw import Draw

CHECKS = (*sentinel_prompts.CHECKS, *copilot_snippets.CHECKS, *positions.CHECKS)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: f"{check.__module__.rpartition('.')[2]}-{check.__name__}")
def test_a_check_holds(check):
    source = random.Random(0)
    for _ in range(1500):
        check(Draw(source.randbytes(400)))
