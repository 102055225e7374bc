from copilot_server.backends.llamacpp.threads import ThreadGovernor


def test_threads_stay_while_they_get_their_cores():
    governor = ThreadGovernor(8)
    governor.record(1, wall=1, cpu=7.5)
    governor.record(1.02, wall=0.02, cpu=0.02)  # one slow pass is no trend
    assert governor.threads(1.02) == 8


def test_threads_give_way_and_come_back():
    governor = ThreadGovernor(8)
    governor.record(1, wall=1, cpu=4.5)
    assert (governor.threads(2), governor.threads(5)) == (4, 8)
