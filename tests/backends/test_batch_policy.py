from copilot_server.backends.scheduler import Demand, PromptRoom, fair_share

COLD, DECODING, TYPED = Demand("ann", 900, 0), Demand("bob", 1, 3), Demand("cy", 5, 0)


def test_one_user_alone_gets_whole_passes():
    assert fair_share(["ann"] * 6) == [True] * 6
    assert PromptRoom(128).for_pass([COLD, Demand("ann", 1, 3)], 0) == 128


def test_beside_others_a_user_gets_four_rows():
    assert fair_share([*["ann"] * 6, "bob"]) == [True] * 4 + [False] * 2 + [True]


def test_keys_go_before_a_long_prompt_but_cannot_starve_it():
    room = PromptRoom(128)
    assert room.for_pass([COLD], 0) == 128
    assert [room.for_pass([COLD, DECODING, TYPED], now) for now in (1, 1.2, 1.3, 1.4)] == [5, 5, 64, 5]
    assert room.for_pass([COLD, Demand("bob", 1, 500)], 1.5) == 64  # bulk work has no right of way
    assert [room.for_pass([COLD], now) for now in (2, 3, 20)] == [64, 64, 128]
