from unittest.mock import Mock

import pytest

from copilot_server.backends.slots import Slots


@pytest.mark.parametrize(("seconds", "kept"), [(0, 100), (3600, 0)])
def test_an_open_files_text_outlasts_newer_prompts_for_a_while(monkeypatch, seconds, kept):
    slots, clock = Slots(Mock(sequences=6)), Mock(return_value=1)
    monkeypatch.setattr("time.monotonic", clock)

    def compute(token, lasting=False):
        slot = slots.claim(*slots.best_match([token] * 100, ""), "", lasting)
        slot.tokens, slot.prompt_length = [token] * 100, 100
        slots.release(slot)

    compute(0, lasting=True)
    clock.return_value += seconds
    for token in range(1, 20):
        compute(token)
    assert [slots.held([token] * 100, "") for token in (0, 18, 19)] == [kept, 100, 100]
